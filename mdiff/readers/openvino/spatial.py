"""Convolutions, pools and resampling."""

from typing import Any

from mdiff.graph import Untranslatable
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.padding import overhang
from mdiff.readers.openvino.call import Call, Translation

_AUTO_PADS = {"explicit": "", "notset": "", "valid": "VALID", "same_upper": "SAME_UPPER", "same_lower": "SAME_LOWER"}
_PILLOW = {"antialias": 1, "exclude_outside": 1, "coordinate_transformation_mode": "half_pixel"}
_RESAMPLING: dict[str, dict[str, Any]] = {
    "nearest": {"mode": "nearest"},
    "linear": {"mode": "linear"},
    "linear_onnx": {"mode": "linear"},
    "cubic": {"mode": "cubic"},
    "bilinear_pillow": {"mode": "linear", **_PILLOW},
    "bicubic_pillow": {"mode": "cubic", **_PILLOW},
}
_COORDINATES = {name: name for name in ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")}
_NEAREST = {name: name for name in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")}


def _window(c: Call, kernel: tuple[int, ...]) -> dict[str, Any]:
    attrs: dict[str, Any] = {"kernel_shape": kernel, "strides": c.numbers("strides")}
    attrs["dilations"] = c.numbers("dilations", ()) or (1,) * len(kernel)
    pads = c.numbers("pads_begin", ()) + c.numbers("pads_end", ())
    if auto_pad := c.word("auto_pad", _AUTO_PADS, "explicit"):
        return attrs | {"auto_pad": auto_pad}
    return attrs | {"pads": pads or (0, 0) * len(kernel)}


def _convolution(kind: str, *, grouped: bool) -> Translation:
    """A grouped filter has its groups on an axis of their own."""

    def convolve(c: Call) -> Results:
        sizes = c.sizes(1)
        weight = c.reshape(c[1], [sizes[0] * sizes[1], *sizes[2:]]) if grouped else c[1]
        attrs = _window(c, sizes[2 + grouped :])
        if kind == "ConvTranspose":
            attrs = _transposed(c, attrs)
        return c.op(kind, c[0], weight, group=sizes[0] if grouped else 1, **attrs)

    return convolve


def _transposed(c: Call, attrs: dict[str, Any]) -> dict[str, Any]:
    """Pads follow from the size of the result where that is an input. Automatic pads are none without one."""
    auto_pad, count = attrs.pop("auto_pad", ""), len(attrs["kernel_shape"])
    extra = c.numbers("output_padding", ()) or (0,) * count
    pads = attrs.get("pads", (0, 0) * count)
    if not c.has(2):
        return attrs | {"pads": pads, "output_padding": extra}
    windows = zip(attrs["kernel_shape"], attrs["strides"], attrs["dilations"], c.integers(2), strict=True)
    cropped = [
        (c.size(0, axis) - 1) * stride + (kernel - 1) * dilation + 1 - wanted
        for axis, (kernel, stride, dilation, wanted) in enumerate(windows, 2)
    ]
    begins = pads[:count]
    if auto_pad.startswith("SAME"):
        begins = [max(total + more + (auto_pad == "SAME_UPPER"), 0) // 2 for total, more in zip(cropped, extra)]
    ends = [total - begin for total, begin in zip(cropped, begins)]
    return attrs | {
        "pads": (*begins, *(max(end, 0) for end in ends)),
        "output_padding": tuple(max(-end, 0) for end in ends),
    }


def _pooling(c: Call, *, counts_pads: bool = False) -> dict[str, Any]:
    """Rounding up may add a last window that the vocabulary leaves out, or averages over fewer values."""
    attrs = _window(c, c.numbers("kernel"))
    rounding = c.word("rounding_type", {name: name for name in ("floor", "ceil", "ceil_torch")}, "floor")
    if rounding == "floor" or attrs.get("auto_pad", "").startswith("SAME"):
        return attrs
    count = len(attrs["kernel_shape"])
    pads = list(attrs.get("pads", (0, 0) * count))
    for axis, (kernel, stride, dilation) in enumerate(zip(attrs["kernel_shape"], attrs["strides"], attrs["dilations"])):
        extent, after = (kernel - 1) * dilation + 1, pads[count + axis]
        if counts_pads or (rounding == "ceil" and after + stride > extent):
            extra = overhang(pads[axis] + c.size(0, axis + 2) + after, extent, stride) if stride > 1 else 0
            if after + extra < extent:
                pads[count + axis] += extra
            elif rounding == "ceil":
                raise Untranslatable
    return attrs | {"auto_pad": "NOTSET", "pads": tuple(pads)} if counts_pads else attrs | {"ceil_mode": 1}


def _max_pool(c: Call) -> Results:
    if 1 not in c.layer.used:
        c.ignore("axis", "index_element_type")
        return [c.op("MaxPool", c[0], **_pooling(c)), ""][: len(c.layer.outputs)]
    values, indices = c.ops("MaxPool", 2, c[0], **_pooling(c))
    if axis := c.take("axis", 0):  # the first of those that an index counts over
        indices = c.op("Mod", indices, c.op("ReduceProd", c.op("Shape", c[0], start=axis)))
    return values, c.typed(indices, "index_element_type")


def _average_pool(c: Call) -> Results:
    excluded = c.take("exclude-pad", False) | c.take("exclude_pad", False)
    return c.op("AveragePool", c[0], count_include_pad=int(not excluded), **_pooling(c, counts_pads=not excluded))


def _adaptive(kind: str, reduction: str) -> Translation:
    """Where all windows are of one size."""

    def pool(c: Call) -> Results:
        sizes, indices = c.integers(1), [""] * (len(c.layer.outputs) - 1)
        c.ignore("index_element_type")
        if 1 in c.layer.used:
            raise Untranslatable
        if set(sizes) == {1}:
            return c.op(reduction, c[0], c.ints(range(2, c.rank()))), *indices
        kernel, rest = zip(*(divmod(c.size(0, axis), size) for axis, size in enumerate(sizes, 2)))
        if any(rest):
            raise Untranslatable
        return c.op(kind, c[0], kernel_shape=kernel, strides=kernel), *indices

    return pool


def _interpolate(c: Call) -> Results:
    """Before opset 11 it takes both sizes and scales, and uses one of them."""
    attrs = {"coordinate_transformation_mode": c.word("coordinate_transformation_mode", _COORDINATES, "half_pixel")}
    attrs |= c.word("mode", _RESAMPLING)
    if c.take("antialias", False) and c.take("mode") == "linear":
        raise Untranslatable
    c.ignore("nearest_mode", "cube_coeff")
    if attrs["mode"] == "nearest":
        attrs["nearest_mode"] = c.word("nearest_mode", _NEAREST, "round_prefer_floor")
    if attrs["mode"] == "cubic":
        attrs["cubic_coeff_a"] = float(c.take("cube_coeff", -0.75))
    if any(c.numbers("pads_begin", ()) + c.numbers("pads_end", ())):
        raise Untranslatable
    scales_at = 2 if c.layer.opset < 11 else 1
    if c.has(scales_at + 1):
        attrs["axes"] = tuple(c.integers(scales_at + 1))
    c.skip(1, scales_at)
    if c.word("shape_calculation_mode", {"sizes": True, "scales": False}):
        return c.op("Resize", c[0], "", "", c.vector(1), **attrs)
    return c.op("Resize", c[0], "", c.cast(c[scales_at], "float32"), **attrs)


def _grid_sample(c: Call) -> Results:
    mode = c.word("mode", {"bilinear": "linear", "bicubic": "cubic", "nearest": "nearest"}, "bilinear")
    settings = {"align_corners": int(c.take("align_corners", False)), "padding_mode": c.take("padding_mode", "zeros")}
    return c.op("GridSample", c[0], c[1], mode=mode, **settings)


def _col2im(c: Call) -> Results:
    if c.rank() != 3:
        raise Untranslatable
    pads = c.numbers("pads_begin", (0, 0)) + c.numbers("pads_end", (0, 0))
    steps = {name: c.numbers(name, (1, 1)) for name in ("strides", "dilations")}
    return c.op("Col2Im", c[0], c.vector(1), c.vector(2), pads=pads, **steps)


TRANSLATIONS: dict[str, Translation] = {
    "AdaptiveAvgPool": _adaptive("AveragePool", "ReduceMean"),
    "AdaptiveMaxPool": _adaptive("MaxPool", "ReduceMax"),
    "AvgPool": _average_pool,
    "Col2Im": _col2im,
    "Convolution": _convolution("Conv", grouped=False),
    "ConvolutionBackpropData": _convolution("ConvTranspose", grouped=False),
    "GridSample": _grid_sample,
    "GroupConvolution": _convolution("Conv", grouped=True),
    "GroupConvolutionBackpropData": _convolution("ConvTranspose", grouped=True),
    "Interpolate": _interpolate,
    "MaxPool": _max_pool,
}
