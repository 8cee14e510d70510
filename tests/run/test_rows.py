"""Each kind of divergence, beside its harmless twin."""

import tracemalloc

import numpy as np
import pytest

import mdiff
from mdiff.numerics.rounding import Rounded
from tests import FIXTURES
from tests.cli.models import blocks
from tests.run.models import diverging, figures, made, model, noise, run

W, V = noise(16, 16) / 4, noise(16, 16, seed=1) / 4
PLAIN = "h = MatMul(x, w) r = Tanh(h) y = MatMul(r, v)"
HALF = "c = Cast<to=10>(x) h = MatMul(c, w) r = {}(h) z = MatMul(r, v) y = Cast<to=1>(z)"


def half(activation="Tanh", w=W, v=V):
    return model(HALF.format(activation), w=w.astype(np.float16), v=v.astype(np.float16))


def flipped(weight):
    return weight * np.where(np.arange(16) == 3, -1, 1).astype(np.float32)


def test_later_rows_inherit_an_error_but_do_not_own_it():
    found = run(blocks(), blocks(epsilon=0.01))
    assert [row.layer for row in found.divergences] == ["layers.1/norm"]
    last = figures(found, "y")
    assert last.total.relative > 1e-5
    assert last.own.largest == 0


def test_each_of_several_faults_is_found():
    found = run(blocks(count=5), blocks(count=5, bump=0.5, faulty=(1, 3)))
    assert [row.layer for row in found.divergences] == ["layers.1/fc", "layers.3/fc"]


def test_half_precision_explains_its_rounding_but_no_wrong_weight():
    base = model(PLAIN, w=W, v=V)
    found = run(base, half())
    assert diverging(found) == []
    assert 1e-4 < figures(found, "h").own.relative < 1e-3
    assert diverging(run(half(), base)) == []
    assert diverging(run(base, half(w=W * 1.01))) == ["h"]
    assert diverging(run(half(v=flipped(V)), base)) == ["z"]


def quantised(weight, step=0.03, body="r = Tanh(h)", zero=128):
    scale = np.float32(abs(weight).max() / 127)
    return model(
        f"""q = QuantizeLinear(x, xs, xz)  c = QLinearMatMul(q, xs, xz, w, ws, wz, hs, hz)
        h = DequantizeLinear(c, hs, hz)  {body}  y = MatMul(r, v)""",
        **{"xs": np.float32(0.03), "xz": np.uint8(128), "hs": np.float32(step), "hz": np.uint8(zero)},
        **{"w": np.rint(weight / scale).astype(np.int8), "ws": scale, "wz": np.int8(0), "v": V},
    )


def test_quantisation_explains_rounding_and_clipping_but_no_wrong_channel():
    base = model(PLAIN, w=W, v=V)
    assert diverging(run(base, quantised(W))) == []
    clipped = run(base, quantised(W, step=0.002))
    assert diverging(clipped) == []
    assert figures(clipped, "r").own.relative > 0.3
    assert diverging(run(base, quantised(flipped(W)))) == ["h"]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(("shift", "expected"), [(0, 0), (3, 1)])
def test_a_table_of_codes_explains_its_rounding_only(late, shift, expected):
    """It may be dequantised before the look-up or after it."""
    ports, scale = ("int64[8] x", "float[8, 16] y"), np.float32(abs(W).max() / 100)
    steps = "c = Gather(w, x) h = DequantizeLinear(c, s)" if late else "t = DequantizeLinear(w, s) h = Gather(t, x)"
    coded = model(f"{steps} y = Tanh(h)", *ports, w=np.rint(W / scale + shift).astype(np.int8), s=scale)
    assert len(run(model("h = Gather(w, x) y = Tanh(h)", *ports, w=W), coded).divergences) == expected


def test_roundings_of_a_few_constants_are_explained_although_their_moves_may_cancel():
    body = "p = Mul(x, u) q = Mul(x, v) t = Transpose(q) y = MatMul(p, t)"
    for root in np.float32([8, 12, 20, 24]) ** -0.5:
        base = model(body, "float[64, 16] x", "float[64, 64] y", u=root, v=root)
        narrow = model(body, "float16[64, 16] x", "float16[64, 64] y", u=np.float16(root), v=np.float16(root))
        assert diverging(run(base, narrow)) == []


@np.errstate(all="ignore")
def test_half_precision_is_rounded_as_a_cast_does():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    sizes = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    for values in (sizes, -sizes, sizes * 2):
        assert Rounded().store(values, "float16").tobytes() == values.astype(np.float16).astype(np.float32).tobytes()


@pytest.mark.parametrize(
    "broken",
    ["h = MatMul(x)", 'h = Cast<to="">(x)', "h = Cast<to=99>(x)", "g, h = Tanh(x)", "h = Conv<group=0>(e, k)"],
)
def test_a_malformed_op_is_not_run(broken):
    constants = {"e": noise(1, 0, 4), "k": noise(1, 1, 1)}
    found = run(model("h = Tanh(x) y = Add(h, x)"), model(f"{broken} y = Add(h, x)", **constants))
    assert any(" was run up to " in text for text in found.unchecked)


def hazards(found):
    return [text for figures in found.rows.values() for text in figures.events]


@pytest.mark.parametrize("side", "AB")
def test_a_range_that_clips_real_inputs_is_a_hazard(side):
    pair = [model(PLAIN, w=W, v=V), quantised(W, step=0.005)][:: 1 if side == "B" else -1]
    x = noise(4, 16)
    result = mdiff.diff(*pair, inputs={"x": x})
    [text] = hazards(result.run)
    assert text.startswith(f"in {side}, c spans {(x @ W).min():.2g}"[:-1]) and "quantised to -0.64 to 0.635" in text
    assert result.passes("unknown") and not result.passes("hazard")
    assert "fit your data" not in str(result)
    assert hazards(run(*pair)) == []  # noise is not data


def squeezed(before, after, step, zero=128):
    """A tensor as it is, and quantised."""
    ports = "float[64, 64] x", "float[64, 64] y"
    constants = {"s": np.float32(step), "z": np.uint8(zero), "low": np.float32(0), "high": np.float32(6)}
    coded = f"h = Neg(x) q = QuantizeLinear(h, s, z) d = DequantizeLinear(q, s, z) y = {after}"
    return model(f"d = Neg(x) y = {before}", *ports, **constants), model(coded, *ports, **constants)


@pytest.mark.parametrize(
    ("pair", "size", "expected"),
    [
        (squeezed("Sin(d)", "Sin(d)", 2.6 / 128), 1, 0),  # the 99th percentile
        (squeezed("Sin(d)", "Sin(d)", 1 / 128), 1, 1),
        (squeezed("Sigmoid(d)", "Sigmoid(d)", 8 / 128), 20, 0),
        (squeezed("Clip(d, low, high)", "Identity(d)", 6 / 255, 0), 10, 0),
        (squeezed("Clip(d, low, high)", "Identity(d)", 2 / 255, 0), 10, 1),
        (squeezed("Relu(d)", "Identity(d)", 6 / 255, 0), 10, 1),
    ],
)
def test_clipping_is_quiet_where_it_costs_little(pair, size, expected):
    assert len(hazards(run(*pair, inputs={"x": size * noise(64, 64)}))) == expected


def test_clipping_is_pooled_over_the_samples():
    pair, usual, wide = squeezed("Sin(d)", "Sin(d)", 4 / 128), {"x": noise(64, 64)}, {"x": 3 * noise(64, 64)}
    assert hazards(run(*pair, inputs=[wide, usual]))
    assert not hazards(run(*pair, inputs=[wide, *[usual] * 15]))


@pytest.mark.parametrize(("zero", "expected"), [(0, []), (128, ["r"])])
def test_a_range_from_zero_stands_for_a_relu(zero, expected):
    base = model(PLAIN.replace("Tanh", "Relu"), w=W, v=V)
    assert diverging(run(base, quantised(W, body="r = Identity(h)", zero=zero))) == expected


def test_dynamic_quantisation_is_explained():
    scale = np.float32(abs(W).max() / 127)
    dynamic = model(
        """q, s, z = DynamicQuantizeLinear(x)  i = MatMulInteger(q, w, z)  f = Cast<to=1>(i)
        both = Mul(s, ws)  h = Mul(f, both)  r = Tanh(h)  y = MatMul(r, v)""",
        **{"w": np.rint(W / scale).astype(np.int8), "ws": scale, "v": V},
    )
    found = run(model(PLAIN, w=W, v=V), dynamic)
    assert (diverging(found), found.unchecked) == ([], [])
    assert figures(found, "h").own.relative > 1e-3


@pytest.mark.parametrize("turned", [False, True])
def test_a_step_that_one_side_lacks_is_blamed_and_not_its_reader(turned):
    pair = blocks(), blocks(slope=0.5)
    found = run(*(pair[::-1] if turned else pair))
    assert [row.layer for row in found.divergences] == ["layers.1/extra"]


def test_an_added_step_that_changes_no_value_does_not_diverge():
    base, clipped = (
        model(f"r = Tanh(x) {step} y = MatMul(c, v)", v=V, high=np.float32(2))
        for step in ("c = Identity(r)", "c = Min(r, high)")
    )
    assert diverging(run(base, clipped)) == []


def test_a_dropped_last_step_is_blamed():
    found = run(model("h = MatMul(x, w) y = Softmax(h)", w=W), model("y = MatMul(x, w)", w=W))
    assert diverging(found) == ["y"]
    assert found.first_divergence.a[-1].op == "Softmax"


def test_a_difference_that_the_next_layer_undoes_is_none():
    body, scales = PLAIN.replace("Tanh", "Relu"), np.linspace(0.5, 2, 16, dtype=np.float32)
    base = model(body, w=W, v=V)
    assert diverging(run(base, model(body, w=W * scales, v=V / scales[:, None]))) == []
    assert diverging(run(base, model(body, w=W * scales, v=V))) == ["h"]


def test_overflow_shows_at_the_row_where_it_begins():
    base = model(PLAIN.replace("Tanh", "Abs"), w=W * 1e3, v=V)
    result = mdiff.diff(base, half("Abs", w=W * 1e3), inputs={"x": noise(4, 16) * 100})
    assert made(result.run.first_divergence) == "h"
    assert "float16 overflows" in figures(result.run, "h").events[0]
    assert not result.run.outputs[0].close
    assert not result.passes("hazard")
    assert mdiff.diff(base, half("Abs", w=W * 1e3), inputs={"x": noise(4, 16)}).passes("behavior,hazard")


def test_overflow_inside_a_row_is_found_though_its_result_is_finite():
    norm = "s = Mul(c, c) m = ReduceMean(s, last) e = Add(m, eps) r = Sqrt(e) n = Div(c, r) y = Cast<to=1>(n)"
    a, b = (
        model(f"c = Cast<to={to}>(x) {norm}", last=[-1], eps=t(1e-3)) for to, t in ((1, np.float32), (10, np.float16))
    )
    assert len(run(a, b, inputs={"x": noise(4, 16) * 300}).divergences) == 1
    assert run(a, b, inputs={"x": noise(4, 16) * 10}).divergences == []


def test_a_mask_may_become_minus_infinity_until_it_covers_a_whole_row():
    body = "c = Cast<to={0}>(x) m = Cast<to={0}>(mask) s = Add(c, m) p = Softmax(s) y = Cast<to=1>(p)"
    a, b = (model(body.format(to), "float[4, 16] x, float[4, 16] mask") for to in (1, 10))
    mask = np.zeros((4, 16), np.float32)
    mask[:, 12:] = -1e9
    found = run(a, b, inputs={"mask": mask})
    assert (found.divergences, [f.events for f in found.rows.values() if f.events]) == ([], [])
    mask[0] = -1e9
    found = run(a, b, inputs={"mask": mask})
    assert diverging(found) == ["p"]
    assert figures(found, "p").events == ("in B, NaN begins",)


def test_an_op_that_cannot_be_run_is_named_and_the_rows_before_it_are_compared():
    body = "h = MatMul(x, w) r = vendor.Magic(h) y = MatMul(r, v)"
    found = run(model(body, w=W, v=V), model(body, w=flipped(W), v=V))
    assert diverging(found) == ["h"]
    assert found.outputs == []
    assert "run up to Magic r: vendor.Magic has no translation" in found.unchecked[0]
    assert "did not compare the output y" in found.unchecked[-1]


def test_bodies_read_outer_tensors_and_random_ops_draw_alike():
    body = """h = MatMul(x, w)  n = RandomNormalLike(h)
        total = ReduceSum<keepdims=0>(x)  positive = Greater(total, zero)
        y = If(positive) <then_branch = t () => (float[4, 16] p) { p = Add(h, n) },
                          else_branch = e () => (float[4, 16] q) { q = Sub(h, n) }>"""
    found = run(*(model(body, w=W, zero=np.float32(0)) for _ in range(2)))
    assert (found.unchecked, found.divergences, found.outputs[0].error.largest) == ([], [], 0)


def test_memory_does_not_grow_with_depth():
    def peak(depth):
        steps = " ".join(f"t{i + 1} = {('Softmax', 'Sin')[i % 2]}(t{i})" for i in range(depth))
        deep = model(steps, "float[256, 256] t0", f"float[256, 256] t{depth}")
        tracemalloc.start()
        assert len(run(deep, deep).rows) == depth
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    peak(2)  # imports
    assert peak(200) < 50 * 256 * 256 * 4


FAULTS = {
    "vit/fault-activation.mlpackage": "layers.2/mlp/activation_fn",
    "vit/fault-block.mlpackage": "layers.1/",
    "vit/fault-epsilon.tflite": "layers.2/layernorm_before",
    "unet/fault-resize.tflite": "grow.1",
}
FAITHFUL = (
    *("vit/fp16.mlpackage", "vit/float32.tflite", "vit/ort.onnx", "vit/qdq.onnx", "unet/neuralnetwork.mlmodel"),
    *("resnet/int8.mlpackage", "resnet/float32.tflite", "resnet/unfolded.onnx"),
)


def converted(name):
    return run((FIXTURES / name).with_name("source.onnx"), FIXTURES / name)


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_the_only_divergence(name):
    (row,) = converted(name).divergences
    assert FAULTS[name] in row.layer


@pytest.mark.parametrize("name", FAITHFUL)
def test_a_faithful_conversion_is_quiet_and_close(name):
    found = converted(name)
    assert (found.divergences, found.unchecked) == ([], [])
    assert found.outputs[0].error.cosine > 0.99
    assert sum(figures.own is not None for figures in found.rows.values()) > 10


@pytest.mark.parametrize("factor", [0.5, -1e30])
def test_a_quantised_scalar_is_no_whole_number(factor):
    body, shared = "s = Sub(one, x) y = Mul(s, k)", {"one": np.float32(1)}
    coded = model(
        f"k = DequantizeLinear(code, step) {body}", code=np.int8(100), step=np.float32(factor / 100), **shared
    )
    assert mdiff.diff(model(body, k=np.float32(factor), **shared), coded, run=True).passes("unknown")


def test_a_step_that_a_mask_has_set_is_rounding_and_no_fault():
    ports, mask = ("float[4, 16] x", "float[4, 16] y"), np.where(np.arange(16) < 12, 0, -3e38).astype(np.float32)
    coded = "s = Add(x, mask) q = QuantizeLinear(s, step, zero) d = DequantizeLinear(q, step, zero) y = Softmax(d)"
    b = model(coded, *ports, mask=mask, step=np.float32(3e38 / 255), zero=np.uint8(255))
    found = run(model("s = Add(x, mask) y = Softmax(s)", *ports, mask=mask), b, blame=True)
    assert (found.divergences, len(found.ruined), found.blame[0].culprit) == ([], 1, "activations")
    assert found.advice[-1].after < 1e-5


def test_a_tiny_channel_beside_a_zero_point_is_no_fault():
    coded = "t = Tanh(x) q = QuantizeLinear(t, step, zero) y = DequantizeLinear(q, step, zero)"
    x = noise(4, 16) * np.where(np.arange(16) == 3, 1e-7, 1).astype(np.float32)
    found = run(model("y = Tanh(x)"), model(coded, step=np.float32(0.05), zero=np.uint8(128)), inputs={"x": x})
    assert found.divergences == []


@pytest.mark.parametrize(("bias", "passes"), [(-9.0, False), (-2.0, True)])
def test_a_saturated_bias_that_a_relu_hides_is_a_hazard(bias, passes):
    body, weight, biases = "h = Gemm(d, w, b) y = Relu(h)", W * (np.arange(16) > 0), np.float32([bias, *[0.5] * 15])
    codes = np.clip(biases.astype(float) * 1e9, -(2**31), None).astype(np.int32)
    coded = f"q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) b = DequantizeLinear(codes, tiny) {body}"
    b = model(coded, w=weight, codes=codes, tiny=np.float32(1e-9), s=np.float32(0.04), z=np.int8(0))
    result = mdiff.diff(model(f"d = Identity(x) {body}", w=weight, b=biases), b)
    assert (result.passes("unknown,hazard"), "saturates" in str(result)) == (passes, not passes)
