"""Large constants a slab at a time, so that memory does not grow with the largest of them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, starmap
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from mdiff.diffing.arithmetic import layout
from mdiff.diffing.arithmetic.lazy import Arranged, Computed, Derived, Moved
from mdiff.graph import Array, Inline, Shape, Stored, Tensor
from mdiff.graph.dtypes import BITS

SLAB = 1 << 23  # values


class Held(Derived):
    """The same values, read or computed once however often they are asked for."""

    __slots__ = ("_slack", "_values")

    def __init__(self, source: Tensor) -> None:
        super().__init__(source, source.shape)
        self._values: Array | None = None
        self._slack: tuple[Array | None] | None = None

    def array(self) -> Array:
        if self._values is None:
            self._values = self.source.array()
        return self._values

    def slack(self) -> Array | None:
        self._slack = self._slack or (self.source.slack(),)
        return self._slack[0]


class Cutter(NamedTuple):
    cost: int  # separate reads for each slab; the tensor's size if it can only be made whole
    cut: Callable[[slice], Tensor]


def held(tensor: Tensor) -> Tensor:
    """For a tensor that is about to be read several times. One of more than a slab is read anew each time."""
    return Held(tensor) if tensor.size <= SLAB and type(tensor) is not Inline else tensor


def slabs(a: Tensor, b: Tensor) -> Iterator[tuple[int, slice, Tensor, Tensor]]:
    """Like parts of two tensors that broadcast, after the axis that they were cut on (from the back) and their span."""
    shape = a.shape if a.shape == b.shape else np.broadcast_shapes(a.shape, b.shape)
    if prod(shape) <= SLAB:
        yield -1, slice(None), a, b
        return
    count = min(ceil(prod(shape) / SLAB), max(shape))
    ways = {axis: (_cutter(a, axis), _cutter(b, axis)) for axis in range(-len(shape), 0) if shape[axis] >= count}
    axis = min(ways, key=lambda axis: sum(cutter.cost for cutter in ways[axis]))
    for span in _spans(shape[axis], count):
        ours, theirs = (cutter.cut(span) for cutter in ways[axis])
        yield axis, span, ours, theirs


def in_order(tensor: Tensor) -> Iterable[Tensor]:
    """Parts whose values, one after the other, are the tensor's in row-major order."""
    if tensor.absent or tensor.size <= SLAB:
        return [tensor]
    axis = next(axis for axis in range(-len(tensor.shape), 0) if tensor.shape[axis] > 1)
    length = tensor.shape[axis]
    return map(_cutter(tensor, axis).cut, _spans(length, min(ceil(tensor.size / SLAB), length)))


def _spans(length: int, count: int) -> Iterator[slice]:
    return starmap(slice, pairwise(length * i // count for i in range(count + 1)))


def _cutter(tensor: Tensor, axis: int) -> Cutter:
    shape, whole = tensor.shape, Held(tensor)
    if -axis > len(shape) or shape[axis] == 1:
        return Cutter(0, lambda _: whole)
    at = len(shape) + axis

    def narrowed(span: slice) -> Shape:
        return (*shape[:at], span.stop - span.start, *shape[at + 1 :])

    if isinstance(tensor, Stored) and BITS[tensor.dtype] * prod(shape[at + 1 :]) % 8 == 0:
        return Cutter(prod(shape[:at]), lambda span: tensor.slab(at, span))
    if isinstance(tensor, Arranged) and (cutter := _arranged_cutter(tensor, at, narrowed)):
        return cutter
    if isinstance(tensor, Computed) and tensor.is_pointwise:
        inner = [operand and _cutter(operand, axis) for operand in tensor.call.operands]
        cost = sum(each.cost for each in inner if each)
        return Cutter(
            cost, lambda span: tensor.over([each.cut(span) if each else None for each in inner], narrowed(span))
        )
    return Cutter(
        0 if isinstance(tensor, Inline) else tensor.size,
        lambda span: Moved(whole, narrowed(span), lambda values: values[(slice(None),) * at + (span,)]),
    )


def _arranged_cutter(tensor: Arranged, at: int, narrowed: Callable[[slice], Shape]) -> Cutter | None:
    """Possible where the axis is also one of the source's."""
    source = tensor.source.shape
    origin = next((i for i, j in layout.trace_axes(tensor.layout, source, tensor.shape).items() if j == at), None)
    if origin is None:
        return None
    inner = _cutter(tensor.source, origin - len(source))

    def cut(span: slice) -> Tensor:
        part, shape = inner.cut(span), narrowed(span)
        order = layout.resized(tensor.layout, (source, (origin,)), (tensor.shape, (at,)), (part.shape, shape))
        assert order is not None
        return Arranged(part, shape, order, tensor.dtype)

    return Cutter(inner.cost, cut)
