"""What keeps a Python process quick and answering on graphs of 100,000 nodes."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeVar

# The stage ("reading", "aligning", "weights", "running" or "blaming"), and how much of what total is done.
Progress = Callable[[str, int, int], None]

_NEVER = 1 << 30
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # as in malloc.h

_T = TypeVar("_T")
_kept: list[object] = []


def prepare() -> None:
    """Settings for a process that is mdiff's own. Must come before NumPy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads start slowly, and then spin
    gc.set_threshold(10_000, _NEVER, _NEVER)  # walking the old objects would stall the browser for a second


def reuse_memory() -> None:
    """For a run in such a process: glibc hands large arrays back to the system, and each new one faults in anew."""
    if sys.platform == "linux":
        import ctypes

        tune = getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)
        for setting in (_TRIM_THRESHOLD, 1 << 28), (_MMAP_THRESHOLD, 1 << 25), (_ARENA_MAX, 1):
            tune(*setting)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Graphs are millions of objects and no garbage: the collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_threshold()[1] == _NEVER:  # after `prepare`: what was built counts as old, and is not walked once
            gc.freeze()
        if was_enabled:
            gc.enable()


def keep(result: _T) -> _T:
    """Hold the latest result until `leave`, so that no time goes into taking it apart."""
    _kept[:] = [result]
    return result


def leave(status: int) -> NoReturn:
    """End the process without freeing its objects one by one, or waiting for a thread. Flushes nothing."""
    os._exit(status)
