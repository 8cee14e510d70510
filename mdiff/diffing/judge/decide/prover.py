"""Trials of claims, and which claims rest on which."""

from collections.abc import Set

from mdiff.diffing.judge.claims import Claim, Claims
from mdiff.diffing.judge.regions import Region, region_of
from mdiff.diffing.judge.trial import INCONCLUSIVE, Trial, Trials
from mdiff.diffing.normalise.steps import Step
from mdiff.ops.table import is_opaque


class Prover:
    def __init__(self, claims: Claims, trials: Trials) -> None:
        self._claims, self._trials = claims, trials
        self._relied_on_by: dict[Claim, list[Claim]] = {}  # in trials that passed
        self.tried_alone: dict[Claim, Trial] = {}

    def alone(self, claim: Claim) -> Trial:
        """The trial of a claim, with all earlier ones taken as true."""
        if claim not in self.tried_alone:
            self.tried_alone[claim] = self.without(claim, set())
        return self.tried_alone[claim]

    def without(self, claim: Claim, distrusted: Set[Claim]) -> Trial:
        """The same, but running the steps of these claims too. If it fails, so are those of any derived sources."""
        unscaled = not distrusted and bool(claim.gap and claim.gap.ignores_gains)
        region = region_of(self._claims, claim, distrusted)
        trial = self._run(claim, region, unscaled)
        if region and not trial.passed and (derived := region.derived(self._claims)):
            wider = self._run(claim, region_of(self._claims, claim, distrusted | derived), unscaled)
            return wider if wider.passed else trial
        return trial

    def readers(self, claim: Claim) -> list[Claim] | None:
        """The claims that rest on it. None if its results also leave the model where no claim covers them."""
        if claim.a.kind == "Output":
            return None
        found, steps = list(self._relied_on_by.get(claim, ())), [claim.a, claim.b]
        for step in steps:
            for user in step.users:
                if reader := self._claims.of_pair.get(user):
                    gaps = [] if claim.gap else [gap for gap in reader.premises if gap.gap and step in (gap.a, gap.b)]
                    found += [*gaps, reader] if claim in reader.premises or not (gaps or claim.gap) else gaps
                elif claim.gap or user in steps:
                    continue
                elif user.kind == "Output" or (is_opaque(user.kind) and not user.users):
                    return None
                else:
                    steps.append(user)
        return [reader for reader in dict.fromkeys(found) if reader.number > claim.number]

    def is_independent(self, claim: Claim, others: Set[Claim]) -> bool:
        """Whether a gap's own trial neither takes any of the others as true nor touches their steps."""
        if not (claim.gap and (region := region_of(self._claims, claim))):
            return False
        steps = {*region.steps, *(step for source in region.sources if not source.claim for step, _ in source.outputs)}
        relied_on = (other in region.premises or claim in self._relied_on_by.get(other, ()) for other in others)
        return not any(relied_on) and all(steps.isdisjoint((other.a, other.b)) for other in others)

    def _run(self, claim: Claim, region: Region | None, unscaled: bool) -> Trial:
        if region is None:
            return INCONCLUSIVE
        trial = self._trials.run(region.unscaled() if unscaled else region, claim.relation, self._is_in_doubt)
        for premise in region.premises if trial.passed else ():
            self._relied_on_by.setdefault(premise, []).append(claim)
        return trial

    def _is_in_doubt(self, step: Step) -> bool:
        claim = self._claims.of_pair.get(step)
        return claim is None or bool(claim.differences)
