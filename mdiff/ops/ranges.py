"""Value ranges, and the rules that carry them through an op. A range may be too wide, but never too narrow."""

from collections.abc import Callable, Sequence
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array, Encoding, size_of
from mdiff.graph.dtypes import BITS, FLOATS, INTEGERS, integer_range
from mdiff.ops.call import AnyCall
from mdiff.ops.kernels import Kernel

_FAR = 1e150  # stands in for infinity, so that zero times it is zero


class Range(NamedTuple):
    low: float = -inf
    high: float = inf

    @classmethod
    def of_dtype(cls, dtype: str) -> "Range":
        """Types of 32 bits and more count as unbounded: no ordinary value is near their ends."""
        if dtype == "bool":
            return UNIT
        return cls(*integer_range(dtype)) if dtype in INTEGERS and BITS[dtype] < 32 else ANY

    @classmethod
    def of_codes(cls, dtype: str) -> "Range":
        return cls(*integer_range(dtype)) if dtype in INTEGERS else cls(-FLOATS[dtype][2], FLOATS[dtype][2])

    @classmethod
    def of_encoding(cls, encoding: Encoding) -> "Range":
        return cls(*sorted((code - encoding.zero_point) * encoding.scale for code in cls.of_codes(encoding.dtype)))

    @classmethod
    def of_values(cls, values: Array) -> "Range":
        values = values[values == values].astype(float)
        return cls(float(values.min()), float(values.max())) if values.size else ANY

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def bounded(self) -> bool:
        return isfinite(self.width)

    def within(self, other: "Range", margin: float = 0) -> bool:
        return self.low >= other.low - margin and self.high <= other.high + margin

    def clipped(self, limits: "Range") -> "Range":
        return Range(min(max(self.low, limits.low), limits.high), min(max(self.high, limits.low), limits.high))


ANY, UNIT, NOT_NEGATIVE = Range(), Range(0, 1), Range(0, inf)

Operands = Callable[[int], Range]  # by position; a rule asks only for those that it needs
RangeRule = Callable[[AnyCall, Operands, Kernel | None], Range]


def hull(ranges: Sequence[Range]) -> Range:
    return Range(min(each.low for each in ranges), max(each.high for each in ranges))


def fixed(low: float, high: float) -> RangeRule:
    return lambda *_: Range(low, high)


def monotone(*turning_points: float) -> RangeRule:
    """For an op that only rises or falls with each operand, between zero and these points."""

    def rule(call: AnyCall, operands: Operands, kernel: Kernel | None) -> Range:
        assert kernel
        given = [position for position, operand in enumerate(call.operands) if operand is not None]
        if len(given) > 3:
            return ANY
        grid = dict(zip(given, np.ix_(*(_corners(operands(position), turning_points) for position in given))))
        with np.errstate(all="ignore"):
            low, high = Range.of_values(np.asarray(kernel(call, *map(grid.get, range(len(call.operands))))))
        return Range(low if low > -(_FAR**0.25) else -inf, high if high < _FAR**0.25 else inf)

    return rule


def _corners(values: Range, turning_points: Sequence[float]) -> list[float]:
    inner = (point for point in (0.0, *turning_points) if values.low < point < values.high)
    return [float(max(values.low, -_FAR)), float(min(values.high, _FAR)), *inner]


def product(call: AnyCall, operands: Operands, kernel: Kernel | None) -> Range:
    found = monotone()(call, operands, kernel)
    return found.clipped(NOT_NEGATIVE) if call[0] is call.get(1) else found


def quotient(call: AnyCall, operands: Operands, kernel: Kernel | None) -> Range:
    """For `Div` and `Reciprocal`. Whole numbers are rounded towards zero."""
    divisor = operands(len(call.operands) - 1)
    if divisor.low <= 0 <= divisor.high:
        return ANY
    found = monotone()(call, operands, kernel)
    return found if call[0].dtype in FLOATS else Range(*map(float, np.trunc(found)))


def logarithm(_: AnyCall, operands: Operands, __: Kernel | None) -> Range:
    return Range(*(float(np.log(end)) if end > 0 else -inf for end in operands(0)))


def remainder(call: AnyCall, operands: Operands, _: Kernel | None) -> Range:
    dividend, divisor = operands(0), operands(1)
    most = max(map(abs, divisor)) - (call[0].dtype in INTEGERS)
    if min(dividend.low, divisor.low) >= 0:
        return Range(0, min(most, dividend.high))
    return Range(0 if (dividend if call.attrs["fmod"] else divisor).low >= 0 else -most, most)


def shifted(call: AnyCall, operands: Operands, _: Kernel | None) -> Range:
    """For `BitShift`, whose operands are unsigned. It multiplies by a power of two."""
    sign = 1 if call.attrs["direction"] == "LEFT" else -1
    factors = [2.0 ** (sign * places) for places in operands(1).clipped(Range(0, 64))]
    low, high = operands(0) if operands(0).low >= 0 else NOT_NEGATIVE  # a negative number has wrapped around
    return Range(*map(float, np.floor([low * min(factors), high * max(factors)])))


def bitwise(call: AnyCall, operands: Operands, _: Kernel | None) -> Range:
    """`BitwiseAnd` keeps only bits that each operand has, and the others set none above their highest."""
    highs = [values.high for values in map(operands, (0, 1)) if values.low >= 0]
    if call.kind == "BitwiseAnd":
        return Range(0, min(highs)) if highs else ANY
    return Range(0, float(2 ** np.ceil(np.log2(max(highs) + 1.0)) - 1)) if len(highs) == 2 else ANY


def cast(call: AnyCall, operands: Operands, _: Kernel | None) -> Range:
    if call.dtypes[0] == "bool":
        return UNIT
    return Range(*map(float, np.trunc(operands(0)))) if call.dtypes[0] in INTEGERS else operands(0)


def first(_: AnyCall, operands: Operands, __: Kernel | None) -> Range:
    """For an op that picks from its first operand, or takes a mean of it."""
    return operands(0)


def first_or_zero(_: AnyCall, operands: Operands, __: Kernel | None) -> Range:
    return hull([operands(0), Range(0, 0)])


def any_operand(call: AnyCall, operands: Operands, _: Kernel | None) -> Range:
    return hull([operands(position) for position in range(len(call.operands))])


def either_branch(_: AnyCall, operands: Operands, __: Kernel | None) -> Range:
    return hull([operands(1), operands(2)])


def padded(call: AnyCall, operands: Operands, _: Kernel | None) -> Range:
    return hull([operands(0), operands(2) if call.get(2) else Range(0, 0)])


def total(call: AnyCall, operands: Operands, _: Kernel | None) -> Range:
    """For sums, whole or running."""
    terms = size_of(call[0].shape) // max(size_of(call.shapes[0]), 1) if call.kind == "ReduceSum" else inf
    low, high = operands(0)
    return Range(low * (terms or inf) if low < 0 else 0, high * (terms or inf) if high > 0 else 0)


def position(call: AnyCall, _: Operands, __: Kernel | None) -> Range:
    """For an index along the op's axis."""
    return Range(0, call.shape_of(0)[call.axis()] - 1)
