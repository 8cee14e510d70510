"""Elementwise ops, reductions and matrix products."""

from functools import reduce

from mdiff.graph import Untranslatable, dtypes
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.positional import renamed
from mdiff.readers.tflite.call import Call, Translation

RENAMED = {
    **{op: op.title() for op in ("ABS", "ADD", "CEIL", "COS", "DIV", "ELU", "EQUAL", "EXP", "FLOOR", "GREATER")},
    **{op: op.title() for op in ("LESS", "LOG", "MUL", "NEG", "POW", "RELU", "ROUND", "SIGN", "SIN", "SQRT")},
    **{op: op.title() for op in ("SUB", "TANH")},
    "BITWISE_XOR": "BitwiseXor",
    "GREATER_EQUAL": "GreaterOrEqual",
    "HARD_SWISH": "HardSwish",
    "LESS_EQUAL": "LessOrEqual",
    "LOGICAL_AND": "And",
    "LOGICAL_NOT": "Not",
    "LOGICAL_OR": "Or",
    "LOGISTIC": "Sigmoid",
    "LOG_SOFTMAX": "LogSoftmax",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "PRELU": "PRelu",
    "SELECT_V2": "Where",
}
REDUCTIONS = {
    "MEAN": "ReduceMean",
    "REDUCE_ALL": "ReduceMin",
    "REDUCE_ANY": "ReduceMax",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "REDUCE_PROD": "ReduceProd",
    "SUM": "ReduceSum",
}


def _clipped(activation: str) -> Translation:
    return lambda c: c.activate(activation, c[0])


def _reduction(kind: str) -> Translation:
    def translate(c: Call) -> Results:
        keepdims = int(c.option("keep_dims"))
        if c.is_constant(1) and c.integers(1):
            rank = len(c.slot(0).default_shape)
            axes = {axis % rank if rank else axis: axis for axis in c.integers(1)}  # one may be named twice
            return c.op(kind, c[0], c.ints(list(axes.values())), keepdims=keepdims)
        return c.op(kind, c[0], c.vector(1), keepdims=keepdims, noop_with_empty_axes=1)

    return translate


def _extreme(kind: str) -> Translation:
    return lambda c: c.cast(c.op(kind, c[0], axis=c.integers(1)[0], keepdims=0), c.dtype)


def _select(c: Call) -> Results:
    """Unlike `SELECT_V2`, a vector of conditions picks along the first axis."""
    condition, rank = c[0], len(c.slot(1).default_shape)
    if len(c.slot(0).default_shape) == 1 < rank:
        condition = c.unsqueeze(condition, *range(1, rank))
    return c.op("Where", condition, c[1], c[2])


def _softmax(c: Call) -> Results:
    beta = c.option("beta")
    return c.op("Softmax", c[0] if beta == 1 else c.op("Mul", c[0], c.number(beta)))


def _l2_normalization(c: Call) -> Results:
    x = c[0]
    return c.op("Div", x, c.op("Max", c.op("ReduceL2", x, c.ints([-1])), c.number(1e-6)))


def _fully_connected(c: Call) -> Results:
    if c.option("weights_format") not in (0, "DEFAULT"):
        raise Untranslatable
    x, shape = c[0], c.slot(0).default_shape
    if c.option("keep_num_dims") and c.slot(0).shape and c.shape(0)[-1] not in (None, c.size(1, 1)):
        raise Untranslatable
    if not c.option("keep_num_dims") and shape[1:] != c.slot(1).default_shape[1:]:
        x = c.reshape(x, [-1, c.size(1, 1)])
    return c.add(c.op("MatMul", x, c.transpose(c[1], 1, 0)), c.optional(2))


def _batch_matmul(c: Call) -> Results:
    def operand(position: int, adjoint: str) -> str:
        return c.swap_last_axes(c[position], c.rank(position)) if c.option(adjoint) else c[position]

    if c.dtype in dtypes.INTEGERS:  # the raw accumulator of a quantised product
        raise Untranslatable
    return c.op("MatMul", operand(0, "adj_x"), operand(1, "adj_y"))


def _top_k(c: Call) -> Results:
    values, indices = c.ops("TopK", 2, c[0], c.vector(1))
    return values, c.cast(indices, c.results[1].dtype)


def _cumsum(c: Call) -> Results:
    return c.op("CumSum", c[0], c[1], exclusive=int(c.option("exclusive")), reverse=int(c.option("reverse")))


def _non_max_suppression(c: Call) -> Results:
    """The chosen boxes' indices, and in version 5 their scores, are padded with zeros; their count comes last."""
    if c.has(5) and c.array(5).any():  # it lowers scores instead of dropping boxes
        raise Untranslatable
    limit, thresholds = c.vector(2), (c.reshape(c[position], [1]) for position in (3, 4))
    chosen = c.op("NonMaxSuppression", c.unsqueeze(c[0], 0), c.unsqueeze(c[1], 0, 1), limit, *thresholds)
    indices = c.op("Gather", chosen, c.ints(2), axis=1)
    count = c.op("Shape", indices)
    pads = c.op("Concat", c.ints([0]), c.op("Sub", limit, count), axis=0)
    listed = [c.cast(indices, "int32"), *([c.op("Gather", c[1], indices)] if c.has(5) else [])]
    return [*(c.op("Pad", x, pads) for x in listed), c.cast(c.reshape(count, []), "int32")]


def _quantize(c: Call) -> Results:
    """The call converts codes of up to 16 bits, as for any op. The vocabulary has no wider ones."""
    x, source, result = c[0], c.slot(0).wide_range, c.results[0].wide_range
    if source:
        scale, zero = (c.number(value, "float32") for (value,) in source[:2])
        x = c.op("Mul", c.op("Sub", c.cast(x, "float32"), zero), scale)
    if result:
        scale, zero = (c.number(value, "float32") for (value,) in result[:2])
        x = c.cast(c.op("Add", c.op("Round", c.op("Div", x, scale)), zero), c.dtype)
    return x


def _fake_quant(c: Call) -> Results:
    if c.option("num_bits") != 8:
        raise Untranslatable
    step = (c.option("max") - c.option("min")) / 255
    zero = min(max(int(0.5 - c.option("min") / step), 0), 255)
    encoding = c.number(step), c.number(zero, "uint8")
    return c.op("DequantizeLinear", c.op("QuantizeLinear", c[0], *encoding), *encoding)


TRANSLATIONS: dict[str, Translation] = {
    **{op: renamed(kind) for op, kind in RENAMED.items()},
    **{op: _reduction(kind) for op, kind in REDUCTIONS.items()},
    **{op: _clipped(op) for op in ("RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")},
    "ADD_N": lambda c: reduce(lambda x, y: c.op("Add", x, y), c.inputs()),
    "ARG_MAX": _extreme("ArgMax"),
    "ARG_MIN": _extreme("ArgMin"),
    "ATAN2": lambda c: c.atan2(c[0], c[1], dtype=c.dtype),
    "BATCH_MATMUL": _batch_matmul,
    "CUMSUM": _cumsum,
    "DENSIFY": lambda c: c[0],
    "DEQUANTIZE": lambda c: c[0] if c.slot(0).quantization else c.cast(c[0], c.dtype),
    "FAKE_QUANT": _fake_quant,
    "FLOOR_DIV": lambda c: c.floor_div(*c.inputs(), dtype=c.dtype),
    "FLOOR_MOD": lambda c: c.floor_mod(*c.inputs(), dtype=c.dtype),
    "FULLY_CONNECTED": _fully_connected,
    "GELU": lambda c: c.op("Gelu", c[0], approximate="tanh" if c.option("approximate") else "none"),
    "L2_NORMALIZATION": _l2_normalization,
    "LEAKY_RELU": lambda c: c.op("LeakyRelu", c[0], alpha=float(c.option("alpha"))),
    "NON_MAX_SUPPRESSION_V4": _non_max_suppression,
    "NON_MAX_SUPPRESSION_V5": _non_max_suppression,
    "NOT_EQUAL": lambda c: c.not_equal(c[0], c[1]),
    "QUANTIZE": _quantize,
    "RSQRT": lambda c: c.rsqrt(c[0]),
    "SELECT": _select,
    "SOFTMAX": _softmax,
    "SQUARE": lambda c: c.square(c[0]),
    "SQUARED_DIFFERENCE": lambda c: c.square(c.op("Sub", c[0], c[1])),
    "TOPK_V2": _top_k,
}
