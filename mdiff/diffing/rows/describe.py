"""A group of nodes and findings as a row."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from mdiff.diffing.arithmetic import kinds
from mdiff.diffing.judge.hazards import hazards
from mdiff.diffing.judge.scalars import differing
from mdiff.diffing.normalise.steps import Edge, Net, Step
from mdiff.diffing.result import Change, Frame, Impact, Row, Status
from mdiff.diffing.rows.groups import Group
from mdiff.diffing.rows.hops import encoding_change
from mdiff.graph import Node

_EVIDENCE = ("", "structure", "name", "values", "weights", "lineage")  # rising
_INCIDENTAL = kinds.RESHAPES | {"Transpose", "Cast", "QuantizeLinear", "DequantizeLinear"}
_IN_VOCABULARY = {"Dense": "MatMul", "Embedding": "Gather", "Affine": "", "Carried": "", "Output": ""}


def describe(group: Group, nets: tuple[Net, Net], frames: tuple[Frame, Frame]) -> Row:
    (ours, theirs), findings = group.nodes, group.findings
    a, b = group.helpers[0] + ours, group.helpers[1] + theirs
    changes = [*group.changes]
    for finding in findings:
        changes += finding.doubts + finding.changes
    risks: list[str] = []
    if nets[0].retypes or nets[1].retypes:
        hops = [[hop for node in nodes for hop in net.hops.get(node, ())] for nodes, net in zip((a, b), nets)]
        if findings and a and b:
            changes += _roundings(hops[0], hops[1])
        found = [[text for hop in side for text in hazards(hop)] for side in hops]
        risks = [text for side, other in (found, found[::-1]) for text in side if text not in other]
    if ours and theirs and ours[-1].reported and theirs[-1].reported:
        changes += _reported(ours[-1], theirs[-1])
    if len(changes) > 1:
        changes = sorted({(c.field, c.text): c for c in changes}.values(), key=lambda change: -change.impact)
    main, net = (ours[-1], nets[0]) if ours else (theirs[-1], nets[1])
    return Row(
        _status(group, bool(changes)),
        changes[0].impact if changes else Impact.NONE,
        a,
        b,
        main.scope or (theirs[-1].scope if theirs else ""),
        max([finding.matched_by for finding in findings] or ["structure"], key=_EVIDENCE.index) if a and b else "",
        _kinds([step for finding in findings for step in finding.a or finding.b]) or [main.meaning[-1].kind]
        if main.meaning
        else (),
        changes,
        list(dict.fromkeys([*(change.hazard for change in changes if change.hazard), *risks]))
        if changes or risks
        else (),
        [pair for finding in findings for pair in finding.weights],
        within=net.within.get(main, ()),
        frames=frames,
    )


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


def _kinds(steps: Sequence[Step]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(_kind, steps))))


def _kind(step: Step) -> str:
    if step.kind == "Curve":
        return str(step.attrs["curve"].name)
    if step.kind == "Norm":
        per_channel = (len(step.shape) > 2 and step.axes and step.axes[-1] != len(step.shape) - 1) or len(step.axes) > 1
        return (
            "InstanceNormalization"
            if per_channel
            else "LayerNormalization"
            if step.attrs["centred"]
            else "RMSNormalization"
        )
    return _IN_VOCABULARY.get(step.kind, step.kind)


def _roundings(ours: Sequence[Edge], theirs: Sequence[Edge]) -> Iterator[Change]:
    """Quantisations and casts that lie inside the row's nodes, or between them."""
    encodings = [[hop.encoding for hop in side if hop.hop == "Quantize"] for side in (ours, theirs)]
    for x, y in zip_longest(*map(reversed, encodings)):
        if x != y:
            yield encoding_change(x, y)
            break
    casts = [
        sorted({h.dtype for h in side if h.hop == "Cast" and h.previous and h.previous.dtype != h.dtype})
        for side in (ours, theirs)
    ]
    if casts[0] != casts[1]:
        yield differing("casts", casts[0], casts[1], Impact.PRECISION)


def _reported(a: Node, b: Node) -> Iterator[Change]:
    ours, theirs = a.reported or {}, b.reported or {}
    for key in ours:
        if key in theirs and ours[key] != theirs[key]:
            yield differing(f"reported {key}", ours[key], theirs[key], Impact.NONE)
