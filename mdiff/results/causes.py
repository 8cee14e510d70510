"""The alarms, grouped by the one thing that someone did to cause them."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from mdiff.results.diff import Change, Impact, Row, Status
from mdiff.results.grouping import essence, group_changes, layer_pattern, tally
from mdiff.text import some_of

SMALLEST_BLOCK = 3  # rows
_ROLES = ("input.", "output.")

Occurrence = list[Row]  # one place at which a cause shows


class Cause(NamedTuple):
    impact: Impact
    text: str
    rows: list[Row]  # none where only the interface differs
    sentences: Sequence[str] = ()  # the text and what supports it, a line each, with the first occurrence's figures
    remedy: str = ""
    occurrences: Sequence[Occurrence] = ()  # the rows again, by place
    changes: Sequence[Change] = ()  # of the interface


def causes_of(rows: Sequence[Row], interface: Sequence[Change] = ()) -> list[Cause]:
    """Worst first. A fault that repeats is one cause. The interface is one only where no row can have changed it."""
    repeats: dict[Hashable, list[Occurrence]] = {}
    for occurrence in _occurrences(rows):
        repeats.setdefault(_fault(occurrence), []).append(occurrence)
    found = [_of_rows(occurrences) for occurrences in repeats.values()]
    return sorted(found or _of_interface(interface), key=_urgency)


def _of_interface(interface: Sequence[Change]) -> list[Cause]:
    """Outputs of another shape follow from inputs of another shape."""
    alarms = [change for change in interface if change.impact >= Impact.UNKNOWN]
    resized = [[c for c in alarms if c.field.startswith(role) and c.field.endswith(".shape")] for role in _ROLES]
    own = [change for change in alarms if not (resized[0] and change in resized[1])]
    return [Cause(like[0].impact, like[0].text, [], [like[0].text], changes=like) for like in group_changes(own)]


def _urgency(cause: Cause) -> tuple[int, bool]:
    """Retraining changes every weight, and must not bury the one changed setting."""
    return -cause.impact, all(change.error for row in cause.rows for change in row.alarms)


def _occurrences(rows: Sequence[Row]) -> list[Occurrence]:
    blocks = {row: block[0] for block in _lone_blocks(rows) for row in block}
    found: dict[Hashable, Occurrence] = {}
    for row in rows:
        if row.impact >= Impact.UNKNOWN:
            found.setdefault(row.explanation or blocks.get(row, row), []).append(row)
    return list(found.values())


def _lone_blocks(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """Runs of rows that only one model has, and of which no more is known: a whole function, or a report's records."""
    for status, run in groupby((r for r in rows if (r.a and r.b) or r.impact >= Impact.UNKNOWN), lambda r: r.status):
        block = [row for row in run if not row.explanation and all(c.field == "lineage" for c in row.alarms)]
        if status in (Status.ADDED, Status.REMOVED) and len(block) >= SMALLEST_BLOCK:
            yield block


def _fault(rows: Occurrence) -> Hashable:
    """A wrong setting or a named symptom is one fault wherever it stands. Other weights are one only at one place."""
    if rows[0].explanation and rows[0].explanation.story:
        return rows[0].explanation.story
    alarms = [change for row in rows for change in row.alarms]
    if settings := frozenset(essence(change) for change in alarms if not change.error):
        return settings
    symptoms = frozenset(change.symptom for change in alarms if change.symptom and change.symptom.is_specific)
    return symptoms or (frozenset(map(essence, alarms)), rows[0].status, layer_pattern(rows[0].layer))


def _unexplained(row: Row) -> list[Change]:
    told = row.explanation.fields if row.explanation else ()
    return [change for change in row.alarms if not (change.field in told or (change.error and "weight" in told))]


def _of_rows(occurrences: list[Occurrence]) -> Cause:
    first, rows = occurrences[0], [row for occurrence in occurrences for row in occurrence]
    impact = max(row.impact for row in rows)
    if explanation := first[0].explanation:
        besides = some_of(change.text for row in rows for change in _unexplained(row))
        sentences = [explanation.text, *explanation.details, *([f"also: {besides}"] if besides else [])]
        return Cause(impact, explanation.text, rows, sentences, explanation.remedy, occurrences)
    sentences = list(dict.fromkeys(change.text for change in first[0].alarms))
    if len(first) > 1 or not sentences:
        nodes = (node for row in first for node in (*row.a, *row.b))
        sentences = [f"only {'in A' if first[0].a else 'in B'}: {tally(nodes)}"]
    return Cause(impact, "; ".join(sentences), rows, sentences, "", occurrences)
