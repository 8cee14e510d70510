"""Constants that stand on another one, and read it only when they are read."""

from collections.abc import Callable
from threading import Lock

from mdiff.graph.shapes import Shape
from mdiff.graph.tensor import Array, Tensor


class Derived(Tensor):
    """Made chiefly from `source`, whose storage it reports."""

    __slots__ = ("depth", "length", "source")

    def __init__(self, source: Tensor, shape: Shape, dtype: str = "") -> None:
        self.dtype, self.shape, self.source = dtype or source.dtype, shape, source
        # Of the tree of ops that gives its values:
        self.depth: int = source.depth + 1 if isinstance(source, Derived) else 1
        self.length: int = source.length + 1 if isinstance(source, Derived) else 1

    @property
    def storage(self) -> str:
        return self.source.storage

    @property
    def nbytes(self) -> int:
        return self.source.nbytes


class Moved(Derived):
    """The same values, copied about by any function."""

    __slots__ = ("_move",)

    def __init__(self, source: Tensor, shape: Shape, move: Callable[[Array], Array]) -> None:
        super().__init__(source, shape)
        self._move = move

    def array(self) -> Array:
        return self._move(self.source.array())

    def error_bound(self) -> Array | None:
        return None if (error_bound := self.source.error_bound()) is None else self._move(error_bound)


class Cached(Derived):
    """The same values, read or computed once however often and by however many threads they are asked for."""

    __slots__ = ("_error_bound", "_lock", "_values")

    def __init__(self, source: Tensor) -> None:
        super().__init__(source, source.shape)
        self._values: Array | None = None
        self._error_bound: tuple[Array | None] | None = None
        self._lock = Lock()

    def array(self) -> Array:
        with self._lock:
            if self._values is None:
                self._values = self.source.array()
            return self._values

    def error_bound(self) -> Array | None:
        with self._lock:
            self._error_bound = self._error_bound or (self.source.error_bound(),)
            return self._error_bound[0]
