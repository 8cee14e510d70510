"""Hand-made comparisons, so that these tests do not depend on the readers or the diff engine."""

import numpy as np

from mdiff.graph import Graph, Inline, Model, Node, Op, Port, Value
from mdiff.results.diff import Change, Comparison, Diff, Frame, Impact, Row, Status, WeightError, WeightPair
from mdiff.results.hazards import Hazard, Risk

SHAPE = (1, 10, 32)
ROUNDED = Change("weight.dtype", "float32", "float16", Impact.PRECISION, "weight is float32 in A and float16 in B")
EPSILON = Change("epsilon", 1e-12, 0.01, Impact.BEHAVIOR, "epsilon is 1e-12 in A and 0.01 in B")
HAZARD = Hazard("the mask's -3.4e38 became -inf in float16", Risk.TOO_LARGE)


def node(name, op, inputs=(), **fields):
    meaning = [Op(op.title(), list(inputs), [f"{name}_out"], fields.pop("bodies", {}))]
    return Node(name, op, list(inputs), [f"{name}_out"], fields.pop("attributes", {}), meaning, **fields)


def row(a=(), b=(), status=Status.SAME, impact=Impact.NONE, **fields):
    return Row(status, impact, list(a), list(b), **fields)


def model(path, description="ONNX 17", dtype="float32", **fields):
    ports = [Port("x", "x", Value(dtype, SHAPE))], [Port("y", "y", Value(dtype, SHAPE))]
    return Model(path, "onnx", description, {"main": Graph("main", [], *ports)}, **fields)


def compared(rows, **fields):
    return Comparison(model("a.onnx"), model("b.onnx"), list(rows), **fields)


def transformer(blocks=6, faulty=(2,), target="fp16.mlpackage"):
    """A float16 conversion, five rows to a block, with a wrong epsilon in the `faulty` blocks."""
    weight = (np.sin(np.arange(1024)) * np.cos(np.arange(1024) / 7)).astype("float32").reshape(32, 32)
    pairs = [WeightPair("weight", Inline(weight), Inline(weight.astype("float16"))) for _ in range(blocks)]
    frames = (
        Frame(lambda _: Value("float32", SHAPE), {f"w{block}": pair.a for block, pair in enumerate(pairs)}),
        Frame(lambda _: Value("float16", SHAPE), {f"w{block}": pair.b for block, pair in enumerate(pairs)}),
    )
    error = Change("weight", None, None, Impact.PRECISION, "weight is rounded", WeightError(2.4e-4, 2e-4, 1.0, 3))
    rows, x, y = [], "x", "x"
    for block in range(blocks):
        at, wrong = f"layers.{block}", block in faulty
        steps = [
            row(
                [node(f"/{at}/norm/LayerNormalization", "LayerNormalization", [x],
                      attributes={"epsilon": 1e-12}, defaults={"axis": -1})],
                [node(f"norm_{block}", "layer_norm", [y],
                      attributes={"axes": [-1], "epsilon": 0.01 if wrong else 1e-12})],
                *((Status.CHANGED, Impact.BEHAVIOR) if wrong else ()),
                layer=f"{at}/norm", kinds=["LayerNormalization"], changes=[EPSILON] * wrong, matched_by="weights",
            ),
            row(
                [node(f"/{at}/mlp/fc/MatMul", "MatMul", [f"/{at}/norm/LayerNormalization_out", f"w{block}"]),
                 node(f"/{at}/mlp/fc/Add", "Add", [f"/{at}/mlp/fc/MatMul_out"])],
                [node(f"linear_{block}", "linear", [f"norm_{block}_out", f"w{block}"], stamps=["FuseLinear"])],
                Status.REWRITTEN, Impact.PRECISION, layer=f"{at}/mlp/fc", kinds=["MatMul", "Add"],
                changes=[ROUNDED, error], weights=[pairs[block]], matched_by="weights", chain=["renamed fc to linear"],
            ),
            row([], [node(f"transpose_{block}", "transpose", [f"linear_{block}_out"], attributes={"perm": [0, 2, 1]})],
                Status.ADDED, Impact.LAYOUT, kinds=["Transpose"]),
            row(
                [node(f"/{at}/mlp/Softmax", "Softmax", [f"/{at}/mlp/fc/Add_out"])],
                [node(f"softmax_{block}", "softmax", [f"transpose_{block}_out"])],
                *((Status.CHANGED, Impact.PRECISION) if block == 4 else ()),
                layer=f"{at}/mlp", kinds=["Softmax"], hazards=[HAZARD] * (block == 4), matched_by="structure",
            ),
            row([node(f"/{at}/Add", "Add", [x, f"/{at}/mlp/Softmax_out"])],
                [node(f"add_{block}", "add", [y, f"softmax_{block}_out"])],
                layer=at, kinds=["Add"], matched_by="structure"),
        ]  # fmt: skip
        for step in steps:
            step.frames = frames
        rows += steps
        x, y = f"/{at}/Add_out", f"add_{block}_out"
    return Comparison(
        model("source.onnx", size=26_000, metadata={"labels": "cat dog"}),
        model(target, "ML Program", "float16", size=14_000, provenance={"coremltools": "9.0"}),
        rows,
        [Change("input.x.dtype", "float32", "float16", Impact.PRECISION, "input x is float32 in A and float16 in B")],
    )


def diff_of(*comparisons):
    for comparison in comparisons:
        comparison.a = comparisons[0].a
    return Diff([comparisons[0].a, *(model for each in comparisons for model in each.targets)], list(comparisons))
