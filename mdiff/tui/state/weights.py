"""The distribution of a weight on both sides, and its error by channel. Reads every value, a chunk at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array, Shape, Tensor, Unknown, slabs
from mdiff.graph.dtypes import widened
from mdiff.results.diff import WeightPair

BINS = 48


class Profile(NamedTuple):
    low: float
    high: float
    histograms: list[Array | None]  # per side, over the same range
    errors: Array | None  # the largest per channel; None unless both sides have values of one shape


def readable(tensor: Tensor | None) -> bool:
    return tensor is not None and not tensor.absent and tensor.size > 1 and tensor.dtype != "string"


def profile(pair: WeightPair, check: Callable[[], None] = lambda: None) -> Profile:
    """`check` is called before each chunk, and may raise to cancel."""
    tensors = [slabs.cached(tensor) if tensor and readable(tensor) else None for tensor in (pair.a, pair.b)]
    ends = [_ends(tensor, check) if tensor else None for tensor in tensors]
    a, b = sides = [None if found is None else tensor for tensor, found in zip(tensors, ends)]
    numbers = [end for found in ends for end in found or ()] or [0]
    low, high = min(numbers), max(numbers)

    def binned(chunk: Array) -> Array:
        bins = (chunk - low) / (high - low) * BINS if high > low else np.full(len(chunk), BINS / 2)
        return np.bincount(np.minimum(bins.astype(np.uint8), BINS - 1), minlength=BINS)

    histograms = [np.sum(list(map(binned, _finite(tensor, check))), axis=0) if tensor else None for tensor in sides]
    errors = _errors(a, b, pair.channel_axis, check) if a and b and a.shape == b.shape else None
    return Profile(low, high, histograms, errors)


def _ends(tensor: Tensor, check: Callable[[], None]) -> list[float] | None:
    """The least and the largest of each chunk; None if the ops that should give the values fail."""
    try:
        return [float(end) for chunk in _finite(tensor, check) if chunk.size for end in (chunk.min(), chunk.max())]
    except Unknown:
        return None


def _errors(a: Tensor, b: Tensor, axis: int, check: Callable[[], None]) -> Array:
    axis %= len(a.shape)
    errors, others = np.zeros(a.shape[axis]), tuple(at for at in range(len(a.shape)) if at != axis)
    for origin, (ours, theirs) in _chunks(check, a, b):
        with np.errstate(all="ignore"):
            apart = abs(ours - theirs)
        if np.isnan(apart.max()):
            apart[np.isnan(apart)] = np.inf
            apart[(ours == theirs) | (np.isnan(ours) & np.isnan(theirs))] = 0
        channels = errors[origin[axis] : origin[axis] + apart.shape[axis]]
        np.maximum(channels, apart.max(axis=others), out=channels)
    return errors


def _finite(tensor: Tensor, check: Callable[[], None]) -> Iterator[Array]:
    for _, (chunk,) in _chunks(check, tensor):
        yield chunk.ravel("K") if (is_finite := np.isfinite(chunk)).all() else chunk[is_finite]


def _chunks(check: Callable[[], None], *tensors: Tensor) -> Iterator[tuple[Shape, list[Array]]]:
    for origin, parts in slabs.chunks(*tensors):
        check()
        with np.errstate(invalid="ignore"):  # a signalling NaN
            arrays = [widened(part.array()).real.astype(np.float64) for part in parts]
        yield origin, arrays
