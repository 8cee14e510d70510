"""ONNX's ops and settings from after opset 23, said in opset 23. What is not here is left to `definitions`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mdiff.graph import Untranslatable, dtypes
from mdiff.readers.kit.call import untranslatable
from mdiff.readers.onnx.call import Call, Translation


def _added_later(**neutral: Any) -> Translation:
    def translate(call: Call) -> Sequence[str]:
        call.expect(**neutral)
        return call.forward(call.kind, *call.node.inputs)

    return translate


def _attention(call: Call) -> Sequence[str]:
    call.expect(left_window_size=-1, right_window_size=-1)
    return call.forward("Attention", *call.inputs(6))


def _swish(call: Call, x: str) -> str:
    return call.silu(x, call.scaled(x, call.take("alpha", 1.0)))


def _gated(call: Call, activation: Callable[[Call, str], str]) -> str:
    gate, x = call.inputs(2)
    return call.op("Mul", activation(call, gate), x)


def _log1p(call: Call) -> str:
    (x,) = call.inputs(1)
    return call.op("Log", call.op("Add", x, call.like(1, x)))


def _expm1(call: Call) -> str:
    (x,) = call.inputs(1)
    return call.op("Sub", call.op("Exp", x), call.like(1, x))


def _mod(call: Call) -> str:
    """Floats may now take the divisor's sign, as integers always could."""
    (x, y), fmod = call.inputs(2), call.take("fmod", 0)
    dtype = call.value(y).dtype or call.value(x).dtype
    return call.floor_mod(x, y, dtype=dtype) if not fmod and dtype in dtypes.FLOATS else call.op("Mod", x, y, fmod=fmod)


def _gemm(call: Call) -> str:
    """Its first operand may now have any rank."""
    a, b, c = call.inputs(3)
    if len(call.value(a).shape or ()) == 2:
        return call.forward("Gemm", a, b, c)[0]
    left = call.swap_last_axes(a, call.rank(a)) if call.take("transA", 0) and call.rank(a) > 1 else a
    product = call.op("MatMul", left, call.transpose(b, 1, 0) if call.take("transB", 0) else b)
    alpha, beta = call.take("alpha", 1.0), call.take("beta", 1.0)
    return call.add(call.scaled(product, alpha, like=b), call.scaled(c, beta) if c and beta else "")


def _wide(call: Call, indices: str) -> str:
    return indices if call.value(indices).dtype == "int64" else call.cast(indices, "int64")


def _gather_nd(call: Call) -> Sequence[str]:
    data, indices = call.inputs(2)
    return call.forward("GatherND", data, _wide(call, indices))


def _scatter(call: Call) -> str:
    """Their new mean counts the old value too."""
    (data, indices, updates), reduction = call.inputs(3), call.take("reduction", "none")
    indices = _wide(call, indices) if call.kind == "ScatterND" else indices
    if reduction != "mean":
        return call.forward(call.kind, data, indices, updates, reduction=reduction)[0]
    settings, one = call.rest() | {"reduction": "add"}, call.like(1, data)
    old, new = (call.op("Expand", one, call.op("Shape", x)) for x in (data, updates))
    total, count = (call.op(call.kind, x, indices, y, **settings) for x, y in ((data, updates), (old, new)))
    if not (dtype := call.value(data).dtype):
        raise Untranslatable
    return call.op("Div", total, count) if dtype in dtypes.FLOATS else call.floor_div(total, count, dtype=dtype)


def _tensor_scatter(call: Call) -> str:
    """Writes each sample's update into a cache, from that sample's own position on."""
    cache, update, starts = call.inputs(3)
    rank = call.rank(cache)
    axis = range(rank)[call.take("axis", -2)]
    steps = call.count_to(call.length(update, axis))
    positions = call.unsqueeze(steps, *range(1, rank - axis))
    positions = call.add(positions, starts and call.unsqueeze(starts, *range(1, rank)))
    if {"linear": False, "circular": True}[call.take("mode", "linear")]:
        positions = call.op("Mod", positions, call.length(cache, axis))
    return call.op("ScatterElements", cache, call.op("Expand", positions, call.op("Shape", update)), update, axis=axis)


def _mean_variance_normalization(call: Call) -> Sequence[str]:
    if not call.attributes.get("axes", True):  # now all of them
        raise Untranslatable
    return _added_later(epsilon=1e-9)(call)


# By op: the first opset in which it differs from the vocabulary, and its translation from there on.
NEWER: dict[str, tuple[int, Translation]] = {
    "Attention": (24, _attention),
    "Cast": (24, _added_later(round_mode="up")),
    "CastLike": (24, _added_later(round_mode="up")),
    "Expm1": (0, _expm1),
    "GatherND": (29, _gather_nd),
    "GeGLU": (0, partial(_gated, activation=lambda call, gate: call.forward("Gelu", gate)[0])),
    "Gemm": (29, _gemm),
    "HammingWindow": (29, untranslatable),  # its default coefficients changed, and the vocabulary's are fixed
    "Log1p": (0, _log1p),
    "MeanVarianceNormalization": (29, _mean_variance_normalization),
    "Mod": (28, _mod),
    "Range": (27, _added_later(stash_type=1)),
    "ScatterElements": (29, _scatter),
    "ScatterND": (29, _scatter),
    "SpaceToDepth": (28, _added_later(mode="DCR")),
    "SwiGLU": (0, partial(_gated, activation=_swish)),
    "Swish": (0, lambda call: _swish(call, *call.inputs(1))),
    "TensorScatter": (0, _tensor_scatter),
}
