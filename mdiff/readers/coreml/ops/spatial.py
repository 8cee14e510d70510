"""Convolution, pooling and resampling."""

from typing import Any

from mdiff.graph import Untranslatable
from mdiff.readers.coreml.call import Call, Translation

_AUTO_PADS = {"valid": "", "custom": "", "same": "SAME_UPPER", "same_lower": "SAME_LOWER"}
_SAMPLING = {
    "default": "asymmetric",
    "align_corners": "align_corners",
    "strict_align_corners": "align_corners",
    "unalign_corners": "half_pixel",
}
_NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def _window(c: Call, axes: int) -> dict[str, Any]:
    c.ignore("pad")
    strides = {"strides": c.get("strides") or (1,) * axes}
    if auto_pad := c.choice("pad_type", _AUTO_PADS):
        return strides | {"auto_pad": auto_pad}
    pairs = (c.get("pad") if c.get("pad_type").lower() == "custom" else None) or (0,) * 2 * axes
    return strides | {"pads": pairs[::2] + pairs[1::2]}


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
    return c.op("Conv", *operands, **attrs)


def _conv_transpose(c: Call) -> str:
    operands, attrs = _convolution(c)
    if "output_shape" in c:
        wanted = c.get("output_shape")[-len(attrs["strides"]) :]
        if "pads" not in attrs:
            return c.op("ConvTranspose", *operands, **attrs, output_shape=wanted)
        pads, axes = attrs["pads"], len(wanted)
        for axis, (stride, dilation, kernel) in enumerate(
            zip(attrs["strides"], attrs["dilations"], attrs["kernel_shape"])
        ):
            full = (c.size(2 + axis) - 1) * stride + (kernel - 1) * dilation + 1
            attrs["output_padding"] = (*attrs.get("output_padding", ()), wanted[axis] - full + sum(pads[axis::axes]))
        if min(attrs["output_padding"]) < 0:
            raise Untranslatable
        if not any(attrs["output_padding"]):
            del attrs["output_padding"]
    return c.op("ConvTranspose", *operands, **attrs)


def _pool(c: Call, kind: str, **attrs: int) -> str:
    x, kernel = c["x"], c.need("kernel_sizes")
    return c.op(kind, x, kernel_shape=kernel, ceil_mode=int(c.get("ceil_mode")), **_window(c, len(kernel)), **attrs)


def _linear(transformation: str) -> dict[str, str]:
    return {"mode": "linear", "coordinate_transformation_mode": transformation}


def _resize_to(c: Call, sizes: str, axes: int, method: dict[str, str]) -> str:
    leading = c.op("Shape", c["x"], end=-axes)
    return c.op("Resize", c["x"], "", "", c.op("Concat", leading, sizes, axis=0), **method)


def _upsample(c: Call, method: dict[str, str]) -> str:
    x, factors = c["x"], [float(c.get(f"scale_factor_{side}")) for side in ("height", "width")]
    if all(factor.is_integer() for factor in factors):
        rank = 4 if c.value().shape is None else c.rank()
        return c.op("Resize", x, "", c.builder.constant([1] * (rank - 2) + factors, "float32"), **method)
    # Core ML rounds the size down, and then samples by the ratio of the sizes rather than by the factor.
    scaled = c.op("Mul", c.cast(c.op("Shape", x, start=-2), "float32"), c.builder.constant(factors, "float32"))
    return _resize_to(c, c.cast(c.op("Floor", scaled), "int64"), 2, method)


def _upsample_bilinear(c: Call) -> str:
    aligned = c.get("align_corners")
    modes = {(True, False): "align_corners", (False, True): "half_pixel", (False, False): "asymmetric"}
    return _upsample(c, _linear(modes[aligned, c.get("half_pixel_centers", not aligned)]))


def _target(c: Call) -> tuple[int, int]:
    return c.need("target_size_height"), c.need("target_size_width")


def _resize_bilinear(c: Call) -> str:
    if 1 in _target(c) and c.get("sampling_mode").lower() == "align_corners":  # a lone sample is then centred
        raise Untranslatable
    return _resize_to(c, c.builder.ints(_target(c)), 2, _linear(c.choice("sampling_mode", _SAMPLING)))


def _resize_nearest_neighbor(c: Call) -> str:
    """It samples at pixel centres, which for whole factors is the same as at their corners."""
    known = zip((c.value().shape or (None, None))[-2:], _target(c))
    is_whole = all(isinstance(size, int) and wanted % size == 0 for size, wanted in known)
    centred = {"coordinate_transformation_mode": "half_pixel", "nearest_mode": "round_prefer_ceil"}
    return _resize_to(c, c.builder.ints(_target(c)), 2, _NEAREST if is_whole else _NEAREST | centred)


def _resize(c: Call) -> str:
    x, axes, sampling = c["x"], c.need("resized_dims"), c.choice("sampling_mode", _SAMPLING)
    method = c.choice("interpolation_mode", {"linear": _linear(sampling), "nearest_neighbor": _NEAREST})
    if method["coordinate_transformation_mode"] != sampling:
        raise Untranslatable
    sizes = c.slice(c.ints("shape"), 0, -axes, c.size(0, "shape"))
    sizes = c.op("Where", c.op("Equal", sizes, c.builder.ints(0)), c.op("Shape", x, start=-axes), sizes)
    return _resize_to(c, sizes, axes, method)


def _grid_sample(c: Call, grid: str) -> str:
    aligned = int(c.need("align_corners"))
    reflection = "reflection" if aligned else "symmetric"  # ONNX mirrors about whatever the coordinate 1 means
    padding = c.choice("padding_mode", {"constant": "zeros", "border": "border", reflection: "reflection"})
    c.ignore("padding_value")
    if padding == "zeros" and c.need("padding_value") != 0:
        raise Untranslatable
    mode = c.choice("sampling_mode", {"bilinear": "linear", "nearest": "nearest"})
    return c.op("GridSample", c["x"], grid, mode=mode, padding_mode=padding, align_corners=aligned)


def _resample(c: Call) -> str:
    _, grid = c["x"], c.like("coordinates")
    if c.choice("coordinates_mode", {"normalized_minus_one_to_one": False, "normalized_zero_to_one": True}):
        grid = c.op("Sub", c.op("Mul", grid, c.number(2)), c.number(1))
    return _grid_sample(c, grid)


def _affine(c: Call) -> str:
    c.choice("coordinates_mode", {"normalized_minus_one_to_one": None})
    sizes = c.builder.ints([c.need("output_height"), c.need("output_width")])
    shape = c.op("Concat", c.op("Shape", c["x"], end=2), sizes, axis=0)
    matrices = c.op("Concat", c.op("Shape", c["x"], end=1), c.builder.ints([2, 3]), axis=0)
    theta = c.op("Expand", c.reshape(c.like("transform_matrix"), [-1, 2, 3]), matrices)
    return _grid_sample(c, c.op("AffineGrid", theta, shape, align_corners=int(c.need("align_corners"))))


TRANSLATIONS: dict[str, Translation] = {
    "affine": _affine,
    "avg_pool": lambda c: _pool(c, "AveragePool", count_include_pad=int(not c.get("exclude_padding_from_average"))),
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "l2_pool": lambda c: _pool(c, "LpPool"),
    "max_pool": lambda c: _pool(c, "MaxPool"),
    "resample": _resample,
    "resize": _resize,
    "resize_bilinear": _resize_bilinear,
    "resize_nearest_neighbor": _resize_nearest_neighbor,
    "upsample_bilinear": _upsample_bilinear,
    "upsample_nearest_neighbor": lambda c: _upsample(c, _NEAREST),
}
