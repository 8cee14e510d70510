"""One row on its own: both models compute it from the same values. Is their difference more than rounding?"""

from typing import NamedTuple

import numpy as np

from mdiff.graph import Array, Node
from mdiff.numerics.agreement import APART, comparable, distance, excess, explain
from mdiff.numerics.error_model import SUMMED_NOISE
from mdiff.numerics.evaluation import Blocked
from mdiff.numerics.program import SINGLE
from mdiff.numerics.rounding import Exact, Perturbed, Rounded
from mdiff.results.diff import Distance, Link
from mdiff.running.plan import Side

HARMFUL = 0.02  # the relative error from which an overflow inside a row has done harm
_ABOVE_NOISE = 3 * SUMMED_NOISE  # `excess` allows that noise twice, so from here it is sure to leave something


class Outcome(NamedTuple):
    own: Distance
    unexplained: bool = False
    cause: Node | None = None  # the node of B at which infinity or NaN begins


def try_link(link: Link, a: Side, b: Side, reference: Array, error_bound: float) -> Outcome | Blocked:
    """`reference` is A's result as stored, and `error_bound` the relative doubt in the scales of the links involved."""
    result, evaluation = b.run(Rounded())
    if isinstance(result, Blocked):
        return result
    result = link.to_a(result)
    own = distance(reference, result)
    if evaluation.overflows and (own.relative > HARMFUL or not np.isfinite(result).all()):
        return Outcome(own, True, next(iter(evaluation.overflows)))
    if own is APART:
        return Outcome(own, True, next(iter(evaluation.events), None))
    if not own.largest or (own.relative < _ABOVE_NOISE and not excess(*comparable(reference, result)).any()):
        return Outcome(own)
    return Outcome(own, not _explained(link, a, b, reference, result, evaluation.rounds, error_bound))


def _explained(
    link: Link, a: Side, b: Side, reference: Array, result: Array, rounded: bool, error_bound: float
) -> bool:
    """Run both without rounding. What then remains must be within reach of the rounding in their weights."""

    def ours(rounding: Exact) -> Array:
        values = reference if a.program.precision == SINGLE else a.run(rounding)[0]
        return reference if isinstance(values, Blocked) or values.size != reference.size else values

    def theirs(rounding: Exact) -> Array:
        values = b.run(rounding)[0]
        return result if isinstance(values, Blocked) or values.size != result.size else link.to_a(values)

    x, y = comparable(ours(Exact()), theirs(Exact()) if rounded else result)
    errors = excess(x, y, 2 * error_bound)

    def perturbed(seed: int) -> tuple[Array, Array]:
        return comparable(ours(Perturbed(2 * seed)), theirs(Perturbed(2 * seed + 1)))

    return not errors.any() or explain(x, y, errors, perturbed).explained
