"""Risks that lie in what a cast or a quantisation meets at run time. Value ranges show them."""

from collections.abc import Iterator
from math import inf, isclose
from typing import NamedTuple

from mdiff.diffing.judge.claims import Claim, Claims
from mdiff.diffing.judge.scalars import show
from mdiff.diffing.judge.trial.draws import LARGEST_ORDINARY_INTEGER
from mdiff.diffing.normalise.ranges import Ranges, limits_of, table_length
from mdiff.diffing.normalise.steps import WEIGHTED, Edge, Net, Step
from mdiff.graph import Node, Tensor
from mdiff.graph.derived import Derived
from mdiff.graph.dtypes import BITS, FLOATS, INTEGERS
from mdiff.ops import kinds
from mdiff.ops.ranges import ANY, UNIT, Range
from mdiff.ops.table import AxisUse, info
from mdiff.results.diff import RANGES_NOT_CHECKED
from mdiff.results.hazards import Hazard, Risk
from mdiff.text import counted

FAR_APART = 16  # the narrower range then keeps under four of eight bits
WIDEST_RECALIBRATION = 4  # how much two calibrations of one tensor may differ
COARSEST_STEP = 30  # a range of 10,000, the mildest of masks, in eight bits
LARGEST_MASK = 1 << 24  # values
FULL_INT32 = 2**31 - 256  # quantisers clip in single precision, which has no finer steps there
_SQUASHED_TO = {"Sigmoid": UNIT, "Softmax": UNIT, "Tanh": Range(-1, 1)}
_PASSES_ON = ("Add", "Affine", "Concat", "Expand", "Slice", "Where")


class Exposure(NamedTuple):
    """A hazard that one model runs, whether or not the other does."""

    hazard: Hazard
    certain: bool = False  # whole numbers that ordinary inputs reach come out wrong, so results differ


def hazards_by_node(net: Net, ranges: Ranges) -> dict[Node, list[Exposure]]:
    conversions = [(node, hop) for node, hops in net.hops.items() for hop in hops] if net.retypes else []
    conversions += ((step.nodes[-1], step.results[0]) for step in net.steps if step.kind == "Cast" and step.nodes)
    found: dict[Node, list[Exposure]] = {}
    for node, edge in conversions:
        if exposure := (_of_quantisation if edge.hop == "Quantize" else _of_cast)(edge, ranges):
            found.setdefault(node, []).append(exposure)
    for step in (step for step in net.steps if step.kind in WEIGHTED and step.nodes) if net.retypes else ():
        if (bias := step.constant(2)) and bias.dtype in FLOATS and (count := saturated_codes(bias)):
            text = f"the int32 bias saturates in {counted(count, 'channel')}"  # which a ReLU may hide from a trial
            found.setdefault(step.nodes[-1], []).append(_exposure(Risk.SATURATED_BIAS, text))
    return found


def saturated_codes(tensor: Tensor | None) -> int:
    """How many of its stored codes are at an end of int32."""
    while isinstance(tensor, Derived) and tensor.dtype != "int32":
        tensor = tensor.source
    if tensor is None or tensor.dtype != "int32" or tensor.absent:
        return 0
    return int((abs(tensor.array().astype(float)) >= FULL_INT32).sum())


def calibration_note(a: Net, b: Net) -> Iterator[str]:
    """What no graph can show: whether the ranges that only one model is quantised to fit its data."""
    ours, theirs = ({limits_of(hop) for hops in net.hops.values() for hop in hops} - {ANY} for net in (a, b))
    if ours != theirs:
        yield RANGES_NOT_CHECKED


def other_calibration(ours: Range, theirs: Range) -> Hazard | None:
    """The hazard in two quantisation ranges of one tensor, if there is one."""
    narrow, wide = sorted((ours.width, theirs.width))
    if wide > WIDEST_RECALIBRATION * narrow > 0:
        text = f"one quantisation range is {show(wide / narrow, 3)} times as wide as the other"
        return Hazard(text, Risk.OTHER_CALIBRATION)
    if ours.clipped(theirs).width < 0.6 * narrow:
        return Hazard(f"the quantisation range is {_span(ours)} in A and {_span(theirs)} in B", Risk.OTHER_CALIBRATION)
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


def _exposure(kind: Risk, text: str, certain: bool = False) -> Exposure:
    return Exposure(Hazard(text, kind), certain)


def _of_cast(edge: Edge, ranges: Ranges) -> Exposure | None:
    before = edge.previous if edge.hop else next(iter(edge.step.inputs), None)
    if edge.hop not in ("Cast", "") or not before or before.dtype == edge.dtype:
        return None
    values, whole = ranges(before), edge.step.dtype in INTEGERS or before.dtype in INTEGERS
    certain = values.bounded and _spans_its_range(edge.step if edge.hop else before.step)
    if edge.dtype in FLOATS:
        relative, _, largest = FLOATS[edge.dtype]
        if largest < (size := _largest_constant(edge.step, 4)) < FLOATS.get(before.dtype, (0, 0, 0))[2] * 1.01:
            text = f"a constant of size {show(size, 4)} reaches this cast and overflows {edge.dtype}"
            return _exposure(Risk.CAST_OVERFLOWS, text)
        exact = Range(-1 / relative, 1 / relative)
        if whole and not values.within(exact) and (values.bounded or BITS[edge.dtype] < 32):
            text = f"{edge.dtype} holds whole numbers only up to {exact.high:,.0f}, and {_may_reach(values)}"
            return _exposure(Risk.CAST_LOSES_DIGITS, text, certain)
    elif edge.dtype in INTEGERS and not values.bounded and _amplified(before.step) > Range.of_codes(edge.dtype).high:
        text = f"a product of whole numbers is cast to {edge.dtype}, where it wraps around"
        return _exposure(Risk.CAST_WRAPS, text, certain=True)
    elif edge.dtype in INTEGERS and not values.within(holds := Range.of_codes(edge.dtype)):
        if (rows := table_length(edge.step)) > holds.high + 1:
            text = f"{edge.dtype} cannot hold every index of a table of {rows:,} rows"
            return _exposure(Risk.CAST_WRAPS, text, certain=True)
        if values.bounded or (BITS[edge.dtype] < 32 and not rows):
            text = f"a cast to {edge.dtype} wraps around outside {_span(holds)}, and {_may_reach(values)}"
            return _exposure(Risk.CAST_WRAPS, text, certain)
    return None


def _spans_its_range(step: Step) -> bool:
    """Whether whole numbers take all values in their range, as pixels, ids, positions and remainders do."""
    while step.inputs and (step.kind in ("Cast", "Curve") or step.kind in kinds.COPIES):
        step = step.inputs[0].step
    return step.kind in ("ArgMax", "ArgMin", "Input", "Mod", "TopK")


def _amplified(step: Step) -> float:
    """How large whole numbers of ordinary size become, where a step multiplies them."""
    return abs(step.factor.value) * LARGEST_ORDINARY_INTEGER if step.factor and step.dtype in INTEGERS else 0


def _of_quantisation(hop: Edge, ranges: Ranges) -> Exposure | None:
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
        return _exposure(Risk.COARSE_STEP, text)
    if too_few_steps and values.within(Range(-1, 1)):
        text = f"the quantisation step is {show(step, 3)}, but the values lie in {_span(values)}"
        return _exposure(Risk.COARSE_STEP, text)
    if mostly_cut and _is_reached(hop.previous):
        text = f"values of {_span(values)} are clipped to a quantisation range of {_span(limits)}"
        return _exposure(Risk.NARROW_RANGE, text)
    if clips and shifted:
        text = f"values of {_span(values)} are quantised to {_span(limits)}: the zero point does not fit"
        return _exposure(Risk.NARROW_RANGE, text)
    if clips and (squashed := _shares_range_of(hop)):
        text = f"it shares the quantisation range of a {squashed}, {_span(limits)}, and is clipped to that"
        return _exposure(Risk.NARROW_RANGE, text)
    if limits.width > FAR_APART * (narrowest := min((part.width for part in parts if part.width), default=inf)):
        widths = f"{show(float(narrowest), 3)} and {show(limits.width, 3)}"
        return _exposure(Risk.SHARED_SCALE, f"inputs with ranges of {widths} share one {hop.encoding.dtype} scale")
    return None


def _own_range(step: Step) -> Range:
    """Of a function, whatever its input. Quantisers often take it in place of a measured one."""
    if step.name == "Clip":
        return Range(*(float(step.attrs["curve"].settings.get(*end)) for end in (("min", -inf), ("max", inf))))
    return _SQUASHED_TO.get(step.name, ANY)


def _is_shifted(limits: Range, values: Range) -> bool:
    return isclose(values.width, limits.width, rel_tol=0.01) and values.clipped(limits).width < 0.9 * values.width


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


def _largest_constant(step: Step, reach: int) -> float:
    """Of those that can pass through to the step's result."""
    if step.kind not in _PASSES_ON or not reach:
        return 0
    constants = (t for t in step.operands if isinstance(t, Tensor) and t.dtype in FLOATS and not t.absent)
    sizes = [float(abs(t.values()).max(initial=0)) for t in constants if 0 < t.size <= LARGEST_MASK]
    sizes += [abs(step.factor.value)] if step.factor else []
    return max([0, *sizes, *(_largest_constant(edge.step, reach - 1) for edge in step.inputs)])


def _span(values: Range) -> str:
    return f"{show(float(values.low), 4)} to {show(float(values.high), 4)}"


def _may_reach(values: Range) -> str:
    return f"the values range from {_span(values)}" if values.bounded else "nothing limits the values"
