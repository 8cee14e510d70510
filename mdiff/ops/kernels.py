"""NumPy kernels for the common ops. Per op they are many times quicker than a session of ONNX Runtime."""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np

from mdiff.graph import Array, Shape, Unknown, dtypes
from mdiff.ops import geometry
from mdiff.ops.call import AnyCall

_ERF_END, _ERF_DENSITY = 6, 256  # beyond 6 it is one; points per unit

Kernel = Callable[..., Any]  # takes the call and its operands


def plain(function: Callable[..., Any]) -> Kernel:
    return lambda _, *arrays: function(*arrays)


def chained(function: Callable[[Any, Any], Any]) -> Kernel:
    return lambda _, *arrays: reduce(function, arrays)


def reduction(function: Callable[..., Any]) -> Kernel:
    return lambda call, x, *_: function(x, geometry.reduced_axes(call), keepdims=bool(call.attrs["keepdims"])).astype(
        x.dtype
    )


def erf(x: Array) -> Array:
    """NumPy has none. This takes the nearest point of a table, and three terms of the series around it."""
    size = np.minimum(abs(x), _ERF_END, dtype=np.float64)
    index = np.rint(np.nan_to_num(size) * _ERF_DENSITY).astype(np.intp)
    near = index / _ERF_DENSITY
    d = size - near
    rest = 2 / math.sqrt(math.pi) * np.exp(-near * near) * d * (1 - near * d + (2 * near * near - 1) * d * d / 3)
    return np.asarray(np.copysign(_erf_table()[index] + rest, x), x.dtype)


@cache
def _erf_table() -> Array:
    return np.array([math.erf(point / _ERF_DENSITY) for point in range(_ERF_END * _ERF_DENSITY + 1)])


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def gelu(call: AnyCall, x: Array) -> Any:
    if call.attrs["approximate"] == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + erf(np.asarray(x / math.sqrt(2))))


def divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else np.sign(a) * np.sign(b) * (abs(a) // abs(b))


def cast(call: AnyCall, x: Array) -> Any:
    target = dtypes.BY_CODE[call.attrs["to"]]
    if target == "float8_e8m0fnu":  # it is rounded up, which no NumPy type does
        raise Unknown
    if target in dtypes.BITS and target not in dtypes.NATIVE:
        import ml_dtypes

        if target.startswith("float8") and call.attrs.get("saturate", 1):
            x = np.clip(x, -dtypes.FLOATS[target][2], dtypes.FLOATS[target][2])
        x = x.astype(getattr(ml_dtypes, target))
    return dtypes.held(x, target)


def sliced(call: AnyCall, x: Array, *_: Array) -> Any:
    for axis, kept in geometry.slices(call).items():
        x = x[
            (slice(None),) * axis
            + (slice(kept.start, kept.stop if kept.stop >= 0 else None, kept.step) if kept else slice(0),)
        ]
    return x


def softmax(call: AnyCall, x: Array) -> Any:
    largest = x.max(call.attrs["axis"], keepdims=True)
    powers = np.exp(x - largest)
    shares = powers / powers.sum(call.attrs["axis"], keepdims=True)
    return np.where(largest == -np.inf, 0, shares) if "masked_rows" in call.attrs else shares


def triangle(call: AnyCall, x: Array, diagonal: Array | None = None) -> Any:
    return (np.triu if call.attrs["upper"] else np.tril)(x, 0 if diagonal is None else diagonal.item())


def filled(call: AnyCall, shape: Array) -> Any:
    value = call.attrs["value"].array().reshape(()) if "value" in call.attrs else np.float32(0)
    return np.broadcast_to(value, shape.tolist())


def cumsum(call: AnyCall, x: Array, axis: Array) -> Any:
    at = axis.item()
    sums = np.flip(np.cumsum(np.flip(x, at), at), at) if call.attrs["reverse"] else np.cumsum(x, at)
    return (sums - x if call.attrs["exclusive"] else sums).astype(x.dtype)


def expand(_: AnyCall, x: Array, shape: Array) -> Any:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.tolist())))


def arange(_: AnyCall, start: Array, limit: Array, delta: Array) -> Any:
    return np.arange(start.item(), limit.item(), delta.item(), dtype=start.dtype)


def gather(call: AnyCall, x: Array, indices: Array) -> Any:
    """Not by `np.take`, which first copies a table that is transposed, or unaligned in its file."""
    before = (slice(None),) * range(x.ndim)[call.attrs["axis"]]
    return x[(*before, indices.astype(np.intp, casting="same_kind"))]


def reshaped(rule: Callable[[AnyCall], Shape]) -> Kernel:
    return lambda call, x, *_: x.reshape(rule(call))


def shape(call: AnyCall, x: Array) -> Any:
    return np.array(x.shape[call.attrs["start"] : call.attrs.get("end")], np.int64)


def transpose(call: AnyCall, x: Array) -> Any:
    return x.transpose(geometry.permutation(call))


def is_inf(call: AnyCall, x: Array) -> Any:
    return np.isinf(x) & np.where(x > 0, bool(call.attrs["detect_positive"]), bool(call.attrs["detect_negative"]))
