"""An op's results for given values: by its kernel in the table, or else on ONNX Runtime."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdiff.graph import UNSTATED, Array, Inline, Op, Unknown, dtypes
from mdiff.ops.call import AnyCall, Call
from mdiff.ops.infer import as_op
from mdiff.ops.kernels import Kernel
from mdiff.ops.lowering import CannotRun
from mdiff.ops.sessions import run_op
from mdiff.ops.signatures import has_ranks
from mdiff.ops.table import info

LARGEST_COUNT = 1 << 16  # in a setting, such as a window's size: ONNX Runtime may loop that often, unstoppably


def apply(op: Op, operands: Sequence[Any], captured: Sequence[str] = ()) -> list[Any]:
    """The results for `operands`, which go by the op's inputs and then by `captured`. Raises `CannotRun`."""
    kernel = info(op.kind).kernel
    if kernel and "guard" not in op.attrs and all(map(_is_real, operands)) and UNSTATED not in op.attrs.values():
        call = Call(op.kind, [None if values is None else Inline(values) for values in operands], op.attrs)
        return [_by_kernel(kernel, call, operands)]
    numbers = (n for value in op.attrs.values() for n in (value if isinstance(value, tuple) else (value,)))
    if any(isinstance(n, int) and abs(n) > LARGEST_COUNT for n in numbers):
        raise CannotRun(f"a setting of {op.kind} is above the limit of {LARGEST_COUNT:,}")
    no_groups = "Conv" in op.kind and op.attrs.get("group", 1) < 1
    if no_groups or ("Conv" in op.kind and any(isinstance(x, np.ndarray) and not x.size for x in operands[1:])):
        raise CannotRun(f"the filters of {op.kind} are empty")  # on which ONNX Runtime crashes, or never returns
    if not has_ranks(op.kind, [Inline(x) if isinstance(x, np.ndarray) else None for x in operands]):
        raise CannotRun(f"an operand of {op.kind} has the wrong rank")
    return run_op(op, operands, captured)


def evaluate(call: AnyCall, arrays: Sequence[Array | None]) -> list[Array]:
    """The call's results for these values of its operands. Half precision is computed in single. Raises `Unknown`."""
    kernel = info(call.kind).kernel
    narrow = (np.float16,) if kernel else (np.float16, np.float64)  # ONNX Runtime has few kernels for either
    given = [dtypes.held(a, "float32") if a is not None and a.dtype in narrow else a for a in arrays]
    results = [_by_kernel(kernel, call, given)] if kernel else apply(as_op(call), given)
    if not all(isinstance(result, np.ndarray) for result in results):
        raise Unknown
    return results


def compute(kind: str, *arrays: Array, **attrs: Any) -> Array:
    return evaluate(Call(kind, [Inline(array) for array in arrays], attrs), arrays)[0]


def _is_real(values: Any) -> bool:
    return values is None or (isinstance(values, np.ndarray) and values.dtype.kind in "biuf")


def _by_kernel(kernel: Kernel, call: AnyCall, arrays: Sequence[Array | None]) -> Array:
    try:
        with np.errstate(all="ignore"):
            return np.asarray(kernel(call, *arrays))
    except (Unknown, ArithmeticError, LookupError, TypeError, ValueError) as error:  # NumPy's words for a misfit
        raise CannotRun(f"the operands of {call.kind} do not fit: {error}".removesuffix(": ")) from error
