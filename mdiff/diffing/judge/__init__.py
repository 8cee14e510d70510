"""Paired steps in, findings out, in three passes: collect differences, group them into regions, decide each region."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

from mdiff.diffing.align.matching import Matching
from mdiff.diffing.judge.claims import Claims, Rescaling
from mdiff.diffing.judge.collect import collect
from mdiff.diffing.judge.collect.weights import WeightComparer
from mdiff.diffing.judge.decide import Decisions, decide
from mdiff.diffing.judge.findings import Finding, Findings
from mdiff.diffing.judge.hazards import Exposures, exposures
from mdiff.diffing.judge.trial import Trials
from mdiff.diffing.normalise.ranges import Ranges, input_ranges
from mdiff.diffing.normalise.steps import Step
from mdiff.graph.dtypes import INTEGERS
from mdiff.ops.ranges import Range


class Judgement(NamedTuple):
    matching: Matching
    findings: dict[Step, Finding]  # by every step of both nets
    hazards: tuple[Exposures, Exposures]
    unread: Counter[str]  # constants that were not compared, by reason
    claims: Claims
    decisions: Decisions
    blamed: Collection[Rescaling]
    ranges: Ranges


def judge(matching: Matching, comparer: WeightComparer, tick: Callable[[int, int], None]) -> Judgement:
    ranges = Ranges(_input_ranges(matching))
    trials = Trials(ranges, comparer.may_read)
    claims = collect(matching, ranges, comparer, trials, tick)
    decisions = decide(claims, trials, tick)
    findings = Findings(matching, claims, decisions, comparer.identical_codes > 0)
    hazards = exposures(matching, claims, ranges)
    return Judgement(matching, findings.by_step(), hazards, comparer.unread, claims, decisions, findings.blamed, ranges)


def _input_ranges(matching: Matching) -> dict[Step, Range]:
    """Both models get the same inputs, so what one shows about them holds for the other."""
    found = input_ranges(matching.a) | input_ranges(matching.b)
    partners = ((matching.partner.get(step), values) for step, values in found.items())
    return {step: values for step, values in partners if step and step.dtype in INTEGERS} | found
