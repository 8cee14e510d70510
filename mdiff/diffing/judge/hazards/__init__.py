"""Risks that lie in what a cast, a narrow type or a quantisation meets at run time. Value ranges show them."""

from collections.abc import Iterator, Mapping

from mdiff.diffing.align.matching import Matching
from mdiff.diffing.judge.claims import Claims
from mdiff.diffing.judge.hazards import numbers, quantisation
from mdiff.diffing.judge.hazards.exposure import Exposure
from mdiff.diffing.judge.trial.draws import LARGEST_ORDINARY_INTEGER
from mdiff.diffing.normalise.ranges import Ranges
from mdiff.diffing.normalise.steps import WEIGHTED, Net, Step
from mdiff.graph import Node
from mdiff.graph.dtypes import INTEGERS
from mdiff.ops.ranges import ANY, Range
from mdiff.results.hazards import Risk

Exposures = dict[Node, list[Exposure]]

_ORDINARY = Range(-LARGEST_ORDINARY_INTEGER, LARGEST_ORDINARY_INTEGER)


def exposures(matching: Matching, claims: Claims, ranges: Ranges) -> tuple[Exposures, Exposures]:
    """Those of A and those of B."""
    nets, found = (matching.a, matching.b), (Exposures(), Exposures())
    for net, own in zip(nets, found):
        for node, exposure in _of_net(net, ranges):
            if exposure:
                own.setdefault(node, []).append(exposure)
    for side, node in quantisation.in_place_of_clips(claims, ranges):
        found[side][node] = [it for it in found[side].get(node, ()) if it.hazard.kind != Risk.NARROW_RANGE]
    for claim in (claim for claim in claims.in_order if not claim.gap) if any(net.retypes for net in nets) else ():
        for side, node, exposure in quantisation.lost_signs(claim):
            found[side].setdefault(node, []).append(exposure)
        if all(net.retypes for net in nets) and (hazard := quantisation.moved_quantisation(claim, ranges)):
            found[1].setdefault(claim.b.nodes[-1], []).append(Exposure(hazard))
    return found


def _of_net(net: Net, ranges: Ranges) -> Iterator[tuple[Node, Exposure | None]]:
    ordinary = Ranges(_ordinary_inputs(net, ranges))
    for node, hops in net.hops.items() if net.retypes else ():
        for hop in hops:
            if hop.hop == "Quantize":
                yield node, quantisation.of_quantisation(hop, ranges)
            elif hop.hop == "Cast":
                yield node, numbers.of_cast(hop, ranges) or numbers.of_arithmetic(hop, ordinary)
    for step in (step for step in net.steps if step.nodes and step.results):
        node, result = step.nodes[-1], step.results[0]
        if step.kind == "Cast":
            yield node, numbers.of_cast(result, ranges) or numbers.of_arithmetic(result, ordinary)
        elif step.dtype in ("int32", "uint32") and step.inputs:
            yield node, numbers.of_arithmetic(result, ordinary)
        elif net.retypes and step.kind in WEIGHTED:
            yield node, quantisation.of_bias(step)


def _ordinary_inputs(net: Net, ranges: Ranges) -> Mapping[Step, Range]:
    """Whole numbers that nothing limits are taken to be about as large as ids."""
    known = {step: ranges(step.results[0]) for step in net.inputs if step.dtype in INTEGERS}
    return {step: _ORDINARY if values == ANY else values for step, values in known.items()}
