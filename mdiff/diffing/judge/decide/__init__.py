"""The third pass: each claim that is in doubt is tried in its region, and decided once.

A claim that fails is still taken as true by the others, so that only the cause is flagged and not its effects.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from mdiff.diffing.judge.claims import Claim, Claims, Kind
from mdiff.diffing.judge.decide.prover import Prover
from mdiff.diffing.judge.decide.widening import Widening
from mdiff.diffing.judge.trial import INCONCLUSIVE, Trial, Trials

MOST_ATTEMPTS = 2  # wider regions that a claim may fail in, before it gets none of its own


class Clearing(NamedTuple):
    """Claims whose differences a trial has shown to have no effect."""

    claims: list[Claim]
    trial: Trial


class Decisions(NamedTuple):
    clearings: list[Clearing]
    upheld: dict[Claim, Trial | None]  # those whose differences stand, each with its trial if it had one
    refuted: set[Claim]  # they are untrue, but later steps make up for it
    untried: set[Claim]  # a wider region might have cleared them, but its trial was inconclusive
    guessed: set[Claim]  # the order of their values rests on a guess that no trial bore out


def decide(claims: Claims, trials: Trials, tick: Callable[[int, int], None]) -> Decisions:
    """First each claim alone. Then those that failed, together with the steps after them."""
    prover, failed, passed = Prover(claims, trials), list[Claim](), list[Claim]()
    for claim in claims.in_order:
        if claim.gap or claim.kinds - {Kind.SETTING, Kind.CODES}:
            tick(claim.number, len(claims.in_order))
            (passed if _passes_alone(claim, prover) else failed).append(claim)
    decisions, cleared = Decisions([], {}, set(), set(), set()), set[Claim]()
    all_failed, undecided, attempts = set(failed), set(failed), Counter[Claim]()
    for claim in (claim for claim in failed if claim in undecided):
        tick(claim.number, len(claims.in_order))
        region = Widening(prover, all_failed, undecided, decisions.refuted)
        if attempts[claim] < MOST_ATTEMPTS and (trial := region.clear(claim)):
            decisions.clearings.append(Clearing(region.claims, trial))
            decisions.refuted.update(region.refuted)
            cleared.update(region.claims)
            undecided.difference_update(region.claims)
        else:
            decisions.untried.update(region.untried)
            attempts.update(region.refuted.keys())
            undecided.remove(claim)
    decisions.clearings.extend(Clearing([claim], prover.alone(claim)) for claim in passed if claim not in cleared)
    for claim in (claim for claim in failed if claim not in cleared):
        decisions.upheld[claim] = INCONCLUSIVE if claim in decisions.untried else prover.tried_alone.get(claim)
    for claim in (claim for claim in claims.in_order if not (claim.relation and claim.relation.sure)):
        if claim in decisions.upheld or not decisions.guessed.isdisjoint(claim.premises):
            decisions.guessed.add(claim)
    return decisions


def _passes_alone(claim: Claim, prover: Prover) -> bool:
    """Other constants give other results, so no trial is spent on them. A gap is tried in any case."""
    triable = claim.kinds.isdisjoint((Kind.CONSTANT, Kind.WEIGHT)) and claim.a.kind != "Output"
    return (triable or bool(claim.gap)) and prover.alone(claim).passed and triable
