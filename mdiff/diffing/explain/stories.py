"""The usual mistakes, each with its usual remedy. A story is told only where the evidence fits."""

from collections.abc import Callable, Iterator
from statistics import median
from typing import NamedTuple

from mdiff.diffing.explain.flagged import Flagged
from mdiff.diffing.explain.folding import other_epsilon, shared_fold
from mdiff.diffing.judge.collect.patterns import LEAST_COSINE
from mdiff.diffing.judge.hazards.quantisation import WIDEST_RECALIBRATION, saturated_codes
from mdiff.diffing.judge.scalars import show
from mdiff.diffing.normalise.ranges import limits_of
from mdiff.diffing.normalise.steps import Step, producers
from mdiff.diffing.sides import WHERE
from mdiff.graph import UNKNOWN_SHAPE
from mdiff.ops.ranges import ANY
from mdiff.results.diff import Row, Symptom
from mdiff.text import counted

# What these mistakes change. A wrong stride in the same layer is another matter.
TOLD_FIELDS = frozenset(("bias", "op", "scale", "step", "the result.scale", "weight", "weight.codes", "weight.scale"))

Told = Iterator[tuple[list[Row], str]]  # the rows of each occurrence, and its sentence


class Story(NamedTuple):
    recognise: Callable[[Flagged], Told]
    remedy: str


def _training_mode(flagged: Flagged) -> Told:
    """One model normalises by its input's own statistics, where the other has stored ones, perhaps folded away."""
    for row in flagged.rows:
        for side, step in ((i, each) for i, steps in enumerate(flagged.steps_of(row)) for each in steps):
            other = flagged.claims.partner.get(step)
            if step.kind == "Dropout" and not other:
                yield [row], f"Dropout is left in training mode {WHERE[side]}, and drops values at random"
            elif _takes_own_statistics(step) and not (other and _takes_own_statistics(other)):
                rows = flagged.with_companions([row, *filter(None, map(flagged.row_of, producers(step)))])
                ops = (op for each in rows for node in (each.b, each.a)[side] for op in node.meaning)
                if step.kind != "Norm" or 0 in step.axes or any(op.kind == "BatchNormalization" for op in ops):
                    text = f"a normalisation uses its input's own mean and variance {WHERE[side]}, as in training mode"
                    yield rows, f"{text}, and the stored running statistics {WHERE[1 - side]}"


def _takes_own_statistics(step: Step) -> bool:
    """For each channel."""
    if step.kind == "Norm" and step.shape is not UNKNOWN_SHAPE:
        return step.axes in (tuple(range(2, len(step.shape))), (0, *range(2, len(step.shape))))
    return step.kind == "BatchNormalization" and bool(step.attrs.get("training_mode"))


def _saturated_bias(flagged: Flagged) -> Told:
    for row in flagged.rows:
        biases = [pair for pair in row.weights if pair.name == "bias" and any(c.field == "bias" for c in row.alarms)]
        for ours, theirs in ((saturated_codes(pair.a), saturated_codes(pair.b)) for pair in biases):
            if ours != theirs:
                where = WHERE[theirs > ours]
                yield [row], f"the int32 bias saturates {where}, in {counted(max(ours, theirs), 'channel')}"


def _unequal_scales(flagged: Flagged) -> Told:
    for row in (row for row in flagged.rows if not (row.a and row.b)):
        side = int(not row.a)
        ops = [op for node in (*row.a, *row.b) for op in node.meaning]
        made = {op.outputs[0]: op for op in ops if op.kind == "QuantizeLinear"}
        for op in (op for op in ops if op.kind == "DequantizeLinear" and op.inputs[0] in made):
            scales = (row.frames[side].constants.get(each.inputs[1]) for each in (made[op.inputs[0]], op))
            x, y = (show(t.array().item(), 4) if t and t.size == 1 and not t.absent else "" for t in scales)
            if x and y and x != y:
                yield [row], f"values are quantised with scale {x} but dequantised with scale {y} {WHERE[side]}"


def _other_calibration(flagged: Flagged) -> Told:
    """The ranges part at the very input, so the data did."""
    rows = [row for row in flagged.all_rows if any(c.field == "quantisation" and c.hazard for c in row.changes)]
    for step in flagged.nets[0].inputs if rows else ():
        ends = step, flagged.claims.partner.get(step, step)
        ours, theirs = (next((r for r in map(limits_of, end.edges) if r != ANY), None) for end in ends)
        if ours and theirs and max(ours.width, theirs.width) > WIDEST_RECALIBRATION * min(ours.width, theirs.width):
            in_a, in_b = (f"{show(float(r.low), 3)} to {show(float(r.high), 3)}" for r in (ours, theirs))
            name = flagged.nets[0].ports[step].name
            yield rows, f"input {name} was calibrated on data from {in_a} in A and from {in_b} in B"


def _other_checkpoint(flagged: Flagged) -> Told:
    def is_retrained(row: Row) -> bool:
        only_weights = all(change.error or change.symptom for change in row.alarms)
        return only_weights and {change.symptom for change in row.alarms} - {None} == {Symptom.OTHER_VALUES}

    rows = [row for row in flagged.rows if not row.explanation and is_retrained(row)]
    if len(rows) < 2:
        return
    total = max(sum(bool(row.weights) for row in flagged.all_rows), len(rows))
    share = f"{len(rows):,} of the" if len(rows) < total else "all"
    text = f"{share} {total:,} layers with weights have other values in B"
    errors = [error for row in rows if (error := next((c.error for c in row.alarms if c.error), None))]
    if errors and median(error.cosine for error in errors) < LEAST_COSINE:
        text += ", unrelated to those in A, as from another training run or a random initialisation"
    elif errors:
        ends = dict.fromkeys(f"{100 * end(error.relative for error in errors):.2g}%" for end in (min, max))
        text += f", {' to '.join(ends)} away from those in A, as after a fine-tune or from another checkpoint"
    else:
        text += ", while others are identical, as after a fine-tune"
    yield from (([row], text) for row in rows)


# The first that fits a row is told, so the most particular come first.
STORIES = {
    "training mode": Story(_training_mode, "call model.eval() before exporting"),
    "folded epsilon": Story(other_epsilon, "give the batch norm its source's epsilon before converting"),
    "shared fold": Story(shared_fold, "keep the scale as a step of its own, or fold it into a copy of the layer"),
    "saturated bias": Story(_saturated_bias, "raise the weight scale of those channels, or keep this layer in float"),
    "unequal scales": Story(_unequal_scales, "give both steps the same scale"),
    "calibration": Story(_other_calibration, "calibrate on data that is preprocessed as it will be in use"),
    "checkpoint": Story(_other_checkpoint, "export both from one checkpoint, or compare the rest with --no-weights"),
}
