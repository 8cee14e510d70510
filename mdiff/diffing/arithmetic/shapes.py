"""Shape inference for the common ops, so that most diffs never pay for importing ONNX's."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import zip_longest
from math import ceil, prod

from mdiff.diffing.arithmetic import geometry, kinds
from mdiff.diffing.arithmetic.call import Call, Conflict, Typed, Unknown, known
from mdiff.graph import UNSTATED, UNSTATED_SHAPE, Op, Shape, Tensor, Value, dtypes

DATA_DEPENDENT_SIZE = 24  # stands in for a length that only the input's values decide
LARGEST_SETTING = 1024  # values in a constant that may shape a result
MOST_AXES = 32
MOST_VALUES = 2**48  # in a tensor that flows between ops

AnyCall = Call[Typed]


def infer(call: AnyCall) -> bool:
    """Fill in the call's result types, as far as they can be known. False if its operands contradict each other."""
    rule = _SHAPES.get(call.kind)
    fits = True
    try:
        if rule is None:
            _ask_onnx(call)
            return True
        shape = rule(call)
        if not (all(map(is_possible, shape)) if isinstance(shape, list) else is_possible(shape)):
            raise Conflict
    except Unknown as reason:
        shape, fits = UNSTATED_SHAPE, not isinstance(reason, Conflict)
    except (ArithmeticError, LookupError, TypeError, ValueError):  # settings that do not fit, or are not stated
        shape, fits = UNSTATED_SHAPE, any(value is UNSTATED for value in call.attrs.values())
    call.shapes = shape if isinstance(shape, list) else (shape,) * call.count
    call.dtypes = _dtypes(call)
    return fits


def static(value: Value) -> Shape:
    """A stated shape, if all of it is fixed."""
    sizes = tuple(size for size in value.shape or () if isinstance(size, int) and size >= 0)
    return sizes if value.shape == sizes and is_possible(sizes) else UNSTATED_SHAPE


@cache
def is_possible(shape: Shape) -> bool:
    """Whether NumPy could index such a tensor. A file can give any numbers for a shape."""
    fits = len(shape) <= MOST_AXES and min(shape, default=0) >= 0 and prod(filter(None, shape)) <= MOST_VALUES
    return fits or shape == UNSTATED_SHAPE


@cache
def broadcast(*shapes: Shape) -> Shape:
    sizes = [set(column) - {1} for column in zip_longest(*(known(shape)[::-1] for shape in shapes), fillvalue=1)]
    if any(len(column) > 1 for column in sizes):
        raise Conflict
    return tuple(min(column, default=1) for column in reversed(sizes))


def replaced(shape: Shape, sizes: dict[int, int]) -> Shape:
    return tuple(sizes.get(axis, size) for axis, size in enumerate(shape))


def _dtypes(call: AnyCall) -> Sequence[str]:
    if (rule := _DTYPES.get(call.kind)) is not None:
        return rule(call)
    first = call.operands[0] if call.operands else None
    return (first.dtype if first is not None and call.kind in _SHAPES else "",) * call.count


def _ask_onnx(call: AnyCall) -> None:
    if "." in call.kind or call.kind in kinds.CONTROL:
        raise Unknown
    values = [Value() if operand is None else Value(operand.dtype, known(operand.shape)) for operand in call.operands]
    settings = [
        operand.array()
        if isinstance(operand, Tensor) and operand.size <= LARGEST_SETTING and not operand.absent
        else None
        for operand in call.operands
    ]
    from mdiff.graph.runtime import infer_op

    results = infer_op(as_op(call), values, settings)
    call.shapes, call.dtypes = [static(value) for value in results], [value.dtype for value in results]


def as_op(call: AnyCall) -> Op:
    inputs = ["" if operand is None else f"in{i}" for i, operand in enumerate(call.operands)]
    return Op(call.kind, inputs, [f"out{i}" for i in range(call.count)], call.attrs)


def _same(call: AnyCall) -> Shape:
    return call[0].shape


def _norm(call: AnyCall) -> list[Shape]:
    """Further results are statistics: a layer norm's keep the rank, and a batch norm's go by channel."""
    shape = call[0].shape
    if call.count == 1:
        return [shape]
    reduced = dict.fromkeys(range(call.axis(), len(known(shape))), 1)
    return [shape, *[replaced(shape, reduced) if "axis" in call.attrs else shape[1:2]] * (call.count - 1)]


def _elementwise(call: AnyCall) -> Shape:
    return broadcast(*[operand.shape for operand in call.operands if operand is not None])


def _reshape(call: AnyCall) -> Shape:
    keep = not call.attrs.get("allowzero")
    shape = tuple(call.shape_of(0)[axis] if size == 0 and keep else size for axis, size in enumerate(call.ints(1)))
    if -1 not in shape and call[0].shape == UNSTATED_SHAPE:
        return shape
    total = prod(call.shape_of(0))
    if -1 in shape:
        shape = replaced(shape, {shape.index(-1): total // -prod(shape)})
    if prod(shape) != total or min(shape, default=0) < 0:
        raise Conflict
    return shape


def _flatten(call: AnyCall) -> Shape:
    shape, axis = call.shape_of(0), call.attrs["axis"]
    return prod(shape[:axis]), prod(shape[axis:])


def _squeeze(call: AnyCall) -> Shape:
    shape = call.shape_of(0)
    axes = call.axes(call.ints(1)) or [axis for axis, size in enumerate(shape) if size == 1]
    if any(shape[axis] != 1 for axis in axes):
        raise Conflict
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _unsqueeze(call: AnyCall) -> Shape:
    shape, listed = list(call.shape_of(0)), call.ints(1)
    for axis in sorted(call.axes(listed, len(listed))):
        shape.insert(axis, 1)
    return tuple(shape)


def _matmul(call: AnyCall) -> Shape:
    return _product(call.shape_of(0), call.shape_of(1))


@cache
def _product(a: Shape, b: Shape) -> Shape:
    if a[-1] != b[-min(len(b), 2)]:
        raise Conflict
    return (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def _conv(call: AnyCall) -> Shape:
    return call.shape_of(0)[0], call.shape_of(1)[0], *(window.stops() for window in geometry.windows(call))


def _conv_transpose(call: AnyCall) -> Shape:
    sizes = (window.transposed_size for window in geometry.windows(call))
    return call.shape_of(0)[0], call.shape_of(1)[1] * call.attrs["group"], *sizes


def _pool(call: AnyCall) -> Shape:
    return *call.shape_of(0)[:2], *(window.stops(call.attrs["ceil_mode"] == 1) for window in geometry.windows(call))


def _reduce(call: AnyCall) -> Shape:
    axes = geometry.reduced_axes(call)
    shape = replaced(call.shape_of(0), dict.fromkeys(axes, 1))
    return shape if call.attrs["keepdims"] else tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _concat(call: AnyCall) -> Shape:
    axis, shapes = call.axis(), [call.shape_of(i) for i in range(len(call.operands))]
    if len({replaced(shape, {axis: 0}) for shape in shapes}) > 1:
        raise Conflict
    return replaced(shapes[0], {axis: sum(shape[axis] for shape in shapes)})


def _gather(call: AnyCall) -> Shape:
    shape, axis = call.shape_of(0), call.axis()
    return *shape[:axis], *call.shape_of(1), *shape[axis + 1 :]


def _gather_nd(call: AnyCall) -> Shape:
    *points, depth = call.shape_of(1)
    return *points, *call.shape_of(0)[call.attrs["batch_dims"] + depth :]


def _pad(call: AnyCall) -> Shape:
    shape = call.shape_of(0)
    return replaced(shape, {axis: shape[axis] + sum(pair) for axis, pair in geometry.paddings(call).items()})


def _range(call: AnyCall) -> Shape:
    if not all(isinstance(operand, Tensor) for operand in call.operands):
        return (DATA_DEPENDENT_SIZE,)
    start, limit, delta = (call.array(i).item() for i in range(3))
    return (max(ceil((limit - start) / delta), 0),)


def _recurrent(call: AnyCall) -> list[Shape]:
    (first, second, _), (directions, _, hidden) = call.shape_of(0), call.shape_of(2)
    if call.attrs["layout"]:
        return [(first, second, directions, hidden), *[(first, directions, hidden)] * (call.count - 1)]
    return [(first, directions, second, hidden), *[(directions, second, hidden)] * (call.count - 1)]


def _einsum(call: AnyCall) -> Shape:
    terms, arrow, result = call.attrs["equation"].replace(" ", "").partition("->")
    if not arrow or "." in terms:
        raise Unknown
    sizes = [pair for i, term in enumerate(terms.split(",")) for pair in zip(term, call.shape_of(i))]
    return tuple(max(size for letter, size in sizes if letter == wanted) for wanted in result)


_SHAPES: dict[str, Callable[[AnyCall], Shape | list[Shape]]] = {
    **dict.fromkeys(kinds.ELEMENTWISE, _elementwise),
    **dict.fromkeys(kinds.UNARY | kinds.ALONG_AXIS, _same),
    **dict.fromkeys(("Identity", "CumSum", "Trilu", "LRN", "ScatterND", "ScatterElements", "ReverseSequence"), _same),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear", "RandomNormalLike", "RandomUniformLike"), _same),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization", "InstanceNormalization", "BatchNormalization"), _norm),
    **dict.fromkeys((*kinds.REDUCTIONS, "ArgMax", "ArgMin"), _reduce),
    **dict.fromkeys(kinds.POOLS, _pool),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrent),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), lambda call: geometry.block_shuffle(call)[2]),
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Transpose": lambda call: tuple(call[0].shape[axis] for axis in geometry.permutation(call)),
    "MatMul": _matmul,
    "Einsum": _einsum,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Concat": _concat,
    "Gather": _gather,
    "GatherElements": lambda call: call[1].shape,
    "GatherND": _gather_nd,
    "Slice": lambda call: replaced(call[0].shape, {axis: len(kept) for axis, kept in geometry.slices(call).items()}),
    "Split": lambda call: [replaced(call[0].shape, {call.axis(): size}) for size in geometry.split_sizes(call)],
    "Pad": _pad,
    "Expand": lambda call: broadcast(call[0].shape, tuple(call.ints(1))),
    "Tile": lambda call: tuple(size * times for size, times in zip(call.shape_of(0), call.ints(1), strict=True)),
    "Resize": lambda call: replaced(call[0].shape, {axis: size for axis, (_, size) in geometry.scales(call).items()}),
    "TopK": lambda call: replaced(call[0].shape, {call.axis(): call.ints(1)[0]}),
    "ConstantOfShape": lambda call: tuple(call.ints(0)),
    "Range": _range,
    "NonZero": lambda call: (len(call.shape_of(0)), DATA_DEPENDENT_SIZE),
    "Shape": lambda call: (len(call.shape_of(0)[call.attrs["start"] : call.attrs.get("end")]),),
}

_DTYPES: dict[str, Callable[[AnyCall], Sequence[str]]] = {
    **dict.fromkeys(kinds.TESTS, lambda _: ("bool",)),
    **dict.fromkeys(("ArgMax", "ArgMin", "NonZero", "Shape", "Size"), lambda _: ("int64",)),
    **dict.fromkeys(("TopK", "MaxPool"), lambda call: (call[0].dtype, "int64")[: call.count]),
    **dict.fromkeys(("Where", "DequantizeLinear"), lambda call: (call[1].dtype,)),
    "Cast": lambda call: (dtypes.BY_CODE[call.attrs["to"]],),
    "ConstantOfShape": lambda call: (call.attrs["value"].dtype if "value" in call.attrs else "float32",),
    "QuantizeLinear": lambda call: (
        call[2].dtype if call.get(2) else dtypes.BY_CODE[call.attrs["output_dtype"]] or "uint8",
    ),
}
