"""Unmatched steps that an exact rule can look past: a scale, an idle clip, and an Expand that broadcasting does too."""

from copy import copy
from math import inf, isnan

from mdiff.diffing.judge.claims import Claim, Claims, Observations, Relation, Skipped
from mdiff.diffing.judge.collect import channels, gains
from mdiff.diffing.judge.collect.weights import WeightComparer
from mdiff.diffing.judge.unmatched import only_on_one_side
from mdiff.diffing.normalise.ranges import Ranges, limits_of
from mdiff.diffing.normalise.steps import Edge, Step, producers
from mdiff.graph import UNKNOWN_SHAPE, size_of
from mdiff.graph.dtypes import FLOATS
from mdiff.ops import kinds
from mdiff.ops.layout import compose
from mdiff.ops.ranges import ANY, Range
from mdiff.results.diff import Impact


class Skipper:
    def __init__(self, claims: Claims, ranges: Ranges, comparer: WeightComparer) -> None:
        self._claims, self._ranges, self._comparer = claims, ranges, comparer

    def look_past(self, x: Edge, y: Edge, readers: tuple[Step, Step]) -> tuple[Edge, Edge, Claim, Relation] | None:
        """The edges as they would be without such steps, if a pair lies behind them, and how that pair then relates."""
        ends, skipped = [x, y], {}
        for side, (edge, other) in enumerate(((x, y), (y, x))):
            if edge.step not in self._claims.partner and (found := self._skip(edge, other, side, readers)):
                ends[side], skipped[edge.step] = _without(edge), found
        premise = self._claims.of_pair.get(ends[0].step)
        if not (premise and premise.relation and premise.b is ends[1].step and ends[0].port == ends[1].port):
            return None
        relation = premise.relation
        for step, found in skipped.items():
            if step.kind == "Curve" and relation.scales:
                return None
            found = self._claims.skipped.setdefault(step, found)
            per_channel = found.channel_gain and channels.back_to(found.channel_gain, step, relation, ends)
            relation = relation._replace(
                gain=gains.product(relation.gain, found.gain),
                channel_gain=channels.product(relation.channel_gain, per_channel),
            )
        return ends[0], ends[1], premise, relation

    def _skip(self, edge: Edge, other: Edge, side: int, readers: tuple[Step, Step]) -> Skipped | None:
        step = edge.step
        if step.kind == "Curve" and step.name in ("Relu", "Clip"):
            return self._idle_clip(step, other, side)
        if step.kind == "Expand" and not step.literal and edge.direct and _broadcasts(readers[side], readers[1 - side]):
            return Skipped([only_on_one_side(step, side, Impact.LAYOUT, ", where the other broadcasts")])
        only_scales = step.kind == "Affine" and not step.operands[2] and step.dtype in (*FLOATS, "")
        if not only_scales or edge.size != step.inputs[0].size or (step.factor and not step.factor.value):
            return None
        seen, scale = Observations(), step.constant(1)
        if scale and not (self._comparer.may_read(scale) and UNKNOWN_SHAPE not in (scale.shape, other.step.shape)):
            return None
        gain = gains.of_factors(None if side else step.factor, step.factor if side else None, step, seen)
        per_channel = channels.of_lone_scale(scale, step, side, seen) if scale else None
        if seen.differences or (scale and not per_channel):
            return None
        if step.factor and isnan(step.factor.value):
            seen.notes.append(only_on_one_side(step, side, Impact.UNKNOWN, ", with a scale that is absent"))
        return Skipped(seen.notes, seen.rescalings, gain, per_channel)

    def _idle_clip(self, clip: Step, other: Edge, side: int) -> Skipped | None:
        settings = {"min": 0} if clip.name == "Relu" else clip.attrs["curve"].settings
        limits = Range(settings.get("min", -inf), settings.get("max", inf))
        steps = [abs(hop.encoding.scale) for hop in other.hops() if hop.encoding and limits_of(hop) != ANY]
        if steps and self._ranges(other).within(limits, max(steps) / 2):
            why = ", where the other's quantisation range clips as much"
            return Skipped([only_on_one_side(clip, side, Impact.PRECISION, why)])
        if self._ranges(clip.inputs[0]).within(limits):
            return Skipped([only_on_one_side(clip, side, Impact.NONE, ", and its input never reaches its limits")])
        return None


def _without(edge: Edge) -> Edge:
    """What a reader would see if the edge's step passed its input on unchanged."""
    inner = edge.step.inputs[0]
    if edge.step.kind == "Expand":
        return inner
    seen = copy(inner)
    seen.layout, seen.shape = compose(inner.layout, edge.layout), edge.shape
    return seen


def _broadcasts(reader: Step, other: Step) -> bool:
    elementwise = reader.kind in kinds.ELEMENTWISE or reader.kind in ("Affine", "MatMul")
    expands_too = any(step.kind == "Expand" for step in producers(other))
    return elementwise and size_of(reader.shape) == size_of(other.shape) and not expands_too
