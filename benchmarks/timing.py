"""The time and peak memory of whole processes. Needs Linux or macOS."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROUNDS = 7
PATIENCE = 25  # seconds, after which no further round is begun
MEGABYTE = 1 << (20 if sys.platform == "darwin" else 10)  # in the unit of `ru_maxrss`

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
    deadline = time.perf_counter() + PATIENCE
    while len(rounds) < ROUNDS and time.perf_counter() < deadline:
        rounds.append([once(folder, command) for command in commands])
    warm = rounds[1:] or rounds  # in the first round, the first command fetches the files for the others
    return [_summed_up(runs) for runs in zip(*warm)]


def _summed_up(runs: tuple[Figures, ...]) -> Figures:
    seconds, cpu_seconds, megabytes, lines = zip(*runs)
    return Figures(median(seconds), median(cpu_seconds), max(megabytes), lines[0])


def once(folder: Path, command: Command) -> Figures:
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
        return Figures(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / MEGABYTE, line)
