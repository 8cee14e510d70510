"""The entries of a target's summary: groups of rows that one sentence tells of."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array
from mdiff.reports.run import on_cost
from mdiff.results.causes import Cause, causes_of
from mdiff.results.diff import Comparison, Row
from mdiff.results.hazards import Hazard, Risk
from mdiff.tui.state.levels import OF_IMPACT, Level

_MOST = 100  # entries of a section
_MOST_BLAMED, _LEAST_SHARE = 3, 0.01
_HARMLESS = {
    Level.PRECISION: "Rows that differ only by rounding",
    Level.LAYOUT: "Rows that only rearrange values",
    Level.NONE: "Rows that compute the same",
    Level.ACCEPTED: "Rows that were reviewed and accepted",
}


class Section(Enum):
    CAUSES = auto()
    RUINS = auto()
    BLAME = auto()
    ROWS = auto()
    HAZARDS = auto()


class Entry(NamedTuple):
    section: Section
    level: Level | None  # None for the entry that stands for all rows
    text: str
    positions: list[int]  # the most telling row first
    details: Sequence[str] = ()
    remedy: str = ""


def entries_of(comparison: Comparison, rows: list[Row], levels: Array) -> list[Entry]:
    """In the order of their sections. `rows` are the comparison's, after one for each change to the interface."""
    positions = {row: position for position, row in enumerate(rows)}
    risky = {row: position for row, position in positions.items() if row.hazards and not row.accepted}
    blame = [b for b in comparison.run.blame[:_MOST_BLAMED] if b.share >= _LEAST_SHARE] if comparison.run else []
    ruined = sorted((row for row in risky if row.ruin), key=_largest_error, reverse=True)
    counted_as = np.where(levels == Level.SAME, Level.NONE, levels)
    causes = _causes(comparison, positions)
    return [
        *_capped(causes),
        *_capped(_alike(Section.RUINS, rows, ((row.ruin, positions[row]) for row in ruined if row.ruin))),
        *(Entry(Section.BLAME, Level(levels[positions[b.row]]), on_cost(b), [positions[b.row]]) for b in blame),
        Entry(Section.ROWS, None, "All rows", list(range(len(rows)))),
        *_other_alarms(levels[: len(comparison.interface)], causes),
        *(
            Entry(Section.ROWS, level, text, found)
            for level, text in _HARMLESS.items()
            if (found := np.flatnonzero(counted_as == level).tolist())
        ),
        *_capped(_alike(Section.HAZARDS, rows, _hazards(comparison, risky, positions))),
    ]


def _causes(comparison: Comparison, positions: dict[Row, int]) -> list[Entry]:
    def entry(cause: Cause) -> Entry:
        in_a_first = sorted(cause.rows, key=lambda row: not row.a)  # the user knows the names of A
        places = [positions[row] for row in in_a_first] or list(map(comparison.interface.index, cause.changes))
        text, *details = cause.sentences or [cause.text]
        witnesses = [change.witness for row in cause.rows for change in row.changes if change.witness]
        return Entry(Section.CAUSES, OF_IMPACT[cause.impact], text, places, [*details, *witnesses[:1]], cause.remedy)

    rows = [row for row in comparison.rows if not row.accepted]
    causes = causes_of(rows, [change for change in comparison.interface if not change.accepted])
    found = list(map(entry, causes))
    explained = {row for cause in causes for row in cause.rows}
    diverging = [row for row, figures in comparison.measured if figures.diverges and not row.accepted]
    if unexplained := [positions[row] for row in diverging if row not in explained]:
        text = "in the run, results differ by more than rounding explains"
        found.append(Entry(Section.CAUSES, Level.BEHAVIOR, text, unexplained))
    return sorted(found, key=lambda entry: entry.level != Level.BEHAVIOR)


def _other_alarms(interface: Array, causes: list[Entry]) -> Iterator[Entry]:
    """A change to the interface is no cause if a row may have made it, and must still be seen."""
    explained = [position for cause in causes for position in cause.positions]
    if found := np.setdiff1d(np.flatnonzero(interface >= Level.UNKNOWN), explained).tolist():
        yield Entry(Section.ROWS, Level(interface[found].max()), "Changes to inputs, outputs or metadata", found)


def _largest_error(row: Row) -> float:
    return max((change.error.relative for change in row.changes if change.error), default=0)


def _hazards(comparison: Comparison, risky: dict[Row, int], positions: dict[Row, int]) -> Iterator[tuple[Hazard, int]]:
    for row, position in risky.items():
        told = [*(change.text for change in row.alarms), row.ruin]
        yield from ((text, position) for text in row.hazards if text not in told)
    for row, figures in comparison.measured:
        yield from ((text, positions[row]) for text in figures.events if not row.accepted)


def _alike(section: Section, rows: list[Row], hazards: Iterable[tuple[Hazard, int]]) -> list[Entry]:
    """Each kind is said once, in the words of the first."""
    groups: dict[Risk, tuple[str, dict[int, None]]] = {}
    for hazard, position in hazards:
        groups.setdefault(hazard.kind, (hazard, {}))[1][position] = None
    return [_explained(Entry(section, Level.HAZARD, text, list(found)), rows) for text, found in groups.values()]


def _explained(entry: Entry, rows: list[Row]) -> Entry:
    """What explains a row with an alarm is about that alarm, and not about its hazards."""
    row = rows[entry.positions[0]]
    story = None if row.alarms else row.explanation
    return entry._replace(details=[story.text], remedy=story.remedy) if story else entry


def _capped(entries: list[Entry]) -> list[Entry]:
    if not (rest := entries[_MOST:]):
        return entries
    positions = list(dict.fromkeys(position for entry in rest for position in entry.positions))
    return [
        *entries[:_MOST],
        rest[0]._replace(text=f"and {len(rest):,} more", positions=positions, details=(), remedy=""),
    ]
