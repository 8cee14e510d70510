"""Constants in the .bin file. Strings, which only tokenizers hold, are compared as their packed bytes."""

from math import prod
from pathlib import Path

import numpy as np

from mdiff.errors import MdiffError
from mdiff.graph import Absent, Array, Decoded, Shape, Stored, Tensor, dtypes
from mdiff.graph.compression import NF4, coded
from mdiff.graph.pointwise import Mapped
from mdiff.readers.kit import files
from mdiff.readers.openvino.document import DTYPES, Layer, listed

_PACKED_AS = {"nf4": "uint4", "string": "uint8"}
_NOT_READ = ("", "uint3", "uint6")


class WeightsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0 if files.why_unreadable(path, 0) else path.stat().st_size

    def constant(self, layer: Layer) -> Tensor:
        kind, offset, length = (layer.attributes.get(key) for key in ("element_type", "offset", "size"))
        shape = listed(layer.attributes.get("shape"))
        if not all(type(number) is int for number in (*shape, offset, length)):
            raise MdiffError(f"the constant {layer.name!r} lacks a shape, an offset or a size")
        assert offset is not None and length is not None
        files.check_shape(shape)
        dtype = "float32" if kind == "nf4" else DTYPES.get(str(kind), "")
        if dtype in _NOT_READ:
            return Absent(dtype, shape, f"values of the type {kind} are not read")
        packed = _PACKED_AS.get(str(kind), dtype)
        codes = self._stored(packed, (length,) if kind == "string" else shape, offset, length)
        if codes.absent:
            return Absent(dtype, shape, codes.absent)
        if kind == "nf4":
            return coded(codes, "4-bit palette", NF4, 0.5)
        if dtype == "float4_e2m1fn":  # which ONNX Runtime cannot widen
            return Mapped(codes, dtype="float32")
        if dtype == "uint1":
            return Decoded(dtype, shape, lambda: _highest_bit_first(codes))
        return codes

    def _stored(self, dtype: str, shape: Shape, offset: int, length: int) -> Tensor:
        if length < 0 or length != dtypes.byte_count(dtype, prod(shape)):
            return Absent(dtype, shape, "its size in the XML does not fit its shape")
        if self.size and 0 <= offset <= self.size - length:  # spares thousands of constants a look at the disk
            return Stored(dtype, shape, self.path, offset)
        return files.stored(dtype, shape, self.path, offset)


def _highest_bit_first(bits: Tensor) -> Array:
    assert isinstance(bits, Stored)
    return np.unpackbits(np.frombuffer(bits.data(), np.uint8), count=bits.size)
