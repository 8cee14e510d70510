"""A constant whose every value follows from the same value of another."""

from collections.abc import Callable

import numpy as np

from mdiff.graph import slabs
from mdiff.graph.derived import Derived
from mdiff.graph.tensor import Array, Cutter, Tensor


class Mapped(Derived):
    """`error_bound` is given a part of the source. Without it, the bound is the rounding of `storage`."""

    __slots__ = ("_error_bound", "_function", "_storage")

    def __init__(
        self,
        source: Tensor,
        function: Callable[[Array], Array] = np.asarray,
        *,
        dtype: str = "",
        storage: str = "",
        error_bound: Callable[[Tensor], Array] | None = None,
    ) -> None:
        super().__init__(source, source.shape, dtype)
        self._function, self._storage, self._error_bound = function, storage or source.storage, error_bound

    @property
    def storage(self) -> str:
        return self._storage

    @property
    def absent(self) -> str:
        return self.source.absent

    def array(self) -> Array:
        return np.asarray(self._function(self.source.array()))

    def take(self, positions: Array) -> Array:
        return self._function(self.source.take(positions))

    def error_bound(self) -> Array | None:
        return np.asarray(self._error_bound(self.source)) if self._error_bound else None

    def cutter(self, axis: int) -> Cutter:
        inner = slabs.cutter(self.source, axis - len(self.shape))

        def cut(span: slice) -> Tensor:
            part = inner.cut(span)
            return Mapped(part, self._function, dtype=self.dtype, storage=self._storage, error_bound=self._error_bound)

        return Cutter(inner.cost, cut)
