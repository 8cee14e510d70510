"""Convolution and pooling."""

from operator import ge
from typing import Any

import numpy as np

from mdiff.graph import Untranslatable
from mdiff.readers.coreml.call import Call, Translation
from mdiff.readers.kit.padding import halved, overhang, same_padding

_AUTO_PADS = {"valid": "", "custom": "", "same": "SAME_UPPER", "same_lower": "SAME_LOWER"}


def _window(c: Call, axes: int) -> dict[str, Any]:
    c.ignore("pad")
    strides = {"strides": c.get("strides") or (1,) * axes}
    if auto_pad := c.choice("pad_type", _AUTO_PADS):
        return strides | {"auto_pad": auto_pad}
    pairs = (c.get("pad") if c.get("pad_type").lower() == "custom" else None) or (0,) * 2 * axes
    return strides | {"pads": pairs[::2] + pairs[1::2]}


def _sliding(c: Call, kind: str, *operands: str, **attrs: Any) -> str:
    """ONNX Runtime cannot work out "same" padding for a dilated kernel, or one that is shorter than its stride."""
    kernel, strides = attrs.get("kernel_shape", ()), attrs["strides"]
    spans = tuple((size - 1) * step + 1 for size, step in zip(kernel, attrs.get("dilations") or [1] * len(kernel)))
    if "auto_pad" not in attrs or (spans == kernel and all(map(ge, kernel, strides))):
        return c.op(kind, *operands, **attrs)
    sizes = [1 if stride == 1 else size for size, stride in zip(_sizes(c, len(kernel)), strides)]
    if None not in sizes:
        totals = [same_padding(size, span, stride) for span, size, stride in zip(spans, sizes, strides) if size]
        attrs["pads"] = halved(totals, odd_before=attrs.pop("auto_pad") == "SAME_LOWER")
    return c.op(kind, *operands, **attrs)


def _sizes(c: Call, axes: int) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in (c.value().shape or [None] * axes)[-axes:]]


def _convolution(c: Call) -> tuple[list[str], dict[str, Any]]:
    operands = [c["x"], *(c.like(key) for key in ("weight", "bias") if key in c)]
    axes = len(c.get("strides") or c.shape("weight")[2:])
    attrs = _window(c, axes) | {"dilations": c.get("dilations") or (1,) * axes, "group": c.get("groups")}
    kernel = c.value("weight").shape
    if kernel is not None and None not in kernel:
        attrs["kernel_shape"] = kernel[2:]
    return operands, attrs


def _conv(c: Call) -> str:
    operands, attrs = _convolution(c)
    return _sliding(c, "Conv", *operands, **attrs)


def _conv_transpose(c: Call) -> str:
    operands, attrs = _convolution(c)
    if "output_shape" in c:
        wanted = c.get("output_shape")[-len(attrs["strides"]) :]
        if "pads" not in attrs:
            return c.op("ConvTranspose", *operands, **attrs, output_shape=wanted)
        pads, axes = attrs["pads"], len(wanted)
        windows = zip(attrs["strides"], attrs["dilations"], attrs["kernel_shape"])
        for axis, (stride, dilation, kernel) in enumerate(windows):
            full = (c.size(2 + axis) - 1) * stride + (kernel - 1) * dilation + 1
            attrs["output_padding"] = (*attrs.get("output_padding", ()), wanted[axis] - full + sum(pads[axis::axes]))
        if min(attrs["output_padding"]) < 0:
            raise Untranslatable
        if not any(attrs["output_padding"]):
            del attrs["output_padding"]
    return c.op("ConvTranspose", *operands, **attrs)


def _pool(c: Call, kind: str, **attrs: Any) -> str:
    """With `ceil_mode`, Core ML pads the end: an average counts that padding, and it may hold a whole window.

    ONNX does neither, so wherever that shows, the padding is spelled out.
    """
    x, kernel = c["x"], c.need("kernel_sizes")
    attrs |= _window(c, axes := len(kernel)) | {"kernel_shape": kernel}
    if not c.get("ceil_mode") or "pads" not in attrs:
        return _sliding(c, kind, x, **attrs)
    before, after = attrs["pads"][:axes], attrs["pads"][axes:]
    ends = tuple(map(_end_padding, _sizes(c, axes), kernel, attrs["strides"], before, after))
    if any(map(ge, ends, kernel)):
        if kind == "AveragePool" and not attrs["count_include_pad"]:  # the average of nothing
            raise Untranslatable
        filler = c.number(-np.inf if kind == "MaxPool" else 0)
        x = c.op("Pad", x, c.builder.ints((0, 0, *before, 0, 0, *ends)), filler)
        return c.op(kind, x, **attrs | {"pads": (0,) * 2 * axes})
    if attrs.get("count_include_pad") and ends != after:
        return c.op(kind, x, **attrs | {"pads": before + ends})
    return c.op(kind, x, **attrs, ceil_mode=1)


def _end_padding(size: int | None, kernel: int, stride: int, before: int, after: int) -> int:
    """The padding after an axis with which rounding down gives the windows of Core ML's rounding up."""
    extra = stride - 1 if size is None else overhang(before + size + after, kernel, stride)
    return min(after + extra, kernel - 1) if before or after else extra


TRANSLATIONS: dict[str, Translation] = {
    "avg_pool": lambda c: _pool(c, "AveragePool", count_include_pad=int(not c.get("exclude_padding_from_average"))),
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "l2_pool": lambda c: _pool(c, "LpPool"),
    "max_pool": lambda c: _pool(c, "MaxPool"),
}
