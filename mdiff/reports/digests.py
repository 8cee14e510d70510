"""Short hashes that stand for values too long to print."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import numpy as np

from mdiff.graph import UNKNOWN_SHAPE, Graph, Node, Tensor
from mdiff.graph.slabs import in_order
from mdiff.graph.strides import in_rows
from mdiff.results.diff import Change, Impact, Row, WeightPair


def digest(lines: Iterable[str], length: int = 16) -> str:
    return sha256("\n".join(lines).encode(errors="backslashreplace")).hexdigest()[:length]


def tensor_digest(tensor: Tensor) -> str:
    """Reads all of the values."""
    hashed = sha256(f"{tensor.dtype}{[-1] if tensor.shape is UNKNOWN_SHAPE else list(tensor.shape)}".encode())
    for part in in_order(tensor):
        if (values := np.atleast_1d(part.values())).size:
            hashed.update(repr(values.tolist()).encode() if values.dtype.hasobject else in_rows(values).ravel().data)
    return hashed.hexdigest()


def row_digest(row: Row) -> str:
    """What the changes of an alarm or a hazard leave open, such as the values of a weight that differs.

    Weights that agree stay out of it where that is safe, so that an accepted epsilon survives retraining.
    """
    if row.impact < Impact.UNKNOWN and not row.hazards:
        return ""
    notable = [change for change in row.changes if change.impact >= Impact.UNKNOWN or change.hazard]
    facts: list[Any] = [_settings(node) for node in (*row.a, *row.b)]
    if row.a and row.b and notable and all(_is_specific(change, row) for change in notable):
        facts += [(pair.a, pair.b) for pair in row.weights if any(_concerns(change, pair) for change in notable)]
    else:
        sides = zip((row.a, row.b), row.frames)
        facts += [frame.constants.get(name) for nodes, frame in sides for node in nodes for name in node.inputs]
        facts += [(pair.a, pair.b) for pair in row.weights]
    return digest(map(_spell, facts))


def _concerns(change: Change, pair: WeightPair) -> bool:
    return change.field.startswith(pair.name)


def _is_specific(change: Change, row: Row) -> bool:
    """Whether it names one of the row's weights, or states a setting's value on both sides."""
    return any(_concerns(change, pair) for pair in row.weights) or states_values(change)


def states_values(change: Change) -> bool:
    """Whether its two values tell all that differs."""
    states_both = change.a is not None and change.b is not None and change.a != change.b
    return states_both and change.impact != Impact.UNKNOWN and change.field not in ("op", "step", "order")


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
