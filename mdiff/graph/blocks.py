"""The scales and zero points of a weight that is quantised in blocks."""

from collections.abc import Callable
from math import gcd

import numpy as np

from mdiff.graph import slabs
from mdiff.graph.derived import Cached, Derived, Moved
from mdiff.graph.shapes import Shape, narrowed
from mdiff.graph.tensor import Array, Cutter, Tensor


class PerBlock(Derived):
    """One value for each block along an axis, repeated over that block. The last block may be short."""

    __slots__ = ("axis", "block")

    def __init__(self, source: Tensor, shape: Shape, axis: int, block: int) -> None:
        super().__init__(source, shape)
        self.axis, self.block = axis, min(block, shape[axis] or 1)

    @property
    def absent(self) -> str:
        return self.source.absent

    def array(self) -> Array:
        return self.spread(self.source.array())

    def error_bound(self) -> Array | None:
        return None if (error_bound := self.source.error_bound()) is None else self.spread(error_bound)

    def spread(self, per_block: Array) -> Array:
        if not any(per_block.strides) and per_block.size:  # one value, as for omitted zero points
            return np.broadcast_to(per_block.flat[0], self.shape)
        return per_block.repeat(self.block, self.axis)[tuple(map(slice, self.shape))]

    def take(self, positions: Array) -> Array:
        index = list(np.unravel_index(positions, self.shape))
        index[self.axis] //= self.block
        return self.source.take(np.asarray(np.ravel_multi_index(index, self.source.shape)))

    def cutter(self, axis: int) -> Cutter:
        block = self.block if axis == self.axis else 1
        inner = block_cutter(self.source, axis, block)

        def cut(span: slice) -> Tensor:
            finer = gcd(block, span.start, span.stop) if axis == self.axis else self.block
            return PerBlock(inner.cut(span), narrowed(self.shape, axis, span), self.axis, finer)

        return Cutter(inner.cost, cut)


def block_cutter(per_block: Tensor, axis: int, block: int) -> Cutter:
    """Gives the blocks of a span of values. Where that ends inside one, all are split finer."""
    inner = slabs.cutter(per_block, axis - len(per_block.shape))

    def cut(span: slice) -> Tensor:
        first, finer = span.start // block, gcd(block, span.start, span.stop)
        covering = inner.cut(slice(first, -(-span.stop // block)))
        if finer == block:
            return covering
        chosen = np.arange(span.start, span.stop, finer) // block - first
        shape = narrowed(covering.shape, axis, slice(0, len(chosen)))
        return Moved(covering, shape, lambda values: values.take(chosen, axis))

    return Cutter(inner.cost, cut)


def unspread(tensor: Tensor) -> tuple[Tensor, Callable[[Array], Array]]:
    """For work that need be done only once for each block: a value per block, and what repeats it over the block."""
    inner = tensor.source if isinstance(tensor, Cached) else tensor
    return (inner.source, inner.spread) if isinstance(inner, PerBlock) else (tensor, np.asarray)
