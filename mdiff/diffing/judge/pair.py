"""The verdict on one pair of steps, given how their operands relate."""

from collections.abc import Sequence
from math import isnan, prod

from mdiff.diffing.align.likeness import family
from mdiff.diffing.arithmetic import kinds, layout, lazy
from mdiff.diffing.judge import gains
from mdiff.diffing.judge.arrangement import PLAIN, Arrangement, Misarranged, Read, arrange, as_product
from mdiff.diffing.judge.curves import compare_curves
from mdiff.diffing.judge.finding import SAME, Finding, Gain, Relation
from mdiff.diffing.judge.scalars import differing
from mdiff.diffing.judge.settings import compare_settings
from mdiff.diffing.judge.weights import Outcome, Scales
from mdiff.diffing.normalise.steps import WEIGHTED, Edge, Step
from mdiff.diffing.result import Change, Impact, WeightPair
from mdiff.graph import UNSTATED_SHAPE, Tensor
from mdiff.graph.dtypes import FLOATS

Operands = Sequence[tuple[int, Edge, Edge, Relation | None]]  # no relation where the sizes differ or are unknown

_CHANNEL_AXIS = {"Conv": 0, "ConvTranspose": 1, "Embedding": 0}
_RECURRENT = ("", "weight", "recurrent weight", "bias", "lengths", "initial state", "initial cell", "peepholes")
_OPERAND_NAMES = {
    "Gather": ("data", "indices"),
    "Output": ("value",),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _RECURRENT),
}


def judge_pair(a: Step, b: Step, operands: Operands, finding: Finding, scales: Scales) -> Relation:
    """Fill in the finding, and return how the results relate."""
    relations = [relation for *_, relation in operands if relation]
    resized = len(relations) < len(operands)
    gain = gains.through(a, [relation and relation.gain for *_, relation in operands])
    if not _same_op(a, b, finding):
        gains.settle(gain)
        return _guess(a, b, relations)
    if a.kind == b.kind:
        compare_settings(a, b, finding, resized)
    if a.dtype != b.dtype and a.dtype and b.dtype and a.kind not in ("Input", "Output"):
        truncates = a.kind in ("Div", "Mod", "ReduceMean") and (a.dtype in FLOATS) != (b.dtype in FLOATS)
        finding.changes.append(differing("dtype", a.dtype, b.dtype, Impact.BEHAVIOR if truncates else Impact.PRECISION))
    arrangement = _arrangement(a, b, operands, finding)
    if a.kind == "Curve":
        gain = compare_curves(a.attrs["curve"], b.attrs["curve"], gain, finding)
    if a.kind in WEIGHTED:
        if arrangement and arrangement is not PLAIN and _left_in_place(a, b, arrangement, scales):
            arrangement = PLAIN
            finding.doubts.append(misarranged(a.inputs[0], b.inputs[0], Impact.BEHAVIOR))
            finding.misarranged = relations[0].suspect or (a.inputs[0], b.inputs[0])
        gain = _weighted(a, b, arrangement, gain, finding, scales)
    else:
        if len(a.inputs) < len(a.operands) or len(b.inputs) < len(b.operands):
            _constants(a, b, arrangement or PLAIN, finding, scales)
        if a.factor or b.factor:
            gain = gains.product(gain, gains.of_factors(a.factor, b.factor, finding))
    if a.shape != b.shape and not resized and finding.impact < Impact.UNKNOWN and _sizes_differ(a, b):
        finding.doubts.append(differing("shape", a.shape, b.shape))
    if arrangement is None or finding.misarranged:
        innocent = [
            r for r in relations if not (finding.misarranged and r.layout and r.suspect in (None, finding.misarranged))
        ]
        return _guess(a, b, innocent)._replace(gain=gain)
    if arrangement is PLAIN and gain is None and relations.count(SAME) == len(relations):
        return SAME
    anchored = a.kind in ("Conv", "ConvTranspose") and a.shape[0] == 1
    sure = anchored or not relations or any(relation.sure for relation in relations)
    suspect = None if anchored else next((r.suspect for r in relations if r.suspect), None)
    return Relation(arrangement.result, gain, sure, suspect if arrangement.result else None)


def _sizes_differ(a: Step, b: Step) -> bool:
    return prod(a.shape) != prod(b.shape) and UNSTATED_SHAPE not in (a.shape, b.shape) and a.kind != "Input"


def _same_op(a: Step, b: Step, finding: Finding) -> bool:
    if a.kind == b.kind:
        if len(a.inputs) == len(b.inputs):
            return True
        finding.doubts.append(differing("inputs", len(a.inputs), len(b.inputs)))
    elif family(a) == family(b) == "linear" and as_product(a) and as_product(b):
        finding.rewritten = True
        return True
    else:
        unsure = any("." in step.kind or step.kind == "Elementwise" for step in (a, b))
        finding.doubts.append(differing("op", a.kind, b.kind, Impact.UNKNOWN if unsure else Impact.BEHAVIOR))
    return False


def _guess(a: Step, b: Step, relations: Sequence[Relation]) -> Relation:
    """After a difference: as the operands stood, where the op keeps their shape, or else as the shapes suggest."""
    if relations and all(edge.shape == step.shape for step in (a, b) for edge in step.inputs):
        return Relation(relations[0].layout, sure=False)
    return Relation(next(iter(layout.guesses(a.shape, b.shape)), layout.IDENTITY), sure=False)


def _arrangement(a: Step, b: Step, operands: Operands, finding: Finding) -> Arrangement | None:
    reads = [Read(position, x, y, relation.layout) for position, x, y, relation in operands if relation]
    if len(reads) < len(operands) or UNSTATED_SHAPE in (a.shape, b.shape):
        if a.axes != b.axes and a.kind not in ("Conv", "ConvTranspose") and not any(r.layout for r in reads):
            finding.doubts.append(differing("axes", a.axes, b.axes, Impact.UNKNOWN))
        if any(read.layout for read in reads) and UNSTATED_SHAPE in (a.shape, b.shape):
            finding.doubts.append(misarranged(reads[0].a, reads[0].b, Impact.UNKNOWN))
        return PLAIN if a.shape == b.shape or UNSTATED_SHAPE in (a.shape, b.shape) else None
    try:
        return arrange(a, b, reads) if reads else PLAIN
    except Misarranged as error:
        read = error.read
    relation = next(relation for position, _, _, relation in operands if position == read.position and relation)
    impact = Impact.BEHAVIOR if relation.sure and a.literal == b.literal else Impact.UNKNOWN
    suspect = relation.suspect or next((r.suspect for *_, r in operands if r and r.suspect), None)
    if a.axes and "windows" not in a.attrs and not (a.axes == b.axes and suspect):
        change = differing("axes", a.axes, b.axes, impact)
        if a.axes == b.axes:
            change = change._replace(
                text=f"axes {list(a.axes)} are other axes there, where the input is arranged differently"
            )
        finding.doubts.append(change)
    else:
        finding.doubts.append(misarranged(read.a, read.b, impact))
        finding.misarranged = suspect or (read.a, read.b)
    return None


def misarranged(a: Edge, b: Edge, impact: Impact) -> Change:
    shapes = "" if a.shape == b.shape else f" ({list(a.shape)} here, {list(b.shape)} there)"
    text = f"the values are in another order there, and nothing undoes that{shapes}"
    return Change("order", list(a.shape), list(b.shape), impact, text)


def _constants(a: Step, b: Step, arrangement: Arrangement, finding: Finding, scales: Scales) -> None:
    names = _OPERAND_NAMES.get(a.kind, ())
    for position in range(max(len(a.operands), len(b.operands))):
        ours, theirs = a.constant(position), b.constant(position)
        if ours or theirs:
            name = names[position] if position < len(names) else f"operand {position}"
            pair = WeightPair(name, (ours and theirs and arrangement.adapt(position, ours, theirs)) or ours, theirs)
            spreads = (ours and theirs and a.kind in kinds.ELEMENTWISE) or name == "bias"
            outcome = scales.compare(pair, 0 if spreads else None)
            if (a.literal and (a.kind in kinds.RESHAPES or not b.literal)) or (b.literal and not a.literal):
                outcome = Outcome(tuple(c._replace(impact=min(c.impact, Impact.UNKNOWN)) for c in outcome.changes))
            _record(pair, outcome, finding)


def _record(pair: WeightPair, outcome: Outcome, finding: Finding) -> None:
    finding.changes += outcome.changes
    if (tensor := pair.a or pair.b) and tensor.size != 1 and tensor.dtype in FLOATS:
        finding.weights.append(pair)


def _parameters(a: Step, b: Step, position: int, arrangement: Arrangement | None) -> WeightPair:
    """A weight or a bias of both steps, in one orientation."""
    ours, theirs = a.constant(position), b.constant(position)
    linear = a.kind not in ("Affine", "Norm")
    if position == 1 and a.kind != b.kind:
        ours, theirs = (product and product.weight for product in map(as_product, (a, b)))
    elif position == 2 and linear and ((ours and len(ours.shape) > 1) or (theirs and len(theirs.shape) > 1)):
        ours, theirs = (t and (t if t.size < 0 else lazy.arranged(t, (t.size,))) for t in (ours, theirs))
    if ours and theirs and arrangement is not PLAIN:
        if arrangement:
            ours = arrangement.adapt(position, ours, theirs)
        elif ours.size == theirs.size and not linear:
            ours = lazy.arranged(ours, theirs.shape)
    axis = _CHANNEL_AXIS.get(a.kind, -1) if position == 1 and a.kind == b.kind else -1
    return WeightPair("bias" if position == 2 else "weight" if linear else "scale", ours, theirs, axis)


def _left_in_place(a: Step, b: Step, arrangement: Arrangement, scales: Scales) -> bool:
    """Whether the input was rearranged but not the constants that it meets, so that the order is at fault."""
    for position in (1, 2):
        moved, unmoved = _parameters(a, b, position, arrangement), _parameters(a, b, position, PLAIN)
        ours, theirs = unmoved.a, unmoved.b
        if (
            ours
            and theirs
            and ours.size > 1
            and ours.shape == theirs.shape
            and arrangement.adapt(position, ours, theirs) is not ours
        ):
            probe = Scales(scales.read_weights)
            return not probe.compare(moved, 0).fits and probe.compare(unmoved).fits
    return False


def _weighted(
    a: Step, b: Step, arrangement: Arrangement | None, inherited: Gain | None, finding: Finding, scales: Scales
) -> Gain | None:
    """factor * f(x, weight) + bias: the weight may differ by a factor, if the bias follows it."""
    own = gains.of_factors(a.factor, b.factor, finding) if a.factor or b.factor else None
    weights = _parameters(a, b, 1, arrangement)
    neutral = 1 if weights.name == "scale" else None
    outcome = scales.compare(weights, neutral, free=True)
    if not outcome.fits and own and neutral:  # a scalar on one side and a tensor on the other
        again = scales.compare(_filled(weights), neutral, scale=1 / own.value, slack=own.slack)
        outcome, own = (again, None) if again.fits else (outcome, own)
    _record(weights, outcome, finding)
    if outcome.ratio != 1:
        own = gains.product(own, gains.of_ratio(weights.name, outcome.ratio, outcome.ratio_slack, finding))
    total = gains.product(inherited, own) if inherited or own else None
    if total and not outcome.read:
        total = total._replace(blind=True)
    biases = _parameters(a, b, 2, arrangement)
    if biases.a is None and biases.b is None:
        return total
    # The bias tells which of the gains B's result really has. Those that it does not follow are settled here.
    options: list[tuple[Gain | None, tuple[Gain | None, ...]]]
    options = [(total, ()), (own, (inherited,)), (None, (inherited, own))] if inherited or own else [(None, ())]
    tried = []
    for gain, owed in options:
        known = gain if gain and not isnan(gain.value) else Gain(1, 0)
        tried.append((scales.compare(biases, 0, scale=known.value, slack=known.slack), gain, owed))
        if tried[-1][0].fits:
            break
    result, gain, owed = tried[-1] if tried[-1][0].fits else tried[0]
    for unmet in owed:
        gains.settle(unmet)
    _record(biases, result, finding)
    return gain


def _filled(pair: WeightPair) -> WeightPair:
    one: Tensor = lazy.constant(1)
    return pair._replace(a=pair.a or one, b=pair.b or one)
