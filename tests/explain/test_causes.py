"""Each mistake is one cause, in words that name it. Beside each story stands a near miss that must not get it."""

import numpy as np
import onnx
import pytest

from mdiff.diffing.graphs import AlignedGraphs
from mdiff.reports.plain import render
from mdiff.reports.report import compose
from mdiff.results.causes import causes_of
from mdiff.results.diff import Diff
from tests.engine.models import assert_quiet, diff, load, model, weight

IMAGE = "float[1, 3, 6, 6] x"
W, VARIANCE = weight(4, 3, 3, 3), np.array([1e-3, 0.02, 0.5, 2], np.float32)
NORM = {"g": weight(4), "b": weight(4, seed=1), "m": weight(4, seed=2), "v": VARIANCE}
WITH_NORM = model("c = Conv(x, w); y = BatchNormalization(c, g, b, m, v)", IMAGE, w=W, **NORM)


def the_cause(a, b):
    found = diff(a, b)
    [cause] = causes_of(found.rows, found.interface)
    return cause


def report(a, b):
    found = diff(a, b)
    return render(compose(Diff([found.a, found.b], [found])))


def folded(epsilon, off=1):
    scale = NORM["g"] / np.sqrt(VARIANCE + epsilon) * off
    return model("y = Conv(x, w, b)", IMAGE, w=W * scale[:, None, None, None], b=NORM["b"] - NORM["m"] * scale)


def layers(*weights, x="float[2, 16] x"):
    names = ["x", *(f"t{i}" for i in range(len(weights) - 1)), "y"]
    body = (f"h{i} = MatMul({names[i]}, w{i}); {names[i + 1]} = Tanh(h{i})" for i in range(len(weights)))
    return model(";".join(body), x, **{f"w{i}": each for i, each in enumerate(weights)})


def test_a_batch_norm_that_was_folded_with_another_epsilon():
    assert "epsilon 1e-05 in A, but was folded into the weights with about 0.001 in B" in report(
        WITH_NORM, folded(1e-3)
    )
    assert "with about 0.001 in A" in the_cause(folded(1e-3), WITH_NORM).text
    assert "epsilon" not in report(WITH_NORM, folded(1e-5, np.array([1, 2, 0.5, 3])))


def test_a_story_hides_no_other_fault_of_its_layer():
    target = folded(1e-3)
    target.graph.node[0].attribute.append(onnx.helper.make_attribute("dilations", [2, 2]))
    text = report(WITH_NORM, target)
    assert "about 0.001 in B" in text and "also: dilations is [1, 1] in A and [2, 2] in B" in text


def test_a_batch_norm_in_training_mode():
    training = model("c = Conv(x, w); y, p, q = BatchNormalization<training_mode=1>(c, g, b, m, v)", IMAGE, w=W, **NORM)
    own = model("c = Conv(x, w); y = InstanceNormalization(c, g, b)", IMAGE, w=W, **NORM)
    assert "eval()" in the_cause(WITH_NORM, training).remedy
    assert "eval()" in the_cause(own, WITH_NORM).remedy
    assert not the_cause(model("y = Conv(x, w)", IMAGE, w=W), own).remedy


@pytest.mark.parametrize("scale", [np.float32(3), weight(4, 1, 1) ** 2 + 0.5])
def test_a_scale_that_was_folded_into_a_layer_with_a_second_reader(scale):
    def fused(factor):
        return model("c = Conv(x, w); y = Sin(c); z = Tanh(c)", IMAGE, "float y, float z", w=W * factor[..., None])

    apart = model("c = Conv(x, w); s = Mul(c, k); y = Sin(s); z = Tanh(c)", IMAGE, "float y, float z", w=W, k=scale)
    assert "so it also scales what Tanh z reads" in the_cause(apart, fused(scale)).text
    assert "folded" not in report(apart, fused(scale * 2))


def test_a_saturated_bias():
    def quantised(codes):
        body = "b = DequantizeLinear(q, s); y = Conv(x, w, b)"
        return model(body, IMAGE, w=W, q=np.array(codes, np.int32), s=1e-9)

    source = model("y = Conv(x, w, b)", IMAGE, w=W, b=[0.5, 9.0, 1.0, -1.0])
    assert "saturates in B, in 1 channel" in the_cause(source, quantised([5e8, 2**31 - 1, 1e9, -1e9])).text
    assert "saturates" not in report(source, quantised([5e8, 2e9, 1e9, -1e9]))


def test_a_dequantisation_with_another_scale():
    def net(scale):
        return model("q = QuantizeLinear(x, s); d = DequantizeLinear(q, t); y = Sin(d)", s=0.25, t=scale)

    assert "with scale 0.25 but dequantised with scale 0.5 in B" in the_cause(model("y = Sin(x)"), net(0.5)).text


def test_ranges_that_were_calibrated_on_other_data():
    def quantised(first, second):
        body = "q = QuantizeLinear(x, s); d = DequantizeLinear(q, s); c = Conv(d, w)"
        body += "; r = QuantizeLinear(c, t); y = DequantizeLinear(r, t)"
        return model(body, IMAGE, w=W, s=first, t=second)

    text = report(quantised(1 / 255, 0.02), quantised(1.0, 5.0))
    assert "calibrated on data from 0 to 1 in A and from 0 to 255 in B" in text
    assert text.count("hazard: ") == 1
    assert "calibrated" not in report(quantised(1 / 255, 0.02), quantised(1 / 255, 5.0))


def test_a_fine_tune_and_another_training_run():
    base = [weight(16, 16, seed=seed) for seed in range(4)]
    tuned = [base[0], *(each + 0.05 * weight(16, 16, seed=9) for each in base[1:])]
    cause = the_cause(layers(*base), layers(*tuned))
    assert cause.text.startswith("3 of the 4 layers") and "fine-tune" in cause.text
    assert "unrelated" in the_cause(layers(*base), layers(*(weight(16, 16, seed=s) for s in range(5, 9)))).text
    assert not the_cause(layers(*base), layers(*base[:3], tuned[3])).remedy


def test_another_input_size_is_the_cause_of_what_it_resizes_and_of_nothing_else():
    def sized(size, last="Tanh"):
        body = f"c = Conv(x, w); p = Add(c, t); f = Flatten(p); h = MatMul(f, v); y = {last}(h)"
        inner = size - 2
        return model(body, f"float[1, 3, {size}, {size}] x", w=W, t=weight(inner, inner), v=weight(4 * inner**2, 5))

    assert the_cause(sized(6), sized(8)).text == "input x is [1, 3, 6, 6] in A and [1, 3, 8, 8] in B"
    assert the_cause(*(model("y = Sin(x)", f"float[{n}] x") for n in (2, 3))).text.startswith("input x is [2] in A")
    assert len(causes_of(diff(sized(6), sized(8, "Sigmoid")).rows)) == 2


def test_a_softmax_over_the_wrong_axis_in_attention_that_is_split_into_heads():
    ports = "float[2, 5, 4] q, float[2, 4, 5] k, float[2, 5, 4] v"
    whole = model("s = MatMul(q, k); p = Softmax<axis=-1>(s); y = MatMul(p, v)", ports)
    split = [f"{name}0, {name}1 = Split<num_outputs=2>({name})" for name in "qkv"]
    split += (f"s{i} = MatMul(q{i}, k{i}); p{i} = Softmax<axis=1>(s{i}); o{i} = MatMul(p{i}, v{i})" for i in (0, 1))
    cause = the_cause(whole, model(";".join([*split, "y = Concat<axis=0>(o0, o1)"]), ports))
    assert "Softmax runs over another axis than that of the keys in B" in cause.text


def test_steps_that_go_together_are_one_cause_and_those_apart_are_two():
    plain = model("h = MatMul(x, w); y = MatMul(h, v)", w=weight(8, 8), v=weight(8, 4))
    body = "h = MatMul(x, w); e = Equal(h, k); g = Where(e, z, h); y = MatMul(g, v)"
    assert (
        the_cause(model(body, w=weight(8, 8), v=weight(8, 4), k=3.0, z=0.0), plain).text
        == "only in A: Where(Equal(x, 3), 0, x)"
    )
    apart = model("r = Relu(x); h = MatMul(r, w); g = Tanh(h); y = MatMul(g, v)", w=weight(8, 8), v=weight(8, 4))
    assert len(causes_of(diff(apart, plain).rows)) == 2
    before, after = (
        f"{body}; y = MatMul(g, v)" for body in ("r = Relu(x); g = MatMul(r, w)", "h = MatMul(x, w); g = Relu(h)")
    )
    assert the_cause(*(model(body, w=weight(8, 8), v=weight(8, 4)) for body in (before, after))).text.startswith(
        "Relu has moved"
    )


CUBE = "float[1, 8, 4, 4] x"
MIX = {
    "w": weight(3, 2, 3, 3),
    "grouped": weight(4, 2, 3, 3),
    "pads": [0, 0, 1, 1] * 2,
    "flat": [1, 2, 8, 8],
    "blocks": [1, 2, 2, 2, 4, 4],
}


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        (
            'd = DepthToSpace<blocksize=2, mode="CRD">(x); y = Conv(d, w)',
            "d = DepthToSpace<blocksize=2>(x); y = Conv(d, w)",
            "as CRD in A and as DCR in B",
        ),
        (
            "r = Reshape(x, blocks); t = Transpose<perm=[0,1,4,2,5,3]>(r); d = Reshape(t, flat); y = Conv(d, w)",
            "d = DepthToSpace<blocksize=2>(x); y = Conv(d, w)",
            "as CRD in A and as DCR in B",
        ),
        (
            "s = Sin(x); c = Cos(x); y = MatMul(s, c)",
            "s = Sin(x); c = Cos(x); t = Transpose<perm=[0,1,3,2]>(c); y = MatMul(s, t)",
            "the second operand of the matrix product is transposed in B",
        ),
        ("y = Softmax<axis=-1>(x)", "y = Softmax<axis=1>(x)", "axis is -1 in A and 1 in B"),
        (
            "y = Conv<pads=[1,1,1,1], group=4>(x, grouped)",
            'p = Pad<mode="reflect">(x, pads); y = Conv<pads=[0,0,0,0], group=4>(p, grouped)',
            "padding is zeros in A and reflect in B",
        ),
        ("y = Min(x, one)", "y = Identity(x)", "Min is only in A: Min(x, 1)"),
    ],
)
def test_a_difference_is_told_by_its_name_or_in_the_words_of_the_file(a, b, words):
    assert words in the_cause(model(a, CUBE, one=1.0, **MIX), model(b, CUBE, one=1.0, **MIX)).text


def test_weights_in_a_known_wrong_order():
    assert "RGB and BGR" in the_cause(*(model("y = Conv(x, w)", IMAGE, w=w) for w in (W, W[:, ::-1]))).text
    halves = weight(16, 16)
    pairs = halves.reshape(16, 2, 2, 4).swapaxes(2, 3).reshape(16, 16)
    assert "in each run of 8 channels, interleaved pairs" in the_cause(layers(halves), layers(pairs)).text
    shuffled = halves[:, np.random.default_rng(0).permutation(16)]
    assert "another order" not in the_cause(layers(halves), layers(shuffled)).text


def test_a_weight_of_zeros():
    assert the_cause(layers(weight(16, 16)), layers(np.zeros((16, 16)))).text == "weight is all zeros in B"


def test_the_weights_outrank_a_lineage_report_that_contradicts_them():
    first, second, third = (weight(16, 16, seed=seed) for seed in range(3))
    a, b = load(layers(first, second, third)).main, load(layers(first, third)).main
    stale, true = (AlignedGraphs(a, b, {}, {"h0": "h0", name: "h1"}, lambda *_: None) for name in ("h1", "h2"))
    assert (stale.lineage_is_stale, true.lineage_is_stale) == (True, False)
    assert [cause.text for cause in causes_of(stale.judge(True).rows)] == [
        "only in A: Tanh(MatMul(x, float32[16, 16]))"
    ]


def test_a_setting_brings_no_shape_of_its_translation():
    def gru(reset):
        body = f"y = GRU<hidden_size=4, linear_before_reset={reset}>(x, w, r, b)"
        return model(body, "float[3, 1, 2] x", w=weight(1, 12, 2), r=weight(1, 12, 4), b=weight(1, 24))

    assert the_cause(gru(1), gru(0)).text == "linear_before_reset is 1 in A and 0 in B"


def test_another_stride_brings_no_other_pads():
    nets = (model(f"y = Conv<pads=[1,1,1,1], strides=[{n},{n}]>(x, w)", IMAGE, w=W) for n in (2, 1))
    assert the_cause(*nets).text == "strides is [2, 2] in A and [1, 1] in B"


def test_a_pad_with_two_readers_is_the_padding_of_each():
    def net(body):
        return model(body, IMAGE, "float y, float z", w=W, v=weight(2, 3, 3, 3), pads=[0, 0, 1, 1] * 2)

    own = net("y = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w); z = Conv<pads=[1,1,1,1]>(x, v)")
    assert_quiet(diff(own, net("p = Pad(x, pads); y = Conv<strides=[2,2]>(p, w); z = Conv(p, v)")))
    assert (
        "reflect"
        in the_cause(own, net('p = Pad<mode="reflect">(x, pads); y = Conv<strides=[2,2]>(p, w); z = Conv(p, v)')).text
    )


def test_ports_that_differ_only_in_an_index_are_one_line():
    def net(dtype):
        body = ";".join(f"cache_{i} = Cast<to={dtype}>(x)" for i in range(5))
        return model(body, y=", ".join(f"{'float' if dtype == 1 else 'float16'} cache_{i}" for i in range(5)))

    assert "output cache_0 is float32 in A and float16 in B ×5" in report(net(1), net(10))
