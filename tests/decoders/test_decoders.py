"""One checkpoint from different tool chains is quiet, and one fault is one cause. The truth comes from running."""

import tracemalloc

import numpy as np
import pytest

import mdiff
from mdiff.results.causes import causes_of
from mdiff.results.diff import Impact
from tests.decoders.models import agree, buffer, fused, tables, written_out
from tests.engine.models import assert_quiet, diff, hazards, model

FAITHFUL = {
    "fused": (written_out(), fused()),
    "window": (written_out(window=30), fused(window=30)),
    "interleaved": (written_out(interleaved=True), fused(interleaved=True)),
    "soft cap": (written_out(cap=2.0), fused(cap=2.0)),
    "buffer": (written_out(), buffer()),
    "fused and buffer": (fused(), buffer()),
}
SPOILT = {name: np.where(np.arange(256)[:, None] < 100, table, 0) for name, table in tables().items()}
FAULTY = {
    "the soft cap is missing in A and 2 in B": (written_out(), fused(cap=2.0)),
    "the soft cap is 3 in A and 2 in B": (written_out(cap=3.0), fused(cap=2.0)),
    "the rotary base (theta) is 10000 in A and 500000 in B": (written_out(), fused(**tables(5e5))),
    "the rotary base (theta) is 10000 in A and 20000 in B": (fused(), buffer(base=2e4)),
    "the rotary amplitude is 1 in A and 1.2 in B": (fused(), fused(**{k: v * 1.2 for k, v in tables().items()})),
    "rotary_interleaved is 0 in A and 1 in B": (written_out(), written_out(interleaved=True)),
    "rotary_interleaved is 1 in A and 0 in B": (fused(interleaved=True), written_out()),
    "the window is 45 in A and unlimited in B: equal up to length 45": (written_out(window=45), fused()),
    "the window is 44 in A and 45 in B: equal up to length 44": (fused(window=44), written_out(window=45)),
    "attention is causal in A and causal but 1 ahead in B": (fused(), written_out(ahead=1)),
    "after 61 past tokens, the cache is written at offset 60 in B": (written_out(), buffer(offset=-1)),
}


def the_cause(a, b):
    result = diff(a, b)
    [cause] = causes_of(result.rows)
    assert cause.impact == Impact.BEHAVIOR
    assert all(change.impact < Impact.UNKNOWN for change in result.interface)
    return cause.text


@pytest.mark.parametrize("name", FAITHFUL)
def test_a_faithful_pair_is_quiet(name):
    a, b = FAITHFUL[name]
    assert agree(a, b)
    for result in (diff(a, b), diff(b, a)):
        assert (result.impact < Impact.UNKNOWN, result.unchecked) == (True, [])


@pytest.mark.parametrize("text", FAULTY)
def test_a_fault_is_one_cause(text):
    a, b = FAULTY[text]
    assert "offset" in text or not agree(a, b)  # the runtime refuses an offset of -1
    assert the_cause(a, b).startswith(text)
    assert the_cause(b, a)


def test_a_table_of_angles_is_read_to_its_end():
    a, b = written_out(), fused(**SPOILT)
    assert agree(a, b, 99)
    assert not agree(a, b, 102)
    assert the_cause(a, b) == "the rotary angles are equal at first, and differ at position 100"


def test_positions_that_are_off_by_one():
    assert the_cause(fused(), written_out(shift=1)).endswith("as if it were at 17 in A and at 18 in B")


def test_padding_that_is_not_masked():
    assert the_cause(written_out(), written_out(padding=False)) == "padding is masked in A and ignored in B"


def test_what_a_caller_must_know_is_said():
    result = diff(written_out(), fused())
    assert "input positions is only in A, and is taken to be the positions that follow the past" in [
        change.text for change in result.interface
    ]
    assert hazards(result) == [
        "in B, the mask only gives the number of tokens, so results differ unless padding is at the end",
        "at P = 234, this step fails only in B: its table ends after 256 positions",
    ]


def test_two_kinds_of_cache_are_described_once():
    [change] = [change for change in diff(written_out(), buffer()).interface if "cache" in change.field]
    assert change.text.startswith("the cache is 2 tensors that each call extends in A and 2 buffers written at a")


def test_any_large_number_blocks_a_key_but_only_infinity_gives_nan():
    assert_quiet(diff(written_out(), written_out(blocked=-1e4)))
    assert hazards(diff(written_out(), written_out(blocked=-np.inf))) == [
        "a query whose keys are all masked gives an average in A and NaN in B"
    ]


def test_a_long_window_does_not_cost_its_square():
    a, b = written_out(window=100_000), written_out(window=100_001)
    tracemalloc.start()
    try:
        assert the_cause(a, b).startswith("the window is 100000 in A and 100001 in B")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["fused", "buffer"])
def test_a_run_feeds_both_the_same_call(name):
    run = mdiff.diff(*FAITHFUL[name], run=True).run
    assert run.outputs
    assert (run.divergences, [output.name for output in run.outputs if not output.close]) == ([], [])


def test_a_table_that_is_shorter_than_the_usual_sizes():
    assert diff(written_out(), fused(**tables(rows=16))).impact < Impact.UNKNOWN
    assert (
        the_cause(written_out(), fused(**tables(100, rows=16))) == "the rotary base (theta) is 10000 in A and 100 in B"
    )


def test_a_mask_that_is_too_weak_is_no_mask():
    assert diff(written_out(), written_out(blocked=-5.0)).impact == Impact.BEHAVIOR


def grouped(axis, heads=4):
    body = """wide = Unsqueeze(kv, axis); copies = Expand(wide, sizes); all = Reshape(copies, merged);
        split = Reshape(q, heads); keys = Reshape(all, heads); across = Transpose <perm = [0, 1, 3, 2]> (keys);
        scores = MatMul(split, across); shares = Softmax(scores); y = MatMul(shares, keys)"""
    shapes = {"sizes": [1, 2, 2, 1, 1], "merged": [1, 4, -1, 8], "heads": [1, heads, -1, 32 // heads]}
    return model(body, x="float[1, 4, N, 8] q, float[1, 2, N, 8] kv", axis=[axis], **shapes)


@pytest.mark.parametrize(
    ("other", "text"),
    [(grouped(1), "of [0, 0, 1, 1] in A and [0, 1, 0, 1] in B"), (grouped(2, 2), "4 heads in A and 2 in B")],
)
def test_heads_are_named(other, text):
    assert text in causes_of(diff(grouped(2), other).rows)[0].text


def with_stored_mask(mask):
    body = """k = Transpose <perm = [0, 2, 1]> (x); scores = MatMul(x, k); n = Shape <start = 1, end = 2> (x);
        ends = Concat <axis = 0> (n, n); kept = Slice(mask, starts, ends); masked = Where(kept, scores, low);
        shares = Softmax(masked); y = MatMul(shares, x)"""
    return model(body, x="float[N, L, 8] x", mask=mask, starts=[0, 0], low=-1e9)


def test_one_entry_of_a_stored_mask():
    causal = np.tri(100, dtype=bool)
    edited = causal.copy()
    edited[70, 3] = False
    assert_quiet(diff(with_stored_mask(edited), with_stored_mask(edited)))
    assert "equal up to L = 70" in the_cause(with_stored_mask(causal), with_stored_mask(edited))
