"""Ops that move, pick or make values without computing on them."""

import numpy as np

from mdiff.graph import Untranslatable
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.idioms import END
from mdiff.readers.kit.movement import gather_in_batches, one_hot_mask, reverse_sequence
from mdiff.readers.kit.slicing import Masks, strided_slice
from mdiff.readers.tflite.call import Call, Translation

MAX_MIRRORED = 1 << 20  # the longest axis for which symmetric padding is spelled out as indices


def _reshape(c: Call) -> Results:
    """The second operand counts if it is a vector of int32. In the option, a lone zero asks for a scalar."""
    sizes = [] if (stated := c.listed("new_shape")) == [0] else stated
    if c.has(1) and len(c.slot(1).default_shape) == 1 and c.slot(1).dtype == "int32":
        if not c.is_constant(1):
            return c.op("Reshape", c[0], c.vector(1))
        sizes = c.integers(1)
    return c.op("Reshape", c[0], c.ints(sizes), allowzero=int(0 in sizes))


def _squeeze(c: Call) -> Results:
    axes = c.option("squeeze_dims")
    return c.op("Squeeze", c[0], *([c.ints(axes)] if axes else []))


def _split_evenly(c: Call, x: str, axis: int) -> list[str]:
    count = len(c.results)
    return c.ops("Split", count, x, axis=axis, num_outputs=count) if count > 1 else [x]


def _unpack(c: Call) -> Results:
    axis = c.option("axis")
    return [c.squeeze(part, axis) for part in _split_evenly(c, c[0], axis)]


def _split_v(c: Call) -> Results:
    sizes, (axis,) = c.integers(1), c.integers(2)
    if -1 in sizes:
        sizes[sizes.index(-1)] = c.size(0, axis) - sum(sizes) - 1
    return c.ops("Split", len(c.results), c[0], c.ints(sizes), axis=axis)


def _slice(c: Call) -> Results:
    begin = c.vector(1)
    if c.is_constant(1, 2):
        ends = c.ints([END if size < 0 else start + size for start, size in zip(c.integers(1), c.integers(2))])
    else:
        size = c.vector(2)
        ends = c.op("Where", c.op("Less", size, c.ints(0)), c.ints(END), c.op("Add", begin, size))
    return c.op("Slice", c[0], begin, ends)


def _strided_slice(c: Call) -> Results:
    strides = c.integers(3)
    begins, ends = (c.integers(at) if c.is_constant(at) else c.vector(at) for at in (1, 2))
    bits = (c.option(f"{mask}_mask") for mask in ("begin", "end", "ellipsis", "new_axis", "shrink_axis"))
    masks = Masks(*({entry for entry in range(len(strides)) if mask >> entry & 1} for mask in bits))
    if first := masks.from_start & masks.shrunk:  # LiteRT then picks the first element, whatever the index
        kept = [int(entry not in first) for entry in range(len(strides))]
        begins = c.op("Mul", begins, c.ints(kept)) if isinstance(begins, str) else np.multiply(begins, kept).tolist()
    return strided_slice(c, c[0], begins, ends, strides, masks, c.rank)


def _pads(c: Call) -> str:
    if c.is_constant(1):
        return c.ints(c.array(1).T.ravel())
    return c.reshape(c.transpose(c.cast(c[1], "int64"), 1, 0), [-1])


def _pad(c: Call) -> Results:
    return c.op("Pad", c[0], _pads(c), *([c.reshape(c[2], [])] if c.has(2) else []))


def _mirror_pad(c: Call) -> Results:
    if c.option("mode") != "SYMMETRIC":
        return c.op("Pad", c[0], _pads(c), mode="reflect")
    if max(c.integers(1)) <= 1:
        return c.op("Pad", c[0], _pads(c), mode="edge")
    x = c[0]
    for axis, widths in enumerate(c.array(1).tolist()):
        if any(widths):
            if not max(widths) <= c.size(0, axis) <= MAX_MIRRORED:
                raise Untranslatable
            x = c.op("Gather", x, c.ints(np.pad(np.arange(c.size(0, axis)), widths, "symmetric")), axis=axis)
    return x


def _gather(c: Call) -> Results:
    axis, batch_dims = c.option("axis"), c.option("batch_dims")
    if not batch_dims:
        return c.op("Gather", c[0], c[1], axis=axis)
    return gather_in_batches(c, c[0], c.cast(c[1], "int64"), axis, batch_dims, (c.rank(0), c.rank(1)))


def _one_hot(c: Call) -> Results:
    indices, depth, rank = c.cast(c[0], "int64"), c.reshape(c.vector(1), []), len(c.results[0].default_shape)
    return c.op("Where", one_hot_mask(c, indices, depth, c.option("axis"), rank), c[2], c[3])


def _scatter_nd(c: Call) -> Results:
    zeros = c.op("Expand", c.number(0), c.vector(2))
    return c.op("ScatterND", zeros, c.cast(c[0], "int64"), c[1], reduction="add")


def _reverse_sequence(c: Call) -> Results:
    return reverse_sequence(c, c[0], c.vector(1), c.option("batch_dim"), c.option("seq_dim"), c.rank())


TRANSLATIONS: dict[str, Translation] = {
    "BROADCAST_TO": lambda c: c.op("Expand", c[0], c.vector(1)),
    "CONCATENATION": lambda c: c.op("Concat", *c.inputs(), axis=c.option("axis")),
    "EMBEDDING_LOOKUP": lambda c: c.op("Gather", c[1], c[0]),
    "EXPAND_DIMS": lambda c: c.op("Unsqueeze", c[0], c.vector(1)),
    "FILL": lambda c: c.op("Expand", c[1], c.vector(0)),
    "GATHER": _gather,
    "GATHER_ND": lambda c: c.op("GatherND", c[0], c.cast(c[1], "int64")),
    "MIRROR_PAD": _mirror_pad,
    "ONE_HOT": _one_hot,
    "PACK": lambda c: c.stack(c.inputs(), c.option("axis")),
    "PAD": _pad,
    "PADV2": _pad,
    "RANGE": lambda c: c.op("Range", *c.inputs()),
    "RANK": lambda c: c.cast(c.op("Size", c.op("Shape", c[0])), c.dtype),
    "RESHAPE": _reshape,
    "REVERSE_SEQUENCE": _reverse_sequence,
    "REVERSE_V2": lambda c: c.flip(c[0], *c.integers(1)),
    "SCATTER_ND": _scatter_nd,
    "SHAPE": lambda c: c.cast(c.op("Shape", c[0]), c.dtype),
    "SLICE": _slice,
    "SPLIT": lambda c: _split_evenly(c, c[1], c.integers(0)[0]),
    "SPLIT_V": _split_v,
    "SQUEEZE": _squeeze,
    "STRIDED_SLICE": _strided_slice,
    "TILE": lambda c: c.op("Tile", c[0], c.vector(1)),
    "TRANSPOSE": lambda c: c.transpose(c[0], *(axis % c.size(1, 0) for axis in c.integers(1))),
    "UNPACK": _unpack,
    "WHERE": lambda c: c.transpose(c.op("NonZero", c[0]), 1, 0),
    "ZEROS_LIKE": lambda c: c.op("Expand", c.number(0), c.op("Shape", c[0])),
}
