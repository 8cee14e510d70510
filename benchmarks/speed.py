"""Time mdiff through each of its interfaces, and print the tables of docs/measurements.md.

python benchmarks/speed.py FOLDER [targets] [browser] [growth] [published]

FOLDER keeps the inputs between runs, and needs 13 GB. The status is 1 if a target is missed.
This process imports nothing large, because a child's peak memory starts at its parent's.
"""

import compileall
import subprocess
import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import browser
from timing import Command, race

HERE = Path(__file__).resolve().parent
SMALL = [str(HERE.parent / "examples" / name) for name in ("clip.onnx", "clip.mlpackage")]
TWO_FAULTS = "Results differ: 2 behavior"
MOST_GROWTH = 12
MISSED = "**missed**"

LOAD = "import onnx, sys; models = [onnx.load(path) for path in sys.argv[1:]]"
READ = """import sys
block = bytearray(1 << 20)
for path in sys.argv[1:]:
    with open(path, "rb", buffering=0) as file:
        while file.readinto(block): pass"""
LIBRARY = "import mdiff, sys; print(mdiff.diff(*sys.argv[1:]))"

Table = Iterator[list[object]]  # its heading first


def mdiff(*arguments: str) -> Command:
    return ["-m", "mdiff", *arguments]


def printed(*arguments: str) -> Command:
    return mdiff(*arguments, "--print")


def exported(*arguments: str) -> Command:
    return mdiff(*arguments, "--json", "-")


def made(folder: Path, name: str, *styles: str) -> list[str]:
    """The files of an input and of its variants, which inputs.py describes."""
    suffix = ".txt" if name.startswith(("mil", "dlc", "lineage")) else ".onnx"
    files = [name + suffix, *(f"{name}-{style}{suffix}" for style in styles)]
    subprocess.run([sys.executable, HERE / "inputs.py", folder, *files], check=True)
    return files


def bounded(figure: float, limit: float, unit: str) -> str:
    shown = f"{figure:,.0f}" if unit == " MB" else f"{figure:.2f}"
    return f"{shown}{unit} (at most {limit:,g})" + f" {MISSED}" * (figure > limit)


def targets(folder: Path) -> Table:
    base, huge, deep, deeper = (made(folder, name, "edited") for name in ("base", "huge", "deep10k", "deep100k"))
    weights = [str(Path(name).with_suffix(".bin")) for name in huge]
    cases = [
        ("small ONNX and Core ML", SMALL, "`onnx.load` of the ONNX file", ["-c", LOAD, SMALL[0]], 1.25, 300),
        ("base: 2 x 450 MB", base, "`onnx.load` of both", ["-c", LOAD, *base], 0.33, 300),
        ("huge: 2 x 4 GB", huge, "reading both", ["-c", READ, *weights], 1.5, 300),
        ("deep10k: 10,000 nodes", deep, "`onnx.load` of both", ["-c", LOAD, *deep], 3, 300),
        ("deep100k: 100,000 nodes", deeper, "mdiff on deep10k", printed(*deep), MOST_GROWTH, 1500),
    ]
    yield ["Pair", "`--print`", "Baseline", "Ratio", "Peak memory"]
    for name, pair, rival, command, most_time, most_memory in cases:
        ours, theirs = race(folder, printed(*pair), command)
        if pair is not SMALL and ours.first_line != TWO_FAULTS:
            sys.exit(f"{name} has two faults, and mdiff says: {ours.first_line}")
        ratio = bounded(ours.seconds / theirs.seconds, most_time, "x")
        memory = bounded(ours.megabytes, most_memory, " MB")
        yield [name, f"{ours.seconds:.2f} s", f"{rival}: {theirs.seconds:.2f} s", ratio, memory]


def in_browser(folder: Path) -> Table:
    names = ("base", "huge", "deep10k", "deep100k")
    pairs = [[folder / file for file in made(folder, name, "edited")] for name in names]
    runs = [[browser.measure(*pair) for _ in range(1 if name == "deep100k" else 3)] for name, pair in zip(names, pairs)]
    limits = {("frame", name): 0.6 for name in names} | {("rows", name): 1.5 for name in ("base", "huge")}
    yield ["", *names]
    for what in runs[0][0]:
        figures = {name: median(run[what] for run in each) for name, each in zip(names, runs)}
        cells = (bounded(x, limits[what, n], " s") if (what, n) in limits else f"{x:.2f} s" for n, x in figures.items())
        yield [what, *cells]


def growth(folder: Path) -> Table:
    """In processor time, which other work on the machine disturbs least."""
    deep, short = ("deep10k", "deep100k"), ("deep1k", "deep10k")
    experts, ensemble = ("experts4k", "experts40k"), ("ensemble4k", "ensemble40k")
    matrix = ("matrix100mb", "matrix1gb")
    paths: list[tuple[str, tuple[str, str], list[str], Callable[..., Command]]] = [
        ("`--json`", deep, ["edited"], exported),
        ("`--summary`", deep, ["edited"], lambda *files: mdiff(*files, "--summary")),
        ("`mdiff.diff` in Python", deep, ["edited"], lambda *files: ["-c", LIBRARY, *files]),
        ("three targets", short, ["edited", "int8", "weightless"], printed),
        ("`--run`", deep, ["edited"], lambda *files: printed(*files, "--run")),
        *((style, deep, [style], printed) for style in ("int8", "weightless", "retrained")),
        *((style, wide, [style], printed) for wide in (experts, ensemble) for style in ("edited", "weightless")),
        *((style, matrix, [style], printed) for style in ("edited", "fp16", "int8")),
        ("fp16, `--json`", matrix, ["fp16"], exported),
        ("MIL text", ("mil3k", "mil30k"), ["edited"], printed),
        ("DLC dump", ("dlc3k", "dlc30k"), ["edited"], printed),
        ("lineage report", ("lineage1k", "lineage10k"), ["edited"], printed),
    ]
    yield ["Input", "Path", "Smaller", "Ten times that", "Time", "Memory"]
    for path, sizes, styles, command in paths:
        small, large = race(folder, *(command(*made(folder, name, *styles)) for name in sizes))
        ratios = (large.cpu_seconds / small.cpu_seconds, large.megabytes / small.megabytes)
        costs = (f"{each.cpu_seconds:.1f} s, {each.megabytes:,.0f} MB" for each in (small, large))
        yield [", ".join(sizes), path, *costs, *(f"{x:.1f}x" + f" {MISSED}" * (x > MOST_GROWTH) for x in ratios)]


def published(folder: Path) -> Table:
    """The models that published.py leaves in the folder."""
    pairs = [("bert.onnx", "bert-fp16.mlpackage"), ("bert.onnx", "bert-int8.onnx"), ("kokoro.onnx", "kokoro-int8.onnx")]
    yield ["Pair", "`--print`", "`onnx.load` of the ONNX files", "Ratio", "`--json`", "`--run`"]
    for pair in pairs:
        if not all((folder / name).exists() for name in pair):
            yield [", ".join(pair), "skipped: run published.py first"]
            continue
        loading = ["-c", LOAD, *(name for name in pair if name.endswith(".onnx"))]
        ours, theirs, export = race(folder, printed(*pair), loading, exported(*pair))
        [run] = race(folder, printed(*pair, "--run"))
        yield [", ".join(pair), ours, theirs, f"{ours.seconds / theirs.seconds:.2f}x", export, run]


TABLES = {"targets": targets, "browser": in_browser, "growth": growth, "published": published}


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
        sys.exit(__doc__)
    sys.exit(not main(Path(sys.argv[1]).resolve(), sys.argv[2:] or list(TABLES)))
