"""The numbers in an op that decide what it does at a size: those that it holds against each other, and its periods."""

from typing import NamedTuple, cast

from mdiff.diffing.sizes.outcomes import Flowing, Known, Outcome, ends, reach
from mdiff.graph import Tensor, Unknown
from mdiff.graph.dtypes import FLOATS, INTEGERS, integer_range
from mdiff.ops import geometry, kinds
from mdiff.ops.call import Call

_LIMITING = {"Add", "Clip", "Div", "Max", "Min", "Mod", "Pad", "Range", "Sub", "TopK"}
_LIMITING |= {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_ROUNDING = {"Cast": 0, "Ceil": 0, "Floor": 0, "Round": 0.5}  # where between two whole numbers the result steps


class Cycle(NamedTuple):
    """A remainder starts again, and a quotient steps, wherever the value is a multiple of the period."""

    value: float
    period: float


def quantities(outcome: Outcome) -> list[float]:
    """The sizes and numbers that an op holds against each other."""
    op, call = outcome.op, _call(outcome)
    try:
        if op.kind == "Slice":
            axes = call.axes(call.ints(3) or range(len(call.ints(1))))
            bounds = [*call.ints(1), *call.ints(2)]
            return [*(call[0].shape[axis] for axis in axes), *map(abs, bounds)]
        if op.kind in ("Gather", "GatherND"):
            axis = call.axis() if op.kind == "Gather" else op.attrs["batch_dims"]
            return [*call.shape_of(0)[axis : axis + 1], _magnitude(call[1])]
        if op.kind == "RotaryEmbedding" and call.get(3):
            return [call.shape_of(1)[0], _magnitude(call[3])]
        if op.kind == "Trilu":
            return [*call.shape_of(0)[-2:], _magnitude(call.get(1))]
    except Unknown:
        return []
    return list(map(_magnitude, outcome.operands)) if op.kind in _LIMITING else []


def capacities(outcome: Outcome) -> list[float]:
    """How far from zero the whole numbers are that an op puts into a type, and how far that type holds them."""
    if not outcome.results or outcome.op.kind not in kinds.ELEMENTWISE | {"Cast", "CumSum", "ReduceSum"}:
        return []
    dtype, is_cast = outcome.results[0].dtype, outcome.op.kind == "Cast"
    if dtype in INTEGERS and INTEGERS[dtype] < 32:
        limit: float = integer_range(dtype)[1]
    elif dtype in FLOATS and is_cast:
        limit = 1 / FLOATS[dtype][0]
    else:
        return []
    values = outcome.operands[0] if is_cast else outcome.results[0]
    if isinstance(values, Flowing):
        return [values.terms, limit] if dtype in INTEGERS else []
    peak = max(map(abs, ends(values)), default=0) if values else 0
    return [peak, limit] if peak % 1 == 0 else []


def cycles(outcome: Outcome) -> list[Cycle]:
    op, call = outcome.op, _call(outcome)
    try:
        if op.kind == "Conv" or (op.kind in kinds.POOLS and "kernel_shape" in op.attrs):
            padded = op.attrs.get("auto_pad", "").startswith("SAME")
            windows = geometry.windows(call)
            return [Cycle(w.size if padded else w.size + w.before + w.after - w.span, w.stride) for w in windows]
        if op.kind == "Slice":
            shape = call.shape_of(0)
            return [Cycle(shape[axis] - at.start, abs(at.step)) for axis, at in geometry.slices(call).items()]
    except (Unknown, LookupError, ValueError):
        return []
    if not (outcome.results and isinstance(result := outcome.results[0], Tensor) and isinstance(call.get(0), Tensor)):
        return []
    if op.kind == "Mod" or (op.kind == "Div" and result.dtype in INTEGERS):
        return [Cycle(reach(call[0]), _magnitude(call[1]))]
    if op.kind in _ROUNDING and call[0].dtype in FLOATS and (op.kind != "Cast" or result.dtype in INTEGERS):
        return [Cycle(reach(call[0]) - _ROUNDING[op.kind], 1)]
    return []


def _call(outcome: Outcome) -> Call[Tensor]:
    return Call(outcome.op.kind, cast(list[Tensor], outcome.operands), outcome.op.attrs)


def _magnitude(value: Known | None) -> float:
    return abs(reach(value)) if isinstance(value, Tensor) else 0
