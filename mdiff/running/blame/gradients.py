"""How a change to each tensor would move a sum over the outputs: one pass backwards through a program that has run.

Its results only choose which layers are tried, so a rule may be rough where that saves much code.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mdiff.graph import Array, Inline, Op, Unknown
from mdiff.graph.dtypes import widened
from mdiff.graph.vocabulary import DEFAULTS
from mdiff.numerics.program import Program
from mdiff.ops import geometry, kinds
from mdiff.ops.call import Call
from mdiff.ops.evaluate import apply

_NUDGE = 1e-2  # relative, for a derivative by differences


class Applied(NamedTuple):
    """An op with its operands and results, and the gradients of the latter."""

    op: Op
    operands: list[Any]
    results: list[Any]
    gradients: list[Any]

    @property
    def call(self) -> Call[Inline]:
        return Call(self.op.kind, [None if x is None else Inline(x) for x in self.operands], self.op.attrs)

    def again(self, position: int, values: Array) -> list[Any]:
        return apply(self.op, [*self.operands[:position], values, *self.operands[position + 1 :]])


Rule = Callable[[Applied, int, Any, Any], Any]  # takes an operand's position, its values, and the result's gradient


def gradients(
    program: Program, read: Mapping[str, Any], made: Mapping[str, Any], seeds: Mapping[str, Array]
) -> Iterator[tuple[str, Array]]:
    """For each tensor that the `seeds`, which are the outputs' gradients, can be followed back to.

    `made` holds each tensor as its op gave it, and `read` as the next ops got it.
    """
    found, constants = dict(seeds), program.graph.constants
    for step in reversed(program.whole.instructions):
        op = step.op
        arriving = [found.pop(name, None) for name in op.outputs]
        yield from ((name, gradient) for name, gradient in zip(op.outputs, arriving) if gradient is not None)
        if all(gradient is None for gradient in arriving) or not (rule := _RULES.get(op.kind)):
            continue
        operands = [widened(constants[name].array()) if name in constants else read.get(name) for name in op.inputs]
        applied = Applied(op, operands, [made.get(name) for name in op.outputs], arriving)
        for position, (name, x) in enumerate(zip(op.inputs, operands)):
            if (
                name in program.varying
                and isinstance(x, np.ndarray)
                and x.size
                and (x.dtype.kind == "f" or rule is _unchanged)
            ):
                with suppress(Unknown, ValueError):  # a form of the op that its rule does not know
                    gradient = np.nan_to_num(rule(applied, position, x, arriving[0]), posinf=0, neginf=0)
                    found[name] = found.get(name, 0) + _summed_to(gradient, x.shape).astype(np.float32, copy=False)


def _summed_to(gradient: Array, shape: tuple[int, ...]) -> Array:
    """Undoes broadcasting."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded[: gradient.ndim]) if size == 1 != gradient.shape[axis])
    summed = gradient.sum(axes, keepdims=True) if axes else gradient
    return np.broadcast_to(summed, padded).reshape(shape)


def _first_only(rule: Rule) -> Rule:
    """The other operands are settings, or weights that seldom vary."""
    return lambda applied, position, x, g: np.zeros_like(x) if position or g is None else rule(applied, 0, x, g)


def _run(kind: str, *operands: Any, count: int = 1, **attrs: Any) -> Any:
    names = [f"x{position}" for position in range(len(operands))]
    return apply(Op(kind, names, [f"y{at}" for at in range(count)], DEFAULTS.get(kind, {}) | attrs), operands)[-1]


def _unchanged(_: Applied, position: int, x: Any, g: Any) -> Any:
    """Also for a quantisation, whose scale its dequantisation takes out again."""
    return np.zeros(x.shape) if position or g is None else g.reshape(x.shape)


def _elementwise(applied: Applied, position: int, x: Any, g: Any) -> Any:
    step = (abs(x) + _NUDGE * np.median(abs(x.flat[:999]))) * _NUDGE + np.float32(1e-12)
    return g * (applied.again(position, np.asarray(x + step, x.dtype))[0] - applied.results[0]) / step


def _copied(applied: Applied, position: int, x: Any, _: Any) -> Any:
    """The op is run on positions in place of values, which shows where each value went."""
    blanks = [np.zeros(o.shape) if o is not None and o.dtype.kind == "f" else o for o in applied.operands]
    moved = applied._replace(operands=blanks).again(position, np.arange(1.0, x.size + 1).reshape(x.shape))
    pairs = ((places.ravel().astype(int), g.ravel()) for places, g in zip(moved, applied.gradients) if g is not None)
    return np.sum([np.bincount(*pair, x.size + 1)[1 : x.size + 1] for pair in pairs], 0).reshape(x.shape)


def _product(applied: Applied, position: int, _: Any, g: Any) -> Any:
    a, b = applied.operands
    return _run("MatMul", a.swapaxes(-1, -2), g) if position else _run("MatMul", g, b.swapaxes(-1, -2))


def _gemm(applied: Applied, position: int, _: Any, g: Any) -> Any:
    attrs = applied.op.attrs
    if position == 2:
        return g * attrs["beta"]
    a, b = (x.T if attrs[flag] else x for x, flag in zip(applied.operands, ("transA", "transB")))
    found = attrs["alpha"] * (a.T @ g if position else g @ b.T)
    return found.T if attrs["transB" if position else "transA"] else found


def _einsum(applied: Applied, position: int, _: Any, g: Any) -> Any:
    terms, result = applied.op.attrs["equation"].replace(" ", "").split("->")
    terms, operands = terms.split(","), list(applied.operands)
    wanted, terms[position], operands[position] = terms[position], result, g
    return np.einsum(f"{','.join(terms)}->{wanted}", *operands, optimize=True)


def _convolution(applied: Applied, _: int, x: Any, g: Any) -> Any:
    """A convolution and its transpose are each other's."""
    windows, weight = geometry.windows(applied.call), applied.operands[1]
    strides, dilations, before, after = zip(*((w.stride, w.dilation, w.before, max(w.after, 0)) for w in windows))
    settings = {"strides": strides, "dilations": dilations, "group": applied.op.attrs["group"]}
    if applied.op.kind == "ConvTranspose":
        found, before = _run("Conv", g, weight, pads=(*before, *after), **settings), (0,) * len(windows)
    else:
        found = _run("ConvTranspose", g, weight, **settings)
        found = np.pad(found, [(0, 0), (0, 0), *((0, stride) for stride in strides)])
    return found[..., *(slice(start, start + size) for start, size in zip(before, x.shape[2:]))]


def _max_pool(applied: Applied, _: int, x: Any, g: Any) -> Any:
    places = _run("MaxPool", x, count=2, **applied.op.attrs)
    return np.bincount(places.ravel(), g.ravel(), x.size).reshape(x.shape)


def _resampled(_: Applied, __: int, x: Any, g: Any) -> Any:
    """Roughly: each result is taken for the mean of the values that it covers."""
    for axis, (before, after) in enumerate(zip(x.shape, g.shape)):
        if after > before:
            g = np.add.reduceat(g, np.arange(before) * after // before, axis)
        elif after < before:
            g = g.take(np.arange(before) * after // before, axis) * (after / before)
    return g


def _reduction(applied: Applied, _: int, x: Any, g: Any) -> Any:
    axes = geometry.reduced_axes(applied.call)
    y, g = (v.reshape([1 if axis in axes else n for axis, n in enumerate(x.shape)]) for v in (applied.results[0], g))
    return g * _SLOPES[applied.op.kind](x, y)


def _softmax(applied: Applied, _: int, __: Any, g: Any) -> Any:
    y, axis = applied.results[0], applied.op.attrs["axis"]
    if applied.op.kind == "LogSoftmax":
        return g - np.exp(y) * g.sum(axis, keepdims=True)
    return y * (g - (g * y).sum(axis, keepdims=True))


def _normalisation(applied: Applied, _: int, x: Any, g: Any) -> Any:
    kind, attrs, (_, *weights) = applied.op.kind, applied.op.attrs, applied.operands
    by_channel = kind in ("BatchNormalization", "GroupNormalization", "InstanceNormalization")
    weights = [weight.reshape(-1, *[1] * (x.ndim - 2)) for weight in weights] if by_channel else weights
    if kind == "BatchNormalization":
        return g * weights[0] / np.sqrt(weights[3] + attrs["epsilon"])
    apart = (x.shape[0], attrs.get("num_groups", x.shape[1])) if by_channel else x.shape[: attrs["axis"]]
    rows, g = x.reshape(*apart, -1), (g * weights[0]).reshape(*apart, -1)
    if kind != "RMSNormalization":
        rows, g = rows - rows.mean(-1, keepdims=True), g - g.mean(-1, keepdims=True)
    variance = (rows * rows).mean(-1, keepdims=True) + attrs["epsilon"]
    return ((g - rows * (g * rows).mean(-1, keepdims=True) / variance) / np.sqrt(variance)).reshape(x.shape)


def _unit_length(applied: Applied, _: int, x: Any, g: Any) -> Any:
    y, axis = applied.results[0], applied.op.attrs["axis"]
    return (g - y * (g * y).sum(axis, keepdims=True)) / np.linalg.norm(x, applied.op.attrs["p"], axis, keepdims=True)


_SLOPES: dict[str, Callable[[Any, Any], Any]] = {
    "ReduceL1": lambda x, _: np.sign(x),
    "ReduceL2": lambda x, y: x / y,
    "ReduceLogSumExp": lambda x, y: np.exp(x - y),
    "ReduceMax": lambda x, y: x == y,
    "ReduceMean": lambda x, y: y.size / x.size,
    "ReduceMin": lambda x, y: x == y,
    "ReduceSum": lambda *_: 1,
    "ReduceSumSquare": lambda x, _: 2 * x,
}
_NORMS = (f"{kind}Normalization" for kind in ("Batch", "Group", "Instance", "Layer", "RMS"))
_RULES: dict[str, Rule] = {
    **dict.fromkeys(kinds.ELEMENTWISE - kinds.DISCRETE, _elementwise),
    **dict.fromkeys((*kinds.COPIES, "DepthToSpace", "ScatterND", "SpaceToDepth", "Split", "Trilu"), _copied),
    **dict.fromkeys((*kinds.RESHAPES, "Cast", "DequantizeLinear", "QuantizeLinear", "Round"), _unchanged),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "LRN", "Resize"), _first_only(_resampled)),
    **dict.fromkeys(("Conv", "ConvTranspose"), _first_only(_convolution)),
    **dict.fromkeys(("LogSoftmax", "Softmax"), _first_only(_softmax)),
    **dict.fromkeys(_NORMS, _first_only(_normalisation)),
    **dict.fromkeys(_SLOPES, _first_only(_reduction)),
    "Add": lambda _, __, ___, g: g,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "LpNormalization": _unit_length,
    "MatMul": _product,
    "MaxPool": _first_only(_max_pool),
    "Mul": lambda applied, position, _, g: g * applied.operands[1 - position],
    "Transpose": lambda applied, _, __, g: g.transpose(np.argsort(geometry.permutation(applied.call))),
}
