"""Mapping files into memory, and outliving one that is cut short meanwhile.

To touch a page that its file has lost raises SIGBUS, which would end the process: under `mdiff.diff`, the caller's.
So a handler puts zeros in place of the maps and counts a fault, and `Watch` discards what was made of them.
"""

import mmap
import signal
from functools import cache
from pathlib import Path
from threading import Lock, get_ident
from weakref import WeakKeyDictionary

_MAP_FIXED = 0x10  # on Linux, macOS and the BSDs
_SIGACTION_BYTES = 256  # room for any system's `struct sigaction`

_maps: WeakKeyDictionary[mmap.mmap, set[int]] = WeakKeyDictionary()  # with the threads that have blanked each
_faults = 0
_installing = Lock()


def mapped(path: Path, offset: int = 0, length: int = 0) -> mmap.mmap:
    """The bytes of a file that is not empty, read as they are touched. A length of 0 reaches to its end."""
    with path.open("rb", buffering=0) as file:
        data = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=offset)
    if hasattr(signal, "SIGBUS"):  # Windows does not let a mapped file be cut
        with _installing:
            _install_handler()
        _maps[data] = set()
    return data


def faults() -> int:
    """How often this process has lost its maps."""
    return _faults


@cache
def _install_handler() -> object:
    """It is given to C, since one set by `signal.signal` would wait for the faulting code. The cache keeps it alive."""
    import ctypes

    import numpy as np

    libc, previous = ctypes.CDLL(None), ctypes.create_string_buffer(_SIGACTION_BYTES)
    libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long

    def handle(number: int) -> None:
        global _faults
        alive = [data for ref in _maps.keyrefs() if (data := ref()) is not None and not data.closed]
        suspects = [data for data in alive if get_ident() not in _maps[data]]
        _faults += bool(suspects)
        for data in suspects:
            _maps[data].add(get_ident())
            address = np.frombuffer(data, np.uint8).ctypes.data
            libc.mmap(address, len(data), mmap.PROT_READ, mmap.MAP_PRIVATE | mmap.MAP_ANON | _MAP_FIXED, -1, 0)
        if not suspects:  # the fault is not in a map of mdiff's, and will recur under the handler that was there before
            libc.sigaction(number, previous, None)

    libc.sigaction(signal.SIGBUS, None, previous)
    libc.signal(signal.SIGBUS, handler := ctypes.CFUNCTYPE(None, ctypes.c_int)(handle))
    return handler
