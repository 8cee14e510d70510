"""A short, seeded run of each fuzzer."""

import pytest

from tests.fuzz.fuzzing import comparing, fuzz, reading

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
