"""Reading by index."""

from collections.abc import Sequence
from typing import NamedTuple

from mdiff.graph import Untranslatable
from mdiff.readers.aten.call import Call, Size, Table
from mdiff.readers.aten.ops.movement import broadcast_sizes

MASKS = ("bool", "uint8")


class Selection(NamedTuple):
    """What `x[indices]` picks, for ONNX's ops, which index the leading axes only."""

    order: list[int]  # of the tensor's axes, the indexed ones first
    coordinates: str  # along its last axis, one index for each of those
    sizes: list[Size]  # of what is picked, with the axes in that order
    placed: list[int]  # the permutation from there to PyTorch's result


def by_axis(c: Call, indices: Sequence[str | None]) -> dict[int, str]:
    """A mask stands for the coordinates of its true values, one index for each of its axes."""
    found, axis = {}, 0
    for index in indices:
        if index is None:
            axis += 1
            continue
        is_mask = c.value(index).dtype in MASKS
        for part in _true_coordinates(c, index) if is_mask else [c.to(index, "int64")]:
            found[axis], axis = part, axis + 1
    return found


def _true_coordinates(c: Call, mask: str) -> list[str]:
    if not c.rank(mask):
        raise Untranslatable
    found = c.op("NonZero", mask)
    return [c.note(c.op("Gather", found, c.builder.ints(axis)), "int64", [found]) for axis in range(c.rank(mask))]


def selection(c: Call, x: str, indices: dict[int, str]) -> Selection:
    axes, rest = list(indices), [axis for axis in range(c.rank(x)) if axis not in indices]
    shared = broadcast_sizes(c, list(indices.values()))
    coordinates = c.stack([c.expand(index, shared) for index in indices.values()], -1)
    before = axes[0] if axes[-1] - axes[0] < len(axes) else 0  # neighbours leave their result where they stood
    new, kept = list(range(len(shared))), list(range(len(shared), len(shared) + len(rest)))
    sizes = [*shared, *(c.size(x, axis) for axis in rest)]
    return Selection(axes + rest, coordinates, sizes, kept[:before] + new + kept[before:])


def pick(c: Call, x: str, indices: Sequence[str | None]) -> str:
    found = by_axis(c, indices)
    if len(found) == 1:
        ((axis, index),) = found.items()
        return c.op("Gather", x, index, axis=axis)
    picked = selection(c, x, found)
    return c.permute(c.op("GatherND", c.permute(x, picked.order), picked.coordinates), picked.placed)


def with_an_axis(c: Call, x: str) -> str:
    """A scalar as a vector, which is how PyTorch indexes it."""
    return x if c.rank(x) else c.note(c.unsqueeze(x, 0), c.value(x).dtype, [1])


def _index_select(c: Call, x: str, dim: int, index: str) -> str:
    return c.op("Gather", x, with_an_axis(c, index), axis=dim) if c.rank(x) else x


def _gather(c: Call, x: str, dim: int, index: str) -> str:
    picked = c.op("GatherElements", with_an_axis(c, x), with_an_axis(c, c.to(index, "int64")), axis=dim)
    return picked if c.rank(index) else c.squeeze(picked, 0)


def _masked_select(c: Call, x: str, mask: str) -> str:
    sizes = broadcast_sizes(c, [x, mask])
    return c.op("Compress", *(c.reshape(c.expand(each, sizes), [-1]) for each in (x, mask)), axis=0)


def _nonzero(c: Call, x: str) -> str:
    found = c.transpose(c.op("NonZero", c.to(with_an_axis(c, x), "bool")), 1, 0)
    return found if c.rank(x) else c.part(found, 1, 0, 0)


def _one_hot(c: Call, x: str, classes: Size) -> str:
    if classes == -1:
        classes = c.calc("Add", c.op("ReduceMax", x, keepdims=0), 1)
    return c.cast(c.op("Equal", c.unsqueeze(x, -1), c.arange(classes)), c.dtype)


def _count_below(c: Call, x: str, boundaries: str, right: bool) -> str:
    values, limits = c.common(x, boundaries)
    passed = c.op("GreaterOrEqual" if right else "Greater", c.unsqueeze(values, -1), limits)
    return c.reduce("ReduceSum", c.cast(passed, c.dtype), [-1], keep=False)


def _embedding_bag(
    c: Call,
    table: str,
    indices: str,
    offsets: str,
    mode: int,
    weights: str | None,
    closed: bool,
    padding: int | None = None,
) -> str:
    """Each bag's sum, mean or maximum. An empty bag gives zeros."""
    positions = c.arange(c.size(indices, 0))
    starts = c.unsqueeze(c.to(offsets, "int64"), 1)
    begun = c.op("GreaterOrEqual", positions, starts)
    if not closed:
        begun = c.op("Concat", begun, c.expand(c.to(False, "bool"), [1, c.size(indices, 0)]), axis=0)
    members = c.op("Xor", c.part(begun, 0, 0, -1), c.part(begun, 0, 1, c.calc("Add", c.size(offsets, 0), 1)))
    if padding is not None:
        padding %= c.static(c.shape(table)[0])
        members = c.op("And", members, c.not_equal(*c.common(indices, padding)))
    rows, shares = c.op("Gather", table, indices), c.cast(members, c.dtype)
    if mode == 0:
        return c.op("MatMul", c.op("Mul", shares, weights) if weights else shares, rows)
    counts = c.reduce("ReduceSum", shares, [1])
    if mode == 1:
        return c.op("Div", c.op("MatMul", shares, rows), c.apply("Max", counts, 1))
    candidates = c.op("Where", c.unsqueeze(members, 2), rows, c.to(-float("inf")))
    return c.op("Where", c.cast(counts, "bool"), c.reduce("ReduceMax", candidates, [1], keep=False), c.to(0))


_BAG = (
    "weight, indices, offsets, ~scale_grad_by_freq, mode=0, ~sparse, per_sample_weights=None, include_last_offset=False"
)

OPS: Table = {
    f"_embedding_bag _embedding_bag_forward_only({_BAG}, padding_idx=-1)": (
        lambda c, *arguments: _embedding_bag(c, *(arguments[:-1] if arguments[-1] < 0 else arguments))
    ),
    "bucketize.Tensor(self, boundaries, ~out_int32, right=False)": _count_below,
    "embedding(weight, indices, ~padding_idx, ~scale_grad_by_freq, ~sparse)": lambda c, w, i: c.op("Gather", w, i),
    f"embedding_bag({_BAG})": _embedding_bag,
    f"embedding_bag.padding_idx({_BAG}, padding_idx)": _embedding_bag,
    "gather(self, dim, index, ~sparse_grad)": _gather,
    "index.Tensor _unsafe_index.Tensor(self, indices)": pick,
    "index_select(self, dim, index)": _index_select,
    "masked_select(self, mask)": _masked_select,
    "nonzero(self)": _nonzero,
    "nonzero_numpy(self)": _true_coordinates,
    "one_hot(self, num_classes=-1)": _one_hot,
    "where(condition)": _true_coordinates,
}
