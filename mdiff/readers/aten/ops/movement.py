"""Reshaping, permuting, repeating, cutting and joining."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from mdiff.readers.aten.call import Call, Size, Table
from mdiff.readers.kit.idioms import END


def _flatten(c: Call, x: str, start: int, end: int) -> str:
    start, end = c.axis(x, start), c.axis(x, end) + 1
    return c.view(x, [*c.sizes(x, 0, start), c.count(c.sizes(x, start, end)), *c.sizes(x, end)])


def _unflatten(c: Call, x: str, dim: int, sizes: Sequence[Size]) -> str:
    axis = c.axis(x, dim)
    return c.view(x, [*c.sizes(x, 0, axis), *sizes, *c.sizes(x, axis + 1)])


def squeeze(c: Call, x: str, dims: int | Sequence[int] | None = None) -> str:
    """Axes of another size than one stay. Tracing takes a dynamic size not to be one."""
    listed = range(c.rank(x)) if dims is None else [dims] if isinstance(dims, int) else dims
    return c.squeeze(x, *(dim for dim in listed if c.rank(x) and c.shape(x)[dim] == 1))


def _permute(c: Call, x: str, dims: Sequence[int]) -> str:
    return c.permute(x, [c.axis(x, dim) for dim in dims])


def transpose(c: Call, x: str, first: int, second: int) -> str:
    swapped = {c.axis(x, first): c.axis(x, second), c.axis(x, second): c.axis(x, first)}
    return c.permute(x, [swapped.get(axis, axis) for axis in range(c.rank(x))])


def _move(c: Call, x: str, sources: Sequence[int], destinations: Sequence[int]) -> str:
    moved = {c.axis(x, to): c.axis(x, source) for source, to in zip(sources, destinations, strict=True)}
    rest = (axis for axis in range(c.rank(x)) if axis not in moved.values())
    return c.permute(x, [moved[axis] if axis in moved else next(rest, -1) for axis in range(c.rank(x))])


def expand(c: Call, x: str, sizes: Sequence[Size]) -> str:
    return c.expand(x, [1 if size == -1 else size for size in sizes])


def _repeat(c: Call, x: str, repeats: Sequence[Size]) -> str:
    added = len(repeats) - c.rank(x)
    return c.op("Tile", c.unsqueeze(x, *range(added)), c.vector([*[1] * -added, *repeats])) if repeats else x


def _repeat_each(c: Call, x: str, repeats: Size, dim: int | None) -> str:
    if dim is None or not c.rank(x):
        return c.reshape(c.expand(c.reshape(x, [-1, 1]), [1, repeats]), [-1])
    axis, sizes = c.axis(x, dim), c.sizes(x)
    wide = c.expand(c.unsqueeze(x, axis + 1), [repeats, *[1] * len(sizes[axis + 1 :])])
    return c.view(wide, [*sizes[:axis], c.calc("Mul", sizes[axis], repeats), *sizes[axis + 1 :]])


def _broadcast(c: Call, tensors: Sequence[str]) -> list[str]:
    sizes = broadcast_sizes(c, tensors)
    return [c.expand(x, sizes) for x in tensors]


def broadcast_sizes(c: Call, tensors: Sequence[str]) -> list[Size]:
    sizes: list[Size] = []
    for axis in range(-max(map(c.rank, tensors)), 0):
        by_dim = {c.shape(x)[axis] or x: x for x in tensors if c.rank(x) >= -axis and c.shape(x)[axis] != 1}
        sizes.append(c.calc("Max", *(c.size(x, axis) for x in by_dim.values())) if by_dim else 1)
    return sizes


def _meshgrid(c: Call, tensors: Sequence[str], indexing: str = "ij") -> list[str]:
    order = list(range(len(tensors)))
    order[:2] = {"ij": order[:2], "xy": order[:2][::-1]}[indexing]
    sizes = [c.count(c.sizes(tensors[i])) for i in order]
    return [c.expand(c.reshape(x, [-1, *[1] * (len(order) - 1 - axis)]), sizes) for x, axis in zip(tensors, order)]


def sliced(c: Call, x: str, dim: int, start: Size | None, end: Size | None, step: Size) -> str:
    return c.part(x, dim, start or 0, END if end is None else end, step)


def _narrow(c: Call, x: str, dim: int, start: Size, length: Size) -> str:
    return c.part(c.part(x, dim, start, END), dim, 0, length)


def select(c: Call, x: str, dim: int, index: Size) -> str:
    return c.op("Gather", x, c.to(index, "int64"), axis=dim)


def _split(c: Call, x: str, sizes: Sequence[Size], dim: int) -> list[str]:
    return c.ops("Split", len(sizes), x, c.vector(sizes), axis=dim)


def _split_every(c: Call, x: str, size: Size, dim: int) -> list[str]:
    starts = [c.calc("Mul", size, i) for i in range(len(c.outputs))]
    return [used and c.part(x, dim, *span) for used, span in zip(c.outputs, pairwise([*starts, END]))]


def _chunk(c: Call, x: str, chunks: int, dim: int) -> list[str]:
    return _split_every(c, x, c.calc("Div", c.calc("Add", c.size(x, dim), chunks - 1), chunks), dim)


def _split_at(c: Call, x: str, indices: Sequence[Size], dim: int) -> list[str]:
    return [c.part(x, dim, start, end) for start, end in pairwise([0, *indices, END])]


def _split_evenly(c: Call, x: str, count: int, dim: int) -> list[str]:
    size, longer = divmod(c.static(c.shape(x)[dim]), count)
    return _split(c, x, [size + (i < longer) for i in range(len(c.outputs))], dim)


def _unbind(c: Call, x: str, dim: int) -> list[str]:
    return [used and select(c, x, dim, index) for index, used in enumerate(c.outputs)]


def _concat(c: Call, tensors: Sequence[str], dim: int) -> str:
    """An empty vector may be joined to a tensor of any rank."""
    parts = [c.to(x) for x in tensors if c.shape(x) != (0,)]
    return c.op("Concat", *parts, axis=dim) if parts else c.to(tensors[0])


def _flip(c: Call, x: str, dims: Sequence[int]) -> str:
    return c.flip(x, *dims) if c.rank(x) else x


def _roll(c: Call, x: str, shifts: Sequence[Size], dims: Sequence[int]) -> str:
    y = x if dims else c.reshape(x, [-1])
    for shift, dim in zip(shifts, dims or [0], strict=True):
        size = c.size(x, dim) if dims else c.count(c.sizes(x))
        cut = c.calc("Mod", c.calc("Sub", 0, shift), c.calc("Max", size, 1))
        y = c.op("Concat", c.part(y, dim, cut, END), c.part(y, dim, 0, cut), axis=dim)
    return y if dims else c.view(y, c.sizes(x))


def _triangle(upper: int) -> Callable[..., str]:
    return lambda c, x, diagonal: c.op("Trilu", x, c.to(diagonal, "int64"), upper=upper)


def _pixel_shuffle(c: Call, x: str, factor: int) -> str:
    *batch, channels, height, width = c.sizes(x)
    channels, n = c.calc("Div", channels, factor**2), len(batch)
    blocks = c.view(x, [*batch, channels, factor, factor, height, width])
    moved = c.permute(blocks, [*range(n + 1), n + 3, n + 1, n + 4, n + 2])
    return c.view(moved, [*batch, channels, c.calc("Mul", height, factor), c.calc("Mul", width, factor)])


def _pixel_unshuffle(c: Call, x: str, factor: int) -> str:
    *batch, channels, height, width = c.sizes(x)
    height, width, n = c.calc("Div", height, factor), c.calc("Div", width, factor), len(batch)
    blocks = c.view(x, [*batch, channels, height, factor, width, factor])
    moved = c.permute(blocks, [*range(n + 1), n + 2, n + 4, n + 1, n + 3])
    return c.view(moved, [*batch, c.calc("Mul", channels, factor**2), height, width])


def _channel_shuffle(c: Call, x: str, groups: int) -> str:
    batch, channels, *rest = sizes = c.sizes(x)
    grouped = c.view(x, [batch, groups, c.calc("Div", channels, groups), c.count(rest)])
    return c.view(c.transpose(grouped, 0, 2, 1, 3), sizes)


OPS: Table = {
    "broadcast_tensors(tensors)": _broadcast,
    "broadcast_to(self, size)": expand,
    "cat concat concatenate(tensors, dim=0)": _concat,
    "channel_shuffle(self, groups)": _channel_shuffle,
    "chunk unsafe_chunk(self, chunks, dim=0)": _chunk,
    "expand(self, size, ~implicit)": expand,
    "expand_as(self, other)": lambda c, x, other: c.expand(x, c.sizes(other)),
    "flatten.using_ints(self, start_dim=0, end_dim=-1)": _flatten,
    "flip(self, dims)": _flip,
    "meshgrid(tensors)": _meshgrid,
    "meshgrid.indexing(tensors, indexing)": _meshgrid,
    "movedim.int moveaxis.int(self, source, destination)": lambda c, x, source, to: _move(c, x, [source], [to]),
    "movedim.intlist moveaxis.intlist(self, source, destination)": _move,
    "mT(self)": lambda c, x: transpose(c, x, -1, -2) if c.rank(x) else x,
    "narrow(self, dim, start, length)": _narrow,
    "permute(self, dims)": _permute,
    "pixel_shuffle(self, upscale_factor)": _pixel_shuffle,
    "pixel_unshuffle(self, downscale_factor)": _pixel_unshuffle,
    "repeat(self, repeats)": _repeat,
    "repeat_interleave.self_int(self, repeats, dim=None, ~output_size)": _repeat_each,
    "reshape(self, shape)": Call.view,
    "roll(self, shifts, dims=())": _roll,
    "select.int(self, dim, index)": select,
    "slice.Tensor(self, dim=0, start=None, end=None, step=1)": sliced,
    "split.sizes(self, split_size, dim=0)": _split,
    "split.Tensor unsafe_split.Tensor(self, split_size, dim=0)": _split_every,
    "split_with_sizes(self, split_sizes, dim=0)": _split,
    "squeeze(self)": squeeze,
    "squeeze.dim|dims(self, dim)": squeeze,
    "stack(tensors, dim=0)": lambda c, tensors, dim: c.stack([c.to(x) for x in tensors], dim),
    "swapaxes(self, axis0, axis1)": transpose,
    "t numpy_T(self)": lambda c, x: c.permute(x, range(c.rank(x))[::-1]),
    "tensor_split.indices(self, indices, dim=0)": _split_at,
    "tensor_split.sections(self, sections, dim=0)": _split_evenly,
    "tile(self, dims)": _repeat,
    "transpose.int swapdims(self, dim0, dim1)": transpose,
    "tril(self, diagonal=0)": _triangle(0),
    "triu(self, diagonal=0)": _triangle(1),
    "unbind.int(self, dim=0)": _unbind,
    "unflatten.int(self, dim, sizes)": _unflatten,
    "unsqueeze(self, dim)": lambda c, x, dim: c.unsqueeze(x, dim),
    "view _unsafe_view(self, size)": Call.view,
    "view_as reshape_as(self, other)": lambda c, x, other: c.view(x, c.sizes(other)),
}
