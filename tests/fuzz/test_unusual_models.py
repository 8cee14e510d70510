"""Models that open but make no sense, or ask for much, all the way to the reports."""

import numpy as np
import pytest
from onnx import parser
from onnx.helper import make_node

from mdiff.results.diff import Impact
from tests.fuzz.extremes import EXTREMES
from tests.fuzz.fuzzing import reported
from tests.onnx.models import described, floats, model_of

IMAGE = {"x": floats(1, 2, 4, 4)}


@pytest.mark.parametrize("name", EXTREMES)
def test_a_file_that_asks_for_much_is_never_called_equal_unread(name):
    comparison = reported(*(EXTREMES[name](number).SerializeToString() for number in (2, 3)))
    assert comparison.differs or comparison.unchecked


def then_relu(op, *inputs, constants=(), **attrs):
    """The file states the shape of the result, whether or not the op can give it."""
    nodes = [make_node(op, inputs, ["h"], **attrs), make_node("Relu", ["h"], ["y"])]
    model = model_of(nodes, IMAGE, constants, opset=21)
    model.graph.output[0].CopyFrom(described("y", IMAGE["x"]))
    return model.SerializeToString()


def quantised(scale):
    return then_relu("QuantizeLinear", "x", "s", constants={"s": np.float32(scale)})


ODD = {
    "an op of no known shape": then_relu("Mystery", "x", domain="local"),
    "no required attribute": then_relu("Cast", "x"),
    "no such type": then_relu("Cast", "x", to=99),
    "an attribute of another type": then_relu("Softmax", "x", axis=0.5),
    "an operand too few": then_relu("Where", "x"),
    "an operand too many": then_relu("Mod", "x", "x", "x"),
    "a stride of zero": then_relu("MaxPool", "x", kernel_shape=[1, 1], strides=[0, 0]),
    "a window past the image": then_relu("Conv", "x", "w", constants={"w": floats(2, 2, 9, 9)}),
    "weights of text": then_relu("Conv", "x", "w", constants={"w": np.full((4, 2, 1, 1), "text", object)}),
    "a complex factor": then_relu("Mul", "x", "w", constants={"w": np.complex64(1j)}),
    "a result that is no tensor": then_relu("SplitToSequence", "w", constants={"w": floats(3)}),
    "no channels": then_relu("MatMul", "x", "w", constants={"w": floats(4, 0)}),
    "a negative size": then_relu("Pad", "x", "p", constants={"p": [0, 0, -9, 0, 0, 0, 0, 0]}),
    "a scale that is no number": quantised(np.nan),
    "a complex zero point": then_relu("DequantizeLinear", "x", "s", "z", constants={"s": floats(1), "z": np.array(1j)}),
    "an infinite size": then_relu("Resize", "x", "", "s", constants={"s": np.float32([1, 1, np.inf, 2])}),
    "a norm of a vector": then_relu("InstanceNormalization", "w", "w", "w", constants={"w": floats(3)}),
    "a softmax of nothing": then_relu("Softmax"),
    "more parts than results": then_relu("Split", "w", constants={"w": floats(6)}, num_outputs=3),
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_op_equals_itself_and_no_sound_one(name):
    odd, sound = ODD[name], then_relu("Neg", "x")
    assert not reported(odd, odd).differs
    for pair in ((odd, sound), (sound, odd)):
        assert max(row.impact for row in reported(*pair).rows) >= Impact.UNKNOWN


def test_a_setting_that_only_changes_rounding_is_a_change_of_precision():
    norms = (then_relu("LayerNormalization", "x", "w", constants={"w": np.ones(4, "f")}, stash_type=n) for n in (1, 16))
    changes = [(change.field, change.impact) for row in reported(*norms).rows for change in row.changes]
    assert changes == [("stash_type", Impact.PRECISION)]


def parsed(graph):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21, "local" : 1]> g {graph}').SerializeToString()


PAIRS = {
    "a norm of unknown shape": (
        "(float[2,3] x) => (float y) <float[3] w = {{1,2,3}}> {{ h = local.Op(x) y = LayerNormalization{}(h, w) }}",
        ("", "<epsilon=0.5>"),
    ),
    "a norm without spatial axes": (
        "(float[3] x) => (float[3] y) <float[3] w = {{1,2,3}}> {{ y = InstanceNormalization{}(x, w, w) }}",
        ("", "<epsilon=0.5>"),
    ),
    "a batch norm of a vector": (
        "(float[3] x) => (float[3] y) <float[1] w = {{2}}> {{ y = BatchNormalization{}(x, w, w, w, w) }}",
        ("", "<epsilon=0.5>"),
    ),
    "a recurrent bias that is a vector": (
        "(float[2,1,1] x) => (float y) <float[1,1,1] w = {{2}}, float[{}] b = {{1,2}}> {{ y = RNN(x, w, w, b) }}",
        ("1,2", "2"),
    ),
    "a scale that is no vector": (
        "(float[2] x) => (float y) <float{} s = {{2}}> {{ y = Resize(x, , s) }}",
        ("[1]", ""),
    ),
    "past keys that are a scalar": (
        "(float[1,1,3,2] x, float[1,1,1,2] p) => (float y) <float k = {{1}}> {{ y = Attention(x, x, x, , {}, p) }}",
        ("p", "k"),
    ),
    "a cast to complex numbers": (
        "(float[3] x) => (float y) {{ h = {}(x) y = Cast<to=14>(h) }}",
        ("Identity", "Sin"),
    ),
    "a cast to no type": ("(float[3] x) => (float[3] y) {{ h = Cast<to={}>(x) y = Cast<to=1>(h) }}", (6, 0)),
    "a scale that is a truth value": (
        "(float[3] x) => (int16[3] y) <int16 z = {{0}}, {}> {{ h = Sin(x) y = QuantizeLinear<axis=0>(h, s, z) }}",
        ("float s = {0.5}", "bool[3] s = {1,1,0}"),
    ),
    "codes that are truth values": (
        "(float[3] x) => (uint8[3] y) <float s = {{1}}, {} z = {{1}}> {{ y = QuantizeLinear(x, s, z) }}",
        ("uint8", "bool"),
    ),
    "attention without channels": (
        "(float[1,1,3,{}] x) => (float y) {{ y = Attention(x, x, x) }}",
        (2, 0),
    ),
    "codes of no type": (
        "(undefined[3] x) => (float[3] y) <float s = {{{}}}> {{ h = DequantizeLinear(x, s) y = Sin(h) }}",
        (1, 2),
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_difference_in_an_odd_model_is_reported(name):
    graph, settings = PAIRS[name]
    assert reported(*(parsed(graph.format(setting)) for setting in settings)).differs


def test_a_signalling_nan_in_a_weight_gives_no_warning():
    weights = np.ones((4, 9), np.float32), np.full((4, 9), 0x7F800001, np.uint32).view(np.float32)
    assert reported(*(then_relu("MatMul", "x", "w", constants={"w": w}) for w in weights)).differs


def test_a_malformed_clip_on_one_side_is_reported():
    graph = "(float[3] x) => (float[3] y) {{ h = Sin(x) c = {} y = Cos(c) }}"
    assert reported(*(parsed(graph.format(op)) for op in ("Identity(h)", "Clip(h, h, h)"))).differs


def test_two_bodies_that_read_one_tensor_are_tried_together():
    def loop(result, start, op):
        body = f"b (int64 i, bool c, float[3] v) => (bool d, float[3] w) {{ d = Identity(c) w = {op}(v, outer) }}"
        return f'{result} = Loop(trips, "", {start}) <body = {body}>'

    signature = "(float[3] x) => (float[3] y) <int64 trips = {1}>"
    looped = parsed(f"{signature} {{ outer = Sin(x) {loop('h', 'x', 'Add')} {loop('y', 'h', 'Mul')} }}")
    assert reported(looped, parsed(f"{signature} {{ outer = Sin(x) h = Add(x, outer) y = Div(h, outer) }}")).differs
