"""Weights stored as indices into tables of values."""

import numpy as np

from mdiff.graph import UNBOUNDED, Array


def look_up(tables: Array, indices: Array) -> Array:
    """`tables` is [groups along each axis of `indices`..., entries, vector]; the result is [*indices.shape, vector]."""
    groups = [np.arange(size) // (size // count) for size, count in zip(indices.shape, tables.shape)]
    found: Array = tables[(*np.ix_(*groups), np.minimum(indices, tables.shape[-2] - 1))]
    return found


@np.errstate(invalid="ignore")
def reach(tables: Array) -> Array:
    """Per entry, how far from it a value can lie and still have it as the nearest. The outermost have no bound."""
    tables = tables.astype(np.float32)
    if tables.shape[-1] > 1:  # the cells of vectors have no simple borders
        return np.broadcast_to(np.ptp(tables, axis=-2, keepdims=True), tables.shape)
    result = np.empty_like(tables)
    for group in np.ndindex(tables.shape[:-2]):
        entries, position = np.unique(tables[group], return_inverse=True)
        gaps = np.diff(entries, prepend=-np.inf, append=np.inf)
        result[group] = np.fmin(np.fmax(gaps[:-1], gaps[1:]) / 2, UNBOUNDED)[position].reshape(-1, 1)
    return result
