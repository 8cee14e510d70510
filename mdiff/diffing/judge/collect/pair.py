"""What differs between two paired steps, and how their results relate, given how their operands do."""

from collections.abc import Sequence
from typing import NamedTuple

from mdiff.diffing.judge.claims import SAME, Difference, Kind, Observations, Relation
from mdiff.diffing.judge.collect import channels, gains
from mdiff.diffing.judge.collect.arrangement import PLAIN, Arrangement, Misarranged, Operand, arrange, as_product
from mdiff.diffing.judge.collect.constants import Constants
from mdiff.diffing.judge.collect.curves import compare_curves
from mdiff.diffing.judge.collect.order_changes import Misorder, left_in_place, misordered
from mdiff.diffing.judge.collect.settings import compare_settings
from mdiff.diffing.judge.collect.weights import WeightComparer
from mdiff.diffing.judge.scalars import differing
from mdiff.diffing.normalise.ranges import Ranges
from mdiff.diffing.normalise.steps import Edge, Step
from mdiff.diffing.sides import WHERE
from mdiff.graph import UNKNOWN_SHAPE, Tensor, size_of
from mdiff.graph.dtypes import FLOATS, INTEGERS
from mdiff.ops import layout
from mdiff.ops.ranges import Range
from mdiff.ops.table import is_opaque
from mdiff.results.diff import Change, Impact

_TRUNCATING = ("Curve", "Div", "Mod", "ReduceMean")  # with whole numbers, these compute something else


class Read(NamedTuple):
    """An operand of both steps."""

    position: int
    a: Edge
    b: Edge
    relation: Relation | None  # None where the sizes differ or are unknown


def compare_pair(
    a: Step, b: Step, reads: Sequence[Read], seen: Observations, comparer: WeightComparer, ranges: Ranges
) -> Relation:
    if a.kind == "Input":
        return Relation(next(iter(layout.guesses(a.shape, b.shape)), layout.IDENTITY))
    if a.kind == "Output" and reads:
        return _output((a, b), reads[0], seen)
    relations = [read.relation for read in reads if read.relation]
    resized = len(relations) < len(reads)
    carried = SAME
    if any(relation.scales for relation in relations):
        gain = gains.through(a, [read.relation and read.relation.gain for read in reads], seen)
        carried = Relation(
            gain=gain,
            channel_gain=channels.through(b, [read.relation and read.relation.channel_gain for read in reads], seen),
        )
    if not _same_op(a, b, seen):
        seen.differences += (*gains.unmet(carried.gain, Kind.FORM), *channels.unmet(carried.channel_gain, Kind.FORM))
        return _guess(a, b, relations)
    if a.kind == b.kind:
        compare_settings(a, b, seen, resized)
    if a.dtype != b.dtype and a.dtype and b.dtype and a.kind != "Output":
        seen.add(
            Kind.FORM,
            differing("dtype", a.dtype, b.dtype, Impact.BEHAVIOR if _types_matter(a, b, ranges) else Impact.PRECISION),
        )
    arrangement = _arrangement(a, b, reads, seen)
    if a.kind == "Curve":
        carried = compare_curves(a, b, carried, seen)
    constants = Constants(a, b, seen, comparer)
    if arrangement and arrangement is not PLAIN and constants.were_left_in_place(arrangement):
        difference, arrangement = _constants_left_in_place((a, b), reads[0], arrangement)
        seen.differences.append(difference)
    carried = constants.compare(arrangement, carried)
    if a.shape != b.shape and not resized and not seen.differences and _sizes_differ(a, b):
        seen.add(Kind.FORM, differing("shape", a.shape, b.shape))
    return _result(a, b, arrangement, relations, carried, seen)


def _result(
    a: Step,
    b: Step,
    arrangement: Arrangement | None,
    relations: Sequence[Relation],
    carried: Relation,
    seen: Observations,
) -> Relation:
    blamed = next((difference.transposes for difference in seen.differences if difference.transposes), None)
    if arrangement is None or blamed:
        innocent = [r for r in relations if not (blamed and r.layout and r.transposes in (None, blamed))]
        return _guess(a, b, innocent)._replace(gain=carried.gain, channel_gain=carried.channel_gain)
    if arrangement is PLAIN and not carried.scales and relations.count(SAME) == len(relations):
        return SAME
    fixes_layout = a.kind in ("Conv", "ConvTranspose") and a.shape is not UNKNOWN_SHAPE and a.shape[0] == 1
    sure = fixes_layout or not relations or any(relation.sure for relation in relations)
    transposes = next(
        (r.transposes for r in relations if r.transposes and arrangement.result and not fixes_layout), None
    )
    return carried._replace(layout=arrangement.result, sure=sure, transposes=transposes)


def _output(steps: tuple[Step, Step], read: Read, seen: Observations) -> Relation:
    relation = read.relation or Relation(sure=False)
    seen.differences += (*gains.unmet(relation.gain), *channels.unmet(relation.channel_gain))
    if relation.layout and relation.sure and relation.transposes and read.a.shape == read.b.shape:
        seen.differences.append(_misarranged(steps, read, Impact.BEHAVIOR, relation.transposes))
        return SAME
    return relation.unscaled()


def _types_matter(a: Step, b: Step, ranges: Ranges) -> bool:
    """Whether one of the steps truncates or wraps around where the other does not."""
    if a.kind in _TRUNCATING and (a.dtype in FLOATS) != (b.dtype in FLOATS):
        return True
    integers = (step for step in (a, b) if step.dtype in INTEGERS and step.kind in ("Add", "Affine", "Mul", "Sub"))
    return any(not ranges.unwrapped(step.results[0]).within(Range.of_dtype(step.dtype)) for step in integers)


def _sizes_differ(a: Step, b: Step) -> bool:
    return size_of(a.shape) != size_of(b.shape) and UNKNOWN_SHAPE not in (a.shape, b.shape)


def _same_op(a: Step, b: Step, seen: Observations) -> bool:
    if a.kind == b.kind:
        if len(a.inputs) == len(b.inputs):
            return True
        change = differing("inputs", len(a.inputs), len(b.inputs))
        constant = f"it does not depend on the input {WHERE[bool(a.inputs)]}"
        seen.add(Kind.FORM, change if a.inputs and b.inputs else change._replace(text=constant))
    elif as_product(a) and as_product(b):
        return True
    else:
        unsure = any(is_opaque(step.kind) or step.kind == "Elementwise" for step in (a, b))
        seen.add(Kind.FORM, differing("op", a.kind, b.kind, Impact.UNKNOWN if unsure else Impact.BEHAVIOR))
    return False


def _guess(a: Step, b: Step, relations: Sequence[Relation]) -> Relation:
    """After a difference: as the operands stood, where the op keeps their shape, or else as the shapes suggest."""
    if relations and all(edge.shape == step.shape for step in (a, b) for edge in step.inputs):
        in_place = a.is_elementwise and b.is_elementwise and len({relation.layout for relation in relations}) == 1
        return Relation(relations[0].layout, sure=in_place and any(relation.sure for relation in relations))
    return Relation(next(iter(layout.guesses(a.shape, b.shape)), layout.IDENTITY), sure=False)


def _arrangement(a: Step, b: Step, reads: Sequence[Read], seen: Observations) -> Arrangement | None:
    related = [Operand(position, x, y, relation.layout) for position, x, y, relation in reads if relation]
    unshaped = UNKNOWN_SHAPE in (a.shape, b.shape, *[edge.shape for edge in (*a.inputs, *b.inputs)])
    if len(related) < len(reads) or unshaped:
        moved = [read for read in reads if read.relation and read.relation.layout]
        if a.axes != b.axes and a.kind not in ("Conv", "ConvTranspose") and not moved:
            seen.add(Kind.FORM, differing("axes", a.axes, b.axes, Impact.UNKNOWN))
        if unshaped and moved:
            seen.differences.append(_misarranged((a, b), moved[0], Impact.UNKNOWN)._replace(transposes=None))
        return PLAIN if a.shape == b.shape or UNKNOWN_SHAPE in (a.shape, b.shape) else None
    try:
        return arrange(a, b, related) if related else PLAIN
    except Misarranged as error:
        read = next(read for read in reads if read.position == error.operand.position)
    assert read.relation
    impact = Impact.BEHAVIOR if read.relation.sure and a.literal == b.literal else Impact.UNKNOWN
    transposes = next((r.relation.transposes for r in (read, *reads) if r.relation and r.relation.transposes), None)
    if a.axes and "windows" not in a.attrs and not (a.axes == b.axes and transposes):
        change = differing("axes", a.axes, b.axes, impact)
        elsewhere = f"it works along axes {list(a.axes)} in both models, but its input is arranged differently in B"
        elsewhere += f" ({list(read.a.shape)} in A, {list(read.b.shape)} in B)" if read.a.shape != read.b.shape else ""
        seen.add(Kind.FORM, change._replace(text=elsewhere) if a.axes == b.axes else change)
    else:
        seen.differences.append(_misarranged((a, b), read, impact, transposes))
    return None


def _misarranged(
    steps: tuple[Step, Step], read: Read, impact: Impact, transposes: tuple[Edge, Edge] | None = None
) -> Difference:
    ours, theirs = (None if edge.shape is UNKNOWN_SHAPE else list(edge.shape) for edge in (read.a, read.b))
    change = Change("order", ours, theirs, impact, misordered(_misorder(steps, read, transposes)))
    return Difference(Kind.FORM, change, transposes=transposes or (read.a, read.b))


def _constants_left_in_place(
    steps: tuple[Step, Step], read: Read, arrangement: Arrangement
) -> tuple[Difference, Arrangement]:
    """Unless a transpose is to blame, the constants are, and the result stands in the order of the input."""
    transposes = read.relation.transposes if read.relation else None
    difference = _misarranged(steps, read, Impact.BEHAVIOR, transposes)
    constant = max((t for t in steps[0].operands if isinstance(t, Tensor)), key=lambda tensor: tensor.size)
    change = difference.change._replace(text=left_in_place(_misorder(steps, read, transposes), constant.shape))
    if transposes:
        return difference._replace(change=change), PLAIN
    return Difference(Kind.FORM, change), Arrangement(arrangement.result)


def _misorder(steps: tuple[Step, Step], read: Read, transposes: tuple[Edge, Edge] | None) -> Misorder:
    order = read.relation.layout if read.relation else layout.IDENTITY
    return Misorder(steps, read.position, (read.a, read.b), order, transposes)
