"""An earlier export, read back as the list of differences that were reviewed."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mdiff.errors import MdiffError
from mdiff.reports.export import SCHEMA_VERSION, Json, change_json, row_json
from mdiff.reports.first_release import OldRow, OldRows, place, values
from mdiff.results.diff import Change, Comparison, Diff, Row, Status
from mdiff.textfile import read_text

_TOLD_BY_WIRING = ("input", "part", "step")  # the values of these changes depend on B's names or order


class Entry(NamedTuple):
    key: str  # equal for the same difference in the same place
    text: str
    old_row: OldRow | None = None  # a row of the first release
    old_values: str = ""  # a change to the interface that it flagged


class Reviewed(NamedTuple):
    """The entries for one target of the export."""

    name: str
    entries: list[Entry]


def read_reviewed(path: Path) -> list[Reviewed]:
    try:
        document = json.loads(read_text(path))
        if (version := document["schema_version"]) != SCHEMA_VERSION:
            raise MdiffError(f"{path}: this mdiff reads exports of version {SCHEMA_VERSION}, not {version!r}")
        return [_reviewed(document, comparison) for comparison in document["comparisons"]]
    except OSError as error:
        raise MdiffError(f"{path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno} is not JSON: {error.msg}"
        raise MdiffError(f"{path}: not an mdiff export ({cause}); --accept takes what --json wrote") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else "a field is not of its type"
        raise MdiffError(f"{path}: not an mdiff export ({cause}); --accept takes what --json wrote") from error


def accept(diff: Diff, reviewed: list[Reviewed]) -> Diff:
    """The diff with the reviewed differences marked, and with the entries that match none listed as stale."""
    names = [target.name for target in diff.models[1:]]
    if len(reviewed) == len(names) and not any(review.name in names for review in reviewed):
        reviewed = [review._replace(name=name) for review, name in zip(reviewed, names)]  # the files have moved
    comparisons = []
    for comparison in diff.comparisons:
        own = {target.name for target in comparison.targets}
        comparisons.append(_mark(comparison, [review.entries for review in reviewed if review.name in own]))
    comparisons[0].stale += [
        f"all that was accepted for {review.name}, which is not among the targets"
        for review in reviewed
        if review.entries and review.name not in names
    ]
    return replace(diff, comparisons=comparisons)


def _mark(comparison: Comparison, lists: list[list[Entry]]) -> Comparison:
    texts = {entry.key: entry.text for entries in lists for entry in entries}
    unused: Counter[str] = Counter()
    for entries in lists:  # identical targets list one difference once each
        unused |= Counter(entry.key for entry in entries)
    old = {entry.old_row: entry for entries in lists for entry in entries if entry.old_row}
    old_rows = OldRows(list(old), comparison.rows)
    old_changes = {entry.old_values: entry for entries in lists for entry in entries if entry.old_values}

    def use(entry: Entry) -> bool:
        unused[entry.key] -= 1
        return unused[entry.key] >= 0

    def mark(row: Row) -> Row:
        if row.status == Status.SAME and not row.hazards:
            return row
        if covering := old_rows.covering(row):
            unused.subtract(old[each].key for each in covering)
        return replace(row, accepted=True) if covering or use(_row_entry(row_json(row))) else row

    def mark_change(change: Change) -> Change:
        now = change_json(change)
        return change._replace(accepted=use(old_changes.get(values(now)) or _change_entry(now)))

    rows, interface = [*map(mark, comparison.rows)], [*map(mark_change, comparison.interface)]
    stale = [] if comparison.weights_pending else [texts[key] for key in +unused]
    return replace(comparison, rows=rows, interface=interface, stale=stale)


def _reviewed(document: Json, comparison: Json) -> Reviewed:
    target, is_old = document["models"][comparison["b"] or 0], "mdiff_version" not in document
    rows = [row for row in comparison["rows"] if row["status"] != Status.SAME or row["hazards"]]
    entries = [
        _change_entry(change)._replace(old_values=values(change) if is_old and _is_flagged(change) else "")
        for change in comparison["interface"]
    ]
    entries += (_row_entry(row)._replace(old_row=OldRow(row) if is_old else None) for row in rows)
    return Reviewed(str(target.get("label") or target["path"]), entries)


def _is_flagged(change: Json) -> bool:
    return change["impact"] in ("behavior", "unknown") or bool(change.get("hazard"))


def _change_entry(change: Json, in_wired_row: bool = False) -> Entry:
    """Sentences stay out of the key, so that a later version may word them better."""
    is_told = (in_wired_row or change.get("wiring")) and change["field"].rpartition(".")[2] in _TOLD_BY_WIRING
    facts = [change["field"], None if is_told else [change["a"], change["b"]], change["impact"], change.get("wiring")]
    return Entry(json.dumps(facts, sort_keys=True), str(change.get("text") or change["field"]))


def _row_entry(row: Json) -> Entry:
    last = (row["a"] or row["b"])[-1]
    changes = [_change_entry(change, bool(row.get("wiring"))) for change in row["changes"]]
    keys = sorted(change.key for change in changes)
    facts = [row["status"], row["impact"], keys, len(row["hazards"]), row.get("digest"), row.get("wiring")]
    where = row["layer"] or last["name"] or ", ".join(last["outputs"])
    what = "; ".join(change.text for change in changes) or f"{last['op']} {row['status']}"
    if row.get("wiring"):  # it says where an added step is, so B's names need not
        row = row | {"b": [node | {"outputs": []} for node in row["b"]]}
    return Entry(json.dumps([place(row), facts]), f"{where}: {what}")
