"""TensorFlow's strided slice, which TFLite and OpenVINO both inherit: NumPy's indexing, spelled with masks."""

from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from mdiff.readers.kit.idioms import END, Idioms

Vector = Sequence[int] | str  # numbers, or the int64 tensor that holds them


class Masks(NamedTuple):
    """The entries of each kind."""

    from_start: Set[int]
    to_end: Set[int]
    ellipsis: Set[int]
    new: Set[int]
    shrunk: Set[int]


def strided_slice(
    c: Idioms, x: str, begins: Vector, ends: Vector, strides: Sequence[int], masks: Masks, rank: Callable[[], int]
) -> str:
    """The rank of `x` is asked for only if there is an ellipsis."""
    cuts: list[tuple[int | str, int | str, int, int]] = []
    dropped: list[int] = []
    added: list[int] = []
    axis = 0
    entries = zip(_elements(c, begins, len(strides)), _elements(c, ends, len(strides)), strides, strict=True)
    for entry, (begin, end, stride) in enumerate(entries):
        if entry in masks.ellipsis:
            axis += rank() - (len(strides) - len(masks.new - masks.ellipsis) - 1)
            continue
        if entry in masks.new:
            added.append(axis - len(dropped) + len(added))
            continue
        if entry in masks.shrunk:
            dropped.append(axis)
            # A stride that overshoots takes one element, whatever the sign of an index known only at run time.
            cuts.append((begin, begin + 1 or END, axis, 1) if isinstance(begin, int) else (begin, END, axis, 2**31 - 1))
        else:
            first, last = (0, END) if stride > 0 else (-1, -END)
            begin, end = first if entry in masks.from_start else begin, last if entry in masks.to_end else end
            cuts.append((begin, end, axis, stride))
        axis += 1
    if cuts := [cut for cut in cuts if (*cut[:2], cut[3]) != (0, END, 1)]:
        x = c.op("Slice", x, *(_joined(c, column) for column in zip(*cuts)))
    return c.unsqueeze(c.squeeze(x, *dropped), *added)


def _elements(c: Idioms, vector: Vector, count: int) -> Sequence[int | str]:
    if isinstance(vector, str):
        return [c.op("Gather", vector, c.builder.ints([index])) for index in range(count)]
    return vector


def _joined(c: Idioms, elements: Sequence[int | str]) -> str:
    if all(isinstance(element, int) for element in elements):
        return c.builder.ints(elements)
    return c.op("Concat", *(c.builder.ints([x]) if isinstance(x, int) else x for x in elements), axis=0)
