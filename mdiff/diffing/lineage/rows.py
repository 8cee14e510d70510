"""A report's records as nodes, and the plain kinds of row that are made of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from mdiff.graph import Lineage, Node, Record
from mdiff.results.diff import Change, Impact, Row, Status

Key = TypeVar("Key")


def source_nodes(lineage: Lineage) -> dict[int, Node]:
    nodes: dict[int, Node] = {}
    for number, records in grouped((record.node, record) for record in lineage.records).items():
        first, outputs = records[0], [record.output for record in records]
        nodes[number] = Node(
            first.name, first.op, (), outputs, {}, scope=first.scope, reported={"status": first.status}
        )
    return nodes


def operator_nodes(lineage: Lineage) -> dict[int, Node]:
    nodes: dict[int, Node] = {}
    for operator, records in grouped((it.operator, it) for it in lineage.records if it.operator).items():
        outputs = list(dict.fromkeys(record.target for record in records))
        reported = {"operator": str(operator.index)}
        nodes[operator.index] = Node(
            outputs[0], operator.op, (), outputs, {}, scope=records[0].scope, reported=reported
        )
    return nodes


def grouped(items: Iterable[tuple[Key, Record]]) -> dict[Key, list[Record]]:
    groups = defaultdict(list)
    for key, record in items:
        groups[key].append(record)
    return groups


def alone(a: list[Node], b: list[Node], why: str = "") -> Row:
    node = (a or b)[0]
    changes = [Change("lineage", None, None, Impact.UNKNOWN, why)] if why else []
    return Row(Status.REMOVED if a else Status.ADDED, Impact.UNKNOWN, a, b, node.scope, "", [node.op], changes)


def paired(status: Status, a: list[Node], b: list[Node], changes: Sequence[Change]) -> Row:
    impact = max((change.impact for change in changes), default=Impact.NONE)
    kinds = list(dict.fromkeys(node.op for node in a))
    return Row(status, impact, a, b, a[0].scope, "lineage" if b else "", kinds, changes)


def compared(a: list[Node], b: list[Node], facts: Iterable[tuple[str, str, str, Impact]]) -> Row:
    changes = [
        Change(field, ours, theirs, impact, f"{field} is {ours or 'missing'} in A and {theirs or 'missing'} in B")
        for field, ours, theirs, impact in facts
        if ours != theirs
    ]
    return paired(Status.CHANGED if changes else Status.SAME, a, b, changes)
