"""The call of a format that numbers a node's operands, and the translations that such formats share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from mdiff.graph import Dim, Shape, Untranslatable
from mdiff.readers.kit.call import Call


class PositionalCall(Call, ABC):
    count: int  # of operands

    @abstractmethod
    def __getitem__(self, position: int) -> str:
        """An operand, as real numbers."""

    @abstractmethod
    def stated_shape(self, position: int) -> tuple[Dim, ...] | None: ...

    @property
    @abstractmethod
    def dtype(self) -> str:
        """The type that the op computes in."""

    def has(self, position: int) -> bool:
        return position < self.count

    def inputs(self, start: int = 0) -> list[str]:
        return [self[position] for position in range(start, self.count)]

    def optional(self, position: int) -> str:
        """An operand, or the empty name if it is left out."""
        return self[position] if self.has(position) else ""

    def shape(self, position: int) -> tuple[Dim, ...]:
        if (shape := self.stated_shape(position)) is None:
            raise Untranslatable
        return shape

    def rank(self, position: int = 0) -> int:
        return len(self.shape(position))

    def size(self, position: int, axis: int) -> int:
        return self.static(self.shape(position)[axis])

    def sizes(self, position: int) -> Shape:
        return tuple(map(self.static, self.shape(position)))

    def ints(self, values: Any) -> str:
        return self.builder.ints(values)

    def number(self, value: Any, dtype: str = "") -> str:
        """A constant, by default of the type that the op computes in."""
        return self.of_type(value, dtype or self.dtype)


C = TypeVar("C", bound=PositionalCall)


def renamed(kind: str, **attrs: Any) -> Callable[[PositionalCall], str]:
    """An op that the vocabulary has under another name."""
    return lambda c: c.op(kind, *c.inputs(), **attrs)


def on_channels_last(step: Callable[[C, str], str], *, rank: int = 4, operand: int = 0) -> Callable[[C], str]:
    """An op on an image that has its channels last. `step` gets the image with them first, as the vocabulary has it."""
    return lambda c: c.channels_last(step(c, c.channels_first(c[operand], rank)), rank)
