"""The names of a graph's tensors."""

from collections.abc import Mapping
from typing import TypeVar

from mdiff.errors import MdiffError

T = TypeVar("T")


class UniqueNames:
    """Hands out "name", "name#2" and so on."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        name = stem = stem or "tensor"
        while name in self._uses:
            self._uses[stem] += 1
            name = f"{stem}#{self._uses[stem]}"
        self._uses[name] = 1
        return name


def resolve(known: Mapping[str, T], name: str, reader: str) -> T:
    """What a name stands for. `reader` says who asks: "an output", "the layer 'fc'"."""
    if name not in known:
        raise MdiffError(f"{reader} reads {name!r}, which nothing before it defines")
    return known[name]


def updated(state: str) -> str:
    """A state is one more input, and under this name one more output."""
    return f"{state} (updated)"


def initial(state: str) -> str:
    """The output that shows what a state starts as. One that starts as zeros, as in Core ML, has none."""
    return f"{state} (initial)"
