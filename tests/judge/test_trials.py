"""A trial clears only what it has exercised. Each case has a faithful rewrite, and a near miss with its witness."""

import numpy as np
import pytest

from mdiff.results.diff import Impact
from tests.engine.models import alarms, assert_quiet, diff, hazards, model, ops, run, the_alarm, weight

WHOLE = {"x": "int64[8] x", "y": "int64 y"}
IDS = {"x": "int64[8] x"}
TABLE = weight(5000, 4)


def remainder(divisor):
    return model("q = Div(x, n); m = Mul(q, n); y = Sub(x, m)", **WHOLE, n=divisor)


def ceiling(limit):
    return model("c = Greater(x, n); y = Where(c, n, x)", n=limit)


def zero_at(sentinel):
    return model("c = Equal(x, n); k = Not(c); f = Cast<to=1>(k); y = Mul(x, f)", n=sentinel)


def at_least(comparison):
    return model(f"c = {comparison}(x, n); k = Not(c); y = Where(k, x, zero)", n=7.0, zero=0.0)


def one_hot_look_up(table):
    return model("h = OneHot(x, rows, pair); y = MatMul(h, t)", **IDS, rows=len(table), pair=[0.0, 1.0], t=table)


def with_row(position):
    table = TABLE.copy()
    table[position] += 1
    return table


def capped_bucket(shift, floor="m = Mod(c, width); y = Sub(c, m)"):
    return model(f"s = Add(x, n); a = Abs(s); c = Min(a, cap); {floor}", **WHOLE, n=shift, cap=255, width=16)


def hashed(body, multiplier=1_000_003):
    return model(f"{body}; y = Mod(p, n)", **WHOLE, n=1000, multiplier=multiplier)


CASES = {
    "a shift behind a cap and a remainder": (
        capped_bucket(1000),
        capped_bucket(1000, "q = Div(c, width); y = Mul(q, width)"),
        capped_bucket(1001),
        -985,
    ),
    "a limit far behind a division": (
        model("a = Abs(x); b = Div(a, width); y = Greater(b, last)", "int64[8] x", "bool y", width=16, last=30_000),
        model("a = Abs(x); y = Greater(a, last)", "int64[8] x", "bool y", last=480_015),
        model("a = Abs(x); y = Greater(a, last)", "int64[8] x", "bool y", last=480_007),
        480_010,
    ),
    "a hash that is reduced first": (
        hashed("p = Mul(x, multiplier)"),
        hashed("r = Mod(x, n); p = Mul(r, multiplier)"),
        hashed("r = Mod(x, n); p = Mul(r, multiplier)", 1_000_002),
        7,
    ),
    "a remainder": (model("y = Mod<fmod=1>(x, n)", **WHOLE, n=40), remainder(40), remainder(32), 35),
    "a far clip": (model("y = Min(x, n)", n=640.0), ceiling(640.0), ceiling(641.0), 700.0),
    "a sentinel": (
        model("c = Equal(x, n); y = Where(c, zero, x)", n=-100.0, zero=0.0),
        zero_at(-100.0),
        zero_at(-99.0),
        -100.0,
    ),
    "a tie": (
        model("c = GreaterOrEqual(x, n); y = Where(c, x, zero)", n=7.0, zero=0.0),
        at_least("Less"),
        at_least("LessOrEqual"),
        7.0,
    ),
    "one row of a table": (
        model("y = Gather(t, x)", **IDS, t=TABLE),
        one_hot_look_up(TABLE),
        one_hot_look_up(with_row(4321)),
        4321,
    ),
}


@pytest.mark.parametrize(("source", "faithful", "faulty", "witness"), CASES.values(), ids=CASES)
def test_a_rewrite_passes_and_its_near_miss_does_not(source, faithful, faulty, witness):
    x = np.full(8, witness) if isinstance(witness, int) else np.full((2, 8), witness, np.float32)
    assert np.array_equal(run(source, x=x), run(faithful, x=x))
    assert not np.array_equal(run(source, x=x), run(faulty, x=x))
    for a, b in ((source, faithful), (faithful, source)):
        assert_quiet(diff(a, b))
    for a, b in ((source, faulty), (faulty, source)):
        assert diff(a, b).impact == Impact.BEHAVIOR


def test_a_rare_difference_is_not_cleared_by_a_trial_that_misses_it():
    tail = "c = Clip(k, low, high); s = Softmax(c); y = Gather<axis=1>(s, kept)"
    numbers = {"low": -20.0, "high": 20.0, "kept": [0, 0, 5], "n": -999.0, "zero": 0.0}
    a = model(f"e = Equal(x, n); k = Where(e, zero, x); {tail}", **numbers)
    assert diff(a, model(f"k = Identity(x); {tail}", **numbers)).impact == Impact.BEHAVIOR


@pytest.mark.parametrize(("first", "impact"), [(2.0, Impact.NONE), (3.0, Impact.BEHAVIOR)])
def test_scales_that_moved_past_a_pool_and_a_rounding(first, impact):
    x, pool = "float[1, 2, 8] x", "MaxPool<kernel_shape=[2]>"
    a = model(f"s = Mul(x, n); p = {pool}(s); m = Neg(p); r = Round(m); y = Neg(r)", x, n=first)
    b = model(f"p = {pool}(x); s = Mul(p, n); y = Round(s)", x, n=2.0)
    assert diff(a, b).impact == diff(b, a).impact == impact


def test_large_whole_numbers_get_no_tolerance():
    a, b = (model("y = Add(x, n)", **WHOLE, n=n) for n in (2**40, 2**40 + 1))
    assert diff(a, b).impact == Impact.BEHAVIOR


def test_a_reversed_vocabulary_is_no_rounding():
    a = model("y = Gather(t, x)", **IDS, t=TABLE)
    b = model("i = Sub(last, x); y = Gather(t, i)", **IDS, t=TABLE, last=len(TABLE) - 1)
    mirrored = model("i = Sub(last, x); y = Gather(t, i)", **IDS, t=TABLE[::-1], last=len(TABLE) - 1)
    assert diff(a, b).impact == Impact.BEHAVIOR
    assert diff(a, mirrored).impact < Impact.BEHAVIOR


def test_what_cannot_be_run_is_unknown():
    b = model("t = Tanh(x); y = com.microsoft.NoSuchOp(t)")
    assert diff(model("t = Tanh(x); y = Softmax(t)"), b).impact == Impact.UNKNOWN


def test_what_cannot_be_run_does_not_hide_a_scale_beside_it():
    a, b = (model("s = Mul(x, n); y = com.microsoft.NoSuchOp(s)", n=n) for n in (0.5, 0.25))
    assert [row.impact for row in alarms(diff(a, b))] == [Impact.BEHAVIOR]


def test_a_difference_at_extremes_alone_is_a_hazard():
    a = model("y = Tanh(x)")
    b = model("n = IsNaN(x); k = Where(n, zero, x); y = Tanh(k)", zero=0.0)
    assert diff(a, b).impact < Impact.UNKNOWN
    assert "an input of nan" in " ".join(hazards(diff(a, b)))


@pytest.mark.parametrize(("reverse", "impact"), [(0, Impact.NONE), (1, Impact.BEHAVIOR)])
def test_a_scan_without_stated_shapes_is_tried(reverse, impact):
    body = "b (float[8] s, float[8] r) => (float[8] t, float[8] o) { t = Add(s, r) o = Identity(t) }"
    scan = f"last, y = Scan<num_scan_inputs=1, scan_input_directions=[{reverse}], body={body}>(zeros, x)"
    assert diff(model("y = CumSum(x, axis)", axis=0), model(scan, zeros=np.zeros(8))).impact == impact


@pytest.mark.parametrize(("before", "impact"), [("Relu", Impact.BEHAVIOR), ("Sigmoid", Impact.NONE)])
def test_a_nan_at_zero_is_no_extreme_after_a_relu(before, impact):
    a = model(f"p = {before}(x); q = Add(p, eps); l = Log(q); y = Mul(p, l)", eps=1e-12)
    b = model(f"p = {before}(x); l = Log(p); y = Mul(p, l)")
    assert np.isnan(run(b, x=weight(2, 8))).any() == (impact == Impact.BEHAVIOR)
    assert diff(a, b).impact == diff(b, a).impact == impact


@pytest.mark.parametrize("last", ["y = Identity(d)", "y = MatMul(d, w)"])
def test_a_transpose_is_not_lost_with_a_clip_that_a_quantisation_absorbs(last):
    x, numbers = "float[8, 8] x", {"low": 0.0, "high": 6.0, "s": 6 / 255, "z": np.uint8(0), "w": weight(8, 8)}
    a = model(f"t = Transpose(x); d = Clip(t, low, high); {last}", x, **numbers)
    b = model(f"q = QuantizeLinear(x, s, z); d = DequantizeLinear(q, s, z); {last}", x, **numbers)
    assert ops(the_alarm(diff(a, b))) == (["Transpose"], [])
    assert ops(the_alarm(diff(b, a))) == ([], ["Transpose"])


def test_a_transpose_after_a_negated_test_is_sure_to_be_wrong():
    x, numbers = "float[8, 8] x", {"zero": 0.0, "w": weight(8, 8)}
    a = model("n = IsNaN(x); k = Where(n, zero, x); t = Transpose(k); y = MatMul(t, w)", x, **numbers)
    b = model("n = Equal(x, x); k = Where(n, x, zero); y = MatMul(k, w)", x, **numbers)
    assert ops(the_alarm(diff(a, b))) == (["Transpose"], [])


@pytest.mark.parametrize(("share", "impact"), [(1.0, Impact.NONE), (0.5, Impact.BEHAVIOR)])
def test_branches_that_were_merged_beside_a_skip_connection(share, impact):
    w, v = weight(8, 8), weight(8, 8, seed=1)
    a = model("m = MatMul(x, w); y = Add(m, x)", w=w + share * v)
    b = model("m = MatMul(x, w); n = MatMul(x, v); s = Add(m, n); y = Add(s, x)", w=w, v=v)
    assert diff(a, b).impact == diff(b, a).impact == impact


@pytest.mark.parametrize(("order", "impact"), [(1, Impact.PRECISION), (-1, Impact.BEHAVIOR)])
def test_a_scale_per_channel_that_moved_on_from_channels_last(order, impact):
    x, w = "float[1, 4, 6, 6] x", weight(4, 4, 3, 3)
    scale, bias = abs(weight(4, 1, 1)) + 0.5, weight(4, 1, 1, seed=1)
    a = model("m = Mul(x, s); t = Add(m, b); y = Conv(t, w)", x, s=scale, b=bias, w=w)
    moved = "l = Transpose<perm=[0, 2, 3, 1]>(x); s = Add(l, b); t = Transpose<perm=[0, 3, 1, 2]>(s); y = Conv(t, w)"
    b = model(moved, x, b=(bias / scale).ravel(), w=w * scale[::order])
    assert diff(a, b).impact == diff(b, a).impact == impact


def test_a_scale_per_channel_beside_other_groups():
    body = "r = Reshape(x, to); n = InstanceNormalization(r, g, z); s = Reshape(n, back); y = Mul(s, w)"
    numbers = {"back": [2, 8, 4], "w": weight(8, 1)}
    a, b = (model(body, "float[2, 8, 4] x", to=[2, n, -1], g=np.ones(n), z=np.zeros(n), **numbers) for n in (1, 2))
    assert diff(a, b).impact == diff(b, a).impact == Impact.BEHAVIOR


def test_one_best_index_is_tried_often_enough_to_show_a_small_change():
    x, y = "float[1, 64] x", "int64 y"
    a = model("t = Tanh(x); s = Mul(t, w); m = Add(x, s); y = ArgMax<axis=1>(m)", x, y, w=weight(64) / 100)
    assert diff(a, model("v, y = TopK(x, k)", x, y, k=[1])).impact == Impact.BEHAVIOR


def test_a_rewrite_after_a_clip_in_two_halves():
    a = model("c = Clip(x, low, high); s = CumSum(c, axis); y = Mul(c, s)", low=-20.0, high=20.0, axis=1)
    halves = "l = Less(x, low); p = Where(l, low, x); g = Greater(p, high); c = Where(g, high, p)"
    for high, impact in ((20.0, Impact.NONE), (21.0, Impact.BEHAVIOR)):
        b = model(f"{halves}; s = MatMul(c, w); y = Mul(c, s)", low=-20.0, high=high, w=np.tri(8).T)
        assert diff(a, b).impact == diff(b, a).impact == impact


def test_values_far_from_zero_are_drawn_far_enough_apart():
    body = 'a = Abs(x); s = Add(a, n); y = Resize<mode="linear", coordinate_transformation_mode="{}">(s, "", scales)'
    a, b = (model(body.format(mode), n=1e6, scales=[1.0, 2.0]) for mode in ("half_pixel", "align_corners"))
    assert diff(a, b).impact == Impact.BEHAVIOR


def test_an_axis_that_is_listed_twice():
    x = "float[2, 4, 8] x"
    once, twice = (model("t = Transpose(x); y = ReduceMean(t, axes)", x, axes=axes) for axes in ([1], [1, 1]))
    assert np.array_equal(run(once, x=weight(2, 4, 8)), run(twice, x=weight(2, 4, 8)))
    assert_quiet(diff(once, twice))
    assert diff(model("y = ReduceMean(x, axes)", x, axes=[1, 2]), twice).impact == Impact.BEHAVIOR


@pytest.mark.parametrize(("sentinel", "is_equal"), [(999.0, True), (998.0, False)])
def test_a_sentinel_is_met_whichever_model_has_negated_its_values(sentinel, is_equal):
    negated, x = "m = Neg(x); r = Round(m)", np.full((2, 8), -999, np.float32)
    a = model("r = Round(x); c = Equal(r, n); y = Where(c, zero, r)", n=-999.0, zero=0.0)
    b = model(f"{negated}; c = Equal(r, n); k = Not(c); f = Cast<to=1>(k); p = Mul(r, f); y = Neg(p)", n=sentinel)
    without = model(f"{negated}; y = Neg(r)")
    assert np.array_equal(run(a, x=x), run(b, x=x)) == is_equal
    assert (diff(a, b).impact < Impact.UNKNOWN) == (diff(b, a).impact < Impact.UNKNOWN) == is_equal
    assert diff(a, without).impact == diff(without, a).impact == Impact.BEHAVIOR


@pytest.mark.parametrize(("slope", "impact"), [(0.0, Impact.PRECISION), (0.02, Impact.BEHAVIOR)])
def test_rounding_does_not_explain_an_output_that_has_become_constant(slope, impact):
    bias, unused = np.linspace(1, 2, 16).reshape(2, 8), "r = Relu(x); t = Softmax(r)"
    a = model("t = Softmax(x); p = Mul(t, slope); y = Add(p, bias)", slope=slope, bias=bias)
    b = model(f"{unused}; y = DequantizeLinear(codes, step)", codes=np.int8(np.rint(bias / 0.02)), step=0.02)
    assert np.array_equal(run(a, x=weight(2, 8)), run(a, x=-weight(2, 8))) == (not slope)
    assert diff(a, b).impact == diff(b, a).impact == impact
    said = [change.text for change in diff(a, b).interface]
    assert ("output.y: it does not depend on the input in B" in said) == bool(slope)
