"""Elementwise ops, reductions, normalisations and products."""

from math import ceil, floor, inf

from mdiff.graph import Untranslatable, dtypes
from mdiff.readers.kit.call import Results
from mdiff.readers.openvino.call import Call, Translation
from mdiff.readers.openvino.quantised import decompressed, quantised

_SAME_NAME = "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Identity IsNaN Log Mish Sigmoid Sign Sin Sinh"
_UNARY = {
    **{name: name for name in (*_SAME_NAME.split(), "Sqrt", "Tan", "Tanh")},
    **{"HSwish": "HardSwish", "LogicalNot": "Not", "Negative": "Neg"},
    **{"ReLU": "Relu", "Relu": "Relu", "SoftPlus": "Softplus", "SoftSign": "Softsign"},
}
_BINARY = {
    **{name: name for name in ("Add", "Equal", "Greater", "Less")},
    **{"GreaterEqual": "GreaterOrEqual", "LessEqual": "LessOrEqual", "Maximum": "Max", "Minimum": "Min"},
    **{"LogicalAnd": "And", "LogicalOr": "Or", "LogicalXor": "Xor", "Xor": "Xor", "Power": "Pow", "Subtract": "Sub"},
}
_REDUCTIONS = ("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")


def _operands(c: Call) -> list[str]:
    c.word("auto_broadcast", {"numpy": True, "none": True}, "numpy")
    return c.inputs()


def _plain(kind: str, **attrs: float) -> Translation:
    return lambda c: c.op(kind, *_operands(c), **attrs)


def _bitwise(name: str) -> Translation:
    return lambda c: c.op(name if c.dtype == "bool" else f"Bitwise{name}", *_operands(c))


def _multiply(c: Call) -> Results:
    operands = _operands(c)
    return decompressed(c) or c.op("Mul", *operands)


def _divide(c: Call) -> Results:
    if c.take("m_pythondiv", True) and c.dtype in dtypes.INTEGERS:
        return c.floor_div(*_operands(c), dtype=c.dtype)
    return c.op("Div", *_operands(c))


def _clamp(c: Call) -> Results:
    low, high = float(c.take("min")), float(c.take("max"))
    if c.dtype in dtypes.INTEGERS:
        least, most = dtypes.integer_range(c.dtype)
        low, high = ceil(max(low, least)), floor(min(high, most))
    return c.op("Clip", c[0], c.number(low), c.number(high))


def _to_whole(kind: str) -> Translation:
    return lambda c: c[0] if c.dtype in dtypes.INTEGERS else c.op(kind, c[0])


def _round(c: Call) -> Results:
    if c.word("mode", {"half_to_even": True, "half_away_from_zero": False}, "half_to_even"):
        return _to_whole("Round")(c)
    return c.op("Mul", c.op("Sign", c[0]), c.op("Floor", c.op("Add", c.op("Abs", c[0]), c.number(0.5))))


def _gelu(c: Call) -> Results:
    return c.op("Gelu", c[0], approximate=c.word("approximation_mode", {"erf": "none", "tanh": "tanh"}, "erf"))


def _swish(c: Call) -> Results:
    return c.silu(c[0], c.op("Mul", c[0], c[1]) if c.has(1) else "")


def _prelu(c: Call) -> Results:
    """A vector of slopes runs along the channels if it fits them, and along the last axis otherwise."""
    per_channel = c.rank(1) == 1 and c.rank() > 2 and c.shape(1)[0] != 1 and c.shape(0)[1] in (None, *c.shape(1))
    return c.op("PRelu", c[0], c.unsqueeze(c[1], *range(1, c.rank() - 1)) if per_channel else c[1])


def _is_inf(c: Call) -> Results:
    return c.op("IsInf", c[0], **{key: int(c.take(key, True)) for key in ("detect_negative", "detect_positive")})


def _reduce(c: Call, kind: str, x: str) -> str:
    may_be_empty = (shape := c.stated_shape(1)) is None or not all(shape)
    return c.op(kind, x, c.vector(1), keepdims=int(c.take("keep_dims", False)), noop_with_empty_axes=int(may_be_empty))


def _reduction(kind: str) -> Translation:
    return lambda c: _reduce(c, kind, c[0])


def _logical(kind: str) -> Translation:
    return lambda c: c.cast(_reduce(c, kind, c.cast(c[0], "int32")), "bool")


def _mvn(c: Call) -> Results:
    rank, epsilon = c.rank(), float(c.take("eps"))
    if c.has(1):
        axes = sorted(axis % rank for axis in c.integers(1))
    else:
        axes = list(range(1 if c.take("across_channels", False) else 2, rank))
        axes = sorted(c.numbers("reduction_axes", ())) or axes
    inside = c.word("eps_mode", {"inside_sqrt": True, "outside_sqrt": False}, "inside_sqrt")
    if (divides := c.take("normalize_variance")) and inside and axes == list(range(axes[0], rank)):
        return c.op("LayerNormalization", c[0], c.number([1]), axis=axes[0] - rank, epsilon=epsilon)
    centred = c.op("Sub", c[0], c.op("ReduceMean", c[0], c.ints(axes)))
    if not divides:
        return centred
    variance = c.op("ReduceMean", c.square(centred), c.ints(axes))
    if inside:
        return c.op("Div", centred, c.op("Sqrt", c.op("Add", variance, c.number(epsilon))))
    return c.op("Div", centred, c.op("Add", c.op("Sqrt", variance), c.number(epsilon)))


def _normalize_l2(c: Call) -> Results:
    total = c.op("ReduceSum", c.square(c[0]), c.vector(1), noop_with_empty_axes=int(not c.integers(1)))
    guarded = c.op(c.word("eps_mode", {"add": "Add", "max": "Max"}), total, c.number(c.take("eps")))
    return c.op("Div", c[0], c.op("Sqrt", guarded))


def _batch_norm(c: Call) -> Results:
    order = (0, 1, 2, 3, 4) if c.layer.opset >= 5 else (2, 0, 1, 3, 4)
    return c.op("BatchNormalization", *(c[at] for at in order), epsilon=float(c.take("epsilon")))


def _group_norm(c: Call) -> Results:
    return c.op("GroupNormalization", *c.inputs(), num_groups=c.take("num_groups"), epsilon=float(c.take("epsilon")))


def _lrn(c: Call) -> Results:
    if c.integers(1) != [1] or c.take("size") % 2 == 0:
        raise Untranslatable
    return c.op("LRN", c[0], size=c.take("size"), **{key: float(c.take(key)) for key in ("alpha", "beta", "bias")})


def _cumsum(c: Call) -> Results:
    axis = c.ints(c.integer(1) if c.has(1) else 0)
    return c.op("CumSum", c[0], axis, **{key: int(c.take(key, False)) for key in ("exclusive", "reverse")})


def _top_k(c: Call) -> Results:
    c.ignore("stable")  # the vocabulary's always is
    c.word("sort", {"value": True, "none": True})
    largest = c.word("mode", {"max": 1, "min": 0})
    values, indices = c.ops("TopK", 2, c[0], c.vector(1), axis=c.take("axis"), largest=largest)
    return values, c.typed(indices, "index_element_type", "i32")


def _matmul(c: Call) -> Results:
    def operand(position: int, key: str) -> str:
        swapped = c.take(key, False) and c.rank(position) > 1
        return c.swap_last_axes(c[position], c.rank(position)) if swapped else c[position]

    return c.op("MatMul", operand(0, "transpose_a"), operand(1, "transpose_b"))


def _attention(c: Call) -> Results:
    """Written out, since its operands may broadcast in ways that `Attention` does not allow."""
    scores = c.op("MatMul", c[0], c.swap_last_axes(c[1], c.rank(1)))
    if c.has(4):
        scores = c.op("Mul", scores, c[4])
    else:
        scores = c.op("Div", scores, c.op("Sqrt", c.cast(c.op("Shape", c[0], start=-1), c.dtype)))
    if c.take("causal", False):
        c.skip(3)
        blocked = c.op("Expand", c.number(-inf), c.op("Shape", scores, start=-2))
        scores = c.op("Add", scores, c.op("Trilu", blocked, c.ints(1)))
    elif c.has(3) and c.dtype_of(3) == "bool":
        scores = c.op("Add", scores, c.op("Where", c[3], c.number(0), c.number(-inf)))
    elif c.has(3):
        scores = c.op("Add", scores, c[3])
    return c.op("MatMul", c.op("Softmax", scores), c[2])


def _along_axis(kind: str) -> Translation:
    return lambda c: c.op(kind, c[0], axis=c.take("axis", 1))


TRANSLATIONS: dict[str, Translation] = {
    **{name: _plain(kind) for name, kind in (_UNARY | _BINARY).items()},
    **{f"Bitwise{name}": _bitwise(name) for name in ("And", "Not", "Or", "Xor")},
    **{kind: _reduction(kind) for kind in _REDUCTIONS},
    **dict.fromkeys(("SoftMax", "Softmax"), _along_axis("Softmax")),
    **dict.fromkeys(("PReLU", "PRelu"), _prelu),
    "BatchNormInference": _batch_norm,
    "Ceiling": _to_whole("Ceil"),
    "Clamp": _clamp,
    "Convert": lambda c: quantised(c) or c.typed(c[0], "destination_type"),
    "ConvertLike": lambda c: c.op("CastLike", c[0], c[1]),
    "CumSum": _cumsum,
    "Divide": _divide,
    "Einsum": lambda c: c.op("Einsum", *c.inputs(), equation=c.take("equation")),
    "Elu": lambda c: c.op("Elu", c[0], alpha=float(c.take("alpha"))),
    "Floor": _to_whole("Floor"),
    "FloorMod": lambda c: c.floor_mod(*_operands(c), dtype=c.dtype),
    "Gelu": _gelu,
    "GroupNormalization": _group_norm,
    "HardSigmoid": lambda c: c.op("HardSigmoid", c[0], alpha=c.real(1), beta=c.real(2)),
    "HSigmoid": _plain("HardSigmoid", alpha=1 / 6),
    "IsFinite": lambda c: c.op("Not", c.op("Or", c.op("IsInf", c[0]), c.op("IsNaN", c[0]))),
    "IsInf": _is_inf,
    "LogSoftmax": _along_axis("LogSoftmax"),
    "LRN": _lrn,
    "MatMul": _matmul,
    "Mod": _plain("Mod", fmod=1),
    "Multiply": _multiply,
    "MVN": _mvn,
    "NormalizeL2": _normalize_l2,
    "NotEqual": lambda c: c.not_equal(*_operands(c)),
    "ReduceLogicalAnd": _logical("ReduceMin"),
    "ReduceLogicalOr": _logical("ReduceMax"),
    "Round": _round,
    "ScaledDotProductAttention": _attention,
    "Select": _plain("Where"),
    "Selu": lambda c: c.op("Selu", c[0], alpha=c.real(1), gamma=c.real(2)),
    "SquaredDifference": lambda c: c.square(c.op("Sub", *_operands(c))),
    "Swish": _swish,
    "TopK": _top_k,
}
