"""The StableHLO ops that LiteRT has kernels for, which converters leave where no builtin op fits."""

from collections.abc import Sequence
from math import prod

import numpy as np

from mdiff.graph import Untranslatable, dtypes
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.positional import renamed
from mdiff.readers.tflite.call import Call, Translation

BINARY = {"STABLEHLO_ADD": "Add", "STABLEHLO_MAXIMUM": "Max", "STABLEHLO_MINIMUM": "Min", "STABLEHLO_MULTIPLY": "Mul"}
_COMBINING = BINARY | {"ADD": "Add", "MAXIMUM": "Max", "MINIMUM": "Min", "MUL": "Mul"}
MAX_UPDATED = 1 << 20  # the most places that an update is spelled out for


def _combiner(c: Call, option: str) -> str:
    """How a body makes one value of an old and a new one, as `ScatterND` calls it."""
    body = c.callees.subgraph(c.option(option))
    if not body.operators and body.outputs == body.inputs[1:]:
        return "none"
    (operator,) = body.operators
    fits = sorted(operator.inputs) == sorted(body.inputs) and operator.outputs == body.outputs
    if not fits or operator.custom or operator.options.get("fused_activation_function", "NONE") != "NONE":
        raise Untranslatable
    return _COMBINING[operator.op].lower()


def _others(axes: Sequence[int], rank: int) -> list[int]:
    return [axis for axis in range(rank) if axis not in axes]


def _index_vectors(c: Call) -> str:
    """The second operand, with each index vector along the last axis."""
    rank, along, indices = c.rank(1), c.option("index_vector_dim"), c.cast(c[1], "int64")
    return c.unsqueeze(indices, -1) if along == rank else c.permute(indices, [*_others([along], rank), along])


def _scatter_along(c: Call, axes: Sequence[int], indices: str, updates: str, reduction: str = "none") -> str:
    """Writes into the first operand. Indices address `axes`, and `updates` end with its other axes."""
    perm = [*axes, *_others(axes, c.rank())]
    return c.unpermute(c.op("ScatterND", c.permute(c[0], perm), indices, updates, reduction=reduction), perm)


def _scatter(c: Call) -> Results:
    """Where each index picks one place along some axes, and the whole of the others."""
    axes, window = c.listed("scatter_dims_to_operand_dims"), c.listed("update_window_dims")
    whole = [c.shape(0)[axis] for axis in _others(axes, c.rank())]
    if sorted(axes) != c.listed("inserted_window_dims") or [c.shape(2)[axis] for axis in window] != whole:
        raise Untranslatable
    updates = c.permute(c[2], [*_others(window, c.rank(2)), *window])
    return _scatter_along(c, axes, _index_vectors(c), updates, _combiner(c, "update_computation_subgraph_index"))


def _gather(c: Call) -> Results:
    """In the same form as a scatter. An index that is out of range is moved inside."""
    axes, offsets, sizes = c.listed("start_index_map"), c.listed("offset_dims"), c.sizes(0)
    whole = [1 if axis in axes else size for axis, size in enumerate(sizes)]
    if sorted(axes) != c.listed("collapsed_slice_dims") or c.listed("slice_sizes") != whole:
        raise Untranslatable
    indices = _clamped(c, _index_vectors(c), [sizes[axis] - 1 for axis in axes])
    gathered = c.op("GatherND", c.permute(c[0], [*axes, *_others(axes, len(sizes))]), indices)
    return c.unpermute(gathered, [*_others(offsets, len(c.results[0].default_shape)), *offsets])


def _clamped(c: Call, indices: str, limits: Sequence[int]) -> str:
    return c.op("Min", c.op("Max", indices, c.ints(0)), c.ints(limits))


def _dynamic_update_slice(c: Call) -> Results:
    """The start is moved until the update fits, so it counts only along the axes that the update does not fill."""
    outer, inner = c.sizes(0), c.sizes(1)
    axes = [axis for axis, (size, part) in enumerate(zip(outer, inner, strict=True)) if part != size]
    if not axes:
        return c[1]
    extents = [inner[axis] for axis in axes]
    if prod(extents) > MAX_UPDATED:
        raise Untranslatable
    start = _clamped(c, c.op("Gather", c.vector(2), c.ints(axes)), [outer[axis] - inner[axis] for axis in axes])
    indices = c.op("Add", start, c.ints(np.moveaxis(np.indices(extents), 0, -1)))
    return _scatter_along(c, axes, indices, c.permute(c[1], [*axes, *_others(axes, len(outer))]))


def _padded(c: Call, lows: Sequence[int], highs: Sequence[int], gaps: Sequence[int]) -> str:
    """The first operand with the second at both ends of each axis, and `gaps` times between neighbours."""
    x, fill, rank = c[0], c.reshape(c[1], []), len(gaps)
    for axis, gap in enumerate(gaps):
        if gap:
            after = [gap * (at == axis + 1) for at in range(rank + 1)]
            spaced = c.op("Pad", c.unsqueeze(x, axis + 1), c.ints([0] * (rank + 1) + after), fill)
            done = [size * (1 + gaps[at] * (at <= axis)) for at, size in enumerate(c.sizes(0))]
            x = c.reshape(spaced, done)
    pads = [*lows, *(high - gap for high, gap in zip(highs, gaps, strict=True))]
    return c.op("Pad", x, c.ints(pads), fill) if any(pads) else x


def _pad(c: Call) -> Results:
    return _padded(c, c.listed("edge_padding_low"), c.listed("edge_padding_high"), c.listed("interior_padding"))


def _reduce_window(c: Call) -> Results:
    """A pool over the axes that the window spans, once two others stand for batch and channels."""
    kind, start, rank = _combiner(c, "body_subgraph_index"), c.array(1).item(), c.rank()
    neutral = start == 0 if kind == "add" else kind == "max" and start <= -dtypes.FLOATS[c.dtype][2]
    if not neutral or c.dtype not in dtypes.FLOATS:
        raise Untranslatable
    kernel, strides, dilations, spacing = (
        c.listed(option) or [1] * rank
        for option in ("window_dimensions", "window_strides", "window_dilations", "base_dilations")
    )
    pads = c.listed("padding") or [0, 0] * rank
    x = _padded(c, pads[::2], pads[1::2], [step - 1 for step in spacing])
    passive = [axis for axis in range(rank) if kernel[axis] == strides[axis] == 1][: min(2, rank - 1)]
    spatial, missing = _others(passive, rank), range(2 - len(passive))
    window = {
        name: tuple(values[axis] for axis in spatial)
        for name, values in (("kernel_shape", kernel), ("strides", strides), ("dilations", dilations))
    }
    x = c.unsqueeze(c.permute(x, passive + spatial), *missing)
    x = c.op("MaxPool" if kind == "max" else "AveragePool", x, pads=(0, 0) * len(spatial), **window)
    x = c.unpermute(c.squeeze(x, *missing), passive + spatial)
    return x if kind == "max" else c.op("Mul", x, c.number(prod(kernel)))


TRANSLATIONS: dict[str, Translation] = {
    **{op: renamed(kind) for op, kind in BINARY.items()},
    "DYNAMIC_UPDATE_SLICE": _dynamic_update_slice,
    "STABLEHLO_AND": lambda c: c.op("And" if c.dtype == "bool" else "BitwiseAnd", c[0], c[1]),
    "STABLEHLO_GATHER": _gather,
    "STABLEHLO_PAD": _pad,
    "STABLEHLO_REDUCE_WINDOW": _reduce_window,
    "STABLEHLO_SCATTER": _scatter,
}
