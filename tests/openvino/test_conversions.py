"""ONNX models against what OpenVINO made of them, by `convert_model` and by a plain `read_model`.

`python -m tests.openvino.test_conversions` converts them anew, where `openvino` is installed.
"""

import numpy as np
import pytest
from onnx import parser

import mdiff
from tests import FIXTURES

FOLDER = FIXTURES / "openvino"
BODY = "b (int64 i, bool c, float[n,4] v) => (bool d, float[n,4] w)"
LOOP = "(float[n,4] x) => (float[n,4] y) <bool t = {1}, int64 k = {3}> { y = Loop(k, t, x) <body = " + BODY + " %s> }"

# Each graph, and an edit that changes its results.
GRAPHS = {
    "counted": (
        LOOP % "<int64[1] axes = {1}> { d = Identity(c) s = ReduceSum(v, axes) h = Tanh(s) w = Add(v, h) }",
        ("Identity(c)", "Not(c)"),
    ),
    "tested": (
        LOOP % "<float most = {9}> { w = Add(v, v) s = ReduceSum<keepdims = 0>(w) d = Less(s, most) }",
        ("ReduceSum", "ReduceMax"),
    ),
    "quantised": (
        """(float[3,4] x) => (float[3,4] y)
        <float wide = {0.02}, int8 high = {90}, float fine = {0.003}, int8 low = {-128}, float[4] g = {1,2,3,4}> {
            p = QuantizeLinear(x, wide, high) q = DequantizeLinear(p, wide, high) r = Relu(q)
            s = QuantizeLinear(r, fine, low) t = DequantizeLinear(s, fine, low) y = LayerNormalization(t, g)
        }""",
        ("DequantizeLinear(s, fine, low)", "DequantizeLinear(s, wide, high)"),
    ),
}


def source(graph):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> g {graph}')


@pytest.mark.parametrize("route", ["converted", "imported"])
@pytest.mark.parametrize("name", GRAPHS)
def test_a_conversion_raises_no_alarm_unless_its_source_is_another(name, route):
    (graph, edit), converted = GRAPHS[name], FOLDER / f"{name}-{route}.xml"
    assert mdiff.diff(source(graph), converted).passes("unknown,hazard")
    assert not mdiff.diff(source(graph.replace(*edit)), converted).passes("unknown")


def record():
    from io import BytesIO

    import onnxruntime
    import openvino

    core, x = openvino.Core(), np.random.default_rng(0).standard_normal((3, 4), np.float32)
    for name, (graph, _) in GRAPHS.items():
        (wanted,) = onnxruntime.InferenceSession(data := source(graph).SerializeToString()).run(None, {"x": x})
        for route, model in (("converted", openvino.convert_model(BytesIO(data))), ("imported", core.read_model(data))):
            openvino.save_model(model, path := FOLDER / f"{name}-{route}.xml", compress_to_fp16=False)
            found = core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(x)[0]
            np.testing.assert_allclose(found, wanted, atol=1e-3)


if __name__ == "__main__":
    record()
