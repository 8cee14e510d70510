"""Finds the translation of an op."""

from functools import lru_cache

from mdiff.readers.onnx.call import Translation
from mdiff.readers.onnx.opsets import STANDARD, upgrade_for


@lru_cache(maxsize=1024)
def translation_for(domain: str, op: str, opset: int) -> tuple[str, Translation | None]:
    """The op's kind as it stands, and its translation. It has none if it needs none, or if none is known."""
    kind = op if not domain and op in STANDARD else f"{domain or 'ai.onnx'}.{op}"
    return kind, None if domain else upgrade_for(op, opset)
