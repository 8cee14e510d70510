"""Numbers that do not fit the type that they are cast to, or computed in."""

from mdiff.diffing.judge.hazards.exposure import Exposure, exposure, span
from mdiff.diffing.judge.scalars import show
from mdiff.diffing.normalise.ranges import Ranges, table_length
from mdiff.diffing.normalise.steps import Edge, Step
from mdiff.graph import UNKNOWN_SHAPE, Tensor
from mdiff.graph.dtypes import BITS, FLOATS, INTEGERS
from mdiff.ops import kinds
from mdiff.ops.layout import extent
from mdiff.ops.ranges import Range
from mdiff.results.hazards import Risk

LARGEST_MASK = 1 << 24  # values
_PASSES_ON = ("Add", "Affine", "Concat", "Expand", "Slice", "Where")


def of_cast(edge: Edge, ranges: Ranges) -> Exposure | None:
    before = edge.previous if edge.hop else next(iter(edge.step.inputs), None)
    if edge.hop not in ("Cast", "") or not before or before.dtype == edge.dtype:
        return None
    values, whole = ranges(before), edge.step.dtype in INTEGERS or before.dtype in INTEGERS
    certain = values.bounded and _spans_its_range(edge.step if edge.hop else before.step)
    if edge.dtype in FLOATS:
        largest, exact = FLOATS[edge.dtype][2], _exact_range(edge.dtype)
        if largest < (size := _largest_constant(edge.step, 4)) < FLOATS.get(before.dtype, (0, 0, 0))[2] * 1.01:
            text = f"a constant of size {show(size, 4)} reaches this cast and overflows {edge.dtype}"
            return exposure(Risk.CAST_OVERFLOWS, text)
        if values.width and values.within(Range(-FLOATS[edge.dtype][1], FLOATS[edge.dtype][1])):
            return exposure(Risk.COARSE_STEP, f"values of {span(values)} are too small for {edge.dtype}")
        if values.bounded and not values.within(exact) and any(user.name in ("Cos", "Sin") for user in edge.step.users):
            return exposure(Risk.CAST_LOSES_DIGITS, f"angles of {span(values)} are off by radians in {edge.dtype}")
        if whole and not values.within(exact) and (values.bounded or BITS[edge.dtype] < 32):
            text = f"{edge.dtype} holds whole numbers only up to {exact.high:,.0f}, and {_may_reach(values)}"
            return exposure(Risk.CAST_LOSES_DIGITS, text, certain)
    elif edge.dtype in INTEGERS and not values.within(holds := Range.of_codes(edge.dtype)):
        if (rows := table_length(edge.step)) > holds.high + 1:
            text = f"{edge.dtype} cannot hold every index of a table of {rows:,} rows"
            return exposure(Risk.CAST_WRAPS, text, certain=True)
        if (terms := _inputs_summed(before.step)) > holds.high:
            text = f"a sum of {terms:,} whole numbers is cast to {edge.dtype}, where it wraps around"
            return exposure(Risk.CAST_WRAPS, text, certain=True)
        if values.bounded or (BITS[edge.dtype] < 32 and not rows):
            text = f"a cast to {edge.dtype} wraps around outside {span(holds)}, and {_may_reach(values)}"
            return exposure(Risk.CAST_WRAPS, text, certain)
    return None


def of_arithmetic(edge: Edge, ordinary: Ranges) -> Exposure | None:
    """Whole numbers of ordinary size that grow beyond 32 bits, or beyond the digits of a float on the way to a cast."""
    if edge.hop == "Cast" or edge.step.kind == "Cast":
        before = edge.previous if edge.hop else edge.step.inputs[0]
        if not (before and edge.dtype in INTEGERS and _is_whole(before.step)):
            return None
        step, dtype = before.step, before.dtype if before.dtype in FLOATS else edge.dtype
        values = ordinary.unwrapped(before)
    else:
        step, dtype, values = edge.step, edge.dtype, ordinary.unwrapped(edge)
        if not all(ordinary(operand).within(_exact_range(dtype)) for operand in step.inputs):
            return None  # it has happened earlier
    if BITS.get(dtype) != 32 or not values.bounded or values.within(_exact_range(dtype)):
        return None
    size = float(max(map(abs, values)))
    certain = bool(step.factor) and size > 2**31  # as in a hash, and not only for the largest of inputs
    text = f"ordinary whole numbers grow to {show(size, 2)}, "
    text += f"of which {dtype} loses digits" if dtype in FLOATS else f"and wrap around in {dtype}"
    return exposure(Risk.CAST_LOSES_DIGITS if dtype in FLOATS else Risk.CAST_WRAPS, text, certain)


def _exact_range(dtype: str) -> Range:
    """The whole numbers that a type holds without a gap."""
    return Range(-1 / FLOATS[dtype][0], 1 / FLOATS[dtype][0]) if dtype in FLOATS else Range.of_codes(dtype)


def _is_whole(step: Step, reach: int = 4) -> bool:
    """Whether it is made of integers by sums and products, in whichever type."""
    if step.dtype in INTEGERS or step.kind not in ("Add", "Affine", "Mul", "Sub") or not reach:
        return step.dtype in INTEGERS
    return all(_is_whole(edge.step, reach - 1) for edge in step.inputs)


def _spans_its_range(step: Step) -> bool:
    """Whether whole numbers take all values in their range, as pixels, ids, positions and remainders do."""
    while step.inputs and (step.kind in ("Cast", "Curve") or step.kind in kinds.COPIES):
        step = step.inputs[0].step
    return step.kind in ("ArgMax", "ArgMin", "Input", "Mod", "TopK")


def _inputs_summed(step: Step) -> int:
    """How many whole numbers a step adds up, if each follows from an input value of its own, as a mask's do."""
    if step.kind not in ("CumSum", "ReduceSum") or step.dtype not in INTEGERS:
        return 0
    summed = edge = step.inputs[0]
    while edge.step.is_elementwise and [each.size for each in edge.step.inputs] == [edge.size]:
        edge = edge.step.inputs[0]
    known = edge.step.kind == "Input" and not step.literal and summed.shape is not UNKNOWN_SHAPE
    return extent((summed.shape, step.axes)) if known else 0


def _largest_constant(step: Step, reach: int) -> float:
    """Of those that can pass through to the step's result."""
    if step.kind not in _PASSES_ON or not reach:
        return 0
    constants = (t for t in step.operands if isinstance(t, Tensor) and t.dtype in FLOATS and not t.absent)
    sizes = [float(abs(t.values()).max(initial=0)) for t in constants if 0 < t.size <= LARGEST_MASK]
    sizes += [abs(step.factor.value)] if step.factor else []
    return max([0, *sizes, *(_largest_constant(edge.step, reach - 1) for edge in step.inputs)])


def _may_reach(values: Range) -> str:
    return f"the values range from {span(values)}" if values.bounded else "nothing limits the values"
