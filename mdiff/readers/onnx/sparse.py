"""A sparse tensor: a list of values, and their flat positions or their coordinates."""

from bisect import bisect_left
from math import prod

import numpy as np

from mdiff.graph import Absent, Array, Shape, Tensor, dtypes, slabs
from mdiff.graph.compression import by_rows
from mdiff.graph.shapes import narrowed

_MISFIT = "its sparse indices do not fit its shape"


def expanded(values: Tensor, indices: Tensor, shape: Shape) -> Tensor:
    """The positions should ascend. Where they do not, the tensor can only be made whole."""
    bounds = {(values.size,): (prod(shape),), (values.size, len(shape)): shape}.get(indices.shape)
    if not bounds or indices.dtype != "int64":
        return Absent(values.dtype, shape, _MISFIT)
    values, indices, row = slabs.cached(values), slabs.cached(indices), prod(shape[1:])
    strides = np.array([prod(bounds[axis + 1 :]) for axis in range(len(bounds))])

    def flat(at: Array) -> Array:
        return at if indices.shape == (values.size,) else np.asarray(at @ strides)

    last, ascend = np.zeros(1, np.int64), True
    for part in slabs.in_order(indices):
        if ((at := part.array()) < 0).any() or (at >= bounds).any():
            return Absent(values.dtype, shape, _MISFIT)
        positions = np.concatenate([last, flat(at)])
        last, ascend = positions[-1:], ascend and bool((positions[1:] >= positions[:-1]).all())

    def rows(span: slice) -> Array:
        at, dense = indices.array(), np.zeros(narrowed(shape, 0, span) if shape else (), dtypes.holder(values.dtype))
        ends = (bisect_left(at, end * row, key=flat) for end in (span.start, span.stop))
        listed = slice(*ends) if ascend else slice(None)
        dense.reshape(-1)[flat(at[listed]) - span.start * row] = values.array().reshape(-1)[listed]
        return dense

    return by_rows(values.dtype, shape, rows, 1 if ascend else None, nbytes=values.nbytes + indices.nbytes)
