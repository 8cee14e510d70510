"""Models whose every weight differs, and so has to be decoded and measured."""

import sys
from pathlib import Path

from commands import loading, made, printed, written
from table import SKIPPED, Table, bounded
from timing import Figures, race

AS_MANY_WEIGHTS = 6738 / 113.4  # the decoder's for each of the 450 MB model's
SMOL = ["smol.onnx", "smol-q4f16.onnx"]
ROUNDED, TWO_FAULTS, ALL_CHANGED = "Equal up to precision", "Results differ: 2 behavior,", "Results differ: 21 behavior"


def table(folder: Path) -> Table:
    palette = written(folder, "convolutions-fp16.mlpackage", "convolutions-palette4_scaled.mlpackage")
    base, tuned, retrained = (
        made(folder, *pair) for pair in (("base", "nbits4"), ("resnet18", "tuned"), ("resnet18", "retrained"))
    )
    cases = [
        ("24 MB of convolutions, 4-bit palette", palette, ROUNDED, made(folder, "half_as_many"), 2),
        ("450 MB, 4-bit `MatMulNBits`", base, TWO_FAULTS, base, 0.6),
        ("SmolLM2-135M, q4f16", SMOL, ROUNDED, SMOL, 0.6),
        ("ResNet-18, fine-tuned", tuned, ALL_CHANGED, tuned, 2),
        ("ResNet-18, retrained", retrained, ALL_CHANGED, retrained, 2),
    ]
    yield ["Pair", "`--print`", "Baseline", "Ratio", "Peak memory"]
    for name, pair, verdict, loaded, limit in cases:
        if not all((folder / file).exists() for file in pair):
            yield [name, SKIPPED]
            continue
        ours, theirs = race(folder, printed(*pair), loading(*loaded))
        _check(name, ours, verdict)
        baseline = f"`onnx.load` of {'both' if loaded is pair else '24 MB'}: {theirs.seconds:.2f} s"
        ratio, memory = bounded(ours.seconds / theirs.seconds, limit, "x"), bounded(ours.megabytes, 300, " MB")
        yield [name, f"{ours.seconds:.2f} s", baseline, ratio, memory]
    yield _decoder(folder, base)


def _decoder(folder: Path, base: list[str]) -> list[object]:
    """In processor time: few machines keep its 18 GB in the page cache, so the elapsed time is the disk's."""
    name, pair = "7 billion weights, bf16 and 4 bits", written(folder, "decoder7b-bf16.onnx", "decoder7b-nbits4.onnx")
    [small], [ours] = race(folder, printed(*base)), race(folder, printed(*pair))
    _check(name, ours, TWO_FAULTS)
    allowed = small.cpu_seconds * AS_MANY_WEIGHTS
    return [
        name,
        f"{ours.cpu_seconds:.1f} s of processor time, in {ours.seconds:.1f} s",
        f"the 450 MB pair's, for as many weights: {allowed:.1f} s",
        bounded(ours.cpu_seconds / allowed, 1, "x"),
        bounded(ours.megabytes, 1000, " MB"),
    ]


def _check(name: str, figures: Figures, verdict: str) -> None:
    if not figures.first_line.startswith(verdict):
        sys.exit(f"{name} should be {verdict!r}, and mdiff says: {figures.first_line}")
