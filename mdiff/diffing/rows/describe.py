"""A group of nodes and findings as a row."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mdiff.diffing.judge.findings import Finding
from mdiff.diffing.judge.hazards.exposure import Exposure
from mdiff.diffing.judge.scalars import differing, show
from mdiff.diffing.normalise.steps import Net, Step
from mdiff.diffing.rows.groups import Group
from mdiff.diffing.rows.hops import rounding_changes
from mdiff.graph import UNKNOWN_SHAPE, Node
from mdiff.ops import kinds
from mdiff.results.diff import Change, Frame, Impact, Row, Status

_Settings = Sequence[Mapping[str, Any] | None]  # by node

_EVIDENCE = ("", "structure", "name", "stamp", "values", "weights", "lineage")  # rising
_INCIDENTAL = kinds.RESHAPES | {"Transpose", "Cast", "QuantizeLinear", "DequantizeLinear"}
_IN_VOCABULARY = {"Dense": "MatMul", "Embedding": "Gather", "Affine": "", "Carried": "", "Output": ""}


def describe(
    group: Group, nets: tuple[Net, Net], frames: tuple[Frame, Frame], hazards: Sequence[Mapping[Node, list[Exposure]]]
) -> Row:
    (ours, theirs), findings = group.nodes, group.findings
    main, net = (ours[-1], nets[0]) if ours else (theirs[-1], nets[1])
    row = Row(Status.SAME, Impact.NONE, group.helpers[0] + ours, group.helpers[1] + theirs, frames=frames)
    row.layer, row.within = main.scope or (theirs[-1].scope if theirs else ""), net.within.get(main, ())
    row.kinds = _kinds(findings) or [op.kind for op in main.meaning[-1:]]
    row.weights = [pair for finding in findings for pair in finding.weights]
    changes = [*group.changes, *(change for finding in findings for change in finding.changes)]
    if ours and theirs:
        row.matched_by = max([finding.matched_by for finding in findings] or ["structure"], key=_EVIDENCE.index)
        changes += _reported(ours[-1], theirs[-1]) if main.reported else ()
    if any(node.rounding for node in (*row.a, *row.b)):
        changes += _settings([n.rounding for n in row.a], [n.rounding for n in row.b], "as usual", Impact.PRECISION)
    if any(node.hints for node in row.a) and any(node.hints for node in row.b):
        changes += _settings([n.hints for n in row.a], [n.hints for n in row.b], "missing", Impact.UNKNOWN)
    if nets[0].retypes or nets[1].retypes:
        in_a, in_b = ([hop for n in nodes for hop in net.hops.get(n, ())] for nodes, net in zip((row.a, row.b), nets))
        changes += rounding_changes(in_a, in_b) if findings and ours and theirs else ()
    if hazards[0] or hazards[1]:
        found = _one_sided(
            *([h for node in nodes for h in side.get(node, ())] for nodes, side in zip((row.a, row.b), hazards))
        )
        changes += (Change("cast", None, None, Impact.BEHAVIOR, it, hazard=it) for it, certain in found if certain)
        row.hazards = [exposure.hazard for exposure in found]
    if changes:
        row.changes = sorted(
            {(c.field, c.text, c.impact): c for c in changes}.values(), key=lambda change: -change.impact
        )
        row.impact = row.changes[0].impact
        row.hazards = list(dict.fromkeys([*(change.hazard for change in changes if change.hazard), *row.hazards]))
    row.status = _status(group, bool(changes))
    return row


def _status(group: Group, changed: bool) -> Status:
    ours, theirs = group.nodes
    if not (ours and theirs):
        return Status.REMOVED if ours else Status.ADDED
    if len(ours) != len(theirs) or any(finding.rewritten for finding in group.findings):
        return Status.REWRITTEN
    if len(ours) > 1 and [n.op for n in ours] != [n.op for n in theirs] and _arithmetic(ours) != _arithmetic(theirs):
        return Status.REWRITTEN
    folded = len(group.helpers[0]) != len(group.helpers[1])
    if folded and (not changed or _arithmetic(group.helpers[0]) != _arithmetic(group.helpers[1])):
        return Status.REWRITTEN
    return Status.CHANGED if changed else Status.SAME


def _arithmetic(nodes: Sequence[Node]) -> list[tuple[str, ...]]:
    meanings = (tuple(op.kind for op in node.meaning if op.kind not in _INCIDENTAL) for node in nodes)
    return sorted(filter(None, meanings))


def _kinds(findings: Sequence[Finding]) -> list[str]:
    return list(dict.fromkeys(filter(None, [_kind(step) for finding in findings for step in finding.a or finding.b])))


def _kind(step: Step) -> str:
    if step.kind == "Curve":
        return str(step.attrs["curve"].name)
    if step.kind != "Norm":
        return _IN_VOCABULARY.get(step.kind, step.kind)
    if step.axes != (-1 if step.shape is UNKNOWN_SHAPE else len(step.shape) - 1,):
        return "InstanceNormalization"
    return "LayerNormalization" if step.attrs["centred"] else "RMSNormalization"


def _one_sided(ours: Sequence[Exposure], theirs: Sequence[Exposure]) -> list[Exposure]:
    """A risk that both models run is no difference between them."""
    return [hazard for hazard in dict.fromkeys((*ours, *theirs)) if (hazard in ours) != (hazard in theirs)]


def _settings(ours: _Settings, theirs: _Settings, unset: str, impact: Impact) -> Iterator[Change]:
    """Those of a row's nodes that have no part in what the nodes mean."""
    a, b = ({key: value for own in side for key, value in (own or {}).items()} for side in (ours, theirs))
    for key in a | b:
        if a.get(key) != b.get(key):
            text = f"{key} is {show(a.get(key, 'not set'))} in A and {show(b.get(key, 'not set'))} in B"
            yield differing(key, a.get(key, unset), b.get(key, unset), impact)._replace(text=text)


def _reported(a: Node, b: Node) -> Iterator[Change]:
    ours, theirs = a.reported or {}, b.reported or {}
    for key in ours:
        if key in theirs and ours[key] != theirs[key]:
            yield differing(f"reported {key}", ours[key], theirs[key], Impact.NONE)
