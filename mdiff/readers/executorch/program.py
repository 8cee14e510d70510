"""A .pte file and the .ptd files beside it: where each run of bytes lies."""

import re
import struct
from functools import cached_property
from math import prod
from mmap import mmap
from pathlib import Path
from typing import NamedTuple

from mdiff.graph import Absent, Shape, Tensor, dtypes
from mdiff.readers.executorch import schemas
from mdiff.readers.kit import files, flatbuffer
from mdiff.readers.kit.call import MALFORMED
from mdiff.readers.kit.flatbuffer import Table

# The headers that follow each file's identifier, as far as the offset of its first segment.
_PROGRAM_HEADER = struct.Struct("<8x4s12xQ")
_DATA_HEADER = struct.Struct("<4x8s20xQ")


class Blob(NamedTuple):
    """Bytes in a file, or the reason why they are not there."""

    path: Path
    span: range
    absent: str = ""

    def part(self, offset: int, length: int | None = None) -> "Blob":
        length = max(len(self.span) - offset, 0) if length is None else length
        return self._replace(span=flatbuffer.within(self.span, offset, length))

    def tensor(self, dtype: str, shape: Shape) -> Tensor:
        files.check_shape(shape)
        if self.absent:
            return Absent(dtype, shape, self.absent)
        if dtypes.byte_count(dtype, prod(shape)) > len(self.span):
            return Absent(dtype, shape, f"its data in {self.path.name} is too short for its shape")
        return files.stored(dtype, shape, self.path, self.span.start)

    def as_bytes(self) -> Tensor:
        return self.tensor("uint8", (len(self.span),))


class Program:
    def __init__(self, path: Path) -> None:
        self.path, self.data = path, files.mapped(path)
        self.unread: dict[str, None] = {}  # sentences
        self.data_files: dict[Path, None] = {}  # those that were used
        self.table = self.parse(schemas.PROGRAM, "Program", self.data, range(len(self.data)))
        magic, start = _PROGRAM_HEADER.unpack_from(self.data)
        self._segments = _segments(path, self.table, start if re.match(rb"eh\d\d", magic) else 0)
        self._named = {entry["key"]: self._segments[entry["segment"]] for entry in self.table["named_data"]}
        self._claimed: set[str] = set()

    def parse(self, schema: flatbuffer.Schema, root: str, data: mmap, span: range) -> Table:
        reader = flatbuffer.Reader(schema, data, span)
        table = reader.root(root)
        for name in sorted(reader.newer):
            self.unread[f"ExecuTorch's table {name} has fields that are newer than mdiff, and were not read."] = None
        return table

    def text(self, span: range) -> str:
        return self.data[span.start : span.stop].decode(errors="backslashreplace")

    def values_of(self, tensor: Table) -> Blob | None:
        """Where a constant's values lie, or those that a state starts with."""
        index, extra = tensor["buffer"], tensor["extra"]
        if extra and extra["is_external"]:
            return self.named(extra["name"])
        if not index:
            return None
        if tensor["allocation"]:
            offsets = self.table["mutable_segments"][extra["mutable_segment"] if extra else 0]
        elif not (offsets := self.table["constant_segment"]) or not offsets["offsets"]:
            return Blob(self.path, self.table["constant_buffers"][index]["data"])
        return self._segments[int(offsets["segment"])].part(offsets["offsets"][index])

    def payload(self, delegate: Table) -> Blob:
        index: int = delegate["data"]["index"]
        if delegate["data"]["in_segment"]:
            return self._segments[index]
        return Blob(self.path, self.table["delegate_data"][index]["data"])

    def named(self, key: str) -> Blob:
        self._claimed.add(key)
        if (blob := self._named.get(key) or self._external.get(key)) is None:
            return Blob(self.path, range(0), self._why_not_external())
        if blob.path != self.path:
            self.data_files[blob.path] = None
        return blob

    def unclaimed(self) -> list[Blob]:
        """The named data that nothing has asked for, in the order of its keys."""
        own = self.path.with_suffix(".ptd")
        keys = {*self._named, *(key for key, blob in self._external.items() if blob.path == own)}
        return [self.named(key) for key in sorted(keys - self._claimed)]

    @cached_property
    def _candidates(self) -> list[Path]:
        """A program does not name its data files. One with its stem is its own; else all that no other program owns."""
        if (own := self.path.with_suffix(".ptd")).exists():
            others = []
        else:
            others = [path for path in self.path.parent.glob("*.ptd") if not path.with_suffix(".pte").exists()]
        return sorted(others) or [own]

    @cached_property
    def _external(self) -> dict[str, Blob]:
        found: dict[str, Blob] = {}
        for path in self._candidates:
            for key, blob in self._entries(path).items():
                clash = f"{found[key].path.name} and {path.name} both hold it" if key in found else ""
                found[key] = blob._replace(absent=clash)
        return found

    def _entries(self, path: Path) -> dict[str, Blob]:
        if files.why_unreadable(path, _DATA_HEADER.size):
            return {}
        try:
            with files.mapped(path) as data:
                magic, start = _DATA_HEADER.unpack_from(data)
                table = self.parse(schemas.DATA, "Data", data, range(len(data) if magic == b"FT01FH01" else 0))
            segments = _segments(path, table, start)
            return {entry["key"]: segments[entry["segment"]] for entry in table["named_data"]}
        except MALFORMED:
            return {}

    def _why_not_external(self) -> str:
        first = self._candidates[0]
        return files.why_unreadable(first, _DATA_HEADER.size) or f"{first.name} is corrupt or belongs to another model"


def _segments(path: Path, table: Table, start: int) -> list[Blob]:
    """They may reach past the end of a file that was cut short. Each constant finds out for itself."""
    whole = range(2**62)
    return [Blob(path, flatbuffer.within(whole, start + it["offset"], it["size"])) for it in table["segments"]]
