"""The values of an XNNPACK graph: their types, their quantisation and their constants."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdiff.graph import Absent, Builder, Encoding, Inline, Shape, Tensor, Untranslatable, Value, dtypes
from mdiff.graph.derived import Moved
from mdiff.readers.executorch.program import Blob
from mdiff.readers.executorch.xnnpack.schema import DTYPES
from mdiff.readers.kit import files
from mdiff.readers.kit.flatbuffer import Table
from mdiff.readers.kit.quantisation import Quantisation

_NIBBLE_ZERO = 8  # 4-bit weights are stored without a sign


class Slot(NamedTuple):
    id: int
    external_id: int
    flags: int
    value: Value
    dims: Shape  # the largest, where it is dynamic
    constant: Tensor | None
    scheme: Table
    scales: Tensor | None  # one for each channel or group

    def real(self, builder: Builder, name: str) -> str:
        if self.scales is None:
            return self._per_tensor().dequantize(builder, name) if self.value.encoding else name
        is_grouped, dtype = self.scheme["type"] == "PerGroup", self.value.dtype
        if is_grouped and (self.scheme["axis"] or self.scales.size * self.scheme["group_size"] != np.prod(self.dims)):
            raise Untranslatable
        scales = builder.op("Cast", builder.constant(self.scales), to=dtypes.CODES["float32"])
        zeros = [Inline(np.broadcast_to(np.uint8(_NIBBLE_ZERO), self.scales.shape), dtype)] if dtype == "uint4" else []
        attrs = {"axis": 1, "block_size": self.scheme["group_size"]} if is_grouped else {"axis": self.scheme["axis"]}
        return builder.op("DequantizeLinear", name, scales, *map(builder.constant, zeros), **attrs)

    def coded(self, builder: Builder, name: str) -> str:
        if self.scales is not None:
            raise Untranslatable
        return self._per_tensor().quantize(builder, name) if self.value.encoding else name

    def _per_tensor(self) -> Quantisation:
        return Quantisation.of(self.value.dtype, [self.scheme["scale"]], [self.scheme["zero_point"]])


def read_slot(entry: Table, constant: Callable[[int], Blob], is_dynamic: bool) -> Slot:
    table, scheme = entry.get("tensor", entry), entry.get("scheme", {"type": ""})
    dtype, dims = DTYPES[table["dtype"]], tuple(table["dims"])
    if len(dims) != table["rank"]:
        raise ValueError
    files.check_shape(dims, 2**62)
    stored = _stored(constant(table["constant"]), dtype, dims) if table["constant"] else None
    shape = tuple(None if is_dynamic and not stored else size for size in dims)
    encoding = Encoding(dtype, scheme["scale"], scheme["zero_point"]) if scheme["type"] == "PerTensor" else None
    scales = _scales(scheme, constant, dims) if scheme["type"] not in ("", "PerTensor", "PerToken") else None
    value = Value(dtype, shape, encoding)
    return Slot(table["id"], table["external_id"], table["flags"], value, dims, stored, scheme, scales)


def _stored(blob: Blob, dtype: str, dims: Shape) -> Tensor:
    """Each row of 4-bit values fills whole bytes."""
    if dtype != "uint4" or dims[-1] % 2 == 0:
        return blob.tensor(dtype, dims)
    padded = blob.tensor(dtype, (*dims[:-1], dims[-1] + 1))
    return Absent(dtype, dims, padded.absent) if padded.absent else Moved(padded, dims, lambda rows: rows[..., :-1])


def _scales(scheme: Table, constant: Callable[[int], Blob], dims: Shape) -> Tensor:
    is_grouped = scheme["type"] == "PerGroup"
    shape = (dims[0], dims[1] // max(scheme["group_size"], 1)) if is_grouped else (dims[scheme["axis"]],)
    if scheme["constant"]:
        return constant(scheme["constant"]).tensor("bfloat16" if is_grouped else "float32", shape)
    return Inline(np.array(scheme["scales"], np.float32).reshape(shape))
