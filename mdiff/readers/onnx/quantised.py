"""ONNX Runtime's quantised ops, as float ops between DequantizeLinear and QuantizeLinear."""

from collections.abc import Sequence
from typing import Any

from mdiff.graph import Tensor, Untranslatable
from mdiff.readers.kit.padding import overhang
from mdiff.readers.onnx.call import Call, Translation
from mdiff.readers.onnx.fusions import embed_layer_normalization
from mdiff.readers.onnx.opsets import flattening


def dequantized(call: Call, x: str, scale: str, zero_point: str, **attrs: int) -> str:
    return call.op("DequantizeLinear", *filter(None, (x, scale, zero_point)), **attrs)


def _quantized(call: Call, y: str, scale: str, zero_point: str, like: str) -> str:
    """Without a zero point, the codes have the input's type."""
    return call.op("QuantizeLinear", y, scale, zero_point or call.like(0, like))


def _in_layout(call: Call, kind: str, x: str, *rest: str, rank_of: str, **attrs: Any) -> str:
    if not call.take("channels_last", 0):
        return call.forward(kind, x, *rest, **attrs)[0]
    kernel = call.node.attributes.get("kernel_shape")
    rank = len(kernel) + 2 if kernel else call.rank(rank_of)
    return call.channels_last(call.forward(kind, call.channels_first(x, rank), *rest, **attrs)[0], rank)


def _q_linear(kind: str, operands: int) -> Translation:
    def translate(call: Call) -> str:
        *inputs, scale, zero_point = call.inputs(3 * operands + 2)
        floats = [dequantized(call, *inputs[i : i + 3]) for i in range(0, len(inputs), 3)]
        y = _in_layout(call, kind, *floats, rank_of=inputs[0]) if "Pool" in kind else call.forward(kind, *floats)[0]
        return _quantized(call, y, scale, zero_point, inputs[0])

    return translate


def _q_linear_average_pool(call: Call) -> str:
    *inputs, scale, zero_point = call.inputs(5)
    y = _in_layout(call, "AveragePool", dequantized(call, *inputs), rank_of=inputs[0], **_counted_overhang(call))
    return _quantized(call, y, scale, zero_point, inputs[0])


def _counted_overhang(call: Call) -> dict[str, Any]:
    """Where it counts padding, it counts what `ceil_mode` adds as padding too. AveragePool does not."""
    given, kernel = call.attributes, call.attributes["kernel_shape"]
    strides, pads = given.get("strides", (1,) * len(kernel)), given.get("pads", (0, 0) * len(kernel))
    if not (given.get("ceil_mode") and given.get("count_include_pad")) or "SAME" in given.get("auto_pad", ""):
        return {}
    shape, ends = call.value(call.node.inputs[0]).shape or (None,) * (len(kernel) + 2), list(pads[len(kernel) :])
    for axis, size in enumerate(shape[1:-1] if given.get("channels_last") else shape[2:]):
        if strides[axis] == 1:
            continue
        if not isinstance(size, int):
            raise Untranslatable
        extra = overhang(pads[axis] + size + ends[axis], kernel[axis], strides[axis])
        if ends[axis] + extra < kernel[axis]:  # else the last window would hold no value, and is left out
            ends[axis] += extra
    padded = (*pads[: len(kernel)], *ends)
    return {} if padded == pads else {"auto_pad": "NOTSET", "ceil_mode": 0, "pads": padded}


def _q_linear_conv(call: Call) -> str:
    x, *rest = call.inputs(9)
    return _in_layout(call, "QLinearConv", x, *rest, rank_of=rest[2])


def _q_linear_softmax(call: Call) -> str:
    *inputs, scale, zero_point = call.inputs(5)
    x, axis = dequantized(call, *inputs), call.take("axis", -1)
    y = call.op("Softmax", x, axis=axis) if call.take("opset") >= 13 else flattening(call, "Softmax", x, axis)
    return _quantized(call, y, scale, zero_point, inputs[0])


def _q_linear_concat(call: Call) -> str:
    scale, zero_point, *inputs = call.node.inputs
    floats = [dequantized(call, *inputs[i : i + 3]) for i in range(0, len(inputs), 3)]
    return _quantized(call, call.forward("Concat", *floats)[0], scale, zero_point, inputs[0])


def _q_linear_where(call: Call) -> str:
    condition, *inputs, scale, zero_point = call.inputs(9)
    y = call.op("Where", condition, dequantized(call, *inputs[:3]), dequantized(call, *inputs[3:]))
    return _quantized(call, y, scale, zero_point, inputs[0])


def _q_gemm(call: Call) -> str:
    """The bias is added to the integer product, so it shares both scales and `alpha`."""
    a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero_point = call.inputs(9)
    alpha, transposed = call.take("alpha", 1.0), call.take("transB", 0)
    operands = [dequantized(call, a, a_scale, a_zero), dequantized(call, b, b_scale, b_zero, axis=1 - transposed)]
    bias = bias and _q_gemm_bias(call, bias, call.op("Mul", a_scale, b_scale))
    y = call.forward("Gemm", *operands, bias, alpha=alpha, beta=alpha, transB=transposed)[0]
    return _quantized(call, y, scale, zero_point, a) if scale else y


def _q_gemm_bias(call: Call, codes: str, scale: str) -> str:
    """One that broadcasts over the columns may still meet a scale for each."""
    shape, scales = call.value(codes).shape, call.value(scale).shape
    if scales not in ((), (1,)) and shape is not None and shape[-1:] in ((), (1,)):
        return call.op("Mul", call.cast(codes, "float32"), scale)
    return dequantized(call, codes, scale, "", axis=-1)


def _matmul_integer_to_float(call: Call, inputs: Sequence[str] = ()) -> str:
    """Spelled as the quantiser writes it before the fusion."""
    a, b, a_scale, b_scale, a_zero, b_zero, bias = inputs or call.inputs(7)
    dtype = call.builder.stated(b_scale).dtype or "float32"
    product = call.cast(call.op("MatMulInteger", a, b, a_zero, b_zero), dtype)
    return call.add(call.op("Mul", product, call.op("Mul", a_scale, b_scale)), bias)


def _dynamic_quantize_matmul(call: Call) -> str:
    x, b, b_scale, b_zero, bias = call.inputs(5)
    a, a_scale, a_zero = call.ops("DynamicQuantizeLinear", 3, x)
    return _matmul_integer_to_float(call, (a, b, a_scale, b_scale, a_zero, b_zero, bias))


def _dynamic_quantize_lstm(call: Call) -> Sequence[str]:
    """The rounding of the activations inside each step is left out; no standard op can say it."""
    x, w, r, *rest, w_scale, w_zero, r_scale, r_zero = call.inputs(12)
    weights = _lstm_weight(call, w, w_scale, w_zero), _lstm_weight(call, r, r_scale, r_zero)
    return call.forward("LSTM", x, *weights, *rest)


def _lstm_weight(call: Call, codes: str, scale: str, zero_point: str) -> str:
    """Stored as [directions, inputs, gates], with a scale per direction or per direction and gate row."""
    if call.rank(scale) < 2:
        return call.transpose(dequantized(call, codes, scale, zero_point, axis=0), 0, 2, 1)
    scale, zero_point = (call.unsqueeze(name, 1) for name in (scale, zero_point))
    weight = dequantized(call, codes, scale, zero_point, axis=1, block_size=stored(call, codes).shape[1])
    return call.transpose(weight, 0, 2, 1)


def _q_linear_reduce_mean(call: Call) -> str:
    *inputs, scale, zero_point = call.inputs(5)
    y = call.op("ReduceMean", dequantized(call, *inputs), call.ints(call.take("axes")), keepdims=call.take("keepdims"))
    return _quantized(call, y, scale, zero_point, inputs[0])


def _q_embed_layer_normalization(call: Call) -> Sequence[str]:
    """Its three tables, its scale and its bias each have a scale and a zero point."""
    inputs = call.inputs(18)
    quantised = zip(inputs[2:7], inputs[8:13], inputs[13:])
    weights = [codes and dequantized(call, codes, scale, zero_point) for codes, scale, zero_point in quantised]
    return embed_layer_normalization(call, [*inputs[:2], *weights, inputs[7], ""])


def stored(call: Call, name: str) -> Tensor:
    """An input that the translation needs to be constant."""
    if (tensor := call.builder.tensor(name)) is None:
        raise Untranslatable
    return tensor


QUANTISED: dict[str, Translation] = {
    **{f"QLinear{kind}": _q_linear(kind, 1) for kind in ("GlobalAveragePool", "LeakyRelu", "Sigmoid")},
    **{f"QLinear{kind}": _q_linear(kind, 2) for kind in ("Add", "Mul")},
    "DequantizeLinear": lambda call: call.forward("DequantizeLinear", *call.inputs(3)),
    "DynamicQuantizeLSTM": _dynamic_quantize_lstm,
    "DynamicQuantizeMatMul": _dynamic_quantize_matmul,
    "MatMulIntegerToFloat": _matmul_integer_to_float,
    "QEmbedLayerNormalization": _q_embed_layer_normalization,
    "QGemm": _q_gemm,
    "QLinearAveragePool": _q_linear_average_pool,
    "QLinearConcat": _q_linear_concat,
    "QLinearConv": _q_linear_conv,
    "QLinearReduceMean": _q_linear_reduce_mean,
    "QLinearSoftmax": _q_linear_softmax,
    "QLinearWhere": _q_linear_where,
    "QuantizeLinear": lambda call: call.forward("QuantizeLinear", *call.inputs(3)),
}
