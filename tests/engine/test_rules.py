"""Each way of spelling a step differently, beside a near miss that must be flagged."""

import numpy as np
import pytest

from mdiff.results.diff import Impact, Status
from tests.engine.models import assert_quiet, diff, hazards, model, ops, run, sentence, the_alarm, weight

W, V, B = weight(8, 8), weight(8, 8, seed=1), weight(8)
SPREAD = np.linspace(0.5, 3, 8)
K = weight(6, 4, 2, 2)
CONSTANTS = {
    **{"w": W, "v": V, "b": B, "g": B + 3, "wt": W.T.copy(), "w2": W * 2, "neg": -W, "top": W[:3], "rest": W[3:]},
    **{
        "wv": np.hstack([W, V]),
        "k": K,
        "flat": K.reshape(6, 16).T.copy(),
        "table": weight(5, 8),
        "ones": np.ones((2, 3, 8)),
    },
    **{
        "one": 1.0,
        "two": 2.0,
        "three": 3.0,
        "six": 6.0,
        "nil": 0.0,
        "half": 0.5,
        "quarter": 0.25,
        "eps": 1e-5,
        "big": 1e-3,
    },
    **{"wide": W * SPREAD, "narrow": V / SPREAD[:, None], "even": B + 3, "spread": (B + 3) * SPREAD},
    **{"i2": [2], "eight": 8.0, "rolled": np.roll(np.arange(8), -3), "unrolled": np.roll(np.arange(8), 3)},
    **{"i0": [0], "i1": [1], "i3": [3], "i8": [8], "i16": [16], "last": [-1], "zero": 0, "five": 5, "four": 4},
    **{
        "cells": [1, 4, 3, 2, 3, 2],
        "rows": [1, 3, 3, 16],
        "full": [2, 3, 8],
        "reps": [1, 3, 1],
        "pads": [0, 0, 1, 1] * 2,
    },
}
IMAGE, PAIR, IDS = "float[1, 4, 6, 6] x", "float[2, 8] x, float[2, 8] z", "int64[3] x"

# The inputs, a source, another spelling of it, and the edit that turns that spelling into a near miss.
CASES = {
    "layer norm": (
        None,
        "y = LayerNormalization(x, g, b)",
        """m = ReduceMean(x, last); d = Sub(x, m); p = Pow(d, two); s = ReduceMean(p, last); e = Add(s, eps);
        r = Sqrt(e); n = Div(d, r); a = Mul(n, g); y = Add(a, b)""",
        [("eps", "big"), ("(x, last)", "(x, i0)"), ("(p, last)", "(p, i0)"), ("Div(d", "Div(x"), ("(a, b)", "(a, g)")],
    ),
    "layer norm from moments": (
        None,
        "y = LayerNormalization(x, g)",
        """m = ReduceMean(x, last); p = Mul(x, x); q = ReduceMean(p, last); mm = Mul(m, m); s = Sub(q, mm);
        e = Add(s, eps); r = Sqrt(e); d = Sub(x, m); n = Div(d, r); y = Mul(n, g)""",
        [("eps", "big"), ("Sub(q", "Add(q")],
    ),
    "layer norm with its mean taken off last": (
        None,
        "y = LayerNormalization(x, g)",
        """m = ReduceMean(x, last); d = Sub(x, m); p = Mul(d, d); q = ReduceMean(p, last); e = Add(q, eps);
        s = Sqrt(e); r = Reciprocal(s); t = Mul(r, m); u = Sub(nil, t); a = Mul(x, r); n = Add(a, u); y = Mul(n, g)""",
        [("eps", "big"), ("Sub(nil", "Sub(one"), ("Mul(r, m)", "Mul(s, m)"), ("Mul(x, r)", "Mul(d, r)")],
    ),
    "swish": (
        None,
        "y = com.microsoft.QuickGelu <alpha = 2.0> (x)",
        "t = Mul(x, two); s = Sigmoid(t); y = Mul(s, x)",
        [("two", "three"), ("(s, x)", "(s, t)")],
    ),
    "hard swish": (
        None,
        "y = HardSwish(x)",
        "a = Add(x, three); c = Clip(a, nil, six); m = Mul(x, c); y = Div(m, six)",
        [("three", "two"), ("m, six", "m, three")],
    ),
    "hard sigmoid": (
        None,
        "m = MatMul(x, w); y = HardSigmoid <alpha = 0.16666667> (m)",
        "m = MatMul(x, w); a = Add(m, three); c = Clip(a, nil, six); y = Div(c, six)",
        [("three", "two"), ("nil, six", "nil, three")],
    ),
    "clip": (None, "y = Clip(x, nil, six)", "r = Relu(x); y = Min(r, six)", [("six", "half")]),
    "gemm": (
        None,
        "m = MatMul(x, w); y = Add(b, m)",
        "y = Gemm <transB = 1> (x, wt, b)",
        [("wt", "w"), ("transB = 1", "transB = 1, beta = 2.0")],
    ),
    "scale in a weight": (
        None,
        "m = MatMul(x, w); s = Mul(m, two); y = Tanh(s)",
        "m = MatMul(x, w2); y = Tanh(m)",
        [("w2", "w")],
    ),
    "sign in a weight": (None, "m = MatMul(x, w); y = Neg(m)", "y = MatMul(x, neg)", [("neg", "w")]),
    "scale through a relu": (
        None,
        "m = MatMul(x, w); r = Relu(m); y = MatMul(r, w2)",
        "m = MatMul(x, w2); r = Relu(m); y = MatMul(r, w)",
        [("(r, w)", "(r, w2)")],
    ),
    "attention scale": (
        PAIR,
        "q = MatMul(x, w); t = Transpose(z); s = MatMul(q, t); u = Mul(s, quarter); y = Softmax(u)",
        "q = MatMul(x, w); p = Mul(q, half); j = Div(z, two); t = Transpose(j); s = MatMul(p, t); y = Softmax(s)",
        [("half", "quarter"), ("Softmax", "Softmax <axis = 0>")],
    ),
    "merged weights": (
        None,
        "p = MatMul(x, w); q = MatMul(x, v); y = Sub(p, q)",
        "m = MatMul(x, wv); p = Slice(m, i0, i8, i1); q = Slice(m, i8, i16, i1); y = Sub(p, q)",
        [("(p, q)", "(q, p)")],
    ),
    "partial products": (
        None,
        "y = MatMul(x, w)",
        "l = Slice(x, i0, i3, i1); r = Slice(x, i3, i8, i1); p = MatMul(l, top); q = MatMul(r, rest); y = Add(q, p)",
        [("Add", "Sub")],
    ),
    "patches": (
        IMAGE,
        "y = Conv <strides = [2, 2]> (x, k)",
        """c = Reshape(x, cells); t = Transpose <perm = [0, 2, 4, 1, 3, 5]> (c); r = Reshape(t, rows);
        m = MatMul(r, flat); y = Transpose <perm = [0, 3, 1, 2]> (m)""",
        [("1, 3, 5]", "1, 5, 3]"), ("[0, 2, 4,", "[0, 4, 2,")],
    ),
    "padding": (
        IMAGE,
        "y = Conv <pads = [1, 1, 1, 1]> (x, k)",
        "p = Pad(x, pads); y = Conv(p, k)",
        [("Pad(", 'Pad <mode = "reflect"> (')],
    ),
    "same padding": (
        IMAGE,
        "y = Conv <pads = [0, 0, 1, 1]> (x, k)",
        'y = Conv <auto_pad = "SAME_UPPER"> (x, k)',
        [("UPPER", "LOWER")],
    ),
    "axes through a layout": (
        IMAGE,
        "y = Softmax <axis = 2> (x)",
        "t = Transpose <perm = [0, 2, 3, 1]> (x); s = Softmax <axis = 1> (t); y = Transpose <perm = [0, 3, 1, 2]> (s)",
        [("axis = 1", "axis = 2")],
    ),
    "global pool": (
        IMAGE,
        "y = GlobalAveragePool(x)",
        "y = AveragePool <kernel_shape = [6, 6]> (x)",
        [("Average", "Max")],
    ),
    "index wrap": (
        IDS,
        "y = Gather(table, x)",
        "n = Less(x, zero); a = Add(x, five); i = Where(n, a, x); y = Gather(table, i)",
        [("five", "four"), ("(n, a, x)", "(n, x, zero)")],
    ),
    "tile": ("float[2, 1, 8] x", "y = Tile(x, reps)", "y = Mul(x, ones)", [("Mul", "Add")]),
    "broadcast": (
        "float[2, 1, 8] x, float[2, 3, 8] z",
        "e = Expand(x, full); y = Sub(e, z)",
        "y = Sub(x, z)",
        [("(x, z)", "(z, x)")],
    ),
    "association": (
        PAIR,
        "t = Tanh(x); s = Add(x, z); y = Add(s, t)",
        "t = Tanh(x); s = Add(t, z); y = Add(s, x)",
        [("(s, x)", "(s, z)")],
    ),
    "repeats": (
        PAIR,
        "p = Add(x, z); q = Add(x, z); y = Concat <axis = 0> (p, q)",
        "p = Add(x, z); y = Concat <axis = 0> (p, p)",
        [("(p, p)", "(p, x)")],
    ),
    "select by arithmetic": (
        None,
        "n = Less(x, one); y = Where(n, nil, x)",
        "n = Less(x, one); c = Cast <to = 1> (n); i = Sub(one, c); p = Mul(c, nil); q = Mul(i, x); y = Add(p, q)",
        [("(c, nil)", "(c, half)"), ("Less(x, one)", "Less(x, half)")],
    ),
    "variance two ways": (
        None,
        "m = ReduceMean(x, last); d = Sub(x, m); p = Mul(d, d); y = ReduceMean(p, last)",
        "m = ReduceMean(x, last); p = Mul(x, x); q = ReduceMean(p, last); mm = Mul(m, m); y = Sub(q, mm)",
        [("Sub(q", "Add(q")],
    ),
    "mean and difference": (
        None,
        "m = ReduceMean(x, last); y = Sub(x, m)",
        "s = ReduceSum(x, last); m = Div(s, eight); n = Neg(m); y = Add(n, x)",
        [("eight", "six"), ("Neg", "Identity")],
    ),
    "slice of a slice": (
        None,
        "y = Slice(x, i3, i8, i1)",
        "s = Slice(x, i1, i8, i1); y = Slice(s, i2, i8, i1)",
        [("s = Slice(x, i1, i8", "s = Slice(x, i0, last")],
    ),
    "equalised layers": (
        None,
        "m = MatMul(x, w); r = Relu(m); y = MatMul(r, v)",
        "m = MatMul(x, wide); r = Relu(m); y = MatMul(r, narrow)",
        [("narrow", "v"), ("wide", "w"), ("Relu", "Tanh")],
    ),
    "norm scale in the next weight": (
        None,
        "n = LayerNormalization(x, even); y = MatMul(n, v)",
        "n = LayerNormalization(x, spread); y = MatMul(n, narrow)",
        [("narrow", "v"), ("LayerNormalization", "LayerNormalization <epsilon = 0.01>")],
    ),
    "roll": (
        None,
        "l = Slice(x, i0, i3, i1); r = Slice(x, i3, i8, i1); y = Concat <axis = 1> (r, l)",
        "y = Gather <axis = 1> (x, rolled)",
        [("rolled", "unrolled")],
    ),
    "cropped deconvolution": (
        "float[1, 6, 4, 4] x",
        "y = ConvTranspose <pads = [1, 0, 0, 0]> (x, k)",
        "c = ConvTranspose(x, k); y = Slice(c, i1, i8, i2)",
        [("i1, i8", "i0, last")],
    ),
    "shared norm": (
        None,
        "p = LayerNormalization(x, g, b); q = LayerNormalization(x, b, g); y = Sub(p, q)",
        """m = ReduceMean(x, last); d = Sub(x, m); e = Mul(d, d); s = ReduceMean(e, last); t = Add(s, eps); r = Sqrt(t);
        n = Div(d, r); h = Mul(n, g); p = Add(h, b); j = Mul(n, b); q = Add(j, g); y = Sub(p, q)""",
        [("eps", "big"), ("(j, g)", "(j, b)")],
    ),
    "einsum": (
        PAIR,
        'y = Einsum <equation = "ik,jk->ij"> (x, z)',
        "t = Transpose(z); y = MatMul(x, t)",
        [("(z); y = MatMul(x", "(x); y = MatMul(z")],
    ),
}


def build(body, inputs):
    return model(body, x=inputs or "float[2, 8] x", **CONSTANTS)


def results(proto):
    feeds = {}
    for seed, port in enumerate(proto.graph.input):
        shape = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
        feeds[port.name] = weight(*shape, seed=seed) if port.type.tensor_type.elem_type == 1 else np.array([-1, 0, 3])
    return run(proto, **feeds)[0]


@pytest.mark.parametrize("name", CASES)
def test_another_spelling_is_harmless(name):
    inputs, source, other, _ = CASES[name]
    a, b = build(source, inputs), build(other, inputs)
    np.testing.assert_allclose(results(a), results(b), atol=1e-4)
    assert_quiet(diff(a, b))
    assert_quiet(diff(b, a))


@pytest.mark.parametrize(("name", "edit"), [(name, edit) for name, case in CASES.items() for edit in case[3]], ids=str)
def test_a_near_miss_is_flagged(name, edit):
    inputs, source, other, _ = CASES[name]
    a, b = build(source, inputs), build(other.replace(*edit), inputs)
    assert not np.allclose(results(a), results(b), atol=1e-5)
    assert diff(a, b).impact == diff(b, a).impact == Impact.BEHAVIOR


def test_only_the_cause_is_flagged():
    body = (
        "c = Conv <strides = [{0}, {0}]> (x, k); r = Relu(c); p = MaxPool <kernel_shape = [2, 2]> (r); y = Softmax(p)"
    )
    result = diff(build(body.format(1), IMAGE), build(body.format(2), IMAGE))
    assert sentence(result) == "strides is [1, 1] in A and [2, 2] in B"


def test_a_relu_may_be_left_to_the_quantisation_range():
    def quantised(zero):
        body = "m = MatMul(x, w); q = QuantizeLinear(m, s, z); d = DequantizeLinear(q, s, z); y = MatMul(d, v)"
        return model(body, w=W, v=V, s=0.05, z=np.uint8(zero))

    source = build("m = MatMul(x, w); r = Relu(m); y = MatMul(r, v)", None)
    assert_quiet(diff(source, quantised(0)))
    assert ops(the_alarm(diff(source, quantised(128)))) == (["Relu"], [])


@pytest.mark.parametrize(("gates", "impact"), [("i, o, f, g", Impact.PRECISION), ("i, f, o, g", Impact.BEHAVIOR)])
def test_a_recurrent_step_against_its_quantised_cell(gates, impact):
    w, r = weight(128, 32), weight(128, 32, seed=1)
    given = {"x": "float[1, 1, 32] x, float[1, 1, 32] h, float[1, 1, 32] c"}
    cell = f"""dw = DequantizeLinear(w, s); dr = DequantizeLinear(r, s); p = MatMul(x, dw); q = MatMul(h, dr);
        a = Add(p, q); {gates} = Split <axis = 2, num_outputs = 4> (a); si = Sigmoid(i); so = Sigmoid(o);
        sf = Sigmoid(f); tg = Tanh(g); kept = Mul(sf, c); new = Mul(si, tg); m = Add(kept, new); t = Tanh(m);
        y = Mul(so, t)"""
    codes = {name: np.round(values.T / 0.04).astype(np.int8) for name, values in (("w", w), ("r", r))}
    source = model("all, y = LSTM <hidden_size = 32> (x, w, r, , , h, c)", **given, w=w[None], r=r[None])
    result = diff(source, model(cell, **given, **codes, s=0.04))
    assert result.impact == impact
    said = [change.text for row in result.rows for change in row.changes if change.field == "form"]
    assert any("which rounding explains" in text for text in said) == (impact == Impact.PRECISION)


def test_quantisation_noise_does_not_excuse_an_added_branch():
    tail = "m = DequantizeLinear(mask, s); a = Add(r, m); y = Softmax(a)"
    given = {"mask": np.triu(np.full((2, 8), -127, np.int8), 1), "s": 1e30, "small": 0.05}
    branched = model(f"t = Tanh(x); u = Sigmoid(t); v = Mul(u, small); r = Add(x, v); {tail}", **given)
    assert diff(model(f"r = Identity(x); {tail}", **given), branched).impact == Impact.BEHAVIOR


def test_preprocessing_on_one_side_is_spelled_out():
    scaled = model("m = Mul(x, s); a = Add(m, b); y = Tanh(a)", s=1 / 255, b=-0.5)
    found = sentence(diff(model("y = Tanh(x)"), scaled))
    assert found == "Mul+Add is only in B: at the input, it multiplies by 0.003922 and adds -0.5"


def test_a_mask_that_sets_a_quantisation_range_is_a_hazard():
    def quantised(scale):
        body = "q = QuantizeLinear(x, s); d = DequantizeLinear(q, s); y = Softmax(d)"
        return diff(model("y = Softmax(x)"), model(body, s=scale))

    [hazard] = hazards(quantised(1.3e36))
    assert "ordinary values are lost" in hazard
    assert_quiet(quantised(0.1))


def test_dequantising_with_another_scale_is_a_change():
    body = "q = QuantizeLinear(x, s); d = DequantizeLinear(q, t); y = Tanh(d)"
    assert diff(model("y = Tanh(x)"), model(body, s=0.1, t=0.2)).impact == Impact.BEHAVIOR
    assert_quiet(diff(model("y = Tanh(x)"), model(body, s=0.1, t=0.1)))


def test_bodies_are_compared_with_the_values_that_they_capture():
    body = """r = Relu(x); y = If <then_branch = t () => (float[2, 8] p) {{ p = LeakyRelu <alpha = {}> (x) }},
        else_branch = e () => (float[2, 8] q) {{ q = Tanh({}) }}> (c)"""

    def branching(alpha, source):
        return model(body.format(alpha, source), x="float[2, 8] x, bool c")

    assert not diff(branching(0.1, "r"), branching(0.1, "r")).differs
    row = the_alarm(diff(branching(0.1, "r"), branching(0.2, "r")))
    assert (row.changes[0].field, row.within) == ("alpha", ("If/then_branch",))
    assert diff(branching(0.1, "r"), branching(0.1, "x")).impact == Impact.BEHAVIOR


def test_an_op_without_a_translation_is_compared_literally():
    def custom(op, level):
        return model(f"c = com.microsoft.{op} <level = {level}> (x); y = Relu(c)")

    assert not diff(custom("Mine", 1), custom("Mine", 1)).differs
    assert sentence(diff(custom("Mine", 1), custom("Mine", 2))) == "level is 1 in A and 2 in B"
    assert diff(custom("Mine", 1), custom("Yours", 1)).impact == Impact.UNKNOWN


def test_a_step_that_no_output_depends_on_is_harmless():
    result = diff(model("y = Relu(x)"), model("y = Relu(x); unused = Tanh(x)"))
    assert [(row.status, row.impact) for row in result.rows] == [
        (Status.ADDED, Impact.NONE),
        (Status.SAME, Impact.NONE),
    ]


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_padding_that_is_spelled_as_indices(mode):
    def gathered(mode):
        body = "r = Gather <axis = 2> (x, at); c = Gather <axis = 3> (r, at); y = Conv(c, k)"
        return model(body, IMAGE, at=np.pad(np.arange(6), (2, 1), mode), k=K)

    padded = model(f'p = Pad <mode = "{mode}"> (x, pads); y = Conv(p, k)', IMAGE, pads=[0, 0, 2, 2, 0, 0, 1, 1], k=K)
    assert_quiet(diff(padded, gathered(mode)))
    assert diff(padded, gathered("symmetric")).impact == Impact.BEHAVIOR
