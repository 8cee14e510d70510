"""The time and peak memory of whole processes. Needs Linux or macOS; only Linux counts children that outlive them."""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from resource import struct_rusage
from statistics import median
from typing import NamedTuple

ROUNDS = 7
PATIENCE = 25  # seconds of processor time, after which no further round is begun; a cold disk does not count
MEGABYTE = 1 << (20 if sys.platform == "darwin" else 10)  # in the unit of `ru_maxrss`
SET_CHILD_SUBREAPER = 36  # Linux's option of `prctl`, by which orphans become this process's children

Command = list[str]  # the arguments of a Python interpreter


class Figures(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    first_line: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def race(folder: Path, *commands: Command) -> list[Figures]:
    """Medians. The commands take turns, so that a busy moment of the machine is shared among them."""
    rounds: list[list[Figures]] = []
    while len(rounds) < ROUNDS and sum(run.cpu_seconds for runs in rounds for run in runs) < PATIENCE:
        rounds.append([once(folder, command) for command in commands])
    warm = rounds[1:] or rounds  # in the first round, the first command fetches the files for the others
    return [_summed_up(runs) for runs in zip(*warm)]


def _summed_up(runs: tuple[Figures, ...]) -> Figures:
    seconds, cpu_seconds, megabytes, lines = zip(*runs)
    return Figures(median(seconds), median(cpu_seconds), max(megabytes), lines[0])


def once(folder: Path, command: Command) -> Figures:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *command], cwd=folder, stdout=output, stderr=subprocess.PIPE)
        complaint = process.stderr.read() if process.stderr else b""
        _, _, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if complaint:  # the status does not tell: a difference and a crash are both 1
            sys.exit(f"{' '.join(command)}: {complaint.decode()}")
        output.seek(0)
        line = output.readline(200).decode(errors="replace").strip()
        usages = [usage, *_orphans()]
        cpu_seconds = sum(each.ru_utime + each.ru_stime for each in usages)
        return Figures(seconds, cpu_seconds, sum(each.ru_maxrss for each in usages) / MEGABYTE, line)


def _orphans() -> Iterator[struct_rusage]:
    """The child in which `--run` has the runtimes work ends just after mdiff, which does not wait for it."""
    with suppress(ChildProcessError):
        while True:
            yield os.wait4(-1, 0)[2]
