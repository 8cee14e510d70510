"""Where bytes lie: inside the flatbuffer, behind it, or in a file beside it."""

from math import prod
from mmap import mmap
from pathlib import Path
from typing import Any, NamedTuple

from mdiff.graph import Absent, Shape, Stored, Tensor, dtypes
from mdiff.readers.kit.files import beside, check_shape, why_unreadable
from mdiff.readers.tflite import packed
from mdiff.readers.tflite.accessors import DTYPES, numbers, tables, text

_DATA = 4  # a buffer's first field, by its place in the vtable


class Span(NamedTuple):
    path: Path
    offset: int
    length: int
    absent: str = ""  # why the bytes cannot be read

    def tensor(self) -> Tensor:
        if self.absent:
            return Absent("uint8", (self.length,), self.absent)
        return Stored("uint8", (self.length,), self.path, self.offset)


class Buffers:
    def __init__(self, root: Any, path: Path, data: mmap) -> None:
        self._root, self._path, self._data = root, path, data
        self._external = {table.Id(): table for table in tables(root.ExternalBuffers, root.ExternalBuffersLength())}
        self.bytes_beside = sum(table.Length() for table in self._external.values())

    def at(self, offset: int, length: int) -> Span:
        inside = 0 <= offset <= offset + length <= len(self._data)
        return Span(self._path, offset, max(length, 0), "" if inside else "its values lie past the end of the file")

    def vector(self, table: Any, field: int) -> Span:
        """A vector of bytes. No generated method tells its position."""
        place = table._tab.Offset(field)
        return self.at(table._tab.Vector(place), table._tab.VectorLen(place)) if place else self.at(0, 0)

    def numbered(self, index: int) -> Span:
        """In a file past 2 GB, a buffer's bytes follow the flatbuffer instead of lying inside it."""
        if not index:
            return self.at(0, 0)
        if index >= self._root.BuffersLength():
            raise IndexError("it refers to a buffer that it does not have")
        buffer = self._root.Buffers(index)
        if buffer.Offset() > 1 and not buffer.DataLength():
            return self.at(buffer.Offset(), buffer.Size())
        return self.vector(buffer, _DATA)

    def read(self, span: Span) -> bytes:
        """Bytes of the model's own file."""
        return self._data[span.offset : span.offset + span.length]

    def constant(self, table: Any) -> Tensor | None:
        """The values that a tensor stores, if any."""
        span = self._beside(table.ExternalBuffer()) if table.ExternalBuffer() else self.numbered(table.Buffer())
        if not span.length:
            return None
        shape: Shape = numbers(table.ShapeAsNumpy())
        check_shape(shape)
        dtype = DTYPES.get(table.Type(), f"type {table.Type()}")
        if dtype in dtypes.COMPLEX_PARTS:
            dtype, shape = dtypes.COMPLEX_PARTS[dtype], (*shape, 2)
        if span.absent:
            return Absent(dtype, shape, span.absent)
        if dtype == "string":
            return packed.strings(Stored("uint8", (span.length,), span.path, span.offset), shape)
        if dtype not in dtypes.BITS:
            return Absent(dtype, shape, f"values of {dtype} cannot be read")
        if (sparsity := table.Sparsity()) is not None:
            values = Stored(dtype, (span.length * 8 // dtypes.BITS[dtype],), span.path, span.offset)
            return packed.sparse(values, shape, sparsity)
        if span.length < dtypes.byte_count(dtype, prod(shape)):
            return Absent(dtype, shape, "its buffer is too short for its shape")
        return Stored(dtype, shape, span.path, span.offset)

    def _beside(self, identifier: int) -> Span:
        """The name of an external buffer's group is the path of its file."""
        table = self._external[identifier]
        if table.Group() >= self._root.ExternalBufferGroupsLength():
            raise IndexError("it refers to a group of buffers that it does not have")
        path = beside(self._path.parent, text(self._root.ExternalBufferGroups(table.Group()).Name()))
        absent = why_unreadable(path, table.Offset() + table.Length())
        if (packing := text(table.Packing())) not in ("", "unpacked"):
            absent = f"the packing {packing!r} is not read"
        return Span(path, table.Offset(), table.Length(), absent)
