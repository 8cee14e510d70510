"""Weights in an encoding that only their reader knows, and that it can decode a few rows at a time."""

from collections.abc import Callable
from math import prod

import numpy as np

from mdiff.graph import Array, Decoded, Shape, Tensor, dtypes, slabs
from mdiff.graph.shapes import narrowed
from mdiff.graph.tensor import Cutter

Rows = Callable[[slice], Array]  # the values in a span of the first axis

_DECODED_WITH_A_ROW = 1 << 13  # values that take as long to decode as it takes to find one row


def by_rows(dtype: str, shape: Shape, rows: Rows, grain: int | None, nbytes: int, storage: str = "") -> Tensor:
    """`rows` is given spans between multiples of `grain`, or without one only the whole."""
    if grain and shape and grain < shape[0] and prod(shape):
        return _ByRows(dtype, shape, rows, grain, nbytes, storage)
    return Decoded(dtype, shape, lambda: rows(slice(0, prod(shape[:1]))), storage=storage, nbytes=nbytes)


class _ByRows(Decoded):
    __slots__ = ("_grain", "_rows")

    def __init__(self, dtype: str, shape: Shape, rows: Rows, grain: int, nbytes: int, storage: str) -> None:
        super().__init__(dtype, shape, lambda: rows(slice(0, shape[0])), storage=storage, nbytes=nbytes)
        self._rows, self._grain = rows, grain

    def array(self) -> Array:
        """In parts, since decoding takes several times the room of its result."""
        if self.size <= 2 * slabs.CHUNK:
            return super().array()
        values = np.empty(self.shape, dtypes.holder(self.dtype))
        count = max(slabs.CHUNK // self._run, 1)
        for first in range(0, -(-self.shape[0] // self._grain), count):
            span = self._span(first, count)
            values[span] = self._rows(span).reshape(-1, *self.shape[1:])
        return values

    def take(self, positions: Array) -> Array:
        if self.size <= _DECODED_WITH_A_ROW * len(positions):
            return super().take(positions)
        runs, within = np.divmod(positions, self._run)
        found = np.empty(len(positions), dtypes.holder(self.dtype))
        for run in set(runs.tolist()):
            found[runs == run] = self._rows(self._span(run, 1)).take(within[runs == run])
        return found

    def cutter(self, axis: int) -> Cutter | None:
        def cut(span: slice) -> Tensor:
            def rows(inner: slice) -> Array:
                return self._rows(slice(span.start + inner.start, span.start + inner.stop))

            return by_rows(self.dtype, narrowed(self.shape, 0, span), rows, self._grain, 0, self.storage)

        return None if axis else Cutter(1, cut, self._grain)

    @property
    def _run(self) -> int:
        """The fewest values that can be decoded."""
        return self._grain * prod(self.shape[1:])

    def _span(self, first_run: int, runs: int) -> slice:
        return slice(first_run * self._grain, min((first_run + runs) * self._grain, self.shape[0]))
