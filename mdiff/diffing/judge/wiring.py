"""Where a difference lies and what it connects, so that accepting it does not accept it elsewhere.

No name of B goes into it. A paired step goes by its name in A, and any other by what it computes from paired steps.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from mdiff.diffing.align.likeness import is_commutative
from mdiff.diffing.judge import Judgement
from mdiff.diffing.judge.claims import Claim, Kind
from mdiff.diffing.judge.findings import Finding
from mdiff.diffing.normalise.steps import Edge, Net, Step
from mdiff.graph import Node, Tensor
from mdiff.graph.digests import digest_of, nodes_digest
from mdiff.ops.kinds import COMMUTATIVE
from mdiff.results.diff import Impact


class Wiring:
    """Nothing is computed until it is asked for, since only exports and `--accept` need it."""

    def __init__(self, judgement: Judgement) -> None:
        self._judgement, self._pairs = judgement, judgement.claims.of_pair
        self._nets = judgement.matching.a, judgement.matching.b

    def of(self, findings: Iterable[Finding], hops: Iterable[Edge] = ()) -> str:
        facts = {self._of_step(step) for finding in findings for step in (*finding.a, *finding.b)}
        facts |= {digest_of(self._source(hop), sorted(self._readers.get(hop, ()))) for hop in hops}
        return digest_of(sorted(facts))

    def _of_step(self, step: Step) -> str:
        if not (pair := self._pairs.get(step)):
            return digest_of(self._lone[step], sorted(self._readers.get(step, ())))
        around = [self._operands(step), sorted(self._readers.get(step, ()))] if self._is_rewired(pair) else []
        return digest_of(_name(pair.a), step is pair.a, self._inside(step, step.kind == "Curve"), around)

    def _inside(self, step: Step, with_values: bool) -> str:
        def outside(name: str) -> object:
            value = self._net_of[step].values.get(name)
            return isinstance(value, Tensor) and (value if with_values else True)

        return nodes_digest(sorted(step.nodes, key=self._positions.__getitem__), outside, COMMUTATIVE)

    @cached_property
    def _positions(self) -> dict[Node, int]:
        return {node: index for net in self._nets for index, node in enumerate(net.nodes)}

    @cached_property
    def _net_of(self) -> dict[Step, Net]:
        return {step: net for net in self._nets for step in net.steps}

    def _is_rewired(self, pair: Claim) -> bool:
        """Where it is not, the judge has checked the operands, and they may be rewritten at will."""
        failed = (premise.gap and premise in self._judgement.decisions.upheld for premise in pair.premises)
        return Kind.FORM in pair.kinds or pair.relation is None or any(failed)

    def _operands(self, step: Step) -> list[str]:
        found = [self._source(operand) if isinstance(operand, Edge) else "" for operand in step.operands]
        return sorted(found) if is_commutative(step) else found

    def _source(self, edge: Edge | None) -> str:
        if edge is None:
            return ""
        pair = self._pairs.get(edge.step)
        step = _paired(pair) if pair else self._lone.get(edge.step)
        return digest_of(step, edge.port, edge.layout, edge.shape)

    @cached_property
    def _lone(self) -> dict[Step, str]:
        """What each unpaired step computes. Constants count only at an alarm, so that a rewrite survives retraining."""
        self._lone = found = dict[Step, str]()  # `_source` reads it as it grows
        for step, net in self._net_of.items():
            if step not in self._pairs:
                alarms = any(change.impact >= Impact.UNKNOWN for change in self._judgement.findings[step].changes)
                port = net.ports[step].name if step.kind in ("Input", "Output") else ""
                found[step] = digest_of(step.kind, port, self._inside(step, alarms), self._operands(step))
        return found

    @cached_property
    def _readers(self) -> dict[Step | Edge, set[str]]:
        """Where the result of each step and each hop goes, up to the next pair. From pair to pair is left out."""
        found: defaultdict[Step | Edge, set[str]] = defaultdict(set)
        for step in (step for net in self._nets for step in reversed(net.steps)):
            onward = "" if step in self._pairs else digest_of(self._lone[step], sorted(found[step]))
            for edge in step.inputs:
                feeders: list[Step | Edge] = [*edge.hops()]
                if onward or edge.step not in self._pairs:
                    feeders.append(edge.step)
                for feeder in feeders:
                    found[feeder].add(onward or self._operand(self._pairs[step], edge))
        return found

    def _operand(self, pair: Claim, edge: Edge) -> str:
        """Which operand of a pair it is, and what each model has there."""
        commutes = is_commutative(pair.a) and is_commutative(pair.b)
        places = [
            digest_of(None if commutes else position, *map(self._source, ends))
            for position, ends in enumerate(pair.operands)
            if edge in ends
        ]
        return digest_of(_name(pair.a), sorted(places))


def _paired(pair: Claim) -> str:
    """With the order and the scale that B's result has against A's, which no later step may be there to judge."""
    layout, gain = (pair.relation.layout, pair.relation.gain) if pair.relation else ((), None)
    return digest_of(_name(pair.a), layout, f"{gain.value if gain else 1:.3g}")


def _name(step: Step) -> list[object]:
    outputs = sorted(name for node in step.nodes for name in node.outputs)
    return [step.kind, outputs, [edge.name for edge in step.results], step.attrs.get("port")]
