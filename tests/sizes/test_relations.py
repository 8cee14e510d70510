"""How dimensions relate, and sizes that are baked into a model."""

import pytest

import mdiff
from tests.cli.models import ROOT
from tests.engine.models import alarms, assert_quiet, diff, hazards, model, weight

FLEXIBLE = "s = Shape <end = 2> (x); to = Concat <axis = 0> (s, heads); r = Reshape(x, to); y = Softmax(r)"


def first_sizes(body, x, **constants):
    same = model(body, x=x, **constants)
    assert_quiet(result := diff(same, same))
    return result.notes[0].partition(", and at")[0].removeprefix("compared at ")


def test_a_dynamic_model_is_compared_at_the_fixed_shape():
    fixed = model("r = Reshape(x, to); y = Softmax(r)", x="float[1, 93, 8] x", to=[1, 93, 2, 4])
    result = diff(model(FLEXIBLE, x="float[1, length, 8] x", heads=[2, 4]), fixed)
    assert (alarms(result), result.notes) == ([], ["compared at length = 93"])
    assert hazards(result) == ["x is fixed in B: equal at length = 93 only"]


def test_a_total_is_found_whatever_it_is_called():
    inputs = "float[1, p] old, float[1, q] x, float[1, r] mask"
    assert first_sizes("c = Concat <axis = 1> (old, x); y = Mul(c, mask)", inputs) == "p = 23, q = 13, r = 36"


def test_a_name_alone_makes_no_total():
    inputs = "float[1, past] a, float[1, new] b, float[1, total] c"
    assert first_sizes("y = Concat <axis = 1> (a, b, c)", inputs) == "past = 23, new = 13, total = 17"


def test_dimensions_without_names_that_must_be_equal():
    assert first_sizes("y = Add(x, z)", "float[1, ?] x, float[1, ?] z") == "x[1] = 23, z[1] = 23"


def test_a_smallest_length():
    sizes = first_sizes("y = Conv(x, w)", "float[1, 1, length] x", w=weight(2, 1, 400))
    assert int(sizes.removeprefix("length = ")) > 400


def test_a_multiple():
    assert first_sizes("y = Reshape(x, to)", "float[1, length] x", to=[1, -1, 8]) == "length = 16"


@pytest.mark.parametrize("length", ["length", 93])
def test_a_baked_length_is_not_hidden(length):
    source = model(FLEXIBLE, x=f"float[1, {length}, 8] x", heads=[2, 4])
    baked = model("r = Reshape(x, to); y = Softmax(r)", x="float[1, length, 8] x", to=[1, 93, 2, 4])
    result = diff(source, baked)
    assert hazards(result) == ["B claims to be dynamic, but this step only works at length = 93"]
    assert alarms(result) == []
    assert_quiet(diff(source, model("r = Reshape(x, to); y = Softmax(r)", x="float[1, length, 8] x", to=[1, -1, 2, 4])))


def test_a_baked_length_is_found_though_twice_as_much_exceeds_a_table():
    body = "n = Shape <start = 1, end = 2> (x); p = Slice(table, zero, n); s = Add(x, p); y = Reshape(s, to)"
    a, b = (model(body, x="float[1, L, 8] x", table=weight(100, 8), zero=[0], to=[1, n, 2, 4]) for n in (-1, 64))
    assert hazards(diff(a, b)) == ["B claims to be dynamic, but this step only works at L = 64"]


def test_a_total_follows_from_two_lengths_that_the_caller_fixes():
    decoders = (ROOT / f"examples/mistral-{name}.onnx" for name in ("optimum", "genai"))
    result = mdiff.diff(*decoders, shapes={"sequence_length": 100, "past_sequence_length": 0})
    assert {change.field for row in result.rows for change in row.alarms} == {"window"}
    assert result.run.outputs
