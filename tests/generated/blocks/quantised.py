"""Quantised weights and activations, beside their float forms. An edit here bites only on a quantised form."""

import numpy as np

from tests.generated.blocks.table import block
from tests.generated.graphs import FLOAT, HALF, INT64


def quantise(w, top, axis=None, widen=1.0, rounded=np.rint):
    """Symmetric codes within ±top, and their scale."""
    scale = (np.abs(w).max(axis) / top * widen + 1e-12).astype(np.float32)
    return np.clip(rounded(w / scale), -top, top).astype(np.int8), scale


def round_trip(g, x, scale, zero):
    return g.DequantizeLinear(g.QuantizeLinear(x, scale, np.uint8(zero)), scale, np.uint8(zero))


@block(
    "float",
    lossy=("per tensor", "per channel", "cast and scale", "few bits"),
    zero=(0, 1),
    read_as=(1.0, 8 / 7),
    widen=(1.0, 300.0, 0.2),
    rounded=(np.rint, np.floor),
)
def quantised_weight(g, x, form, zero, read_as, widen, rounded):
    w = g.weight("w", 8, 64, fan_in=8)
    if form != "float":
        codes, scale = quantise(
            w, 7 if form == "few bits" else 127, None if form == "per tensor" else 0, widen, rounded
        )
        if form == "cast and scale":
            w = g.Mul(g.Sub(g.cast(codes, FLOAT), float(zero)), scale * read_as)
        else:
            w = g.DequantizeLinear(codes, scale * read_as, np.full(scale.shape, zero, np.int8), axis=1)
    return g.MatMul(g.Relu(g.MatMul(x, w)), g.weight("down", 64, 8, fan_in=32))


@block("float", lossy=("half", "palette"), entries=(256, 2))
def stored_weight(g, x, form, entries):
    w = g.weight("w", 8, 8, fan_in=8)
    if form == "palette":
        palette = np.linspace(w.min(), w.max(), entries)
        return g.MatMul(x, g.Gather(palette, g.cast(np.abs(w[..., None] - palette).argmin(-1).astype(np.uint8), INT64)))
    return g.MatMul(x, g.cast(w.astype(np.float16), FLOAT) if form == "half" else w)


@block("float", lossy=("half",), gain=(1.0, 1.05))
def half_layer(g, x, form, gain):
    x, w = g.Tanh(x), g.weight("w", 8, 8, fan_in=8) * gain
    return g.cast(g.MatMul(g.cast(x, HALF), w.astype(np.float16)), FLOAT) if form == "half" else g.MatMul(x, w)


@block("float", lossy=("pair", "written out"), step=(1 / 127, 1e-4, 2.0), zero=(128, 0), read_as=(1.0, 2.0, None))
def quantised_activation(g, x, form, step, zero, read_as):
    x = g.Tanh(x)
    if form == "float":
        return x
    if form == "written out":
        codes = g.Clip(g.Add(g.Round(g.Div(x, step)), float(zero)), 0.0, 255.0)
        return g.Mul(g.Sub(codes, float(zero)), step * read_as) if read_as else codes
    codes = g.QuantizeLinear(x, step, np.uint8(zero))
    return g.DequantizeLinear(codes, step * read_as, np.uint8(zero)) if read_as else g.cast(codes, FLOAT)


@block("float", lossy=("kept", "absorbed"), zero=(0, 128))
def quantised_relu6(g, x, form, zero):
    x = x if form == "absorbed" else g.Clip(x, 0.0, 6.0)
    return x if form == "float" else round_trip(g, x, 6 / 255, zero)


@block("float", lossy=("pair",), gives=None, fitted_to=("both", "scores"))
def quantised_concat(g, x, form, fitted_to):
    y = g.Concat(g.Mul(g.Tanh(x), 3.0), g.Sigmoid(x), axis=3)
    return y if form == "float" else round_trip(g, y, *((3 / 127, 128) if fitted_to == "both" else (1 / 255, 0)))


@block("float", lossy=("integer product", "dequantised"), scale=("own", "forgotten", "another's"), zero=(True, False))
def dynamic_quantisation(g, x, form, scale, zero):
    w = g.weight("w", 8, 8, fan_in=8)
    if form == "float":
        return g.MatMul(x, w)
    codes, step, point = g.DynamicQuantizeLinear(x, results=3)
    if scale != "own":
        step = 1.0 if scale == "forgotten" else g.DynamicQuantizeLinear(g.Sigmoid(x), results=3)[1]
    point = point if zero else np.uint8(0)
    if form == "dequantised":
        return g.MatMul(g.DequantizeLinear(codes, step, point), w)
    weights, weight_step = quantise(w, 63)  # more would saturate ONNX Runtime's kernel on some processors
    return g.Mul(g.cast(g.MatMulInteger(codes, weights, point), FLOAT), g.Mul(step, weight_step))


@block("float", lossy=("pairs", "integer op"), covered=(1.0, 0.1), read_as=(1.0, 1.5))
def static_quantisation(g, x, form, covered, read_as):
    x, w = g.Sigmoid(x), g.weight("w", 8, 8, fan_in=8)
    if form == "float":
        return g.MatMul(x, w)
    (codes, scale), step = quantise(w, 63), np.abs(w).sum(0).max() / 127 * covered
    if form == "pairs":
        y = g.MatMul(round_trip(g, x, 1 / 255, 0), g.DequantizeLinear(codes, scale))
        y = g.QuantizeLinear(y, step, np.uint8(128))
    else:
        x = g.QuantizeLinear(x, 1 / 255, np.uint8(0))
        y = g.QLinearMatMul(x, 1 / 255, np.uint8(0), codes, scale, np.int8(0), step, np.uint8(128))
    return g.DequantizeLinear(y, step * read_as, np.uint8(128))
