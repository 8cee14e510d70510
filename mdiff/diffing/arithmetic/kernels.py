"""Ops on arrays. The common ones are NumPy one-liners; ONNX Runtime runs the rest."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from mdiff.diffing.arithmetic import geometry
from mdiff.diffing.arithmetic.call import Call, Unknown
from mdiff.diffing.arithmetic.shapes import AnyCall, as_op
from mdiff.graph import Array, Inline, dtypes

LARGEST_COUNT = (
    1 << 16
)  # in a setting, such as a window's size: ONNX Runtime may loop that often, and cannot be stopped


def evaluate(call: AnyCall, arrays: Sequence[Array | None]) -> list[Array]:
    """The call's results for these values of its operands. Half precision is computed in single."""
    given = [array.astype(np.float32) if array is not None and array.dtype == np.float16 else array for array in arrays]
    if kernel := _KERNELS.get(call.kind):
        try:
            with np.errstate(all="ignore"):
                return [np.asarray(kernel(call, *given))]
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise Unknown from error
    numbers = (n for value in call.attrs.values() for n in (value if isinstance(value, tuple) else (value,)))
    if any(isinstance(n, int) and abs(n) > LARGEST_COUNT for n in numbers):
        raise Unknown
    from mdiff.graph.runtime import CannotRun, run_op

    try:
        return run_op(
            as_op(call), [a.astype(np.float32) if a is not None and a.dtype == np.float64 else a for a in given]
        )
    except CannotRun as error:
        raise Unknown from error


def compute(kind: str, *arrays: Array, **attrs: Any) -> Array:
    return evaluate(Call(kind, [Inline(array) for array in arrays], attrs), arrays)[0]


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *arrays: function(*arrays)


def _chained(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda _, *arrays: reduce(function, arrays)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, x, *_: function(x, geometry.reduced_axes(call), keepdims=bool(call.attrs["keepdims"])).astype(
        x.dtype
    )


def _erf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _gelu(call: AnyCall, x: Array) -> Any:
    if call.attrs["approximate"] == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + _erf(np.asarray(x / math.sqrt(2))))


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else np.sign(a) * np.sign(b) * (abs(a) // abs(b))


def _cast(call: AnyCall, x: Array) -> Any:
    target = dtypes.BY_CODE[call.attrs["to"]]
    if target == "float8_e8m0fnu":  # it is rounded up, which no NumPy type does
        raise Unknown
    if target in dtypes.BITS and target not in dtypes.NATIVE:
        import ml_dtypes

        if target.startswith("float8") and call.attrs.get("saturate", 1):
            x = np.clip(x, -dtypes.FLOATS[target][2], dtypes.FLOATS[target][2])
        x = x.astype(getattr(ml_dtypes, target))
    return x.astype(dtypes.holder(target))


def _slice(call: AnyCall, x: Array, *_: Array) -> Any:
    for axis, kept in geometry.slices(call).items():
        x = x[
            (slice(None),) * axis
            + (slice(kept.start, kept.stop if kept.stop >= 0 else None, kept.step) if kept else slice(0),)
        ]
    return x


def _softmax(call: AnyCall, x: Array) -> Any:
    powers = np.exp(x - x.max(call.attrs["axis"], keepdims=True))
    return powers / powers.sum(call.attrs["axis"], keepdims=True)


def _triangle(call: AnyCall, x: Array, diagonal: Array | None = None) -> Any:
    return (np.triu if call.attrs["upper"] else np.tril)(x, 0 if diagonal is None else diagonal.item())


def _filled(call: AnyCall, shape: Array) -> Any:
    value = call.attrs["value"].array().reshape(()) if "value" in call.attrs else np.float32(0)
    return np.broadcast_to(value, shape.tolist())


def _running_sum(x: Array, axis: int, exclusive: int, reverse: int) -> Any:
    sums = np.flip(np.cumsum(np.flip(x, axis), axis), axis) if reverse else np.cumsum(x, axis)
    return (sums - x if exclusive else sums).astype(x.dtype)


_UFUNCS: dict[str, Callable[..., Any]] = {
    **{"Abs": np.abs, "Ceil": np.ceil, "Cos": np.cos, "Exp": np.exp, "Floor": np.floor, "Log": np.log},
    **{"Neg": np.negative, "Reciprocal": np.reciprocal, "Round": np.round, "Sign": np.sign, "Sin": np.sin},
    **{"Sqrt": np.sqrt, "Tanh": np.tanh, "Atan": np.arctan, "Erf": _erf, "Sigmoid": _sigmoid},
    **{"Sub": np.subtract, "Div": _divide, "MatMul": np.matmul, "Where": np.where},
    **{"Equal": np.equal, "Greater": np.greater, "GreaterOrEqual": np.greater_equal, "IsNaN": np.isnan},
    **{"Less": np.less, "LessOrEqual": np.less_equal},
    **{"And": np.logical_and, "Not": np.logical_not, "Or": np.logical_or, "Xor": np.logical_xor},
    "Pow": lambda x, power: np.power(x, power).astype(x.dtype),
    "Relu": lambda x: np.maximum(x, 0),
    "PRelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "Clip": lambda x, low=None, high=None: np.clip(x, low, high),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.tolist()))),
    "Tile": np.tile,
    "Range": lambda start, limit, delta: np.arange(start.item(), limit.item(), delta.item(), dtype=start.dtype),
    "Dequantize": lambda codes, scale, zero: np.subtract(codes, zero, dtype=np.float32) * scale,
}

_WITH_SETTINGS: dict[str, Any] = {
    "Cast": _cast,
    "Concat": lambda call, *arrays: np.concatenate(arrays, call.attrs["axis"]),
    "ConstantOfShape": _filled,
    "CumSum": lambda call, x, axis: _running_sum(x, axis.item(), call.attrs["exclusive"], call.attrs["reverse"]),
    "Elu": lambda call, x: np.where(x < 0, call.attrs["alpha"] * np.expm1(x), x),
    "Gather": lambda call, x, indices: np.take(x, indices, call.attrs["axis"]),
    "Gelu": _gelu,
    "HardSigmoid": lambda call, x: np.clip(x * call.attrs["alpha"] + call.attrs["beta"], 0, 1),
    "LeakyRelu": lambda call, x: np.where(x < 0, x * call.attrs["alpha"], x),
    "Mod": lambda call, a, b: np.fmod(a, b) if call.attrs["fmod"] else np.mod(a, b),
    "Slice": _slice,
    "Softmax": _softmax,
    "ThresholdedRelu": lambda call, x: np.where(x > call.attrs["alpha"], x, 0),
    "Trilu": _triangle,
}

_KERNELS: dict[str, Callable[..., Any]] = {
    **_WITH_SETTINGS,
    **{kind: _plain(function) for kind, function in _UFUNCS.items()},
    **{"Add": _chained(np.add), "Mul": _chained(np.multiply), "Max": _chained(np.maximum), "Min": _chained(np.minimum)},
    **{"ReduceMean": _reduction(np.mean), "ReduceSum": _reduction(np.sum), "ReduceProd": _reduction(np.prod)},
    **{"ReduceMax": _reduction(np.max), "ReduceMin": _reduction(np.min)},
}
