"""An op with its operands at hand, and the ways to read its settings."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, Generic, Protocol, TypeVar

from mdiff.graph import UNKNOWN_SHAPE, Array, Shape, Tensor, Unknown
from mdiff.ops.layout import Axes


class Conflict(Unknown):
    """The operands do not fit each other at these sizes."""


class Half(float):
    """A setting that was stored in half precision. Unlike `numpy.float16`, it does not equal what rounds to it."""


class Quantised(float):
    """A setting that was stored as a code with a scale."""

    error_bound: float


def as_setting(tensor: Tensor) -> float:
    """A constant of one value as a number that remembers how it was stored."""
    value = tensor.array().item()
    if tensor.storage == "float16":
        return Half(value)
    if tensor.storage == tensor.dtype or (bound := tensor.error_bound()) is None:
        return float(value)
    setting = Quantised(value)
    setting.error_bound = float(bound.item())
    return setting


class Typed(Protocol):
    dtype: str
    shape: Shape


T = TypeVar("T", bound=Typed, covariant=True)


class Call(Generic[T]):
    __slots__ = ("attrs", "count", "dtypes", "kind", "operands", "shapes")

    dtypes: Sequence[str]
    shapes: Sequence[Shape]

    def __init__(self, kind: str, operands: Sequence[T | None], attrs: Mapping[str, Any], count: int = 1) -> None:
        self.kind, self.operands, self.attrs, self.count = kind, operands, attrs, count

    def __getitem__(self, index: int) -> T:
        if index >= len(self.operands) or (operand := self.operands[index]) is None:
            raise Unknown
        return operand

    def get(self, index: int) -> T | None:
        return self.operands[index] if index < len(self.operands) else None

    def shape_of(self, index: int) -> Shape:
        return known(self[index].shape)

    def constant(self, index: int) -> Tensor:
        if not isinstance(operand := self[index], Tensor):
            raise Unknown
        return operand

    def array(self, index: int) -> Array:
        if (tensor := self.constant(index)).absent:
            raise Unknown
        return tensor.array()

    def number(self, index: int) -> Any:
        """An operand that must be a single constant value."""
        if self.constant(index).size != 1:
            raise Unknown
        return self.array(index).item()

    def ints(self, index: int) -> list[int]:
        """A list of numbers given as an operand; empty if it is omitted."""
        try:
            return [] if self.get(index) is None else [int(value) for value in self.array(index).reshape(-1).tolist()]
        except (OverflowError, ValueError):  # infinity, NaN or text
            raise Unknown from None

    def axis(self, default: int = 0) -> int:
        return self.axes([self.attrs.get("axis", default)])[0]

    def axes(self, listed: Sequence[int], extra: int = 0) -> Axes:
        """Axes of the first operand, counted from the front."""
        rank = len(self.shape_of(0)) + extra
        if any(not -rank <= axis < rank for axis in listed):
            raise Conflict
        return tuple(axis % rank for axis in listed)


def refitted(before: Shape, after: Shape) -> Shape:
    """Another shape for the same values."""
    if before != after and prod(before) != prod(after) and UNKNOWN_SHAPE not in (before, after):
        raise Conflict
    return after


def known(shape: Shape) -> Shape:
    if shape is UNKNOWN_SHAPE:
        raise Unknown
    return shape


AnyCall = Call[Typed]
