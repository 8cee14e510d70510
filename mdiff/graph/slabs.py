"""Large constants in parts, so that memory does not grow with them and arithmetic stays in the processor's cache.

A tensor is cut into slabs, which bound how much of a file is in memory, and those into chunks, which are decoded.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise, starmap
from math import ceil, prod
from typing import NamedTuple, TypeVar

import numpy as np

from mdiff.graph.derived import Cached, Moved
from mdiff.graph.shapes import Shape, narrowed
from mdiff.graph.tensor import READ, Cutter, Inline, Tensor

SLAB = 1 << 23  # values
CHUNK = 1 << 19
THREADS = 2  # more only contend for memory and the interpreter
_USUAL_BLOCK = 32  # values; cuts at its multiples split neither a byte nor, mostly, a block

T = TypeVar("T")

# The C library keeps free memory up to twice the largest block that it has seen freed. Without this one, it would hand
# a chunk's arrays back to the system after each chunk, and to fetch them anew takes as long as the arithmetic.
bytes(1 << 24)


class Part(NamedTuple):
    """Like parts of tensors that broadcast against each other."""

    origin: Shape  # the index of its first value in the whole
    tensors: tuple[Tensor, ...]


def cached(tensor: Tensor) -> Tensor:
    """For a tensor that is about to be read several times. A large one is read anew, if that can be done in parts."""
    costs = (cutter(tensor, axis).cost for axis in range(-len(tensor.shape), 0) if tensor.shape[axis] > 1)
    is_kept = tensor.size <= CHUNK or min(costs) >= READ * tensor.size
    return Cached(tensor) if is_kept and type(tensor) is not Inline else tensor


def each_chunk(function: Callable[[Part], T], *tensors: Tensor, times: int = 1) -> Iterator[T]:
    """The results in order, from several threads. Light work is better done on chunks some `times` as large."""
    for slab in _cut(_whole(tensors), SLAB):
        if prod(_shape(slab)) <= times * CHUNK // THREADS:
            yield function(slab)
        else:
            yield from _pool().map(function, _cut(slab, times * CHUNK, THREADS))


def chunks(*tensors: Tensor) -> Iterator[Part]:
    return (chunk for slab in _cut(_whole(tensors), SLAB) for chunk in _cut(slab, CHUNK))


def in_order(tensor: Tensor) -> Iterator[Tensor]:
    """Parts whose values, one after the other, are the tensor's in row-major order."""
    if tensor.absent or tensor.size <= 2 * CHUNK:
        yield tensor
        return
    axis = next(axis for axis in range(-len(tensor.shape), 0) if tensor.shape[axis] > 1)
    # A part of a transposed weight takes a read for each row of its file, so the first parts are as wide as may be.
    length, size = tensor.shape[axis], next(size for size in (4 * SLAB, SLAB, CHUNK) if tensor.size > 2 * size)
    for part in map(cutter(tensor, axis).cut, _spans(length, min(ceil(tensor.size / size), length))):
        yield from in_order(part)


def cutter(tensor: Tensor, axis: int) -> Cutter:
    """For an axis counted from the back, along which the tensor may also broadcast. It cuts anywhere."""
    shape, whole = tensor.shape, Cached(tensor)
    if -axis > len(shape) or shape[axis] == 1:
        return Cutter(0, lambda _: whole)
    at = len(shape) + axis
    if (own := tensor.cutter(at)) is None:
        is_at_hand = isinstance(tensor, Inline | Cached)
        return Cutter(prod(shape[:at]) if is_at_hand else READ * tensor.size, lambda span: _sliced(whole, at, span))

    def cut(span: slice) -> Tensor:
        start, stop = span.start - span.start % own.grain, min(span.stop + -span.stop % own.grain, shape[at])
        part = own.cut(slice(start, stop))
        if (start, stop) != (span.start, span.stop):
            part = _sliced(part, at, slice(span.start - start, span.stop - start))
        return Cached(part) if part.size <= 2 * CHUNK else part  # a chunk's values are needed again for its error bound

    return Cutter(own.cost, cut)


def _sliced(tensor: Tensor, axis: int, span: slice) -> Tensor:
    return Moved(tensor, narrowed(tensor.shape, axis, span), lambda values: values[(slice(None),) * axis + (span,)])


def _whole(tensors: tuple[Tensor, ...]) -> Part:
    return Part((0,) * max(1, *(len(tensor.shape) for tensor in tensors)), tensors)


def _shape(part: Part) -> Shape:
    shapes = {tensor.shape for tensor in part.tensors}
    return np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes.pop()


def _cut(part: Part, size: int, shares: int = 1) -> Iterator[Part]:
    """Along the axis that costs least, into a number of parts that can be shared out evenly."""
    shape = _shape(part)
    count = min(shares * ceil(prod(shape) / size / shares), max(shape, default=1))
    if count <= 1:
        yield part
        return
    ways = {axis: [cutter(t, axis) for t in part.tensors] for axis in range(-len(shape), 0) if shape[axis] >= count}
    axis = min(ways, key=lambda axis: sum(way.cost for way in ways[axis]))
    origin = list(part.origin)
    for span in _spans(shape[axis], count):
        origin[axis] = part.origin[axis] + span.start
        yield Part(tuple(origin), tuple(way.cut(span) for way in ways[axis]))


def _spans(length: int, count: int) -> Iterator[slice]:
    """About equal: none is more than a quarter longer than its share."""
    grain = min(_USUAL_BLOCK, 1 << max((length // count).bit_length() - 3, 0))
    return starmap(slice, pairwise([*(length * i // count // grain * grain for i in range(count)), length]))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "weights")
