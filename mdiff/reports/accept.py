"""An earlier export, read back as the list of differences that were reviewed."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mdiff.errors import MdiffError
from mdiff.reports.digests import row_digest
from mdiff.reports.export import SCHEMA_VERSION, Json, change_json, row_json
from mdiff.results.diff import Change, Comparison, Diff, Impact, Row, Status
from mdiff.textfile import read_text


class Entry(NamedTuple):
    key: str  # equal for the same difference in the same place
    text: str
    old_row: Json | None = None  # as the first release exported it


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
        raise MdiffError(f"{path}: not an mdiff export; --accept takes what --json or the browser wrote") from error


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
    old = {_place(entry.old_row): entry for entries in lists for entry in entries if entry.old_row}

    def use(entry: Entry) -> bool:
        unused[entry.key] -= 1
        return unused[entry.key] >= 0

    def mark(row: Row) -> Row:
        if row.status == Status.SAME and not row.hazards:
            return row
        now = row_json(row)
        entry = old.get(_place(now))
        covered = entry and entry.old_row and _covers(entry.old_row, row, now)
        return replace(row, accepted=True) if use(entry if entry and covered else _row_entry(now)) else row

    rows = [mark(row) for row in comparison.rows]
    interface = [change._replace(accepted=use(_change_entry(change_json(change)))) for change in comparison.interface]
    stale = [] if comparison.weights_pending else [texts[key] for key in +unused]
    return replace(comparison, rows=rows, interface=interface, stale=stale)


def _covers(old: Json, row: Row, now: Json) -> bool:
    """The first release wrote no wiring, and said more of some rows than is now said."""
    if len(row.hazards) > len(old["hazards"]) or row.impact > Impact[old["impact"].upper()]:
        return False
    said = [
        Change(c["field"], c["a"], c["b"], Impact[c["impact"].upper()], "", hazard=c.get("hazard"))
        for c in old["changes"]
    ]
    least = min(row.impact, Impact.UNKNOWN)
    found = {_values(change) for change in now["changes"] if Impact[change["impact"].upper()] >= least}
    reviewed = set(map(_values, old["changes"]))
    return found <= reviewed and row_digest(replace(row, changes=said)) == old.get("digest", "")


def _values(change: Json) -> str:
    """Without the impact: which of a row's changes bears the blame has moved since the first release."""
    return json.dumps([change["field"], change["a"], change["b"]], sort_keys=True)


def _reviewed(document: Json, comparison: Json) -> Reviewed:
    target, is_old = document["models"][comparison["b"] or 0], "mdiff_version" not in document
    rows = [row for row in comparison["rows"] if row["status"] != Status.SAME or row["hazards"]]
    entries = [_row_entry(row)._replace(old_row=row if is_old else None) for row in rows]
    return Reviewed(
        str(target.get("label") or target["path"]), [*map(_change_entry, comparison["interface"]), *entries]
    )


def _change_entry(change: Json) -> Entry:
    """Sentences stay out of the key, so that a later version may word them better."""
    facts = [change["field"], change["a"], change["b"], change["impact"]]
    return Entry(json.dumps(facts, sort_keys=True), str(change.get("text") or change["field"]))


def _place(row: Json) -> str:
    """Where the row is in A, because converters renumber their own nodes at any unrelated edit."""
    outputs = sorted(name for node in row["a"] or row["b"] for name in node["outputs"])
    return json.dumps([row.get("graph"), outputs, [sorted(node["op"] for node in row[side]) for side in "ab"]])


def _row_entry(row: Json) -> Entry:
    last, changes = (row["a"] or row["b"])[-1], [_change_entry(change) for change in row["changes"]]
    keys = sorted(change.key for change in changes)
    facts = [row["status"], row["impact"], keys, len(row["hazards"]), row.get("digest"), row.get("wiring")]
    where = row["layer"] or last["name"] or ", ".join(last["outputs"])
    what = "; ".join(change.text for change in changes) or f"{last['op']} {row['status']}"
    return Entry(json.dumps([_place(row), facts]), f"{where}: {what}")
