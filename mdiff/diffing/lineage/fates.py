"""The rows of two reports: what each conversion made of the same source node."""

from collections import Counter
from collections.abc import Callable

from mdiff.diffing.lineage.rows import compared, grouped, source_nodes
from mdiff.graph import Lineage, Node, Record
from mdiff.results.diff import Impact, Row

Fate = tuple[Node, list[Record]]


def fates(lineage: Lineage) -> dict[tuple[str, int], Fate]:
    """Each source node with its records, by its first output and the number of earlier nodes that share that name."""
    records, seen, found = grouped((record.node, record) for record in lineage.records), Counter[str](), {}
    for number, node in source_nodes(lineage).items():
        key = lineage.key(node.outputs[0])
        found[key, seen[key]] = node, records[number]
        seen[key] += 1
    return found


def fate_row(ours: Fate, theirs: Fate, key: Callable[[str], str]) -> Row:
    def facts(fate: Fate) -> list[str]:
        node, records = fate
        became = "+".join(record.operator.op if record.operator else "nothing" for record in records)
        statuses, targets = [record.status for record in records], [key(record.target) for record in records]
        return [node.op, became, ", ".join(statuses), ", ".join(targets)]

    fields = {"op": Impact.UNKNOWN, "converted op": Impact.UNKNOWN, "status": Impact.NONE, "tensor": Impact.NONE}
    row = compared([ours[0]], [theirs[0]], zip(fields, facts(ours), facts(theirs), fields.values()))
    in_a, in_b = ([sentence for record in records for sentence in record.chain] for _, records in (ours, theirs))
    row.chain = in_a if in_a == in_b else [*(f"in A: {it}" for it in in_a), *(f"in B: {it}" for it in in_b)]
    return row
