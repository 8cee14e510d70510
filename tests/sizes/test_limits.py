"""Sizes that no constant names: where a remainder turns over, a type runs out, or an op needs more."""

import re

import numpy as np
import pytest
from onnx import TensorProto

from mdiff.results.diff import Impact
from tests.engine.models import alarms, assert_quiet, diff, hazards, model, run, weight

LENGTH = "n = Shape <start = 1> (x); l = Squeeze(n);"
POSITIONS = "at = Range(first, l, next); narrow = Cast <to = {}> (at);"
CONSTANTS = {"zero": [0], "one": [1], "block": [16], "most": [15], "first": 0, "next": 1, "half": 0.5, "unit": 1.0}


def sequence(body, x="float[1, L] x", y="float y", **constants):
    used = {name: value for name, value in CONSTANTS.items() if re.search(rf"\b{name}\b", body)}
    return model(LENGTH + body, x=x, y=y, **used, **constants)


def assert_parts(a, b, make=weight):
    """In both orders, and at a length where the runtime agrees that they do."""
    for pair in ((a, b), (b, a)):
        found = diff(*pair)
        assert found.impact == Impact.BEHAVIOR
        changes = [*(change for row in alarms(found) for change in row.changes), *found.interface]
        x = make(1, int(re.search(r"at L = (\d+)", " ".join(change.text for change in changes))[1]))
        [ours], [theirs] = run(a, x=x), run(b, x=x)
        assert ours.shape != theirs.shape or not np.allclose(ours, theirs, atol=1e-3)


def assert_same(a, b):
    assert_quiet(diff(a, b))
    assert_quiet(diff(b, a))


def trimmed(end):
    return sequence(f"{end}; y = Slice(x, zero, end, one)")


def padded(amount):
    return sequence(
        f"{amount}; p = Concat <axis = 0> (zero, zero, zero, more); y = Pad(x, p)",
    )


def test_a_remainder_of_zero_cuts_everything():
    a, b = trimmed("q = Div(n, block); end = Mul(q, block)"), trimmed("r = Mod(n, block); end = Neg(r)")
    assert_parts(a, b)
    assert alarms(diff(a, b))[0].changes[0].text.startswith("at L = 32")  # not "equal up to": they part at 16 too
    assert_same(a, trimmed("r = Mod(n, block); end = Sub(n, r)"))


@pytest.mark.parametrize(
    "wrong",
    [
        "r = Mod(n, block); more = Sub(block, r)",
        "q = Div(n, block); k = Add(q, one); all = Mul(k, block); more = Sub(all, n)",
    ],
)
def test_padding_to_a_multiple(wrong):
    right = padded("m = Neg(n); more = Mod(m, block)")
    assert_parts(right, padded(wrong))
    assert_same(right, padded("r = Mod(n, block); s = Sub(block, r); more = Mod(s, block)"))


def test_a_quotient_that_is_rounded():
    body = "f = Cast <to = 1> (n); q = Mul(f, share); {}; y = Add(x, k)"
    a, b, c = (
        sequence(body.format(k), share=1 / 64)
        for k in ("k = Ceil(q)", "w = Floor(q); k = Add(w, unit)", "m = Neg(q); w = Floor(m); k = Neg(w)")
    )
    assert_parts(a, b)
    assert_same(a, c)


def test_a_stride_that_finds_room_for_one_more_window():
    body = "u = Unsqueeze(x, one); y = Conv <strides = [16], {}> (u, w)"
    a, b, c = (
        sequence(body.format(pads), w=weight(2, 1, 16))
        for pads in ("pads = [0, 15]", "pads = [0, 16]", "pads = [0, 15], dilations = [1]")
    )
    assert_parts(a, b)
    assert_same(a, c)


@pytest.mark.parametrize("narrow", ["INT8", "UINT8", "INT16"])
def test_positions_through_a_narrow_type(narrow):
    body = POSITIONS + "f = Cast <to = 1> (narrow); s = Sin(f); y = Add(x, s)"
    a, b, c = (sequence(body.format(getattr(TensorProto, name))) for name in ("INT64", narrow, "INT32"))
    assert_parts(a, b)
    assert_same(a, c)
    assert_same(b, b)


@pytest.mark.parametrize(("narrow", "length"), [(TensorProto.FLOAT16, 2050), (TensorProto.BFLOAT16, 258)])
def test_positions_through_a_narrow_float(narrow, length):
    body = POSITIONS + "f = Cast <to = 1> (narrow); s = Sin(f); y = Add(x, s)"
    a, b = (sequence(body.format(to)) for to in (TensorProto.FLOAT, narrow))
    for pair in ((a, b), (b, a)):
        assert hazards(diff(*pair)) == [
            f"at L = {length}, a narrow type ruins a constant that is computed from the sizes"
        ]
    assert_same(b, b)


def test_positions_that_are_an_output():
    body = POSITIONS + "y = Cast <to = 7> (narrow)"
    assert_parts(*(sequence(body.format(to), y="int64 y") for to in (TensorProto.INT64, TensorProto.UINT8)))


def test_a_causal_mask_from_narrow_positions():
    body = POSITIONS + "q = Unsqueeze(narrow, one); seen = LessOrEqual(narrow, q); y = Where(seen, x, half)"
    a, b, c = (sequence(body.format(to)) for to in (TensorProto.INT64, TensorProto.UINT8, TensorProto.INT32))
    assert_parts(a, b)
    assert_same(a, c)


@pytest.mark.parametrize(
    "use",
    [
        "f = Cast <to = 1> (narrow); y = Add(x, f)",
        "q = Unsqueeze(narrow, one); f = Cast <to = 1> (q); g = Cast <to = 1> (at); d = Add(f, g); y = MatMul(x, d)",
    ],
)
def test_positions_that_half_precision_only_rounds(use):
    capped = "top = Min(l, cap);" + POSITIONS.replace(" l,", " top,") + "cut = Slice(x, zero, caps, one);"
    body = capped + use.replace("(x,", "(cut,")
    assert_same(*(sequence(body.format(to), cap=4096, caps=[4096]) for to in (TensorProto.FLOAT, TensorProto.FLOAT16)))


def test_half_precision_beside_a_mask_that_is_too_large_to_judge():
    body = (
        POSITIONS
        + """f = Cast <to = 1> (narrow); s = Add(x, f); q = Unsqueeze({by}, one);
        seen = LessOrEqual({by}, q); y = Where(seen, s, half)"""
    )
    a, b, c = (
        sequence(body.format(to, by=by))
        for to, by in ((TensorProto.FLOAT, "at"), (TensorProto.FLOAT16, "at"), (TensorProto.FLOAT16, "f"))
    )
    assert_same(a, b)
    assert diff(a, b).unchecked == []
    assert diff(a, c).impact == Impact.UNKNOWN


@pytest.mark.parametrize("total", ["ReduceSum(m, one)", "CumSum(m, next)"])
@pytest.mark.parametrize("mask", ["m = Identity(x)", "k = Greater(x, first); m = Cast <to = 7> (k)"])
def test_a_count_through_a_narrow_type(mask, total):
    body = f"{mask}; s = {total}; c = Cast <to = {{}}> (s); y = Cast <to = 7> (c)"
    a, b, c = (
        sequence(body.format(to), "int64[1, L] x", "int64 y")
        for to in (TensorProto.INT64, TensorProto.UINT8, TensorProto.INT32)
    )
    assert_parts(a, b, lambda *shape: np.ones(shape, np.int64))
    assert_same(a, c)


def test_a_loop_that_stops_early():
    loop = """y = Loop(turns, go, start) <body = turn (int64 i, bool on, float[1] s) => (bool still, float[1] t) {
        kept = Mul(s, half) new = Gather <axis = 1> (x, i) t = Add(kept, new) still = Identity(on) }>"""
    a, b, c = (
        sequence(f"turns = {turns}; {loop}", go=True, start=[0.0], cap=100)
        for turns in ("Identity(l)", "Min(l, cap)", "Max(l, first)")
    )
    assert_parts(a, b)
    assert_same(a, c)


def test_a_branch_against_a_selected_factor():
    branches = """y = If(long) <then_branch = halve () => (float[1, L] h) { h = Mul(x, half) },
        else_branch = keep () => (float[1, L] k) { k = Identity(x) }>"""
    a = sequence(f"long = Greater(l, limit); {branches}", limit=300)
    b, c = (
        sequence("long = Greater(l, limit); f = Where(long, half, unit); y = Mul(x, f)", limit=n) for n in (256, 300)
    )
    assert_parts(a, b)
    assert_same(a, c)


def test_a_reflection_needs_more_values_than_it_adds():
    a = sequence('y = Pad <mode = "reflect"> (x, pads)', pads=[0, 4, 0, 0])
    b, c = (
        sequence("m = Slice(x, start, end, one, back); y = Concat <axis = 1> (m, x)", start=[s], end=[e], back=[-1])
        for s, e in ((4, 0), (5, 1))
    )
    assert alarms(diff(a, b)) == []
    assert hazards(diff(a, b)) == ["at L = 1, this step fails only in A"]
    assert diff(a, c).impact == Impact.BEHAVIOR


def test_a_transform_needs_one_whole_frame():
    a = sequence(
        "u = Unsqueeze(x, last); s = STFT(u, hop, w); y = Shape <end = 2> (s)",
        y="int64 y",
        last=[2],
        hop=8,
        w=weight(32),
    )
    b = sequence(
        "u = Unsqueeze(x, one); s = Conv <strides = [8]> (u, w); t = Squeeze(s, one); y = Shape(t)",
        y="int64 y",
        w=weight(1, 1, 32),
    )
    assert hazards(diff(a, b)) == []
    assert hazards(diff(a, sequence("y = Shape(x)", y="int64 y"))) == ["at L = 1, this step fails only in A"]
