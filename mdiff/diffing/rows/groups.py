"""Rows in the making."""

from collections.abc import Iterable, Sequence

from mdiff.diffing.judge.findings import Finding
from mdiff.diffing.normalise.steps import Net
from mdiff.graph import Node
from mdiff.results.diff import Change


class Group:
    __slots__ = ("changes", "findings", "helpers", "misorders", "nodes", "position")

    def __init__(self) -> None:
        self.nodes: tuple[list[Node], list[Node]] = ([], [])
        self.helpers: tuple[list[Node], list[Node]] = ([], [])  # nodes that only prepare an operand
        self.findings: list[Finding] = []
        self.changes: Sequence[Change] = ()  # beyond those of the findings
        self.position = (0, 0)
        self.misorders: Sequence[Finding] = ()  # the steps at which its transposes show as a wrong order


class Groups:
    def __init__(self, a: Net, b: Net) -> None:
        self.nets = a, b
        self.of_finding: dict[Finding, Group] = {}
        self.owners: tuple[dict[Node, Group], dict[Node, Group]] = ({}, {})

    def add(self, ours: Iterable[Node], theirs: Iterable[Node]) -> Group:
        """A group of these nodes, merged with any that already holds one of them."""
        group = Group()
        for owners, members, nodes in zip(self.owners, group.nodes, (ours, theirs)):
            for node in nodes:
                if (owner := owners.get(node)) is None:
                    owners[node] = group
                    members.append(node)
                elif owner is not group:
                    self._merge(owner, group)
        return group

    def add_finding(self, finding: Finding) -> None:
        ours, theirs = ([node for step in steps for node in step.nodes] for steps in (finding.a, finding.b))
        if finding.a and finding.a[0].kind == "Output" and not finding.a[0].inputs:
            ours, theirs = (self._maker(side, finding) for side in (0, 1))
        self.of_finding[finding] = self.add(ours, theirs)
        self.of_finding[finding].findings.append(finding)

    def add_repeats(self) -> None:
        """A node that only repeats another shares its row."""
        for side, (net, owners) in enumerate(zip(self.nets, self.owners)):
            for node, first in net.repeats.items():
                if node not in owners and first in owners:
                    owners[node] = owners[first]
                    owners[node].nodes[side].append(node)

    def _maker(self, side: int, finding: Finding) -> list[Node]:
        """The node that computes a constant output, which gives the verdict on that constant a row."""
        net, steps = self.nets[side], (finding.a, finding.b)[side]
        names = {net.graph.outputs[step.attrs["port"]].tensor for step in steps if not step.inputs}
        return [node for node in net.graph.nodes if not names.isdisjoint(node.outputs)]

    def _merge(self, other: Group, into: Group) -> None:
        for owners, members, nodes in zip(self.owners, into.nodes, other.nodes):
            members += nodes
            owners.update(dict.fromkeys(nodes, into))
        into.findings[:0] = other.findings
        self.of_finding.update(dict.fromkeys(other.findings, into))
        into.changes = (*other.changes, *into.changes)
