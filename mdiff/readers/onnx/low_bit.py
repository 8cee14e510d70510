"""ONNX Runtime's ops on weights of a few bits, quantised in blocks."""

from math import gcd, prod

import numpy as np

from mdiff.graph import Array, Inline, Shape, Tensor, Untranslatable, dtypes
from mdiff.graph.compression import NF4, Blockwise, Codes, coded, reshaped
from mdiff.readers.onnx.call import Call, Translation
from mdiff.readers.onnx.packed import REACH, Grouped, moved
from mdiff.readers.onnx.quantised import dequantized, stored

_CODE_TYPES = {2: "uint2", 4: "uint4", 8: "uint8"}

_FP4 = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
_BNB4 = {0: ("4-bit FP4", np.append(_FP4, -_FP4)), 1: ("4-bit NF4", NF4)}


def _matmul_n_bits(call: Call) -> str:
    """Each of the N rows of codes is padded to whole blocks."""
    x, packed, scales, zero_points, group_indices, bias = call.inputs(6)
    depth, rows, bits, block = call.take("K"), call.take("N"), call.take("bits", 4), call.take("block_size")
    call.ignore("accuracy_level")  # compared as `Node.rounding`
    blocks = -(-depth // block)
    codes = _codes(call, packed, bits, (rows, depth), padded=blocks * block)
    has_real_zeros = zero_points and stored(call, zero_points).dtype in dtypes.FLOATS
    zeros = stored(call, zero_points) if has_real_zeros else _zero_points(call, zero_points, bits, (rows, blocks))
    if group_indices and (bits != 4 or (zero_points and not has_real_zeros)):
        raise Untranslatable  # the CPU's kernel does not do what the specification says
    if group_indices or has_real_zeros:
        groups = call.builder.array(group_indices)[:depth] if group_indices else np.arange(depth) // block
        weight = _grouped(call, codes, groups, stored(call, scales), zeros, blocks)
    else:
        operands = call.builder.constant(codes), call.reshape(scales, [rows, blocks]), call.builder.constant(zeros)
        weight = dequantized(call, *operands, axis=1, block_size=block)
    return call.add(call.op("MatMul", x, call.transpose(weight, 1, 0)), bias)


def _matmul_bnb4(call: Call) -> str:
    """Its blocks run on from one row into the next."""
    x, packed, absmax = call.inputs(3)
    depth, rows, block = call.take("K"), call.take("N"), call.take("block_size")
    call.ignore("training_mode")
    call.expect(transB=1)  # the other is for training, and the CPU's kernel does not follow the specification
    codes, largest = _codes(call, packed, 4, (rows, depth), high_first=True), stored(call, absmax)
    if depth % 2 or block < 1 or largest.size != -(-rows * depth // block) or largest.dtype not in dtypes.FLOATS:
        raise Untranslatable
    run = gcd(depth, block)  # so many values in a row share a block
    grid = rows, depth // run
    if run < block:
        largest = moved(largest, grid, lambda values: values.take(np.arange(prod(grid)).reshape(grid) * run // block))
    weight = Blockwise(coded(codes, *_BNB4[call.take("quant_type")], REACH), reshaped(largest, grid))
    return call.op("MatMul", x, call.transpose(call.builder.constant(weight), 1, 0))


def _grouped(call: Call, codes: Tensor, groups: Array, scales: Tensor, zeros: Tensor, blocks: int) -> str:
    rows, depth = codes.shape
    if groups.shape != (depth,) or groups.dtype.kind != "i" or not 0 <= groups.min() <= groups.max() < blocks:
        raise Untranslatable
    if not scales.size == zeros.size == rows * blocks or scales.dtype not in dtypes.FLOATS:
        raise Untranslatable
    return call.builder.constant(
        Grouped(codes, groups, reshaped(scales, (rows, blocks)), reshaped(zeros, (rows, blocks)))
    )


def _gather_block_quantized(call: Call) -> str:
    codes, indices, scales, zero_points = call.inputs(4)
    bits, axis, block = call.take("bits", 4), call.take("quantize_axis", 1), call.take("block_size", 128)
    packed = _before_reshape(call, codes)
    if call.builder.stated(packed).dtype == "uint8":  # packed along the last axis
        *leading, width = stored(call, codes).shape if packed == codes else stored(call, scales).shape
        width = width if packed == codes else stored(call, packed).size // prod(leading)
        codes = call.builder.constant(_codes(call, packed, bits, (*leading, width * 8 // bits)))
        zero_points = call.builder.constant(_zero_points(call, zero_points, bits, stored(call, scales).shape))
    table = dequantized(call, codes, scales, zero_points, axis=axis, block_size=block)
    return call.op("Gather", table, indices, axis=call.take("gather_axis", 0))


def _before_reshape(call: Call, name: str) -> str:
    """A table that is tied to the last layer is that layer's weight, reshaped."""
    makers = () if call.builder.tensor(name) else (node for node in call.builder.graph.nodes if name in node.outputs)
    return next((node.inputs[0] for node in makers if node.op == "Reshape"), name)


def dequantized_rows(call: Call, packed: str, scales: str, zero_points: str, bits: int) -> str:
    """Of a stack of matrices, with a scale for each row or for each of the equal blocks of a row."""
    *leading, width = stored(call, packed).shape
    depth, blocks = width * 8 // bits, stored(call, scales).size // prod(leading)
    per_row = stored(call, scales).shape == tuple(leading)
    zeros = _zero_points(call, zero_points, bits, tuple(leading) if per_row else (*leading, blocks))
    codes = call.builder.constant(_codes(call, packed, bits, (*leading, depth)))
    zeros = moved(zeros, (*leading, blocks), lambda values: values.reshape(*leading, blocks))
    factors = call.reshape(scales, [*leading, blocks]), call.builder.constant(zeros)
    return dequantized(call, codes, *factors, axis=len(leading), block_size=depth // blocks)


def _zero_points(call: Call, name: str, bits: int, shape: Shape) -> Tensor:
    """When they are omitted, zero is the middle code."""
    if name:
        return _codes(call, name, bits, shape)
    dtype = _CODE_TYPES[bits]
    return Inline(np.broadcast_to(np.uint8(1 << bits - 1), shape), dtype)


def _codes(call: Call, name: str, bits: int, shape: Shape, padded: int = 0, high_first: bool = False) -> Tensor:
    """Each row fills whole bytes, or `padded` codes."""
    packed, dtype = stored(call, name), _CODE_TYPES[bits]
    rows, row_bytes = prod(shape[:-1]), dtypes.byte_count(dtype, padded or shape[-1])
    if packed.dtype != "uint8" or packed.size != rows * row_bytes or min(shape) < 1:
        raise Untranslatable
    return Codes(dtype, shape, packed, high_first)


LOW_BIT: dict[str, Translation] = {
    "GatherBlockQuantized": _gather_block_quantized,
    "MatMulBnb4": _matmul_bnb4,
    "MatMulNBits": _matmul_n_bits,
}
