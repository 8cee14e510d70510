"""Padding, resizing, sampling on a grid, and patches."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mdiff.graph import Untranslatable
from mdiff.readers.aten.call import Call, Operand, Size, Table
from mdiff.readers.aten.ops.windows import PerAxis, batched, per_axis

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}

_NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
_NEAREST_EXACT = {"mode": "nearest", "nearest_mode": "round_prefer_ceil"}
_SMOOTH: dict[str, dict[str, Any]] = {
    "upsample_linear1d": {"mode": "linear"},
    "upsample_bilinear2d": {"mode": "linear"},
    "upsample_trilinear3d": {"mode": "linear"},
    "upsample_bicubic2d": {"mode": "cubic"},
    "_upsample_bilinear2d_aa": {"mode": "linear", "antialias": 1, "exclude_outside": 1},
    "_upsample_bicubic2d_aa": {"mode": "cubic", "antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5},
}
_SCALES = {"1": "scales=None", "2": "scales_h=None, scales_w=None", "3": "scales_d=None, scales_h=None, scales_w=None"}


def _pad(c: Call, x: str, amounts: Sequence[Size], mode: str, value: Operand | None = None) -> str:
    """PyTorch lists a pair for each axis, from the last one backwards."""
    rest = [0] * (c.rank(x) - len(amounts) // 2)
    pads = c.vector([*rest, *amounts[-2::-2], *rest, *amounts[::-2]])
    return c.op("Pad", x, pads, *([c.to(value)] if value else []), mode=_PAD_MODES[mode]) if amounts else x


def _resize(c: Call, x: str, sizes: Sequence[Size] | None, scales: Sequence[float | None] | None, **attrs: Any) -> str:
    """A scale that is given maps the coordinates, even where rounding makes the sizes' ratio another."""
    if scales and all(scales) and not (sizes and attrs.get("coordinate_transformation_mode") == "align_corners"):
        for size, scale, wanted in zip(c.shape(x)[2:], scales, sizes or ()):
            if isinstance(size, int) and int(size * (scale or 0)) != wanted:
                raise Untranslatable
        return c.op("Resize", x, "", c.builder.constant([1, 1, *scales], "float32"), **attrs)
    return c.op("Resize", x, "", "", c.vector([*c.sizes(x, 0, 2), *(sizes or ())]), **attrs)


def _nearest(name: str, attrs: dict[str, Any]) -> Table:
    scales = _SCALES[name[-2]]
    return {
        f"{name}(self, output_size, {scales})": lambda c, x, sizes, *scales: _resize(c, x, sizes, scales, **attrs),
        f"{name}.vec(input, output_size, scale_factors)": partial(_resize, **attrs),
    }


def _smooth(name: str, attrs: dict[str, Any]) -> Table:
    def translate(c: Call, x: str, sizes: Sequence[Size] | None, corners: bool, scales: Sequence[float] | None) -> str:
        if corners and "antialias" in attrs:  # PyTorch then takes the corners for the scale, and not for the offset
            raise Untranslatable
        mapping = "align_corners" if corners else "half_pixel"
        return _resize(c, x, sizes, scales, coordinate_transformation_mode=mapping, **attrs)

    return {
        f"{name}(self, output_size, align_corners, {_SCALES[name.removesuffix('_aa')[-2]]})": (
            lambda c, x, sizes, corners, *scales: translate(c, x, sizes, corners, scales)
        ),
        f"{name}.vec(input, output_size, align_corners, scale_factors)": translate,
    }


def _grid_sample(c: Call, x: str, grid: str, mode: int, padding: int, corners: bool) -> str:
    modes = {"mode": ("linear", "nearest", "cubic")[mode], "padding_mode": ("zeros", "border", "reflection")[padding]}
    return c.op("GridSample", x, grid, align_corners=int(corners), **modes)


def _affine_grid(c: Call, theta: str, sizes: Sequence[Size], corners: bool) -> str:
    return c.op("AffineGrid", theta, c.vector(sizes), align_corners=int(corners))


def _to_patches(c: Call, x: str, *settings: PerAxis) -> list[str]:
    kernel, dilation, padding, stride = (per_axis(setting, 2) for setting in settings)

    def emit(x: str) -> list[str]:
        y, counts = c.op("Pad", x, c.builder.ints([0, 0, *padding] * 2)), []
        for i in (1, 0):
            span = dilation[i] * (kernel[i] - 1)
            room = c.calc("Add", c.size(x, 2 + i), 2 * padding[i] - span - 1 + stride[i])
            counts.append(c.calc("Div", room, stride[i]))
            starts = c.op("Mul", c.arange(counts[-1]), c.builder.ints(stride[i]))
            taps = c.unsqueeze(c.arange(span + 1, step=dilation[i]), 1)
            y = c.op("Gather", y, c.op("Add", taps, starts), axis=2 + i)
        sizes = [c.size(x, 0), c.count([c.size(x, 1), *kernel]), c.count(counts)]
        return [c.view(c.transpose(y, 0, 1, 2, 4, 3, 5), sizes)]

    return batched(c, x, 2, emit)


def _from_patches(c: Call, x: str, sizes: Sequence[Size], *settings: PerAxis) -> list[str]:
    kernel, dilation, padding, stride = (per_axis(setting, 2) for setting in settings)
    attrs = {"dilations": dilation, "pads": padding * 2, "strides": stride}
    return batched(c, x, 1, lambda x: [c.op("Col2Im", x, c.vector(sizes), c.vector(kernel), **attrs)])


_RESIZES = (
    *(_nearest(f"upsample_nearest{count}d", _NEAREST) for count in _SCALES),
    *(_nearest(f"_upsample_nearest_exact{count}d", _NEAREST_EXACT) for count in _SCALES),
    *(_smooth(name, attrs) for name, attrs in _SMOOTH.items()),
)
OPS: Table = {
    **{signature: function for table in _RESIZES for signature, function in table.items()},
    "affine_grid_generator(theta, size, align_corners)": _affine_grid,
    "col2im(self, output_size, kernel_size, dilation, padding, stride)": _from_patches,
    "constant_pad_nd(self, pad, value=0)": lambda c, x, amounts, value: _pad(c, x, amounts, "constant", value),
    "grid_sampler grid_sampler_2d grid_sampler_3d(input, grid, interpolation_mode, padding_mode, align_corners)": (
        _grid_sample
    ),
    "im2col(self, kernel_size, dilation, padding, stride)": _to_patches,
    "pad(self, pad, mode='constant', value=None)": _pad,
    "reflection_pad1d reflection_pad2d reflection_pad3d(self, padding)": partial(_pad, mode="reflect"),
    "replication_pad1d replication_pad2d replication_pad3d(self, padding)": partial(_pad, mode="replicate"),
}
