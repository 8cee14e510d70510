"""Which axes of a dynamic input are free.

The file gives only the largest shape. An axis counts as free if every op still fits when it is smaller, alone or
together with the other axes that have the same bound.
"""

from collections.abc import Collection, Sequence

import numpy as np

from mdiff.graph import Dim, Graph, Inline, Op, Shape, Tensor, Unknown, size_of
from mdiff.graph.shapes import UNKNOWN_SHAPE
from mdiff.ops.call import Call
from mdiff.ops.evaluate import evaluate
from mdiff.ops.infer import infer
from mdiff.ops.signatures import is_well_formed
from mdiff.readers.kit.inference import MAX_SETTING, is_setting

Axis = tuple[int, int]  # the position of an input, and an axis of it

_MOST_AXES = 64  # past that many, all count as free


def settle_input_shapes(graph: Graph, bounds: Sequence[Shape]) -> None:
    """`bounds` are the largest shapes of the first inputs."""
    ports = graph.inputs[: len(bounds)]
    shapes = [port.value.shape or () for port in ports]
    axes = [(at, axis) for at, shape in enumerate(shapes) for axis, size in enumerate(shape) if size is None]
    free: dict[Axis, Dim] = dict.fromkeys(axes)
    if len(axes) <= _MOST_AXES:
        free = {axis: None for axis in axes if _can_shrink(graph, bounds, [axis])}
        for by_axis in (False, True):
            groups: dict[tuple[int, int], list[Axis]] = {}
            for at, axis in (each for each in axes if each not in free):
                groups.setdefault((bounds[at][axis], axis * by_axis), []).append((at, axis))
            for group in (group for group in groups.values() if group[1:] and _can_shrink(graph, bounds, group)):
                free |= dict.fromkeys(group, f"{ports[group[0][0]].name}[{group[0][1]}]")
    for at in dict(axes):
        port, largest = ports[at], bounds[at]
        port.value = port.value._replace(shape=tuple(free.get((at, axis), size) for axis, size in enumerate(largest)))
        if port.value.shape != largest:
            port.default_shape = largest
            port.ranges = [(0 if (at, axis) in free else size, size) for axis, size in enumerate(largest)]


def _can_shrink(graph: Graph, bounds: Sequence[Shape], axes: Collection[Axis]) -> bool:
    """By half, for sizes that must be a multiple of something, or by one."""
    (largest,) = {bounds[at][axis] for at, axis in axes}
    return any(_fits(graph, bounds, axes, size) for size in {largest // 2, largest - 1} if size > (largest > 2))


def _fits(graph: Graph, bounds: Sequence[Shape], axes: Collection[Axis], size: int) -> bool:
    known: dict[str, Tensor | _Activation] = dict(graph.constants)
    for at, port in enumerate(graph.inputs):
        stated = tuple(n if isinstance(n, int) else 1 for n in port.value.shape or ())
        largest = bounds[at] if at < len(bounds) else stated
        shape = tuple(size if (at, axis) in axes else n for axis, n in enumerate(largest))
        known[port.tensor] = _Activation(port.value.dtype, shape)
    return all(_infer(op, known) for op in graph.ops())


class _Activation:
    """A tensor of which only the type and the shape are known."""

    def __init__(self, dtype: str, shape: Shape) -> None:
        self.dtype, self.shape = dtype, shape


def _infer(op: Op, known: dict[str, Tensor | _Activation]) -> bool:
    """Note the op's results, with their values where they may be sizes. False if its operands do not fit."""
    operands = [known.get(name, _Activation("", UNKNOWN_SHAPE)) if name else None for name in op.inputs]
    call = Call(op.kind, operands, op.attrs, len(op.outputs))
    if not is_well_formed(op):
        return True
    fits = infer(call) and _channels_fit(call)
    known.update(zip(op.outputs, map(_Activation, call.dtypes, call.shapes)))
    given = [operand for operand in operands if isinstance(operand, Tensor) and is_setting(operand)]
    is_small = UNKNOWN_SHAPE not in call.shapes and all(size_of(shape) <= MAX_SETTING for shape in call.shapes)
    try:
        if op.kind == "Shape":
            sizes = call.shape_of(0)[op.attrs["start"] : op.attrs.get("end")]
            known[op.outputs[0]] = Inline(np.array(sizes, np.int64))
        elif len(given) == len(operands) and is_small:
            known.update(zip(op.outputs, map(Inline, evaluate(call, [tensor.array() for tensor in given]))))
    except Unknown:
        pass
    return fits


def _channels_fit(call: Call[Tensor | _Activation]) -> bool:
    """The shape of a convolution's result does not depend on them."""
    if call.kind not in ("Conv", "ConvTranspose") or UNKNOWN_SHAPE in (call[0].shape, call[1].shape, *call.shapes):
        return True
    weight = call[1].shape
    return bool(call[0].shape[1] == (weight[1] * call.attrs["group"] if call.kind == "Conv" else weight[0]))
