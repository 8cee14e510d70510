"""What a cast or a quantisation does depends on the values that reach it."""

import numpy as np
import pytest
from onnx import TensorProto

from mdiff.results.diff import Impact
from tests.engine.models import assert_quiet, diff, hazards, model, run, weight


def look_up(rows, through=None):
    cast = f"n = Cast<to={through}>(x); i = Cast<to=7>(n)" if through else "i = Identity(x)"
    return model(f"{cast}; y = Gather(t, i)", x="int64[8] x", t=weight(rows, 4))


@pytest.mark.parametrize(
    ("through", "fits", "too_many"),
    [(TensorProto.BFLOAT16, 256, 300), (TensorProto.FLOAT16, 2048, 2100), (TensorProto.INT8, 128, 200)],
)
def test_ids_through_a_narrow_type(through, fits, too_many):
    for rows, same in ((fits, True), (too_many, False)):
        x = np.arange(rows - 10, rows - 2)
        assert np.array_equal(run(look_up(rows), x=x), run(look_up(rows, through), x=x)) == same
    assert_quiet(diff(look_up(fits), look_up(fits, through)))
    assert diff(look_up(too_many), look_up(too_many, through)).impact == Impact.BEHAVIOR


@pytest.mark.parametrize(
    ("through", "impact"), [(TensorProto.INT16, Impact.PRECISION), (TensorProto.INT8, Impact.BEHAVIOR)]
)
def test_pixels_through_another_type(through, impact):
    a = model("y = Cast<to=1>(x)", x="uint8[8] x")
    b = model(f"n = Cast<to={through}>(x); y = Cast<to=1>(n)", x="uint8[8] x")
    assert diff(a, b).impact == impact


def quantised(op, scale, zero=0):
    body = f"t = {op}(x); q = QuantizeLinear(t, s, z); y = DequantizeLinear(q, s, z)"
    return model(body, s=scale, z=np.uint8(zero))


@pytest.mark.parametrize(
    ("op", "sound", "ruinous", "words"),
    [
        ("Softmax", (1 / 255,), (2.0,), "step is 2"),
        ("Tanh", (2 / 255, 128), (2 / 255, 0), "zero point"),
        ("Tanh", (2 / 255, 128), (1e-4, 128), "clipped"),
        ("Relu", (0.1,), (40.0,), "mask"),
    ],
)
def test_a_quantisation_that_does_not_fit_its_values(op, sound, ruinous, words):
    a = model(f"y = {op}(x)")
    assert_quiet(diff(a, quantised(op, *sound)))
    assert words in " ".join(hazards(diff(a, quantised(op, *ruinous))))


def test_a_zero_point_that_does_not_fit_the_part_of_a_function_that_is_reached():
    def after_hard_swish(zero):
        body = "h = HardSwish(x); t = Tanh(h); q = QuantizeLinear(t, s, z); y = DequantizeLinear(q, s, z)"
        return model(body, s=2 / 255, z=np.uint8(zero))

    a = model("h = HardSwish(x); y = Tanh(h)")
    assert_quiet(diff(a, after_hard_swish(128)))
    assert "zero point" in " ".join(hazards(diff(a, after_hard_swish(0))))


def written_out(step, back):
    body = "t = Sigmoid(x); d = Div(t, s); r = Round(d); c = Clip(r, low, high); y = Mul(c, back)"
    return model(body, s=step, back=back, low=0.0, high=255.0)


def test_a_quantisation_that_is_written_out():
    a = model("y = Sigmoid(x)")
    assert diff(a, written_out(1 / 255, 1 / 255)).impact == Impact.PRECISION
    assert diff(a, written_out(1 / 255, 1 / 127)).impact == Impact.BEHAVIOR
    assert "step is 2" in " ".join(hazards(diff(a, written_out(2.0, 2.0))))


@pytest.mark.parametrize("layer", ["t = MatMul(x, w)", "p = MatMul(x, w); t = Add(p, b)", "t = Mul(x, half)"])
@pytest.mark.parametrize("after", ["y = Tanh(u)", "y = Mul(u, half)", "y = Add(u, b)"])
def test_a_written_out_quantisation_between_other_scales(layer, after):
    numbers = {"w": weight(8, 8), "b": weight(8), "half": 0.5, "s": 0.1, "z": 128.0, "low": 0.0, "high": 255.0}
    steps = "d = Div(t, s); r = Round(d); o = Add(r, z); c = Clip(o, low, high); e = Sub(c, z); u = Mul(e, back)"
    a = model(f"{layer}; u = Identity(t); {after}", **numbers)
    assert diff(a, model(f"{layer}; {steps}; {after}", **numbers, back=0.1)).impact == Impact.PRECISION
    assert diff(a, model(f"{layer}; {steps}; {after}", **numbers, back=0.11)).impact == Impact.BEHAVIOR


def test_ranges_that_only_data_can_check_are_noted():
    a, b = model("y = Relu(x)"), quantised("Relu", 0.001)
    assert "--run" in " ".join(diff(a, b).notes)
    assert diff(b, b).notes == []
    by_channel = "r = Relu(x); q = QuantizeLinear(r, s); y = DequantizeLinear(q, s)"
    assert "--run" in " ".join(diff(a, model(by_channel, s=np.linspace(0.01, 0.02, 8))).notes)


@pytest.mark.parametrize(
    ("rounding", "needs_data"),
    [("q = QuantizeLinear(x, s); r = DequantizeLinear(q, s)", True), ("h = Cast<to=10>(x); r = Cast<to=1>(h)", False)],
)
@pytest.mark.parametrize("readers", ["t = Tanh(r); y = Add(t, {})", "t = Tanh({}); y = Add(t, r)"])
def test_a_reader_that_bypasses_a_rounding_which_both_models_have(rounding, needs_data, readers):
    a, b = (model(f"{rounding}; {readers.format(name)}", s=6 / 255) for name in "rx")
    x = weight(2, 8)
    assert not np.array_equal(run(a, x=x), run(b, x=x))
    for comparison in (diff(a, b), diff(b, a)):
        assert (comparison.impact, bool(comparison.notes)) == (Impact.PRECISION, needs_data)
    assert (diff(a, a).impact, diff(a, a).notes) == (Impact.NONE, [])


@pytest.mark.parametrize(("mask", "impact"), [(-30000, Impact.PRECISION), (-30, Impact.BEHAVIOR)])
def test_a_milder_mask_in_half_precision(mask, impact):
    blocked = np.triu(np.ones((8, 8)), 1)
    a = model("s = Add(x, m); y = Softmax(s)", "float[8, 8] x", m=blocked * np.finfo(np.float32).min)
    b = model("m = Cast<to=1>(h); s = Add(x, m); y = Softmax(s)", "float[8, 8] x", h=np.float16(blocked * mask))
    assert diff(a, b).impact == impact


def test_numbers_that_a_mask_is_laid_over_are_no_mask():
    def masked(through):
        scores = f"n = Cast<to={through}>(x); f = Cast<to=1>(n); c = Equal(keep, zero); s = Where(c, low, f)"
        return model(f"{scores}; y = Softmax(s)", "int64[8] x, int64[8] keep", zero=0, low=-1e9)

    assert "wraps around" in " ".join(hazards(diff(masked(TensorProto.INT64), masked(TensorProto.INT8))))


def test_a_range_stands_for_the_other_models_relu_but_not_for_its_own():
    assert_quiet(diff(model("y = Relu(x)"), quantised("Identity", 0.1)))
    assert diff(model("y = Identity(x)"), quantised("Relu", 0.1)).impact == Impact.BEHAVIOR


def test_a_range_that_cuts_nothing_off_excuses_nothing():
    numbers = {"low": 0.0, "high": 6.0, "s": 6 / 255}
    a = model("l = LogSoftmax(x); c = Clip(l, low, high); y = Add(c, l)", **numbers)
    b = model(
        "l = LogSoftmax(x); c = Clip(l, low, high); q = QuantizeLinear(c, s); y = DequantizeLinear(q, s)", **numbers
    )
    assert diff(a, b).impact == Impact.BEHAVIOR


@pytest.mark.parametrize("through", [6, 1], ids=["int32", "float32"])
@pytest.mark.parametrize(("multiplier", "is_equal"), [(31, True), (92_821, False)])
def test_a_hash_in_a_narrower_type(through, multiplier, is_equal):
    ports, ids = ("int64[8] x", "int64 y"), np.full(8, 50_001)
    a = model("p = Mul(x, m); y = Mod(p, n)", *ports, m=multiplier, n=997)
    narrow = np.int32(multiplier) if through == 6 else float(multiplier)
    b = model(f"c = Cast<to={through}>(x); p = Mul(c, m); w = Cast<to=7>(p); y = Mod(w, n)", *ports, m=narrow, n=997)
    assert np.array_equal(run(a, x=ids), run(b, x=ids)) == is_equal
    for comparison in (diff(a, b), diff(b, a)):
        assert (comparison.impact < Impact.UNKNOWN and not hazards(comparison)) == is_equal


@pytest.mark.parametrize(
    ("op", "fits", "too_large"),
    [
        ('BitShift<direction="RIGHT">', 1, 0),
        ('BitShift<direction="LEFT">', 0, 1),
        ("BitwiseAnd", 255, 511),
        ("BitwiseOr", 255, 256),
        ("BitwiseXor", 255, 256),
    ],
)
def test_the_result_of_a_bitwise_op_through_one_byte(op, fits, too_large):
    x = np.arange(504, 512, dtype=np.uint16)
    for operand, is_equal in ((fits, True), (too_large, False)):
        numbers = {"k": np.uint64(operand), "n": np.uint64(512 if "RIGHT" in op or "And" in op else 256)}
        body = f"u = Cast<to=13>(x); r = Mod(u, n); b = {op}(r, k); c = Cast<to={{}}>(b); y = Cast<to=7>(c)"
        a, b = (model(body.format(code), "uint16[8] x", "int64 y", **numbers) for code in (13, 2))
        assert np.array_equal(run(a, x=x), run(b, x=x)) == is_equal
        assert (not hazards(diff(a, b))) == is_equal


@pytest.mark.parametrize(("samples", "overflows"), [("int8", False), ("int16", True)])
def test_a_sum_of_squares_in_32_bits(samples, overflows):
    body = "c = Cast<to={}>(x); p = Mul(c, c); s = ReduceSum(p); y = Cast<to=7>(s)"
    a, b = (model(body.format(code), f"{samples}[16] x", "int64 y") for code in (7, 6))
    assert bool(hazards(diff(a, b))) == overflows


def behind_a_range(first, zero):
    body = f"n = {first}; q = QuantizeLinear(n, s, z); d = DequantizeLinear(q, s, z); y = MatMul(d, w)"
    return model(body, s=0.05, z=np.uint8(zero), g=np.ones(8), w=weight(8, 8))


@pytest.mark.parametrize(("first", "zero"), [("LayerNormalization(x, g)", 128), ("LogSoftmax(x)", 255)])
def test_a_range_from_zero_for_values_that_are_always_negative_too(first, zero):
    numbers = {"g": np.ones(8), "w": weight(8, 8)}
    a = model(f"n = {first}; y = MatMul(n, w)", **numbers)
    assert_quiet(diff(a, behind_a_range(first, zero)))
    assert "negative values are lost" in hazards(diff(a, behind_a_range(first, 0)))[0]


@pytest.mark.parametrize(("activation", "impact"), [("Relu", Impact.PRECISION), ("LeakyRelu", Impact.BEHAVIOR)])
def test_a_range_from_zero_stands_in_for_a_relu_alone(activation, impact):
    first = "LayerNormalization(x, g)"
    a = model(f"n = {first}; r = {activation}(n); y = MatMul(r, w)", g=np.ones(8), w=weight(8, 8))
    assert diff(a, behind_a_range(first, 0)).impact == diff(behind_a_range(first, 0), a).impact == impact
    assert hazards(diff(a, behind_a_range(first, 0))) == []


@pytest.mark.parametrize(("zero", "fits"), [(np.int8(0), True), (np.uint8(0), False), (np.uint8(255), False)])
def test_a_range_that_gives_up_a_sign_to_reach_where_no_value_is(zero, fits):
    body = "t = Tanh(x); q = QuantizeLinear(t, s, z); y = DequantizeLinear(q, s, z)"
    assert (hazards(diff(model("y = Tanh(x)"), model(body, s=0.008, z=zero))) == []) == fits


@pytest.mark.parametrize(
    ("size", "through", "last", "fits"),
    [(1e-3, 10, "Identity", True), (1e-8, 10, "Identity", False), (1e3, 10, "Sin", True), (1e3, 16, "Sin", False)],
)
def test_bounded_values_through_a_narrow_float(size, through, last, fits):
    a = model(f"p = Sigmoid(x); m = Mul(p, n); y = {last}(m)", n=size)
    b = model(f"p = Sigmoid(x); m = Mul(p, n); h = Cast<to={through}>(m); f = Cast<to=1>(h); y = {last}(f)", n=size)
    [ours], [theirs] = run(a, x=weight(2, 8)), run(b, x=weight(2, 8))
    assert (np.linalg.norm(ours - theirs) < 0.3 * np.linalg.norm(ours)) == fits
    assert (hazards(diff(a, b)) == []) == fits


@pytest.mark.parametrize(
    ("last", "impact"),
    [
        ("y = DequantizeLinear(q, s, z)", Impact.PRECISION),
        ("y = DequantizeLinear(q, s, z2)", Impact.BEHAVIOR),
        ("c = QuantizeLinear(x, s, z); y = DequantizeLinear(c, s, z)", Impact.PRECISION),
        ("c = QuantizeLinear(x, s2, z2); y = DequantizeLinear(c, s2, z2)", Impact.BEHAVIOR),
    ],
)
def test_a_dynamic_quantisation_with_the_numbers_of_another(last, impact):
    b = model(f"r = Relu(x); q2, s2, z2 = DynamicQuantizeLinear(r); q, s, z = DynamicQuantizeLinear(x); {last}")
    assert (abs(run(b, x=weight(2, 8))[0] - weight(2, 8)).max() > 0.1) == (impact == Impact.BEHAVIOR)
    assert diff(model("y = Identity(x)"), b).impact == impact


@pytest.mark.parametrize(("near_one", "is_ruined"), [(0.9, False), (0.9997, True)])
def test_rounding_that_a_folded_difference_makes_large(near_one, is_ruined):
    decay = np.float32(near_one) - np.arange(8, dtype=np.float32) / 1e5
    a = model("d = Sub(one, c); y = Div(x, d)", one=1.0, c=decay)
    b = model("f = Cast<to=1>(c); d = Sub(one, f); y = Div(x, d)", one=1.0, c=decay.astype(np.float16))
    assert bool(hazards(diff(a, b))) == is_ruined
