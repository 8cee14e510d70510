"""A layer's weights: float32, float16, or codes of 1 to 8 bits with a scale or a table."""

from math import gcd, prod
from pathlib import Path
from typing import Any

import numpy as np

from mdiff.errors import MdiffError
from mdiff.graph import Array, Decoded, Inline, Shape, Tensor, dtypes
from mdiff.graph.compression import Blockwise, by_rows, palette, reshaped
from mdiff.readers.kit import files, protobuf

_DTYPES = {"floatValue": "float32", "float16Value": "float16", "rawValue": "uint8", "int8RawValue": "int8"}
BULK = {f"CoreML.Specification.WeightParams.{field}" for field in _DTYPES}


def tensor(message: Any, file: Path | None, shape: Shape | None = None, channel_axis: int = 0) -> Tensor:
    """The file gives no shape, so it is the layer's to say. Without one, the stored values are taken as they lie."""
    stored = _stored(message, file)
    if shape is None:
        return stored
    files.check_shape(shape)
    if stored.dtype in dtypes.FLOATS:
        if stored.size != prod(shape):
            raise MdiffError(f"{stored.size:,} weights do not fill the shape {list(shape)}")
        return reshaped(stored, shape)
    return _quantised(stored, message.quantization, shape, channel_axis)


def _stored(message: Any, file: Path | None) -> Tensor:
    for field, span in protobuf.stepped_over(message).items():
        if file and field in _DTYPES:
            return files.stored(_DTYPES[field], (span.length * 8 // dtypes.BITS[_DTYPES[field]],), file, span.offset)
    for field, dtype in _DTYPES.items():
        if values := getattr(message, field):
            if isinstance(values, bytes):
                return Inline(dtypes.decode(values, dtype, len(values) * 8 // dtypes.BITS[dtype]))
            return Decoded(dtype, (len(values),), lambda: np.asarray(values, dtype))  # noqa: B023
    return Inline(np.zeros(0, np.float32))


def _quantised(packed: Tensor, how: Any, shape: Shape, channel_axis: int) -> Tensor:
    width, count = how.numberOfBits, prod(shape)
    if not 1 <= width <= 8 or packed.size != (count * width + 7) // 8:
        raise MdiffError(f"{packed.size:,} bytes of {width}-bit weights do not fill the shape {list(shape)}")
    codes = reshaped(packed, shape) if width == 8 else _codes(packed, width, shape)
    if how.HasField("lookupTableQuantization"):
        table = np.array(how.lookupTableQuantization.floatValue, np.float32)
        if table.size != 1 << width or not shape or packed.dtype != "uint8":
            raise MdiffError(f"a table of {table.size} values does not fit {width}-bit weights")
        return palette(codes, Inline(table.reshape(*[1] * len(shape), -1, 1)))
    linear = how.linearQuantization
    scale, bias = (_per_channel(values, shape, channel_axis) for values in (linear.scale, linear.bias or [0]))
    return Blockwise(codes, scale, bias=bias)


def _codes(packed: Tensor, width: int, shape: Shape) -> Tensor:
    """They are packed highest bit first, which read from the end is lowest bit first."""

    row = prod(shape[1:])

    def rows(span: slice) -> Array:
        data = packed.array().view(np.uint8)[span.start * row * width // 8 : -(-span.stop * row * width // 8)]
        backwards = np.pad(data, (0, -data.size % width))[::-1]
        return dtypes.unpack(backwards, width, backwards.size * 8 // width)[::-1][: (span.stop - span.start) * row]

    grain = 8 // gcd(8, row * width)  # so many rows fill whole bytes
    return by_rows("uint8", shape, rows, grain, storage=packed.dtype.replace("8", str(width)), nbytes=packed.size)


def _per_channel(values: Any, shape: Shape, channel_axis: int) -> Tensor:
    if len(values) not in (1, *shape[channel_axis : channel_axis + 1]):
        raise MdiffError(f"{len(values)} quantisation scales do not fit weights of shape {list(shape)}")
    blocks = [-1 if axis == channel_axis else 1 for axis in range(len(shape))]
    return Inline(np.array(values, np.float32).reshape(blocks))
