"""The rows of one conversion: nodes grouped by what the report says became of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mdiff.diffing.lineage.rows import alone, compared, grouped, operator_nodes, paired
from mdiff.graph import Graph, Lineage, Node, Record
from mdiff.results.diff import Change, Impact, Row, Status

PASS_THROUGH = {"Cast", "Identity", "Dropout"}  # a simplifier drops these where they do nothing
SHAPE_ONLY = {"Shape", "Size"}


def conversion_rows(lineage: Lineage, sources: Sequence[Node | None]) -> list[Row]:
    """`sources` has each record's node. Nodes that share an operator, and the operators of one node, form a row."""
    operators = operator_nodes(lineage)
    sides = [(a, operators[it.operator.index] if it.operator else None) for it, a in zip(lineage.records, sources)]
    edges: dict[Node | None, list[int]] = defaultdict(list)
    for position, pair in enumerate(sides):
        for node in filter(None, pair):
            edges[node].append(position)
    rows = []
    for pair in sides:
        members: set[int] = set()
        waiting = list(pair)
        while waiting:
            if positions := edges.pop(waiting.pop(), None):
                members.update(positions)
                waiting += (node for position in positions for node in sides[position])
        if group := sorted(members):
            a, b = ([*dict.fromkeys(filter(None, side))] for side in zip(*(sides[position] for position in group)))
            records = [lineage.records[position] for position in group]
            after_gap = any(
                it.operator and it.operator.index and it.operator.index - 1 not in operators for it in records
            )
            row = _conversion_row(a, b, records, after_gap)
            row.chain = list(dict.fromkeys(sentence for record in records for sentence in record.chain))
            rows.append(row)
    return rows


def _conversion_row(a: list[Node], b: list[Node], records: Sequence[Record], after_gap: bool) -> Row:
    """`after_gap`: an operator that no record explains runs just before one of `b`."""
    if not a:
        return alone(a, b, "it comes from a node that the converter made")
    last = records[-1]
    ours, theirs = ("+".join(node.op for node in side) for side in (a, b))
    impact = Impact.NONE
    if not all(record.target for record in records):
        impact = Impact.UNKNOWN
        text = f"the converter lost track of {ours}, which may still be there under another name"
    elif not b:
        text = f"{ours} became a constant or an input"
    elif len(a) > 1:
        text = f"{ours} became {theirs}"
    elif last.guessed:
        impact, text = Impact.UNKNOWN, f"the converter guesses that {ours} became {theirs}"
    elif len(b) > 1 or not (last.operator and last.operator.stands_for(ours)):
        text = f"{ours} was decomposed; its result comes from {theirs}" if after_gap else f"{ours} became {theirs}"
    elif moved := next((record for record in records if record.target != record.output), None):
        impact = Impact.LAYOUT if moved.channels_last else Impact.NONE
        text = f"its result is {moved.target} in B" + (", with channels last" if moved.channels_last else "")
        return paired(Status.CHANGED, a, b, [Change("tensor", moved.output, moved.target, impact, text)])
    else:
        return paired(Status.SAME, a, b, [])
    return paired(Status.REWRITTEN, a, b, [Change("op", ours, theirs or None, impact, text)])


def with_unrecorded(graph: Graph, rows: list[Row], fused: set[Node]) -> list[Row]:
    """Place the nodes that were simplified away before the report was written, and order rows as the model does.

    One that computes a constant, does nothing, or leads into a node that was `fused` into another op goes with its
    first consumer. Of any other, nothing is known.
    """
    nodes, constant = list(graph.walk()), _constant_nodes(graph)
    home = {node: row for row in rows for node in row.a}
    consumer: dict[str, Node] = {}
    for node in reversed(nodes):
        if node not in home:
            user = next((consumer[name] for name in node.outputs if name in consumer), None)
            if user and (node in constant or node.op in PASS_THROUGH or user in fused):
                row = home[node] = home[user]
                row.a.append(node)
                if user in fused:
                    fused.add(node)
                if row.status in (Status.SAME, Status.CHANGED) and node not in constant:
                    row.status = Status.REWRITTEN
            else:
                home[node] = alone([node], [], f"no record names this {node.op}; it may have been simplified away")
        consumer.update(dict.fromkeys(node.inputs, node))

    position = {node: index for index, node in enumerate(nodes)}
    rank = {}
    for row in set(home.values()):
        row.a.sort(key=position.__getitem__)
        rank[row] = position[row.a[-1]]
    following = len(nodes)
    for row in reversed(rows):  # a row with no node of the model stands before the one that follows it in the report
        following = rank.setdefault(row, following)
    return sorted(dict.fromkeys([*rows, *home.values()]), key=rank.__getitem__)


def _constant_nodes(graph: Graph) -> set[Node]:
    """Those whose results depend on no input's values. A node with bodies may read anything around it."""
    known, found = {"", *graph.constants}, set()
    for node in graph.nodes:
        if node.op in SHAPE_ONLY or (known.issuperset(node.inputs) and not node.bodies):
            found.add(node)
            known.update(node.outputs)
    return found


def operator_rows(nodes: Sequence[Node], lineage: Lineage) -> Iterator[Row]:
    """The converted model itself against the operators that the report names."""
    named = {node.outputs[0]: node for node in operator_nodes(lineage).values()}
    chains = grouped((record.target, record) for record in lineage.records)
    for node in nodes:
        other = next((named.pop(name) for name in node.outputs if name in named), None)
        if other is None:
            yield alone([node], [], "no record explains this operator")
            continue
        row = compared([node], [other], [("op", node.op, other.op, Impact.UNKNOWN)])
        row.chain = list(dict.fromkeys(sentence for record in chains[other.name] for sentence in record.chain))
        yield row
    yield from (alone([], [node], "the model has no such operator") for node in named.values())
