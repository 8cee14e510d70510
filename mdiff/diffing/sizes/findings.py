"""What other sizes have shown, put into the rows that were made at the first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from mdiff.diffing.sides import NAME, WHERE, on_side
from mdiff.diffing.sizes.dims import Sizes
from mdiff.diffing.sizes.survey import Look, Misfit, Survey
from mdiff.graph import Node
from mdiff.results.diff import Change, Impact, Row, Status
from mdiff.results.hazards import Hazard, Risk

MOST_NAMED = 8  # dimensions in a sentence


class Rows:
    """The rows of a comparison, by their nodes."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._of: tuple[dict[Node, Row], dict[Node, Row]] = ({}, {})
        for row in rows:
            for owners, nodes in zip(self._of, (row.a, row.b)):
                owners.update(dict.fromkeys(nodes, row))

    def of(self, side: int, node: Node) -> Row:
        return self._of[side][node]

    def holding(self, other: Row) -> list[Row]:
        """Those with the nodes that give another row's results."""
        return [self.of(side, nodes[-1]) for side, nodes in enumerate((other.a, other.b)) if nodes]


def add_change(row: Row, change: Change) -> None:
    if change not in row.changes:
        row.changes = sorted([change, *row.changes], key=lambda change: -change.impact)
        row.impact = max(row.impact, change.impact)
        row.hazards = list(dict.fromkeys(filter(None, [*row.hazards, change.hazard])))
        row.status = Status.CHANGED if row.status == Status.SAME else row.status


def add_misfit(rows: Rows, misfit: Misfit) -> None:
    side, node, only_at, fails_at, table_length = misfit
    size = spelled(only_at or fails_at or {}) or "one size"
    if fails_at:
        text = f"at {size}, this step fails only {WHERE[side]}"
        text += f": its table ends after {table_length:,} positions" if table_length else ""
    else:
        text = f"{NAME[side]} claims to be dynamic, but this step only works at {size}"
    a, b = on_side(side, size)
    field, kind = ("size limit", Risk.FAILING_SIZE) if fails_at else ("baked size", Risk.BAKED_SIZE)
    add_change(rows.of(side, node), Change(field, a, b, Impact.NONE, text, hazard=Hazard(text, kind)))


def add_look(rows: Rows, seen: Sequence[Row], look: Look, survey: Survey) -> None:
    """Rows that raise an alarm only at another size. A step that could not be tried there shows nothing new."""
    least = Impact.UNKNOWN if look.parted else Impact.BEHAVIOR
    alarms = [
        row for row in seen if row.impact >= least and all(own.impact < Impact.UNKNOWN for own in rows.holding(row))
    ]
    last = survey.last_equal(look.changed) if alarms else {}
    for row in alarms:
        for change in _resizing(row) or [change for change in row.changes if change.impact >= least]:
            add_change(rows.holding(row)[0], at_size(change, look.changed, last))
    rounded = {node for row in seen if row.impact == Impact.PRECISION for node in row.a}
    for row in (rows.of(0, node) for node in look.ruined if node in rounded):
        text = f"at {spelled(look.changed)}, a narrow type ruins a constant that is computed from the sizes"
        if row.impact < Impact.UNKNOWN and all(hazard.kind != Risk.CAST_LOSES_DIGITS for hazard in row.hazards):
            hazard = Hazard(text, Risk.CAST_LOSES_DIGITS)
            add_change(row, Change("constant", None, None, Impact.PRECISION, text, hazard=hazard))


def add_samples(rows: Rows, look: Look, survey: Survey) -> list[str]:
    """For a size at which the models cannot be judged. Returns what is then left unchecked."""
    change = Change("constant", None, None, Impact.UNKNOWN, "a constant that is computed from the sizes differs")
    for row in [row for node in look.readers if (row := rows.of(0, node)).impact < Impact.UNKNOWN]:
        add_change(row, at_size(change, look.changed, survey.last_equal(look.changed)))
    return (
        [] if look.readers else [f"at {spelled(look.changed)}, what is computed from the sizes is too large to compare"]
    )


def _resizing(row: Row) -> list[Change]:
    """For a step that both models may have, but that cuts or pads something in only one at this size."""
    side = int(not row.a)
    node, frame = (row.a or row.b)[-1], row.frames[side]
    if (row.a and row.b) or not (node.inputs and node.outputs):
        return []
    before, after = (list(frame.value(name).shape or ()) for name in (node.inputs[0], node.outputs[0]))
    text = f"{node.op} takes {before} to {after} only {WHERE[side]}"
    return [Change("shape", *on_side(side, after, before), row.impact, text)] if before != after else []


def output_changes(first: Sequence[Change], seen: Sequence[Change], look: Look) -> Iterator[Change]:
    """An output that has another shape at one size only will surprise its caller, even with the same values."""
    known = {change.field: change.impact for change in first}
    for change in seen:
        if change.impact > known.get(change.field, Impact.NONE) and change.impact != Impact.UNKNOWN:
            change = at_size(change, look.changed, {})
            hazard = Hazard(change.text, Risk.OUTPUT_SHAPE)
            yield change if change.impact == Impact.BEHAVIOR else change._replace(hazard=hazard)


def at_size(change: Change, changed: Sizes, last: Sizes) -> Change:
    text = f"at {spelled(changed)}, {change.text}"
    return change._replace(text=f"equal up to {spelled(last)}; {text}" if last else text)


def note(survey: Survey) -> Iterator[str]:
    """The sizes at which the models were compared."""
    others: defaultdict[str, set[int]] = defaultdict(set)
    for probe in survey.fitting:
        for name, size in probe.changed.items():
            others[name].add(size)
    also = "; ".join(f"{name} = {', '.join(map(str, sorted(others[name])))}" for name in survey.sizes if name in others)
    if survey.sizes:
        yield f"compared at {spelled(survey.sizes)}" + (f", and at {also}" if also else "")


def spelled(sizes: Sizes) -> str:
    named = [f"{name} = {size}" for name, size in sizes.items()]
    return ", ".join(named[:MOST_NAMED]) + (", …" if len(named) > MOST_NAMED else "")
