"""ONNX Runtime's fused float ops, opened into the standard ops that they stand for."""

from collections.abc import Sequence
from typing import Any

from mdiff.graph import Untranslatable
from mdiff.readers.onnx.call import Call, Translation

_ACTIVATION_SETTINGS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu", "ThresholdedRelu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}
CONV_SETTINGS = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")


def activated(call: Call, x: str) -> str:
    """A convolution's activation, whose parameters are one list."""
    kind, parameters = call.take("activation", None), call.take("activation_params", None) or ()
    if kind == "Clip" and len(parameters) == 2:
        return call.op("Clip", x, *(call.like(bound, call.node.inputs[1]) for bound in parameters))
    if not kind:
        return x
    return call.op(kind, x, **dict(zip(_ACTIVATION_SETTINGS[kind], parameters, strict=kind != "HardSwish")))


def _fused_conv(call: Call) -> str:
    x, weight, bias, residual = call.inputs(4)
    return activated(call, call.add(call.op("Conv", x, weight, bias, **call.some(*CONV_SETTINGS)), residual))


def _nhwc(kind: str) -> Translation:
    def translate(call: Call) -> str:
        x, *rest = call.inputs(3 if kind == "Conv" else 1)
        rank = len(call.node.attributes["kernel_shape"]) + 2 if kind != "Conv" else call.rank(rest[0])
        rest[:1] = [call.channels_first(weight, rank) for weight in rest[:1]]
        return call.channels_last(call.forward(kind, call.channels_first(x, rank), *rest)[0], rank)

    return translate


def _fused_gemm(call: Call) -> str:
    kind = call.take("activation")
    given = {name: call.take(f"activation_{name}", None) for name in _ACTIVATION_SETTINGS[kind]}
    settings = {name: value for name, value in given.items() if value is not None}
    product = call.op("Gemm", *call.inputs(3), **call.some("alpha", "beta", "transA", "transB"))
    return call.op(kind, product, **settings)


def _fused_matmul(call: Call) -> str:
    operands = []
    for x, side in zip(call.inputs(2), "AB"):
        swap, rotate = call.take(f"trans{side}", 0), call.take(f"transBatch{side}", 0)
        if (swap or rotate) and (rank := call.rank(x)) > 1:
            *batch, rows, columns = (*range(1, rank - 1), 0, rank - 1) if rotate else range(rank)
            x = call.op("Transpose", x, perm=(*batch, columns, rows) if swap else (*batch, rows, columns))
        operands.append(x)
    return call.scaled(call.op("MatMul", *operands), call.take("alpha", 1.0), like=call.node.inputs[0])


def _gelu(approximate: str) -> Translation:
    return lambda call: call.op("Gelu", call.add(*call.inputs(2)), approximate=approximate)


def _gemm_fast_gelu(call: Call) -> str:
    x, weight, bias = call.inputs(3)
    return call.op("Gelu", call.add(call.op("MatMul", x, weight), bias), approximate="tanh")


def _quick_gelu(call: Call) -> str:
    (x,) = call.inputs(1)
    return call.op("Mul", x, call.op("Sigmoid", call.scaled(x, call.take("alpha", 1.702))))


def _bias_add(call: Call) -> str:
    x, bias, skip = call.inputs(3)
    return call.op("Add", call.op("Add", x, bias), skip)


def _normalized(call: Call, kind: str, x: str, *parameters: str) -> str:
    return call.op(kind, x, *filter(None, parameters), epsilon=call.take("epsilon", 1e-12))


def _skip_normalization(kind: str, parameter_count: int) -> Translation:
    def translate(call: Call) -> Sequence[str]:
        x, skip, *parameters, bias = call.inputs(3 + parameter_count)
        total = call.op("Add", call.add(x, bias), skip)
        return [_normalized(call, kind, total, *parameters), "", "", total]

    return translate


def _embed_layer_normalization(call: Call) -> Sequence[str]:
    ids, segment_ids, words, positions, segments, scale, bias, mask, position_ids = call.inputs(9)
    call.ignore("mask_index_type")  # a note from the fusion to itself
    total = call.op("Gather", words, ids)
    position_ids = position_ids or call.op("Range", call.ints(0), call.size(ids, 1), call.ints(1))
    total = call.op("Add", total, call.op("Gather", positions, position_ids))
    total = call.add(total, segment_ids and call.op("Gather", segments, segment_ids))
    lengths = ""
    if call.wants(1) and mask:
        lengths = call.op("ReduceSum", mask, call.ints([1]), keepdims=0)
    elif call.wants(1):
        lengths = call.op("Expand", call.builder.constant(0, "int32"), call.op("Shape", ids, end=1))
    return [_normalized(call, "LayerNormalization", total, scale, bias), lengths, total]


def _group_norm(call: Call) -> str:
    x, scale, bias = call.inputs(3)
    last = call.take("channels_last", 1)
    settings: dict[str, Any] = {"num_groups": call.take("groups"), "epsilon": call.take("epsilon", 1e-5)}
    y = call.op("GroupNormalization", call.channels_first(x, 4) if last else x, scale, bias, **settings)
    if (activation := call.take("activation")) not in (0, 1):
        raise Untranslatable
    y = call.op("Mul", y, call.op("Sigmoid", y)) if activation else y
    return call.channels_last(y, 4) if last else y


FUSIONS: dict[str, Translation] = {
    "BiasAdd": _bias_add,
    "BiasGelu": _gelu("none"),
    "EmbedLayerNormalization": _embed_layer_normalization,
    "FastGelu": _gelu("tanh"),
    "FusedConv": _fused_conv,
    "FusedGemm": _fused_gemm,
    "FusedMatMul": _fused_matmul,
    "Gelu": _gelu("none"),
    "GemmFastGelu": _gemm_fast_gelu,
    "GroupNorm": _group_norm,
    "NhwcConv": _nhwc("Conv"),
    "NhwcMaxPool": _nhwc("MaxPool"),
    "QuickGelu": _quick_gelu,
    "SkipLayerNormalization": _skip_normalization("LayerNormalization", 2),
    "SkipSimplifiedLayerNormalization": _skip_normalization("RMSNormalization", 1),
    "TransposeMatMul": _fused_matmul,
}
