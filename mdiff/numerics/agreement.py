"""Whether two computed tensors agree, up to what rounding explains. Error is judged per channel."""

from collections.abc import Callable
from math import inf, sqrt
from operator import le
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array
from mdiff.numerics.error_model import SUMMED_NOISE, are_masks, finite, is_mask
from mdiff.results.diff import Distance

APART = Distance(inf, inf, 0.0)
FEWEST_IN_A_CHANNEL = 4  # values; the size of fewer says nothing of their neighbours

# A score is an error over the standard deviation that perturbed runs give it. The usual score is 0.5 if every number
# is off by all that its storage allows. Single ones go far higher, since trained weights do not round at random.
HIGHEST_SCORE, USUAL_SCORE = 8, 0.75
MOST_PERTURBATIONS = 16

_RUN = 1024  # values that are summed in single precision; BLAS keeps so few to one thread, and so to one order
_LEAST_SUM = 1e-20  # below this, products may have vanished in single precision


class RoundingCheck(NamedTuple):
    explained: bool
    tolerance: float  # the relative error that rounding could have hidden
    worst: int = 0  # if it is not: the position that is explained least


def comparable(x: Array, y: Array, masks: bool = True) -> tuple[Array, Array]:
    """As floats of one shape, with zeros where both hold the same infinity, NaN, or, if `masks`, any mask."""
    y = y.reshape(x.shape)
    if x.dtype == object or y.dtype == object:
        x, y = np.ones(x.shape), x == y
    wide = np.result_type(x, y, np.float32)
    x, y = np.atleast_1d(x.astype(wide, copy=False), y.astype(wide, copy=False))
    if is_mask(x.min(initial=0)) or not x.max(initial=0) < inf:
        agreed = (np.isnan(x) & np.isnan(y)) | (np.isinf(x) & (x == y)) | (masks & are_masks(x, y))
        x, y = np.where(agreed, 0, x), np.where(agreed, 0, y)
    return x, y


def distance(reference: Array, other: Array) -> Distance:
    if reference.size != other.size:
        return APART
    x, y = comparable(reference, other)
    error = x - y
    largest = float(max(error.max(initial=0), -error.min(initial=0)))
    if not largest < inf:
        return APART
    if not largest:
        return Distance(0.0, 0.0, 1.0)
    ours, theirs = norm(x), norm(y)
    cosine = min(max(_dot(x, y) / (ours * theirs), -1.0), 1.0) if ours and theirs else 0.0
    return Distance(largest, norm(error) / (ours or theirs), cosine)


def channel_sizes(sizes: Array) -> Array:
    """Per value, the mean size in its channel. Any axis may be the channels', so it is the least along all."""
    least = overall = _mean(sizes, None) if sizes.size else sizes
    for axis, length in enumerate(sizes.shape):
        if length > 1 and sizes.size >= FEWEST_IN_A_CHANNEL * length:
            means = _mean(sizes, tuple(other for other in range(sizes.ndim) if other != axis))
            least = np.minimum(least, np.maximum(means, overall * 1e-4))
    return least


def excess(x: Array, y: Array, relative: float = 0, floor: float = 0) -> Array:
    """Per value, the error beyond the noise of single precision, and beyond a `relative` error that is known."""
    sizes, errors = _larger_size(x, y), np.asarray(abs(x - y))
    share = SUMMED_NOISE + relative  # of each term apart, since their sum may overflow
    errors -= share * (channel_sizes(sizes) + floor)
    errors -= np.multiply(sizes, share, out=sizes)
    return np.maximum(errors, 0, out=errors)


def explain(
    x: Array,
    y: Array,
    errors: Array,
    perturbed: Callable[[int], tuple[Array, Array]],
    fewest: int = 1,
    most: int = MOST_PERTURBATIONS,
) -> RoundingCheck:
    """Whether `errors` between x and y are within reach of rounding.

    `perturbed` computes both again for a seed, with each stored number moved by as much as its storage allows.
    It is called up to `most` times, and `fewest` times before the answer is no.
    """
    sizes, difference = channel_sizes(_larger_size(x, y)) + np.finfo(np.float32).tiny, x - y
    needed, whole = _extent(errors / sizes), norm(x) or norm(y) or 1
    squares, total = np.zeros(x.shape), 0.0
    # A few runs are enough to explain an error, but not to rule that out.
    for count in range(1, most + 1):
        moved = np.subtract(*perturbed(count)) - difference
        moved = np.abs(moved, out=moved)
        moved = moved if moved.max() < inf else finite(moved)
        total += _dot(moved, moved)
        spread = sqrt(total / count)
        # One run that moves the result as far also covers what rounding throws about, such as a long recurrence.
        if all(map(le, needed, _extent(moved / sizes))):
            return RoundingCheck(True, spread / whole)
        squares += np.square(moved, dtype=np.float64)
        deviation = np.sqrt(squares / count)
        scores = np.divide(errors, deviation + channel_sizes(deviation), out=np.zeros(x.shape), where=errors > 0)
        if scores.max() <= HIGHEST_SCORE and norm(scores) / sqrt(scores.size) <= USUAL_SCORE:
            return RoundingCheck(True, spread / whole)
        # An error in many values is told from their deviation at once. One in a few may be a tie that seldom flips.
        widespread = np.count_nonzero(errors) > min(max(MOST_PERTURBATIONS, errors.size // 10), errors.size // 2 + 1)
        if count >= fewest and widespread and norm(errors) > spread * (1 + 8 / count**2):
            break
    return RoundingCheck(False, spread / whole, int(scores.argmax()))


def norm(values: Array) -> float:
    flat = values.ravel("K")
    return sqrt(_dot(flat, flat))


def _extent(values: Array) -> tuple[float, float]:
    return float(values.max()), norm(values)


def _larger_size(x: Array, y: Array) -> Array:
    sizes = np.asarray(abs(x))
    np.maximum(sizes, abs(y), out=sizes)
    return sizes


@np.errstate(over="ignore")
def _mean(sizes: Array, axes: tuple[int, ...] | None) -> Array:
    """Double precision is three times slower, so it is kept for sums that overflow."""
    means = sizes.mean(axes, keepdims=True)
    return np.asarray(means if means.max() < inf else sizes.mean(axes, np.float64, keepdims=True), sizes.dtype)


def _dot(x: Array, y: Array) -> float:
    """Double precision is six times slower, so it is kept for the sum of the runs, and for extremes."""
    x, y = x.reshape(-1), y.reshape(-1)
    if x.dtype == np.float32 and (end := x.size - x.size % _RUN):
        with np.errstate(all="ignore"):
            runs = float(np.vecdot(x[:end].reshape(-1, _RUN), y[:end].reshape(-1, _RUN)).sum(dtype=np.float64))
        if _LEAST_SUM < abs(runs) < inf:
            return runs + _dot(x[end:], y[end:])
    return float(np.einsum("i,i", x, y, dtype=np.float64))
