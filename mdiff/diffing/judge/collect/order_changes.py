"""Saying how two orders of the same values differ: by their axes, or by name where the rearrangement has one."""

from collections.abc import Iterator
from typing import NamedTuple

from mdiff.diffing.judge.scalars import show
from mdiff.diffing.normalise.steps import Edge, Step
from mdiff.diffing.sides import WHERE
from mdiff.graph import UNKNOWN_SHAPE, Shape
from mdiff.ops.call import Call
from mdiff.ops.geometry import block_shuffle
from mdiff.ops.layout import IDENTITY, Layout, along, squeezed, trace_axes, transposition

PAIRS_AND_HALVES = "interleaved pairs on one side are two halves on the other"
_BLOCK_MODES = ("CRD", "DCR")


class Misorder(NamedTuple):
    """An operand that two steps read in orders which do not correspond."""

    readers: tuple[Step, Step]
    position: int
    edges: tuple[Edge, Edge]
    layout: Layout  # from A's operand to B's
    transposes: tuple[Edge, Edge] | None  # the edges on which the order was made, if that was further back


def misordered(found: Misorder) -> str:
    """The first description that fits."""
    x, y = found.edges
    known = UNKNOWN_SHAPE not in (x.shape, y.shape)
    texts = (text for describe in _DESCRIPTIONS if known for text in describe(found))
    shapes = f" ({show(x.shape)} in A, {show(y.shape)} in B)" if known and x.shape != y.shape else ""
    return next(texts, f"the values are in another order in B, and nothing undoes that{shapes}")


def left_in_place(found: Misorder, constant: Shape) -> str:
    """For a constant that is stored alike on both sides, though the axes that it meets have moved."""
    x, y = found.edges
    varying = [axis for axis, size in enumerate(constant, len(x.shape) - len(constant)) if size > 1]
    moved = trace_axes(found.layout, x.shape, y.shape) if UNKNOWN_SHAPE not in (x.shape, y.shape) else {}
    if len(varying) != 1 or moved.get(axis := varying[0], axis) == axis or not found.readers[0].is_elementwise:
        return misordered(found)
    text = f"its constant is broadcast along another axis in B: it has stayed on axis {axis}"
    return f"{text}, although that axis of the input has moved to axis {moved[axis]}"


def _block_order(found: Misorder) -> Iterator[str]:
    """The other model may spell its shuffle as a Reshape and a Transpose."""
    hops = [edge.hops() for edge in found.transposes or found.edges]
    for hop in (hop for side in hops for hop in side if hop.node and hop.previous and hop.move):
        assert hop.node and hop.previous
        for op in (op for op in hop.node.meaning if op.kind in ("DepthToSpace", "SpaceToDepth")):
            moves = {mode: _block_move(op.kind, hop.previous, op.attrs["blocksize"], mode) for mode in _BLOCK_MODES}
            ours, theirs = ([mode for mode in moves if any(h.move == moves[mode] for h in side)] for side in hops)
            if ours and theirs and ours != theirs:
                yield f"{op.kind} orders its channels as {ours[0]} in A and as {theirs[0]} in B"


def _block_move(kind: str, operand: Edge, size: int, mode: str) -> Layout | None:
    shape = operand.shape
    if len(shape) != 4 or (shape[1] % size**2 if kind == "DepthToSpace" else shape[2] % size or shape[3] % size):
        return None
    return transposition(*block_shuffle(Call(kind, (operand,), {"blocksize": size, "mode": mode}))[:2])


def _within_one_axis(found: Misorder) -> Iterator[str]:
    x, y = found.edges
    for axis, size in enumerate(x.shape) if x.shape == y.shape else ():
        match along(found.layout, (x.shape, (axis,)), (y.shape, (axis,))):
            case ((), ((dims, (1, 0)),)) if 2 in dims:
                yield f"axis {axis} is in another order in B: {PAIRS_AND_HALVES}"
            case ((), ((dims, _),)):
                yield f"the {size:,} entries of axis {axis} are shuffled in B, in groups of {show(dims)}"


def _transposed_operand(found: Misorder) -> Iterator[str]:
    x, rank = found.edges[0], len(found.edges[0].shape)
    swapped = transposition(x.shape, (*range(rank - 2), rank - 1, rank - 2)) if rank > 1 else IDENTITY
    if found.readers[0].kind == "MatMul" and swapped and found.layout == swapped:
        yield f"the {('first', 'second')[found.position > 0]} operand of the matrix product is transposed in B"


def _own_transposes(found: Misorder) -> Iterator[str]:
    ours, theirs = (list(_perms(edge)) for edge in found.transposes or found.edges)
    in_a, in_b = [perm for perm in ours if perm not in theirs], [perm for perm in theirs if perm not in ours]
    if len(in_a) == len(in_b) == 1:
        yield f"the axes are transposed by {show(in_a[0])} in A and by {show(in_b[0])} in B, and nothing undoes that"
    elif len(in_a) + len(in_b) == 1:
        side = len(in_b)
        text = f"the axes are transposed by {show([*in_a, *in_b][0])} only {WHERE[side]}"
        yield f"{text}, which leaves the values in another order"


def _perms(edge: Edge) -> Iterator[tuple[int, ...]]:
    for hop in edge.hops():
        if hop.node and hop.move and [op.kind for op in hop.node.meaning] == ["Transpose"]:
            yield tuple(hop.node.meaning[0].attrs.get("perm") or reversed(range(len(hop.shape))))


def _other_shape(found: Misorder) -> Iterator[str]:
    x, y = found.edges
    if found.layout == IDENTITY and squeezed(x.shape) != squeezed(y.shape):
        yield f"a reshape before it differs: its input is {show(x.shape)} in A and {show(y.shape)} in B"


def _moved_axes(found: Misorder) -> Iterator[str]:
    moved = trace_axes(found.layout, *(edge.shape for edge in found.edges))
    if changed := {axis: target for axis, target in moved.items() if axis != target}:
        text = f"axes {show([*changed])} of its input in A are axes {show([*changed.values()])} in B"
        yield f"the values are in another order in B, and nothing undoes that: {text}"


_DESCRIPTIONS = (_block_order, _within_one_axis, _transposed_operand, _own_transposes, _other_shape, _moved_axes)
