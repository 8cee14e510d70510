"""Rows for the nodes that only rearrange or retype a tensor."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, zip_longest

from mdiff.diffing.judge.findings import Finding
from mdiff.diffing.judge.hazards.quantisation import other_calibration
from mdiff.diffing.judge.scalars import differing, one_sided, show
from mdiff.diffing.normalise.ranges import limits_of
from mdiff.diffing.normalise.steps import Edge
from mdiff.diffing.rows.groups import Group, Groups
from mdiff.diffing.sides import WHERE
from mdiff.graph import Encoding, Node
from mdiff.ops.layout import IDENTITY, Layout, compose
from mdiff.ops.ranges import Range
from mdiff.results.diff import Change, Impact

Hops = Sequence[Edge]  # those of one node


def group_hops(groups: Groups, finding: Finding) -> None:
    for ends in finding.operands:
        if not any(edge and edge.previous for edge in ends):
            continue
        sides = [_unclaimed(edge, owners) for edge, owners in zip(ends, groups.owners)]
        for ours, theirs in _lined_up(sides[0], sides[1]) if any(sides) else ():
            group = groups.add(_nodes(ours), _nodes(theirs))
            group.changes = list(_changes(ours, theirs))
        if ends[0] and ends[1] and (bypasses := list(_bypasses(groups, ends[0], ends[1]))):
            reader = groups.of_finding[finding]
            reader.changes = [*reader.changes, *bypasses]


def blame_transposes(groups: Groups, finding: Finding) -> None:
    """Once every hop has its group."""
    for difference in finding.misordered:
        culprit = _transposing(groups, difference.transposes or ()) or groups.of_finding[finding]
        culprit.changes = [difference.change, *culprit.changes]
        culprit.misorders = [*culprit.misorders, finding]


def describe_encoding(encoding: Encoding | None) -> str | None:
    if encoding is None or not encoding.scale:
        return encoding and f"dynamic {encoding.dtype}"
    low, high = (show(end, 4) for end in Range.of_encoding(encoding))
    return f"{encoding.dtype}, scale {show(encoding.scale)}, zero point {encoding.zero_point}, range {low} to {high}"


def encoding_change(ours: Encoding | None, theirs: Encoding | None) -> Change:
    hazard = None
    if ours and theirs and ours.scale and theirs.scale:
        hazard = other_calibration(Range.of_encoding(ours), Range.of_encoding(theirs))
    change = differing("quantisation", describe_encoding(ours), describe_encoding(theirs), Impact.PRECISION, hazard)
    return (
        change
        if ours and theirs
        else change._replace(text=f"quantised {'in A' if ours else 'in B'} to {change.a or change.b}")
    )


def rounding_changes(ours: Sequence[Edge], theirs: Sequence[Edge]) -> Iterator[Change]:
    """How the quantisations and casts differ among some hops that have no rows of their own to say it."""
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


def _bypasses(groups: Groups, x: Edge, y: Edge) -> Iterator[Change]:
    """Both models round a tensor alike, but in one of them this reader takes it from before the rounding."""
    ours, theirs = ([hop for hop in edge.hops() if hop.hop in ("Cast", "Quantize")] for edge in (x, y))
    passed = (owners[node] for hops, owners in zip((ours, theirs), groups.owners) for node in _nodes(hops))
    if (ours or theirs) and not any(group.changes or group.findings for group in passed):
        yield from rounding_changes(ours, theirs)


def _unclaimed(edge: Edge | None, owners: dict[Node, Group]) -> list[Hops]:
    hops = [hop for hop in edge.hops() if hop.node not in owners] if edge else []
    return [list(own) for _, own in groupby(hops, lambda hop: hop.node)]


def _nodes(hops: Hops) -> list[Node]:
    return [hop.node for hop in hops if hop.node]


def _kind(hops: Hops) -> str:
    return max(hops, key=lambda hop: (hop.hop == "Transpose", hop.hop == "Reshape", hop.hop != "Identity")).hop


def _lined_up(ours: list[Hops], theirs: list[Hops], strictness: int = 4) -> Iterator[tuple[Hops, Hops]]:
    """First the hops that do the very same, then in the gaps those with the same move, shape, or only op."""
    if list(map(_kind, ours)) == list(map(_kind, theirs)):
        yield from zip(ours, theirs)
    elif not (ours and theirs and strictness):
        yield from ((hops, ()) for hops in _round_trips(ours))
        yield from (((), hops) for hops in _round_trips(theirs))
    else:
        left, right = ([_traits(hops)[:strictness] for hops in side] for side in (ours, theirs))
        for _, i, end_i, j, end_j in SequenceMatcher(None, left, right, autojunk=False).get_opcodes():
            yield from _lined_up(ours[i:end_i], theirs[j:end_j], strictness - 1)


def _traits(hops: Hops) -> tuple[object, ...]:
    return _kind(hops), hops[-1].shape, _move(hops), tuple(show(end, 4) for end in limits_of(hops[-1]))


def _round_trips(side: list[Hops]) -> list[Hops]:
    """A quantisation and its undoing are one step."""
    joined: list[Hops] = []
    for hops in side:
        if joined and (_kind(joined[-1]), _kind(hops)) == ("Quantize", "Dequantize") and len(joined[-1]) == 1:
            joined[-1] = [*joined[-1], *hops]
        else:
            joined.append(hops)
    return joined


def _move(hops: Hops) -> Layout:
    return compose(*(hop.move for hop in hops)) if hops else IDENTITY


def _changes(ours: Hops, theirs: Hops) -> Iterator[Change]:
    encodings = [next((hop.encoding for hop in reversed(side) if hop.encoding), None) for side in (ours, theirs)]
    if encodings[0] != encodings[1]:
        yield encoding_change(*encodings)
    if ours and theirs:
        x, y = ours[-1], theirs[-1]
        if _kind(ours) == "Cast" and x.dtype != y.dtype:
            yield differing("dtype", x.dtype, y.dtype, Impact.PRECISION)
        if _kind(ours) in ("Reshape", "Transpose") and x.shape != y.shape:
            yield differing("shape", x.shape, y.shape, Impact.LAYOUT)
        elif _move(ours) != _move(theirs):
            yield differing("perm", _perm(x), _perm(y), Impact.LAYOUT)
    elif not any(encodings):
        yield _alone(ours or theirs, 0 if ours else 1)


def _perm(hop: Edge) -> object:
    stated = (op.attrs.get("perm") for op in hop.node.meaning) if hop.node else ()
    return next(filter(None, stated), None) or [perm for _, perm in hop.move]


def _alone(hops: Hops, side: int) -> Change:
    kind, after, before = _kind(hops), hops[-1], hops[0].previous or hops[0]
    if kind in ("Reshape", "Transpose"):
        what, impact = f"{kind.lower()}d from {list(before.shape)} to {list(after.shape)}", Impact.LAYOUT
    elif kind == "Identity" or before.dtype == after.dtype:
        what, impact = "a step that changes nothing", Impact.NONE
    else:
        what, impact = f"cast from {before.dtype} to {after.dtype}", Impact.PRECISION
    return one_sided("step", kind, side, impact, f"only {WHERE[side]}: {what}")


def _transposing(groups: Groups, edges: Sequence[Edge]) -> Group | None:
    """A wrong order shows at the step that cannot bear it, but its cause is a transpose on the way there."""
    moves = ((hop, owners) for edge, owners in zip(edges, groups.owners) for hop in edge.hops() if hop.move)
    found = [owners.get(hop.node) for hop, owners in moves if hop.node]
    suspects = [group for group in reversed(found) if group and group.changes and not group.findings]
    return max(suspects, key=lambda group: all(group.nodes), default=None)
