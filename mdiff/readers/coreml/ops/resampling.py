"""Resizing an image, and sampling it at given points."""

from collections.abc import Sequence

from mdiff.graph import Untranslatable
from mdiff.readers.coreml.call import Call, Translation

_SAMPLING = {
    "default": "asymmetric",
    "align_corners": "align_corners",
    "strict_align_corners": "align_corners",
    "unalign_corners": "half_pixel",
}
# Upsampling takes the pixel in which a new one's corner lies, resizing the one in which its centre does.
_AT_CORNERS = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
_AT_CENTRES = {"mode": "nearest", "coordinate_transformation_mode": "half_pixel", "nearest_mode": "round_prefer_ceil"}


def _linear(transformation: str) -> dict[str, str]:
    return {"mode": "linear", "coordinate_transformation_mode": transformation}


def _resize_to(c: Call, x: str, sizes: str, axes: int, method: dict[str, str], region: str = "") -> str:
    return c.op("Resize", x, region, "", c.op("Concat", c.op("Shape", x, end=-axes), sizes, axis=0), **method)


def _upsample(c: Call, method: dict[str, str]) -> str:
    x, factors = c["x"], [float(c.get(f"scale_factor_{side}")) for side in ("height", "width")]
    if all(factor.is_integer() for factor in factors):
        rank = 4 if c.value().shape is None else c.rank()
        return c.op("Resize", x, "", c.builder.constant([1] * (rank - 2) + factors, "float32"), **method)
    # Core ML rounds the size down, and then samples by the ratio of the sizes rather than by the factor.
    scaled = c.op("Mul", c.cast(c.op("Shape", x, start=-2), "float32"), c.builder.constant(factors, "float32"))
    return _resize_to(c, x, c.cast(c.op("Floor", scaled), "int64"), 2, method)


def _upsample_bilinear(c: Call) -> str:
    aligned = c.get("align_corners")
    modes = {(True, False): "align_corners", (False, True): "half_pixel", (False, False): "asymmetric"}
    return _upsample(c, _linear(modes[aligned, c.get("half_pixel_centers", not aligned)]))


def _target(c: Call) -> tuple[int, int]:
    return c.need("target_size_height"), c.need("target_size_width")


def _interpolate(c: Call, sizes: str, known: Sequence[int | None]) -> str:
    """Linearly, to `sizes`. `known` has those of them that are constant."""
    x, axes, mode = c["x"], len(known), c.get("sampling_mode").lower()
    if mode == "offset_corners":  # the centres of equal parts of the span from the first pixel to the last
        starts = [0.0] * (c.rank() - axes) + [0.5 / (size or 0) for size in known]
        region = c.builder.constant([*starts, *(1 - start for start in starts)], "float32")
        return _resize_to(c, x, sizes, axes, _linear("tf_crop_and_resize"), region)
    if mode == "align_corners" and 1 in known:  # a lone sample is centred
        lone = c.op("Where", c.builder.constant([size == 1 for size in known]), sizes, c.op("Shape", x, start=-axes))
        x = _resize_to(c, x, lone, axes, _linear("half_pixel"))
    return _resize_to(c, x, sizes, axes, _linear(_SAMPLING[mode]))


def _resize(c: Call) -> str:
    x, axes = c["x"], c.need("resized_dims")
    known = c.get("shape")[-axes:] if c.is_setting("shape") else [None] * axes
    sizes = c.slice(c.ints("shape"), (0, -axes, c.size(0, "shape")))
    sizes = c.op("Where", c.op("Equal", sizes, c.builder.ints(0)), c.op("Shape", x, start=-axes), sizes)
    if c.choice("interpolation_mode", {"linear": True, "nearest_neighbor": False}):
        return _interpolate(c, sizes, known)
    return _resize_to(c, x, sizes, axes, c.choice("sampling_mode", {"default": _AT_CENTRES}))


def _grid_sample(c: Call, grid: str, aligned: bool) -> str:
    """`grid` runs from -1 to 1, which are the centres of the outermost pixels if it is `aligned`, else their edges."""
    modes = {"constant": "zeros", "border": "border", "reflection": "reflection", "symmetric": "reflection"}
    x, padding = c["x"], c.choice("padding_mode", modes)
    if padding == "reflection" and aligned != (c.get("padding_mode").lower() == "reflection"):
        sizes = _width_and_height(c)  # ONNX mirrors about whatever the coordinate 1 means
        ratio = c.op("Div", c.op("Sub", sizes, c.number(1)), sizes)
        grid, aligned = c.op("Mul" if aligned else "Div", grid, ratio), not aligned
    mode = c.choice("sampling_mode", {"bilinear": "linear", "nearest": "nearest"})
    settings = {"mode": mode, "padding_mode": padding, "align_corners": int(aligned)}
    c.ignore("padding_value")
    if padding != "zeros" or c.need("padding_value") == 0:
        return c.op("GridSample", x, grid, **settings)
    filler = c.like("padding_value")
    return c.op("Add", c.op("GridSample", c.op("Sub", x, filler), grid, **settings), filler)


def _width_and_height(c: Call) -> str:
    return c.cast(c.op("Gather", c.op("Shape", c["x"]), c.builder.ints([3, 2])), c.value().dtype or "float32")


def _resample(c: Call) -> str:
    _, grid, aligned, one = c["x"], c.like("coordinates"), c.need("align_corners"), c.number(1)
    match c.need("coordinates_mode").lower():
        case "normalized_minus_one_to_one":
            return _grid_sample(c, grid, aligned)
        case "normalized_zero_to_one":
            return _grid_sample(c, c.op("Sub", c.op("Mul", grid, c.number(2)), one), aligned)
        case "unnormalized":
            grid = c.op("Div", c.op("Add", c.op("Mul", grid, c.number(2)), one), _width_and_height(c))
            return _grid_sample(c, c.op("Sub", grid, one), False)
    raise Untranslatable


def _affine(c: Call) -> str:
    c.choice("coordinates_mode", {"normalized_minus_one_to_one": None})
    sizes = c.builder.ints([c.need("output_height"), c.need("output_width")])
    shape = c.op("Concat", c.op("Shape", c["x"], end=2), sizes, axis=0)
    matrices = c.op("Concat", c.op("Shape", c["x"], end=1), c.builder.ints([2, 3]), axis=0)
    theta = c.op("Expand", c.reshape(c.like("transform_matrix"), [-1, 2, 3]), matrices)
    aligned = c.need("align_corners")
    return _grid_sample(c, c.op("AffineGrid", theta, shape, align_corners=int(aligned)), aligned)


TRANSLATIONS: dict[str, Translation] = {
    "affine": _affine,
    "resample": _resample,
    "resize": _resize,
    "resize_bilinear": lambda c: _interpolate(c, c.builder.ints(_target(c)), _target(c)),
    "resize_nearest_neighbor": lambda c: _resize_to(c, c["x"], c.builder.ints(_target(c)), 2, _AT_CENTRES),
    "upsample_bilinear": _upsample_bilinear,
    "upsample_nearest_neighbor": lambda c: _upsample(c, _AT_CORNERS),
}
