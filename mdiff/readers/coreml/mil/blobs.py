"""Finds the weights that a program keeps in files such as weight.bin."""

import mmap
import posixpath
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property, partial
from math import prod
from pathlib import Path
from typing import IO

from mdiff.errors import MdiffError
from mdiff.graph import UNKNOWN_SHAPE, Absent, Packed, Shape, Stored, Tensor, dtypes
from mdiff.readers.formats import LFS_POINTER
from mdiff.readers.kit import files, zips

Folder = Path | zipfile.Path


_RECORD = struct.Struct("<IIQQ")  # marker, type, bytes of data, offset of data
_MARKER = 0xDEADBEEF
_DTYPES = (
    *("", "float16", "float32", "uint8", "int8", "bfloat16", "int16", "uint16", "int4", "uint1", "uint2", "uint4"),
    *("uint3", "uint6", "int32", "uint32", "float8_e4m3fn", "float8_e5m2"),
)
_CUT_SHORT = "is cut short"


class _Unusable(Exception):
    """Its text follows the name of the weights' file."""


class _OnDisk:
    def __init__(self, path: Path, file: IO[bytes], span: range) -> None:
        self._path, self._file, self._base, self.size = path, file, span.start, len(span)

    def tensor(self, dtype: str, shape: Shape, offset: int) -> Tensor:
        self._file.seek(self._base + offset)
        start = _start(self._file.read(_RECORD.size), dtype, shape, self.size)
        return Stored(dtype, shape, self._path, self._base + start)


class _Zipped:
    """Reaching a record means unpacking all before it, so records are checked when values are first asked for."""

    def __init__(self, path: zipfile.Path) -> None:
        self._archive, self._member = str(path.root.filename), path.at
        self.size = path.root.getinfo(path.at).file_size

    def tensor(self, dtype: str, shape: Shape, offset: int) -> Tensor:
        if offset + dtypes.byte_count(dtype, prod(shape)) > self.size:
            raise _Unusable(_CUT_SHORT)
        return Packed(dtype, shape, partial(self._bytes, dtype, shape, offset))

    def _bytes(self, dtype: str, shape: Shape, offset: int) -> memoryview:
        try:
            start = _start(self._data[offset : offset + _RECORD.size], dtype, shape, len(self._data))
        except _Unusable as error:
            raise MdiffError(f"{self._archive}: {self._member} {error}") from None
        except (OSError, *zips.FAULTS) as error:
            raise MdiffError(f"{self._archive}: the zip cannot be unpacked: {error or 'it was cut short'}") from None
        return self._data[start : start + dtypes.byte_count(dtype, prod(shape))]

    @cached_property
    def _data(self) -> memoryview:
        """A file without a name vanishes with the process, however that ends. The map keeps it alive."""
        with zipfile.ZipFile(self._archive) as archive, tempfile.TemporaryFile() as file:
            with archive.open(self._member) as packed:
                shutil.copyfileobj(packed, file)
            if file.tell() < self.size:
                raise _Unusable(_CUT_SHORT)
            file.flush()
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


class Blobs(ExitStack):
    """Reads each blob's 64-byte record at most, and none of its values. The tensors outlive this context."""

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._folder = folder
        self._opened: dict[str, _OnDisk | _Zipped | str] = {}

    @property
    def size(self) -> int:
        return sum(opened.size for opened in self._opened.values() if not isinstance(opened, str))

    @property
    def paths(self) -> list[Folder]:
        return [inside(self._folder, location) for location in self._opened]

    def tensor(self, dtype: str, shape: Shape | None, location: str, offset: int) -> Tensor:
        location = posixpath.normpath(location.removeprefix("@model_path/").replace("\\", "/"))
        if location not in self._opened:
            self._opened[location] = self._open(location)
        opened = self._opened[location]
        if shape is None or not dtype:
            return Absent(dtype, UNKNOWN_SHAPE, "the text does not give the weights' types and shapes")
        if isinstance(opened, str):
            return Absent(dtype, shape, opened)
        try:
            if not 0 <= offset <= opened.size - _RECORD.size:
                raise _Unusable(_CUT_SHORT)
            return opened.tensor(dtype, shape, offset)
        except _Unusable as error:
            return Absent(dtype, shape, f"{location} {error}")

    def _open(self, location: str) -> _OnDisk | _Zipped | str:
        """The file, or the reason why it holds no weights."""
        path = inside(self._folder, location)
        if not path.is_file():
            return f"{location} is missing"
        file = self.enter_context(path.open("rb", buffering=0) if isinstance(path, Path) else path.open("rb"))
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            return f"{location} is a Git LFS pointer; fetch it with `git lfs pull`"
        return _OnDisk(path, file, range(path.stat().st_size)) if isinstance(path, Path) else _Zipped(path)


class PackedBlobs(Blobs):
    """Those of a model whose files are runs of bytes within another file."""

    def __init__(self, path: Path, members: Mapping[str, range]) -> None:
        super().__init__(path.parent)
        self._path, self._members = path, members

    def _open(self, location: str) -> _OnDisk | str:
        if location not in self._members:
            return f"{location} is missing"
        return _OnDisk(self._path, self.enter_context(self._path.open("rb", buffering=0)), self._members[location])


def inside(folder: Folder, location: str) -> Folder:
    """Where a path that a model stores leads, unless that is out of the model's folder."""
    checked = files.beside(folder if isinstance(folder, Path) else Path(), location)
    return checked if isinstance(folder, Path) else folder / checked.as_posix()


def _start(record: bytes | memoryview, dtype: str, shape: Shape, size: int) -> int:
    """Where a record's values begin, in a file of this size."""
    marker, code, length, start = _RECORD.unpack(record)
    if (marker, _DTYPES[code : code + 1], length) != (_MARKER, (dtype,), dtypes.byte_count(dtype, prod(shape))):
        raise _Unusable("is corrupt or belongs to another model")
    if start + length > size:
        raise _Unusable(_CUT_SHORT)
    return int(start)
