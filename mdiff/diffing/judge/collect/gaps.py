"""Claims across gaps: operands of paired steps that do not come from paired steps."""

from functools import reduce
from math import inf, isclose

from mdiff.diffing.judge.claims import Claim, Claims, Difference, Gap, Kind, Observations, Relation
from mdiff.diffing.judge.collect import channels, gains
from mdiff.diffing.judge.regions import region_of, unmatched_behind
from mdiff.diffing.judge.trial import Trials
from mdiff.diffing.judge.trial.estimate import LEAST_RATIO, Estimate
from mdiff.diffing.normalise.ranges import Ranges
from mdiff.diffing.normalise.steps import Edge, Step
from mdiff.ops.layout import compose, guesses, inverse
from mdiff.ops.ranges import ANY, Range


class Gaps:
    def __init__(self, claims: Claims, ranges: Ranges, trials: Trials) -> None:
        self._claims, self._ranges, self._trials = claims, ranges, trials

    def between(self, x: Edge, y: Edge) -> Claim:
        """The claim that the steps behind two edges correspond. One sample suggests how; a trial has to bear it out."""
        limits, ends = self._cut_off(x, y).clipped(self._cut_off(y, x)), [((x.step, x.port), (y.step, y.port))]
        for claim in self._claims.of_gaps.get(x.step, ()):
            if claim.gap and claim.outputs == ends and claim.gap.limits == limits:
                return claim
        (ours, our_premises), (theirs, their_premises) = (unmatched_behind(self._claims, edge.step) for edge in (x, y))
        gap = Gap((x.port, y.port), (ours, theirs), limits)
        orders = [compose(x.layout, order, inverse(y.layout)) for order in guesses(x.shape, y.shape)[:6]]
        premises = our_premises + their_premises
        relation = (_kept_in_place([*ours, *theirs], premises) or Relation(orders[0], sure=False)) if orders else None
        claim = Claim(len(self._claims.in_order), x.step, y.step, relation, premises, gap=gap)
        region = region_of(self._claims, claim)
        relied_on = region.premises if region else claim.premises
        arriving = list({id(c.relation): c.relation for c in relied_on if c.relation and c.relation.scales}.values())
        estimate = self._trials.estimate(region, orders) if region and orders else None
        error = estimate.error if estimate else inf
        if region and orders and arriving and error > LEAST_RATIO:  # less is the rounding of a factor
            unscaled = self._trials.estimate(region.unscaled(), orders)
            if unscaled and 4 * unscaled.error < error:
                estimate, gap = unscaled, gap._replace(ignores_gains=True)
        seen = Observations()
        if estimate:
            relation = _relation(claim, estimate, [] if gap.ignores_gains else arriving, seen)
        kind = Kind.CONSTANT if gap.ignores_gains else Kind.FORM
        carried = relation.gain.origins if relation and relation.gain else ()
        unmet: list[Difference] = [
            d for r in arriving for d in (*gains.unmet(r.gain, kind), *channels.unmet(r.channel_gain, kind))
        ]
        return self._claims.add(
            claim._replace(
                relation=relation,
                premises=list(dict.fromkeys([*claim.premises, *relied_on])),
                differences=[difference for difference in unmet if difference.origin not in carried],
                rescalings=seen.rescalings,
                gap=gap,
            )
        )

    def _cut_off(self, edge: Edge, other: Edge) -> Range:
        """Where quantisation clips an edge. An end that its values never pass excuses nothing in the other model.

        Nor does an end at zero, if the other's values pass it: a calibration would have made room for them.
        """
        encodings = [hop.encoding for hop in edge.hops() if hop.encoding and hop.encoding.scale]
        if not encodings:
            return ANY
        low, high = reduce(Range.clipped, map(Range.of_encoding, encodings))
        values, step = self._ranges(edge.step.results[edge.port]), max(abs(each.scale) for each in encodings)
        clips_low = values.low < low - step and (low < 0 or self._ranges(other).low >= low - step)
        return Range(low if clips_low else -inf, high if values.high > high + step else inf)


def _kept_in_place(steps: list[Step], premises: list[Claim]) -> Relation | None:
    """Steps that leave each value where it is pass on the order of their operands, whatever they compute."""
    orders = {premise.relation.layout if premise.relation and premise.relation.sure else None for premise in premises}
    in_place = (
        step.is_elementwise and edge.direct and edge.shape == step.shape for step in steps for edge in step.inputs
    )
    return Relation(order) if len(orders) == 1 and (order := orders.pop()) is not None and all(in_place) else None


def _relation(claim: Claim, estimate: Estimate, arriving: list[Relation], seen: Observations) -> Relation:
    """A factor on the result is one that arrived at the gap, or else one that its own steps have added."""
    if estimate.ratio == 1:
        return Relation(estimate.layout)
    known = [relation.gain for relation in arriving if relation.gain]
    for gain in (*known, gains.product(*known)):
        if gain and isclose(gain.value, estimate.ratio, rel_tol=estimate.error_bound + gain.error_bound):
            return Relation(estimate.layout, gain)
    assert claim.gap
    steps = (*claim.gap.unmatched[0], *claim.gap.unmatched[1], claim.a, claim.b)
    step = next((step for step in steps if step.kind != "Input"), claim.a)  # an input has no row to take the blame
    return Relation(estimate.layout, gains.of_ratio("the result", estimate.ratio, estimate.error_bound, step, seen))
