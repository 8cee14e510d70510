"""The models that published.py leaves in the folder."""

from pathlib import Path

from commands import exported, loading, printed
from table import SKIPPED, Table
from timing import race


def table(folder: Path) -> Table:
    pairs = [("bert.onnx", "bert-fp16.mlpackage"), ("bert.onnx", "bert-int8.onnx"), ("kokoro.onnx", "kokoro-int8.onnx")]
    yield ["Pair", "`--print`", "`onnx.load` of the ONNX files", "Ratio", "`--json`", "`--run`"]
    for pair in pairs:
        if not all((folder / name).exists() for name in pair):
            yield [", ".join(pair), SKIPPED]
            continue
        baseline = loading(*(name for name in pair if name.endswith(".onnx")))
        ours, theirs, export = race(folder, printed(*pair), baseline, exported(*pair))
        [run] = race(folder, printed(*pair, "--run"))
        yield [", ".join(pair), ours, theirs, f"{ours.seconds / theirs.seconds:.2f}x", export, run]
