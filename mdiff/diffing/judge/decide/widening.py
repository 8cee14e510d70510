"""Following a difference to the steps after it, which may undo it or hide it."""

from collections.abc import Iterator, Set
from heapq import heappop, heappush

from mdiff.diffing.judge.claims import Claim, Kind
from mdiff.diffing.judge.decide.prover import Prover
from mdiff.diffing.judge.trial import Agreement, Trial
from mdiff.diffing.normalise.ranges import ends_in_softmax
from mdiff.graph import Tensor, size_of
from mdiff.numerics.error_model import RUINED
from mdiff.ops import kinds
from mdiff.ops.table import AxisUse, info

LONGEST_TAIL = 6  # claims after a difference, at which it may still turn out to have no effect
MOST_REFUTED = 96  # claims in one region
MOST_LAYERS = 6  # of them with weights, or with constants that differ
LARGEST_CHEAP = 1 << 14  # values of a layer's weights

_KEEPS_ORDER = ("Exp", "Log", "LogSoftmax", "Sigmoid", "Softmax", "Tanh")


class Widening:
    """A region that grows from one failed claim, until each claim that rests on a refuted one is borne out anew."""

    def __init__(self, prover: Prover, failed: Set[Claim], undecided: Set[Claim], known_untrue: Set[Claim]) -> None:
        self._prover, self._failed, self._undecided, self._known_untrue = prover, failed, undecided, known_untrue
        self._waiting: list[tuple[int, Claim]] = []
        self._proofs: dict[Claim, Trial] = {}
        self._disproofs: dict[Claim, Trial] = {}
        self._inconclusive = False
        self.refuted: dict[Claim, int] = {}  # each with its distance from the last difference before it

    @property
    def claims(self) -> list[Claim]:
        return sorted([*self.refuted, *self._proofs], key=lambda claim: claim.number)

    @property
    def untried(self) -> list[Claim]:
        """Differences of form that follow each other may be one rewrite, if the last trial could not tell."""
        of_form = [claim for claim in self.refuted if claim in self._failed and claim.is_about_form]
        return of_form if self._inconclusive and len(of_form) > 1 else []

    def clear(self, first: Claim) -> Trial | None:
        """The weakest of the trials that show that the difference has no effect, if they do."""
        growing = self._is_worth_trying(first) and self._refute(first)
        while growing and self._waiting:
            _, claim = heappop(self._waiting)
            is_new = claim not in self.refuted and (claim.number, claim) not in self._waiting[:1]
            if is_new and not self._prover.is_independent(claim, self.refuted.keys()):
                growing = self._is_worth_trying(claim) and self._try(claim)
        if not (growing and (proofs := self._proofs.values())):
            return None
        weakest = max(proofs, key=lambda trial: (trial.agreement is Agreement.ROUNDED, trial.tolerance))
        weakest = weakest._replace(hazard=max((trial.hazard for trial in proofs if trial.hazard), default=None))
        exact = all(trial.exhaustive and trial.agreement is Agreement.EQUAL and not trial.hazard for trial in proofs)
        left = max(max(trial.error, trial.tolerance) for trial in proofs)
        return weakest if exact or self._has_cancelled(left) else None

    def _try(self, claim: Claim) -> bool:
        """False if the region can grow no further."""
        trial = self._prover.without(claim, self.refuted.keys() | self._known_untrue)
        self._inconclusive = trial.agreement is Agreement.INCONCLUSIVE
        if trial.passed:
            self._proofs[claim] = trial
            return True
        self._disproofs[claim] = trial
        if others := list(self._differences_before(claim)):  # as in q and k, they may cancel only together
            heappush(self._waiting, (claim.number, claim))
            return all(self._is_worth_trying(other) and self._refute(other) for other in others)
        return not (self._inconclusive and claim not in self._failed and not claim.gap) and self._refute(claim)

    def _refute(self, claim: Claim) -> bool:
        nearest = min((self.refuted.get(premise, LONGEST_TAIL) for premise in claim.premises), default=0)
        self.refuted[claim] = 0 if claim in self._failed else nearest + 1
        self._proofs.pop(claim, None)
        readers = self._prover.readers(claim)
        for reader in readers or ():
            heappush(self._waiting, (reader.number, reader))
        layers = sum(_is_layer(each) or Kind.CONSTANT in each.kinds for each in self.refuted)
        small = self.refuted[claim] <= LONGEST_TAIL and len(self.refuted) <= MOST_REFUTED and layers <= MOST_LAYERS
        return readers is not None and small

    def _is_worth_trying(self, claim: Claim) -> bool:
        """A layer hides nothing and is costly to run, so it is tried only where a rewrite is in sight."""
        if not (_is_layer(claim) or Kind.WEIGHT in claim.kinds):
            return True
        if claim.a.kind == "Affine" and ends_in_softmax(claim.a):
            return True  # which forgets what is added to a whole row
        readers = self._prover.readers(claim) or ()
        next_failed = [reader for reader in readers if reader in self._failed]
        if Kind.WEIGHT in claim.kinds:
            beside = (premise for reader in readers for premise in reader.premises if premise.gap)
            near = (claim, *self.refuted, *next_failed, *beside)
            return any(other in self._failed and other.is_about_form for other in near)
        cheap = sum(operand.size for operand in claim.a.operands if isinstance(operand, Tensor)) <= LARGEST_CHEAP
        return cheap or bool(claim.differences or next_failed) or size_of(claim.a.shape) != size_of(claim.b.shape)

    def _differences_before(self, claim: Claim) -> Iterator[Claim]:
        ring, seen = [claim], {claim}
        for _ in range(LONGEST_TAIL):
            ring = list(dict.fromkeys(premise for each in ring for premise in each.premises if premise not in seen))
            seen.update(ring)
            new = (each for each in ring if each not in self.refuted and each not in self._proofs)
            yield from (each for each in new if each in self._undecided)

    def _has_cancelled(self, left: float) -> bool:
        """Samples show that only of a difference that is plain on typical inputs, all the way until it is gone.

        A fainter one may be lost in rounding or in a discrete result, and a rarer one may not have been drawn.
        `left` is the error that remains at the end, or that rounding could hide there.
        """
        errors = {claim: (self._disproofs.get(claim) or self._prover.alone(claim)).error for claim in self.refuted}
        survived = {claim for claim, error in errors.items() if error >= RUINED and len(claim.outputs) == 1}
        hiding = [claim.number for claim in self.claims if self._is_shared_choice(claim) and claim not in survived]
        hidden = (claim for claim in self.refuted if claim in self._failed and claim.number < max(hiding, default=0))
        return min(errors.values()) > 2 * left and all(map(_keeps_order, hidden))

    def _is_shared_choice(self, claim: Claim) -> bool:
        """Whether both models get the same discrete result here from the same operands, however they spell it."""
        if claim.gap:
            names = {step.name for side in claim.gap.unmatched for step in side}
            return claim not in self._failed and not names.isdisjoint(kinds.DISCRETE)
        is_shared = not claim.differences or not (claim in self._failed or claim.a.is_elementwise)
        return is_shared and claim.a.name in kinds.DISCRETE


def _is_layer(claim: Claim) -> bool:
    return not claim.gap and info(claim.a.kind).axes in (AxisUse.LINEAR, AxisUse.EMBEDDING)


def _keeps_order(claim: Claim) -> bool:
    """Whether it only adds steps that leave the largest value where it is."""
    steps = [step for side in claim.gap.unmatched for step in side] if claim.gap else []
    return bool(steps) and not claim.differences and all(step.name in _KEEPS_ORDER for step in steps)
