"""Quantisation ranges that do not fit their values, as far as a graph can show that."""

from collections.abc import Iterable, Iterator
from itertools import chain
from math import inf, isclose

from mdiff.diffing.judge.claims import Claim, Claims
from mdiff.diffing.judge.hazards.exposure import Exposure, exposure, span
from mdiff.diffing.judge.scalars import show
from mdiff.diffing.normalise.ranges import Ranges, limits_of
from mdiff.diffing.normalise.steps import Edge, Net, Step
from mdiff.graph import Node, Tensor
from mdiff.graph.derived import Derived
from mdiff.graph.dtypes import FLOATS, INTEGERS
from mdiff.ops.ranges import ANY, UNIT, Range
from mdiff.ops.table import AxisUse, info
from mdiff.results.diff import RANGES_NOT_CHECKED
from mdiff.results.hazards import Hazard, Risk
from mdiff.text import counted

FAR_APART = 16  # the narrower range then keeps under four of eight bits
WIDEST_RECALIBRATION = 4  # how much two calibrations of one tensor may differ
COARSEST_STEP = 30  # a range of 10,000, the mildest of masks, in eight bits
FULL_INT32 = 2**31 - 256  # quantisers clip in single precision, which has no finer steps there
_SQUASHED_TO = {"Sigmoid": UNIT, "Softmax": UNIT, "Tanh": Range(-1, 1)}


def of_quantisation(hop: Edge, ranges: Ranges) -> Exposure | None:
    if not (hop.encoding and hop.encoding.scale and hop.previous):
        return None
    step, limits, values = abs(hop.encoding.scale), limits_of(hop), ranges(hop.previous)
    clips = not values.within(limits, 2 * step)
    too_few_steps = hop.encoding.dtype in INTEGERS and 0 < values.width < min(2 * step, limits.width / FAR_APART)
    mostly_cut = values.bounded and values.clipped(limits).width * _clipping_margin(hop.previous) < values.width
    shifted = [each for each in (values, _own_range(hop.step)) if _is_shifted(limits, each)]
    parts = [ranges(edge) for edge in hop.step.inputs] if hop.step.kind == "Concat" else []
    if not step < COARSEST_STEP:
        text = f"the quantisation step is {show(step, 3)}, so ordinary values are lost; did a mask set it?"
        return exposure(Risk.COARSE_STEP, text)
    if too_few_steps and values.within(Range(-1, 1)):
        text = f"the quantisation step is {show(step, 3)}, but the values lie in {span(values)}"
        return exposure(Risk.COARSE_STEP, text)
    if mostly_cut and _is_reached(hop.previous):
        text = f"values of {span(values)} are clipped to a quantisation range of {span(limits)}"
        return exposure(Risk.NARROW_RANGE, text)
    if clips and shifted:
        text = f"values of {span(values)} are quantised to {span(limits)}: the zero point does not fit"
        return exposure(Risk.NARROW_RANGE, text)
    if clips and (squashed := _shares_range_of(hop)):
        text = f"it shares the quantisation range of a {squashed}, {span(limits)}, and is clipped to that"
        return exposure(Risk.NARROW_RANGE, text)
    if limits.width > FAR_APART * (narrowest := min((part.width for part in parts if part.width), default=inf)):
        widths = f"{show(float(narrowest), 3)} and {show(limits.width, 3)}"
        return exposure(Risk.SHARED_SCALE, f"inputs with ranges of {widths} share one {hop.encoding.dtype} scale")
    return None


def _own_range(step: Step) -> Range:
    """Of a function, whatever its input. Quantisers often take it in place of a measured one."""
    if step.name == "Clip":
        return Range(*(float(step.attrs["curve"].settings.get(*end)) for end in (("min", -inf), ("max", inf))))
    return _SQUASHED_TO.get(step.name, ANY)


def _is_shifted(limits: Range, values: Range) -> bool:
    """No calibration is as wide as all possible values, or gives up a sign, only to reach where none can be."""
    is_too_far = 0 in limits and not limits.within(values, values.width / 4)
    is_misplaced = is_too_far or isclose(values.width, limits.width, rel_tol=0.01)
    return is_misplaced and values.clipped(limits).width < 0.9 * values.width


def _shares_range_of(hop: Edge) -> str:
    """The function whose fixed range a Concat has passed on to its other inputs, if any."""
    limits = limits_of(hop)
    concats = (step for step in (hop.step, *hop.step.users) if step.kind == "Concat")
    for name in (edge.step.name for concat in concats for edge in concat.inputs):
        own = _SQUASHED_TO.get(name, ANY)
        as_wide = any(isclose(limits.width, own.width * share, rel_tol=1e-4) for share in (1, 255 / 256))
        if as_wide and isclose(limits.low, own.low, abs_tol=0.01):
            return name
    return ""


def _is_reached(edge: Edge) -> bool:
    """Whether its range is about that of its values, and not merely a bound on them."""
    step = edge.step
    if _is_quantised(edge):
        return True
    if step.kind == "Concat":
        return all(map(_is_reached, step.inputs))
    return step.name == "Tanh"


def _clipping_margin(edge: Edge) -> float:
    """A range that a calibration has measured is known far better than that of a function."""
    return 2 if _is_quantised(edge) or edge.step.kind == "Concat" else FAR_APART


def of_bias(step: Step) -> Exposure | None:
    """A ReLU may hide this from a trial."""
    if (bias := step.constant(2)) and bias.dtype in FLOATS and (count := saturated_codes(bias)):
        return exposure(Risk.SATURATED_BIAS, f"the int32 bias saturates in {counted(count, 'channel')}")
    return None


def saturated_codes(tensor: Tensor | None) -> int:
    """How many of its stored codes are at an end of int32."""
    while isinstance(tensor, Derived) and tensor.dtype != "int32":
        tensor = tensor.source
    if tensor is None or tensor.dtype != "int32" or tensor.absent:
        return 0
    return int((abs(tensor.array().astype(float)) >= FULL_INT32).sum())


def calibration_note(a: Net, b: Net, claims: Claims) -> Iterator[str]:
    """What no graph can show: whether a range fits its data, where the other model lacks it or has it elsewhere."""
    ours, theirs = (_limits_among(_edges_of(net)) for net in (a, b))
    operands = ((x, y) for claim in claims.in_order for x, y in claim.operands if x and y)
    if ours != theirs or (ours and any(_limits_among(x.hops()) != _limits_among(y.hops()) for x, y in operands)):
        yield RANGES_NOT_CHECKED


def _edges_of(net: Net) -> Iterator[Edge]:
    """The hops that were traced, and those that a rule has made."""
    return chain(*net.hops.values(), *(step.edges for step in net.steps))


def _limits_among(edges: Iterable[Edge]) -> set[Range]:
    return {limits_of(edge) for edge in edges if edge.encoding} - {ANY}


def other_calibration(ours: Range, theirs: Range) -> Hazard | None:
    """The hazard in two quantisation ranges of one tensor, if there is one."""
    narrow, wide = sorted((ours.width, theirs.width))
    if wide > WIDEST_RECALIBRATION * narrow > 0:
        text = f"one quantisation range is {show(wide / narrow, 3)} times as wide as the other"
        return Hazard(text, Risk.OTHER_CALIBRATION)
    if ours.clipped(theirs).width < 0.6 * narrow:
        return Hazard(f"the quantisation range is {span(ours)} in A and {span(theirs)} in B", Risk.OTHER_CALIBRATION)
    return None


def moved_quantisation(claim: Claim, ranges: Ranges) -> Hazard | None:
    """The same for a layer's input, where one model has quantised it some steps earlier."""
    if info(claim.a.kind).axes is not AxisUse.LINEAR or not claim.operands or claim.premises[0].relation is None:
        return None
    x, y = claim.operands[0]
    if not (x and y) or _is_quantised(x) == _is_quantised(y) or claim.premises[0].relation.scales:
        return None
    other = y if _is_quantised(x) else x
    scaled = other.step.kind == "Affine" and _is_quantised(other.step.inputs[0])
    return other_calibration(ranges(x), ranges(y)) if scaled else None


def lost_signs(claim: Claim) -> Iterator[tuple[int, Node, Exposure]]:
    """By side, a range that ends at zero, for values that pass zero on any data. No ReLU is left to explain it."""
    if info(claim.a.kind).axes is not AxisUse.LINEAR and claim.a.kind != "Output":
        return
    for edges, premise in zip(claim.operands[:1], claim.premises):
        x, y = edges
        if not (x and y) or premise.gap or (premise.a, premise.b) != (x.step, y.step):
            return
        for side, edge in enumerate((x, y)):
            is_centred = edge.step.kind == "Norm" and edge.step.attrs["centred"]
            for hop in edge.hops() if is_centred or edge.step.kind == "LogSoftmax" else ():
                low, high = limits = limits_of(hop)
                if hop.node and hop.hop == "Quantize" and (low >= 0 or (high <= 0 and is_centred)):
                    text = f"{'negative' if low >= 0 else 'positive'} values are lost in a range of {span(limits)}"
                    yield side, hop.node, exposure(Risk.NARROW_RANGE, f"{text}: the zero point does not fit")


def in_place_of_clips(claims: Claims, ranges: Ranges) -> Iterator[tuple[int, Node]]:
    """By side, the quantisations that do the work of the other model's ReLU or Clip, and cut off nothing more."""
    for edges in (pair for claim in claims.in_order for pair in claim.operands) if claims.skipped else ():
        for side, (edge, other) in enumerate((edges, edges[::-1])):
            if edge and other and other.step.kind == "Curve" and other.step in claims.skipped:
                for hop in edge.hops():
                    if hop.node and hop.encoding and ranges(other).within(limits_of(hop), 2 * abs(hop.encoding.scale)):
                        yield side, hop.node


def _is_quantised(edge: Edge) -> bool:
    return any(limits_of(hop) != ANY for hop in edge.hops())
