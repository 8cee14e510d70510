"""Codes of a few bits each, which a file keeps as a tensor of bytes."""

from math import prod

import numpy as np

from mdiff.graph import Array, Shape, Tensor, dtypes, slabs
from mdiff.graph.compression.blocks import Compressed, reshaped
from mdiff.graph.shapes import narrowed
from mdiff.graph.tensor import Cutter


class Codes(Compressed):
    """Each row starts on a byte, and may end in padding. Only codes of four bits can have the `high_first`."""

    __slots__ = ("_high_first", "_packed")

    def __init__(self, dtype: str, shape: Shape, packed: Tensor, high_first: bool) -> None:
        super().__init__(dtype, shape, dtype, packed)
        rows = (*shape[:-1], packed.size // prod(shape[:-1]))
        self._packed, self._high_first = packed if packed.shape == rows else reshaped(packed, rows), high_first

    def array(self) -> Array:
        packed = self._packed.array().ravel().view(np.uint8)
        packed = packed * np.uint8(16) | packed // np.uint8(16) if self._high_first else packed  # shifts are slower
        codes = dtypes.decode(packed, self.dtype, packed.size * 8 // dtypes.BITS[self.dtype])
        return codes.reshape(*self.shape[:-1], -1)[..., : self.shape[-1]]

    def take(self, positions: Array) -> Array:
        bits = dtypes.BITS[self.dtype]
        row, column = np.divmod(positions, self.shape[-1])
        byte, shift = np.divmod(column * bits, 8)
        shift = 8 - bits - shift if self._high_first else shift
        return np.asarray(self._packed.take(row * self._packed.shape[-1] + byte) >> shift & (1 << bits) - 1, np.uint8)

    def cutter(self, axis: int) -> Cutter:
        inner = slabs.cutter(self._packed, axis - len(self.shape))
        per_byte = 8 // dtypes.BITS[self.dtype] if axis == len(self.shape) - 1 else 1

        def cut(span: slice) -> Tensor:
            packed = inner.cut(slice(span.start // per_byte, -(-span.stop // per_byte)))
            return Codes(self.dtype, narrowed(self.shape, axis, span), packed, self._high_first)

        return Cutter(inner.cost, cut, per_byte)
