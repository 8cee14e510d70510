"""A scale per channel that has moved from one layer into the next, as SmoothQuant, AWQ and equalisation move it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdiff.diffing.judge.claims import ChannelGain, Difference, Kind, Observations, Relation, Rescaling
from mdiff.diffing.judge.collect.gains import UNDONE, keeps_scale
from mdiff.diffing.judge.unmatched import only_on_one_side
from mdiff.diffing.normalise.steps import Edge, Step
from mdiff.graph import UNKNOWN_SHAPE, Array, Shape, Tensor
from mdiff.graph.dtypes import FLOATS
from mdiff.numerics.error_model import MARGIN, NOISE
from mdiff.ops import layout
from mdiff.ops.table import AxisUse, Scaling, info
from mdiff.results.diff import Change, Impact


def of_ratios(ratios: Array, error_bound: float, harmful: Change, step: Step, seen: Observations) -> ChannelGain:
    text = f"{harmful.field} is scaled per channel in B{UNDONE}"
    seen.rescalings.append(Rescaling(step, Change(f"{harmful.field}.scale", None, None, Impact.NONE, text), harmful))
    return ChannelGain(ratios, error_bound, (seen.rescalings[-1],))


def of_lone_scale(scale: Tensor, step: Step, side: int, seen: Observations) -> ChannelGain | None:
    """For a step that only one model has. Its values broadcast over that step's result."""
    values = scale.values().astype(np.float64)
    if not (values.size and np.isfinite(values).all() and values.all()):
        return None
    harmless = only_on_one_side(step, side, Impact.NONE, f": it scales each channel{UNDONE}")
    seen.rescalings.append(Rescaling(step, harmless, only_on_one_side(step, side, Impact.BEHAVIOR)))
    return ChannelGain(values if side else 1 / values, FLOATS.get(scale.storage, (0,))[0], (seen.rescalings[-1],))


def back_to(gain: ChannelGain, step: Step, relation: Relation, ends: Sequence[Edge]) -> ChannelGain:
    """The gain of such a step, as one on B's half of the pair behind it."""
    inner, (ours, theirs) = step.inputs[0], ends
    order = layout.compose(layout.inverse(inner.layout), relation.layout if inner.step is ours.step else ())
    return _moved(gain, step.shape, order, theirs.step.shapes[theirs.port])


def along(gain: ChannelGain, edge: Edge) -> ChannelGain:
    """A gain on a step's result, as one on an edge from it."""
    return _moved(gain, edge.step.shapes[edge.port], edge.layout, edge.shape)


def through(step: Step, gains: Sequence[ChannelGain | None], seen: Observations) -> ChannelGain | None:
    """As `gains.through`, for a step of B. A layer with weights gets the gain as it is, to look for it in them."""
    if not (present := [gain for gain in gains if gain]):
        return None
    op, first = info(step.kind), present[0]
    if op.axes is AxisUse.LINEAR and len(step.inputs) == 1:
        return first
    if op.scaling is Scaling.PRODUCT and op.axes is AxisUse.ELEMENTWISE:
        return product(*gains)
    if step.kind == "MatMul" and len(gains) == 2 and step.shape is not UNKNOWN_SHAPE:
        summed = zip(gains, step.inputs, (-1, -2))
        if all(len(edge.shape) > 1 and _is_constant(gain, edge.shape, [axis]) for gain, edge, axis in summed):
            return product(*gains)
    elif not step.literal and keeps_scale(step, bool((first.values > 0).all())):
        shape, are_alike = step.inputs[0].shape, all(gain and _close(first, gain) for gain in gains)
        same_rank = UNKNOWN_SHAPE not in (shape, step.shape) and len(shape) == len(step.shape)
        if are_alike and same_rank and _is_constant(first, shape, step.axes):
            return replace(first, origins=tuple(dict.fromkeys(origin for gain in present for origin in gain.origins)))
    seen.differences += (difference for gain in present for difference in unmet(gain))
    return None


def on_weight(gain: ChannelGain, step: Step, shape: Shape) -> Array | None:
    """What a layer's weight, of this shape, must be multiplied by to undo a gain on its input channels."""
    data = step.inputs[0].shape
    if step.kind not in ("Conv", "Dense") or step.literal or UNKNOWN_SHAPE in (data, shape):
        return None
    axis = len(data) - 1 if step.kind == "Dense" else 1
    if not _is_constant(gain, data, [other for other in range(len(data)) if other != axis]):
        return None
    undo, groups = np.broadcast_to(1 / gain.values.reshape(-1), data[axis]), step.attrs.get("group", 1)
    if step.kind == "Dense":
        return undo[:, None] if shape[0] == undo.size else None
    if shape[0] % groups or shape[1] * groups != undo.size:
        return None
    return undo.reshape(groups, -1, *[1] * (len(shape) - 2)).repeat(shape[0] // groups if groups > 1 else 1, axis=0)


def product(*gains: ChannelGain | None) -> ChannelGain | None:
    if len(present := [gain for gain in gains if gain]) < 2:
        return next(iter(present), None)
    a, b = present
    total = ChannelGain(a.values * b.values, a.error_bound + b.error_bound, a.origins + b.origins)
    return None if _close(total, ChannelGain(np.ones(()), 0, ())) else total


def unmet(gain: ChannelGain | None, kind: Kind = Kind.WEIGHT) -> list[Difference]:
    return [Difference(kind, origin.harmful, origin) for origin in gain.origins] if gain else []


def _moved(gain: ChannelGain, before: Shape, order: layout.Layout, after: Shape) -> ChannelGain:
    if not order and before == after:
        return gain
    return replace(gain, values=layout.carry(gain.values.shape, before, order, after)[1](gain.values))


def _is_constant(gain: ChannelGain | None, shape: Shape, axes: Sequence[int]) -> bool:
    sizes = (1,) * (len(shape) - gain.values.ndim) + gain.values.shape if gain else ()
    return not gain or all(sizes[axis] == 1 for axis in axes)


def _close(a: ChannelGain, b: ChannelGain) -> bool:
    fits = all(x == y or 1 in (x, y) for x, y in zip(a.values.shape[::-1], b.values.shape[::-1]))
    return fits and np.allclose(a.values, b.values, MARGIN * (a.error_bound + b.error_bound) + 5 * NOISE, 0)
