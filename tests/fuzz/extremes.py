"""Small files that ask for much: each is a function from a number that it holds to a model."""

from itertools import pairwise

import numpy as np
from onnx import helper, numpy_helper
from onnx.helper import make_node

from tests.onnx.models import graph_of, model_of

X = {"x": np.zeros((1, 1), np.float32)}


def _added(nodes, constants):
    """y = x + c, where the nodes make c."""
    return model_of([*nodes, make_node("Add", ["x", "c"], ["y"])], X, constants)


def _chain(count, first, link):
    names = [first, *(f"t{at}" for at in range(count - 1)), "c"]
    return [link(before, after) for before, after in pairwise(names)]


def filled(size):
    def make(number):
        node = make_node("ConstantOfShape", ["s"], ["c"], value=numpy_helper.from_array(np.float32([number])))
        return _added([node], {"s": [size, 1]})

    return make


def spread(op, size):
    return lambda number: _added([make_node(op, ["w", "s"], ["c"])], {"w": np.float32([[number]]), "s": [size, 1]})


def counted(size):
    limits = {"limit": np.float32(size), "step": np.float32(1)}
    return lambda number: _added(
        [make_node("Range", ["w", "limit", "step"], ["c"])], limits | {"w": np.float32(number)}
    )


def constant_chain(count, size, op, operands=1):
    nodes = _chain(count, "w", lambda before, after: make_node(op, [before] * operands, [after]))
    return lambda number: _added(nodes, {"w": np.linspace(number, 9, size, dtype=np.float32)})


def doubled(count):
    nodes = _chain(count, "w", lambda before, after: make_node("Concat", [before] * 2, [after], axis=0))
    return lambda number: _added(nodes, {"w": np.float32([number])})


def chain(count, op, *operands, **attrs):
    """On the input. An operand of None is the link before."""
    nodes = _chain(count, "x", lambda a, b: make_node(op, [a, *(name or a for name in operands)], [b], **attrs))
    given = {"x": np.zeros((2, 3, 5), np.float32)}
    last = make_node("Add", ["c", "w"], ["y"])
    return lambda number: model_of(
        [*nodes, last], given, {"w": np.full(5, number, np.float32), "v": np.float32(number)}
    )


def shuffled(count):
    """Transposes that never merge into one."""

    def link(at):
        return [
            make_node("Reshape", [f"t{at}", f"s{at % 2}"], [f"r{at}"]),
            make_node("Transpose", [f"r{at}"], [f"t{at + 1}"]),
        ]

    nodes = [*(node for at in range(count) for node in link(at)), make_node("Add", [f"t{count}", "w"], ["y"])]
    given = {"t0": np.zeros(30, np.float32)}
    return lambda number: model_of(nodes, given, {"s0": [2, 15], "s1": [3, 10], "w": np.float32(number)})


def nested(depth):
    def make(number):
        node = make_node("Add", ["x", "w"], ["y0"])
        for level in range(depth):
            other = graph_of([make_node("Neg", ["x"], [f"n{level}"])], outputs=[f"n{level}"])
            body = graph_of([node], outputs=[f"y{level}"])
            node = helper.make_node("If", ["p"], [f"y{level + 1}"], then_branch=body, else_branch=other)
        return model_of([node], X | {"p": np.array(True)}, {"w": np.float32(number)}, node.output)

    return make


def out_of_range(number):
    """Too large to be computed at once, so it fails only when its values are asked for."""
    table = np.full((9, 2000), number, np.float32)
    return _added([make_node("Gather", ["w", "at"], ["c"])], {"w": table, "at": [99]})


def endless_search(number):
    settings = {"mode": "TF", "min_gram_length": 2, "max_gram_length": 2, "ngram_counts": [0, 0], "ngram_indexes": [0]}
    node = make_node("TfIdfVectorizer", ["x"], ["y"], max_skip_count=number << 40, pool_int64s=[1, 2], **settings)
    return model_of([node], {"x": np.zeros(12, np.int32)})


EXTREMES = {
    **{f"filled {size}": filled(size) for size in (2**30, 2**62)},
    **{f"{op} {size}": spread(op, size) for op in ("Expand", "Tile") for size in (2**30, 2**62)},
    **{f"Range {size}": counted(size) for size in (20, 2**30, 2**62)},
    **{f"small {op}s": constant_chain(600, 9, op, count) for op, count in (("Neg", 1), ("Max", 2))},
    **{f"large {op}s": constant_chain(600, 1100, op, count) for op, count in (("Neg", 1), ("Max", 2))},
    "doubled": doubled(60),
    **{f"chain of {op}": chain(1100, op) for op in ("Identity", "Abs", "Neg", "Softmax")},
    **{
        f"chain of {op} with {name}": chain(1100, op, name) for op in ("Mul", "Add", "Max") for name in (None, "v", "w")
    },
    "chain of Cast": chain(1100, "Cast", to=1),
    "chain of Transpose": chain(1100, "Transpose"),
    "shuffled": shuffled(1100),
    "nested": nested(30),
    "out of range": out_of_range,
    "endless search": endless_search,
}
