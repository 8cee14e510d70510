"""Quantised ops in terms of codes that need not be whole, so that a row can also be run without its rounding."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdiff.graph import Array, Op, Tensor, dtypes
from mdiff.graph.builder import MADE_UP, real_side
from mdiff.graph.vocabulary import DEFAULTS

# By fused op: the arithmetic inside it, and the axis along which its weight's scales run.
_FUSED = {
    "ConvInteger": ("Conv", 0),
    "MatMulInteger": ("MatMul", -1),
    "QLinearConv": ("Conv", 0),
    "QLinearMatMul": ("MatMul", -1),
}
KINDS = frozenset((*_FUSED, "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"))


def opened(op: Op, first: Op | None, constants: Mapping[str, Tensor]) -> list[Op]:
    """The ops by which one is run. `first` is the op that gives its first operand."""
    if op.kind == "Gather" and first and first.kind == "DequantizeLinear":
        return _looked_up_first(op, first, constants)
    return _unfused(op) if op.kind in _FUSED else [op]


def _unfused(op: Op) -> list[Op]:
    """An integer kernel as dequantisation, float arithmetic and quantisation. An omitted scale is one."""
    kind, axis = _FUSED[op.kind]
    given = [*op.inputs, *[""] * 9]
    ops: list[Op] = []

    def emit(kind: str, *inputs: str, **attrs: Any) -> str:
        name = f"{MADE_UP}{op.outputs[0]}#{len(ops)}"
        ops.append(Op(kind, inputs, [name], DEFAULTS.get(kind, {}) | attrs))
        return name

    if op.kind.endswith("Integer"):
        x = emit("DequantizeLinear", given[0], "", given[2], axis=-2)
        emit(kind, x, emit("DequantizeLinear", given[1], "", given[3], axis=axis), **op.attrs)
    else:
        real = [emit("DequantizeLinear", *given[:3], axis=-2), emit("DequantizeLinear", *given[3:6], axis=axis)]
        if given[8]:
            real.append(emit("DequantizeLinear", given[8], emit("Mul", given[1], given[4]), axis=0))
        ops.append(Op(kind, real, [result := real_side(op.outputs[0])], op.attrs))
        emit("QuantizeLinear", result, given[6], given[7])
    ops[-1].outputs = op.outputs
    return ops


def _looked_up_first(op: Op, table: Op, constants: Mapping[str, Tensor]) -> list[Op]:
    """A `Gather` from a dequantised table as a look-up of codes, which spares dequantising all other rows."""
    codes, *settings = table.inputs
    if codes not in constants or not all(name in constants and constants[name].size == 1 for name in settings if name):
        return [op]
    rows = f"{MADE_UP}rows:{op.outputs[0]}"
    decode = Op(table.kind, [rows, *settings], op.outputs, {**table.attrs, "block_size": 0})
    return [Op(op.kind, [codes, *op.inputs[1:]], [rows], op.attrs), decode]


def aligned(x: Array, *settings: Array, attrs: Mapping[str, Any]) -> list[Array]:
    """A tensor and its scale and zero point, made to broadcast. Whole blocks get an axis of their own."""
    block, axis = attrs["block_size"], attrs["axis"] % (x.ndim or 1)
    whole = block and x.shape[axis] % block == 0

    def spread(values: Array) -> Array:
        if values.size == 1:
            return values.reshape(())
        if block:
            return np.expand_dims(values, axis + 1) if whole else values.take(np.arange(x.shape[axis]) // block, axis)
        return values.reshape(-1, *[1] * (x.ndim - axis - 1)) if values.ndim == 1 else values

    split = x.reshape(*x.shape[:axis], x.shape[axis] // block, block, *x.shape[axis + 1 :]) if whole else x
    return [split, *(spread(values.astype(np.float32)) for values in settings)]


def code_range(dtype: str) -> tuple[float, float]:
    if dtype not in dtypes.FLOATS:
        return dtypes.integer_range(dtype)
    *_, largest = dtypes.FLOATS[dtype]
    return -largest, largest


def run_time_encoding(x: Array) -> tuple[Array, Array]:
    """The scale and zero point that `DynamicQuantizeLinear` chooses."""
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray((high - low) / 255 or 1, np.float32)
    return scale, np.asarray(np.rint(-low / scale), np.uint8)
