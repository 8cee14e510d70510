"""Models that agree at most sizes. Each pair is also run, at the size that mdiff names."""

import re

import numpy as np
import pytest

from mdiff.results.diff import Impact
from tests.engine.models import alarms, assert_quiet, diff, hazards, model, run, sentence, weight

SEQUENCE = "float[N, L, 4] x"
TABLE = "n = Shape <start = 1, end = 2> (x); p = Slice(table, zero, n); y = Add(x, p)"


def agree(a, b, *shape):
    x = weight(*shape)
    [ours], [theirs] = run(a, x=x), run(b, x=x)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, atol=1e-5)


def assert_parts_after(a, b, length):
    assert agree(a, b, 2, length, 4)
    assert not agree(a, b, 2, length + 1, 4)
    for pair in ((a, b), (b, a)):
        assert sentence(diff(*pair)).startswith(f"equal up to L = {length};")


def cut_at(end, stride=1):
    body = "s = Slice(x, zero, all, one, stride); y = Slice(s, zero, end, one)"
    return model(body, x=SEQUENCE, zero=[0], one=[1], end=[end], all=[2**62], stride=[stride])


def test_a_slice_that_only_long_inputs_reach():
    assert_parts_after(cut_at(512), cut_at(1024), 512)
    assert_quiet(diff(cut_at(512), cut_at(512)))


def test_a_limit_behind_a_stride():
    assert diff(cut_at(100, 4), cut_at(101, 4)).impact == Impact.BEHAVIOR


def test_a_table_is_compared_to_its_last_row():
    table = weight(300, 4)
    spoilt = table.copy()
    spoilt[-1] = 0
    a, b = (model(TABLE, x=SEQUENCE, table=values, zero=[0]) for values in (table, spoilt))
    assert_parts_after(a, b, 299)


def test_a_rounded_table_is_quiet():
    table = weight(300, 4)
    half = "t = Cast <to = 1> (half);" + TABLE.replace("table", "t")
    assert_quiet(
        diff(
            model(TABLE, x=SEQUENCE, table=table, zero=[0]), model(half, x=SEQUENCE, half=table.astype("f2"), zero=[0])
        )
    )


def test_a_shorter_table_is_a_limit():
    a, b = (model(TABLE, x=SEQUENCE, table=weight(300, 4)[:rows], zero=[0]) for rows in (300, 100))
    assert hazards(diff(a, b)) == ["at L = 101, this step fails only in B"]


def test_padding_that_was_frozen_for_even_sizes():
    a, b = (
        model(f"y = Conv <strides = [2, 2], {pads}> (x, w)", x="float[1, 2, H, W] x", w=weight(2, 2, 3, 3))
        for pads in ('auto_pad = "SAME_UPPER"', "pads = [0, 0, 1, 1]")
    )
    height, width = map(int, re.match(r"at H = (\d+), W = (\d+)", sentence(diff(a, b))).groups())
    assert not agree(a, b, 1, 2, height, width)


def test_a_size_that_became_a_number():
    a = model("n = Shape <end = 1> (x); f = Cast <to = 1> (n); y = Add(x, f)", x=SEQUENCE)
    assert diff(a, model("y = Add(x, two)", x=SEQUENCE, two=2.0)).impact == Impact.BEHAVIOR


def test_a_squeeze_that_takes_the_batch_with_it():
    a, b = (model(f"y = Squeeze({operands})", x="float[N, 1, 4] x", one=[1]) for operands in ("x, one", "x"))
    assert hazards(diff(a, b)) == ["at N = 1, output y is [1, 4] in A and [4] in B"]


@pytest.mark.parametrize(("values", "impact"), [(200, Impact.BEHAVIOR), (30, Impact.NONE)])
def test_a_length_that_the_values_decide(values, impact):
    body = "n = NonZero(x); y = Slice(n, zero, most, one)"
    a, b = (model(body, x=f"float[{values}] x", y="int64 y", zero=[0], one=[1], most=[most]) for most in (100, 30))
    assert diff(a, b).impact == impact


def test_an_equal_pair_says_where_it_was_compared():
    assert diff(cut_at(64), cut_at(64)).notes == [
        "compared at N = 2, L = 23, and at N = 1, 3, 4; L = 1, 24, 46, 63, 64, 65"
    ]


def test_one_row_of_a_long_table():
    table = np.ones((200_000, 4), np.float32)
    spoilt = table.copy()
    spoilt[150_001] = 2
    a, b = (model(TABLE, x=SEQUENCE, table=values, zero=[0]) for values in (table, spoilt))
    assert sentence(diff(a, b)).startswith("equal up to L = 150001;")


def test_a_constant_that_grows_with_the_square_is_sampled():
    body = """n = Shape <start = 1, end = 2> (x); l = Squeeze(n); at = Range(zero, l, one); own = Unsqueeze(at, last);
        apart = Sub(own, at); near = Less(apart, reach); band = Cast <to = 1> (near); y = MatMul(band, x)"""
    a, b = (model(body, x=SEQUENCE, zero=0, one=1, last=[1], reach=reach) for reach in (50_000, 60_000))
    [row] = alarms(diff(a, b))
    assert (row.impact, row.changes[0].text.partition(";")[0]) == (Impact.UNKNOWN, "equal up to L = 50000")
