"""Models whose every weight differs, and so has to be decoded and measured."""

import sys
from pathlib import Path

from commands import loading, made, printed, written
from table import SKIPPED, Table, bounded
from timing import race

BASE_WEIGHTS, DECODER_WEIGHTS = 113.4e6, 6738e6
SMOL = ["smol.onnx", "smol-q4f16.onnx"]
ROUNDED, TWO_FAULTS, ALL_CHANGED = "Equal up to precision", "Results differ: 2 behavior,", "Results differ: 21 behavior"


def table(folder: Path) -> Table:
    palette = written(folder, "convolutions-fp16.mlpackage", "convolutions-palette4_scaled.mlpackage")
    base, (resnet, tuned, retrained) = made(folder, "base", "nbits4"), made(folder, "resnet18", "tuned", "retrained")
    decoder = written(folder, "decoder7b-bf16.onnx", "decoder7b-nbits4.onnx")
    as_large, both = ("`onnx.load` of 24 MB", loading(*made(folder, "half_as_many")), 1), "`onnx.load` of both"
    per_weight = "mdiff on the 450 MB pair, per weight", printed(*base), DECODER_WEIGHTS / BASE_WEIGHTS
    cases = [
        ("24 MB of convolutions, 4-bit palette", palette, ROUNDED, as_large, 2, 300),
        ("450 MB, 4-bit `MatMulNBits`", base, TWO_FAULTS, (both, loading(*base), 1), 0.6, 300),
        ("SmolLM2-135M, q4f16", SMOL, ROUNDED, (both, loading(*SMOL), 1), 0.6, 300),
        ("ResNet-18, fine-tuned", [resnet, tuned], ALL_CHANGED, (both, loading(resnet, tuned), 1), 2, 300),
        ("ResNet-18, retrained", [resnet, retrained], ALL_CHANGED, (both, loading(resnet, retrained), 1), 2, 300),
        ("7 billion weights, bf16 and 4 bits", decoder, TWO_FAULTS, per_weight, 1, 1000),
    ]
    yield ["Pair", "`--print`", "Baseline", "Ratio", "Peak memory"]
    for name, pair, verdict, (rival, command, times), most_time, most_memory in cases:
        if not all((folder / file).exists() for file in pair):
            yield [name, SKIPPED]
            continue
        ours, theirs = race(folder, printed(*pair), command)
        if not ours.first_line.startswith(verdict):
            sys.exit(f"{name} should be {verdict!r}, and mdiff says: {ours.first_line}")
        ratio = bounded(ours.seconds / (theirs.seconds * times), most_time, "x")
        memory = bounded(ours.megabytes, most_memory, " MB")
        yield [name, f"{ours.seconds:.2f} s", f"{rival}: {theirs.seconds * times:.2f} s", ratio, memory]
