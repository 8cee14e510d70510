"""`--blame`, against what ONNX Runtime's quantiser gives when its advice is followed."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

from mdiff import diff
from tests.cli.conftest import load_export
from tests.run.models import layers, made, model, noise

X = noise(32, 16, seed=9)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, x):
        self._samples = iter([{"h0": x}])

    def get_next(self):
        return next(self._samples, None)


def statically(excluded=(), calibration=X):
    options = {"op_types_to_quantize": ["MatMul"], "nodes_to_exclude": list(excluded)}
    quantization.quantize_static("float.onnx", "coded.onnx", Calibration(calibration), **options)


def dynamically(excluded=()):
    """With seven bits, since the sums of eight saturate on some processors."""
    quantization.quantize_dynamic("float.onnx", "coded.onnx", nodes_to_exclude=list(excluded), reduce_range=True)


def measured():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    a, b = (
        onnxruntime.InferenceSession(f"{name}.onnx", options).run(None, {"h0": X})[0] for name in ("float", "coded")
    )
    return np.linalg.norm(a - b) / np.linalg.norm(a)


def test_the_costliest_layer_is_not_the_one_with_the_largest_error():
    found = diff(*layers(), blame=True).run
    assert made(max(found.rows, key=lambda row: found.rows[row].added)) == "m1"
    assert (made(found.blame[0].row), found.blame[0].culprit) == ("m2", "weights")
    assert found.blame[0].share > 0.9
    assert found.advice[0].extra_bytes == 16 * 16 * 3 - 4


@pytest.mark.parametrize("quantise", [statically, dynamically])
def test_the_advice_holds_when_it_is_followed(quantise):
    onnx.save(layers(gains=(0.5, 0.1, 4, 1))[0], "float.onnx")
    quantise()
    advice = diff("float.onnx", "coded.onnx", inputs={"h0": X}, blame=True).run.advice
    assert advice[0].names == ("dense2",)
    assert advice[0].before == pytest.approx(measured(), rel=0.05)
    for each in advice[:3]:
        quantise(each.names)
        assert each.after == pytest.approx(measured(), rel=0.15)


def test_a_range_that_is_too_narrow_is_clipping():
    onnx.save(layers()[0], "float.onnx")
    statically(calibration=X / 5)
    assert diff("float.onnx", "coded.onnx", inputs={"h0": X}, blame=True).run.blame[0].culprit == "clipping"


def test_overflow_comes_first_and_keeping_its_row_mends_it():
    body = "c = Cast<to={}>(x) h = MatMul(c, w) s = Mul(h, h) m = ReduceMean(s, last) r = Sqrt(m) y = Cast<to=1>(r)"
    ports = "float[4, 16] x", "float[4, 1] y"
    a, b = (
        model(body.format(to), *ports, w=t(noise(16, 16) * 30), last=[-1])
        for to, t in ((1, np.float32), (10, np.float16))
    )
    found = diff(a, b, blame=True).run
    assert (found.blame[0].culprit, found.advice[0].before) == ("overflow", np.inf)
    assert found.advice[-1].after < 0.01


def test_the_report_the_export_and_the_filter(mdiff):
    for name, built in zip(("float.onnx", "coded.onnx"), layers()):
        onnx.save(built, name)
    outcome = mdiff("float.onnx", "coded.onnx", "--blame", "--print", "--json", "all.json")
    assert "keep 1 of 4 layers as in A: error" in outcome.out
    assert 'nodes_to_exclude=["dense2"]' in outcome.out
    narrowed = load_export(mdiff("float.onnx", "coded.onnx", "--blame", "--filter", "blame:50%", "--json", "-").out)
    (comparison,) = narrowed["comparisons"]
    assert [comparison["rows"][entry["row"]]["a"][0]["name"] for entry in comparison["run"]["blame"]] == ["dense2"]
    assert "error: needs --run" in mdiff("float.onnx", "coded.onnx", "--filter", "error:40dB").err


def test_labels_are_blamed_by_the_scores_behind_them():
    pair = layers()
    for built in pair:
        built.graph.node.append(onnx.helper.make_node("ArgMax", ["h4"], ["label"], axis=1))
        built.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("label", onnx.TensorProto.INT64, [32, 1]))
    assert made(diff(*pair, blame=True).run.blame[0].row) == "m2"
