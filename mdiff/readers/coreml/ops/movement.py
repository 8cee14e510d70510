"""Ops that rearrange, join, split or pad values."""

from collections.abc import Callable, Sequence

import numpy as np

from mdiff.graph import Untranslatable
from mdiff.readers.coreml.call import Call, Translation
from mdiff.readers.kit.idioms import END
from mdiff.readers.kit.movement import batch_to_space, reverse_sequence, space_to_batch

_ZEROS_COUNT_FROM_THE_RIGHT = 17  # the op set from which a 0 in a new shape does


def _reshape(c: Call) -> str:
    x = c["x"]
    if c.opset < _ZEROS_COUNT_FROM_THE_RIGHT or not c.is_setting("shape") or 0 not in c.get("shape"):
        return c.op("Reshape", x, c.ints("shape"))
    shape = c.get("shape")
    extra = len(shape) - c.rank()
    if extra >= 0:
        return c.reshape(c.unsqueeze(x, *range(extra)), shape)
    own = c.op("Shape", x, start=-len(shape))
    return c.op("Reshape", x, c.op("Where", c.builder.constant(np.equal(shape, 0)), own, c.ints("shape")))


def _reshape_like(c: Call) -> str:
    x, spans = c["x"], zip(c.many("ref_tensors"), *(c.each(key) for key in ("begins", "ends", "end_masks")))
    parts = [c.op("Shape", it, start=begin, **({} if masked else {"end": end})) for it, begin, end, masked in spans]
    return c.op("Reshape", x, c.op("Concat", *parts, axis=0))


def _transpose(c: Call) -> str:
    x, order = c["x"], c.need("perm")
    return c.op("Transpose", x, perm=tuple(axis % len(order) for axis in order))


def _squeeze(c: Call) -> str:
    """Unlike ONNX, MIL passes over a listed axis whose size is not 1."""
    x, shape = c["x"], c.value().shape
    if "axes" not in c:
        return c.op("Squeeze", x)
    return c.squeeze(x, *(axis for axis in c.get("axes") if shape is None or shape[axis] in (1, None)))


def _concat(c: Call) -> str:
    values, axis = c.many("values"), c.need("axis")
    if c.get("interleave"):
        axis %= c.rank("values")
        trailing = c.op("Shape", values[0], start=axis + 1)
        stacked = c.stack(values, axis + 1)
        return c.op("Reshape", stacked, c.op("Concat", c.builder.ints([0] * axis + [-1]), trailing, axis=0))
    vectors = [c.unsqueeze(value, 0) if c.builder.value(value).shape == () else value for value in values]
    return c.op("Concat", *vectors, axis=axis)


def _split(c: Call) -> Sequence[str]:
    x, count = c["x"], len(c.results)
    if c.get("num_splits", count) != count:
        raise Untranslatable
    if "split_sizes" in c:
        return c.ops("Split", count, x, c.ints("split_sizes"), axis=c.need("axis"))
    shape = c.value().shape
    if shape and isinstance(size := shape[c.need("axis")], int) and size % count:  # ONNX would shorten the last alone
        sizes = [size // count + (part < size % count) for part in range(count)]
        return c.ops("Split", count, x, c.builder.ints(sizes), axis=c.need("axis"))
    return c.ops("Split", count, x, axis=c.need("axis"), num_outputs=count)


def _pad(c: Call) -> str:
    """MIL lists (before, after) for the last axes; ONNX all befores and then all afters."""
    x, mode = c["x"], c.choice("mode", {"constant": "constant", "reflect": "reflect", "replicate": "edge"})
    c.ignore("constant_val")
    value = c.like("constant_val") if mode == "constant" else ""
    if not c.is_setting("pad"):
        pads = c.reshape(c.transpose(c.reshape(c.ints("pad"), [-1, 2]), 1, 0), [-1])
        return c.op("Pad", x, pads, value, mode=mode)
    pairs = c.need("pad")
    if c.value().shape is None:
        axes = c.builder.ints(range(-len(pairs) // 2, 0))
        return c.op("Pad", x, c.builder.ints(pairs[::2] + pairs[1::2]), value, axes, mode=mode)
    pairs = (0,) * (2 * c.rank() - len(pairs)) + pairs
    return c.op("Pad", x, c.builder.ints(pairs[::2] + pairs[1::2]), value, mode=mode)


def _reverse_sequence(c: Call) -> str:
    return reverse_sequence(c, c["x"], c.ints("lengths"), c.get("batch_axis"), c.get("seq_axis"), c.rank())


def _crop(c: Call) -> str:
    x, (top, bottom), (left, right) = c["x"], c.need("crop_height"), c.need("crop_width")
    return c.slice(x, (-2, top, -bottom or END), (-1, left, -right or END))


def _pixel_unshuffle(c: Call) -> str:
    x, block = c["x"], c.need("downscale_factor")
    height, width = c.size(2) // block, c.size(3) // block
    blocks = c.transpose(c.reshape(x, [0, 0, height, block, width, block]), 0, 1, 3, 5, 2, 4)
    return c.reshape(blocks, [0, -1, height, width])


def _in_blocks(move: Callable[..., str], margins: str) -> Translation:
    """The channels are one more axis, with a block of one and no margins."""

    def translate(c: Call) -> str:
        sizes = [c.size(axis) for axis in range(1, c.rank())]
        return move(c, c["x"], sizes, [1, *c.need("block_shape")], [0, 0, *c.need(margins)])

    return translate


def _band_part(c: Call) -> str:
    x, lower, upper = c["x"], c.get("lower"), c.get("upper")
    if lower >= 0:
        x = c.op("Trilu", x, c.builder.ints(-lower), upper=1)
    return c.op("Trilu", x, c.builder.ints(upper), upper=0) if upper >= 0 else x


TRANSLATIONS: dict[str, Translation] = {
    "band_part": _band_part,
    "batch_to_space": _in_blocks(batch_to_space, "crops"),
    "concat": _concat,
    "crop": _crop,
    "depth_to_space": lambda c: c.op("DepthToSpace", c["x"], blocksize=c.need("block_size"), mode="DCR"),
    "expand_dims": lambda c: c.unsqueeze(c["x"], *c.need("axes")),
    "flatten2d": lambda c: c.op("Flatten", c["x"], axis=c.get("axis")),
    "pad": _pad,
    "pixel_shuffle": lambda c: c.op("DepthToSpace", c["x"], blocksize=c.need("upscale_factor"), mode="CRD"),
    "pixel_unshuffle": _pixel_unshuffle,
    "reshape": _reshape,
    "reshape_like": _reshape_like,
    "reverse": lambda c: c.flip(c["x"], *(c.get("axes") if "axes" in c else range(c.rank()))),
    "reverse_sequence": _reverse_sequence,
    "shape": lambda c: c.cast(c.op("Shape", c["x"]), "int32"),
    "space_to_batch": _in_blocks(space_to_batch, "paddings"),
    "space_to_depth": lambda c: c.op("SpaceToDepth", c["x"], blocksize=c.need("block_size")),
    "split": _split,
    "squeeze": _squeeze,
    "stack": lambda c: c.stack(c.many("values"), c.need("axis")),
    "tile": lambda c: c.op("Tile", c["x"], c.ints("reps")),
    "transpose": _transpose,
}
