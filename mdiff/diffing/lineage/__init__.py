"""Comparisons in which a converter's lineage report is one side, both sides, or a witness.

A report names tensors and ops. It has no edges, settings or weights, so these rows say what became of a node and
never that its arithmetic was checked.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mdiff.diffing.lineage.conversion import conversion_rows, operator_rows, with_unrecorded
from mdiff.diffing.lineage.fates import fate_row, fates
from mdiff.diffing.lineage.rows import alone, operator_nodes, source_nodes
from mdiff.graph import Lineage, Model, Node
from mdiff.results.diff import Change, Comparison, Impact

UNCHECKED = "a lineage report holds no settings, shapes, connections or weights, so none of those were compared"
STALE = "the weights contradict the lineage report, so it was not used; is it left from an earlier conversion?"

# A converter simplifies and expands the graph before it reports, so even its own model shares only part of the names.
MOST, SOME = 0.6, 0.15


class Evidence(NamedTuple):
    pairs: dict[str, str]  # tensors that hold the same values, from the source's name to the target's
    chains: dict[str, list[str]]  # by the source's name
    notes: list[str]


def browse_report(report: Model) -> Comparison:
    """A report alone: its source nodes against the operators that they became."""
    lineage = _lineage(report)
    nodes = source_nodes(lineage)
    rows = conversion_rows(lineage, [nodes[record.node] for record in lineage.records])
    return Comparison(report, report, rows, unchecked=[UNCHECKED, *report.unread], notes=_notes(lineage))


def against_report(model: Model, report: Model) -> Comparison:
    """A model against the report of its conversion, or of the conversion that made it."""
    lineage, nodes = _lineage(report), _nodes(model)
    comparison = Comparison(
        model, report, [], unchecked=[UNCHECKED, *model.unread, *report.unread], notes=_notes(lineage)
    )
    sources = _find_sources(lineage, nodes)
    if len(model.graphs) == 1 and _is_source(lineage, nodes, sources):
        writers = [source[0] if source else None for source in sources]
        fused = {node for node, record in zip(writers, lineage.records) if node and node.op != record.op}
        comparison.rows = with_unrecorded(model.main, conversion_rows(lineage, writers), fused)
    elif _is_target(lineage, nodes):
        comparison.rows = list(operator_rows(nodes, lineage))
    else:
        comparison.unchecked.insert(0, f"the lineage report is for another model than {model.path}: nothing was paired")
        comparison.rows = [alone([node], []) for node in nodes]
        comparison.rows += [alone([], [node]) for node in operator_nodes(lineage).values()]
    return comparison


def between_reports(a: Model, b: Model) -> Comparison:
    """What two conversions made of each source node. Operator numbers shift freely and are no difference."""
    ours, theirs = fates(_lineage(a)), fates(_lineage(b))
    rows = [
        fate_row(fate, theirs[key], _lineage(a).key) if key in theirs else alone([fate[0]], [])
        for key, fate in ours.items()
    ]
    rows += [alone([], [node]) for key, (node, _) in theirs.items() if key not in ours]
    comparison = Comparison(a, b, rows, unchecked=[UNCHECKED, *a.unread, *b.unread])
    if len(ours.keys() & theirs.keys()) < MOST * min(len(ours), len(theirs)):
        comparison.notes.append("the two reports share few names and seem to be for different models")
    in_a, in_b = (_tallies(_lineage(report)) for report in (a, b))
    for what in sorted(in_a | in_b):
        if in_a[what] != in_b[what]:
            text = f"{what}: {in_a[what]} in A and {in_b[what]} in B"
            comparison.interface.append(Change(f"report.{what}", in_a[what], in_b[what], Impact.NONE, text))
    return comparison


def evidence(lineage: Lineage, source: Model, target: Model) -> Evidence:
    """What a report says about two models, if it is theirs."""
    ours, theirs = _nodes(source), _nodes(target)
    sources = _find_sources(lineage, ours)
    for model, fits in (
        (source, _is_source(lineage, ours, sources)),
        (target, _is_target(lineage, theirs)),
    ):
        if not fits:
            return Evidence({}, {}, [f"the lineage report is for another model than {model.path}, and was not used"])
    written = {name for node in theirs for name in node.outputs}
    named = [(record, found[1] if found else "") for record, found in zip(lineage.records, sources)]
    # Records that share a target were fused or merged, and the target holds the values of the last.
    last = {record.target: name for record, name in sorted(named, key=lambda it: it[0].node) if not record.guessed}
    pairs = {name: tensor for tensor, name in last.items() if name and tensor in written}
    chains = {name: list(record.chain) for record, name in named if name and record.chain}
    return Evidence(pairs, chains, [f"a lineage report pairs {len(pairs):,} tensors"])


def _lineage(report: Model) -> Lineage:
    assert report.lineage is not None
    return report.lineage


def _nodes(model: Model) -> list[Node]:
    return [node for graph in model.graphs.values() for node in graph.walk()]


def _find_sources(lineage: Lineage, nodes: Sequence[Node]) -> list[tuple[Node, str] | None]:
    """Per record, the node that writes its tensor and the model's own spelling of it."""
    writers = {lineage.key(name): (node, name) for node in nodes for name in node.outputs}
    return [writers.get(lineage.key(record.output)) for record in lineage.records]


def _is_source(lineage: Lineage, nodes: Sequence[Node], sources: Sequence[tuple[Node, str] | None]) -> bool:
    agreeing = [source[0].op == record.op for record, source in zip(lineage.records, sources) if source]
    if not agreeing or sum(agreeing) < MOST * len(agreeing):
        return False
    shares = len(agreeing) / len(sources), len(agreeing) / sum(len(node.outputs) for node in nodes)
    return max(shares) >= MOST and min(shares) >= SOME


def _is_target(lineage: Lineage, nodes: Sequence[Node]) -> bool:
    ops = {name: node.op for node in nodes for name in node.outputs}
    agreeing = [ops.get(record.target) == record.operator.op for record in lineage.records if record.operator]
    return any(agreeing) and sum(agreeing) >= MOST * len(agreeing)


def _unexplained(lineage: Lineage) -> int:
    indices = {record.operator.index for record in lineage.records if record.operator}
    return max(max(indices, default=-1) + 1 - len(indices), 0)


def _tallies(lineage: Lineage) -> Counter[str]:
    events = Counter(f"{event.kind} events" for event in lineage.events)
    return events + Counter({"operators that no record explains": _unexplained(lineage)})


def _notes(lineage: Lineage) -> list[str]:
    notes = [f"the report has {len(lineage.records):,} records"]
    if kinds := Counter(event.kind for event in lineage.events):
        notes[0] += " and these events: " + ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    if count := _unexplained(lineage):
        notes.append(f"no record explains at least {count:,} operators: parts of decomposed ops, or layout changes")
    return notes
