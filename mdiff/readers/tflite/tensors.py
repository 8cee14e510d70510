"""A subgraph's tensors: their types, their quantisation, and where their values lie in the file."""

from collections.abc import Callable
from itertools import pairwise
from math import prod
from mmap import mmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags

from mdiff.errors import MdiffError
from mdiff.graph import Absent, Array, Decoded, Dim, Inline, Shape, Stored, Tensor, dtypes
from mdiff.readers.files import MAX_EXPANDED_ELEMENTS, MAX_RANK, check_shape


def enum_names(enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(enum).items() if not name.startswith("_")}


BLOCKWISE = 2  # among the kinds of quantisation details
EXTERNAL_BUFFER = 24  # in a tensor's vtable; the field is newer than the schema package
_NEWER_DTYPES = {19: "int2", 20: "uint4", 21: "float8_e4m3fn", 22: "float8_e5m2"}
DTYPES = _NEWER_DTYPES | {code: name.lower() for code, name in enum_names(tflite.TensorType).items()}


class Quantization(NamedTuple):
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int


class Slot(NamedTuple):
    """One entry of a subgraph's tensor table."""

    name: str
    dtype: str
    shape: tuple[Dim, ...] | None
    default_shape: Shape
    quantization: Quantization | None
    constant: Tensor | None


class Buffers:
    """The file's buffer table."""

    def __init__(self, root: Any, path: Path, data: mmap) -> None:
        self._root, self.path, self._data = root, path, data

    def span(self, index: int) -> tuple[int, int]:
        """Offset and length. In a file past 2 GB the bytes follow the flatbuffer instead of lying inside it."""
        if not index:
            return 0, 0
        if index >= self._root.BuffersLength():
            raise IndexError("it refers to a buffer that it does not have")
        buffer = self._root.Buffers(index)
        if length := buffer.DataLength():
            return buffer._tab.Vector(buffer._tab.Offset(4)), length  # no generated method tells the position
        return (buffer.Offset(), buffer.Size()) if buffer.Offset() > 1 else (0, 0)

    def holds(self, offset: int, length: int) -> bool:
        return offset + length <= len(self._data)

    def between(self, offset: int, length: int) -> bytes:
        return self._data[offset : offset + length]


def text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")


def numbers(vector: Any) -> tuple[Any, ...]:
    """A generated method gives 0 for a vector that is left out."""
    return () if isinstance(vector, int) else tuple(vector.tolist())


def read_slot(subgraph: Any, index: int, buffers: Buffers) -> Slot:
    table = subgraph.Tensors(index)
    name, dtype = text(table.Name()), DTYPES.get(code := table.Type(), f"type {code}")
    sizes = numbers(table.ShapeAsNumpy())
    signature = numbers(table.ShapeSignatureAsNumpy()) or sizes
    if max(len(sizes), len(signature)) > MAX_RANK:
        raise MdiffError(f"tensor {name!r} has more than the limit of {MAX_RANK} dimensions")
    scheme = table.Quantization()
    quantization = _quantization(scheme, dtype)
    constant = _constant(table, dtype, sizes, buffers)
    if constant is not None and scheme is not None and scheme.DetailsType():
        dtype, quantization = "float32", None
        constant = _blockwise(constant, scheme, subgraph, buffers)
    if constant is None and table.IsVariable():
        constant = _initial_state(dtype, sizes, quantization)
    if constant is not None:
        return Slot(name, dtype, sizes, sizes, quantization, constant)
    shape = tuple(None if size < 0 else size for size in signature) if signature or table.HasRank() else None
    return Slot(name, dtype, shape, sizes, None if dtype in ("int32", "int64") else quantization, None)


def _quantization(table: Any, dtype: str) -> Quantization | None:
    if table is None or not (dtype in dtypes.INTEGERS or dtype.startswith("float8")):
        return None
    scales = numbers(table.ScaleAsNumpy())
    if not any(scales):
        return None
    zero_points = numbers(table.ZeroPointAsNumpy()) or (0,)
    if len(zero_points) == 1:
        zero_points *= len(scales)
    return Quantization(scales, zero_points, table.QuantizedDimension())


def _constant(table: Any, dtype: str, shape: Shape, buffers: Buffers) -> Tensor | None:
    offset, length = buffers.span(table.Buffer())
    if not length and not table._tab.Offset(EXTERNAL_BUFFER):
        return None
    check_shape(shape)
    if not length:
        return Absent(dtype, shape, "external TFLite buffers are not read")
    if not buffers.holds(offset, length):
        return Absent(dtype, shape, "its values lie past the end of the file")
    if dtype == "string":
        packed = Stored("uint8", (length,), buffers.path, offset)
        return Decoded(dtype, shape, _checked(packed, lambda: _strings(bytes(packed.data()), shape)), nbytes=length)
    if dtype not in dtypes.BITS:
        return Absent(dtype, shape, f"values of {dtype} cannot be read")
    if (sparsity := table.Sparsity()) is not None:
        values = Stored(dtype, (length * 8 // dtypes.BITS[dtype],), buffers.path, offset)
        return _sparse(values, shape, sparsity)
    if length < dtypes.byte_count(dtype, prod(shape)):
        return Absent(dtype, shape, "its buffer is too short for its shape")
    return Stored(dtype, shape, buffers.path, offset)


def _initial_state(dtype: str, shape: Shape, quantization: Quantization | None) -> Tensor:
    """A recurrent op's state as it is before the first call."""
    check_shape(shape, MAX_EXPANDED_ELEMENTS)
    zero = np.array(quantization.zero_points[0] if quantization else 0).astype(dtypes.holder(dtype))
    return Inline(np.broadcast_to(zero, shape), dtype)


def _blockwise(codes: Tensor, scheme: Any, subgraph: Any, buffers: Buffers) -> Tensor:
    """One scale for each run of values along the last axis. The table is newer than the schema package."""
    unread = Absent("float32", codes.shape, codes.absent or "its kind of quantisation is not read")
    if scheme.DetailsType() != BLOCKWISE or not isinstance(codes, Stored):
        return unread
    scales_at, zero_points_at, block = (scheme.Details().GetSlot(at, 0, Int32Flags) for at in (4, 6, 8))
    if zero_points_at >= 0 or block <= 0 or not 0 <= scales_at < subgraph.TensorsLength():
        return unread
    table = subgraph.Tensors(scales_at)
    scales = _constant(table, DTYPES[table.Type()], numbers(table.ShapeAsNumpy()), buffers)
    if not isinstance(scales, Stored) or scales.size * block != codes.size or codes.shape[-1] % block:
        return unread

    def steps() -> Array:
        return scales.array().astype(np.float32).repeat(block).reshape(codes.shape)

    return Decoded(
        "float32",
        codes.shape,
        lambda: codes.array() * steps(),
        storage=f"{codes.dtype} in blocks of {block}",
        nbytes=codes.nbytes + scales.nbytes,
        slack=lambda: abs(steps()) / 2,
    )


def _checked(source: Stored, decode: Callable[[], Array]) -> Callable[[], Array]:
    """Values are decoded long after the file was opened, and may only then prove corrupt."""

    def run() -> Array:
        try:
            return decode()
        except (ValueError, LookupError) as error:
            raise MdiffError(f"{source.path}: a sparse or string constant is corrupt") from error

    return run


def _strings(data: bytes, shape: Shape) -> Array:
    borders = np.frombuffer(data, "<i4", prod(shape) + 1, offset=4).tolist()
    return np.array([text(data[start:end]) for start, end in pairwise(borders)], object)


def _sparse(values: Stored, shape: Shape, table: Any) -> Tensor:
    """Levels are walked outermost first; each is dense or CSR, over an axis or over a block within an axis."""
    check_shape(shape, MAX_EXPANDED_ELEMENTS)
    order, blocked = numbers(table.TraversalOrderAsNumpy()), numbers(table.BlockMapAsNumpy())
    levels = [_level(table.DimMetadata(index)) for index in range(table.DimMetadataLength())]

    def decode() -> Array:
        places = np.zeros((1, 0), np.int64)
        for size, segments, indices in levels:
            counts = np.full(len(places), size) if segments is None else np.diff(segments)
            if counts.sum() > max(prod(shape), 1):
                raise ValueError("more places than the shape has")
            steps = np.tile(np.arange(size), len(places)) if indices is None else indices
            places = np.column_stack([np.repeat(places, counts, axis=0), steps])
        along = [places[:, order.index(axis)] for axis in range(len(shape))]
        for block, axis in enumerate(blocked):
            level = order.index(len(shape) + block)
            along[axis] = along[axis] * levels[level][0] + places[:, level]
        dense = np.zeros(shape, dtypes.holder(values.dtype))
        dense[tuple(along)] = values.array()[: len(places)]
        return dense

    return Decoded(values.dtype, shape, _checked(values, decode), nbytes=values.nbytes)


def _level(table: Any) -> tuple[int, Array | None, Array | None]:
    def vector(kind: int, union: Any) -> Array:
        found = getattr(tflite, enum_names(tflite.SparseIndexVector)[kind])()
        found.Init(union.Bytes, union.Pos)
        return np.array(numbers(found.ValuesAsNumpy()), np.int64)

    if table.Format() == tflite.DimensionType.DENSE:
        return table.DenseSize(), None, None
    segments = vector(table.ArraySegmentsType(), table.ArraySegments())
    return 0, segments, vector(table.ArrayIndicesType(), table.ArrayIndices())
