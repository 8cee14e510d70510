"""Parameters, buffers and constants. Each is a strided view of a member, and several may share one."""

from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from mdiff.errors import MdiffError
from mdiff.graph import Absent, Array, Inline, Packed, Shape, Tensor, Value, dtypes
from mdiff.graph.derived import Moved
from mdiff.graph.shapes import UNKNOWN_SHAPE
from mdiff.readers.aten import is_contiguous
from mdiff.readers.kit import files, zips
from mdiff.readers.pt2 import schema
from mdiff.readers.pt2.archive import Members

_OLD = "this archive keeps its weights only in a pickle, which mdiff never loads; save it with PyTorch 2.9 or later"
PICKLED = "it is a tensor subclass, kept only as a pickle, which mdiff never loads"


class Weights:
    def __init__(self, members: Members, program: str) -> None:
        self._members = members
        self._entries: dict[str, tuple[str, Any]] = {}  # the folder and the description
        self._tensors: dict[object, Tensor] = {}
        listings = {f"data/{kind}/{program}_{kind}_config.json": f"data/{kind}/" for kind in ("weights", "constants")}
        self._is_old = not listings.keys() & members.infos.keys()
        for listing in listings.keys() & members.infos.keys():
            config = members.json(listing)["config"]
            self._entries |= {name: (listings[listing], entry) for name, entry in config.items()}

    def tensor(self, name: str, stated: Value) -> Tensor:
        """The same object for weights that are tied."""
        if name not in self._entries:
            return absent(stated, _OLD if self._is_old else f"the archive does not list {name}")
        folder, entry = self._entries[name]
        if entry["use_pickle"]:
            return absent(stated, PICKLED)
        meta = entry["tensor_meta"]
        if meta["layout"] != schema.STRIDED:
            return absent(stated, "its layout is not strided")
        sizes, strides = (tuple(map(schema.example, meta[key])) for key in ("sizes", "strides"))
        key = (
            folder + entry["path_name"],
            schema.dtype(meta["dtype"]),
            sizes,
            strides,
            schema.example(meta["storage_offset"]),
        )
        if key not in self._tensors:
            self._tensors[key] = self._strided(*key)
        return self._tensors[key]

    def _strided(self, member: str, dtype: str, shape: Shape, strides: Shape, start: int) -> Tensor:
        if dtype in dtypes.COMPLEX_PARTS:
            dtype, shape, strides, start = (
                dtypes.COMPLEX_PARTS[dtype],
                (*shape, 2),
                (*(2 * n for n in strides), 1),
                2 * start,
            )
        files.check_shape(shape)
        if not prod(shape):
            return Inline(np.zeros(shape, dtypes.holder(dtype)), dtype)
        if is_contiguous([*zip(shape, strides, strict=True)]):
            return self._run(member, dtype, shape, start)
        if min(strides) < 0:
            return Absent(dtype, shape, "its strides are negative")
        reach = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        if reach < prod(shape):
            files.check_shape(shape, files.MAX_EXPANDED_ELEMENTS)
        run = self._run(member, dtype, (reach,), start)
        return Absent(dtype, shape, run.absent) if run.absent else Moved(run, shape, partial(_view, shape, strides))

    def _run(self, member: str, dtype: str, shape: Shape, start: int) -> Tensor:
        """Consecutive values of a member."""
        members, skip = self._members, dtypes.byte_count(dtype, start)
        if (info := members.infos.get(member)) is None:
            return Absent(dtype, shape, f"the archive lacks {member}")
        if not info.file_size:
            return Absent(dtype, shape, "the program was exported from fake tensors, which have no values")
        if not 0 <= skip <= info.file_size - dtypes.byte_count(dtype, prod(shape)):
            return Absent(dtype, shape, f"{member} in the archive ends before its values do")
        if (offset := members.offset(member)) is not None:
            return files.stored(dtype, shape, members.path, offset + skip)
        return Packed(
            dtype, shape, partial(_inflate, members.path, info.filename, skip, dtypes.byte_count(dtype, prod(shape)))
        )


def absent(stated: Value, reason: str) -> Tensor:
    shape = tuple(size for size in stated.shape or () if isinstance(size, int))
    files.check_shape(shape)
    return Absent(stated.dtype, shape if shape == stated.shape else UNKNOWN_SHAPE, reason)


def _view(shape: Shape, strides: Shape, run: Array) -> Array:
    steps = [stride * run.strides[0] * (size > 1) for size, stride in zip(shape, strides)]
    return np.lib.stride_tricks.as_strided(run, shape, steps, writeable=False)


def _inflate(path: Path, member: str, skip: int, length: int) -> bytes:
    with zips.opened(path) as archive, archive.open(member) as file:
        file.seek(skip)
        if len(data := file.read(length)) < length:
            raise MdiffError(f"{path}: {member} in the archive is shorter than the zip states")
        return data
