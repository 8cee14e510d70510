"""The `constexpr_*` ops: quantised, palettised and sparse weights, which are decoded only when they are compared."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from mdiff.graph import UNKNOWN_SHAPE, Absent, Packed, Shape, Stored, Tensor, Untranslatable, dtypes
from mdiff.graph.compression import Kept, Pruned, Scattered, palette, reshaped, scaled, stored_error
from mdiff.graph.derived import Moved
from mdiff.graph.pointwise import Mapped
from mdiff.readers.coreml.call import Call
from mdiff.readers.coreml.mil.program import DTYPES
from mdiff.readers.kit import files

_DEQUANTIZABLE = ("int4", "uint4", "int8", "uint8")


class Decompressor:
    """Translates the ops, and keeps their results, since joint compression feeds one into the next."""

    def __init__(self) -> None:
        self._results: dict[str, Tensor] = {}

    def translate(self, kind: str, c: Call, outputs: Sequence[str]) -> list[str]:
        parts = {}
        for key in sorted(c.tensors.keys() - {"axis", "vector_axis", "shape", "output_dtype"}):
            parts[key] = self._results.get(c[key]) or c.constant(key)
        if any(part.shape is UNKNOWN_SHAPE for part in parts.values()):
            raise Untranslatable
        tensors = _DECODERS[kind](c, **parts)
        for tensor in tensors:
            files.check_shape(tensor.shape)
        if reason := next((part.absent for part in parts.values() if part.absent), ""):
            tensors = [Absent(tensor.dtype, tensor.shape, reason) for tensor in tensors]
        self._results.update(zip(outputs, tensors))
        if kind == "constexpr_cast":
            return [c.cast(c["source_val"], tensors[0].dtype)]
        if kind in _LINEAR and (name := _as_dequantize_linear(c, parts, *_LINEAR[kind])):
            return [name]
        return [c.builder.constant(tensor) for tensor in tensors]


def _reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    _require(prod(shape) == tensor.size)
    return tensor if tensor.shape == shape else reshaped(tensor, shape)


def _require(condition: bool) -> None:
    if not condition:
        raise Untranslatable


def _tiles(blocks: Shape, shape: Shape) -> bool:
    return len(blocks) == len(shape) and all(count and size and size % count == 0 for count, size in zip(blocks, shape))


def _blockwise(c: Call, data: Tensor, scale: Tensor, offset: Tensor | None = None) -> list[Tensor]:
    _require(_tiles(scale.shape, data.shape) and (offset is None or _tiles(offset.shape, data.shape)))
    return [scaled(data, scale, offset)]


def _per_axis(c: Call, part: Tensor, data: Tensor) -> Tensor:
    along = c.need("axis") % len(data.shape)
    return _reshaped(part, tuple(part.size if axis == along else 1 for axis in range(len(data.shape))))


def _affine(c: Call, quantized_data: Tensor, scale: Tensor, zero_point: Tensor) -> list[Tensor]:
    return _blockwise(c, quantized_data, *(_per_axis(c, part, quantized_data) for part in (scale, zero_point)))


def _as_dequantize_linear(c: Call, parts: dict[str, Tensor], data_key: str, zero_key: str) -> str:
    """The same weight in ONNX's terms, or nothing where they cannot say it."""
    data, factors = parts[data_key], [parts[key] for key in ("scale", zero_key) if key in parts]
    if c.builder.tensor(c[data_key]) is None or data.dtype not in _DEQUANTIZABLE:
        return ""
    if any(zero.dtype != data.dtype or zero.size != factors[0].size for zero in factors[1:]):
        return ""
    blocks = (_per_axis(c, factors[0], data) if "axis" in c else factors[0]).shape
    split = [axis for axis, count in enumerate(blocks) if count > 1]
    coarse = [axis for axis, count in enumerate(blocks) if count < data.shape[axis]]
    shape: Shape
    if not split:
        shape, attrs = (), {}
    elif len(split) == 1 and split[0] not in coarse:
        shape, attrs = (factors[0].size,), {"axis": split[0]}
    elif len(coarse) == 1:
        shape, attrs = blocks, {"axis": coarse[0], "block_size": data.shape[coarse[0]] // blocks[coarse[0]]}
    else:
        return ""
    names = [c.builder.constant(_reshaped(factor, shape)) for factor in factors]
    return c.op("DequantizeLinear", c[data_key], *names, **attrs)


def _unpacked(packed: Tensor, width: int, shape: Shape) -> Tensor:
    """Before iOS 18, narrow integers were stored as plain bytes."""
    dtype, count = f"uint{width}", prod(shape)
    _require(packed.dtype == "uint8" and dtype in dtypes.BITS and packed.size == dtypes.byte_count(dtype, count))
    if isinstance(packed, Stored):
        return Stored(dtype, shape, packed.path, packed.offset)
    return Packed(dtype, shape, lambda: packed.array().ravel())


def _palette(c: Call, indices: Tensor, lut: Tensor) -> list[Tensor]:
    if "shape" in c:
        indices = _unpacked(indices, (lut.size - 1).bit_length(), c.get("shape"))
        lut = _reshaped(lut, (1,) * len(indices.shape) + (lut.size, 1))
    *groups, entries, _ = lut.shape
    _require(_tiles(tuple(groups), indices.shape) and lut.size > 0)
    _require(dtypes.integer_range(indices.dtype) == (0, entries - 1))
    return [palette(indices, lut, c.get("vector_axis", 0) % len(groups))]


def _scattered(values: Tensor, mask: Tensor) -> Tensor:
    _require(values.dtype in dtypes.BITS and mask.dtype in dtypes.BITS and len(mask.shape) > 0)
    return Scattered(_reshaped(values, (values.size,)), mask)


def _place(tensor: Tensor) -> object:
    """Two arguments may name the same record of a file."""
    return (tensor.path, tensor.offset, tensor.shape) if isinstance(tensor, Stored) else tensor


def _sparse(c: Call, nonzero_data: Tensor, mask: Tensor) -> list[Tensor]:
    if "shape" in c:
        mask = _unpacked(mask, 1, c.get("shape"))
    if isinstance(nonzero_data, Kept) and _place(nonzero_data.mask) == _place(mask):
        return [Pruned(nonzero_data.dense, mask)]
    return [Pruned(_scattered(nonzero_data, mask), mask)]


def _sparse_blockwise(c: Call, data_mask: Tensor, nonzero_data: Tensor, **factors: Tensor) -> list[Tensor]:
    (dense,) = _blockwise(c, _scattered(nonzero_data, data_mask), **factors)
    return [data_mask, Kept(dense, data_mask, nonzero_data.size)]


def _sparse_palette(c: Call, indices_mask: Tensor, indices_nonzero_data: Tensor, lut: Tensor) -> list[Tensor]:
    (dense,) = _palette(c, _scattered(indices_nonzero_data, indices_mask), lut)
    mask, vector, axis = indices_mask, lut.shape[-1], c.get("vector_axis", 0) % len(dense.shape)
    if vector > 1:
        mask = Moved(mask, dense.shape, lambda values: np.repeat(values, vector, axis))
    return [mask, Kept(dense, mask, indices_nonzero_data.size * vector)]


def _cast(c: Call, source_val: Tensor) -> list[Tensor]:
    dtype = c.choice("output_dtype", DTYPES)
    return [Mapped(source_val, lambda values: dtypes.held(values, dtype), dtype=dtype, error_bound=stored_error)]


_DECODERS: dict[str, Callable[..., list[Tensor]]] = {
    "constexpr_affine_dequantize": _affine,
    "constexpr_blockwise_shift_scale": _blockwise,
    "constexpr_cast": _cast,
    "constexpr_lut_to_dense": _palette,
    "constexpr_lut_to_sparse": _sparse_palette,
    "constexpr_sparse_blockwise_shift_scale": _sparse_blockwise,
    "constexpr_sparse_to_dense": _sparse,
}
_LINEAR = {
    "constexpr_affine_dequantize": ("quantized_data", "zero_point"),
    "constexpr_blockwise_shift_scale": ("data", "offset"),
}
