"""Damaged models through the whole program. For a longer run: `python -m tests.fuzz.fuzzing FIRST_SEED COUNT`."""

import random
import shutil
import sys
import warnings
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mdiff.api import Request
from mdiff.errors import MdiffError
from mdiff.reports import markdown, plain, report, summary
from mdiff.reports.export import export
from mdiff.tui.state.weights import profile
from tests.coreml.support import FIXTURES, SPECIFICATION, WEIGHTS, floats, weight_file
from tests.coreml.test_text import VERSION_1_0, VERSION_1_3
from tests.dlc import dumps
from tests.engine.random_graphs import random_model
from tests.fuzz import damage
from tests.onnx.fuzzing import sound_models
from tests.tflite import test_ops as tflite_ops

_IN_TEXT = {"weights/weight.bin": weight_file(floats(4, 3))}


def _tflite_op(case, folder):
    op, operands, table, out, options = case.values
    return tflite_ops.single(op, operands, table, [((2, 3), dtype) for dtype in out], options).save(folder).read_bytes()


@cache
def families():
    """Per family: how to damage one, the files that lie beside it, and the sound models."""
    with TemporaryDirectory() as folder:
        single_ops = [_tflite_op(case, Path(folder)) for case in tflite_ops.CASES]

    def stored(pattern):
        return [path.read_bytes() for path in sorted(FIXTURES.glob(pattern))]

    packages = [FIXTURES / name for name in ("resnet/int8.mlpackage", "unet/fp16.mlpackage")]
    return [
        (damage.onnx_model, {}, sound_models()),
        (damage.onnx_model, {}, [random_model(seed).SerializeToString() for seed in range(40)]),
        (damage.onnx_model, {}, stored("*/*.onnx")),
        (damage.tflite_model, {}, single_ops),
        (damage.tflite_model, {}, stored("*/float32.tflite")),
        (damage.coreml_model, {}, stored("*/*.mlmodel")),
        *(
            (
                damage.coreml_model,
                {"weights/weight.bin": (p / WEIGHTS).read_bytes()},
                [(p / SPECIFICATION).read_bytes()],
            )
            for p in packages
        ),
        (damage.text_model, _IN_TEXT, [VERSION_1_0.encode(), VERSION_1_3.encode()]),
        (damage.text_model, {}, [dumps.as_csv(dumps.ROWS).encode()]),
        (damage.lineage_report, {}, stored("*/lineage.json")),
    ]


def write_pair(seed, folder, among):
    chance = random.Random(seed)
    edit, beside, models = chance.choice(among)
    sound = chance.choice(models)
    shutil.rmtree(folder, ignore_errors=True)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        files = {"sound": sound, "damaged": edit(sound, chance), **beside}
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder / "sound", folder / "damaged"


def reported(*sources):
    """The comparison, once every report on it has been written without a warning."""
    with warnings.catch_warnings(action="error"):
        *_, diff = Request(sources).stages()
        parts = report.compose(diff, in_full=True)
        assert all((plain.render(parts, color=False), markdown.render(parts), summary.summarise(diff), export(diff)))
        for row in diff.comparisons[0].rows:
            assert all(profile(pair) for pair in row.weights if row.changes)
    return diff.comparisons[0]


def check(sound, damaged):
    try:
        reported(damaged)
        assert not reported(damaged, damaged).differs, "it differs from itself"
    except MdiffError as error:
        assert str(error).startswith(str(damaged))
        return "refused"
    reported(damaged, sound)
    return "differs" if reported(sound, damaged).differs else "same"


def fuzz(seeds, folder):
    outcomes = Counter()
    for seed in seeds:
        try:
            outcomes[check(*write_pair(seed, folder, families()))] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    return outcomes


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with TemporaryDirectory() as scratch:
        print(fuzz(range(first, first + count), Path(scratch, "pair")))
