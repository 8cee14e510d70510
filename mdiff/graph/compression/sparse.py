"""Weights of which only some values are kept, and a mask that says which."""

from functools import cache, partial
from math import prod

import numpy as np

from mdiff.graph import UNBOUNDED, Array, Decoded, Tensor, dtypes, slabs
from mdiff.graph.compression.blocks import Compressed, quietly, stored_error
from mdiff.graph.derived import Cached
from mdiff.graph.tensor import Cutter


class Scattered(Compressed):
    """A list of values, laid out where the mask is set, with zeros between them."""

    __slots__ = ("_mask", "listed")

    def __init__(self, values: Tensor, mask: Tensor) -> None:
        super().__init__(values.dtype, mask.shape, values.storage, values, mask)
        self.listed, self._mask = values, mask

    def array(self) -> Array:
        return self._scatter(self.listed.array())

    def error_bound(self) -> Array | None:
        return None if (error_bound := self.listed.error_bound()) is None else self._scatter(error_bound)

    def take(self, positions: Array) -> Array:
        ranks = self._kept_before(positions)
        is_kept = (self._mask.take(positions) != 0) & (ranks < self.listed.size)
        kept = self.listed.take(ranks[is_kept])
        found = np.zeros(len(positions), kept.dtype)
        found[is_kept] = kept
        return found

    def cutter(self, axis: int) -> Cutter | None:
        if prod(self.shape[:axis]) > 1 or self.listed.size < 2:
            return None
        mask, values, row = self._along(self._mask, axis), slabs.cutter(self.listed, -1), prod(self.shape[axis + 1 :])
        starts = cache(lambda: np.minimum(self._kept_before(np.arange(self.shape[axis] + 1) * row), self.listed.size))

        def cut(span: slice) -> Tensor:
            return Scattered(values.cut(slice(int(starts()[span.start]), int(starts()[span.stop]))), mask.cut(span))

        return Cutter(mask.cost, cut)

    def _scatter(self, values: Array) -> Array:
        dense = np.zeros(self.size, values.dtype)
        kept = np.flatnonzero(_is_set(self._mask))[: values.size]
        dense[kept] = values[: kept.size]
        return dense.reshape(self.shape)

    def _kept_before(self, positions: Array) -> Array:
        """Counts the mask's bits a word at a time."""
        before, start = np.zeros(len(positions), np.intp), 0
        for part in slabs.in_order(self._mask):
            packed = np.packbits(_is_set(part), bitorder="little")
            words = np.pad(packed, (0, 16 - packed.size % 8)).view("<u8")
            word, bit = np.divmod((positions - start).clip(0, part.size), 64)
            before += np.bitwise_count(words).cumsum(dtype=np.intp)[word]
            before -= np.bitwise_count(words[word] >> bit.astype(np.uint64))
            start += part.size
        return before


class Pruned(Compressed):
    """A weight that is zero where the mask is not set. What was dropped there was smaller than all that was kept."""

    __slots__ = ("_dense", "_mask", "_smallest")

    def __init__(self, dense: Tensor, mask: Tensor, smallest: Tensor | None = None) -> None:
        """A part is given the `smallest` that the whole has kept."""
        super().__init__(dense.dtype, dense.shape, f"sparse {dense.storage}", dense)
        self._dense, self._mask = dense, mask
        self._smallest = smallest or Cached(Decoded("float32", (), partial(_smallest_kept, dense, mask)))

    def array(self) -> Array:
        return _masked(self._dense.array(), _is_set(self._mask))

    def take(self, positions: Array) -> Array:
        return _masked(self._dense.take(positions), self._mask.take(positions) != 0)

    @quietly
    def error_bound(self) -> Array:
        is_kept = _is_set(self._mask)
        return np.asarray(_masked(stored_error(self._dense), is_kept) + self._smallest.array() * ~is_kept)

    def cutter(self, axis: int) -> Cutter:
        dense, mask = self._along(self._dense, axis), self._along(self._mask, axis)
        return Cutter(dense.cost + mask.cost, lambda span: Pruned(dense.cut(span), mask.cut(span), self._smallest))


class Kept(Decoded):
    """The list of a sparse weight's values, which were decoded in their places."""

    __slots__ = ("dense", "mask")

    def __init__(self, dense: Tensor, mask: Tensor, count: int) -> None:
        def pick(values: Array) -> Array:
            return np.resize(values[_is_set(mask)], count)

        decode, error_bound = lambda: pick(dense.array()), lambda: pick(stored_error(dense))
        super().__init__(
            dense.dtype, (count,), decode, storage=dense.storage, nbytes=dense.nbytes, error_bound=error_bound
        )
        self.dense, self.mask = dense, mask


@quietly
def _smallest_kept(dense: Tensor, mask: Tensor) -> Array:
    """The most that the smallest of the kept values can have been."""
    least = []
    for _, (values, *masks) in (
        slabs.chunks(dense.listed) if isinstance(dense, Scattered) else slabs.chunks(dense, mask)
    ):
        errors = stored_error(values)
        sizes = np.abs(dtypes.widened(values.array()), dtype=np.float32) + errors * (errors < UNBOUNDED)
        if (kept := sizes.take(np.flatnonzero(_is_set(*masks))) if masks else sizes).size:
            least.append(kept.min())
    return np.asarray(np.min(least or [0]), np.float32)


def _is_set(mask: Tensor) -> Array:
    return np.asarray(mask.array() != 0)


def _masked(values: Array, is_kept: Array) -> Array:
    """On the bits, which is several times quicker than `np.where` and makes a zero even of infinity."""
    return np.asarray(values.view(f"u{values.itemsize}") * is_kept).view(values.dtype)
