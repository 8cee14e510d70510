"""`--run` and its options, against ONNX Runtime on the same models and inputs. published.py makes those."""

from pathlib import Path

from commands import made, printed
from table import MOST_GROWTH, Table, bounded
from timing import Command, race

OPEN_AND_RUN = """import numpy, onnxruntime, sys
*models, inputs = sys.argv[1:]
for path in models:
    onnxruntime.InferenceSession(path).run(None, dict(numpy.load(inputs)))"""
LOSS_DEBUG = """import logging, numpy, sys, tempfile
from onnxruntime.quantization import qdq_loss_debug as debug
logging.disable()
numpy.seterr(all="ignore")
base, quantised, inputs = sys.argv[1:]
def activations(path):
    with tempfile.TemporaryDirectory() as folder:
        debug.modify_model_output_intermediate_tensors(path, f"{folder}/exposed.onnx")
        return debug.collect_activations(f"{folder}/exposed.onnx", [dict(numpy.load(inputs))])
debug.compute_weight_error(debug.create_weight_matching(base, quantised))
debug.compute_activation_error(debug.create_activation_matching(activations(quantised), activations(base)))"""

MINILM = ["minilm.onnx", "minilm-qdq.onnx", "minilm.npz"]
SMOL = ["smol.onnx", "smol-q4f16.onnx", "smol.npz"]
KOKORO = ["kokoro.onnx", "kokoro-int8.onnx", "kokoro.npz"]
SAMPLES = 16  # in the folder minilm-samples


def table(folder: Path) -> Table:
    yield ["Case", "mdiff", "Baseline", "Ratio", "Ratio of processor time"]
    for name, files, command, rival, baseline, limit in _cases():
        if not all((folder / file).exists() for file in files):
            yield [name, "skipped: run published.py first"]
            continue
        ours, theirs = race(folder, command, baseline)
        ratio = bounded(ours.seconds / theirs.seconds, limit, "x")
        yield [name, ours, f"{rival}: {theirs}", ratio, f"{ours.cpu_seconds / theirs.cpu_seconds:.2f}x"]
    large, small = race(folder, *(printed(*made(folder, name, "edited"), "--run") for name in ("deep100k", "deep10k")))
    pairs = (large.seconds, small.seconds), (large.cpu_seconds, small.cpu_seconds)
    yield ["100,000 nodes", large, f"10,000 nodes: {small}", *(bounded(x / y, MOST_GROWTH, "x") for x, y in pairs)]


def _cases() -> list[tuple[str, list[str], Command, str, Command, float]]:
    """The limits for options are no goals: they are a little above what the options cost, to show a slowdown."""
    debugged = "`qdq_loss_debug`", ["-c", LOSS_DEBUG, *MINILM]
    once, both = ("one sample", _run(*MINILM)), "opening and running both"
    return [
        ("MiniLM and its QDQ form, 8 x 32 tokens", MINILM, _run(*MINILM), *debugged, 0.4),
        ("SmolLM2-135M and its q4f16 form", SMOL, _run(*SMOL), both, ["-c", OPEN_AND_RUN, *SMOL], 1.5),
        ("Kokoro and its int8 form", KOKORO, _run(*KOKORO), both, ["-c", OPEN_AND_RUN, *KOKORO], 3),
        (f"MiniLM, {SAMPLES} samples", MINILM, _run(*MINILM[:2], "minilm-samples"), *once, 12),
        ("MiniLM, `--blame`", MINILM, [*_run(*MINILM), "--blame"], *once, 4),
        ("MiniLM, `--dump` of every tensor", MINILM, [*_run(*MINILM), "--dump", "minilm-dump.npz"], *once, 2.5),
    ]


def _run(base: str, target: str, inputs: str) -> Command:
    return printed(base, target, "--inputs", inputs)
