"""Opening a zip, and refusing one that would cost far more than its size."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mdiff.errors import MdiffError
from mdiff.readers.kit import files

FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)

_ALWAYS_ALLOWED_BYTES = 1 << 26  # small files of repetitive text or zeros pack far better than real weights


@contextmanager
def opened(path: Path) -> Iterator[zipfile.ZipFile]:
    """A fault of the zip raises `MdiffError`, also while its members are read."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check(archive, path.stat().st_size)
            yield archive
    except FAULTS as error:
        raise MdiffError(f"{path}: the zip cannot be unpacked: {error or 'it was cut short'}") from None


def _check(archive: zipfile.ZipFile, size: int) -> None:
    members = archive.infolist()
    unpacked = sum(member.file_size for member in members)
    if unpacked > max(size, _ALWAYS_ALLOWED_BYTES, min(files.MAX_UNPACKED_BYTES, size * files.MAX_PACKING_RATIO)):
        raise MdiffError(f"the zip would unpack to {unpacked >> 20:,} MB, which is past the limit for its size")
    if any(member.flag_bits & 1 for member in members):
        raise MdiffError("the zip is encrypted; unpack it and pass the model")
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise MdiffError("the zip uses an unusual compression; unpack it and pass the model")
