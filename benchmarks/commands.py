"""The processes that are timed: mdiff through each of its interfaces, and its baselines."""

import subprocess
import sys
from pathlib import Path

from timing import Command

ROOT = Path(__file__).resolve().parents[1]
LOAD = "import onnx, sys; models = [onnx.load(path) for path in sys.argv[1:]]"
READ = """import sys
block = bytearray(1 << 20)
for path in sys.argv[1:]:
    with open(path, "rb", buffering=0) as file:
        while file.readinto(block): pass"""


def mdiff(*arguments: str) -> Command:
    return ["-m", "mdiff", *arguments]


def printed(*arguments: str) -> Command:
    return mdiff(*arguments, "--print")


def exported(*arguments: str) -> Command:
    return mdiff(*arguments, "--json", "-")


def called(*files: str) -> Command:
    return ["-c", "import mdiff, sys; print(mdiff.diff(*sys.argv[1:]))", *files]


def loading(*files: str) -> Command:
    return ["-c", LOAD, *files]


def reading(*files: str) -> Command:
    return ["-c", READ, *files]


def made(folder: Path, name: str, *styles: str) -> list[str]:
    """The files of an input and of its variants, which inputs/ describes."""
    suffix = ".txt" if name.startswith(("mil", "dlc", "lineage")) else ".onnx"
    return written(folder, name + suffix, *(f"{name}-{style}{suffix}" for style in styles))


def written(folder: Path, *files: str) -> list[str]:
    """The files, once they exist."""
    if missing := [file for file in files if not (folder / file).exists()]:
        subprocess.run(
            [sys.executable, "-m", "benchmarks.inputs", folder, *missing],
            cwd=ROOT,
            stdout=subprocess.DEVNULL,
            check=True,
        )
    return list(files)
