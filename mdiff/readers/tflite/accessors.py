"""Plain values from the methods that flatbuffers generates."""

from collections.abc import Callable
from typing import Any


def enum_names(enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(enum).items() if not name.startswith("_")}


def tables(get: Callable[[int], Any], count: int) -> list[Any]:
    return [get(index) for index in range(count)]


def text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")


def numbers(vector: Any) -> tuple[Any, ...]:
    """A generated method gives 0 for a vector that is left out."""
    return () if isinstance(vector, int) else tuple(vector.tolist())
