"""Each op's normal form. A form that lacks a shape or a setting raises, and the op is then compared as it stands."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod
from typing import Any, cast

import numpy as np

from mdiff.diffing.normalise.emitter import Emitter, Traced
from mdiff.diffing.normalise.forms import pointwise, windowed
from mdiff.diffing.normalise.forms.decompositions import Form, ints, scalar
from mdiff.diffing.normalise.steps import Edge, Operand
from mdiff.graph import UNKNOWN_SHAPE, Array, Tensor, Unknown
from mdiff.graph.dtypes import BITS, FLOATS, INTEGERS
from mdiff.numerics import lazy
from mdiff.ops import geometry, kinds
from mdiff.ops.call import Call, known
from mdiff.ops.layout import Axes, transposition
from mdiff.ops.shapes import LARGEST_SETTING


def _reshape(e: Emitter, call: Traced) -> Operand:
    call.shape_of(0)
    return e.hop(call[0], "Reshape", known(call.shapes[0]))


def _transpose(e: Emitter, call: Traced) -> Operand:
    return e.hop(call[0], "Transpose", known(call.shapes[0]), transposition(call[0].shape, geometry.permutation(call)))


def _shuffle(e: Emitter, call: Traced) -> Operand:
    shape = known(call.shapes[0])
    dims, perm, _ = geometry.block_shuffle(call)
    return e.hop(call[0], "Transpose", shape, transposition(dims, perm))


def _cast(e: Emitter, call: Traced) -> Operand:
    """A cast that keeps values, up to rounding and range. One that truncates, or narrows a constant, computes."""
    x, target = call[0], call.dtypes[0]
    if isinstance(x, Tensor):
        keeps = x.dtype == target or (x.dtype in FLOATS and target in FLOATS and BITS[target] > BITS[x.dtype])
    else:
        keeps = not x.coded and (
            x.dtype == target or target in FLOATS or (target in INTEGERS and x.dtype not in FLOATS)
        )
    if not keeps or (x.dtype != target and x.dtype == "string") or (not x.dtype and target not in FLOATS):
        raise Unknown
    return e.hop(x, "Cast", x.shape, dtype=target)


def _axes(call: Traced, listed: Sequence[int]) -> Axes:
    """Counted from the front, or as the file counts them where the rank is unknown."""
    return tuple(listed) if call[0].shape is UNKNOWN_SHAPE else call.axes(listed)


def _single(call: Traced) -> None:
    if call.count > 1:
        raise Unknown


def _matmul(e: Emitter, call: Traced) -> Sequence[Operand]:
    a, b = call[0], call[1]
    if isinstance(b, Tensor) and len(b.shape) > 1 and prod(b.shape[:-2]) == 1:
        return e.step(call, "Dense", (a, lazy.arranged(b, b.shape[-2:]), None), {})
    if isinstance(a, Tensor) and len(a.shape) > 1 and prod(a.shape[:-2]) == 1 and len(b.shape) > 1:
        product = e.op("MatMul", _swapped(e, b), _swapped(e, a))
        return [_swapped(e, product)]
    return e.step(call, "MatMul", (a, b), {})


def _swapped(e: Emitter, matrices: Operand) -> Operand:
    *batch, rows, columns = range(len(matrices.shape))
    return e.op("Transpose", matrices, perm=(*batch, columns, rows))


def _norm(e: Emitter, call: Traced) -> Sequence[Operand]:
    _single(call)
    x, scale, bias = call[0], call.get(1), call.get(2)
    if call.kind == "InstanceNormalization":
        if not (axes := tuple(range(2, len(call.shape_of(0))))):
            raise Unknown
        scale, bias = (e.reshape(call[i], (call.shape_of(0)[1], *[1] * len(axes))) for i in (1, 2))
    else:
        [first] = _axes(call, [call.attrs["axis"]])
        axes = tuple(range(first, 0 if first < 0 else len(call.shape_of(0))))
    attrs = {"epsilon": call.attrs["epsilon"], "centred": call.kind != "RMSNormalization"}
    if not isinstance(scale, Edge) and not isinstance(bias, Edge):
        return e.step(call, "Norm", (x, scale, bias), attrs, axes)
    plain = Call(
        "LayerNormalization" if attrs["centred"] else call.kind, (x,), {"axis": axes[0], "epsilon": attrs["epsilon"]}
    )
    scaled = e.op("Mul", e.emit(plain)[0], scale)
    return [e.op("Add", scaled, bias) if bias else scaled]


def _batch_norm(e: Emitter, call: Traced) -> Sequence[Operand]:
    _single(call)
    if call.attrs["training_mode"] or len(call.shape_of(0)) < 2:
        raise Unknown
    shape = (call.shape_of(0)[1], *[1] * len(call.shape_of(0)[2:]))
    gamma, beta, mean, variance = (lazy.arranged(call.constant(i), shape) for i in range(1, 5))
    scale = e.op("Div", gamma, e.op("Sqrt", e.op("Add", variance, scalar(call.attrs["epsilon"]))))
    bias = e.op("Sub", beta, e.op("Mul", mean, scale))
    return e.step(call, "Affine", (call[0], scale, bias), {"batch_norm.epsilon": call.attrs["epsilon"]})


def _along_axis(e: Emitter, call: Traced) -> Sequence[Operand]:
    attrs = {key: value for key, value in call.attrs.items() if key not in ("axis", "keepdims")}
    if "keepdims" in call.attrs:
        call.shape_of(0)
    return e.step(call, call.kind, call.operands, attrs, _axes(call, [call.attrs["axis"]]))


def _reduce(e: Emitter, call: Traced) -> Sequence[Operand]:
    if call[0].shape is UNKNOWN_SHAPE and call.attrs["keepdims"] and call.ints(1):
        return e.step(call, call.kind, call.operands[:1], {}, tuple(sorted(set(call.ints(1)))))
    return e.step(call, call.kind, call.operands[:1], {}, geometry.reduced_axes(call))


def _cumulative(e: Emitter, call: Traced) -> Sequence[Operand]:
    return e.step(call, call.kind, call.operands[:1], call.attrs, call.axes(call.ints(1)))


def _concat(e: Emitter, call: Traced) -> Sequence[Operand]:
    parts = [operand for operand in call.operands if operand and 0 not in operand.shape]
    if len(parts) == 1:
        return [e.op("Identity", parts[0])]
    return e.step(call, "Concat", parts or call.operands, {}, _axes(call, [call.attrs["axis"]]))


def _slice(e: Emitter, call: Traced) -> Sequence[Operand]:
    if not (kept := geometry.slices(call)):
        return [e.op("Identity", call[0])]
    return e.step(call, "Slice", call.operands[:1], {"kept": tuple(kept.values())}, tuple(kept))


def _part(e: Emitter, x: Operand, axis: int, kept: range) -> Operand:
    end = kept.stop if kept.stop >= 0 else -x.shape[axis] - 1
    return e.op("Slice", x, *(ints([value]) for value in (kept.start, end, axis, kept.step)))


def _split(e: Emitter, call: Traced) -> Sequence[Operand]:
    ends = np.cumsum([0, *geometry.split_sizes(call)]).tolist()
    return [_part(e, call[0], call.axis(), range(start, end)) for start, end in pairwise(ends)]


def _gather(e: Emitter, call: Traced) -> Sequence[Operand]:
    """An Embedding, a Slice or a Pad, where it amounts to one."""
    data, indices = call[0], call[1]
    if isinstance(data, Tensor) and call.attrs["axis"] in (0, -len(data.shape)):
        return e.step(call, "Embedding", (indices, data, None), {})
    axis = call.axis()
    if isinstance(indices, Tensor) and indices.size and not indices.absent:
        positions = indices.array().astype(np.int64)
        positions = np.where(positions < 0, positions + data.shape[axis], positions)
        listed = positions.reshape(-1)[: LARGEST_SETTING + 1].tolist()  # a longer list stays a Gather
        stride = (listed[1] - listed[0] or 1) if listed[1:] else 1
        kept = range(listed[0], listed[-1] + stride, stride)
        if len(kept) == indices.size and list(kept) == listed and 0 <= min(listed) <= max(listed) < data.shape[axis]:
            return [e.reshape(_part(e, data, axis, kept), call.shapes[0])]
        if padding := _as_padding(positions, data.shape[axis]):
            mode, widths = padding
            return [e.op("Pad", data, ints(widths), None, ints([axis]), mode=mode)]
        indices = lazy.constant(positions, "int64")
    return e.step(call, "Gather", (data, indices), {}, (axis,))


def _as_padding(positions: Array, size: int) -> tuple[str, tuple[int, int]] | None:
    """The mode and the widths, if these positions run once through an axis and continue it at its ends."""
    if positions.ndim != 1 or not 1 < size < positions.size:
        return None
    first, zeros = int(positions[0]), int((positions == 0).sum())
    for mode, before in (("reflect", first), ("edge", zeros - 1), ("wrap", -first % size)):
        widths = before, positions.size - size - before
        is_possible = 0 <= min(widths) <= max(widths) < size
        if is_possible and (np.pad(np.arange(size), widths, cast(Any, mode)) == positions).all():
            return mode, widths
    return None


def _expand(e: Emitter, call: Traced) -> Sequence[Operand]:
    shape = known(call.shapes[0])
    have = (1,) * (len(shape) - len(call.shape_of(0))) + call[0].shape
    if not (axes := tuple(axis for axis, size in enumerate(have) if size != shape[axis])):
        return [e.hop(call[0], "Identity", shape)]
    return e.step(call, "Expand", (e.reshape(call[0], have),), {"repeats": prod(shape[axis] for axis in axes)}, axes)


def _tile(e: Emitter, call: Traced) -> Sequence[Operand]:
    if len(call.ints(1)) != len(call.shape_of(0)):
        raise Unknown
    pairs = list(zip(call.ints(1), call.shape_of(0)))
    spaced = e.reshape(call[0], tuple(n for _, size in pairs for n in (1, size)))
    return [e.reshape(e.op("Expand", spaced, ints([n for pair in pairs for n in pair])), call.shapes[0])]


def _recurrent(e: Emitter, call: Traced) -> Sequence[Operand]:
    """The two biases of a gate only matter as their sum, and a state of zeros is no state."""
    operands: list[Operand | None] = [call.get(i) for i in range(8)]
    attrs: dict[str, Any] = {key: value for key, value in call.attrs.items() if key != "hidden_size"}
    usual = {"LSTM": ("Sigmoid", "Tanh", "Tanh"), "GRU": ("Sigmoid", "Tanh"), "RNN": ("Tanh",)}[call.kind]
    if tuple(attrs.get("activations", usual)) in (usual, usual * 2):
        attrs.pop("activations", None)
    if isinstance(bias := operands[3], Tensor):
        halves = lazy.arranged(bias, (bias.shape[0], 2, bias.shape[1] // 2))
        operands[3] = e.op("ReduceSum", halves, ints([1]), keepdims=0)
        if attrs.get("linear_before_reset"):  # which keeps those of the last gate apart
            size = bias.shape[1] // 6
            operands[3] = e.op("Concat", operands[3], _part(e, bias, 1, range(5 * size, 6 * size)), axis=1)
    if isinstance(lengths := operands[4], Tensor) and lazy.is_all(lengths, call[0].shape[attrs["layout"]]):
        operands[4] = None
    operands[5:] = [None if isinstance(state, Tensor) and lazy.is_all(state, 0) else state for state in operands[5:]]
    sequence, *states = e.step(call, call.kind, operands, attrs)
    if states and call.shapes[0] is not UNKNOWN_SHAPE and call[0].shape[attrs["layout"]] == 1:
        return [e.reshape(states[0], sequence.shape), *states]  # after one step, the sequence is the state
    return [sequence, *states]


HOPS: dict[str, Callable[[Emitter, Traced], Operand]] = {
    **dict.fromkeys(kinds.RESHAPES, _reshape),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), _shuffle),
    "Identity": lambda e, call: e.hop(call[0], "Identity", call[0].shape),
    "Transpose": _transpose,
    "Cast": _cast,
}

FORMS: dict[str, Form] = {
    **pointwise.FORMS,
    **windowed.FORMS,
    **dict.fromkeys(("LayerNormalization", "RMSNormalization", "InstanceNormalization"), _norm),
    **dict.fromkeys((*kinds.ALONG_AXIS, "ArgMax", "ArgMin", "TopK"), _along_axis),
    **dict.fromkeys(kinds.REDUCTIONS, _reduce),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrent),
    "BatchNormalization": _batch_norm,
    "Concat": _concat,
    "CumSum": _cumulative,
    "Expand": _expand,
    "Gather": _gather,
    "MatMul": _matmul,
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
}
