"""One row on its own: both models compute it from the same values. Is their difference more than rounding?"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array, Node
from mdiff.numerics.agreement import APART, MOST_PERTURBATIONS, comparable, distance, excess, explain, norm
from mdiff.numerics.error_model import SUMMED_NOISE
from mdiff.numerics.evaluation import Blocked
from mdiff.numerics.program import SINGLE
from mdiff.numerics.rounding import Exact, Perturbed, Rounded, Unclipped
from mdiff.results.diff import Distance, Link
from mdiff.results.run import NOTICEABLE_LOSS, Clipping
from mdiff.running.plan import Side

HARMFUL = 0.02  # the relative error from which an overflow inside a row has done harm
_LEAST_HARM = 0.005  # the same for clipping; a sigmoid loses less to a range of 6
_FEW_WEIGHTS = 128
_ABOVE_NOISE = 3 * SUMMED_NOISE  # `excess` allows that noise twice, so from here it is sure to leave something


class Outcome(NamedTuple):
    own: Distance
    unexplained: bool = False
    cause: Node | None = None  # the node of B at which infinity or NaN begins
    clipped: tuple[str, Clipping] | None = None  # a tensor of codes whose range is the cause


def try_link(
    link: Link, a: Side, b: Side, reference: Array, error_bound: float, clipped: Mapping[str, Clipping] | None
) -> Outcome | Blocked:
    """`reference` is A's result as stored, and `error_bound` the relative doubt in the scales of the links involved.

    `clipped` is what A's ranges cut off, or None if ranges are not to be judged by these values.
    """
    result, evaluation = b.run(Rounded(clipped is not None))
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
    ours = {
        name: clipped[name] for step in a.cone.instructions for name in step.op.outputs if clipped and name in clipped
    }
    harmful = _harmful(b, "B", evaluation.clipped, link.to_a, result, reference) or _harmful(
        a, "A", ours, np.asarray, reference, result
    )
    return Outcome(own, not _explained(link, a, b, reference, result, evaluation.rounds, error_bound), None, harmful)


def _harmful(
    side: Side, label: str, clipped: Mapping[str, Clipping], to_a: Callable[[Array], Array], own: Array, other: Array
) -> tuple[str, Clipping] | None:
    """The worst clipping on one side, as far as the other model keeps what it cuts off.

    A range may stand for the other's ReLU6, or lie before a sigmoid, and then nothing is lost.
    """
    found = (side.run(rounding)[0] for rounding in (Unclipped(), Exact()) if clipped)
    results = [to_a(values) for values in found if isinstance(values, np.ndarray) and values.size == own.size]
    if len(results) < 2:
        return None
    cut, error = (
        np.nan_to_num(np.subtract(*comparable(*pair)), posinf=0, neginf=0) for pair in (results, (other, own))
    )
    kept = min(float(np.vdot(cut, error)) / (norm(cut) ** 2 or 1), 1)
    name, worst = max(clipped.items(), key=lambda item: item[1].loss)
    if kept * worst.loss > NOTICEABLE_LOSS and kept * norm(cut) > _LEAST_HARM * norm(comparable(other, own)[0]):
        return name, worst._replace(side=label)
    return None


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

    def perturbed(seed: int, arithmetic: bool = True) -> tuple[Array, Array]:
        return comparable(ours(Perturbed(2 * seed, arithmetic)), theirs(Perturbed(2 * seed + 1, arithmetic)))

    if not errors.any() or explain(x, y, errors, partial(perturbed, arithmetic=False), most=1).explained:
        return True
    # The moves of a few constants often cancel, so that a few runs show nothing of what they can do.
    fewest = MOST_PERTURBATIONS if a.program.weights(a.cone) + b.program.weights(b.cone) < _FEW_WEIGHTS else 1
    return explain(x, y, errors, perturbed, fewest).explained
