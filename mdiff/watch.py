"""Weights are read long after their file was opened. This notices a file that has changed in between."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mdiff import mapping
from mdiff.errors import MdiffError


class Watch:
    def __init__(self) -> None:
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._faults = mapping.faults()

    def add(self, paths: Iterable[Path]) -> None:
        self._stamps |= {path: _stamp(path) for path in paths if path.is_file()}

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """A change outranks both a result and an error, since it may have caused either."""
        try:
            yield
        except Exception:
            self._check()
            raise
        self._check()

    def _check(self) -> None:
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise MdiffError(f"{path}: the file changed while it was being read; try again")
        if mapping.faults() != self._faults:
            raise MdiffError("a file was cut short while it was being read; try again")


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns
