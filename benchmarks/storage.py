"""One model against each storage of its weights, in each format and through each interface."""

import sys
from pathlib import Path

import browser
from commands import called, exported, printed, written
from table import SKIPPED, Table, bounded
from timing import Figures, once

MOST_TIME, MOST_MEMORY = 4, 300  # times that of the plainest conversion; megabytes
PLAINEST = "fp16.onnx"
STORAGES = {
    "onnx": "fp16 bf16 fp8 int8 int4_blocks nbits4 nbits8 bnb4 pruned sparse",
    "mlpackage": "fp16 int8 int4_blocks palette6 palette3_channels palette4_scaled palette4_int8 palette8_vectors"
    " sparse sparse_int8 sparse_palette4",
    "mlmodel": "linear8 palette4",
    "xml": "fp16 fp8 fp4 int8 int4_blocks nf4",
    "tflite": "fp16 int8 int4_blocks pruned",
    "pt2": "bf16 int8 int4_blocks",
    "pte": "int8 int4_blocks",
}
CHANGED = ("pruned.onnx", "sparse.onnx", "pruned.tflite")  # these files do not say that anything was pruned


def table(folder: Path) -> Table:
    """In processor time, which one run gives well enough."""
    yield ["Storage", "Small, `--print`", "`--print`", "`--json`", "Python", "Browser", "Worst ratio", "Peak memory"]
    _measure(folder, PLAINEST)  # which fetches the model that all share
    baselines = _measure(folder, PLAINEST)
    for form in (f"{storage}.{suffix}" for suffix, storages in STORAGES.items() for storage in storages.split()):
        if form.endswith((".pt2", ".pte")) and not (folder / f"layers-{form}").exists():
            yield [form, SKIPPED]
            continue
        runs = _measure(folder, form)
        worst = max(run.cpu_seconds / baseline.cpu_seconds for run, baseline in zip(runs, baselines))
        memory = bounded(max(run.megabytes for run in runs), MOST_MEMORY, " MB")
        yield [form, *(f"{run.cpu_seconds:.2f} s" for run in runs), bounded(worst, MOST_TIME, "x"), memory]


def _measure(folder: Path, form: str) -> list[Figures]:
    small, large = (written(folder, f"{chain}.onnx", f"{chain}-{form}") for chain in ("small_layers", "layers"))
    runs = [once(folder, command) for command in (printed(*small), printed(*large), exported(*large), called(*large))]
    for run in runs[:2]:
        if not run.first_line.startswith("Results differ" if form in CHANGED else "Equal up to precision"):
            sys.exit(f"of {form}, mdiff says: {run.first_line}")
    return [*runs, browser.cost(*(folder / file for file in large))]
