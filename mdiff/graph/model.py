"""Models, graphs and nodes, as every reader delivers them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from types import MappingProxyType
from typing import Any, NamedTuple

from mdiff.graph.lineage import Lineage
from mdiff.graph.shapes import Shape
from mdiff.graph.tensor import Array, Tensor

Dim = int | str | None  # a size, the name of a dynamic size, or unknown

NOTHING: Mapping[str, Any] = MappingProxyType({})


class Encoding(NamedTuple):
    """How a quantised tensor's codes map to numbers: real = (code - zero_point) * scale."""

    dtype: str
    scale: float
    zero_point: int


class Value(NamedTuple):
    """What is known about a tensor that flows between nodes."""

    dtype: str = ""
    shape: tuple[Dim, ...] | None = None
    encoding: Encoding | None = None


class Scaling(NamedTuple):
    """x * scale + bias."""

    scale: Array
    bias: Array

    def apply(self, values: Array) -> Array:
        scaled: Array = values * self.scale + self.bias
        return scaled

    def then(self, other: Scaling) -> Scaling:
        return Scaling(self.scale * other.scale, other.apply(self.bias))

    def inverse(self) -> Scaling:
        return Scaling(1 / self.scale, -self.bias / self.scale)


@dataclass(slots=True)
class Port:
    """An input or output, as the model's caller sees it."""

    name: str
    tensor: str  # what the graph's ops call it
    value: Value
    default_shape: Shape | None = None  # the file's own choice for a flexible shape
    channels: str = ""  # the colour space of an image: "RGB", "BGR"
    ranges: Sequence[tuple[int, int]] = ()  # of a flexible shape, per axis; an upper bound of -1 is none
    choices: Sequence[Shape] = ()  # the only shapes that it takes, where the file lists them
    scaling: Scaling | None = None  # what the file does to the caller's values, where that was taken out of the graph
    normalisation: Scaling | None = None  # what the file's metadata has a library do to an image's pixels beforehand

    @property
    def allowed(self) -> str:
        """The limits of a flexible shape, in words: "1..2048 × 3", "1 | 2 | 4"."""
        if self.choices:
            return " | ".join("×".join(map(str, shape)) for shape in sorted(self.choices))
        spans = [str(low) if low == high else f"{low}..{high if high >= 0 else ''}" for low, high in self.ranges]
        return " × ".join(spans)


class Source(NamedTuple):
    """A line of the program that made a node."""

    file: str
    line: int
    code: str

    def __str__(self) -> str:
        place = f"{PureWindowsPath(self.file).name}:{self.line}"  # it knows both separators
        return f"{place}: {self.code}" if self.code else place


class Backend(NamedTuple):
    """What runs a node, where the file assigns that."""

    name: str
    call: int = 0  # which of the model's delegate calls holds the node, from 1; 0 if no delegate took it
    is_sealed: bool = False  # the node is a whole call, whose inside was not read


PORTABLE = Backend("portable")


@dataclass(slots=True, eq=False)
class Op:
    """One operation in the vocabulary. An omitted input is the empty name."""

    kind: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attrs: Mapping[str, Any]

    @property
    def bodies(self) -> list[Graph]:
        is_plain = Graph not in map(type, self.attrs.values())  # most ops, and this is asked of each many times
        return [] if is_plain else [body for body in self.attrs.values() if isinstance(body, Graph)]

    @property
    def captured(self) -> tuple[str, ...]:
        """The outer tensors that its bodies read."""
        bodies = self.attrs and self.bodies
        return tuple(dict.fromkeys(name for body in bodies for name in body.captured())) if bodies else ()


@dataclass(slots=True, eq=False)
class Node:
    """A node as its file spells it, and the ops that it means. Stored constants are not nodes."""

    name: str
    op: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Mapping[str, Any]
    meaning: list[Op] = field(default_factory=list)
    scope: str = ""  # the module that it came from, as "layers.2/mlp/fc1", where the file tells
    defaults: Mapping[str, Any] | None = None  # attributes that the file leaves out, under the format's names
    stamps: Sequence[str] = ()  # the rewrite rules that made it, newest first
    reported: Mapping[str, str] | None = None  # a tool's own figures, such as MACs
    rounding: Mapping[str, Any] | None = None  # unusual settings that change how a kernel rounds, and not its meaning
    hints: Mapping[str, Any] | None = None  # settings that only some runtimes obey, in place of its meaning
    plain_name: str = ""  # its name, or else its output's, less what converters add
    source: Source | None = None  # where the file keeps a stack trace
    backend: Backend | None = None
    part: str = ""  # the file that it came from, in a model that was joined from several

    @property
    def bodies(self) -> dict[str, Graph]:
        return {key: body for op in self.meaning for key, body in op.attrs.items() if isinstance(body, Graph)}


@dataclass(slots=True, eq=False)
class Graph:
    """Nodes in an order in which they can run. A body may also use the tensors of the graphs around it."""

    name: str
    nodes: list[Node] = field(default_factory=list)
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    constants: dict[str, Tensor] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)  # only what the file states
    ordered: bool = True  # whether callers address inputs and outputs by position

    def walk(self) -> Iterator[Node]:
        """Every node, those inside bodies included."""
        for node in self.nodes:
            yield node
            for op in node.meaning:
                for body in op.bodies if op.attrs else ():
                    yield from body.walk()

    def with_bodies(self) -> list[Graph]:
        """This graph, and those inside it at any depth."""
        return [self, *(body for node in self.walk() for op in node.meaning if op.attrs for body in op.bodies)]

    def ops(self) -> list[Op]:
        """What its own nodes mean, in order."""
        return [op for node in self.nodes for op in node.meaning]

    def defined(self) -> set[str]:
        """Its inputs, its constants and the results of its own ops."""
        made = (name for op in self.ops() for name in op.outputs if name)
        return {*made, *self.constants, *(port.tensor for port in self.inputs)}

    def captured(self) -> list[str]:
        """The tensors that it takes from the graphs around it."""
        own, read = self.defined(), [name for op in self.ops() for name in (*op.inputs, *op.captured)]
        return [name for name in (*read, *(port.tensor for port in self.outputs)) if name and name not in own]


@dataclass(slots=True, eq=False)
class Model:
    path: str
    format: str  # the name of its reader: "onnx", "coreml"
    description: str  # "ONNX 17", "ML Program"
    graphs: dict[str, Graph]  # functions or signatures by name, the main one first
    metadata: dict[str, str] = field(default_factory=dict)  # what the model's author or runtime keeps in it
    obeyed: set[str] = field(default_factory=set)  # the keys of `metadata` that change what a caller gets
    provenance: dict[str, str] = field(default_factory=dict)  # tool versions and dates: shown, never a difference
    unread: list[str] = field(default_factory=list)  # sentences on what could not be read
    size: int = 0  # bytes on disk, weights included
    lineage: Lineage | None = None  # set for a report, which has no graphs
    label: str = ""  # the user's name for it
    source: bytes | None = None  # the serialised model, when it came from memory
    runnable: str | bytes | None = None  # the file or bytes, if ONNX Runtime can be given them as they are
    companions: list[str] = field(default_factory=list)  # files read with it that no `Stored` constant points at
    default_function: str = ""  # the graph that runs when the caller names none, where the file chooses one
    optional_inputs: dict[str, float] = field(default_factory=dict)  # each with the number that fills it when omitted
    function: str = ""  # the one graph of the file that the user named
    parts: dict[str, Model] = field(default_factory=dict)  # what it was joined from, by the name that its nodes use

    @property
    def address(self) -> str:
        """FILE, or FILE::NAME."""
        return f"{self.path}::{self.function}" if self.function else self.path

    @property
    def name(self) -> str:
        return self.label or self.address

    @property
    def main(self) -> Graph:
        return next(iter(self.graphs.values()))
