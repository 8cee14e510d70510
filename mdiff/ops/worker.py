"""A child process for what a runtime may never finish, or may not survive: loops, and whole files."""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from threading import Lock, Thread
from typing import IO, Any, TypeVar

from mdiff.ops.lowering import CannotRun

LEAST_SECONDS, SECONDS_PER_BYTE = 10.0, 1e-6

_T = TypeVar("_T")
_OUT_OF_TIME = 1  # the status with which `faulthandler` ends a process


class Stopped(CannotRun):
    """The child crashed or ran out of time."""


def time_limit(size: int, feeds: Mapping[str, Any]) -> float:
    """The seconds that a model of so many bytes may take on these inputs."""
    return LEAST_SECONDS + SECONDS_PER_BYTE * (size + sum(getattr(values, "nbytes", 0) for values in feeds.values()))


class Worker:
    """Calls functions in a child, which is started anew after it has died. Both the call and its result are pickled."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._dismissed, self._starting = False, Lock()

    def call(self, seconds: float, function: Callable[..., _T], *arguments: Any) -> _T:
        """Raises `CannotRun`."""
        with self._starting:
            if self._dismissed:
                raise Stopped("it was cancelled")
            child = self._child = self._child or _start()
        assert child.stdin and child.stdout
        try:
            pickle.dump((seconds, function, arguments), child.stdin, pickle.HIGHEST_PROTOCOL)
            child.stdin.flush()
            outcome: _T | CannotRun = pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise Stopped(_cause_of_death(self._bury(child), seconds)) from None
        if isinstance(outcome, CannotRun):
            raise outcome
        return outcome

    def dismiss(self) -> None:
        """Ends a call that is under way, in whichever thread, and refuses further ones."""
        with self._starting:
            self._dismissed = True
        if child := self._child:
            child.kill()
            child.wait()

    def close(self) -> None:
        """Once no thread uses it."""
        self.dismiss()
        if self._child:
            self._bury(self._child)

    def _bury(self, child: subprocess.Popen[bytes]) -> int:
        self._child = None
        with suppress(OSError):  # what was left to write has no reader
            child.communicate()
        return child.wait()


_idle: defaultdict[int, list[Worker]] = defaultdict(list)  # by process, since a fork must not share its parent's


@contextmanager
def borrowed() -> Iterator[Worker]:
    """Starting a child takes a while, so it is kept for the next caller, unless this one was interrupted."""
    idle = _idle[os.getpid()]
    worker = idle.pop() if idle else Worker()
    try:
        yield worker
    except CannotRun:
        idle.append(worker)
        raise
    except BaseException:
        worker.close()
        raise
    idle.append(worker)


def _start() -> subprocess.Popen[bytes]:
    """Not by `multiprocessing`, which would run the calling program's main module again."""
    command = [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.serve()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path or os.curdir for path in sys.path)}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)


def _cause_of_death(status: int, seconds: float) -> str:
    if status == _OUT_OF_TIME:
        return f"it did not end within {seconds:.0f} seconds"
    return f"the runtime crashed ({signal.strsignal(-status) if status < 0 else f'status {status}'})"


# In the child


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # runtimes print
    calls: SimpleQueue[tuple[float, Callable[..., Any], tuple[Any, ...]]] = SimpleQueue()
    Thread(target=_listen, args=(sys.stdin.buffer, calls), daemon=True).start()
    while True:
        pickle.dump(_answer(*calls.get()), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()


def _listen(requests: IO[bytes], calls: SimpleQueue[Any]) -> None:
    """In a thread, so that the child ends with its parent even in the middle of a call."""
    try:
        while True:
            calls.put(pickle.load(requests))
    finally:
        os._exit(0)


def _answer(seconds: float, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        return function(*arguments)
    except Exception as error:  # the runtimes' errors have no common base
        return CannotRun(" ".join(str(error).split()))
    finally:
        faulthandler.cancel_dump_traceback_later()
