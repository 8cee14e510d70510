"""Ops on images. A DLC keeps channels last and the vocabulary first, so each stands between two transposes."""

from collections.abc import Callable
from typing import Any

from mdiff.graph import UNSTATED, Untranslatable
from mdiff.readers.dlc.call import Call, Translation
from mdiff.readers.kit.positional import on_channels_last

POOLS = {"PoolMax2d": "MaxPool", "PoolMax3d": "MaxPool", "PoolAvg2d": "AveragePool", "PoolAvg3d": "AveragePool"}


def _on_image(step: Callable[[Call, str], str]) -> Translation:
    return lambda c: on_channels_last(step, rank=len(c.result_shape()))(c)


def _window(c: Call) -> dict[str, Any]:
    c.ignore("padding_size_strategy")  # how the converter arrived at the amounts
    pads = c.integers("pad_amount")
    return {"strides": c.integers("stride"), "pads": pads if isinstance(pads, str) else (*pads[::2], *pads[1::2])}


def _filter(c: Call) -> dict[str, Any]:
    kernel = c.sizes(1)[:-2] if c.is_shaped(1) else UNSTATED
    return {"kernel_shape": kernel, "dilations": c.integers("dilation"), **_window(c)}


def _conv(c: Call, x: str) -> str:
    count = len(c.result_shape()) - 2
    group = c.sizes(0)[-1] if c.node.op.startswith("DepthWise") else c.integer("group")
    return c.op("Conv", x, c.weight(1, count + 1, count, *range(count)), *c.inputs(2), group=group, **_filter(c))


def _transpose_conv(c: Call, x: str) -> str:
    count, group = len(c.result_shape()) - 2, c.integer("group")
    if group not in (1, UNSTATED) and c.is_shaped(1):  # from (..., in / group, out) to (in, out / group, ...)
        *kernel, per_group, outputs = c.sizes(1)
        split = c.reshape(c[1], (*kernel, per_group, int(group), outputs // int(group)))
        moved = c.transpose(split, count + 1, count, count + 2, *range(count))
        weight = c.reshape(moved, (-1, outputs // int(group), *kernel))
    else:
        weight = c.weight(1, count, count + 1, *range(count))
    extra = c.integers("output_padding")
    return c.op("ConvTranspose", x, weight, *c.inputs(2), group=group, output_padding=extra, **_filter(c))


def _pool(c: Call, x: str) -> str:
    kind = POOLS[c.get("pool_type", c.node.op)]
    attrs = {"kernel_shape": c.integers("filter_size"), **_window(c)}
    if kind == "AveragePool":
        attrs["count_include_pad"] = c.integer("count_pad_for_edges")
    return c.op(kind, x, ceil_mode=_ceil_mode(c, attrs), **attrs)


def _ceil_mode(c: Call, attrs: dict[str, Any]) -> int | str:
    """The sizes tell how they were rounded, unless they divide evenly."""
    c.ignore("rounding_mode")
    kernel, strides, pads = attrs["kernel_shape"], attrs["strides"], attrs["pads"]
    if UNSTATED not in (kernel, strides, pads):
        for axis, (before, after) in enumerate(zip(c.sizes(0)[1:-1], c.result_shape()[1:-1])):
            steps, left = divmod(before + pads[axis] + pads[axis + len(kernel)] - kernel[axis], strides[axis])
            if left:
                return int(after > steps + 1)
    return UNSTATED


def _resize(c: Call, x: str) -> str:
    c.ignore("scale_depth", "scale_height", "scale_width")  # the output's size says the same
    batch, *sizes, channels = c.result_shape()
    named = {"ResizeBilinear": "linear", "ResizeNearestNeighbor": "nearest"}
    corners, centers = c.get("align_corners"), c.get("half_pixel_centers")
    if "transformation_mode" in c.node.attributes:
        coordinates = c.decode("transformation_mode", {3: "asymmetric"})
    else:
        coordinates = "half_pixel" if centers == 1 else "asymmetric" if corners == centers == 0 else UNSTATED
    return c.op(
        "Resize",
        *(x, "", "", c.ints([batch, channels, *sizes])),
        mode=named.get(c.node.op) or c.decode("interpolation_mode", {0: "nearest"}),
        coordinate_transformation_mode="align_corners" if corners == 1 else coordinates,
        nearest_mode=UNSTATED,
        cubic_coeff_a=c.real("cubic_coeff"),
        exclude_outside=c.integer("exclude_outside"),
        antialias=c.integer("antialias"),
    )


def _blocks(kind: str, **attrs: str) -> Translation:
    def step(c: Call, x: str) -> str:
        (size,) = set(c.need("block_size"))
        return c.op(kind, x, blocksize=size, **attrs)

    return _on_image(step)


def _instance_norm(c: Call, x: str) -> str:
    if not c.get("normalize_variance", 1):
        raise Untranslatable  # it only centres
    return c.op("InstanceNormalization", x, *c.inputs(1), epsilon=c.real("epsilon"))


def _group_norm(c: Call, x: str) -> str:
    return c.op("GroupNormalization", x, *c.inputs(1), epsilon=c.real("epsilon"), num_groups=c.integer("group"))


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(("Conv1d", "Conv2d", "Conv3d", "DepthWiseConv1d", "DepthWiseConv2d"), _on_image(_conv)),
    **dict.fromkeys(("TransposeConv1d", "TransposeConv2d", "TransposeConv3d"), _on_image(_transpose_conv)),
    **dict.fromkeys(("Pool", "Pool3d", *POOLS), _on_image(_pool)),
    **dict.fromkeys(("Resize", "ResizeBilinear", "ResizeNearestNeighbor"), _on_image(_resize)),
    "DepthToSpace": _blocks("DepthToSpace", mode=UNSTATED),
    "GroupNorm": _on_image(_group_norm),
    "InstanceNorm": _on_image(_instance_norm),
    "SpaceToDepth": _blocks("SpaceToDepth"),
}
