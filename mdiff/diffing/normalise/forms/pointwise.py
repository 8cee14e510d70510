"""Normal forms of elementwise ops: an Affine where the other operand is a constant, a Curve where there is none."""

from collections.abc import Sequence
from typing import Any

from mdiff.diffing.normalise.curve import SQUARE, Curve, clip
from mdiff.diffing.normalise.emitter import Emitter, Traced
from mdiff.diffing.normalise.forms.decompositions import Form, ints
from mdiff.diffing.normalise.steps import Edge, Factor, Operand
from mdiff.graph import UNKNOWN_SHAPE, Tensor, Unknown
from mdiff.graph.dtypes import FLOATS, INTEGERS
from mdiff.numerics import lazy
from mdiff.ops import kinds
from mdiff.ops.call import as_setting

_MINUS = Factor(-1.0, 0.0, "float32")


def setting(call: Traced, index: int) -> Any:
    call.number(index)
    return as_setting(call.constant(index))


def _operands(call: Traced) -> tuple[Edge, Tensor]:
    a, b = call[0], call[1]
    if isinstance(a, Edge) and isinstance(b, Tensor):
        return a, b
    if isinstance(b, Edge) and isinstance(a, Tensor):
        return b, a
    raise Unknown


def _add(e: Emitter, call: Traced) -> Sequence[Operand]:
    if type(call[0]) is type(call[1]):
        return e.step(call, "Add", call.operands, {})
    x, term = _operands(call)
    return e.step(call, "Affine", (x, None, term), {})


def _subtract(e: Emitter, call: Traced) -> Sequence[Operand]:
    x, term = _operands(call)
    if x is call[0]:
        return e.step(call, "Affine", (x, None, lazy.fold("Neg", term)), {})
    return e.step(call, "Affine", (x, None, term), {}, factor=_MINUS)


def _multiply(e: Emitter, call: Traced) -> Sequence[Operand]:
    a, b = call[0], call[1]
    if isinstance(a, Edge) and isinstance(b, Edge):
        return _curve(e, call, SQUARE) if a.same_values(b) else e.step(call, "Mul", call.operands, {})
    return _scaled(e, call, *_operands(call))


def _scaled(e: Emitter, call: Traced, x: Edge, weight: Tensor) -> Sequence[Operand]:
    if weight.size == 1:
        return e.step(call, "Affine", (x, None, None), {}, factor=Factor.of(weight))
    if call.shapes[0] != x.shape and call.shapes[0] is not UNKNOWN_SHAPE and lazy.is_all(weight, 1):
        return [e.op("Expand", x, ints(call.shapes[0]))]
    return e.step(call, "Affine", (x, weight, None), {})


def _divide(e: Emitter, call: Traced) -> Sequence[Operand]:
    x, other = _operands(call)
    if other.dtype not in FLOATS:
        raise Unknown
    if x is call[0]:
        return _scaled(e, call, x, lazy.fold("Reciprocal", other))
    inverse = e.op("Reciprocal", x)
    return [inverse if other.size == 1 and lazy.is_all(other, 1) else e.op("Mul", inverse, other)]


def _curve(e: Emitter, call: Traced, curve: Curve, x: Operand | None = None) -> Sequence[Operand]:
    return e.step(call, "Curve", (x or call[0],), {"curve": curve})


def _unary(e: Emitter, call: Traced) -> Sequence[Operand]:
    return _curve(e, call, Curve(call.kind, tuple(sorted(call.attrs.items()))))


def _power(e: Emitter, call: Traced) -> Sequence[Operand]:
    exponent = setting(call, 1)
    if exponent == 1:
        return [e.hop(call[0], "Identity", call.shapes[0])]
    plain = {0.5: Curve("Sqrt", ()), -1: Curve("Reciprocal", ()), 2: SQUARE}
    return _curve(e, call, plain.get(float(exponent), Curve("Pow", (("exponent", exponent),))))


def _clipped(e: Emitter, call: Traced, x: Operand, bounds: dict[str, Any]) -> Sequence[Operand]:
    largest = FLOATS.get(x.dtype, FLOATS["float32"])[2]
    if x.dtype != "float16" or bounds != {"min": -largest, "max": largest}:  # that one is a guard against overflow
        bounds = {key: value for key, value in bounds.items() if (1 if key == "max" else -1) * float(value) < largest}
    return _curve(e, call, clip(bounds), x) if bounds else [e.op("Identity", x)]


def _clip(e: Emitter, call: Traced) -> Sequence[Operand]:
    return _clipped(e, call, call[0], {key: setting(call, i) for i, key in ((1, "min"), (2, "max")) if call.get(i)})


def _bounded(e: Emitter, call: Traced) -> Sequence[Operand]:
    x, _ = _operands(call)
    if len(call.operands) != 2 or (x.dtype in INTEGERS and abs(setting(call, x is call[0])) > 2**24):
        raise Unknown
    return _clipped(e, call, x, {"min" if call.kind == "Max" else "max": setting(call, x is call[0])})


_MIRRORED = {"Greater": "Less", "GreaterOrEqual": "LessOrEqual", "Less": "Greater", "LessOrEqual": "GreaterOrEqual"}


def _ordering(e: Emitter, call: Traced) -> Sequence[Operand]:
    """The constant goes on the right; between two tensors, only `Less` and `LessOrEqual` remain."""
    a, b = call[0], call[1]
    if isinstance(a, Tensor) or (isinstance(b, Edge) and call.kind.startswith("Greater")):
        return e.step(call, _MIRRORED[call.kind], (b, a), {})
    return e.step(call, call.kind, (a, b), {})


def _equal(e: Emitter, call: Traced) -> Sequence[Operand]:
    """Only NaN differs from itself."""
    a, b = call[0], call[1]
    if isinstance(a, Edge) and isinstance(b, Edge) and a.same_values(b) and a.dtype in FLOATS:
        return [e.op("Not", e.op("IsNaN", a))]
    raise Unknown


FORMS: dict[str, Form] = {
    **dict.fromkeys(kinds.UNARY, _unary),
    **dict.fromkeys(_MIRRORED, _ordering),
    "Add": _add,
    "Sub": _subtract,
    "Mul": _multiply,
    "Div": _divide,
    "Neg": lambda e, call: e.step(call, "Affine", (call[0], None, None), {}, factor=_MINUS),
    "Equal": _equal,
    "Pow": _power,
    "Clip": _clip,
    "Max": _bounded,
    "Min": _bounded,
    "PRelu": lambda e, call: _curve(e, call, Curve("LeakyRelu", (("alpha", setting(call, 1)),))),
    "Cast": lambda e, call: e.step(
        call, "Cast", call.operands, {"to": "integer" if call.dtypes[0] in INTEGERS else call.dtypes[0]}
    ),
}
