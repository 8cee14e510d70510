"""A report, against the time that it takes to load the files."""

import sys
from pathlib import Path

from commands import ROOT, loading, made, printed, reading
from table import MOST_GROWTH, Table, bounded
from timing import race

SMALL = [str(ROOT / "examples" / name) for name in ("clip.onnx", "clip.mlpackage")]
TWO_FAULTS = "Results differ: 2 behavior"


def table(folder: Path) -> Table:
    base, huge, deep, deeper = (made(folder, name, "edited") for name in ("base", "huge", "deep10k", "deep100k"))
    weights = [str(Path(name).with_suffix(".bin")) for name in huge]
    cases = [
        ("small ONNX and Core ML", SMALL, "`onnx.load` of the ONNX file", loading(SMALL[0]), 1.25, 300),
        ("base: 2 x 450 MB", base, "`onnx.load` of both", loading(*base), 0.33, 300),
        ("huge: 2 x 4 GB", huge, "reading both", reading(*weights), 1.5, 300),
        ("deep10k: 10,000 nodes", deep, "`onnx.load` of both", loading(*deep), 3, 300),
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
