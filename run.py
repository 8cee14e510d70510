#!/usr/bin/env python3
"""Set up mdiff in .venv, on a machine that has only Python, and then:

python3 run.py demo [OPTIONS]    open the browser on a conversion with one real fault
python3 run.py test [OPTIONS]    run the tests
python3 run.py lint              check style, format and types
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLDEST_PYTHON = (3, 11)

# For each task: what to install, and the modules to run. Options go to the last of them.
TASKS = {
    "demo": (".", [["mdiff", "examples/clip.onnx", "examples/clip.mlpackage"]]),
    "test": (".[dev]", [["pytest"]]),
    "lint": (".[dev]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]),
}


def install(requirement):
    """Once for each state of pyproject.toml and each place of the checkout."""
    receipt = VENV / f"installed{requirement[1:]}.txt"
    wanted = os.fsencode(ROOT) + b"\n" + (ROOT / "pyproject.toml").read_bytes()
    if PYTHON.exists() and receipt.exists() and receipt.read_bytes() == wanted:
        return
    print(f"Installing mdiff and its dependencies into {VENV}; this takes a minute, once.", file=sys.stderr)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    run_module("pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement)
    receipt.write_bytes(wanted)


def run_module(*arguments):
    status = subprocess.call([str(PYTHON), "-m", *arguments], cwd=ROOT)
    if status:
        sys.exit(status)


def main(task="", *options):
    if task not in TASKS:
        sys.exit(__doc__)
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("mdiff needs Python {}.{} or newer, and this is {}.{}".format(*OLDEST_PYTHON, *sys.version_info))
    requirement, (*first, last) = TASKS[task]
    install(requirement)
    for command in (*first, [*last, *options]):
        run_module(*command)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
