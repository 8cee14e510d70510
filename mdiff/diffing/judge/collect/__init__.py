"""The first pass: a claim for each pair of steps and each gap, with all that speaks against it. It clears nothing."""

from collections.abc import Callable
from itertools import islice, permutations, zip_longest

from mdiff.diffing.align.likeness import is_commutative, signature
from mdiff.diffing.align.matching import Matching
from mdiff.diffing.judge.claims import SAME, Claim, Claims, Observations, Relation
from mdiff.diffing.judge.collect import channels, gains
from mdiff.diffing.judge.collect.gaps import Gaps
from mdiff.diffing.judge.collect.pair import Read, compare_pair
from mdiff.diffing.judge.collect.skipping import Skipper
from mdiff.diffing.judge.collect.weights import WeightComparer
from mdiff.diffing.judge.regions import unmatched_behind
from mdiff.diffing.judge.trial import Trials
from mdiff.diffing.normalise.ranges import Ranges
from mdiff.diffing.normalise.steps import Edge, Operand, Step
from mdiff.graph import UNKNOWN_SHAPE
from mdiff.ops.layout import Layout, compose, inverse


def collect(
    matching: Matching, ranges: Ranges, comparer: WeightComparer, trials: Trials, tick: Callable[[int, int], None]
) -> Claims:
    collector = _Collector(Claims(matching.partner), ranges, comparer, trials)
    for a in matching.a.steps:
        if b := matching.partner.get(a):
            tick(a.order, len(matching.a.steps))
            collector.add_pair(a, b)
    return collector.claims


class _Collector:
    def __init__(self, claims: Claims, ranges: Ranges, comparer: WeightComparer, trials: Trials) -> None:
        self.claims, self._ranges, self._comparer = claims, ranges, comparer
        self._skipper, self._gaps = Skipper(claims, ranges, comparer), Gaps(claims, ranges, trials)

    def add_pair(self, a: Step, b: Step) -> None:
        seen = Observations()
        reads, premises, operands = [], [], []
        for position, (x, y) in enumerate(self._matched_operands(a, b)):
            ours, theirs = x if type(x) is Edge else None, y if type(y) is Edge else None
            if ours and theirs:
                read, premise = self._read(position, ours, theirs, (a, b), seen)
                reads.append(read)
                premises.append(premise)
            elif lone := ours or theirs:
                premises += unmatched_behind(self.claims, lone.step)[1]
            if ours or theirs:
                operands.append((ours, theirs))
        relation = compare_pair(a, b, reads, seen, self._comparer, self._ranges)
        found = seen.differences, seen.notes, seen.rescalings, seen.weights
        self.claims.add(Claim(len(self.claims.in_order), a, b, relation, premises, *found, operands))

    def _matched_operands(self, a: Step, b: Step) -> list[tuple[Operand | None, Operand | None]]:
        """By position, or crosswise where the op allows it and that fits better."""
        theirs = list(b.operands)
        if len(a.inputs) == len(b.inputs) > 1 and (is_commutative(a) or is_commutative(b)):
            orders = islice(permutations(b.inputs), 24)
            theirs[: len(b.inputs)] = max(orders, key=lambda order: sum(map(self._fit, a.inputs, order)))
        return list(zip_longest(a.operands, theirs))

    def _fit(self, x: Edge, y: Edge) -> int:
        partner = self.claims.partner
        if partner.get(x.step) is y.step:
            return 9 + (x.port == y.port and x.layout == y.layout)
        ours, theirs = (
            e.step if e.step in partner or len(e.step.inputs) != 1 else e.step.inputs[0].step for e in (x, y)
        )
        return 5 * (partner.get(ours) is theirs) + 2 * (x.size == y.size) + (signature(x.step) == signature(y.step))

    def _read(
        self, position: int, x: Edge, y: Edge, readers: tuple[Step, Step], seen: Observations
    ) -> tuple[Read, Claim]:
        """How B's operand follows from A's, and the claim that says so."""
        premise = self.claims.of_pair.get(x.step)
        if premise and premise.b is y.step and x.port == y.port:
            relation = premise.relation
        elif past := self._skipper.look_past(x, y, readers):
            x, y, premise, relation = past
        else:
            premise = self._gaps.between(x, y)
            relation = premise.relation
        return Read(position, x, y, relation and _after_hops(relation, x, y, seen)), premise


def _after_hops(relation: Relation, x: Edge, y: Edge, seen: Observations) -> Relation | None:
    """From how the results of two steps relate, how these edges from them do."""
    if x.size != y.size and UNKNOWN_SHAPE not in (x.shape, y.shape):
        seen.differences += (*gains.unmet(relation.gain), *channels.unmet(relation.channel_gain))
        return None
    if relation.channel_gain:
        relation = relation._replace(channel_gain=channels.along(relation.channel_gain, y))
    if x.layout == y.layout and (relation is SAME or not x.layout):
        return relation
    order = compose(inverse(x.layout), relation.layout, y.layout)
    transposes = (x, y) if _own_moves(x) != _own_moves(y) else relation.transposes
    return relation._replace(layout=order, transposes=transposes if order else None)


def _own_moves(edge: Edge) -> Layout:
    """The transposes on an edge that are nodes of their own, not part of how a format spells an op."""
    return compose(*(hop.move for hop in edge.hops() if hop.node and len(hop.node.meaning) == 1))
