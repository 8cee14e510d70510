"""Conversion bugs that people have reported, each beside a harmless twin."""

import numpy as np
import pytest

from mdiff.results.diff import Impact, Status
from tests.engine.models import alarms, assert_quiet, diff, hazards, model, ops, sentence, the_alarm, weight

IMAGE = "float[1, 4, 6, 6] x"
HALF = {"x": "float16[2, 8] x", "y": "float16 y"}
GAMMA, BETA = weight(8) + 2, weight(8, seed=1)
KERNEL = weight(4, 4, 3, 3)
RMS = "s = Mul(x, x); m = ReduceMean(s, last); e = Add(m, eps); r = Sqrt(e); y = Div(x, r)"


@pytest.mark.parametrize("body", [RMS, "e = Add(x, eps); y = Log(e)", "e = Max(x, eps); y = Log(e)"])
def test_half_precision_turns_an_epsilon_into_zero(body):
    def convert(eps):
        return diff(model(body, eps=eps, last=[-1]), model(body, **HALF, eps=np.float16(eps), last=[-1]))

    assert convert(1e-12).impact == Impact.PRECISION
    [hazard] = hazards(convert(1e-12))
    assert "1e-12 is too small for float16 and became 0" in hazard
    assert_quiet(convert(1e-3))


def test_the_add_of_an_epsilon_is_dropped():
    guarded, bare = "a = Abs(x); e = Add(a, eps); y = Log(e)", model("a = Abs(x); y = Log(a)")
    row = the_alarm(diff(model(guarded, eps=1e-12), bare))
    assert (row.status, ops(row)) == (Status.REMOVED, (["Add"], []))
    assert_quiet(diff(model(guarded, eps=0.0), bare))


def test_the_add_of_an_epsilon_is_dropped_inside_a_norm():
    bare = model(RMS.replace("e = Add(m, eps); r = Sqrt(e)", "r = Sqrt(m)"), last=[-1])
    assert sentence(diff(model(RMS, eps=1e-12, last=[-1]), bare)) == "epsilon is 1e-12 in A and missing in B"
    assert_quiet(diff(model(RMS, eps=0.0, last=[-1]), bare))


def test_a_fusion_replaces_epsilon_with_a_preset():
    given = {"x": "float[1, 2, 8] x, float[1, 2, 8] z", "g": GAMMA, "b": BETA}
    source = model("s = Add(x, z); y = LayerNormalization <epsilon = 1e-5> (s, g, b)", **given)
    fused = "y = com.microsoft.SkipLayerNormalization <epsilon = {}> (x, z, g, b)"
    assert sentence(diff(source, model(fused.format(1e-12), **given))) == "epsilon is 1e-05 in A and 1e-12 in B"
    assert_quiet(diff(source, model(fused.format(1e-5), **given)))


@pytest.mark.parametrize(
    "converted",
    [
        "h = Cast <to = 10> (x); m = Cast <to = 10> (mask); s = Add(h, m); y = Softmax(s)",
        "s = Add(x, mask); h = Cast <to = 10> (s); y = Softmax(h)",
    ],
    ids=["stored", "at run time"],
)
def test_a_mask_overflows_in_half_precision(converted):
    def convert(fill):
        mask = np.triu(np.full((2, 8), fill), 1)
        return diff(model("s = Add(x, mask); y = Softmax(s)", mask=mask), model(converted, y="float16 y", mask=mask))

    assert convert(-1e9).impact == Impact.PRECISION
    [hazard] = hazards(convert(-1e9))
    assert "float16" in hazard
    assert_quiet(convert(-1e3))


def test_constants_are_clamped():
    def convert(values):
        half = values.clip(-1e4, 1e4).astype(np.float16)
        return diff(model("y = MatMul(x, w)", w=values), model("y = MatMul(x, w)", **HALF, w=half))

    large = weight(8, 8)
    large[0, :3] = 2e4, 3e4, -5e4
    assert sentence(convert(large)) == "3 values of weight were clamped at 10000, not rounded"
    assert_quiet(convert(weight(8, 8) * 1e3))


TANH_GELU = """c = Pow(x, three); k = Mul(c, small); s = Add(x, k); u = Mul(s, root); t = Tanh(u); p = Add(t, one);
    q = Mul(x, p); y = Mul(q, half)"""
GELU_CONSTANTS = {"three": 3.0, "small": 0.044715, "root": 0.7978845608, "one": 1.0, "half": 0.5}


@pytest.mark.parametrize("body", [TANH_GELU, 'y = Gelu <approximate = "tanh"> (x)'])
def test_tanh_gelu_becomes_exact(body):
    source = model(body, **GELU_CONSTANTS)
    assert sentence(diff(source, model("y = Gelu(x)"))) == "mode is tanh in A and exact in B"
    assert_quiet(diff(source, model("y = com.microsoft.FastGelu(x)")))


def test_symmetric_padding_becomes_reflect():
    def pad(mode):
        return model(f'y = Pad <mode = "{mode}"> (x, pads)', pads=[0, 1, 0, 0])

    symmetric = model("e = Slice(x, zero, one, one); y = Concat <axis = 1> (e, x)", zero=[0], one=[1])
    assert diff(symmetric, pad("reflect")).impact == Impact.BEHAVIOR
    assert sentence(diff(pad("edge"), pad("reflect"))) == "mode is edge in A and reflect in B"
    assert_quiet(diff(symmetric, pad("edge")))  # at a width of one they are the same


def test_resize_loses_align_corners():
    def resize(mode):
        body = f'y = Resize <mode = "linear", coordinate_transformation_mode = "{mode}"> (x, , scales)'
        return model(body, x=IMAGE, scales=[1.0, 1, 2, 2])

    found = sentence(diff(resize("align_corners"), resize("half_pixel")))
    assert found == "coordinate_transformation_mode is align_corners in A and half_pixel in B"
    assert_quiet(diff(resize("pytorch_half_pixel"), resize("half_pixel")))


PADS = [0, 0, 1, 1, 0, 0, 1, 1]


def test_a_pad_is_folded_into_an_average_pool():
    source = model("p = Pad(x, pads); y = AveragePool <kernel_shape = [3, 3]> (p)", x=IMAGE, pads=PADS)
    folded = "y = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1] {}> (x)"
    assert sentence(diff(source, model(folded.format(""), x=IMAGE))) == "count_include_pad is 1 in A and 0 in B"
    assert_quiet(diff(source, model(folded.format(", count_include_pad = 1"), x=IMAGE)))


def test_zero_padding_is_folded_into_a_max_pool():
    def fold(before):
        source = f"a = {before}(x); p = Pad(a, pads); y = MaxPool <kernel_shape = [3, 3]> (p)"
        folded = f"a = {before}(x); y = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (a)"
        return diff(model(source, x=IMAGE, pads=PADS), model(folded, x=IMAGE))

    assert sentence(fold("Tanh")) == "padding is zeros in A and -inf in B"
    assert_quiet(fold("Relu"))


def test_height_and_width_are_swapped_on_one_branch():
    def branch(there, back):
        body = f"t = Transpose <perm = {there}> (x); r = Relu(t); u = Transpose <perm = {back}> (r); y = Add(x, u)"
        return diff(model("r = Relu(x); y = Add(x, r)", x=IMAGE), model(body, x=IMAGE))

    assert ops(the_alarm(branch([0, 2, 3, 1], [0, 3, 2, 1]))) == ([], ["Transpose"])
    assert_quiet(branch([0, 2, 3, 1], [0, 3, 1, 2]))


def test_an_old_softmax_is_read_by_new_rules():
    def upgrade(axis):
        return diff(*(model(f"y = Softmax <axis = {axis}> (x)", x=IMAGE, opset=opset) for opset in (11, 13)))

    assert ops(the_alarm(upgrade(1))) == (["Softmax"], ["Softmax"])
    assert_quiet(upgrade(3))


def test_a_conv_gets_a_wrongly_shaped_bias():
    def conv(bias):
        return model("y = Conv(x, w, b)", x=IMAGE, w=KERNEL, b=bias)

    assert sentence(diff(conv(weight(4)), conv(weight(4)[None]))) == "bias.shape is [4] in A and [1, 4] in B"
    assert sentence(diff(conv(weight(4)), conv(weight(6)))) == "bias.shape is [4] in A and [6] in B"
    assert_quiet(
        diff(conv(weight(4)), model("c = Conv(x, w); y = Add(c, b)", x=IMAGE, w=KERNEL, b=weight(4)[:, None, None]))
    )


def test_transposes_surround_every_conv():
    given = {"x": IMAGE, "v": KERNEL, "w": weight(4, 4, 3, 3, seed=1)}
    source = model("c = Conv(x, v); r = Relu(c); y = Conv(r, w)", **given)
    slow = """c = Conv(x, v); t = Transpose <perm = [0, 2, 3, 1]> (c); r = Relu(t);
        u = Transpose <perm = [0, 3, 1, 2]> (r); y = Conv(u, w)"""
    result = diff(source, model(slow, **given))
    assert [ops(row) for row in result.rows if row.status == Status.SAME] == [
        ([op], [op]) for op in ("Conv", "Relu", "Conv")
    ]
    assert [(row.impact, ops(row)) for row in result.rows if row.status == Status.ADDED] == [
        (Impact.LAYOUT, ([], ["Transpose"]))
    ] * 2
    assert not diff(source, source).differs


def test_outputs_swap_names_or_order():
    def heads(first, second, order):
        outputs = ", ".join(f"float {name}" for name in order)
        return model(
            f"{first} = MatMul(x, v); {second} = MatMul(x, w)", y=outputs, v=weight(8, 4), w=weight(8, 4, seed=1)
        )

    def flagged(other):
        result = diff(heads("boxes", "scores", ("boxes", "scores")), other)
        assert alarms(result) == []
        return [change.field for change in result.interface if change.impact == Impact.BEHAVIOR]

    assert flagged(heads("scores", "boxes", ("scores", "boxes"))) == ["output.boxes.name", "output.scores.name"]
    assert flagged(heads("boxes", "scores", ("scores", "boxes"))) == ["output order"]
    assert flagged(heads("out0", "out1", ("out0", "out1"))) == []


def test_inputs_swap_names():
    def towers(first, second):
        body = f"p = MatMul({first}, v); q = MatMul({second}, w); y = Sub(p, q)"
        return model(body, x=f"float[2, 8] {first}, float[2, 8] {second}", v=weight(8, 4), w=weight(8, 4, seed=1))

    result = diff(towers("left", "right"), towers("right", "left"))
    assert (result.impact, alarms(result)) == (Impact.BEHAVIOR, [])
    assert_quiet(diff(towers("left", "right"), towers("in0", "in1")))


def test_an_output_has_another_shape():
    source = model("c = Conv(x, w); y = Sigmoid(c)", x=IMAGE, w=KERNEL)
    result = diff(source, model("c = Conv(x, w); s = Sigmoid(c); y = ReduceMax(s, one)", x=IMAGE, w=KERNEL, one=[1]))
    assert [change.text for change in result.interface] == ["output y is [1, 4, 4, 4] in A and [1, 1, 4, 4] in B"]
    assert ops(the_alarm(result)) == ([], ["ReduceMax"])
    assert_quiet(diff(source, model("c = Conv(x, w); s = Sigmoid(c); y = Flatten(s)", x=IMAGE, w=KERNEL)))


def test_a_metadata_key_is_lost():
    def tagged(**metadata):
        return model("y = Relu(x)", metadata=metadata)

    result = diff(tagged(vocab="500", rate="16k"), tagged(rate="8k", tool="x"))
    assert [(c.field, c.a, c.b) for c in result.interface] == [
        ("metadata.rate", "16k", "8k"),
        ("metadata.tool", None, "x"),
        ("metadata.vocab", "500", None),
    ]
    assert hazards(result) == ["the metadata key vocab was lost"]
    assert_quiet(diff(tagged(vocab="500"), tagged(vocab="500", tool="x")))


def test_boxes_and_scores_share_a_scale():
    def quantise(box_scale):
        body = """s = Sigmoid(x); q = QuantizeLinear(x, wide); b = DequantizeLinear(q, wide);
            c = Concat <axis = 1> (b, s); r = QuantizeLinear(c, wide); y = DequantizeLinear(r, wide)"""
        return diff(model("s = Sigmoid(x); y = Concat <axis = 1> (x, s)"), model(body, wide=box_scale))

    assert hazards(quantise(2.5)) == ["inputs with ranges of 1 and 638 share one uint8 scale"]
    assert "uint8, scale 2.5, zero point 0, range 0 to 637.5" in quantise(2.5).rows[-1].changes[0].text
    assert_quiet(quantise(0.01))


def test_a_batch_norm_is_folded():
    gamma, beta, mean, variance = weight(4) + 2, weight(4, seed=1), weight(4, seed=2), abs(weight(4, seed=3)) + 0.1
    source = model(
        "c = Conv(x, w); y = BatchNormalization(c, g, b, m, v)", x=IMAGE, w=KERNEL, g=gamma, b=beta, m=mean, v=variance
    )

    def fold(epsilon):
        scale = gamma / np.sqrt(variance + epsilon)
        return diff(
            source, model("y = Conv(x, w, b)", x=IMAGE, w=KERNEL * scale[:, None, None, None], b=beta - mean * scale)
        )

    [row] = fold(1e-5).rows
    assert (row.status, ops(row)) == (Status.REWRITTEN, (["Conv", "BatchNormalization"], ["Conv"]))
    assert_quiet(fold(1e-5))
    assert the_alarm(fold(1e-3)).changes[0].field == "weight"
