"""A short, seeded run of each fuzzer."""

import pytest

from tests.fuzz.fuzzing import comparing, fuzz, reading, running
from tests.run.fuzzing import on_values

ROUNDS = {
    **{"onnx ops": 600, "tflite ops": 200, "mil text": 500, "dlc dump": 500, "openvino ops": 400, "pt2": 300},
    **dict.fromkeys(("tflite", "neural network", "int8 package", "lineage", "executorch"), 80),
    **dict.fromkeys(("tflite structures", "pipelines", "compiled program", "executorch data", "openvino"), 80),
}


@pytest.mark.parametrize("family", ROUNDS)
def test_corrupt_files_open_or_are_refused(family):
    outcomes = fuzz(reading, range(ROUNDS[family]), [family])
    assert min(outcomes["opened"], outcomes["refused"]) > ROUNDS[family] // 10


def test_damaged_models_are_compared_or_refused():
    assert fuzz(comparing, range(40), ROUNDS).keys() == {"refused", "same", "differs"}


def test_damaged_models_are_run_as_far_as_they_can_be():
    assert fuzz(running, range(60), ROUNDS).keys() >= {"refused", "not run in full", "ran"}


def test_damaged_values_are_run_or_refused():
    assert fuzz(on_values, range(160), ["onnx ops"]).keys() == {"refused", "not run in full", "ran"}
