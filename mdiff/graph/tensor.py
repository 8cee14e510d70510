"""Constants whose type and shape are free, and whose values are read on request."""

import mmap
from collections.abc import Callable, Sequence
from functools import cache, partial
from math import gcd, prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdiff.errors import MdiffError
from mdiff.graph import dtypes
from mdiff.graph.shapes import UNKNOWN_SHAPE, Shape, Unknown, narrowed, size_of
from mdiff.mapping import mapped

Array = NDArray[Any]

UNBOUNDED = 2.0**100  # an error bound without limit; not infinity, so that it can be scaled by zero and subtracted
READ = 100  # the cost of reading a run of bytes from a file, if that of copying one in memory is 1

_SMALLEST_MAPPED = 1 << 16  # bytes; fewer are quicker to read
_LARGEST_MAPPED = 3 << 24  # bytes that may stay mapped while parts of them are read; a slab of floats has fewer
_NAMES = {np.dtype(name): name for name in dtypes.NATIVE}  # `dtype.name` is slow


class Cutter(NamedTuple):
    """A way to cut a tensor into parts along one axis."""

    cost: int  # of the separate runs in a part; a `READ` for each value if the tensor can only be made whole
    cut: Callable[[slice], "Tensor"]
    grain: int = 1  # it cuts only at multiples of this


class Tensor:
    __slots__ = ("dtype", "shape")

    def __init__(self, dtype: str, shape: Shape) -> None:
        self.dtype = dtype
        self.shape = shape

    @property
    def size(self) -> int:
        return size_of(self.shape)

    @property
    def nbytes(self) -> int:
        """Bytes taken in the file."""
        return dtypes.byte_count(self.dtype, self.size)

    @property
    def storage(self) -> str:
        """How the values are kept: the dtype, or words such as "6-bit palette"."""
        return self.dtype

    @property
    def absent(self) -> str:
        """Why the values cannot be read; empty when they can."""
        return ""

    def array(self) -> Array:
        """All values, in `dtypes.holder(dtype)`. May touch the disk, is not cached, and must not be written to."""
        raise NotImplementedError

    def take(self, positions: Array) -> Array:
        """The values at these row-major positions, reading as little as possible."""
        return np.asarray(self.array().flat[positions])

    def error_bound(self) -> Array | None:
        """Per value, the error that storage explains; None where that is just the rounding of `storage`."""
        return None

    def cutter(self, axis: int) -> Cutter | None:
        """How to read a span of this axis without the rest; None if that cannot be done."""
        return None

    def values(self) -> Array:
        """For a mere look: no values at all if they are absent, or the ops that should give them fail."""
        try:
            return np.empty(0) if self.absent else self.array()
        except Unknown:
            return np.empty(0)

    def __repr__(self) -> str:
        return f"{self.storage}{self.shape if self.shape is UNKNOWN_SHAPE else list(self.shape)}"


class Inline(Tensor):
    """Values that are already in memory."""

    __slots__ = ("_values",)

    def __init__(self, values: Array, dtype: str = "") -> None:
        self.dtype = dtype or _NAMES.get(values.dtype, "string")
        self.shape = values.shape
        self._values = values

    def array(self) -> Array:
        return self._values


class Packed(Tensor):
    """Little-endian values without gaps between them, whose bytes are fetched on request."""

    __slots__ = ("_fetch",)

    def __init__(self, dtype: str, shape: Shape, fetch: Callable[[], Any]) -> None:
        super().__init__(dtype, shape)
        self._fetch = fetch

    def data(self) -> memoryview:
        return memoryview(self._fetch())

    def array(self) -> Array:
        return dtypes.decode(self.data(), self.dtype, self.size).reshape(self.shape)

    def take(self, positions: Array) -> Array:
        group = self._group
        length, (runs, within) = dtypes.byte_count(self.dtype, group), np.divmod(positions, group)
        values = dtypes.decode(self._gather(runs * length, length), self.dtype, len(positions) * group)
        return values[np.arange(len(positions)) * group + within]

    def cutter(self, axis: int) -> Cutter | None:
        """The values from this axis on are a row, and a part has the same columns of bytes from each."""
        rows, step, group = prod(self.shape[:axis]), prod(self.shape[axis + 1 :]), self._group
        if rows > 1 and self.shape[axis] * step % group:
            return None
        cost, columns = self._columns(rows)

        def cut(span: slice) -> Tensor:
            start, stop = (dtypes.byte_count(self.dtype, at * step) for at in (span.start, span.stop))
            return columns(narrowed(self.shape, axis, span), start, stop)

        return Cutter(cost, cut, group // gcd(group, step))

    @property
    def _group(self) -> int:
        """The fewest values that fill whole bytes."""
        return 8 // gcd(8, dtypes.BITS[self.dtype])

    def _gather(self, starts: Array, length: int) -> memoryview:
        """Runs of bytes of one length, joined. The last group of narrow values may be incomplete."""
        return np.frombuffer(self.data(), np.uint8).take(np.add.outer(starts, range(length)).ravel(), mode="clip").data

    def _columns(self, rows: int) -> tuple[int, Callable[[Shape, int, int], Tensor]]:
        table = cache(lambda: np.frombuffer(self.data(), np.uint8).reshape(rows, -1))

        def columns(shape: Shape, start: int, stop: int) -> Tensor:
            view = table()[:, start:stop]
            if self.dtype in dtypes.NATIVE:
                return Inline(view.view(self.dtype).reshape(shape), self.dtype)
            return Packed(self.dtype, shape, view.ravel)

        return rows, columns


class Stored(Packed):
    """Values at an offset in a file. The reader has checked that they lie inside it."""

    __slots__ = ("offset", "path")

    def __init__(self, dtype: str, shape: Shape, path: Path, offset: int) -> None:
        self.dtype, self.shape, self.path, self.offset = dtype, shape, path, offset

    def data(self) -> memoryview:
        """The packed bytes. Each call maps them anew, so they stop being resident when the caller lets go."""
        if self.nbytes < _SMALLEST_MAPPED:
            return self._read([0], self.nbytes)
        skip = self.offset % mmap.ALLOCATIONGRANULARITY
        return memoryview(mapped(self.path, self.offset - skip, skip + self.nbytes))[skip:]

    def _gather(self, starts: Array, length: int) -> memoryview:
        """Reads them one by one: touching a map would make the system fetch megabytes around each."""
        is_small = self.nbytes < _SMALLEST_MAPPED
        return super()._gather(starts, length) if is_small else self._read(starts.tolist(), length)

    def _columns(self, rows: int) -> tuple[int, Callable[[Shape, int, int], Tensor]]:
        def columns(shape: Shape, start: int, stop: int) -> Tensor:
            if rows == 1:
                return Stored(self.dtype, shape, self.path, self.offset + start)
            starts = range(start, self.nbytes, self.nbytes // rows)
            return Packed(self.dtype, shape, partial(self._read, starts, stop - start))

        return (READ * rows, columns) if rows == 1 or self.nbytes > _LARGEST_MAPPED else super()._columns(rows)

    def _read(self, starts: Sequence[int], length: int) -> memoryview:
        joined, end = np.empty(len(starts) * length, np.uint8).data, self.nbytes
        with self.path.open("rb", buffering=0) as file:
            for i, start in enumerate(starts):
                file.seek(self.offset + start)
                stored = min(length, end - start)
                if file.readinto(joined[i * length : i * length + stored]) != stored:
                    raise MdiffError(f"{self.path}: the file was cut short while it was being read")
        return joined


class Decoded(Tensor):
    """Values behind an encoding that only their reader knows: palettes, sparse forms, varints."""

    __slots__ = ("_decode", "_error_bound", "_nbytes", "_storage")

    def __init__(
        self,
        dtype: str,
        shape: Shape,
        decode: Callable[[], Array],
        *,
        storage: str = "",
        nbytes: int | None = None,
        error_bound: Callable[[], Array] | None = None,
    ) -> None:
        super().__init__(dtype, shape)
        self._decode, self._storage, self._nbytes, self._error_bound = decode, storage, nbytes, error_bound

    @property
    def nbytes(self) -> int:
        return super().nbytes if self._nbytes is None else self._nbytes

    @property
    def storage(self) -> str:
        return self._storage or self.dtype

    def array(self) -> Array:
        return self._decode().reshape(self.shape)

    def error_bound(self) -> Array | None:
        return np.broadcast_to(self._error_bound(), self.shape) if self._error_bound else None


class Absent(Tensor):
    """A constant that the file names but whose values are not there."""

    __slots__ = ("_reason",)

    def __init__(self, dtype: str, shape: Shape, reason: str) -> None:
        super().__init__(dtype, shape)
        self._reason = reason

    @property
    def absent(self) -> str:
        return self._reason

    def array(self) -> Array:
        raise Unknown(self._reason)
