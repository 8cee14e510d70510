"""Matrix products, normalisations, reductions, and ops that move values."""

from math import prod

from mdiff.graph import UNSTATED, Untranslatable
from mdiff.readers.dlc.call import Call, Translation
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.idioms import END

REDUCTIONS = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare")


def _fully_connected(c: Call) -> Results:
    x, (*batch, _) = c[0], c.result_shape()
    c.ignore("keep_dims")  # the output's shape says the same
    if c.is_shaped(0) and list(c.sizes(0)[:-1]) != batch:
        x = c.reshape(x, (*batch, prod(c.sizes(0)) // prod(batch)))
    return c.add(c.op("MatMul", x, c.weight(1, 1, 0)), c.optional(2))


def _matmul(c: Call) -> Results:
    def operand(position: int) -> str:
        if not c.get(f"transpose_in{position}", 0) or not c.is_shaped(position):
            return c[position]
        return c.swap_last_axes(c[position], c.rank(position))

    return c.add(c.op("MatMul", operand(0), operand(1)), c.optional(2))


def _first_of_last_axes(c: Call) -> int | str:
    axes, rank = c.integers("axes"), len(c.result_shape())
    if isinstance(axes, str):
        return axes
    if sorted(axis % rank for axis in axes) != list(range(rank - len(axes), rank)):
        raise Untranslatable  # the vocabulary normalises the last axes only
    return -len(axes)


def _layer_norm(c: Call) -> Results:
    return c.op("LayerNormalization", *c.inputs(), axis=_first_of_last_axes(c), epsilon=c.real("epsilon"))


def _rms_norm(c: Call) -> Results:
    return c.add(
        c.op("RMSNormalization", c[0], c[1], axis=_first_of_last_axes(c), epsilon=c.real("epsilon")), c.optional(2)
    )


def _l2_norm(c: Call) -> Results:
    x, axes = c[0], c.need("axes" if "axes" in c.node.attributes else "axis")
    c.ignore("axis")
    return c.op("Div", x, c.op("Max", c.op("ReduceL2", x, c.ints(axes)), c.number(c.get("epsilon"))))


def _softmax(c: Call) -> Results:
    beta = c.get("beta", 1)
    return c.op(c.node.op, c[0] if beta == 1 else c.op("Mul", c[0], c.number(beta)), axis=c.integer("axis"))


def _reduce(c: Call) -> Results:
    if (kind := c.get("reduce_type", c.node.op)) not in REDUCTIONS:
        raise Untranslatable
    c.ignore("keep_dims")
    return c.op(kind, c[0], c.ints(c.need("axes")), keepdims=int(c.rank() == len(c.result_shape())))


def _extreme(kind: str) -> Translation:
    return lambda c: c.cast_to_result(c.op(kind, c[0], axis=c.integer("axis"), keepdims=c.integer("keep_dims")))


def _top_k(c: Call) -> Results:
    values, indices = c.ops("TopK", 2, c[0], c.ints(c.need("k")), largest=c.integer("largest"))
    return values, c.cast_to_result(indices, 1)


def _reshape(c: Call) -> Results:
    c.ignore("shape", "axes", "axis")  # the output's shape says the same
    return c.reshape(c[0], c.result_shape())


def _split(c: Call) -> Results:
    (axis,), count = c.need("axis"), len(c.node.outputs)
    c.ignore("split_index")
    return c.ops("Split", count, c[0], c.ints([c.result_shape(at)[axis] for at in range(count)]), axis=axis)


def _unpack(c: Call) -> Results:
    (axis,), count = c.need("axis"), len(c.node.outputs)
    return [c.squeeze(x, axis) for x in c.ops("Split", count, c[0], axis=axis, num_outputs=count)]


def _pack(c: Call) -> Results:
    (axis,) = c.need("axis")
    return c.stack(c.inputs(), axis)


def _strided_slice(c: Call) -> Results:
    ranges, cuts = c.need("ranges"), []
    for axis, size in enumerate(c.sizes(0)):
        begin, end, stride = ranges[3 * axis : 3 * axis + 3]
        if c.get("begin_mask", 0) >> axis & 1:
            begin = 0 if stride > 0 else size - 1
        if c.get("end_mask", 0) >> axis & 1 or (stride < 0 and end < 0):
            end = size if stride > 0 else -END
        if (begin, end, stride) != (0, size, 1):
            cuts.append((axis, begin, end, stride))
    x = c.slice(c[0], *cuts)
    return c.reshape(x, c.result_shape()) if c.get("shrink_axes", 0) | c.get("new_axes_mask", 0) else x


def _pad(c: Call) -> Results:
    pads = c.need("pad_amount")
    value = [c.number(c.get("pad_constant_value"))] if c.get("pad_constant_value", 0) else []
    mode = "constant" if value else UNSTATED  # no other scheme has a value
    return c.op("Pad", c[0], c.ints([*pads[::2], *pads[1::2]]), *value, mode=mode)


def _channel_shuffle(c: Call) -> Results:
    shape, (groups,) = c.result_shape(), c.need("num_groups")
    axis = c.get("axis", -1) % len(shape)
    split = c.reshape(c[0], (*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :]))
    return c.reshape(c.transpose(split, *range(axis), axis + 1, axis, *range(axis + 2, len(shape) + 1)), shape)


def _cumulative_sum(c: Call) -> Results:
    (axis,) = c.need("axis")
    return c.op("CumSum", c[0], c.ints(axis), exclusive=c.integer("exclusive"), reverse=c.integer("reverse"))


def _convert(c: Call) -> Results:
    c.ignore("to_type")
    return c[0] if c.real_dtype(c.node.inputs[0]) == c.dtype else c.cast_to_result(c[0])


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(("Reduce", *REDUCTIONS), _reduce),
    **dict.fromkeys(("Reshape", "Squeeze", "ExpandDims"), _reshape),
    **dict.fromkeys(("Cast", "Convert", "Quantize", "Dequantize"), _convert),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    "Argmax": _extreme("ArgMax"),
    "Argmin": _extreme("ArgMin"),
    "Batchnorm": lambda c: c.add(c.op("Mul", c[0], c[1]), c.optional(2)),
    "ChannelShuffle": _channel_shuffle,
    "Concat": lambda c: c.op("Concat", *c.inputs(), axis=c.integer("axis")),
    "CumulativeSum": _cumulative_sum,
    "FullyConnected": _fully_connected,
    "Gather": lambda c: c.op("Gather", c[0], c[1], axis=c.integer("axis")),
    "GatherElements": lambda c: c.op("GatherElements", c[0], c[1], axis=c.integer("axis")),
    "GatherNd": lambda c: c.op("GatherND", c[0], c[1], batch_dims=c.integer("batch_dims")),
    "L2Norm": _l2_norm,
    "LayerNorm": _layer_norm,
    "MatMul": _matmul,
    "Pack": _pack,
    "Pad": _pad,
    "RmsNorm": _rms_norm,
    "ScatterNd": lambda c: c.op("ScatterND", *c.inputs(), reduction=UNSTATED),
    "Split": _split,
    "StridedSlice": _strided_slice,
    "Tile": lambda c: c.op("Tile", c[0], c.ints(c.need("multiples"))),
    "TopK": _top_k,
    "Transpose": lambda c: c.transpose(c[0], *c.need("perm")),
    "UnPack": _unpack,
}
