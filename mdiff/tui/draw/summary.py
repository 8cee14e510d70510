"""The summary of a target: what was found, cause by cause, for someone who has not seen the rows yet."""

from collections.abc import Iterator
from itertools import groupby

from mdiff.reports.items import as_layer
from mdiff.reports.wording import node_name, ops_of
from mdiff.text import counted
from mdiff.tui.draw import words
from mdiff.tui.draw.names import clip
from mdiff.tui.draw.rows import principal
from mdiff.tui.draw.spans import GAP, Line, heading, join, spread, wrap
from mdiff.tui.state.levels import Level
from mdiff.tui.state.summary import Entry, Section
from mdiff.tui.state.target import Target

_HEADINGS = {
    Section.CAUSES: ("Causes", "what was changed, the worst first"),
    Section.RUINS: ("Ruined by rounding", "too little of these tensors is left"),
    Section.BLAME: ("Costliest layers", "their share of the error in the outputs"),
    Section.ROWS: ("Rows", "a row is one step of the model, as each file has it"),
    Section.HAZARDS: ("Hazards", "what could go wrong in unusual use"),
}
_LONGEST = 600  # characters of a sentence
_COLUMN = 66  # cells in which the counts of rows end


def draw(target: Target, width: int) -> tuple[list[Line], list[int]]:
    """The lines, and the first line of each entry."""
    lines = [part for line in (*_outcome(target), _sides(target)) for part in wrap(line, width)]
    starts = []
    for section, entries in groupby(target.entries, lambda entry: entry.section):
        title, meaning = _HEADINGS[section]
        lines += [[], [*heading(title), GAP, (meaning, "muted")]]
        for entry in entries:
            starts.append(len(lines))
            lines += [_count(entry, width)] if section is Section.ROWS else _finding(target, entry, width)
    notes = [part for note in target.comparison.notes for part in wrap([GAP, (note, "muted")], width, 4)]
    return lines + ([[], heading("Notes"), *notes] if notes else []), starts


def _outcome(target: Target) -> Iterator[Line]:
    """Where there is a cause, it speaks for itself."""
    comparison = target.comparison
    if target.causes:
        return
    if target.worst >= Level.UNKNOWN:
        yield [("The outputs differ in the run, and no row explains it.", f"{target.worst.label} bold")]
    elif target.ruined:
        yield [("The models compute the same steps, but rounding loses too much.", "behavior bold")]
    elif comparison.weights_pending:
        yield [("No fault so far. The weights are still being compared.", "bold")]
    elif comparison.unchecked:
        yield [("No fault was found, but not everything could be compared.", "unknown bold")]
    else:
        accepted = ", apart from what was accepted" if Level.ACCEPTED in target.levels else ""
        yield [(f"No fault was found{accepted}.", "added bold")]
    if loss := target.loss:
        where = f", at {_place(target, loss.position)}" if loss.position is not None else ""
        yield [(f"The largest relative error in the {loss.of} is {words.percent(loss.relative)}{where}.", "")]


def _sides(target: Target) -> Line:
    models = (target.comparison.a, *target.comparison.targets[:1])
    return join(
        (
            [(f"{side} is ", "muted"), (name, ""), (f" ({words.amount(model.size, 'bytes')})", "muted")]
            for side, name, model in zip(words.SIDES, target.names, models)
        ),
        (" and ", "muted"),
    )


def _count(entry: Entry, width: int) -> Line:
    sign = (" ", "") if entry.level is None else words.sign(entry.level)
    return spread([sign, (f" {entry.text}", "")], [(f" {len(entry.positions):,}", "muted")], min(width, _COLUMN))


def _finding(target: Target, entry: Entry, width: int) -> list[Line]:
    """The sentence, where it applies, what supports it, and the remedy."""
    row, level = target.rows[entry.positions[0]], entry.level or Level.SAME
    role = f"{level.label} bold" if entry.section in (Section.CAUSES, Section.RUINS) else ""
    others = len(entry.positions) - 1
    facts = [
        clip(_place(target, entry.positions[0]), width // 2)
        + (f" and {counted(others, 'more row')}" if others else ""),
        ops_of(row) if (row.a and row.b) or ((row.a or row.b) and not others) else "",
        f"in {row.part}" if row.part else "",
    ]
    notes = [*([GAP, (text, "")] for text in entry.details), *([words.remedy(entry.remedy)] if entry.remedy else [])]
    return [
        *wrap([words.sign(level), (f" {clip(entry.text, _LONGEST)}", role)], width, 2),
        [GAP, ("at " + " · ".join(filter(None, facts)), "muted")],
        *(part for note in notes for part in wrap(note, width, 2)),
    ]


def _place(target: Target, position: int) -> str:
    row = target.rows[position]
    nodes = row.a or row.b
    if not nodes:
        return row.changes[0].field
    return as_layer(row.layer) or node_name(principal(row, nodes))
