"""Where a difference lies and what it connects, so that accepting it does not accept it elsewhere.

No name of B goes into it. A paired step goes by its name in A, and any other by what it computes from paired steps.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from operator import or_

from mdiff.diffing.align.likeness import is_commutative
from mdiff.diffing.judge import Judgement
from mdiff.diffing.judge.claims import Claim, Gain, Kind
from mdiff.diffing.judge.findings import Finding
from mdiff.diffing.normalise.steps import Edge, Factor, Net, Step
from mdiff.graph import Node, Tensor
from mdiff.graph.digests import digest_of, nodes_digest
from mdiff.ops.kinds import COMMUTATIVE
from mdiff.results.diff import Impact


class Wiring:
    """Nothing is computed until it is asked for, since only exports and `--accept` need it."""

    def __init__(self, judgement: Judgement) -> None:
        self._judgement, self._pairs = judgement, judgement.claims.of_pair
        self._nets = judgement.matching.a, judgement.matching.b

    def of(self, findings: Iterable[Finding], hops: Sequence[Edge] = (), is_alarm: bool = True) -> str:
        steps = [step for finding in findings for step in (*finding.a, *finding.b)]
        facts = set(map(self._of_step, steps))
        if is_alarm and self._in_doubt:
            after = reduce(or_, (self._doubts_after[step] for step in steps), 0)
            facts |= {fact for bit, fact in enumerate(self._in_doubt.values()) if after >> bit & 1}
        facts |= {digest_of(self._source(hop), sorted(self._readers.get(hop, ()))) for hop in hops}
        return digest_of(sorted(facts))

    def _of_step(self, step: Step) -> str:
        if not (pair := self._pairs.get(step)):
            return digest_of(self._lone[step], sorted(self._readers.get(step, ())))
        around = [self._operands(step), sorted(self._readers.get(step, ()))] if self._is_rewired(pair) else []
        scales = self._scales(pair, step) if pair.rescalings or pair.kinds & {Kind.WEIGHT, Kind.CONSTANT} else []
        return digest_of(_name(pair.a), step is pair.a, self._inside(step, step.kind == "Curve"), around, scales)

    def _scales(self, pair: Claim, step: Step) -> list[str]:
        """Those that reach a step. Where its weights or its scale differ anyway, the judge blames no other."""
        skipped = self._judgement.claims.skipped
        relations = [premise.relation for premise in pair.premises if premise.relation]
        found = [digest_of(_rounded(r.gain), r.channel_gain and r.channel_gain.values) for r in relations]
        found += (self._lone[edge.step] for edge in step.inputs if edge.step in skipped and edge.step in self._lone)
        found += (digest_of(_rounded(skipped[edge.step].gain)) for edge in step.inputs if edge.step in skipped)
        return [*sorted(found), _rounded(step.factor)]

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
        return Kind.FORM in pair.kinds or _is_resized(pair) or any(failed)

    def _operands(self, step: Step) -> list[str]:
        found = [self._source(operand) if isinstance(operand, Edge) else "" for operand in step.operands]
        return sorted(found) if is_commutative(step) else found

    def _source(self, edge: Edge | None) -> str:
        if edge is None:
            return ""
        pair = self._pairs.get(edge.step)
        step = self._paired(pair) if pair else self._lone.get(edge.step)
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

    def _paired(self, pair: Claim) -> str:
        """With how B's result stands to A's: in another order, at another scale, or from another op."""
        layout, gain = (pair.relation.layout, pair.relation.gain) if pair.relation else ((), None)
        is_other = Kind.FORM in pair.kinds and pair in self._judgement.decisions.upheld
        return digest_of(_name(pair.a), layout, _rounded(gain), is_other and self._inside(pair.b, False))

    @cached_property
    def _in_doubt(self) -> dict[Step, str]:
        """The steps whose verdict only holds if nothing differs before them. They are reviewed with what does.

        Operands of two sizes cannot be compared, and a trial draws its inputs from one range for both models.
        """
        ranges = self._judgement.ranges
        claims = [pair for pair in self._pairs.values() if _is_resized(pair)]
        for clearing in self._judgement.decisions.clearings:
            read = {premise for claim in clearing.claims for premise in claim.premises} - {*clearing.claims}
            ends = (outputs for premise in read for outputs in premise.outputs)
            if any(ranges(a.results[i]) != ranges(b.results[j]) for (a, i), (b, j) in ends):
                claims += clearing.claims
        return {step: self._of_step(c.a) + self._of_step(c.b) for c in claims for step in (c.a, c.b)}

    @cached_property
    def _doubts_after(self) -> dict[Step, int]:
        """A bit for each of those that a step's result reaches."""
        found = defaultdict(int, {step: 1 << bit for bit, step in enumerate(self._in_doubt)})
        for step in reversed(self._net_of):
            for edge in step.inputs:
                found[edge.step] |= found[step]
        return found


def _rounded(scale: Gain | Factor | None) -> str:
    return f"{scale.value if scale else 1:.4g}"


def _is_resized(pair: Claim) -> bool:
    return any(x and y and x.size != y.size for x, y in pair.operands)


def _name(step: Step) -> list[object]:
    outputs = sorted(name for node in step.nodes for name in node.outputs)
    return [step.kind, outputs, [edge.name for edge in step.results], step.attrs.get("port")]
