"""The options of custom ops, which are free-form bytes and by convention a FlexBuffers map."""

from hashlib import sha256
from typing import Any

from flatbuffers import flexbuffers

from mdiff.readers.tflite.tensors import Buffers


def describe(data: bytes) -> str:
    """Bytes as something to show and compare: short text as it is, anything else by its digest."""
    words = data.rstrip(b"\0").decode(errors="replace")
    if len(words) <= 1000 and words.isprintable() and "\ufffd" not in words:
        return words
    return f"{len(data):,} bytes, SHA-256 {sha256(data).hexdigest()[:16]}"


def custom_options(operator: Any, buffers: Buffers) -> dict[str, Any]:
    if operator.LargeCustomOptionsOffset() > 1:
        data = buffers.between(operator.LargeCustomOptionsOffset(), operator.LargeCustomOptionsSize())
    else:
        data = operator.CustomOptionsAsNumpy().tobytes() if operator.CustomOptionsLength() else b""
    if not data:
        return {}
    return _flat_map(data) or {"custom_options": describe(data)}


def _flat_map(data: bytes) -> dict[str, Any] | None:
    """The entries of a map of numbers, strings and vectors of numbers. Nested offsets could form a cycle."""
    try:
        entries = flexbuffers.GetRoot(data).AsMap
        if len(entries) > len(data):
            return None
        options = {}
        for key, value in zip(entries.Keys, entries.Values):
            items = list(value.AsVector) if value.IsVector else [value]
            if any(item.IsVector or item.IsMap or item.IsBlob or item.IsNull for item in items):
                return None
            plain = [item.Value for item in items]
            options[key.AsKey] = (
                tuple(plain) if value.IsVector else tuple(plain[0]) if isinstance(plain[0], list) else plain[0]
            )
    except Exception:  # the library has no error of its own for bytes that are something else
        return None
    return options
