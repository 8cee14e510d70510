"""Constants in each of ONNX's encodings, and the types of values."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from mdiff.errors import MdiffError
from mdiff.graph import UNKNOWN_SHAPE, Absent, Array, Decoded, Dim, Inline, Packed, Shape, Stored, Tensor, Value, dtypes
from mdiff.readers.kit import files, protobuf
from mdiff.readers.onnx.sparse import expanded

# The fields whose bytes are the values as they lie in memory.
BULK = {f"onnx.TensorProto.{name}" for name in ("raw_data", "float_data", "double_data")}

_DTYPES = dict(enumerate(dtypes.BY_CODE))
_LISTED_IN = {  # every other type is listed in `int32_data`, by its bits
    "float32": ("float_data", "float32"),
    "complex64": ("float_data", "float32"),
    "float64": ("double_data", "float64"),
    "complex128": ("double_data", "float64"),
    "int64": ("int64_data", "int64"),
    "uint32": ("uint64_data", "uint64"),
    "uint64": ("uint64_data", "uint64"),
}
_EXTERNAL = 1
_NO_FOLDER = "a model in memory has no folder to find its external weights in"


class TensorReader:
    """Makes the constants of one model, which is a file or bytes in memory."""

    def __init__(self, source: Path | bytes) -> None:
        self._source = source
        self.external_files: set[Path] = set()

    def dense(self, proto: Any) -> Tensor:
        dtype, shape, raw = _DTYPES.get(proto.data_type, ""), tuple(proto.dims[:]), proto.raw_data
        is_small = raw and dtype in dtypes.NATIVE and len(shape) < 2 and proto.data_location != _EXTERNAL
        if is_small and len(raw) * 8 == prod(shape) * dtypes.BITS[dtype]:
            return Inline(np.ndarray(shape, dtype, raw), dtype)  # most constants, so it is worth a short cut
        files.check_shape(shape)
        if not dtype:
            return Absent(dtype, shape, f"its element type {proto.data_type} is unknown")
        if proto.data_location == _EXTERNAL:
            return self._external(dtype, shape, {entry.key: entry.value for entry in proto.external_data})
        if dtype == "string":
            texts = np.array([decode_string(item) for item in proto.string_data], object)
            return Inline(texts.reshape(shape)) if texts.size == prod(shape) else _misfit(dtype, shape, texts.size)
        if raw:
            return _packed(dtype, shape, raw)
        for offset, length in protobuf.stepped_over(proto).values():
            if isinstance(self._source, bytes):
                return _packed(dtype, shape, memoryview(self._source)[offset : offset + length])
            if length != dtypes.byte_count(dtype, prod(shape)):
                return _misfit(dtype, shape, length)
            return files.stored(dtype, shape, self._source, offset)
        return _listed(dtype, shape, proto)

    def sparse(self, proto: Any) -> Tensor:
        values, indices, shape = self.dense(proto.values), self.dense(proto.indices), tuple(proto.dims)
        files.check_shape(shape, files.MAX_EXPANDED_ELEMENTS)
        if reason := values.absent or indices.absent:
            return Absent(values.dtype, shape, reason)
        return expanded(values, indices, shape)

    def whole_file(self, location: str) -> Tensor:
        """The bytes of a file beside the model."""
        if isinstance(self._source, bytes):
            return Absent("uint8", UNKNOWN_SHAPE, _NO_FOLDER)
        path = files.beside(self._source.parent, location)
        if reason := files.why_unreadable(path, 1):
            return Absent("uint8", UNKNOWN_SHAPE, reason)
        self.external_files.add(path)
        return Stored("uint8", (path.stat().st_size,), path, 0)

    def _external(self, dtype: str, shape: Shape, entries: dict[str, str]) -> Tensor:
        if isinstance(self._source, bytes):
            return Absent(dtype, shape, _NO_FOLDER)
        needed = dtypes.byte_count(dtype, prod(shape))
        try:
            offset, length = int(entries.get("offset") or 0), int(entries.get("length") or 0) or needed
        except ValueError:
            raise MdiffError("the offset or length of an external weight is not a number") from None
        path = files.beside(self._source.parent, str(entries.get("location", "")))
        if length != needed or dtype == "string":
            return _misfit(dtype, shape, length)
        tensor = files.stored(dtype, shape, path, offset)
        if isinstance(tensor, Stored):
            self.external_files.add(path)
        return tensor


def _packed(dtype: str, shape: Shape, data: bytes | memoryview) -> Tensor:
    count = prod(shape)
    if len(data) != dtypes.byte_count(dtype, count):
        return _misfit(dtype, shape, len(data))
    if dtype in dtypes.NATIVE:
        return Inline(np.ndarray(shape, dtype, data), dtype)
    return Packed(dtype, shape, lambda: data)


def _listed(dtype: str, shape: Shape, proto: Any) -> Tensor:
    """Values kept as a list of numbers. Types of 2 and 4 bits are packed into bytes first; those of 6 are not."""
    field, listed_as = _LISTED_IN.get(dtype, ("int32_data", "int32"))
    items, count, bits = getattr(proto, field), prod(shape), dtypes.BITS[dtype]
    item_bytes = min(np.dtype(listed_as).itemsize, max(bits // 8, 1))
    if len(items) * item_bytes != (count if bits == 6 else dtypes.byte_count(dtype, count)):
        return _misfit(dtype, shape, len(items))

    def decode() -> Array:
        values = np.fromiter(items, listed_as, len(items))
        data = values if values.itemsize == item_bytes else values.astype(f"u{item_bytes}")
        if bits == 6:
            data = np.packbits(np.unpackbits(data[:, None], axis=1, count=6, bitorder="little"), bitorder="little")
        return dtypes.decode(data, dtype, count).reshape(shape)

    return Inline(decode(), dtype) if len(items) * item_bytes < protobuf.LARGE else Decoded(dtype, shape, decode)


def _misfit(dtype: str, shape: Shape, amount: int) -> Tensor:
    return Absent(dtype, shape, "its data does not fit its shape" if amount else "the file holds no values for it")


def decode_string(data: bytes) -> str:
    """Bytes that are not UTF-8 stay distinct, as escapes."""
    return data.decode(errors="backslashreplace")


def value_of(proto: Any) -> Value:
    """A TypeProto. A container is named with what it holds, as "sequence(float32)", and has no shape."""
    match proto.WhichOneof("value"):
        case "tensor_type":
            tensor = proto.tensor_type
            shape = tuple(map(_dim, tensor.shape.dim)) if tensor.HasField("shape") else None
            return Value(_DTYPES.get(tensor.elem_type, ""), shape)
        case "sparse_tensor_type":
            return Value(f"sparse({_DTYPES.get(proto.sparse_tensor_type.elem_type, '')})")
        case "opaque_type":
            return Value(f"opaque({proto.opaque_type.domain}.{proto.opaque_type.name})")
        case "sequence_type" | "optional_type" as kind:
            return Value(f"{kind.removesuffix('_type')}({value_of(getattr(proto, kind).elem_type).dtype})")
        case "map_type":
            key, value = _DTYPES.get(proto.map_type.key_type, ""), value_of(proto.map_type.value_type)
            return Value(f"map({key}, {value.dtype})")
    return Value()


def _dim(proto: Any) -> Dim:
    size: int = proto.dim_value
    if size > 0 or (size == 0 and proto.HasField("dim_value")):
        return size
    return str(proto.dim_param) or None
