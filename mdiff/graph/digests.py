"""Short hashes that stand for tensors and nodes, whatever they are called."""

from collections.abc import Callable, Container, Iterable
from hashlib import sha256
from typing import Any

import numpy as np

from mdiff.graph import UNKNOWN_SHAPE, Graph, Node, Tensor
from mdiff.graph.slabs import in_order
from mdiff.graph.strides import in_rows


def digest(lines: Iterable[str], length: int = 16) -> str:
    return sha256("\n".join(lines).encode(errors="backslashreplace")).hexdigest()[:length]


def tensor_digest(tensor: Tensor) -> str:
    """Reads all of the values."""
    hashed = sha256(f"{tensor.dtype}{[-1] if tensor.shape is UNKNOWN_SHAPE else list(tensor.shape)}".encode())
    for part in in_order(tensor):
        if (values := np.atleast_1d(part.values())).size:
            hashed.update(repr(values.tolist()).encode() if values.dtype.hasobject else in_rows(values).ravel().data)
    return hashed.hexdigest()


def digest_of(*facts: Any) -> str:
    return digest(map(spell, facts))


def nodes_digest(nodes: Iterable[Node], outside: Callable[[str], object], commutative: Container[str] = ()) -> str:
    """Their settings and how they feed each other. Producers come first; `outside` tells what else they read."""
    made: dict[str, str] = {}
    found = []
    for node in nodes:
        read = [name and (made.get(name) or spell(outside(name))) for name in node.inputs]
        commutes = len(node.meaning) == 1 and node.meaning[0].kind in commutative
        found.append(digest_of(settings(node), sorted(read) if commutes else read))
        made |= {name: f"{found[-1]}:{port}" for port, name in enumerate(node.outputs)}
    return digest(sorted(found))


def settings(node: Node) -> list[Any]:
    return [node.op, sorted(node.attributes.items())]


def spell(value: Any) -> str:
    match value:
        case _ if value is UNKNOWN_SHAPE:
            return "?"
        case Tensor():
            return tensor_digest(value)
        case Graph():
            return nodes_digest(value.nodes, value.constants.get)
        case np.ndarray():
            return spell(value.tolist())
        case list() | tuple():
            return f"[{','.join(map(spell, value))}]"
    return str(value)
