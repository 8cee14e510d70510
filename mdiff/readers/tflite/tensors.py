"""A subgraph's tensors: their types, shapes and quantisation."""

from math import isfinite, prod
from typing import Any, NamedTuple

import numpy as np

from mdiff.errors import MdiffError
from mdiff.graph import Absent, Array, Decoded, Dim, Encoding, Inline, Shape, Stored, Tensor, Value, dtypes
from mdiff.readers.kit.files import MAX_EXPANDED_ELEMENTS, MAX_RANK, check_shape
from mdiff.readers.tflite.accessors import DTYPES, enum_names, litert, member, numbers, text
from mdiff.readers.tflite.buffers import Buffers

_DETAILS = enum_names(litert.QuantizationDetails)


class Scheme(NamedTuple):
    """One range for a tensor, or one for each index along an axis."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int


class Blocks(NamedTuple):
    """One range for each run of `size` values along an axis, as `DequantizeLinear` takes it."""

    ranges: list[Tensor]  # the scales, and the zero points if there are any
    axis: int
    size: int


class Slot(NamedTuple):
    """One entry of a subgraph's tensor table."""

    name: str
    dtype: str
    shape: tuple[Dim, ...] | None
    default_shape: Shape
    quantization: Scheme | None = None
    constant: Tensor | None = None
    blocks: Blocks | None = None
    wide_range: Scheme | None = None  # of computed 32- or 64-bit integers, which only `QUANTIZE` takes for codes

    @property
    def value(self) -> Value:
        """As the vocabulary has it. One range per channel, or a scale that is no number, is no `Encoding`."""
        if self.dtype in dtypes.COMPLEX_PARTS:
            return Value(dtypes.COMPLEX_PARTS[self.dtype], None if self.shape is None else (*self.shape, 2))
        scheme = self.quantization
        if scheme is None or len(scheme.scales) > 1 or not isfinite(scheme.scales[0]):
            return Value(self.dtype, self.shape)
        return Value(self.dtype, self.shape, Encoding(self.dtype, scheme.scales[0], scheme.zero_points[0]))

    def zeros(self) -> Tensor:
        check_shape(self.default_shape, MAX_EXPANDED_ELEMENTS)
        zero = np.array(self.quantization.zero_points[0] if self.quantization else 0).astype(dtypes.holder(self.dtype))
        return Inline(np.broadcast_to(zero, self.default_shape), self.dtype)


def read_slot(subgraph: Any, index: int, buffers: Buffers) -> Slot:
    table = subgraph.Tensors(index)
    name, dtype = text(table.Name()), DTYPES.get(code := table.Type(), f"type {code}")
    sizes, signature = numbers(table.ShapeAsNumpy()), numbers(table.ShapeSignatureAsNumpy())
    if len(sizes) > MAX_RANK:
        raise MdiffError(f"tensor {name!r} has more than the limit of {MAX_RANK} dimensions")
    scheme = table.Quantization()
    slot = Slot(name, dtype, sizes, sizes, _quantization(scheme, dtype), buffers.constant(table))
    if scheme and scheme.DetailsType():
        blocks = _blocks(slot, scheme, subgraph, buffers) if slot.constant is not None else None
        unread = Blocks([Absent("float32", (), "its kind of quantisation is not read")], 0, 0)
        slot = slot._replace(quantization=None, blocks=blocks or unread)
    if slot.constant is not None:
        return slot
    if table.IsVariable():  # a recurrent op's state, as it is before the first call
        return slot._replace(constant=slot.zeros())
    # The runtime allocates by the sizes; the signature only says which of them may change.
    dynamic = {axis for listed in (sizes, signature) for axis, size in enumerate(listed) if size < 0}
    shape = tuple(None if axis in dynamic else size for axis, size in enumerate(sizes))
    is_wide = dtype in ("int32", "int64")
    return slot._replace(
        shape=shape if sizes or table.HasRank() else None,
        default_shape=tuple(1 if size < 0 else size for size in sizes),
        quantization=None if is_wide else slot.quantization,
        wide_range=slot.quantization if is_wide else None,
    )


def _quantization(table: Any, dtype: str) -> Scheme | None:
    if table is None or not (dtype in dtypes.INTEGERS or dtype.startswith("float8")):
        return None
    scales = numbers(table.ScaleAsNumpy())
    if not any(scales):
        return None
    zero_points = numbers(table.ZeroPointAsNumpy()) or (0,)
    if len(zero_points) == 1:
        zero_points *= len(scales)
    return Scheme(scales, zero_points, table.QuantizedDimension())


def _blocks(slot: Slot, scheme: Any, subgraph: Any, buffers: Buffers) -> Blocks | None:
    """Of weights whose ranges are tensors of their own, with one entry for each block of values."""
    shape, kind = slot.default_shape, _DETAILS.get(scheme.DetailsType())
    if kind not in ("BlockwiseQuantization", "MultiAxisQuantization"):
        return None
    details = member(kind, scheme.Details())
    block = _block_shape(details, shape)
    if len(block) != len(shape) or min(block, default=0) <= 0:
        return None
    axis = max(range(len(block)), key=lambda axis: (block[axis], axis))
    count = prod(_grid(shape, block))
    wanted = [(details.scales, "float32"), *([(details.zeroPoints, slot.dtype)] if details.zeroPoints >= 0 else [])]
    ranges: list[Tensor] = []
    for index, dtype in wanted:
        stored = buffers.constant(subgraph.Tensors(index)) if 0 <= index < subgraph.TensorsLength() else None
        if not isinstance(stored, Stored) or stored.dtype in dtypes.NOT_REAL or stored.size != count:
            return None
        ranges.append(_spread(stored, dtype, shape, block, axis))
    return Blocks(ranges, axis, block[axis])


def _block_shape(details: Any, shape: Shape) -> Shape:
    """How many values share a range along each axis. Empty if that cannot be told."""
    if isinstance(details, litert.BlockwiseQuantizationT):
        return numbers(details.blockShape) or (*[1] * (len(shape) - 1), details.blockSize)
    axes = numbers(details.quantizedDimensions)
    if details.blockSize or list(axes) != sorted(axes):
        return ()
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _spread(stored: Stored, dtype: str, shape: Shape, block: Shape, axis: int) -> Tensor:
    """The vocabulary has blocks along one axis, so along the others each value gets its own copy of the range."""

    def decode() -> Array:
        values = stored.array().reshape(_grid(shape, block))
        if dtype in dtypes.INTEGERS and (values != values.clip(*dtypes.integer_range(dtype))).any():
            raise MdiffError(f"{stored.path}: a zero point of blockwise weights lies outside the range of {dtype}")
        for along, (size, width) in enumerate(zip(shape, block)):
            values = values.take(np.arange(size) // width, along) if width > 1 and along != axis else values
        return values.astype(dtypes.holder(dtype))

    spread = (*shape[:axis], _grid(shape, block)[axis], *shape[axis + 1 :])
    return Decoded(dtype, spread, decode, storage=stored.storage, nbytes=stored.nbytes)


def _grid(shape: Shape, block: Shape) -> Shape:
    return tuple(-(-size // width) for size, width in zip(shape, block))
