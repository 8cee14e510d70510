"""Rows, told in fewer words: one line for a finding that repeats, and counts of ops."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

from mdiff.graph import Node
from mdiff.results.diff import Change, Row

_INDEX = re.compile(r"(?<![A-Za-z\d])\d+")  # the 2 of "layers.2", not the 1 of "fc1"
_NAME_INDEX = re.compile(r"(?<=[A-Za-z][._/])\d+")  # the same in running text, where "0.01" must stay


def group_repeats(rows: Iterable[Row]) -> list[list[Row]]:
    """Rows with the same finding at the same place of repeated blocks, in order of first appearance."""
    groups: dict[Hashable, list[Row]] = {}
    patterns: dict[str, str] = {}
    for row in rows:
        if row.layer not in patterns:
            patterns[row.layer] = layer_pattern(row.layer)
        groups.setdefault((patterns[row.layer], _finding(row)), []).append(row)
    return list(groups.values())


def group_changes(changes: Iterable[Change]) -> list[list[Change]]:
    """Changes to the interface that differ only in an index, as a decoder's caches do, or have one kind of hazard."""
    groups: dict[Hashable, list[Change]] = {}
    for change in changes:
        kind = change.hazard.kind if change.hazard else (layer_pattern(change.field), essence(change)[2])
        groups.setdefault((kind, change.impact, change.accepted), []).append(change)
    return list(groups.values())


def layer_pattern(layer: str) -> str:
    """What a layer has in common with its repeats in other blocks."""
    return _INDEX.sub("*", layer)


def shared_layer(group: Sequence[Row], spell: Callable[[list[int]], str] = lambda _: "*") -> str:
    """The layer of one group, with a star for each index that varies: "layers.*/mlp/fc1"."""
    columns = map(set, zip(*(_INDEX.findall(layer) for layer in {row.layer for row in group})))
    return _INDEX.sub(
        lambda index: index[0] if len(found := next(columns)) == 1 else spell(sorted(map(int, found))), group[0].layer
    )


def index_set(indices: list[int]) -> str:
    """As in "{0..11}" or "{2,5}"."""
    is_run = len(indices) == indices[-1] - indices[0] + 1 > 2
    return f"{{{indices[0]}..{indices[-1]}}}" if is_run else f"{{{','.join(map(str, indices))}}}"


def count_ops(rows: Sequence[Row]) -> tuple[Counter[str], Counter[str]]:
    """Nodes per op, as each file spells it, for A and for B."""
    return Counter(node.op for row in rows for node in row.a), Counter(node.op for row in rows for node in row.b)


def tally(nodes: Iterable[Node]) -> str:
    """As in "3 Conv, 3 Relu, Add"."""
    counts = Counter(node.op for node in nodes)
    return ", ".join(f"{count:,} {op}" if count > 1 else op for op, count in counts.most_common())


def _finding(row: Row) -> Hashable:
    return (
        row.status,
        row.impact,
        row.accepted,
        *[node.op for node in row.a],
        None,
        *[node.op for node in row.b],
        *map(essence, row.changes),
        *[hazard.kind for hazard in row.hazards],
    )


def essence(change: Change) -> tuple[Hashable, ...]:
    # No two blocks have the same weights, so the size of an error is not part of the finding.
    values = "" if change.error else _NAME_INDEX.sub("*", repr((change.a, change.b)))
    return change.field, change.impact, values
