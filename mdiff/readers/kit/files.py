"""What every reader needs from the disk, and the limits on what a file may ask for."""

from math import prod
from pathlib import Path, PureWindowsPath

from mdiff.errors import MdiffError
from mdiff.graph import Absent, Shape, Stored, Tensor, dtypes
from mdiff.mapping import mapped as mapped
from mdiff.readers.formats import LFS_POINTER

MAX_NESTING = 30  # bodies inside bodies, functions inside functions, brackets inside brackets
MAX_NODES = 1_000_000  # after functions are inlined
MAX_RANK = 32
MAX_ELEMENTS = 2**36  # in one constant
MAX_EXPANDED_ELEMENTS = 2**28  # in a constant that takes far more memory than file, such as a sparse one
MAX_UNPACKED_BYTES = 2**35  # in a zip
MAX_PACKING_RATIO = 200

_LFS_POINTER_BYTES = 1024


def beside(folder: Path, stored_location: str) -> Path:
    """The file that a model names. Links are followed, since download caches are made of them."""
    location = PureWindowsPath(stored_location)  # it knows both separators, and drives
    if location.anchor or ".." in location.parts or "\0" in stored_location:
        raise MdiffError(f"the weights' location {stored_location!r} leaves the model's folder")
    return folder.joinpath(*location.parts)


def check_shape(shape: Shape, limit: int = MAX_ELEMENTS) -> None:
    """Refuse the shape of a constant that no real model has."""
    if len(shape) > MAX_RANK:
        raise MdiffError(f"a constant has {len(shape)} dimensions; the limit is {MAX_RANK}")
    if min(shape, default=0) < 0:
        raise MdiffError(f"a constant has a negative size: {list(shape)}")
    if prod(size or 1 for size in shape) > limit:
        raise MdiffError(f"a constant of shape {list(shape)} is past the limit of {limit:,} elements")


def why_unreadable(path: Path, end: int) -> str:
    """Why a weights file cannot give its first `end` bytes; empty when it can."""
    try:
        if not path.is_file():
            return f"{path.name} is missing"
        size = path.stat().st_size
        with path.open("rb", buffering=0) as file:
            if size < _LFS_POINTER_BYTES and file.read(len(LFS_POINTER)) == LFS_POINTER:
                return f"{path.name} is a Git LFS pointer; fetch it with `git lfs pull`"
    except OSError as error:
        return f"{path.name} cannot be read: {error.strerror}"
    return f"{path.name} ends before the weights do; it may have been cut short" if end > size else ""


def stored(dtype: str, shape: Shape, path: Path, offset: int) -> Tensor:
    """The constant at an offset in a file, or the reason why it is not there."""
    check_shape(shape)
    if offset < 0:
        return Absent(dtype, shape, f"its offset in {path.name} is negative")
    reason = why_unreadable(path, offset + dtypes.byte_count(dtype, prod(shape)))
    return Absent(dtype, shape, reason) if reason else Stored(dtype, shape, path, offset)
