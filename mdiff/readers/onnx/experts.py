"""ONNX Runtime's mixtures of experts: every expert works on every token, and those not chosen get no weight."""

from collections.abc import Callable, Sequence
from math import inf

from mdiff.graph import Untranslatable
from mdiff.readers.kit.idioms import END
from mdiff.readers.onnx.call import Call, Translation
from mdiff.readers.onnx.low_bit import dequantized_rows

Layer = tuple[str, str]  # weights as [expert, out, in], and biases as [expert, out]

_ACTIVATIONS: dict[str, Callable[[Call, str], str]] = {
    "gelu": lambda call, x: call.op("Gelu", x, approximate="tanh"),
    "identity": lambda _, x: x,
    "relu": lambda call, x: call.op("Relu", x),
    "silu": Call.silu,
}


def _moe(call: Call) -> str:
    x, router, *layers = call.inputs(8)
    return _mixture(call, x, router, list(zip(layers[::2], layers[1::2])), call.take("normalize_routing_weights", 0))


def _quantised_moe(call: Call) -> str:
    x, router, *given = call.inputs(14)
    call.expect(quant_type="int")
    call.ignore("accuracy_level", "block_size")  # the first only rounds, and the scales tell the second
    if call.take("weights_prepacked", -1) > 0:
        raise Untranslatable
    layers = []
    for index, zero_points in enumerate(given[9:]):
        packed, scales, bias = given[3 * index : 3 * index + 3]
        bits = call.take(f"fc{index + 1}_expert_weight_bits", None) or call.take("expert_weight_bits", 4)
        layers.append((packed and dequantized_rows(call, packed, scales, zero_points, bits), bias))
    call.ignore("normalize_routing_weights")  # its kernel takes the softmax of the chosen experts alone
    return _mixture(call, x, router, layers, normalise=1)


def _mixture(call: Call, x: str, router: str, layers: Sequence[Layer], normalise: int) -> str:
    call.expect(use_sparse_mixer=0)
    first, second, third = layers
    tokens = call.op("Flatten", x, axis=-1)
    hidden = _activated(call, _linear(call, tokens, first), third[0] and _linear(call, tokens, third))
    shares = call.unsqueeze(call.transpose(_shares(call, router, normalise), 1, 0), 2)
    mixed = call.op("ReduceSum", call.op("Mul", _linear(call, hidden, second), shares), call.ints([0]), keepdims=0)
    return call.op("Reshape", mixed, call.op("Shape", x))


def _linear(call: Call, x: str, layer: Layer) -> str:
    weights, bias = layer
    return call.add(call.op("MatMul", x, call.transpose(weights, 0, 2, 1)), bias and call.unsqueeze(bias, 1))


def _shares(call: Call, router: str, normalise: int) -> str:
    """[token, expert]"""
    best, chosen = call.ops("TopK", 2, call.op("Softmax", router), call.ints([call.take("k", 1)]))
    if normalise:
        best = call.op("Div", best, call.op("ReduceSum", best, call.ints([1])))
    nothing = call.op("Expand", call.like(0, router), call.op("Shape", router))
    return call.op("ScatterElements", nothing, chosen, best, axis=1, reduction="add")


def _activated(call: Call, x: str, linear: str) -> str:
    """`linear` is the result of a third layer, which multiplies the activation."""
    name, fusion = call.take("activation_type", "relu"), call.take("swiglu_fusion", 0)
    alpha, beta = call.take("activation_alpha", 1.0), call.take("activation_beta", 0.0)
    limit = call.take("swiglu_limit", inf)
    if name != "swiglu":
        return call.op("Mul", _ACTIVATIONS[name](call, x), linear) if linear else _ACTIVATIONS[name](call, x)
    if fusion == 2:
        x, linear = call.ops("Split", 2, x, axis=-1, num_outputs=2)
    elif not linear:
        x, linear = (call.slice(x, (-1, start, END, 2)) for start in (0, 1))
    if limit < inf:
        low, high = call.like(-limit, x), call.like(limit, x)
        x, linear = call.op("Min", x, high), call.op("Clip", linear, low, high)
    gate = call.silu(x, call.scaled(x, alpha))
    return call.op("Mul", gate, call.add(linear, beta and call.like(beta, x)))


EXPERTS: dict[str, Translation] = {"MoE": _moe, "QMoE": _quantised_moe}
