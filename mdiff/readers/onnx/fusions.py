"""ONNX Runtime's fused float ops, opened into the standard ops that they stand for."""

from collections.abc import Sequence
from typing import Any

from mdiff.graph import Untranslatable
from mdiff.readers.onnx.call import Call, Translation
from mdiff.readers.onnx.opsets import flattening, old_grid_sample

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


def fused_conv(call: Call) -> str:
    x, weight, bias, residual = call.inputs(4)
    return activated(call, call.add(call.op("Conv", x, weight, bias, **call.some(*CONV_SETTINGS)), residual))


def _named_activation(call: Call, x: str) -> str:
    """A matrix product's activation, whose parameters are attributes of their own."""
    if (kind := call.take("activation")) == "Softmax":
        return call.op(kind, x, axis=call.take("activation_axis"))
    given = {name: call.take(f"activation_{name}", None) for name in _ACTIVATION_SETTINGS[kind]}
    return call.op(kind, x, **{name: value for name, value in given.items() if value is not None})


def _fused_gemm(call: Call) -> str:
    return _named_activation(call, call.op("Gemm", *call.inputs(3), **call.some("alpha", "beta", "transA", "transB")))


def _fused_matmul(call: Call) -> str:
    if call.attributes.get("transA") and [call.rank(x) > 1 for x in call.inputs(2)] == [True, False]:
        raise Untranslatable  # its shape inference transposes, and its kernel does not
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
    return call.silu(x, call.scaled(x, call.take("alpha", 1.702)))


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


def embed_layer_normalization(call: Call, inputs: Sequence[str] = ()) -> Sequence[str]:
    ids, segment_ids, words, positions, segments, scale, bias, mask, position_ids = inputs or call.inputs(9)
    call.ignore("mask_index_type")  # a note from the fusion to itself
    total = call.op("Gather", words, ids)
    position_ids = position_ids or call.count_to(call.length(ids, 1))
    total = call.op("Add", total, call.op("Gather", positions, position_ids))
    total = call.add(total, segment_ids and call.op("Gather", segments, segment_ids))
    lengths = ""
    if call.wants(1) and mask:
        lengths = call.op("ReduceSum", mask, call.ints([1]), keepdims=0)
    elif call.wants(1):
        lengths = call.op("Expand", call.builder.constant(0, "int32"), call.op("Shape", ids, end=1))
    return [_normalized(call, "LayerNormalization", total, scale, bias), lengths, total]


def _bias_softmax(call: Call) -> str:
    call.ignore("is_inner_broadcast")  # which way the bias broadcasts, as its shape says too
    return flattening(call, "Softmax", call.op("Add", *call.inputs(2)), call.take("axis", 1))


def _bias_split_gelu(call: Call) -> str:
    x, gate = call.ops("Split", 2, call.op("Add", *call.inputs(2)), axis=-1, num_outputs=2)
    return call.op("Mul", x, call.op("Gelu", gate))


def _group_norm(call: Call, x: str, *parameters: str) -> str:
    """Its scale and bias may be in single precision while the image is in half."""
    last, dtype = call.take("channels_last", 1), call.value(call.node.inputs[0]).dtype
    typed = [call.cast(each, dtype) if dtype and call.value(each).dtype != dtype else each for each in parameters]
    settings: dict[str, Any] = {"num_groups": call.take("groups"), "epsilon": call.take("epsilon", 1e-5)}
    y = call.op("GroupNormalization", call.channels_first(x, 4) if last else x, *typed, **settings)
    if (activation := call.take("activation")) not in (0, 1):
        raise Untranslatable
    y = call.silu(y) if activation else y
    return call.channels_last(y, 4) if last else y


def _skip_group_norm(call: Call) -> Sequence[str]:
    """A skip of rank 2 is one value per sample and channel."""
    x, scale, shift, skip, bias = call.inputs(5)
    last = call.take("channels_last", 1)
    skip = call.unsqueeze(skip, *((1, 2) if last else (2, 3))) if call.rank(skip) == 2 else skip
    total = call.add(call.op("Add", x, skip), bias if last or not bias else call.unsqueeze(bias, 1, 2))
    return [_group_norm(call, total, scale, shift), total]


def _expand_dims(call: Call) -> str:
    x, axis = call.inputs(2)
    return call.unsqueeze(x, call.builder.array(axis).item())


def _adopted(call: Call) -> Sequence[str]:
    """An op that ONNX has since taken over."""
    return call.forward(call.node.op, *call.node.inputs)


FUSIONS: dict[str, Translation] = {
    "BiasAdd": _bias_add,
    "BiasGelu": _gelu("none"),
    "BiasSoftmax": _bias_softmax,
    "BiasSplitGelu": _bias_split_gelu,
    "EmbedLayerNormalization": embed_layer_normalization,
    "ExpandDims": _expand_dims,
    "FastGelu": _gelu("tanh"),
    "FusedConv": fused_conv,
    "FusedGemm": _fused_gemm,
    "FusedMatMul": _fused_matmul,
    "FusedMatMulActivation": lambda call: _named_activation(call, _fused_matmul(call)),
    "Gelu": _gelu("none"),
    "GemmFastGelu": _gemm_fast_gelu,
    "GridSample": old_grid_sample,
    "GroupNorm": lambda call: _group_norm(call, *call.inputs(3)),
    "QuickGelu": _quick_gelu,
    "SkipGroupNorm": _skip_group_norm,
    "SkipLayerNormalization": _skip_normalization("LayerNormalization", 2),
    "SkipSimplifiedLayerNormalization": _skip_normalization("RMSNormalization", 1),
    "TransposeMatMul": _fused_matmul,
    "Trilu": _adopted,
}
