"""One node as its translation sees it. A node that a translation does not account for in full stays untranslated."""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from mdiff.graph import Builder, Dim, Node, Op, Untranslatable
from mdiff.readers.kit.idioms import Idioms

Results = str | Sequence[str]  # what a translation returns: the tensors that are its node's outputs

# What reading raises when a file has operands, settings or offsets of the wrong kind, length or range.
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, struct.error)

REQUIRED: Any = object()


def as_list(results: Results) -> list[str]:
    return [results] if isinstance(results, str) else list(results)


def untranslatable(*_: object) -> NoReturn:
    """The translation of what the vocabulary cannot express."""
    raise Untranslatable


class Call(Idioms):
    """Hands out a node's attributes, and remembers which are unread. Each format adds its way to name operands."""

    def __init__(self, builder: Builder, attributes: Mapping[str, Any]) -> None:
        super().__init__(builder)
        self.attributes = attributes
        self.unread = set(attributes)

    def add_node(self, node: Node, translation: Callable[[Self], Results] | None, literal: Callable[[], Op]) -> None:
        """Append the node to its graph. It means what the translation emits, or else the literal op."""
        self.builder.add(node, lambda: self.run(translation, len(node.outputs)), literal)

    def run(self, translation: Callable[[Self], Results] | None, outputs: int) -> list[str]:
        """Emit what the node means, and return that many tensors. Raises `Untranslatable`."""
        if translation is None:
            raise Untranslatable
        try:
            with np.errstate(all="ignore"):  # a bound of 3e38 is infinite in half precision, as it is when it runs
                results = self.finish(as_list(translation(self)))
        except MALFORMED as error:
            raise Untranslatable from error  # a malformed node costs only itself
        if len(results) != outputs or any(map(self.matters, self.unread)):
            raise Untranslatable
        return results

    def finish(self, results: list[str]) -> list[str]:
        """What the format does after any op, such as applying a fused activation or quantising."""
        return results

    def matters(self, name: str) -> bool:
        """Whether a translation is wrong to leave this attribute unread."""
        return True

    def static(self, size: Dim) -> int:
        """A size that the translation needs to be fixed."""
        if not isinstance(size, int):
            raise Untranslatable
        return size

    def take(self, name: str, default: Any = REQUIRED) -> Any:
        """Read an attribute."""
        self.unread.discard(name)
        if (value := self.attributes.get(name, default)) is REQUIRED:
            raise Untranslatable
        return value

    def expect(self, **only: Any) -> None:
        """Read attributes that the translation can express at one value only, which is their default."""
        if any(self.take(name, value) != value for name, value in only.items()):
            raise Untranslatable

    def ignore(self, *names: str) -> None:
        """Pass over attributes that have no effect on results."""
        self.unread.difference_update(names)

    def some(self, *names: str) -> dict[str, Any]:
        """Read those of these attributes that the node has and that are still unread."""
        return {name: self.take(name) for name in names if name in self.unread}

    def rest(self) -> dict[str, Any]:
        """Read all remaining attributes."""
        return self.some(*self.attributes)
