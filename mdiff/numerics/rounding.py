"""Three ways to treat the rounding that a model's storage types imply.

`Rounded` does as the model does. `Exact` does not round, which leaves only the error that is already in the weights.
`Perturbed` is exact too, but moves each number by as much as its storage may have moved it, to show what that can do.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdiff.graph import Array, Tensor, dtypes
from mdiff.numerics.error_model import error_bound_of, finite, rounding
from mdiff.numerics.program import NARROW, Instruction
from mdiff.numerics.quantised import code_range
from mdiff.ops.call import Half

_SMALLEST = np.float32(dtypes.FLOATS["float32"][1])
_SINGLE_STEP = np.float32(2.0**-22)  # a few roundings in single precision


class Exact:
    """Narrow floats are held in single precision, and so are codes."""

    moves_constants = False
    is_watched = False  # for overflow, infinity and NaN
    notes_clipping = False

    def at(self, step: Instruction) -> "Exact":
        """What rounds this instruction's results."""
        return self

    def result(self, name: str, values: Any) -> Any:
        """What the readers of a computed tensor get."""
        return values

    def constant(self, tensor: Tensor) -> Array:
        return dtypes.widened(tensor.array())

    def settings(self, attrs: Mapping[str, Any]) -> Mapping[str, Any]:
        return attrs

    def store(self, values: Array, dtype: str) -> Array:
        """Floats, as they are kept in a tensor of this type."""
        return values

    def quantise(self, codes: Array, dtype: str, zero: Array | None = None) -> Array:
        return np.clip(codes, *code_range(dtype))

    def codes(self, stored: Array) -> Array:
        """Codes that are about to be dequantised, as floats."""
        return stored.astype(np.float32, copy=False)


class Rounded(Exact):
    is_watched = True

    def __init__(self, notes_clipping: bool = False) -> None:
        self.notes_clipping = notes_clipping

    def store(self, values: Array, dtype: str) -> Array:
        if dtype not in NARROW:
            return values
        if dtype == "float16":
            return dtypes.in_half(values)
        import ml_dtypes

        return values.astype(getattr(ml_dtypes, dtype, dtype)).astype(np.float32)

    def quantise(self, codes: Array, dtype: str, zero: Array | None = None) -> Array:
        if dtype in dtypes.FLOATS:
            return self.store(super().quantise(codes, dtype), dtype)
        shift = 0 if zero is None else zero
        whole = np.asarray(np.rint(codes - shift))  # ties go to even before the shift
        whole += shift
        return np.clip(whole, *code_range(dtype), out=whole).astype(dtypes.holder(dtype))


class Unclipped(Exact):
    def quantise(self, codes: Array, dtype: str, zero: Array | None = None) -> Array:
        return unclipped(codes, dtype, zero)


class Perturbed(Exact):
    moves_constants = True

    def __init__(self, seed: int, arithmetic: bool = True) -> None:
        """Without `arithmetic`, computed values stay as they are: that is quicker, and explains less."""
        self._random, self._arithmetic = np.random.default_rng(seed), arithmetic

    def constant(self, tensor: Tensor) -> Array:
        values = super().constant(tensor)
        if values.dtype.kind != "f" or is_round(values):
            return values
        if tensor.storage in ("float32", "float64") and tensor.error_bound() is None:
            return values  # that is within the noise of what is computed from it
        return self._move(values, np.minimum(error_bound_of(tensor), finite(abs(values)).max(initial=0)))

    def settings(self, attrs: Mapping[str, Any]) -> Mapping[str, Any]:
        moved = {
            name: float(self._move(np.asarray(value, np.float32), rounding(np.asarray(value), "float16")))
            for name, value in attrs.items()
            if isinstance(value, np.float16 | Half)
        }
        return {**attrs, **moved, **({"guard": 0.0} if "guard" in attrs else {})}

    def store(self, values: Array, dtype: str) -> Array:
        """A result with few digits, such as a sum of whole numbers, was not rounded."""
        if not self._arithmetic:
            return values
        single = values.astype(np.float32, copy=False)
        reach = abs(single) * _SINGLE_STEP + _SMALLEST
        reach *= single.view(np.uint32).astype(np.uint8) != 0
        return self._move(values, reach)

    def quantise(self, codes: Array, dtype: str, zero: Array | None = None) -> Array:
        """Beside a zero point, single precision has few digits left for a small value."""
        whole = unclipped(codes, dtype, zero)
        return (
            self._move(whole, np.minimum(abs(codes), code_range(dtype)[1]) * _SINGLE_STEP)
            if self._arithmetic
            else whole
        )

    def codes(self, stored: Array) -> Array:
        if stored.dtype.kind == "f":
            return super().codes(stored)
        moved = np.asarray(np.add(stored, self._bits(stored), dtype=np.float32))
        moved -= 0.5
        return moved

    def _move(self, values: Array, reach: Any) -> Array:
        moved = np.asarray((self._bits(values) * 2 - 1) * reach + values, values.dtype)
        return moved if np.isfinite(reach).all() else np.where(np.isfinite(values), moved, values)

    def _bits(self, like: Array) -> Array:
        bits = np.unpackbits(np.frombuffer(self._random.bytes(like.size // 8 + 1), np.uint8), count=like.size)
        is_transposed = like.flags.fnc  # as many weights are; to mix two orders in memory is several times slower
        return bits.view(np.int8).reshape(like.shape, order="F" if is_transposed else "C")


def unclipped(codes: Array, dtype: str, zero: Array | None) -> Array:
    """What a range cuts off is lost to precision, so it is put back; but a range from zero stands for a ReLU."""
    ends = code_range(dtype)
    if zero is None or ((ends[0] < zero) & (zero < ends[1])).all():
        return codes
    kept = np.clip(codes, *ends)
    return np.where((kept == zero) & (abs(codes - kept) > 0.5), kept, codes)  # any less would round to zero too


def is_round(values: Array) -> bool:
    """Exponents, sizes and masks are meant exactly, and would not survive being moved."""
    return all(bool(((part % 0.25 == 0) & (abs(part) <= 1024)).all()) for part in (values.flat[:64], values))
