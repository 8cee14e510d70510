"""Short hashes that stand for values too long to print."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import numpy as np

from mdiff.diffing.result import Impact, Row
from mdiff.graph import Graph, Node, Tensor

_CHUNK = 1 << 22  # values at a time, so that a transposed view is never copied whole


def digest(lines: Iterable[str], length: int = 16) -> str:
    return sha256("\n".join(lines).encode(errors="backslashreplace")).hexdigest()[:length]


def tensor_digest(tensor: Tensor) -> str:
    """Reads all of the values."""
    hashed = sha256(f"{tensor.dtype}{list(tensor.shape)}".encode())
    if not tensor.absent:
        values = np.atleast_1d(tensor.array())
        step = max(1, _CHUNK * len(values) // max(1, values.size))
        for start in range(0, len(values), step):
            part = values[start : start + step]
            hashed.update(repr(part.tolist()).encode() if part.dtype.hasobject else part.tobytes())
    return hashed.hexdigest()


def row_digest(row: Row) -> str:
    """What an alarm's list of changes leaves open: the values of differing weights, and a lone step's settings."""
    if row.impact < Impact.UNKNOWN:
        return ""
    explained = bool(row.a and row.b and row.changes) and row.impact != Impact.UNKNOWN
    if explained:
        fields = [change.field for change in row.changes if change.impact >= Impact.UNKNOWN]
        pairs = [pair for pair in row.weights if any(field.startswith(pair.name) for field in fields)]
        return digest(_spell([pair.a, pair.b]) for pair in pairs)
    sides = zip((row.a, row.b), row.frames)
    nodes = (
        _spell([_settings(node), [frame.constants.get(name) for name in node.inputs]])
        for side, frame in sides
        for node in side
    )
    return digest([*nodes, *(_spell([pair.a, pair.b]) for pair in row.weights)])


def _settings(node: Node) -> list[Any]:
    return [node.op, sorted(node.attributes.items())]


def _spell(value: Any) -> str:
    match value:
        case Tensor():
            return tensor_digest(value)
        case Graph():
            return _spell([[_settings(node) for node in value.nodes], list(value.constants.values())])
        case np.ndarray():
            return _spell(value.tolist())
        case list() | tuple():
            return f"[{','.join(map(_spell, value))}]"
    return str(value)
