"""Time the browser as a user meets it: the real command, in a pseudo-terminal. Needs Linux or macOS.

python benchmarks/browser.py A B
"""

import os
import pty
import re
import select
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path
from statistics import median

from commands import made
from table import Table, bounded
from timing import MEGABYTE, Figures

SIZE = (40, 120)
MOVES = "jjjjjjjjjjkkkkk\x04\x04\x04\x15jGkkg"  # each changes the row number under the list
FILTERS = ("a", "op:add", "-op:add", "impact:none+", "dtype:float")


class Terminal:
    def __init__(self, command: list[str], home: str) -> None:
        self.fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, SIZE)
        environment = {key: value for key, value in os.environ.items() if key not in ("COLUMNS", "LINES", "NO_COLOR")}
        environment |= {"TERM": "xterm-256color", "COLORTERM": "truecolor", "HOME": home, "XDG_CONFIG_HOME": home}
        self.started = time.perf_counter()
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
        os.close(theirs)

    def wait_for(self, text: str) -> float:
        """Seconds from the start of the process until the text is drawn."""
        seen = b""
        while text.encode() not in seen:
            if not select.select([self.fd], [], [], 300)[0]:
                raise TimeoutError(f"the browser never drew {text!r}")
            seen = seen[-100:] + os.read(self.fd, 1 << 20)
        return time.perf_counter() - self.started

    def settle(self, quiet: float = 0.2) -> bytes:
        """What is drawn until nothing has been for this long."""
        seen = b""
        while select.select([self.fd], [], [], quiet)[0]:
            seen += os.read(self.fd, 1 << 20)
        return seen

    def wait_until_compared(self) -> None:
        """Closing the help draws the whole screen again, with the progress bar if there still is one."""
        while True:
            self.press("?", "Help")
            self.settle()
            os.write(self.fd, b"?")
            select.select([self.fd], [], [])
            if not re.search(rb"m (aligning|weights) \x1b", self.settle(1)):
                return

    def press(self, keys: str, until: str) -> float:
        sent = time.perf_counter() - self.started
        os.write(self.fd, keys.encode())
        return self.wait_for(until) - sent

    def quit(self) -> float:
        sent = time.perf_counter()
        os.write(self.fd, b"\x11")  # ctrl+q
        try:
            while os.read(self.fd, 1 << 20):
                pass
        except OSError:  # how Linux says that the other end has closed
            pass
        _, self.process.returncode, self.usage = os.wait4(self.process.pid, 0)
        return time.perf_counter() - sent


def measure(a: str | Path, b: str | Path) -> dict[str, float]:
    """Seconds until the frame and the rows are up, per key and per filter (median and worst), and to quit."""
    with tempfile.TemporaryDirectory() as home:
        terminal = Terminal([sys.executable, "-m", "mdiff", str(a), str(b)], home)
        try:
            times = {"frame": terminal.wait_for("mdiff"), "rows": terminal.wait_for(" of ")}
            terminal.settle(0.05)
            times["key while comparing"] = terminal.press("G", " of ")
            terminal.wait_until_compared()
            terminal.settle(times["rows"] / 2)  # the filter's index is built after the last stage, and more quickly
            os.write(terminal.fd, b"zg")
            terminal.settle(0.5)
            keys, filters = [], []
            for key in MOVES:
                keys.append(terminal.press(key, " of "))
                terminal.settle()
            for query in FILTERS:
                terminal.press("/", "hazard -not")
                terminal.settle()
                filters.append(terminal.press(f"\x1b[200~{query}\x1b[201~", " matching"))  # pasted: one change
                terminal.press("\x1b", "export")
                terminal.settle()
            for name, samples in (("key", keys), ("filter", filters)):
                times |= {name: median(samples), f"worst {name}": max(samples)}
            return times | {"quit": terminal.quit()}
        finally:
            terminal.process.kill()
            os.close(terminal.fd)


def cost(a: Path, b: Path) -> Figures:
    """Of opening the browser, and quitting it once all weights are compared."""
    with tempfile.TemporaryDirectory() as home:
        terminal = Terminal([sys.executable, "-m", "mdiff", str(a), str(b)], home)
        try:
            terminal.wait_for(" of ")
            terminal.wait_until_compared()
            terminal.quit()
        finally:
            terminal.process.kill()
            os.close(terminal.fd)
    seconds, usage = time.perf_counter() - terminal.started, terminal.usage
    return Figures(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / MEGABYTE, "")


def table(folder: Path) -> Table:
    names = ("base", "huge", "deep10k", "deep100k")
    pairs = [[folder / file for file in made(folder, name, "edited")] for name in names]
    runs = [[measure(*pair) for _ in range(1 if name == "deep100k" else 3)] for name, pair in zip(names, pairs)]
    limits = {("frame", name): 0.6 for name in names} | {("rows", name): 1.5 for name in ("base", "huge")}
    yield ["", *names]
    for what in runs[0][0]:
        figures = {name: median(run[what] for run in each) for name, each in zip(names, runs)}
        cells = (bounded(x, limits[what, n], " s") if (what, n) in limits else f"{x:.2f} s" for n, x in figures.items())
        yield [what, *cells]


if __name__ == "__main__":
    for name, seconds in measure(*sys.argv[1:]).items():
        print(f"{name:<20}{seconds * 1000:8.0f} ms")
