"""Time mdiff through each of its interfaces, and print the tables of docs/measurements.md.

python benchmarks/speed.py FOLDER [TABLE ...]

FOLDER keeps the inputs between runs, and needs 35 GB. The status is 1 if a target is missed.
This process imports nothing large, because a child's peak memory starts at its parent's.
"""

import compileall
import sys
from importlib.util import find_spec
from pathlib import Path

import browser
import compressed
import growth
import pretrained
import running
import storage
import targets
from table import MISSED

TABLES = {
    "targets": targets.table,
    "compressed": compressed.table,
    "storage": storage.table,
    "browser": browser.table,
    "growth": growth.table,
    "published": pretrained.table,
    "running": running.table,
}


def main(folder: Path, names: list[str]) -> bool:
    """Whether all targets hold."""
    package = find_spec("mdiff")
    assert package and package.origin
    compileall.compile_dir(Path(package.origin).parent, quiet=1)  # as installing it does
    lines = []
    for name in names:
        print(f"\n{name}\n")
        for number, cells in enumerate(TABLES[name](folder)):
            lines.append(f"| {' | '.join(map(str, cells))} |")
            print(lines[-1] + ("" if number else "\n|" + " --- |" * len(cells)), flush=True)
    return not any(MISSED in line for line in lines)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not TABLES.keys() >= set(sys.argv[2:]):
        sys.exit(f"{__doc__}\nThe tables are {', '.join(TABLES)}.")
    sys.exit(not main(Path(sys.argv[1]).resolve(), sys.argv[2:] or list(TABLES)))
