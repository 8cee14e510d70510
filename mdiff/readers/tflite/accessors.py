"""LiteRT's schema, and plain values from the methods that flatbuffers generates for it."""

from collections.abc import Callable
from typing import Any

from mdiff.graph.schemas import schema

litert = schema("ai_edge_litert", "schema_py_generated")  # importing the package would load the whole runtime


def enum_names(enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(enum).items() if not name.startswith("_")}


DTYPES = {code: name.lower() for code, name in enum_names(litert.TensorType).items()}


def tables(get: Callable[[int], Any], count: int) -> list[Any]:
    return [get(index) for index in range(count)]


def member(name: str, union: Any) -> Any:
    """The table that a union holds, unpacked into an object with one attribute for each field."""
    return getattr(litert, f"{name}T").InitFromBuf(union.Bytes, union.Pos)


def text(string: bytes | None) -> str:
    """Bytes that are not UTF-8 stay distinct, as escapes."""
    return (string or b"").decode(errors="backslashreplace")


def numbers(vector: Any) -> tuple[Any, ...]:
    """A vector that is left out comes as 0 from a method, and as None from an unpacked table."""
    return () if vector is None or isinstance(vector, int) else tuple(vector.tolist())
