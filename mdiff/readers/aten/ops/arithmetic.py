"""Elementwise arithmetic, comparisons and logic."""

import math
from collections.abc import Callable

from mdiff.graph import Untranslatable
from mdiff.graph.dtypes import FLOATS
from mdiff.readers.aten.call import Call, Operand, Table

_ON_BOOL = {"Add": "Or", "Mul": "And", "Max": "Or", "Min": "And"}
_ON_BOOL |= {f"Bitwise{kind}": kind for kind in ("And", "Or", "Xor", "Not")}

_UNARY = "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Neg Reciprocal Sin Sinh Sqrt Tan Tanh"
COMPARISONS = {"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less"}


def plain(kind: str) -> Callable[..., str]:
    return lambda c, *operands: c.apply(_ON_BOOL.get(kind, kind) if c.dtype == "bool" else kind, *operands)


def comparison(kind: str) -> Callable[..., str]:
    def translate(c: Call, x: Operand, y: Operand) -> str:
        operands = c.common(x, y)
        if kind != "Equal" and c.value(operands[0]).dtype == "bool":
            operands = [c.to(operand, "int32") for operand in operands]
        return c.result(c.op(kind, *operands), "bool")

    return translate


def not_equal(c: Call, x: Operand, y: Operand) -> str:
    return c.result(c.not_equal(*c.common(x, y)), "bool")


def _logical(kind: str) -> Callable[..., str]:
    return lambda c, *operands: c.result(c.op(kind, *(c.to(x, "bool") for x in operands)), "bool")


def rounding(kind: str) -> Callable[..., str]:
    return lambda c, x: c.op(kind, x) if c.value(x).dtype in FLOATS else x


def _add(c: Call, x: Operand, y: Operand, alpha: Operand) -> str:
    return plain("Add")(c, x, y if alpha == 1 else plain("Mul")(c, y, alpha))


def _subtract(c: Call, x: Operand, y: Operand, alpha: Operand) -> str:
    return c.apply("Sub", x, c.scaled(y, alpha))


def _scaling(kind: str) -> Callable[..., str]:
    """PyTorch applies a number to half precision in single, so the number need not fit the tensor's type."""

    def translate(c: Call, x: Operand, y: Operand) -> str:
        if c.dtype == "float16" and not isinstance(y, str) and y and not 2**-14 <= abs(y) <= FLOATS["float16"][2]:
            return c.cast(c.op(kind, c.to(x, "float32"), c.to(y, "float32")), c.dtype)
        return plain(kind)(c, x, y)

    return translate


def _truncate(c: Call, x: str) -> str:
    return c.op("Mul", c.op("Sign", x), c.op("Floor", c.op("Abs", x))) if c.dtype in FLOATS else x


def divide(c: Call, x: Operand, y: Operand, rounding_mode: str | None = "floor") -> str:
    if rounding_mode == "floor":
        return c.floor_div(c.to(x), c.to(y), dtype=c.dtype)
    if rounding_mode not in (None, "trunc"):
        raise Untranslatable
    quotient = c.apply("Div", x, y)
    return _truncate(c, quotient) if rounding_mode else quotient


def remainder(c: Call, x: Operand, y: Operand) -> str:
    return c.floor_mod(c.to(x), c.to(y), dtype=c.dtype)


def shift_left(c: Call, x: Operand, bits: Operand) -> str:
    return c.apply("Mul", x, c.apply("Pow", 2, bits))


def shift_right(c: Call, x: Operand, bits: Operand) -> str:
    return divide(c, x, c.apply("Pow", 2, bits))


def where(c: Call, condition: str, x: Operand, y: Operand) -> str:
    condition = c.to(condition, "bool")
    if c.dtype == "bool":  # ONNX Runtime has no such Where
        return c.op("Or", c.apply("And", condition, x), c.apply("And", c.op("Not", condition), y))
    return c.op("Where", condition, c.to(x), c.to(y))


def clamp(c: Call, x: str, low: Operand | None, high: Operand | None) -> str:
    if not any(isinstance(bound, str) for bound in (low, high)) and c.dtype != "bool":
        return c.op("Clip", c.to(x), *("" if bound is None else c.to(bound) for bound in (low, high)))
    raised = x if low is None else plain("Max")(c, x, low)
    return raised if high is None else plain("Min")(c, raised, high)


def atan2(c: Call, y: str, x: str) -> str:
    return c.atan2(c.to(y), c.to(x), dtype=c.dtype)


def _test(kind: str, **attrs: int) -> Callable[..., str]:
    return lambda c, x: c.op(kind, x if c.value(x).dtype in FLOATS else c.to(x, "float32"), **attrs)


def _nan_to_num(c: Call, x: str, nan: float | None, high: float | None, low: float | None) -> str:
    if c.dtype not in FLOATS:
        return x
    largest = FLOATS[c.dtype][2]
    y = where(c, c.op("IsNaN", x), nan or 0, x)
    y = where(c, c.op("IsInf", x, detect_negative=0), largest if high is None else high, y)
    return where(c, c.op("IsInf", x, detect_positive=0), -largest if low is None else low, y)


def _logit(c: Call, x: str, eps: float | None) -> str:
    if eps is not None and eps >= 0:
        x = where(c, c.apply("Less", x, eps), eps, c.apply("Min", x, 1 - eps))
    return c.op("Log", c.apply("Div", x, c.apply("Sub", 1, x)))


def _round_to(c: Call, x: str, decimals: int) -> str:
    return c.apply("Div", c.op("Round", c.scaled(x, 10.0**decimals)), 10.0**decimals)


OPS: Table = {
    **{f"{kind.lower()}(self)": plain(kind) for kind in _UNARY.split()},
    **{f"{kind.lower()}(self)": rounding(kind) for kind in ("Ceil", "Floor", "Round")},
    **{f"{name}.Tensor|Scalar(self, other)": comparison(kind) for name, kind in COMPARISONS.items()},
    **{f"logical_{kind.lower()}(self, other)": _logical(kind) for kind in ("And", "Or", "Xor")},
    "add.Tensor|Scalar(self, other, alpha=1)": _add,
    "addcdiv(self, tensor1, tensor2, value=1)": lambda c, x, a, b, k: _add(c, x, c.apply("Div", a, b), k),
    "addcmul(self, tensor1, tensor2, value=1)": lambda c, x, a, b, k: _add(c, x, c.apply("Mul", a, b), k),
    "atan2 arctan2(self, other)": atan2,
    "bitwise_and.Tensor|Scalar __and__.Tensor|Scalar(self, other)": plain("BitwiseAnd"),
    "bitwise_left_shift.Tensor|Tensor_Scalar __lshift__.Tensor|Scalar(self, other)": shift_left,
    "bitwise_not(self)": plain("BitwiseNot"),
    "bitwise_or.Tensor|Scalar __or__.Tensor|Scalar(self, other)": plain("BitwiseOr"),
    "bitwise_right_shift.Tensor|Tensor_Scalar __rshift__.Tensor|Scalar(self, other)": shift_right,
    "bitwise_xor.Tensor|Scalar __xor__.Tensor|Scalar(self, other)": plain("BitwiseXor"),
    "clamp.|Tensor clip.|Tensor(self, min=None, max=None)": clamp,
    "clamp_max.|Tensor(self, max)": lambda c, x, high: clamp(c, x, None, high),
    "clamp_min.|Tensor(self, min)": lambda c, x, low: clamp(c, x, low, None),
    "div.Tensor|Scalar divide.Tensor|Scalar true_divide.Tensor|Scalar(self, other)": _scaling("Div"),
    "div.Tensor_mode|Scalar_mode(self, other, rounding_mode)": divide,
    "erfc(self)": lambda c, x: c.apply("Sub", 1, c.apply("Erf", x)),
    "exp2(self)": lambda c, x: c.apply("Pow", 2, x),
    "expm1(self)": lambda c, x: c.apply("Sub", c.apply("Exp", x), 1),
    "floor_divide.|Scalar(self, other)": divide,
    "fmod.Tensor|Scalar(self, other)": lambda c, x, y: c.apply("Mod", x, y, fmod=1),
    "frac(self)": lambda c, x: c.op("Sub", x, _truncate(c, x)),
    "isfinite(self)": lambda c, x: c.op("Not", c.op("Or", _test("IsInf")(c, x), _test("IsNaN")(c, x))),
    "isinf(self)": _test("IsInf"),
    "isnan(self)": _test("IsNaN"),
    "isneginf(self)": _test("IsInf", detect_positive=0),
    "isposinf(self)": _test("IsInf", detect_negative=0),
    "lerp.Tensor|Scalar(self, end, weight)": lambda c, x, end, weight: _add(c, x, c.apply("Sub", end, x), weight),
    "log10(self)": lambda c, x: c.apply("Div", c.apply("Log", x), math.log(10)),
    "log1p(self)": lambda c, x: c.op("Log", c.apply("Add", x, 1)),
    "log2(self)": lambda c, x: c.apply("Div", c.apply("Log", x), math.log(2)),
    "logical_not(self)": _logical("Not"),
    "logit(self, eps=None)": _logit,
    "masked_fill.Tensor|Scalar(self, mask, value)": lambda c, x, mask, value: where(c, mask, value, x),
    "maximum max.other(self, other)": plain("Max"),
    "minimum min.other(self, other)": plain("Min"),
    "mul.Tensor|Scalar multiply.Tensor|Scalar(self, other)": _scaling("Mul"),
    "nan_to_num(self, nan=None, posinf=None, neginf=None)": _nan_to_num,
    "ne.Tensor|Scalar(self, other)": not_equal,
    "pow.Tensor_Tensor|Tensor_Scalar|Scalar(self, exponent)": plain("Pow"),
    "remainder.Tensor|Scalar|Scalar_Tensor(self, other)": remainder,
    "round.decimals(self, decimals)": _round_to,
    "rsqrt(self)": lambda c, x: c.rsqrt(c.to(x)),
    "rsub.Tensor|Scalar(self, other, alpha=1)": lambda c, x, y, alpha: _subtract(c, y, x, alpha),
    "sign sgn(self)": lambda c, x: x if c.dtype == "bool" else c.op("Sign", x),
    "square(self)": lambda c, x: c.square(c.to(x)),
    "sub.Tensor|Scalar(self, other, alpha=1)": _subtract,
    "trunc(self)": _truncate,
    "where.self|ScalarSelf|ScalarOther|Scalar(condition, self, other)": where,
}
