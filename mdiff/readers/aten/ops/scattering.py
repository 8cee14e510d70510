"""Writing by index, and into views."""

from collections.abc import Callable, Sequence

from mdiff.graph.dtypes import INTEGERS
from mdiff.readers.aten.call import Call, Operand, Size, Table
from mdiff.readers.aten.ops import strides
from mdiff.readers.aten.ops.arithmetic import where
from mdiff.readers.aten.ops.indexing import MASKS, by_axis, selection, with_an_axis
from mdiff.readers.aten.ops.movement import sliced

_REDUCTIONS = {
    "sum": "add",
    "add": "add",
    "mean": "add",
    "prod": "mul",
    "multiply": "mul",
    "amax": "max",
    "amin": "min",
}


def _put(c: Call, x: str, indices: dict[int, str], values: str, accumulate: bool = False) -> str:
    picked = selection(c, x, indices)
    sizes = [picked.sizes[axis] for axis in picked.placed]
    updates = c.unpermute(c.view(c.expand(values, sizes), sizes), picked.placed)
    reduction = "add" if accumulate else "none"
    written = c.op("ScatterND", c.permute(x, picked.order), picked.coordinates, updates, reduction=reduction)
    return c.unpermute(written, picked.order)


def _index_put(c: Call, x: str, indices: Sequence[str | None], values: str, accumulate: bool) -> str:
    *skipped, last = indices
    if last and not any(skipped) and c.value(last).dtype in MASKS and not c.rank(values) and not accumulate:
        trailing = c.rank(x) - len(skipped) - c.rank(last)
        return where(c, c.unsqueeze(c.to(last, "bool"), *range(-trailing, 0)), values, x)
    return _put(c, x, by_axis(c, indices), c.to(values), accumulate)


def _along(c: Call, x: str, dim: int, index: str, values: Operand, accumulate: bool = False) -> str:
    indices = {c.axis(x, dim): c.to(with_an_axis(c, index), "int64")}
    written = _put(c, with_an_axis(c, x), indices, c.to(values), accumulate)
    return written if c.rank(x) else c.squeeze(written, 0)


def _index_add(c: Call, x: str, dim: int, index: str, source: str, alpha: Operand) -> str:
    return _along(c, x, dim, index, c.scaled(source, alpha), accumulate=True)


def _scatter(c: Call, x: str, dim: int, index: str, source: Operand, mode: str = "", with_own: bool = True) -> str:
    data, index = with_an_axis(c, x), with_an_axis(c, index)

    def put(into: str, values: Operand, reduction: str) -> str:
        if not isinstance(values, str) or not c.rank(values):
            values = c.expand(c.to(values), c.sizes(index))
        elif c.shape(values) != c.shape(index):  # the source may be the larger one
            values = c.op("Slice", values, c.builder.ints([0] * c.rank(index)), c.op("Shape", index))
        return c.op("ScatterElements", into, index, values, axis=dim, reduction=reduction)

    reduction = _REDUCTIONS[mode] if mode else "none"
    neutral = {"add": 0, "mul": 1}.get(reduction, source)  # any of the values will do to start a maximum
    written = put(data if with_own else put(data, neutral, "none"), source, reduction)
    if mode == "mean":
        counts = c.apply("Max", put(c.expand(c.to(with_own), c.sizes(data)), 1, "add"), 1)
        written = c.floor_div(written, counts, dtype=c.dtype) if c.dtype in INTEGERS else c.op("Div", written, counts)
    return written if c.rank(x) else c.squeeze(written, 0)


def _masked_scatter(c: Call, x: str, mask: str, source: str) -> str:
    mask = c.op("Expand", mask, c.op("Shape", x))
    taken = c.op("CumSum", c.reshape(c.cast(mask, "int64"), [-1]), c.builder.ints(0))
    padded = c.op("Pad", c.reshape(source, [-1]), c.builder.ints([1, 0]))  # for the positions before the first
    return where(c, mask, c.op("Reshape", c.op("Gather", padded, taken), c.op("Shape", mask), allowzero=1), x)


def slice_scatter(c: Call, x: str, source: str, dim: int, start: Size | None, end: Size | None, step: Size) -> str:
    positions = sliced(c, c.arange(c.size(x, dim)), 0, start, end, step)
    return _along(c, x, dim, c.note(positions, "int64", [c.shape(source)[dim]]), source)


def select_scatter(c: Call, x: str, source: str, dim: int, index: Size) -> str:
    return _put(c, x, {c.axis(x, dim): c.to(index, "int64")}, c.to(source))


def through(view: Callable[..., str]) -> Callable[..., str]:
    """Writing into any view: the same view of the tensor's positions says where each value goes."""

    def translate(c: Call, x: str, source: str, *arguments: object) -> str:
        sizes = c.sizes(x)
        positions = view(c, c.note(c.view(c.arange(c.count(sizes)), sizes), "int64", c.shape(x), like=x), *arguments)
        return c.view(c.op("ScatterElements", *(c.reshape(part, [-1]) for part in (x, positions, c.to(source)))), sizes)

    return translate


OPS: Table = {
    "as_strided_scatter(self, src, size, stride, storage_offset=None)": through(strides.as_strided),
    "diagonal_scatter(self, src, offset=0, dim1=0, dim2=1)": through(strides.diagonal),
    "index_add(self, dim, index, source, alpha=1)": _index_add,
    "index_copy(self, dim, index, source)": _along,
    "index_fill.int_Scalar|int_Tensor(self, dim, index, value)": _along,
    "index_put _unsafe_index_put(self, indices, values, accumulate=False)": _index_put,
    "masked_scatter(self, mask, source)": _masked_scatter,
    "scatter.reduce(self, dim, index, src, reduce)": _scatter,
    "scatter.src(self, dim, index, src)": _scatter,
    "scatter.value(self, dim, index, value)": _scatter,
    "scatter.value_reduce(self, dim, index, value, reduce)": _scatter,
    "scatter_add(self, dim, index, src)": lambda c, x, dim, index, source: _scatter(c, x, dim, index, source, "add"),
    "scatter_reduce.two(self, dim, index, src, reduce, include_self=True)": _scatter,
    "select_scatter(self, src, dim, index)": select_scatter,
    "slice_scatter(self, src, dim=0, start=None, end=None, step=1)": slice_scatter,
}
