"""A converter's own account of what became of each tensor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Event:
    """One rename, replacement or fusion."""

    kind: str
    fields: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Record:
    """What became of one output of one source node."""

    node: int
    op: str
    name: str
    output: str
    target: str
    target_node: int | None
    target_op: str | None
    status: str
    chain: tuple[str, ...]
    events: tuple[Event, ...]


@dataclass(frozen=True, slots=True)
class Lineage:
    records: tuple[Record, ...]
    events: tuple[Event, ...]
