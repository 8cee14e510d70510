"""From claims and decisions, a finding for every step of both nets."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from mdiff.diffing.align.matching import Matching
from mdiff.diffing.judge.claims import Claim, Claims, Difference, Kind, Rescaling
from mdiff.diffing.judge.decide import Clearing, Decisions
from mdiff.diffing.judge.regions import unmatched_behind
from mdiff.diffing.judge.scalars import show
from mdiff.diffing.judge.swaps import swapped_weights
from mdiff.diffing.judge.trial import Agreement, Trial
from mdiff.diffing.judge.unmatched import may_be_done_outside, may_be_idle, only_on_one_side
from mdiff.diffing.normalise.steps import Edge, Step, producers
from mdiff.diffing.sides import on_side
from mdiff.results.diff import Change, Impact, WeightPair


@dataclass(slots=True, eq=False)
class Finding:
    """What was concluded about some steps of A and the steps of B that stand for them."""

    a: Sequence[Step]
    b: Sequence[Step]
    matched_by: str = ""
    changes: Sequence[Change] = ()
    weights: Sequence[WeightPair] = ()
    operands: Sequence[tuple[Edge | None, Edge | None]] = ()  # their hops need rows too
    misordered: Sequence[Difference] = ()  # each belongs on the row of the transpose that made it, if there is one
    rewritten: bool = False


class Findings:
    def __init__(self, matching: Matching, claims: Claims, decisions: Decisions, codes_repeat: bool) -> None:
        """`codes_repeat` says that some quantised weights are identical, so that other codes are no mere rounding."""
        self._matching, self._claims, self._decisions = matching, claims, decisions
        self._side = dict.fromkeys(matching.unmatched(matching.b.steps), 1)
        self._cleared = {claim: clearing for clearing in decisions.clearings for claim in clearing.claims}
        failed_gaps = (claim for claim in decisions.upheld if claim.gap)
        failed_ends = {step for gap in failed_gaps for step in (gap.a, gap.b) if step not in claims.partner}
        self._cleared_steps = {claim: self._own_steps(claim, failed_ends) for claim in self._cleared}
        self._accounted_for = {step for steps in self._cleared_steps.values() for step in steps}
        self._standing = {
            claim: self._what_stands(claim, codes_repeat) for claim in claims.in_order if claim.differences
        }
        self.blamed: dict[Rescaling, Change] = {
            difference.origin: difference.change
            for found in self._standing.values()
            for difference in found
            if difference.origin
        }
        changed = [(claim, d.change) for claim, found in self._standing.items() for d in found if not d.origin]
        changed += ((claims.of_pair[o.step], change) for o, change in self.blamed.items() if o.step in claims.of_pair)
        self._swapped = swapped_weights(changed)
        self._rescalings: defaultdict[Step, list[Change]] = defaultdict(list)
        for origins in (*(c.rescalings for c in claims.in_order), *(s.rescalings for s in claims.skipped.values())):
            for origin in origins:
                self._rescalings[origin.step].append(self.blamed.get(origin, origin.harmless))

    def by_step(self) -> dict[Step, Finding]:
        found: dict[Step, Finding] = {}
        for clearing in self._decisions.clearings:
            if merged := self._merged(clearing, found):
                found |= dict.fromkeys((*merged.a, *merged.b), merged)
        found |= dict(self._unmatched(found))
        for claim in self._claims.in_order:
            if not claim.gap and claim.a not in found:
                found[claim.a] = found[claim.b] = self._pair(claim, found)
        unused = self._matching.a.unused() | self._matching.b.unused()
        for finding in {found[step] for step in unused if step.kind != "Input"}:
            if unused.issuperset(steps := (*finding.a, *finding.b)):
                found |= dict.fromkeys(steps, _without_effect(finding))
        return found

    def _what_stands(self, claim: Claim, codes_repeat: bool) -> list[Difference]:
        kinds = {Kind.SETTING} if claim in self._cleared else set(Kind) - {Kind.CODES}
        found = [d for d in claim.differences if d.kind in kinds or (d.kind is Kind.CODES and codes_repeat)]
        trial = self._decisions.upheld.get(claim)
        return [
            d._replace(change=self._as_tried(d.change, claim, trial)) if trial and d.kind is Kind.FORM else d
            for d in found
        ]

    def _as_tried(self, change: Change, claim: Claim, trial: Trial) -> Change:
        """A difference of form matters if a trial shows it on the right inputs, and may not if none could be run."""
        if trial.witness and self._decisions.guessed.isdisjoint(claim.premises):
            return change._replace(impact=Impact.BEHAVIOR, witness=trial.witness)
        if _is_inconclusive(trial) and self._may_be_rewrite(claim):
            return change._replace(impact=min(change.impact, Impact.UNKNOWN))
        return change._replace(witness=trial.witness)

    def _may_be_rewrite(self, claim: Claim) -> bool:
        """Whether it touches a gap that no trial could decide."""
        near = (*self._claims.about(claim.a), *self._claims.about(claim.b), *claim.premises)
        users = (
            gap for step in (claim.a, claim.b) for user in step.users for gap in self._claims.of_gaps.get(user, ())
        )
        return any(other.gap and _is_inconclusive(self._decisions.upheld.get(other)) for other in (*near, *users))

    def _pair(self, claim: Claim, found: Mapping[Step, Finding]) -> Finding:
        changes, standing = [*claim.notes], self._standing.get(claim, ())
        rewritten = claim.a.kind != claim.b.kind and not standing
        if claim.differences or any(premise.gap for premise in claim.premises):
            changes = [*(d.change for d in standing if not (d.origin or d.transposes)), *changes]
            changes += (*self._failed_gaps(claim), *self._cleared_gaps(claim, found))
            if claim.differences and (clearing := self._cleared.get(claim)):
                changes, rewritten = [*changes, _passed(clearing.trial)], True
        changes[:0] = (change for step in (claim.a, claim.b) for change in self._rescalings.get(step, ()))
        if self._swapped:
            changes = [self._swapped.get((claim, change.field), change) for change in changes]
        misordered = [difference for difference in standing if difference.transposes]
        matched_by = self._matching.matched_by[claim.a]
        return Finding(
            (claim.a,), (claim.b,), matched_by, changes, claim.weights, claim.operands, misordered, rewritten
        )

    def _failed_gaps(self, reader: Claim) -> Iterator[Change]:
        """What a reader has to say of a gap that has no steps of its own to be flagged."""
        for claim in reader.premises:
            steps, trial = self._own_steps(claim) if claim.gap else [], self._decisions.upheld.get(claim)
            if claim.gap and trial and not trial.passed and self._accounted_for.issuperset(steps):
                ours, theirs = (step.results[port].name for step, port in claim.outputs[0])
                read = f"{ours} in A and {theirs} in B" if theirs != ours else f"{ours} in both models"
                text = f"it reads {read}, and the two hold different values"
                impact = Impact.UNKNOWN if _is_inconclusive(trial) and steps else Impact.BEHAVIOR
                yield Change("input", ours, theirs, impact, text, witness=trial.witness)

    def _cleared_gaps(self, reader: Claim, found: Mapping[Step, Finding]) -> Iterator[Change]:
        """The same for one that was cleared."""
        for claim in reader.premises:
            if claim.gap and (clearing := self._cleared.get(claim)):
                steps, passed = self._cleared_steps[claim], _passed(clearing.trial)
                if not steps or (passed.hazard and not any(passed in found[step].changes for step in steps)):
                    yield passed

    def _merged(self, clearing: Clearing, found: Mapping[Step, Finding]) -> Finding | None:
        """One finding for all that is built differently in a region that was cleared."""
        untrue_gaps = {claim for claim in clearing.claims if claim.gap and claim in self._decisions.refuted}
        odd = [c for c in clearing.claims if not c.gap and (c.differences or not untrue_gaps.isdisjoint(c.premises))]
        lone = [step for claim in clearing.claims for step in self._cleared_steps[claim] if step not in found]
        if not lone and len(odd) < 2:
            return None
        pairs = [claim for claim in odd if claim.a not in found and claim.a.kind not in ("Input", "Output")]
        ours = list(dict.fromkeys([*(step for step in lone if step not in self._side), *(claim.a for claim in pairs)]))
        theirs = list(dict.fromkeys([*(step for step in lone if step in self._side), *(claim.b for claim in pairs)]))
        changes = [d.change for claim in pairs for d in self._standing.get(claim, ()) if not d.origin]
        changes += (change for claim in pairs for change in self._failed_gaps(claim))
        changes += (note for claim in pairs for note in claim.notes if note.hazard)
        changes += (change for step in (*ours, *theirs) for change in self._rescalings.get(step, ()))
        changes.append(_passed(clearing.trial))
        return Finding(ours, theirs, "values", changes, rewritten=True) if ours or theirs else None

    def _own_steps(self, claim: Claim, stop: Container[Step] = ()) -> list[Step]:
        """The unmatched steps that stand or fall with a claim."""
        lone = [edge.step for x, y in claim.operands if not (x and y) and (edge := x or y) and claim.differences]
        return unmatched_behind(self._claims, *((claim.a, claim.b) if claim.gap else lone), stop=stop)[0]

    def _unmatched(self, found: Mapping[Step, Finding]) -> Iterator[tuple[Step, Finding]]:
        trials: dict[Step, tuple[Claim | None, Trial | None]] = {}
        for failed, trial in self._decisions.upheld.items():
            for step in self._own_steps(failed):
                if step not in trials or (trial and trial.agreement is Agreement.DIFFERENT):
                    trials[step] = failed, trial
        left = [step for steps in self._matching.free() for step in steps if step not in found]
        outside = {
            step for group in _connected(left) if may_be_done_outside(group, self._claims.partner) for step in group
        }
        for step in left:
            side, (claim, trial) = self._side.get(step, 0), trials.get(step, (None, None))
            if trial and trial.passed:  # only a scale that reaches it is at fault
                changes = [_passed(trial)]
            elif step in self._claims.skipped and not claim:
                changes = [*self._claims.skipped[step].notes]
            elif step in outside or self._may_be_harmless(step, claim, trial):
                doubt = ", and the other model may do the same in another way"
                changes = [only_on_one_side(step, side, Impact.UNKNOWN, doubt)]
            else:
                changes = [only_on_one_side(step, side, Impact.BEHAVIOR, witness=trial.witness if trial else "")]
            changes += self._rescalings.get(step, ())
            operands = [on_side(side, edge) for edge in step.inputs]
            yield step, Finding(() if side else (step,), (step,) if side else (), "", changes, operands=operands)

    def _may_be_harmless(self, step: Step, claim: Claim | None, trial: Trial | None) -> bool:
        if trial and trial.witness:
            return False
        return may_be_idle(step) or bool(claim and _is_inconclusive(trial) and self._is_two_sided(claim))

    def _is_two_sided(self, claim: Claim) -> bool:
        """Whether the other model has something in the place of these steps, or they may be nothing."""
        steps = self._own_steps(claim)
        if not claim.gap or all(claim.gap.unmatched) or (len(steps) < 4 and any(map(may_be_idle, steps))):
            return True
        readers = (self._claims.of_pair.get(user) for step in (claim.a, claim.b) for user in step.users)
        beside = (self._decisions.upheld.get(other) for other in (*claim.premises, *readers) if other)
        return claim in self._decisions.untried or any(map(_is_inconclusive, beside))


def _is_inconclusive(trial: Trial | None) -> bool:
    return trial is not None and trial.agreement is Agreement.INCONCLUSIVE


def _passed(trial: Trial) -> Change:
    if trial.agreement is Agreement.EQUAL:
        return Change(
            "form", None, None, Impact.NONE, "built differently, and equal on test inputs", hazard=trial.hazard
        )
    text = f"built differently, and within {show(trial.error, 1)} on test inputs, which rounding explains"
    return Change("form", None, None, Impact.PRECISION, text, hazard=trial.hazard)


def _without_effect(finding: Finding) -> Finding:
    changes = (*finding.changes, *(difference.change for difference in finding.misordered))
    harmless = [c._replace(impact=Impact.NONE, text=f"{c.text}; no output depends on it", witness="") for c in changes]
    return replace(finding, changes=harmless, misordered=())


def _connected(steps: Iterable[Step]) -> Iterator[list[Step]]:
    left = dict.fromkeys(steps)
    while left:
        group = [left.popitem()[0]]
        for step in group:
            group += (near for near in dict.fromkeys((*producers(step), *step.users)) if left.pop(near, True) is None)
        yield group
