"""Exports of 0.1.0, for `--accept`. That release grouped and worded some rows otherwise, and recorded no wiring."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from mdiff.graph import Graph, Node
from mdiff.graph.digests import digest_of
from mdiff.reports.digests import named_weights, states_values
from mdiff.reports.export import Json, change_json, row_json
from mdiff.results.diff import NO_FRAME, Change, Frame, Impact, Row, Status

_Key = tuple[str, int, str, tuple[str, ...]]  # of a node: its graph, side, op and outputs


def place(row: Json) -> str:
    """Where the row is in A, because converters renumber their own nodes at any unrelated edit."""
    outputs = sorted(name for node in row["a"] or row["b"] for name in node["outputs"])
    return json.dumps([row.get("graph"), outputs, [sorted(node["op"] for node in row[side]) for side in "ab"]])


def values(change: Json) -> str:
    """Without the impact, which is the release's opinion and no fact of the files."""
    return json.dumps([change["field"], change["a"], change["b"]], sort_keys=True)


class OldRow:
    """A row of such an export."""

    def __init__(self, data: Json) -> None:
        self.place, self.digest, self.hazards = place(data), data.get("digest", ""), len(data["hazards"])
        self.impact = Impact[data["impact"].upper()]
        self.values = set(map(values, data["changes"]))
        self.changes = [
            Change(c["field"], c["a"], c["b"], Impact[c["impact"].upper()], "", hazard=c.get("hazard"))
            for c in data["changes"]
        ]
        self.nodes: list[_Key] = [
            (data.get("graph", ""), side, str(node["op"]), tuple(map(str, node["outputs"])))
            for side, name in enumerate("ab")
            for node in data[name]
        ]
        self.vouches_for_wiring = bool(data["a"] and data["b"]) and all(c.field != "input" for c in self.changes)

    def says_the_same(self, row: Row) -> bool:
        """Of the row in its place: that nothing is found there but what was reviewed."""
        if len(row.hazards) > self.hazards or (row.impact > self.impact and not self.digest):
            return False
        least = min(row.impact, Impact.UNKNOWN)
        if any(values(change_json(change)) not in self.values for change in row.changes if change.impact >= least):
            return False
        are_settings = row.a and row.b and row.alarms and not row.hazards and all(map(_is_setting, row.alarms))
        return bool(are_settings) or _digest(replace(row, changes=self.changes)) == self.digest


class OldRows:
    """Finds the entries that cover one of today's rows."""

    def __init__(self, entries: Sequence[OldRow], rows: Sequence[Row]) -> None:
        self._rows = rows
        self._by_place = {entry.place: entry for entry in entries}
        self._by_node = {key: entry for entry in entries for key in entry.nodes}

    def covering(self, row: Row) -> list[OldRow]:
        if not self._by_place:
            return []
        if (entry := self._by_place.get(place(row_json(row)))) and entry.says_the_same(row):
            return [entry]
        entries = dict.fromkeys(self._by_node.get(key) for key, _, _ in _nodes(row))
        found = [entry for entry in entries if entry and entry.digest]
        if len(found) < len(entries) or not all(self._is_unchanged(entry, row) for entry in found):
            return []
        # The nodes are as they were reviewed, so whatever follows from them alone was too. A new wiring does not.
        if row.status in (Status.ADDED, Status.REMOVED):
            return [] if any(entry.vouches_for_wiring for entry in found) else found
        return found if all(map(_is_setting, row.alarms)) else []

    def _is_unchanged(self, entry: OldRow, near: Row) -> bool:
        """Whether its digest proves that each attribute and each constant of its nodes is what it was."""
        if not all(key in self._today for key in entry.nodes):
            return False
        a, b = sides = [[self._today[key] for key in entry.nodes if key[1] == side] for side in (0, 1)]
        frames = (a[0][1] if a else NO_FRAME, b[0][1] if b else NO_FRAME)
        whole = Row(Status.CHANGED, Impact.BEHAVIOR, [n for n, _ in a], [n for n, _ in b], frames=frames)
        forms = [whole, replace(whole, weights=near.weights)]
        if not any(name in frame.constants for side in sides for node, frame in side for name in node.inputs):
            forms.append(replace(whole, changes=entry.changes))  # this digest leaves constants out
        return entry.digest in map(_digest, forms)

    @cached_property
    def _today(self) -> dict[_Key, tuple[Node, Frame]]:
        return {key: (node, frame) for row in self._rows for key, node, frame in _nodes(row)}


def _digest(row: Row) -> str:
    """As that release made it: by the order of the nodes, and blind to how they are connected."""
    if row.impact < Impact.UNKNOWN and not row.hazards:
        return ""
    facts: list[object] = [_settings(node) for node in (*row.a, *row.b)]
    if (weights := named_weights(row)) is None:
        sides, weights = zip((row.a, row.b), row.frames), list(row.weights)
        facts += [frame.constants.get(name) for nodes, frame in sides for node in nodes for name in node.inputs]
    return digest_of(*facts, *((pair.a, pair.b) for pair in weights))


def _settings(node: Node) -> list[object]:
    return [node.op, [(key, _in_order(value)) for key, value in sorted(node.attributes.items())]]


def _in_order(value: object) -> object:
    if isinstance(value, Graph):
        return [[*map(_settings, value.nodes)], [*value.constants.values()]]
    return [*map(_in_order, value)] if isinstance(value, list | tuple) else value


def _nodes(row: Row) -> Iterator[tuple[_Key, Node, Frame]]:
    for side, nodes in enumerate((row.a, row.b)):
        yield from (((row.graph, side, node.op, tuple(node.outputs)), node, row.frames[side]) for node in nodes)


def _is_setting(change: Change) -> bool:
    return states_values(change) and not change.error
