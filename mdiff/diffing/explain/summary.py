"""A stretch in a sentence: what started it, or else what each model has in its place."""

from collections.abc import Iterator, Sequence

from mdiff.diffing.explain.flagged import Flagged, Sides
from mdiff.diffing.explain.spelling import formula
from mdiff.diffing.explain.stretches import Stretch
from mdiff.diffing.judge.scalars import show
from mdiff.diffing.normalise.steps import Step
from mdiff.diffing.sides import WHERE
from mdiff.graph import UNKNOWN_SHAPE
from mdiff.ops.layout import along, extent
from mdiff.results.diff import Explanation, Impact, Row
from mdiff.results.grouping import tally
from mdiff.text import counted, some_of

_MOST_SENTENCES = 3
_MOVERS = ("Concat", "Expand", "Slice")  # how a computation is cut up says nothing of what it computes


def summary(stretch: Stretch, flagged: Flagged) -> Explanation:
    rows = stretch.rows
    paired, lone = [row for row in rows if row.a and row.b], [row for row in rows if not (row.a and row.b)]
    fields = frozenset(change.field for row in rows for change in row.alarms)
    if stretch.resized_inputs:
        ports = flagged.nets[0].ports
        sizes = (
            f"input {ports[claim.a].name} is {show(claim.a.shape)} in A and {show(claim.b.shape)} in B"
            for claim in stretch.resized_inputs
        )
        follow = f"{counted(len(rows), 'later difference')} can follow from that, such as: {rows[0].alarms[0].text}"
        details = list(dict.fromkeys([follow, *_inventory(lone)]))
        return Explanation(some_of(sizes), fields, details, "input size", "export both models for one input size")
    steps = [[s for row in rows for s in flagged.steps_of(row)[side] if flagged.is_unmatched(s)] for side in (0, 1)]
    changed = list(dict.fromkeys(change.text for row in paired for change in row.alarms))
    if len(changed) > _MOST_SENTENCES:
        changed[_MOST_SENTENCES:] = [f"{counted(len(changed) - _MOST_SENTENCES, 'more difference')} after these"]
    text, *details = [*_contrasts((steps[0], steps[1])), *changed, *_inventory(lone)]
    return Explanation(text, fields, details)


def _inventory(rows: Sequence[Row]) -> Iterator[str]:
    ours, theirs = tally(node for row in rows for node in row.a), tally(node for row in rows for node in row.b)
    if ours == theirs and len(rows) == 2 and rows[0].kinds == rows[1].kinds and not any(row.weights for row in rows):
        yield f"{ours} has moved, or is set differently: it reads {_read(rows, 0)} in A and {_read(rows, 1)} in B"
    elif ours and theirs:
        verdict = "gives" if any(row.impact is Impact.BEHAVIOR for row in rows) else "may give"
        yield f"{ours} in A is replaced by {theirs} in B, which {verdict} other results"
    elif len(rows) == 1:
        yield from (change.text for change in rows[0].alarms)
    elif rows:
        yield f"only {WHERE[not ours]}: {formula(rows) or ours or theirs}"


def _read(rows: Sequence[Row], side: int) -> str:
    [first, *_] = (node for row in rows for node in (row.a, row.b)[side])
    return next(iter(first.inputs), "nothing")


def _contrasts(sides: Sides) -> Iterator[str]:
    """Steps of one kind that no partner was found for may still show what differs, in what no layout changes."""
    for kind in dict.fromkeys(step.kind for step in sides[0] if step.kind not in _MOVERS):
        ours, theirs = ([step for step in steps if step.kind == kind] for steps in sides)
        for trait in _TRAITS if theirs else ():
            in_a, in_b = ({trait(step): step for step in steps} for steps in (ours, theirs))
            odd = [[key for key in own if key not in other] or [*own] for own, other in ((in_a, in_b), (in_b, in_a))]
            if in_a.keys() != in_b.keys() and "" not in (*in_a, *in_b):
                x, y = odd[0][0], odd[1][0]
                yield f"{_named(in_a[x])} {x} in A, but {_named(in_b[y])} {y} in B"
                break


def _named(step: Step) -> str:
    return "+".join(dict.fromkeys(node.op for node in step.nodes[:3])) or step.kind


def _direction(step: Step) -> str:
    """Attention sums over the axis that its softmax has normalised, however the heads are laid out."""
    for product in step.users if step.kind == "Softmax" else ():
        for axis, edge in zip((-1, -2), product.inputs) if product.kind == "MatMul" else ():
            if edge.step is step and UNKNOWN_SHAPE not in (step.shape, edge.shape) and len(edge.shape) > 1:
                summed = along(edge.layout, (step.shape, step.axes), (edge.shape, (len(edge.shape) + axis,)))
                return "runs over the axis of the keys" if summed else "runs over another axis than that of the keys"
    return ""


def _length(step: Step) -> str:
    if step.kind not in ("Softmax", "LogSoftmax", "Norm") or step.shape is UNKNOWN_SHAPE:
        return ""
    return f"normalises {counted(extent((step.shape, step.axes)), 'value')} at a time"


def _epsilon(step: Step) -> str:
    return f"has epsilon {show(step.attrs['epsilon'], 2)}" if step.attrs.get("epsilon") else ""


_TRAITS = (_direction, _length, _epsilon)
