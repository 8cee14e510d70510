"""Ops that move values, which several formats inherit from TensorFlow and the vocabulary lacks in that form."""

from collections.abc import Sequence

from mdiff.graph import Untranslatable
from mdiff.readers.kit.idioms import END, Idioms


def gather_in_batches(c: Idioms, x: str, indices: str, axis: int, batch_dims: int, ranks: tuple[int, int]) -> str:
    """Each entry of the leading axes has its own int64 indices. `ranks` are those of `x` and of the indices."""
    rank, index_rank = ranks
    axis, batch_dims = range(rank)[axis], batch_dims + index_rank * (batch_dims < 0)
    if not 0 <= batch_dims <= min(axis, index_rank):
        raise Untranslatable
    # `GatherND` picks along the axis that follows the batch, so the axes between the two are moved away and back.
    batch, between = range(batch_dims), range(batch_dims, axis)
    x = c.permute(x, [*batch, axis, *between, *range(axis + 1, rank)])
    picked = c.op("GatherND", x, c.unsqueeze(indices, -1), batch_dims=batch_dims)
    after = index_rank + len(between)
    rest = range(after, after + rank - axis - 1)
    return c.permute(picked, [*batch, *range(index_rank, after), *range(batch_dims, index_rank), *rest])


def one_hot_mask(c: Idioms, indices: str, depth: str, axis: int, rank: int) -> str:
    """`rank` is the result's. A negative index selects nothing, where `OneHot` would count from the end."""
    axis = range(rank)[axis]
    return c.op("Equal", c.unsqueeze(indices, axis), c.unsqueeze(c.count_to(depth), *range(1, rank - axis)))


def reverse_sequence(c: Idioms, x: str, lengths: str, batch_axis: int, time_axis: int, rank: int) -> str:
    """`ReverseSequence` wants the two axes in front."""
    batch, time = range(rank)[batch_axis], range(rank)[time_axis]
    if batch == time:
        raise Untranslatable
    if {batch, time} == {0, 1}:
        return c.op("ReverseSequence", x, lengths, batch_axis=batch, time_axis=time)
    order = [time, batch, *(axis for axis in range(rank) if axis not in (time, batch))]
    return c.unpermute(c.op("ReverseSequence", c.permute(x, order), lengths), order)


def space_to_batch(c: Idioms, x: str, sizes: Sequence[int], blocks: Sequence[int], pads: Sequence[int]) -> str:
    """For each axis after the batch: its size, its block, and in `pads` the amounts before and after it."""
    befores, afters = pads[::2], pads[1::2]
    counts = [(size + a + b) // block for size, a, b, block in zip(sizes, befores, afters, blocks, strict=True)]
    padded = c.op("Pad", x, c.builder.ints([0, *befores, 0, *afters]))
    split, end = c.reshape(padded, [-1, *(n for pair in zip(counts, blocks) for n in pair)]), 2 * len(sizes) + 1
    return c.reshape(c.transpose(split, *range(2, end, 2), 0, *range(1, end, 2)), [-1, *counts])


def batch_to_space(c: Idioms, x: str, sizes: Sequence[int], blocks: Sequence[int], crops: Sequence[int]) -> str:
    """The inverse of `space_to_batch`."""
    count, full = len(sizes), [size * block for size, block in zip(sizes, blocks, strict=True)]
    order = [count, *(at for axis in range(count) for at in (count + 1 + axis, axis))]
    whole = c.reshape(c.transpose(c.reshape(x, [*blocks, -1, *sizes]), *order), [-1, *full])
    cuts = zip(crops[::2], crops[1::2], range(1, count + 1), strict=True)
    return c.slice(whole, *((axis, before, -after or END) for before, after, axis in cuts if before or after))
