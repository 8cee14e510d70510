"""Finds the weights that a program keeps in files such as weight.bin."""

import mmap
import posixpath
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, NamedTuple

from mdiff.graph import UNSTATED_SHAPE, Absent, Decoded, Shape, Stored, Tensor, dtypes
from mdiff.readers import files

Folder = Path | zipfile.Path

_RECORD = struct.Struct("<IIQQ")  # marker, type, bytes of data, offset of data
_MARKER = 0xDEADBEEF
_DTYPES = (
    *("", "float16", "float32", "uint8", "int8", "bfloat16", "int16", "uint16", "int4", "uint1", "uint2", "uint4"),
    *("uint3", "uint6", "int32", "uint32", "float8_e4m3fn", "float8_e5m2"),
)


class _Opened(NamedTuple):
    file: IO[bytes]
    size: int
    tensor: Callable[[str, Shape, int], Tensor]


class Blobs(ExitStack):
    """Reads each blob's 64-byte record and none of its values. The tensors outlive this context."""

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._folder = folder
        self._opened: dict[str, _Opened | str] = {}

    @property
    def size(self) -> int:
        return sum(opened.size for opened in self._opened.values() if isinstance(opened, _Opened))

    @property
    def paths(self) -> list[Folder]:
        return [inside(self._folder, location) for location in self._opened]

    def tensor(self, dtype: str, shape: Shape | None, location: str, offset: int) -> Tensor:
        location = posixpath.normpath(location.removeprefix("@model_path/").replace("\\", "/"))
        if location not in self._opened:
            self._opened[location] = self._open(location)
        opened = self._opened[location]
        if shape is None or not dtype:
            return Absent(dtype, UNSTATED_SHAPE, "the text does not give the weights' types and shapes")
        if isinstance(opened, str):
            return Absent(dtype, shape, opened)
        if not 0 <= offset <= opened.size - _RECORD.size:
            return Absent(dtype, shape, f"{location} is cut short")
        opened.file.seek(offset)
        marker, code, length, start = _RECORD.unpack(opened.file.read(_RECORD.size))
        if (marker, _DTYPES[code : code + 1], length) != (_MARKER, (dtype,), dtypes.byte_count(dtype, prod(shape))):
            return Absent(dtype, shape, f"{location} is corrupt or belongs to another model")
        if start + length > opened.size:
            return Absent(dtype, shape, f"{location} is cut short")
        return opened.tensor(dtype, shape, start)

    def _open(self, location: str) -> _Opened | str:
        """The file, or the reason why it holds no weights."""
        path = inside(self._folder, location)
        if not path.is_file():
            return f"{location} is missing"
        if isinstance(path, Path):
            file: IO[bytes] = self.enter_context(path.open("rb", buffering=0))
            opened = _Opened(file, path.stat().st_size, lambda dtype, shape, start: Stored(dtype, shape, path, start))
        else:
            # A file without a name vanishes with the process, however that ends. The map keeps it alive.
            file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            with path.open("rb") as packed:
                shutil.copyfileobj(packed, file)
            file.flush()
            if not file.tell():
                return f"{location} is cut short"
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            opened = _Opened(file, len(mapped), partial(_mapped, memoryview(mapped)))
        file.seek(0)
        if file.read(len(files.LFS_POINTER)) == files.LFS_POINTER:
            return f"{location} is a Git LFS pointer; fetch it with `git lfs pull`"
        return opened


def inside(folder: Folder, location: str) -> Folder:
    """Where a path that a model stores leads, unless that is out of the model's folder."""
    checked = files.beside(folder if isinstance(folder, Path) else Path(), location)
    return checked if isinstance(folder, Path) else folder / checked.as_posix()


def _mapped(data: memoryview, dtype: str, shape: Shape, start: int) -> Tensor:
    count = prod(shape)
    packed = data[start : start + dtypes.byte_count(dtype, count)]
    return Decoded(dtype, shape, partial(dtypes.decode, packed, dtype, count))
