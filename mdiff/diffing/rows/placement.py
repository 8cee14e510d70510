"""Putting groups in order, and finding a place for the nodes that no step or hop has claimed."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from operator import attrgetter

from mdiff.diffing.judge.scalars import differing
from mdiff.diffing.rows.groups import Group, Groups
from mdiff.graph import Node
from mdiff.results.diff import Change, Impact

_POSITION = attrgetter("position")


def place(groups: Groups) -> list[Group]:
    """In A's order, with what only B has after its producers."""
    ours = groups.nets[0]
    for index, node in enumerate(ours.nodes):
        if group := groups.owners[0].get(node):
            group.position = (index, 0)
    _follow_producers(groups)
    unused = [_join_first_reader(groups, side) for side in (0, 1)]
    for index, group in enumerate(_pair_unused(groups, *unused)):
        group.position = (len(ours.nodes), index)
    found: dict[Group, None] = {}
    for side, (net, owners) in enumerate(zip(groups.nets, groups.owners)):
        members: defaultdict[Group, list[Node]] = defaultdict(list)
        for node in net.nodes:
            members[owners[node]].append(node)
        for group, nodes in members.items():
            helpers = set(group.helpers[side])
            group.nodes[side][:] = [node for node in nodes if node not in helpers] if helpers else nodes
        found |= dict.fromkeys(members)
    return sorted(found, key=_POSITION)


def _reads(node: Node) -> Iterator[str]:
    yield from node.inputs  # its meaning may reach past them, to the codes of a compressed weight
    for op in node.meaning:
        yield from op.inputs
    for body in node.bodies.values():
        yield from (port.tensor for port in body.outputs)


def _follow_producers(groups: Groups) -> None:
    owners = groups.owners[1]
    if all(group.nodes[0] for group in owners.values()):
        return
    written: dict[str, int] = {}
    for index, node in enumerate(groups.nets[1].nodes, 1):
        group = owners.get(node)
        after = max((written.get(name, -1) for name in _reads(node)), default=-1)
        if group and not group.nodes[0]:
            group.position = max(group.position, (after, index)) if group.position[1] else (after, index)
        written.update(
            dict.fromkeys((name for op in node.meaning for name in op.outputs), group.position[0] if group else after)
        )


def _join_first_reader(groups: Groups, side: int) -> list[Node]:
    """Returns the nodes that nothing reads."""
    net, owners = groups.nets[side], groups.owners[side]
    if len(owners) == len(net.nodes):
        return []
    first: dict[str, Group] = {}
    unused = []
    for node in reversed(net.nodes):
        readers = [first.pop(name) for op in node.meaning for name in op.outputs if name in first]
        if node not in owners:
            if not readers:
                unused.append(node)
                continue
            owners[node] = min(readers, key=_POSITION)
            owners[node].helpers[side].insert(0, node)
        group = owners[node]
        for name in _reads(node):
            if name not in first or group.position <= first[name].position:
                first[name] = group
    return unused[::-1]


def _pair_unused(groups: Groups, ours: list[Node], theirs: list[Node]) -> Iterator[Group]:
    by_op: defaultdict[str, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
    for side, nodes in enumerate((ours, theirs)):
        for node in nodes:
            by_op[node.op][side].append(node)
    for x, y in (pair for sides in by_op.values() for pair in zip_longest(*sides)):
        group = groups.add([x] if x else [], [y] if y else [])
        if not (x and y):
            text = f"only {'in A' if x else 'in B'}, and no output depends on it"
            group.changes = [Change("step", x and x.op, y and y.op, Impact.NONE, text)]
        elif repr(x.attributes) != repr(y.attributes):
            group.changes = [differing("attributes", x.attributes, y.attributes, Impact.NONE)]
        yield group
