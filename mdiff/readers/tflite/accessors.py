"""LiteRT's schema, and plain values from the methods that flatbuffers generates for it."""

from collections.abc import Callable
from hashlib import sha256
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


def describe(data: bytes) -> str:
    """Bytes as something to show and compare: short text as it is, anything else by its digest."""
    words = data.rstrip(b"\0").decode(errors="replace")
    if len(words) <= 1000 and words.isprintable() and "\ufffd" not in words:
        return words
    return f"{len(data):,} bytes, SHA-256 {sha256(data).hexdigest()[:16]}"
