"""Slicing, gathering and scattering."""

import numpy as np

from mdiff.readers.coreml.call import Call, Translation
from mdiff.readers.kit.idioms import END
from mdiff.readers.kit.movement import gather_in_batches

_SCATTER_MODES = {"update": "none", "add": "add", "sub": "add", "mul": "mul", "div": "mul", "max": "max", "min": "min"}


def _sliced(c: Call, x: str) -> tuple[str, list[int]]:
    """NumPy's slicing. A mask leaves a bound open; a squeezed axis takes one index, and is returned to be dropped."""
    masks = ("begin_mask", "end_mask", "squeeze_mask")
    rank = next((len(c.get(key)) for key in ("begin", *masks) if key in c and c.is_setting(key)), 0) or c.rank()
    open_begin, open_end, single = (np.array(c.get(key) or [False] * rank, bool) for key in masks)
    steps = np.where(single, 1, c.get("stride") or [1] * rank)
    first, last = np.where(steps > 0, 0, -1), np.where(steps > 0, END, -END)
    squeezed = np.flatnonzero(single).tolist()
    ints = c.builder.ints
    if c.is_setting("begin") and c.is_setting("end"):
        starts = np.where(open_begin, first, c.get("begin"))
        ends = np.where(single, np.where(starts == -1, END, starts + 1), np.where(open_end, last, c.need("end")))
        axes = np.flatnonzero((starts != 0) | (ends != END) | (steps != 1))
        bounds = map(ints, (starts[axes], ends[axes], axes, steps[axes]))
        return c.op("Slice", x, *bounds) if axes.size else x, squeezed
    begin, end = (
        c.op("Where", c.builder.constant(is_open), ints(bounds), c.ints(key)) if is_open.any() else c.ints(key)
        for key, is_open, bounds in (("begin", open_begin, first), ("end", open_end, last))
    )
    if squeezed:
        after = c.op("Where", c.op("Equal", begin, ints(-1)), ints(END), c.op("Add", begin, ints(1)))
        end = c.op("Where", c.builder.constant(single), after, end)
    strides = [ints(range(rank)), ints(steps)] if (steps != 1).any() else []
    return c.op("Slice", x, begin, end, *strides), squeezed


def _slice_by_index(c: Call) -> str:
    sliced, squeezed = _sliced(c, c["x"])
    return c.squeeze(sliced, *squeezed)


def _slice_by_size(c: Call) -> str:
    """A size of -1 takes the rest. Only a constant start may count from the end."""
    x, begin, size, ints = c["x"], c.ints("begin"), c.ints("size"), c.builder.ints
    if c.is_setting("begin") and min(c.get("begin")) < 0:
        begin = c.op("Where", c.op("Less", begin, ints(0)), c.op("Add", begin, c.op("Shape", x)), begin)
    end = c.op("Add", begin, size)
    if not c.is_setting("size") or min(c.get("size")) < 0:
        end = c.op("Where", c.op("Less", size, ints(0)), ints(END), end)
    return c.op("Slice", x, begin, end)


def _slice_update(c: Call) -> str:
    """Slices a tensor of positions, and scatters to those."""
    x, shape = c["x"], c.op("Shape", c["x"])
    positions, _ = _sliced(c, c.op("Reshape", c.count_to(c.op("Size", x)), shape))
    flat = (c.reshape(part, [-1]) for part in (x, positions, c["update"]))
    return c.op("Reshape", c.op("ScatterElements", *flat), shape)


def _indices(c: Call, accepted: str = "int32") -> str:
    c.ignore("validate_indices")
    return c["indices"] if c.value("indices").dtype in (accepted, "int64") else c.cast(c["indices"], "int64")


def _gather(c: Call) -> str:
    x, axis, batch_dims = c["x"], c.get("axis"), c.get("batch_dims")
    if not batch_dims:
        return c.op("Gather", x, _indices(c), axis=axis)
    return gather_in_batches(c, x, _indices(c, "int64"), axis, batch_dims, (c.rank(), c.rank("indices")))


def _scatter_with(c: Call, kind: str, data: str, indices: str, updates: str, **attrs: int) -> str:
    if inverse := {"sub": "Neg", "div": "Reciprocal"}.get(c.get("mode").lower()):
        updates = c.op(inverse, updates)
    return c.op(kind, data, indices, updates, reduction=c.choice("mode", _SCATTER_MODES), **attrs)


def _scatter(c: Call) -> str:
    data, axis = c["data"], c.get("axis") % c.rank("data")
    indices, updates = c.reshape(_indices(c), [-1] + [1] * (c.rank("data") - axis - 1)), c["updates"]
    if c.rank("indices") != 1:
        sizes = c.op("Shape", data, end=axis), c.builder.ints([-1]), c.op("Shape", data, start=axis + 1)
        updates = c.op("Reshape", updates, c.op("Concat", *sizes, axis=0))
    spread = c.op("Expand", indices, c.op("Shape", updates))
    return _scatter_with(c, "ScatterElements", data, spread, updates, axis=axis)


def _scatter_along_axis(c: Call) -> str:
    return _scatter_with(c, "ScatterElements", c["data"], _indices(c), c["updates"], axis=c.get("axis"))


def _one_hot(c: Call) -> str:
    """A negative index selects nothing, where `OneHot` would count from the end."""
    indices, size, dtype = _indices(c, "int64"), c.ints("one_hot_vector_size"), c.results[0].dtype or "float32"
    indices = c.op("Where", c.op("Less", indices, c.builder.ints(0)), size, indices)
    values = c.builder.constant([c.get("off_value"), c.get("on_value")], "float32")
    return c.cast(c.op("OneHot", indices, size, values, axis=c.get("axis")), dtype)


def _range(c: Call) -> str:
    bounds = [c[key] for key in ("start", "end", "step")]
    if c.value("start").dtype == "float16":  # which ONNX's Range does not take
        return c.cast(c.op("Range", *(c.cast(bound, "float32") for bound in bounds)), "float16")
    return c.op("Range", *bounds)


def _sliding_windows(c: Call) -> str:
    x, size, ints = c["x"], c.need("size"), c.builder.ints
    limit = c.op("Sub", c.op("Gather", c.op("Shape", x), c.ints("axis")), ints(size - 1))
    starts = c.unsqueeze(c.op("Range", ints(0), limit, c.ints("stride")), 1)
    return c.op("Gather", x, c.op("Add", starts, c.count_to(ints(size))), axis=c.need("axis"))


TRANSLATIONS: dict[str, Translation] = {
    "gather": _gather,
    "gather_along_axis": lambda c: c.op("GatherElements", c["x"], _indices(c), axis=c.get("axis")),
    "gather_nd": lambda c: c.op("GatherND", c["x"], _indices(c, "int64"), batch_dims=c.get("batch_dims")),
    "non_zero": lambda c: c.cast(c.transpose(c.op("NonZero", c["x"]), 1, 0), "int32"),
    "one_hot": _one_hot,
    "range_1d": _range,
    "scatter": _scatter,
    "scatter_along_axis": _scatter_along_axis,
    "scatter_nd": lambda c: _scatter_with(c, "ScatterND", c["data"], _indices(c, "int64"), c["updates"]),
    "slice_by_index": _slice_by_index,
    "slice_by_size": _slice_by_size,
    "slice_update": _slice_update,
    "sliding_windows": _sliding_windows,
}
