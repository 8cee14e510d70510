"""The order of an array's axes in memory, and changing it quickly."""

import numpy as np

from mdiff.graph.tensor import Array

_FEWEST = 1 << 13  # values; fewer stay in the cache in any order
_CACHE_LINE = 64  # bytes
_TILE, _TILE_ROWS = 1 << 16, 128  # values that are transposed at once, and the fewest rows


def memory_order(values: Array) -> list[int]:
    return sorted(range(values.ndim), key=lambda axis: (values.shape[axis] > 1, -abs(values.strides[axis])))


def in_rows(values: Array) -> Array:
    """With neighbours along the last axis side by side in memory.

    Rows whose length is a power of two compete for a few places in the cache, which makes transposing them up to eight
    times slower. So a few at a time are first copied into rows of an odd number of cache lines.
    """
    if values.size < _FEWEST or 0 in values.strides:
        return values
    order = memory_order(values)
    length = values.shape[order[-1]]
    if order[-1] == values.ndim - 1 or length * values.itemsize < _CACHE_LINE:
        return values
    padded = (-(-length * values.itemsize // _CACHE_LINE) | 1) * _CACHE_LINE // values.itemsize
    result, rows = np.empty(values.shape, values.dtype), max(_TILE_ROWS, _TILE * values.shape[-1] // values.size)
    outer = values[..., :rows].transpose(order).shape[:-1]
    spaced = np.empty((*outer, padded), values.dtype)[..., :length].transpose(np.argsort(order))
    for start in range(0, values.shape[-1], rows):
        tile = values[..., start : start + rows]
        (staged := spaced[..., : tile.shape[-1]])[...] = tile
        result[..., start : start + rows] = staged
    return result
