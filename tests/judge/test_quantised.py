"""Quantised weights: what rounding explains is quiet, and a file's own scale excuses nothing else."""

import numpy as np
import pytest

from mdiff.results.diff import Impact
from tests.engine.models import alarms, assert_quiet, diff, model, run, sentence, weight

X = "float[2, 64] x"
W = weight(64, 64)
STEP = abs(W).max(0) / 7
FLOAT = model("y = MatMul(x, w)", X, w=W)


def quantised(codes, scale=STEP, zero=0):
    body = "w = DequantizeLinear<axis=1>(codes, s, z); y = MatMul(x, w)"
    return model(body, X, codes=codes.astype(np.int8), s=scale, z=np.full(64, zero, np.int8))


def compensated():
    """GPTQ: each row's rounding error is passed on to the later rows, by the inputs' correlations."""
    inputs = weight(256, 64) + weight(256, 8, seed=1) @ weight(8, 64, seed=2)
    hessian = inputs.T @ inputs
    upper = np.linalg.cholesky(np.linalg.inv(hessian + 0.01 * hessian.diagonal().mean() * np.eye(64))).T
    rest, codes = W.copy(), np.zeros_like(W)
    for row in range(64):
        codes[row] = np.clip(np.rint(rest[row] / STEP), -8, 7)
        rest[row:] -= np.outer(upper[row, row:], (rest[row] - codes[row] * STEP) / upper[row, row])
    return codes


def test_rounding_to_nearest_is_precision():
    assert_quiet(diff(FLOAT, quantised(np.rint(W / STEP))))


def test_rounding_that_moves_values_by_more_than_a_step_is_precision():
    codes = compensated()
    assert abs(codes - W / STEP).max() > 1
    assert_quiet(diff(FLOAT, quantised(codes)))


def test_rounding_down_is_no_rounding():
    step = abs(W * np.linspace(1, 6, 64)).max(0) / 127
    a = model("y = MatMul(x, w)", X, w=W * np.linspace(1, 6, 64))
    for rounded, impact in ((np.rint, Impact.PRECISION), (np.floor, Impact.BEHAVIOR)):
        assert diff(a, quantised(rounded(W * np.linspace(1, 6, 64) / step), step)).impact == impact


def test_a_scale_that_leaves_only_zeros():
    assert diff(FLOAT, quantised(np.rint(W / 100), np.full(64, 100.0))).impact == Impact.BEHAVIOR


def test_a_zero_point_that_is_off_by_one():
    codes = np.rint(W / STEP)
    assert "zero point" in sentence(diff(quantised(codes), quantised(codes, zero=1)))
    assert diff(FLOAT, quantised(codes, zero=1)).impact == Impact.BEHAVIOR
    assert_quiet(diff(quantised(codes), quantised(codes + 1, zero=1)))


def test_the_same_codes_under_scales_that_went_through_half_precision():
    codes, half = np.rint(W / STEP), STEP.astype(np.float16).astype(np.float32)
    assert diff(quantised(codes), quantised(codes, half)).impact == Impact.PRECISION
    assert diff(quantised(codes), quantised(codes, (half * 1.01).astype("e").astype("f"))).impact == Impact.BEHAVIOR


@pytest.mark.parametrize("undone", [True, False])
def test_a_scale_per_channel_that_moved_before_rounding(undone):
    factors = np.exp(weight(64, seed=3) / 2)
    moved = W * (factors if undone else factors[::-1])[:, None]
    step = abs(moved).max(0) / 127
    norm = "n = LayerNormalization(x, g);"
    a = model(f"{norm} y = MatMul(n, w)", X, g=weight(64), w=W)
    b = model(
        f"{norm} w = DequantizeLinear<axis=1>(codes, s); y = MatMul(n, w)",
        X,
        g=weight(64) / factors,
        codes=np.rint(moved / step).astype(np.int8),
        s=step,
    )
    x = weight(2, 64)
    assert np.allclose(run(a, x=x), run(b, x=x), atol=0.5) == undone
    assert bool(alarms(diff(a, b))) != undone


@pytest.mark.parametrize(("scale", "impact"), [("both", Impact.PRECISION), ("s", Impact.BEHAVIOR)])
def test_the_scale_of_a_dynamic_quantisation_must_come_back(scale, impact):
    step = float(abs(W).max() / 127)
    body = "q, xs, xz = DynamicQuantizeLinear(x); p = MatMulInteger(q, codes, xz); f = Cast<to=1>(p);"
    b = model(f"{body} both = Mul(xs, s); y = Mul(f, {scale})", X, codes=np.rint(W / step).astype(np.int8), s=step)
    assert diff(FLOAT, b).impact == impact


@pytest.mark.parametrize(("off", "impact"), [(0, Impact.PRECISION), (1, Impact.BEHAVIOR)])
def test_a_palette_that_is_spelled_as_a_gather(off, impact):
    table = np.linspace(W.min(), W.max(), 64)
    codes = np.minimum(abs(W[..., None] - table).argmin(-1) + off, 63).astype(np.uint8)
    b = model("i = Cast<to=7>(codes); w = Gather(table, i); y = MatMul(x, w)", X, table=table, codes=codes)
    assert diff(FLOAT, b).impact == diff(b, FLOAT).impact == impact


@pytest.mark.parametrize("seed", range(4))
def test_coarse_weights_after_a_fault_do_not_explain_it(seed):
    """Inputs that are nearly alike leave a result few ways to differ, and some perturbation may go as far."""
    w = weight(8, 64, seed=seed)
    step = abs(w).max(0) / 7
    numbers = {"codes": np.rint(w / step).astype(np.int8), "s": step, "v": weight(64, 8)}
    layers = "w = DequantizeLinear<axis=1>(codes, s); m = MatMul(t, w); r = Relu(m); y = MatMul(r, v)"
    a, b = (
        model(f"p = Softmax(x); l = LogSoftmax(p); t = {moved}(l); {layers}", "float[8, 8] x", **numbers)
        for moved in ("Identity", "Transpose")
    )
    assert diff(a, b).impact == diff(b, a).impact == Impact.BEHAVIOR
