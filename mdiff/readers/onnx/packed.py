"""A weight whose columns are scaled in groups of any order, or about zero points that are not whole."""

from collections.abc import Callable

import numpy as np

from mdiff.graph import Absent, Array, Shape, Tensor, dtypes
from mdiff.graph.compression import Compressed
from mdiff.graph.derived import Moved
from mdiff.graph.tensor import Cutter

REACH = 0.7  # of a step: over half, since scales are rounded and the extreme value may saturate


def moved(source: Tensor, shape: Shape, move: Callable[[Array], Array]) -> Tensor:
    """A constant's values copied about, when they are asked for."""
    return Absent(source.dtype, shape, source.absent) if source.absent else Moved(source, shape, move)


class Grouped(Compressed):
    """(codes - zeros) * scales. `groups` gives each column of the codes its column of the other two."""

    __slots__ = ("_groups",)

    def __init__(self, codes: Tensor, groups: Array, scales: Tensor, zeros: Tensor) -> None:
        super().__init__(scales.dtype, codes.shape, codes.dtype, codes, scales, zeros)
        self._groups = groups

    def array(self) -> Array:
        codes, scales, zeros = self._parts
        return self._real(codes.array(), self._spread(scales), self._spread(zeros))

    def error_bound(self) -> Array:
        return np.asarray(abs(self._spread(self._parts[1])) * REACH, np.float32)

    def take(self, positions: Array) -> Array:
        (codes, scales, zeros), (row, column) = self._parts, np.divmod(positions, self.shape[1])
        blocks = row * scales.shape[1] + self._groups[column]
        return self._real(codes.take(positions), scales.take(blocks), zeros.take(blocks))

    def cutter(self, axis: int) -> Cutter | None:
        if axis:
            return None
        codes, scales, zeros = (self._along(part, 0) for part in self._parts)
        return Cutter(
            codes.cost, lambda rows: Grouped(codes.cut(rows), self._groups, scales.cut(rows), zeros.cut(rows))
        )

    def _spread(self, per_group: Tensor) -> Array:
        return dtypes.widened(per_group.array()).take(self._groups, axis=1)

    def _real(self, codes: Array, scales: Array, zeros: Array) -> Array:
        return dtypes.held((codes - dtypes.held(zeros, "float32")) * scales, self.dtype)
