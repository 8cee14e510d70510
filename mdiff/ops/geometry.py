"""The one meaning of settings that ONNX lets a file spell in many ways."""

from math import ceil, floor
from typing import NamedTuple

import numpy as np

from mdiff.graph import Shape, Unknown
from mdiff.ops.call import Call, Conflict, Typed
from mdiff.ops.layout import Axes


class Window(NamedTuple):
    """How a kernel slides along one axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def stops(self, ceil_mode: bool = False) -> int:
        room = self.size + self.before + self.after - self.span
        count = (ceil if ceil_mode else floor)(room / self.stride) + 1
        if count < 1:
            raise Conflict
        return count - (ceil_mode and (count - 1) * self.stride >= self.size + self.before)

    @property
    def transposed_size(self) -> int:
        return (self.size - 1) * self.stride + self.span - self.before - self.after


def windows(call: Call[Typed]) -> list[Window]:
    """Per spatial axis, with automatic padding resolved. A ConvTranspose's output padding counts against `after`."""
    sizes, attrs = call.shape_of(0)[2:], call.attrs
    rank = len(sizes)
    kernel = attrs["kernel_shape"] if "Pool" in call.kind else call.shape_of(1)[2:]
    if len(kernel) != rank:
        raise Conflict
    ones, pads, auto = (1,) * rank, attrs.get("pads") or (0,) * 2 * rank, attrs.get("auto_pad", "NOTSET")
    settings = zip(sizes, kernel, attrs.get("strides") or ones, attrs.get("dilations") or ones, pads, pads[rank:])
    found = []
    for axis, window in enumerate(Window(*setting) for setting in settings):
        total = 0 if auto == "VALID" else None
        extra = attrs["output_padding"][axis] if attrs.get("output_padding") else 0
        if call.kind != "ConvTranspose" and auto.startswith("SAME"):
            total = max((ceil(window.size / window.stride) - 1) * window.stride + window.span - window.size, 0)
        elif auto.startswith("SAME") or attrs.get("output_shape"):
            wanted = attrs["output_shape"][axis - rank] if attrs.get("output_shape") else window.size * window.stride
            total = (window.size - 1) * window.stride + window.span + extra - wanted
        if total is not None:
            before = max(total // 2 if auto == "SAME_UPPER" else total - total // 2, 0)
            window = window._replace(before=before, after=total - before)
        found.append(window._replace(after=window.after - extra))
    if len(found) != rank or any(min(window.kernel, window.stride, window.dilation) < 1 for window in found):
        raise Conflict
    return found


def slices(call: Call[Typed]) -> dict[int, range]:
    """The positions that a Slice keeps, for each axis that it does not keep whole."""
    shape, starts = call.shape_of(0), call.ints(1)
    axes, steps = call.axes(call.ints(3) or range(len(starts))), call.ints(4) or [1] * len(starts)
    if not all(steps):
        raise Unknown
    kept = {
        axis: range(shape[axis])[start:end:step] for axis, start, end, step in zip(axes, starts, call.ints(2), steps)
    }
    return {axis: kept[axis] for axis in sorted(kept) if kept[axis] != range(shape[axis])}


def split_sizes(call: Call[Typed]) -> list[int]:
    size = call.shape_of(0)[call.axis()]
    part = ceil(size / call.count)
    sizes = call.ints(1) or [*[part] * (call.count - 1), size - part * (call.count - 1)]
    if sum(sizes) != size:
        raise Conflict
    return sizes


def paddings(call: Call[Typed]) -> dict[int, tuple[int, int]]:
    """What a Pad adds before and after each axis that it changes."""
    amounts = call.ints(1)
    axes = call.axes(call.ints(3) or range(len(amounts) // 2))
    return {axis: pair for axis, pair in sorted(zip(axes, zip(amounts, amounts[len(axes) :]))) if any(pair)}


def reduced_axes(call: Call[Typed]) -> Axes:
    if call.kind in ("ArgMax", "ArgMin"):
        return (call.axis(),)
    every = () if call.attrs.get("noop_with_empty_axes") else range(len(call.shape_of(0)))
    return tuple(sorted(set(call.axes(call.ints(1) or every))))


def scales(call: Call[Typed]) -> dict[int, tuple[float, int]]:
    """A Resize's factor and new size, for each axis that it changes."""
    shape = call.shape_of(0)
    axes = call.axes(call.attrs.get("axes") or range(len(shape)))
    crops = "crop" in call.attrs.get("coordinate_transformation_mode", "")
    if crops or call.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Unknown
    if not all(shape[axis] for axis in axes):  # an empty axis has no factor
        raise Unknown
    if sizes := call.ints(3):
        found = {axis: (size / shape[axis], size) for axis, size in zip(axes, sizes)}
    else:
        with np.errstate(all="ignore"):  # in single precision, as runtimes work it out
            scaled = {axis: (float(scale), scale * shape[axis]) for axis, scale in zip(axes, call.array(2))}
        if not all(np.isfinite(size) for _, size in scaled.values()):
            raise Unknown
        found = {axis: (scale, int(size)) for axis, (scale, size) in scaled.items()}
    return {axis: found[axis] for axis in sorted(found) if found[axis][0] != 1}


def permutation(call: Call[Typed]) -> Axes:
    rank = len(call.shape_of(0))
    perm = call.axes(call.attrs.get("perm") or range(rank)[::-1])
    if len(set(perm)) != rank:
        raise Conflict
    return perm


def block_shuffle(call: Call[Typed]) -> tuple[Shape, Axes, Shape]:
    """DepthToSpace or SpaceToDepth as the dims to view, their permutation and the resulting shape."""
    (n, c, h, w), k, channel_first = call.shape_of(0), call.attrs["blocksize"], call.attrs.get("mode") == "CRD"
    if call.kind == "SpaceToDepth":
        if h % k or w % k:
            raise Conflict
        perm = (0, 1, 3, 5, 2, 4) if channel_first else (0, 3, 5, 1, 2, 4)
        return (n, c, h // k, k, w // k, k), perm, (n, c * k * k, h // k, w // k)
    if c % k**2:
        raise Conflict
    shape = (n, c // k**2, h * k, w * k)
    if channel_first:
        return (n, shape[1], k, k, h, w), (0, 1, 4, 2, 5, 3), shape
    return (n, k, k, shape[1], h, w), (0, 3, 4, 1, 5, 2), shape
