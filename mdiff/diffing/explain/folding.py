"""Stories of a weight that differs by a factor per channel, because something was folded into it wrongly."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from mdiff.diffing.explain.flagged import Flagged
from mdiff.diffing.judge.claims import Claim
from mdiff.diffing.judge.scalars import show
from mdiff.diffing.normalise.steps import Step
from mdiff.diffing.sides import WHERE
from mdiff.graph import Array, Node, Tensor
from mdiff.numerics.measure import measure
from mdiff.results.diff import Row
from mdiff.text import some_of

MOST_LEFT = 0.02  # the share of the factors' squared effect that a story may leave unexplained
_EPSILONS = np.array([0, *(digits * 10.0**power for power in range(-13, -1) for digits in range(10, 100))])


class _Factors(NamedTuple):
    """What each channel of A's weight must be multiplied by to come closest to B's."""

    values: Array
    sizes: Array  # each channel's squared norm

    def left_by(self, factors: Array) -> Array:
        """For one guess, or for a row of each."""
        whole = ((self.values - 1) ** 2 * self.sizes).sum()
        return np.asarray(((self.values - factors) ** 2 * self.sizes).sum(axis=-1) / whole)


def other_epsilon(flagged: Flagged) -> Iterator[tuple[list[Row], str]]:
    """Folding divides each channel by the root of its variance plus epsilon, so one number must explain all factors."""
    for row, claim in flagged.pairs():
        norms = list(_batch_norms(flagged, claim))
        if len(norms) != 1 or not (factors := _factors(row, claim)):
            continue
        [(side, variance, epsilon)] = norms
        if variance.size == factors.values.size > 1 and variance.min() >= 0:
            with np.errstate(all="ignore"):
                guesses = ((variance + epsilon) / (variance + _EPSILONS[:, None])) ** (-0.5 if side else 0.5)
                left = np.nan_to_num(factors.left_by(guesses), nan=np.inf)
            if left.min() < MOST_LEFT:
                text = f"the batch norm has epsilon {show(epsilon, 2)} {WHERE[side]}, but was folded into the weights"
                yield [row], f"{text} with about {show(float(_EPSILONS[left.argmin()]), 2)} {WHERE[1 - side]}"


def shared_fold(flagged: Flagged) -> Iterator[tuple[list[Row], str]]:
    """A scale that one model applies on one branch is in the other's weights, and so on every branch."""
    for row, claim in flagged.pairs():
        for side, layer in enumerate((claim.a, claim.b)):
            scales = [user for user in layer.users if user.kind == "Affine" and flagged.is_unmatched(user)]
            for scale in scales if len(layer.users) > 1 else ():
                factors, own = _factors(row, claim), _scale_of(scale)
                fits = factors and own.size in (1, factors.values.size) and own.all()
                if factors and fits and factors.left_by(1 / own if side else own) < MOST_LEFT:
                    others = some_of(_name(user) for user in layer.users if user is not scale)
                    text = f"the scale of {_name(scale)} is folded into this layer's weight {WHERE[1 - side]}"
                    rows = [row, *filter(None, [flagged.row_of(scale)])]
                    yield rows, f"{text}, so it also scales what {others} reads"


def _factors(row: Row, claim: Claim) -> _Factors | None:
    """None unless they make up most of the difference."""
    pair = next((pair for pair in claim.weights if pair.name in ("weight", "scale")), None)
    if not (pair and pair.a and pair.b and pair.a.shape == pair.b.shape):
        return None
    changed = {change.field for change in row.alarms}
    if changed.isdisjoint((pair.name, f"{pair.name}.scale")):
        return None
    found = measure(pair.a, pair.b, pair.channel_axis)
    ratios = np.divide(found.ab, found.aa, out=np.ones_like(found.aa), where=found.aa > 0)
    common = prod(origin.ratio for origin in claim.rescalings)  # the pair has it taken out already
    return _Factors(ratios * common, found.aa) if common != 1 or found.explained_by(ratios) else None


def _batch_norms(flagged: Flagged, claim: Claim) -> Iterator[tuple[int, Array, float]]:
    """The side, the variance and the epsilon of each that is part of the two steps."""
    for side, step in enumerate((claim.a, claim.b)):
        for op in (op for node in step.nodes for op in node.meaning if op.kind == "BatchNormalization"):
            variance, epsilon = flagged.nets[side].values.get(op.inputs[4]), step.attrs.get("batch_norm.epsilon")
            if isinstance(variance, Tensor) and not variance.absent and isinstance(epsilon, float):
                yield side, variance.array().astype(float).ravel(), float(epsilon)


def _scale_of(step: Step) -> Array:
    weight = step.constant(1)
    values = weight.array().astype(float).ravel() if weight and not weight.absent else np.ones(1)
    return values * (step.factor.value if step.factor else 1)


def _name(step: Step) -> str:
    node: Node | None = step.nodes[0] if step.nodes else None
    return node.name or f"{node.op} {node.outputs[0]}" if node else "an output"
