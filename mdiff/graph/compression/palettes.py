"""Weights stored as indices into tables of values."""

from math import lcm, prod

import numpy as np

from mdiff.graph import UNBOUNDED, Array, Decoded, Tensor, dtypes, slabs
from mdiff.graph.compression.blocks import (
    Blockwise,
    Compressed,
    blocks_at,
    in_blocks,
    quietly,
    reshaped,
    stored_error,
)
from mdiff.graph.derived import Moved
from mdiff.graph.tensor import Cutter


class Palette(Compressed):
    """`tables` is [blocks along each axis of `indices`..., entries, vector], and knows each entry's error bound.

    The values of a vector lie side by side along `vector_axis`.
    """

    __slots__ = ("indices", "tables", "vector_axis")

    def __init__(self, indices: Tensor, tables: Tensor, vector_axis: int = 0) -> None:
        *_, entries, vector = tables.shape
        shape = tuple(size * vector if axis == vector_axis else size for axis, size in enumerate(indices.shape))
        super().__init__(tables.dtype, shape, f"{(entries - 1).bit_length()}-bit palette", indices, tables)
        self.indices, self.tables, self.vector_axis = indices, tables, vector_axis

    def array(self) -> Array:
        return self._look_up(self.tables.array())

    def error_bound(self) -> Array:
        return self._look_up(stored_error(self.tables))

    def take(self, positions: Array) -> Array:
        *blocks, entries, vector = self.tables.shape
        index = list(np.unravel_index(positions, self.shape))
        index[self.vector_axis], component = np.divmod(index[self.vector_axis], vector)
        codes = self.indices.take(np.asarray(np.ravel_multi_index(index, self.indices.shape)))
        table = blocks_at(index, self.indices.shape, tuple(blocks))
        return self.tables.take((table * entries + codes) * vector + component)

    def cutter(self, axis: int) -> Cutter:
        length = self.indices.shape[axis]
        indices, tables = self._along(self.indices, axis), self._blocks_along(self.tables, axis, length)
        vector = self.shape[axis] // length

        def cut(span: slice) -> Tensor:
            span = slice(span.start // vector, span.stop // vector)
            return Palette(indices.cut(span), tables.cut(span), self.vector_axis)

        return Cutter(indices.cost, cut, vector)

    def _look_up(self, tables: Array) -> Array:
        *blocks, entries, vector = tables.shape
        rows, count = self.indices.array(), prod(blocks) * entries
        if count > entries:
            firsts = np.arange(0, count, entries, dtype=np.min_scalar_type(count))
            rows = in_blocks(np.add, rows, firsts.reshape(blocks))
        found = dtypes.looked_up(tables.reshape(-1, vector), rows)
        return np.moveaxis(found, -1, self.vector_axis + 1).reshape(self.shape)


def palette(indices: Tensor, tables: Tensor, vector_axis: int = 0) -> Palette:
    """An index stands for any value to which its entry is the nearest."""

    def error_bound() -> Array:
        once = slabs.cached(tables)
        return np.asarray(reach(once.array()) + stored_error(once))

    cells = Decoded(tables.dtype, tables.shape, tables.array, nbytes=tables.nbytes, error_bound=error_bound)
    return Palette(indices, cells, vector_axis)


def scaled(data: Tensor, scale: Tensor, offset: Tensor | None = None) -> Tensor:
    """(data - offset) * scale. A palette takes the factors into its tables, if those stay smaller than the weight."""
    if not isinstance(data, Palette) or data.tables.shape[-1] > 1:
        return Blockwise(data, scale, offset)
    tables = data.tables
    shape = (*map(lcm, tables.shape, scale.shape, (offset or scale).shape), *tables.shape[-2:])
    if prod(shape) > data.size:
        return Blockwise(data, scale, offset)
    chosen = np.ix_(*(np.arange(size) // (size // count) for size, count in zip(shape[:-2], tables.shape)))
    factors = (reshaped(factor, (*factor.shape, 1, 1)) for factor in (scale, offset) if factor)
    return Palette(data.indices, Blockwise(Moved(tables, shape, lambda values: values[chosen]), *factors))


@quietly
def reach(tables: Array) -> Array:
    """Per entry, how far from it a value can lie and still have it as the nearest. The outermost have no bound."""
    tables = dtypes.widened(tables).astype(np.float32, copy=False)
    *_, count, vector = tables.shape
    if vector > 1:  # the cells of vectors have no simple borders
        return np.broadcast_to(np.ptp(tables, axis=-2, keepdims=True), tables.shape)
    entries = tables.ravel()  # all tables in a row, since NumPy is slow along a short axis
    gaps = _gaps(entries, count)
    if gaps.min() > 0 and gaps.max() < np.inf:  # they rise, as most converters leave them
        return _half_the_wider(gaps).reshape(tables.shape)
    order = (entries.reshape(-1, count).argsort() + np.arange(0, entries.size, count)[:, None]).ravel()
    gaps, result = _gaps(entries[order], count), np.empty_like(entries)
    is_border = gaps != 0  # equal entries share one cell
    result[order] = _half_the_wider(np.fmin(gaps[is_border], 2 * UNBOUNDED))[np.cumsum(is_border[:-1]) - 1]
    return result.reshape(tables.shape)


def _gaps(entries: Array, count: int) -> Array:
    """Before and after each entry, in a row of tables of `count` entries."""
    gaps = np.empty(entries.size + 1, entries.dtype)
    np.subtract(entries[1:], entries[:-1], gaps[1:-1])
    gaps[::count] = 2 * UNBOUNDED
    return gaps


def _half_the_wider(gaps: Array) -> Array:
    return np.asarray(np.maximum(gaps[:-1], gaps[1:]) / 2)
