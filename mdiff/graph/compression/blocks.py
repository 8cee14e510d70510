"""Weights that are cut into equal blocks, each with a scale of its own."""

from collections.abc import Sequence

import numpy as np

from mdiff.graph import Absent, Array, Decoded, Inline, Packed, Shape, Stored, Tensor, dtypes, slabs
from mdiff.graph.blocks import block_cutter
from mdiff.graph.tensor import Cutter

quietly = np.errstate(all="ignore")  # weights may be infinite or not numbers, which is for the diff to say


class Compressed(Tensor):
    """A weight that is decoded from other tensors."""

    __slots__ = ("_parts", "_storage")

    def __init__(self, dtype: str, shape: Shape, storage: str, *parts: Tensor | None) -> None:
        super().__init__(dtype, shape)
        self._storage, self._parts = storage, [part for part in parts if part]

    @property
    def storage(self) -> str:
        return self._storage

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self._parts)

    @property
    def absent(self) -> str:
        return next((part.absent for part in self._parts if part.absent), "")

    def _along(self, part: Tensor, axis: int) -> Cutter:
        """For a part that has as many axes as the weight."""
        return slabs.cutter(part, axis - len(self.shape))

    def _blocks_along(self, per_block: Tensor, axis: int, length: int) -> Cutter:
        """For a part that has a value for each of the equal blocks of so many values."""
        count = per_block.shape[axis]
        return (
            block_cutter(per_block, axis, length // count)
            if count > 1
            else slabs.cutter(per_block, axis - len(per_block.shape))
        )


class Blockwise(Compressed):
    """(data - offset) * scale + bias. Each factor has the data's rank, and a value per block."""

    __slots__ = ("_data", "_factors")

    def __init__(self, data: Tensor, scale: Tensor, offset: Tensor | None = None, bias: Tensor | None = None) -> None:
        super().__init__(scale.dtype, data.shape, data.storage, data, scale, offset, bias)
        self._data, self._factors = data, (scale, offset, bias)

    def array(self) -> Array:
        return self._real(self._data.array(), [factor.array() if factor else None for factor in self._factors])

    def take(self, positions: Array) -> Array:
        index = np.unravel_index(positions, self.shape or (1,))
        factors = [f.take(blocks_at(index, self.shape, f.shape)) if f else None for f in self._factors]
        return self._real(self._data.take(positions), factors)

    @quietly
    def error_bound(self) -> Array:
        scale, _, bias = self._factors
        step = np.abs(dtypes.widened(scale.array()), dtype=np.float32)
        own = stored_error(self._data) if self._data.dtype in dtypes.FLOATS else self._data.error_bound()
        if own is not None:
            return in_blocks(np.multiply, own, step)
        largest = step * 256 + np.abs(bias.array()) if bias else 0  # the sum is rounded too
        return _spread(step / 2 + largest * np.finfo(np.float32).eps, self.shape)

    def cutter(self, axis: int) -> Cutter:
        data = self._along(self._data, axis)
        factors = [factor and self._blocks_along(factor, axis, self.shape[axis]) for factor in self._factors]

        def cut(span: slice) -> Tensor:
            scale, offset, bias = (factor.cut(span) if factor else None for factor in factors)
            assert scale
            return Blockwise(data.cut(span), scale, offset, bias)

        return Cutter(data.cost, cut)

    @quietly
    def _real(self, data: Array, factors: Sequence[Array | None]) -> Array:
        scale, offset, bias = factors
        for operation, factor in ((np.subtract, offset), (np.multiply, scale), (np.add, bias)):
            if factor is not None:
                data = in_blocks(operation, dtypes.widened(data), dtypes.held(factor, "float32"))
        return dtypes.held(data, self.dtype)


def in_blocks(operation: np.ufunc, values: Array, per_block: Array) -> Array:
    """Each value with the number of its block."""
    split = [size for whole, count in zip(values.shape, per_block.shape) for size in (count, whole // (count or 1))]
    numbers = np.expand_dims(per_block, tuple(range(1, len(split), 2)))
    return np.reshape(operation(values.reshape(split), numbers, dtype=per_block.dtype), values.shape)


def blocks_at(index: Sequence[Array], shape: Shape, blocks: Shape) -> Array:
    """The row-major positions of the blocks in which these values lie."""
    position = np.zeros_like(index[0])
    for at, size, count in zip(index, shape, blocks):
        position = position * count + at // (size // count)
    return position


def _spread(per_block: Array, shape: Shape) -> Array:
    for axis, (count, size) in enumerate(zip(per_block.shape, shape)):
        if count not in (1, size):
            per_block = np.repeat(per_block, size // count, axis)
    return np.broadcast_to(per_block, shape)


@quietly
def stored_error(tensor: Tensor) -> Array:
    """The error that a tensor's own storage explains."""
    if (error_bound := tensor.error_bound()) is not None:
        return error_bound
    if tensor.dtype not in dtypes.FLOATS:
        return np.broadcast_to(np.float32(0.5), tensor.shape)
    rounding, smallest, _ = dtypes.FLOATS[tensor.dtype]
    return np.asarray(np.abs(dtypes.widened(tensor.array()), dtype=np.float32) * rounding + smallest)


def reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    if tensor.absent:
        return Absent(tensor.dtype, shape, tensor.absent)
    if isinstance(tensor, Stored):
        return Stored(tensor.dtype, shape, tensor.path, tensor.offset)
    if isinstance(tensor, Packed):
        return Packed(tensor.dtype, shape, tensor.data)
    if isinstance(tensor, Inline):
        return Inline(tensor.array().reshape(shape), tensor.dtype)
    return Decoded(tensor.dtype, shape, tensor.array, storage=tensor.storage, nbytes=tensor.nbytes)
