"""Telling rounding from change."""

import numpy as np
import pytest

from mdiff.diffing.align.nearest import MOST_RIVALS, nearest
from mdiff.results.diff import Impact
from tests.engine.models import alarms, assert_quiet, diff, model, sentence, the_alarm, weight

SIZES = pytest.mark.parametrize("size", [16, 640], ids=["one chunk", "several chunks"])


def dense(values):
    return model("y = MatMul(x, w)", x=f"float[2, {len(values)}] x", w=values)


def half(values):
    body = "f = Cast <to = 1> (w); y = Gemm <transB = 1> (x, f)"
    return model(body, x=f"float[2, {len(values)}] x", w=values.T.astype(np.float16))


def widened(values):
    return dense(values.astype(np.float16).astype(np.float32))


def int8(values):
    scale = abs(values).max(axis=0) / 127
    body = "f = DequantizeLinear(w, s); y = MatMul(x, f)"
    return model(body, x=f"float[2, {len(values)}] x", w=np.round(values / scale).astype(np.int8), s=scale)


def dynamic(values):
    scale = abs(values).max() / 127
    body = """q, xs, z = DynamicQuantizeLinear(x); m = MatMulInteger(q, w, z); f = Cast <to = 1> (m);
        both = Mul(xs, s); y = Mul(f, both)"""
    return model(body, x=f"float[2, {len(values)}] x", w=np.round(values / scale).astype(np.int8), s=scale)


STORAGES = pytest.mark.parametrize("store", [half, widened, int8, dynamic])


@SIZES
@STORAGES
def test_rounding_is_precision(size, store):
    result = diff(dense(weight(size, size)), store(weight(size, size)))
    assert_quiet(result)
    assert result.impact == Impact.PRECISION


@SIZES
@STORAGES
def test_one_flipped_channel_is_behavior(size, store):
    flipped = weight(size, size)
    flipped[:, 11] *= -1
    [change, *_] = the_alarm(diff(dense(weight(size, size)), store(flipped))).changes
    assert "all in channel 11" in change.text
    assert change.error.worst_channel == 11


@SIZES
@pytest.mark.parametrize("value", [0.3, np.nan, np.inf])
def test_the_very_last_value_is_read(size, value):
    changed = weight(size, size)
    changed[-1, -1] += value
    assert f"differs in 1 of {size * size:,} values" in sentence(diff(dense(weight(size, size)), dense(changed)))


@SIZES
def test_the_figures_are_those_of_all_values(size):
    a, b = weight(size, size), weight(size, size) + weight(size, size, seed=1) / 4
    error = the_alarm(diff(dense(a), dense(b))).changes[0].error
    assert error.largest == pytest.approx(abs(a - b).max(), rel=1e-4)
    assert error.relative == pytest.approx(np.linalg.norm(a - b) / np.linalg.norm(a), rel=1e-3)
    assert error.cosine == pytest.approx(np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b), rel=1e-3)
    assert error.worst_channel == ((a - b) ** 2).sum(axis=0).argmax()


@STORAGES
def test_a_transposed_matrix_is_recognised(store):
    assert sentence(diff(dense(weight(16, 16)), store(weight(16, 16).T))) == "weight is transposed in B"


def test_a_scaled_matrix_is_recognised():
    assert sentence(diff(dense(weight(16, 16)), dense(weight(16, 16) * 2))) == "weight is 2 times as large in B"


@pytest.mark.parametrize(
    "body",
    [
        "p = MatMul(x, v); r = Relu(p); q = MatMul(r, w); y = Tanh(q)",
        "p = MatMul(x, v); q = MatMul(x, w); t = Transpose(q); y = MatMul(p, t)",
    ],
    ids=["in a row", "side by side"],
)
def test_two_swapped_weights_are_recognised(body):
    v, w = weight(8, 8), weight(8, 8, seed=1)
    found = alarms(diff(model(body, v=v, w=w), model(body, v=w, w=v)))
    assert [(row.a[0].outputs[0], row.b[0].outputs[0]) for row in found] == [("p", "p"), ("q", "q")]
    assert all("swapped" in row.changes[0].text for row in found)


def test_a_moved_scale_is_folded_into_the_weights_that_a_row_shows():
    body = "m = MatMul(x, w); a = Add(m, b); r = Relu(a); y = Mul(r, s)"
    w, b = weight(8, 8), weight(8)
    result = diff(model(body, w=w, b=b, s=2.0), model(body, w=w * 2, b=b * 2, s=1.0))
    assert_quiet(result)
    assert [np.allclose(pair.a.array(), pair.b.array()) for pair in result.rows[0].weights] == [True, True]


def test_absent_weights_are_unchecked_and_not_equal():
    result = diff("vit/anonymous.onnx", "vit/source.onnx")
    assert alarms(result) == []
    assert "weights were not compared" in result.unchecked[0]


def test_without_weights_scalars_are_still_settings():
    def scaled(values, factor):
        return model("m = MatMul(x, w); s = Mul(m, f); y = Tanh(s)", w=values, f=factor)

    result = diff(scaled(weight(8, 8), 2.0), scaled(weight(8, 8, seed=1), 2.0), weights=False)
    assert (result.differs, result.unchecked) == (False, [])
    assert (
        sentence(diff(scaled(weight(8, 8), 2.0), scaled(weight(8, 8), 3.0), weights=False))
        == "scale is 2 in A and 3 in B"
    )


def chain(scales):
    body = "".join(f"a{i} = Mul(h{i}, s{i}); h{i + 1} = Softmax(a{i}); " for i in range(len(scales)))
    weights = {f"s{i}": scale for i, scale in enumerate(scales)}
    return model(body, x="float[2, 8] h0", y=f"float h{len(scales)}", **weights)


def test_retrained_weights_that_are_alike_by_chance_do_not_mislead():
    result = diff(chain(weight(400, 8)), chain(weight(400, 8, seed=1)))
    assert all([node.outputs for node in row.a] == [node.outputs for node in row.b] for row in result.rows)
    assert len(alarms(result)) == 400


def test_the_nearest_is_found_among_more_than_are_held_against_each():
    rows = weight(3 * MOST_RIVALS, 48)
    others = -(rows + weight(*rows.shape, seed=1) / 100)[::-1]
    found = nearest(*(each / np.linalg.norm(each, axis=1, keepdims=True) for each in (rows, others)))
    assert dict(found) == dict(enumerate(reversed(range(len(rows)))))


@pytest.mark.parametrize(("spoil", "impact"), [(1, Impact.PRECISION), (-1, Impact.BEHAVIOR)])
def test_codes_that_are_cast_and_scaled_after_the_product(spoil, impact):
    w = weight(8, 8)
    scale = abs(w).max(0) / 127
    codes = np.round(w / scale).astype(np.int8)
    codes[0] *= spoil
    quantised = model("f = Cast <to = 1> (c); m = MatMul(x, f); y = Mul(m, s)", c=codes, s=scale)
    assert diff(model("y = MatMul(x, w)", w=w), quantised).impact == impact
