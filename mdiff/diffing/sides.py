"""The two models of a comparison by number: A is side 0, and B is side 1."""

from typing import Any

SIDES = (0, 1)
NAME = ("A", "B")
WHERE = ("in A", "in B")


def on_side(side: int, value: Any, other: Any = None) -> tuple[Any, Any]:
    """What A has and what B has."""
    return (other, value) if side else (value, other)
