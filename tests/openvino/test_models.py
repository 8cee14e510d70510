"""Whole models: real converter output, compression, dynamic shapes and state."""

import numpy as np
import pytest
from onnx.helper import make_node

import mdiff
from mdiff.graph import Stored
from mdiff.readers import read
from mdiff.results.diff import Impact
from tests import FIXTURES
from tests.onnx.models import model_of
from tests.openvino.cases import NUMPY, x
from tests.openvino.models import Net, element, run

UNET = FIXTURES / "unet"
WEIGHT = x(6, 32) / 6


@pytest.mark.parametrize("name", ["openvino.xml", "openvino.bin"])
def test_a_conversion_equals_its_source_by_either_file(name):
    result = mdiff.diff(UNET / "source.onnx", UNET / name, inputs=UNET / "input.npz")
    assert result.impact == Impact.PRECISION
    assert result.passes("behavior")


def test_layers_are_module_paths_and_weights_stay_on_disk():
    graph = read(UNET / "openvino.xml").main
    scopes = {node.scope for node in graph.nodes if node.op == "Convolution"}
    assert scopes - {""} and not any("aten" in scope or "__module" in scope for scope in scopes)
    assert {type(tensor) for name, tensor in graph.constants.items() if "#" not in name} == {Stored}


def source():
    return model_of([make_node("MatMul", ["x", "w"], ["y"])], {"x": x(1, 32)}, {"w": WEIGHT.T})


def linear(net, weight, data=None):
    data = data or net.parameter((1, 32), name="x")
    return net.op("MatMul", data, weight, like=("f32", (1, 6)), name="y", transpose_a=False, transpose_b=True)


def compressed(folder, bits, group, shift=0):
    """As NNCF writes it: codes, a zero point and a half-precision scale for each group."""
    blocks = WEIGHT.reshape(6, -1, group)
    scale = (np.ptp(blocks, axis=2, keepdims=True) / (2**bits - 1)).astype(np.float16)
    zero = np.round(-blocks.min(axis=2, keepdims=True) / scale)
    net = Net()

    def widened(values):
        codes = values.clip(0, 2**bits - 1).astype(np.uint8).ravel()
        data = codes if bits == 8 else codes[::2] | codes[1::2] << 4
        return net.convert(net.packed(data.tobytes(), f"u{bits}", values.shape), "f16")

    centred = net.op("Subtract", widened(np.round(blocks / scale) + zero), widened(zero + shift), **NUMPY)
    real = net.op("Multiply", centred, net.constant(scale), **NUMPY)
    flat = net.op("Reshape", real, net.constant([6, 32]), like=("f16", (6, 32)), special_zero=False)
    net.result(linear(net, net.convert(flat)))
    return net.save(folder)


@pytest.mark.parametrize(("bits", "group"), [(8, 32), (4, 8)])
def test_compressed_weights_are_precision_and_a_wrong_zero_point_is_not(bits, group, tmp_path):
    assert mdiff.diff(source(), compressed(tmp_path, bits, group)).impact == Impact.PRECISION
    assert mdiff.diff(source(), compressed(tmp_path, bits, group, shift=2)).impact == Impact.BEHAVIOR


@pytest.mark.parametrize(("stretch", "impact"), [(1, Impact.PRECISION), (2, Impact.BEHAVIOR)])
def test_fake_quantize_is_precision_unless_it_maps_to_another_range(stretch, impact, tmp_path):
    net = Net()
    limits = [net.constant(limit, "float32") for limit in (-12.8, 12.7, -12.8 * stretch, 12.7 * stretch)]
    rounded = net.op("FakeQuantize", net.parameter((1, 32), name="x"), *limits, levels=256, **NUMPY)
    net.result(linear(net, net.constant(WEIGHT), rounded))
    assert mdiff.diff(source(), net.save(tmp_path)).impact == impact


def test_a_gru_whose_biases_were_summed_is_the_same(tmp_path):
    w, r, b = x(1, 6, 3), x(1, 6, 2), x(1, 12)
    gru = make_node("GRU", ["x", "w", "r", "b"], ["", "y"], hidden_size=2, linear_before_reset=1)
    onnx = model_of([gru], {"x": x(1, 1, 3)}, {"w": w, "r": r, "b": b})

    def converted(last):
        net, bias = Net(), np.concatenate([b[0, :4] + b[0, 6:10], *last])
        inputs = [net.parameter((1, 3), name="x"), *map(net.constant, (np.zeros((1, 2), "f"), w[0], r[0], bias))]
        net.result(net.op("GRUCell", *inputs, like=("f32", (1, 2)), opset=3, hidden_size=2, linear_before_reset=True))
        return net.save(tmp_path)

    assert mdiff.diff(onnx, converted([b[0, 4:6], b[0, 10:]])).passes("behavior")
    assert mdiff.diff(onnx, converted([b[0, 10:], b[0, 4:6]])).impact == Impact.BEHAVIOR


@pytest.mark.parametrize(
    ("shape", "read_as", "allowed"),
    [(("?", 3), (None, 3), ""), (("1..8", "?", 3), (None, None, 3), "1..8 × 0.. × 3"), (("...",), None, "")],
)
def test_dynamic_shapes(shape, read_as, allowed, tmp_path):
    net = Net()
    net.result(net.op("ReLU", net.parameter(shape)))
    (port,) = read(net.save(tmp_path)).main.inputs
    assert (port.value.shape, port.allowed) == (read_as, allowed)


def test_narrower_limits_are_a_hazard_and_wider_ones_are_not(tmp_path):
    def limited(span):
        net = Net()
        net.result(net.op("ReLU", net.parameter((span, 3))))
        return net.save(tmp_path, span.replace("..", "-"))

    for a, b, hazards in (("2..8", "1..9", 0), ("2..8", "1..", 0), ("2..8", "2..7", 1), ("2..", "1..9", 1)):
        assert sum(bool(change.hazard) for change in mdiff.diff(limited(a), limited(b)).interface) == hazards


def stateful(start=0.0, update="Add"):
    net = Net()
    data = net.parameter((2,), name="x")
    first = net.op("Broadcast", net.constant(start, "float32"), net.constant([2]), like=("f32", (2,)), mode="numpy")
    state = net.op("ReadValue", first, opset=6, variable_id="Total", variable_type="f32", variable_shape=2)
    net.op("Assign", net.op(update, state, data, **NUMPY), opset=6, variable_id="Total")
    net.result(net.op("ReLU", state, name="y"))
    element(element(element(net.root, "rt_info"), "model_info"), "labels", value="cat dog")
    return net


def test_state_is_one_more_input_and_output(tmp_path):
    model = read(path := stateful().save(tmp_path))
    assert [port.name for port in model.main.inputs + model.main.outputs] == ["x", "Total", "y", "Total (updated)"]
    assert [values.tolist() for values in run(path, np.float32([[1, 2], [-3, 5]]))] == [[0, 5], [-2, 7]]
    assert model.metadata == {"model_info.labels": "cat dog"}


@pytest.mark.parametrize("change", [{"start": 1.0}, {"update": "Multiply"}])
def test_what_a_state_starts_as_and_becomes_is_compared(change, tmp_path):
    assert mdiff.diff(stateful().save(tmp_path), stateful(**change).save(tmp_path, "other")).impact == Impact.BEHAVIOR


def test_the_layers_that_decompress_a_weight_are_in_the_row_that_uses_it(tmp_path):
    (row,) = mdiff.diff(source(), compressed(tmp_path, 4, 8)).rows
    assert {node.op for node in row.b} >= {"Subtract", "MatMul"}


@pytest.mark.parametrize(
    ("ours", "theirs", "passes"),
    [("[UNK]", "[unk]", False), (" ", "", False), ("a,b", "a, b", False), ("##", "##", True), ("1e-5", "1e-05", True)],
)
def test_the_text_of_an_extension_counts_to_the_letter(tmp_path, ours, theirs, passes):
    def tokenizer(stem, token):
        net = Net()
        net.result(wire := net.op("BPETokenizer", net.parameter((4,), "i32", "text"), name="bpe", unk_token=token))
        wire.layer.set("version", "extension")
        return net.save(tmp_path, stem)

    assert mdiff.diff(tokenizer("a", ours), tokenizer("b", theirs)).passes() == passes
