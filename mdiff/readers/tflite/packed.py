"""Constants that are not plain arrays in the file: strings and sparse tensors."""

from collections.abc import Callable
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mdiff.errors import MdiffError
from mdiff.graph import Array, Decoded, Shape, Stored, Tensor, dtypes, slabs
from mdiff.graph.compression import by_rows
from mdiff.graph.shapes import narrowed
from mdiff.readers.kit.files import MAX_EXPANDED_ELEMENTS, check_shape
from mdiff.readers.tflite.accessors import enum_names, litert, member, numbers, text


def strings(packed: Stored, shape: Shape) -> Tensor:
    """A count, the offsets at which the strings begin and end, and then their bytes."""

    def decode() -> Array:
        data = bytes(packed.data())
        borders = np.frombuffer(data, "<i4", prod(shape) + 1, offset=4).tolist()
        return np.array([text(data[start:end]) for start, end in pairwise(borders)], object)

    return Decoded("string", shape, _checked(packed, decode), nbytes=packed.nbytes)


class _Level(NamedTuple):
    """Under each entry of the level before it, a dense level has `size` entries, and a CSR one those that it lists."""

    size: int
    segments: Array | None = None
    indices: Array = np.empty(0, np.intp)

    def below(self, entries: range, most: int) -> tuple[range, Array, Array]:
        """Its entries under these of the level before it: their numbers, how many each has, and their indices."""
        if self.segments is None:
            borders = np.arange(entries.start, entries.stop + 1) * self.size
        else:
            borders = self.segments[entries.start : entries.stop + 1].astype(np.intp).reshape(len(entries) + 1)
        own = range(borders[0], borders[-1])
        if own.start < 0 or len(own) > most or self.size > most:
            raise ValueError("more places than the shape has")
        is_dense = self.segments is None
        indices = np.tile(np.arange(self.size), len(entries)) if is_dense else self.indices[own.start : own.stop]
        return own, np.diff(borders), indices


def sparse(values: Stored, shape: Shape, table: Any) -> Tensor:
    """Levels are walked outermost first. Each is over an axis or, numbered after the axes, over a block within one."""
    check_shape(shape, MAX_EXPANDED_ELEMENTS)
    order, blocked = numbers(table.TraversalOrderAsNumpy()), numbers(table.BlockMapAsNumpy())
    levels = [_level(table.DimMetadata(index)) for index in range(table.DimMetadataLength())]
    sizes = {at: level.size for at, level in zip(order, levels) if level.segments is None}
    widths = {axis: sizes.get(at, 0) for at, axis in enumerate(blocked, len(shape))}
    grain = widths.get(0, 1)
    is_by_rows = order[:1] == (0,) and grain > 0 and (sizes.get(0, 0) * grain,) == shape[:1] != (0,)

    def rows(span: slice) -> Array:
        dense = np.zeros(narrowed(shape, 0, span) if shape else (), dtypes.holder(values.dtype))
        if sorted(order) != list(range(len(shape) + len(blocked))):
            raise ValueError("not one level for each axis and block")
        entries = range(span.start // grain, span.stop // grain) if is_by_rows else range(1)
        places = np.arange(len(entries)) * grain * prod(shape[1:])
        for at, level in list(zip(order, levels, strict=True))[is_by_rows:]:
            axis, width = (at, widths.get(at, 1)) if at < len(shape) else (blocked[at - len(shape)], 1)
            entries, counts, indices = level.below(entries, max(prod(shape), 1))
            if indices.min(initial=0) < 0 or int(indices.max(initial=0)) * width + width > max(shape[axis], 1):
                raise ValueError("an index outside its axis")
            places = places.repeat(counts) + np.multiply(indices, width * prod(shape[axis + 1 :]), dtype=np.intp)
        if entries.stop > values.size:
            raise ValueError("fewer values than places")
        if entries:
            dense.reshape(-1)[places] = slabs.cutter(values, -1).cut(slice(entries.start, entries.stop)).array()
        return dense

    return by_rows(values.dtype, shape, _checked(values, rows), grain if is_by_rows else None, nbytes=values.nbytes)


def _level(table: Any) -> _Level:
    def vector(kind: int, union: Any) -> Array:
        listed = member(enum_names(litert.SparseIndexVector)[kind], union).values
        return np.empty(0, np.intp) if listed is None else np.array(listed)

    if table.Format() == litert.DimensionType.DENSE:
        return _Level(table.DenseSize())
    segments = vector(table.ArraySegmentsType(), table.ArraySegments())
    return _Level(0, segments, vector(table.ArrayIndicesType(), table.ArrayIndices()))


def _checked(source: Stored, decode: Callable[..., Array]) -> Callable[..., Array]:
    """Values are decoded long after the file was opened, and may only then prove corrupt."""

    def run(*span: slice) -> Array:
        try:
            return decode(*span)
        except (ValueError, LookupError) as error:
            raise MdiffError(f"{source.path}: a sparse or string constant is corrupt") from error

    return run
