"""What the translations of every format spell alike."""

from collections.abc import Sequence
from math import pi
from typing import Any

import numpy as np

from mdiff.graph import Builder, Inline, dtypes

END = 2**63 - 1  # as the end of a `Slice`, the rest of the axis


class Idioms:
    """Its methods emit ops, and take and return the names of tensors."""

    def __init__(self, builder: Builder) -> None:
        self.builder, self.op, self.ops = builder, builder.op, builder.ops

    def of_type(self, values: Any, dtype: str) -> str:
        """A constant, also of a type that NumPy lacks."""
        return self.builder.constant(Inline(np.asarray(values, dtypes.holder(dtype)), dtype))

    def length(self, x: str, axis: int) -> str:
        """The size of an axis at run time, as a scalar."""
        return self.op("Gather", self.op("Shape", x), self.builder.ints(axis))

    def count_to(self, end: str, start: str = "") -> str:
        return self.op("Range", start or self.builder.ints(0), end, self.builder.ints(1))

    # Moving values

    def cast(self, x: str, dtype: str) -> str:
        return self.op("Cast", x, to=dtypes.CODES[dtype])

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        return self.op("Reshape", x, self.builder.ints(shape))

    def squeeze(self, x: str, *axes: int) -> str:
        return self.op("Squeeze", x, self.builder.ints(axes)) if axes else x

    def unsqueeze(self, x: str, *axes: int) -> str:
        return self.op("Unsqueeze", x, self.builder.ints(axes)) if axes else x

    def stack(self, parts: Sequence[str], axis: int) -> str:
        return self.op("Concat", *(self.unsqueeze(x, axis) for x in parts), axis=axis)

    def transpose(self, x: str, *perm: int) -> str:
        return self.op("Transpose", x, perm=perm)

    def permute(self, x: str, order: Sequence[int]) -> str:
        """A transpose, if it moves anything."""
        return x if list(order) == sorted(order) else self.transpose(x, *order)

    def unpermute(self, x: str, order: Sequence[int]) -> str:
        return self.permute(x, np.argsort(order).tolist())

    def swap_last_axes(self, x: str, rank: int) -> str:
        *batch, rows, columns = range(rank)
        return self.transpose(x, *batch, columns, rows)

    def channels_first(self, x: str, rank: int) -> str:
        return self.transpose(x, 0, rank - 1, *range(1, rank - 1))

    def channels_last(self, x: str, rank: int) -> str:
        return self.transpose(x, 0, *range(2, rank), 1)

    def slice(self, x: str, *cuts: tuple[int, ...]) -> str:
        """Each cut is an axis, a start and an end, and perhaps a step."""
        if not cuts:
            return x
        axes, starts, ends, *steps = map(self.builder.ints, zip(*cuts))
        return self.op("Slice", x, starts, ends, axes, *steps)

    def flip(self, x: str, *axes: int) -> str:
        return self.slice(x, *((axis, -1, -END, -1) for axis in axes))

    # Arithmetic

    def add(self, x: str, optional: str) -> str:
        return self.op("Add", x, optional) if optional else x

    def rsqrt(self, x: str, **attrs: Any) -> str:
        return self.op("Reciprocal", self.op("Sqrt", x, **attrs))

    def silu(self, x: str, scaled: str = "") -> str:
        """x * sigmoid(x), or the sigmoid of a multiple of x."""
        return self.op("Mul", x, self.op("Sigmoid", scaled or x))

    def not_equal(self, x: str, y: str) -> str:
        return self.op("Not", self.op("Equal", x, y))

    def atan2(self, y: str, x: str, *, dtype: str) -> str:
        zero = self.of_type(0, dtype)
        half_turn = self.op("Where", self.op("Less", y, zero), self.of_type(-pi, dtype), self.of_type(pi, dtype))
        angle = self.op("Atan", self.op("Div", y, x))
        angle = self.op("Where", self.op("Less", x, zero), self.op("Add", angle, half_turn), angle)
        return self.op("Where", self.op("And", self.op("Equal", x, zero), self.op("Equal", y, zero)), zero, angle)

    def square(self, x: str) -> str:
        return self.op("Mul", x, x)

    def floor_div(self, x: str, y: str, *, dtype: str) -> str:
        if dtype in dtypes.INTEGERS:  # `Div` rounds integers towards zero
            return self.op("Div", self.op("Sub", x, self.op("Mod", x, y)), y)
        return self.op("Floor", self.op("Div", x, y))

    def floor_mod(self, x: str, y: str, *, dtype: str) -> str:
        if dtype in dtypes.INTEGERS:
            return self.op("Mod", x, y)
        return self.op("Sub", x, self.op("Mul", self.floor_div(x, y, dtype=dtype), y))
