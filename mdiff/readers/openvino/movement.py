"""Ops that move, pick or make values without computing on them."""

from collections.abc import Callable

from mdiff.graph import Untranslatable, dtypes
from mdiff.readers.kit import movement
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.idioms import END
from mdiff.readers.kit.slicing import Masks, strided_slice
from mdiff.readers.openvino.call import Call, Translation
from mdiff.readers.openvino.document import DTYPES

_REDUCTIONS = {"none": "none", "sum": "add", "prod": "mul", "min": "min", "max": "max"}
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _reshape(c: Call) -> Results:
    copies = c.take("special_zero") or (c.is_constant(1) and 0 not in c.integers(1))
    sizes = c.ints([]) if c.rank(1) == 0 and c.is_constant(1) and c.integer(1) == 1 else c.vector(1)
    return c.op("Reshape", c[0], sizes, allowzero=int(not copies))


def _shape_of(c: Call) -> Results:
    """The shape of a shape is a rank, which is known also where the sizes are not, as in a loop."""
    x, is_rank = c[0], c.layer.inputs[0].layer.type == "ShapeOf" and None not in (c.stated_shape(0) or [None])
    return c.typed(c.ints(c.sizes(0)) if is_rank else c.op("Shape", x), "output_type")


def _squeeze(c: Call) -> Results:
    """An axis that is not of size one stays."""
    may_skip = c.take("allow_axis_skip", False)
    if not c.has(1) or not c.integers(1):
        return c.op("Squeeze", c[0])
    axes = [axis for axis in c.integers(1) if c.shape(0)[axis] in (1, None)]
    if may_skip and any(c.shape(0)[axis] is None for axis in axes):
        raise Untranslatable
    return c.squeeze(c[0], *axes)


def _transpose(c: Call) -> Results:
    return c.transpose(c[0], *(c.integers(1) or reversed(range(c.rank()))))


def _broadcast(c: Call) -> Results:
    if not c.word("mode", {"numpy": False, "bidirectional": False, "explicit": True, "none": True}, "numpy"):
        c.skip(2)
        return c.op("Expand", c[0], c.vector(1))
    kept = c.integers(2)
    new = (axis for axis in range(len(c.layer.outputs[0].value.shape or ())) if axis not in kept)
    return c.op("Expand", c.unsqueeze(c[0], *new), c.vector(1))


def _tile(c: Call) -> Results:
    extra = c.size(1, 0) - c.rank()
    repeats = c.op("Pad", c.vector(1), c.ints([-extra, 0]), c.ints(1)) if extra < 0 else c.vector(1)
    return c.op("Tile", c.unsqueeze(c[0], *range(extra)), repeats)


def _split(c: Call) -> Results:
    if (count := c.take("num_splits")) != len(c.layer.outputs):
        raise Untranslatable
    return c.ops("Split", count, c[0], axis=c.integer(1), num_outputs=count)


def _variadic_split(c: Call) -> Results:
    axis, sizes = c.integer(1), c.vector(2)
    if not c.is_constant(2) or -1 in c.integers(2):
        whole = c.op("Gather", c.op("Shape", c[0]), c.ints([axis]))
        rest = c.op("Sub", c.op("Sub", whole, c.op("ReduceSum", sizes)), c.ints(1))
        sizes = c.op("Where", c.op("Less", sizes, c.ints(0)), rest, sizes)
    return c.ops("Split", len(c.layer.outputs), c[0], sizes, axis=axis)


def _slice(c: Call) -> Results:
    return c.op("Slice", c[0], c.vector(1), c.vector(2), c.vector(4) if c.has(4) else "", c.vector(3))


def _strided_slice(c: Call) -> Results:
    strides = c.integers(3) if c.has(3) else [1] * min(c.size(1, 0), 64)
    begins, ends = (c.integers(at) if c.is_constant(at) else c.vector(at) for at in (1, 2))
    masks = Masks(*({at for at, bit in enumerate(c.numbers(name, ())[: len(strides)]) if bit} for name in _MASKS))
    return strided_slice(c, c[0], begins, ends, strides, masks, c.rank)


def _roll(c: Call) -> Results:
    x, axes, shifts = c[0], c.integers(2), c.vector(1)
    for at, axis in enumerate(axes):
        shift = c.op("Gather", shifts, c.ints([at if c.rank(1) else 0]))
        cut = c.op("Mod", c.op("Neg", shift), c.op("Gather", c.op("Shape", x), c.ints([axis])))
        parts = (c.op("Slice", x, *span, c.ints([axis])) for span in ((cut, c.ints([END])), (c.ints([0]), cut)))
        x = c.op("Concat", *parts, axis=axis)
    return x


def _pad(c: Call) -> Results:
    mode = c.word("pad_mode", {mode: mode for mode in ("constant", "edge", "reflect")})
    pads = c.op("Concat", c.vector(1), c.vector(2), axis=0)
    c.skip(3)
    return c.op("Pad", c[0], pads, *([c.scalar(3)] if c.has(3) and mode == "constant" else []), mode=mode)


def _gather(c: Call) -> Results:
    axis, batch_dims = c.integer(2), c.take("batch_dims", 0)
    if not batch_dims:
        return c.op("Gather", c[0], c[1] if c.dtype_of(1) == "int32" else c.indices(1), axis=axis)
    return movement.gather_in_batches(c, c[0], c.indices(1), axis, batch_dims, (c.rank(0), c.rank(1)))


def _gather_nd(c: Call) -> Results:
    if (batch_dims := c.take("batch_dims", 0)) > 1 and c.layer.opset < 8:  # it flattened them
        raise Untranslatable
    return c.op("GatherND", c[0], c.indices(1), batch_dims=batch_dims)


def _scatter_elements(c: Call) -> Results:
    reduction = c.word("reduction", _REDUCTIONS, "none")
    if not c.take("use_init_val", True) and reduction != "none":
        raise Untranslatable
    return c.op("ScatterElements", c[0], c.indices(1), c[2], axis=c.integer(3), reduction=reduction)


def _scatter_nd(c: Call) -> Results:
    return c.op("ScatterND", c[0], c.indices(1), c[2], reduction=c.word("reduction", _REDUCTIONS, "none"))


def _scatter_update(c: Call) -> Results:
    """Replaces whole slices along an axis, which `ScatterND` can do along the first."""
    axis, rank, depth = c.integer(3) % c.rank(), c.rank(), c.rank(1)
    order = (axis, *range(axis), *range(axis + 1, rank))
    updates = c.transpose(c[2], *range(axis, axis + depth), *range(axis), *range(axis + depth, c.rank(2)))
    scattered = c.op("ScatterND", c.transpose(c[0], *order), c.unsqueeze(c.indices(1), -1), updates)
    return c.unpermute(scattered, order)


def _one_hot(c: Call) -> Results:
    indices, depth = c.indices(0), c.reshape(c.vector(1), [])
    if c.word("negative_indices_mode", {"ignore_negative": False, "normalize": True}, "ignore_negative"):
        indices = c.op("Where", c.op("Less", indices, c.ints(0)), c.op("Add", indices, depth), indices)
    return c.op("Where", movement.one_hot_mask(c, indices, depth, c.take("axis"), c.rank() + 1), c[2], c[3])


def _range(c: Call) -> Results:
    dtype = DTYPES[c.take("output_type")] if c.layer.opset >= 4 else c.dtype
    counted = "int64" if dtype in dtypes.INTEGERS else "float32"
    return c.cast(c.op("Range", *(c.cast(c.scalar(at), counted) for at in range(3))), dtype)


def _depth_to_space(c: Call) -> Results:
    mode = c.word("mode", {"blocks_first": "DCR", "depth_first": "CRD"})
    return c.op("DepthToSpace", _image(c), blocksize=c.take("block_size", 1), mode=mode)


def _space_to_depth(c: Call) -> Results:
    block = c.take("block_size", 1)
    moved = c.op("SpaceToDepth", _image(c), blocksize=block)
    return _shuffled(c, moved, 1, block**2) if c.word("mode", {"blocks_first": False, "depth_first": True}) else moved


def _image(c: Call) -> str:
    if c.rank() != 4:
        raise Untranslatable
    return c[0]


def _shuffled(c: Call, x: str, axis: int, groups: int) -> str:
    """Split an axis into groups, and take one from each in turn."""
    after = c.op("Shape", x, start=axis + 1)
    split = c.op("Reshape", x, c.op("Concat", c.ints([0] * axis + [groups, -1]), after, axis=0))
    swapped = c.transpose(split, *range(axis), axis + 1, axis, *range(axis + 2, c.rank() + 1))
    return c.op("Reshape", swapped, c.op("Shape", x))


def _in_blocks(move: Callable[..., str]) -> Translation:
    """Its block and its margins list the batch axis too."""

    def translate(c: Call) -> Results:
        (batch, *blocks), margins = c.integers(1), [n for pair in zip(c.integers(2), c.integers(3)) for n in pair]
        if batch != 1 or any(margins[:2]):
            raise Untranslatable
        return move(c, c[0], [c.size(0, axis) for axis in range(1, c.rank())], blocks, margins[2:])

    return translate


def _reverse_sequence(c: Call) -> Results:
    return movement.reverse_sequence(c, c[0], c.indices(1), c.take("batch_axis"), c.take("seq_axis"), c.rank())


TRANSLATIONS: dict[str, Translation] = {
    "BatchToSpace": _in_blocks(movement.batch_to_space),
    "Broadcast": _broadcast,
    "Concat": lambda c: c.op("Concat", *c.inputs(), axis=c.take("axis")),
    "DepthToSpace": _depth_to_space,
    "Gather": _gather,
    "GatherElements": lambda c: c.op("GatherElements", c[0], c[1], axis=c.take("axis")),
    "GatherND": _gather_nd,
    "NonZero": lambda c: c.typed(c.op("NonZero", c[0]), "output_type"),
    "OneHot": _one_hot,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "ReverseSequence": _reverse_sequence,
    "Roll": _roll,
    "ScatterElementsUpdate": _scatter_elements,
    "ScatterNDUpdate": _scatter_nd,
    "ScatterUpdate": _scatter_update,
    "ShapeOf": _shape_of,
    "ShuffleChannels": lambda c: _shuffled(c, c[0], c.take("axis", 1) % c.rank(), c.take("group", 1)),
    "Slice": _slice,
    "SpaceToBatch": _in_blocks(movement.space_to_batch),
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Squeeze": _squeeze,
    "StridedSlice": _strided_slice,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": lambda c: c.op("Unsqueeze", c[0], c.vector(1)),
    "VariadicSplit": _variadic_split,
}
