"""A converter's own account of what became of each tensor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Event:
    """One step of the converter's log, of whatever kind."""

    kind: str
    fields: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Operator:
    """An operator of the converted model."""

    index: int
    op: str
    counterparts: frozenset[str]  # in upper case

    def stands_for(self, source_op: str) -> bool:
        """Whether it is that op under another name, as against the last part of it."""
        return source_op.upper() in self.counterparts


@dataclass(frozen=True, slots=True)
class Record:
    """What became of one output of one source node. Names are spelled as in the report."""

    node: int
    op: str
    name: str
    output: str
    scope: str
    status: str  # the converter's own word
    target: str  # the tensor in the converted model; empty where the converter lost track of it
    operator: Operator | None  # what writes that tensor
    guessed: bool
    channels_last: bool
    chain: tuple[str, ...]  # its renames, replacements and fusions, as sentences


@dataclass(frozen=True, slots=True)
class Lineage:
    records: tuple[Record, ...]
    events: tuple[Event, ...]
    key: Callable[[str], str]  # equal for a tensor's name in the source model and the report's spelling of it
