"""Ops on images. TFLite keeps channels last and the vocabulary first, so each stands between two transposes."""

from collections.abc import Callable, Sequence
from typing import Any

from mdiff.graph import Untranslatable
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.movement import batch_to_space, space_to_batch
from mdiff.readers.kit.padding import halved, same_padding
from mdiff.readers.kit.positional import on_channels_last
from mdiff.readers.tflite.call import Call, Translation


def _is_same(c: Call) -> bool:
    return {"SAME": True, "VALID": False}[c.option("padding")]


def _window(c: Call, kernel: Sequence[int], dilations: Sequence[int]) -> dict[str, Any]:
    strides = tuple(c.option(f"stride_{axis}") for axis in "dhw"[-len(kernel) :])
    attrs = {"kernel_shape": tuple(kernel), "strides": strides, "dilations": tuple(dilations)}
    if not _is_same(c):
        return attrs | {"pads": (0, 0) * len(kernel)}
    totals = []
    for size, width, stride, dilation in zip(c.shape(0)[1:-1], kernel, strides, dilations, strict=True):
        if size is None and stride > 1:
            return attrs | {"auto_pad": "SAME_UPPER"}
        totals.append(same_padding(int(size or 1), (width - 1) * dilation + 1, stride))
    return attrs | {"pads": halved(totals)}


def _convolution(*weight_perm: int) -> Translation:
    """`weight_perm` brings the filter to (out, in, ...)."""

    def convolve(c: Call, x: str) -> str:
        _, per_group, *kernel = (c.size(1, axis) for axis in weight_perm)
        dilations = [c.option(f"dilation_{axis}_factor") for axis in "dhw"[-len(kernel) :]]
        bias = [c[2]] if c.has(2) else []
        group = c.slot(0).default_shape[-1] // per_group
        return c.op("Conv", x, c.transpose(c[1], *weight_perm), *bias, group=group, **_window(c, kernel, dilations))

    return on_channels_last(convolve, rank=len(weight_perm))


def _transpose_conv(c: Call, x: str) -> str:
    """The output's size is an operand; pads and output padding are what it takes to reach that size."""
    wanted: Sequence[Any] = c.integers(0) if c.is_constant(0) else c.results[0].shape or ()
    kernel, strides = (c.size(1, 1), c.size(1, 2)), (c.option("stride_h"), c.option("stride_w"))
    begins, ends = [], []
    for axis, width, stride in zip((1, 2), kernel, strides):
        if (wanted[axis] - (1 if _is_same(c) else width)) // stride + 1 != c.size(2, axis):
            raise Untranslatable  # the convolution that it undoes must give the input's size
        begins.append(same_padding(wanted[axis], width, stride) // 2 if _is_same(c) else 0)
        ends.append((c.size(2, axis) - 1) * stride + width - begins[-1] - wanted[axis])
    return c.op(
        "ConvTranspose",
        *(x, c.transpose(c[1], 3, 0, 1, 2), *([c[3]] if c.has(3) else [])),
        kernel_shape=kernel,
        strides=strides,
        dilations=(1, 1),
        pads=(*begins, *(max(end, 0) for end in ends)),
        output_padding=tuple(max(-end, 0) for end in ends),
    )


def _pool(kind: str) -> Callable[[Call, str], str]:
    return lambda c, x: c.op(kind, x, **_window(c, (c.option("filter_height"), c.option("filter_width")), (1, 1)))


def _resize(**attrs: str) -> Translation:
    def resize(c: Call, x: str) -> str:
        corners, centers = c.option("align_corners"), c.option("half_pixel_centers")
        if corners and centers:
            raise Untranslatable
        mode = "align_corners" if corners else "half_pixel" if centers else "asymmetric"
        rounding = {"nearest_mode": "round_prefer_ceil" if corners or centers else "floor"}
        sizes = c.op("Concat", c.op("Shape", x, end=2), c.vector(1), axis=0)
        settings = attrs | (rounding if attrs["mode"] == "nearest" else {})
        return c.op("Resize", x, "", "", sizes, coordinate_transformation_mode=mode, **settings)

    return on_channels_last(resize)


def _lrn(c: Call, x: str) -> str:
    size = 2 * c.option("radius") + 1
    return c.op("LRN", x, size=size, alpha=c.option("alpha") * size, beta=c.option("beta"), bias=c.option("bias"))


def _in_blocks(move: Callable[..., str]) -> Translation:
    """The channels are one more axis, with a block of one and no margins."""

    def translate(c: Call) -> Results:
        sizes = [c.size(0, axis) for axis in range(1, c.rank())]
        return move(c, c[0], sizes, [*c.integers(1), 1], [*c.integers(2), 0, 0])

    return translate


TRANSLATIONS: dict[str, Translation] = {
    "AVERAGE_POOL_2D": on_channels_last(_pool("AveragePool")),
    "BATCH_TO_SPACE_ND": _in_blocks(batch_to_space),
    "CONV_2D": _convolution(0, 3, 1, 2),
    "CONV_3D": _convolution(4, 3, 0, 1, 2),
    "DEPTHWISE_CONV_2D": _convolution(3, 0, 1, 2),
    "DEPTH_TO_SPACE": on_channels_last(lambda c, x: c.op("DepthToSpace", x, blocksize=c.option("block_size"))),
    "L2_POOL_2D": on_channels_last(lambda c, x: c.op("Sqrt", _pool("AveragePool")(c, c.square(x)))),
    "LOCAL_RESPONSE_NORMALIZATION": on_channels_last(_lrn),
    "MAX_POOL_2D": on_channels_last(_pool("MaxPool")),
    "RESIZE_BILINEAR": _resize(mode="linear"),
    "RESIZE_NEAREST_NEIGHBOR": _resize(mode="nearest"),
    "SPACE_TO_BATCH_ND": _in_blocks(space_to_batch),
    "SPACE_TO_DEPTH": on_channels_last(lambda c, x: c.op("SpaceToDepth", x, blocksize=c.option("block_size"))),
    "TRANSPOSE_CONV": on_channels_last(_transpose_conv, operand=2),
}
