"""The normal form of a graph.

A step is arithmetic, and remembers the nodes that it came from. What only rearranges or retypes a tensor is a hop on
the edge between two steps, and what does not depend on the input is a constant operand.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import isnan
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from mdiff.graph import (
    UNKNOWN_SHAPE,
    Absent,
    Decoded,
    Encoding,
    Graph,
    Inline,
    Node,
    Port,
    Shape,
    Tensor,
    Value,
    size_of,
)
from mdiff.graph.dtypes import FLOATS, INTEGERS, holder
from mdiff.ops.call import Call
from mdiff.ops.layout import IDENTITY, Axes, Layout, compose
from mdiff.ops.table import AxisUse, info, is_opaque

# These compute factor * f(x, weight) + bias, from the operands (x, weight, bias). None stands for one and for zero.
WEIGHTED = frozenset(("Affine", "Conv", "ConvTranspose", "Dense", "Embedding", "Norm"))


class Factor(NamedTuple):
    """A scalar that multiplies a step's result. NaN if its value is absent."""

    value: float
    error_bound: float  # relative
    dtype: str  # as it is stored, which for a real number may be as a code
    whole: bool = False

    @classmethod
    def of(cls, tensor: Tensor) -> Factor:
        if tensor.absent:
            return cls(float("nan"), 0, tensor.dtype)
        value, error_bound = float(tensor.array().item()), tensor.error_bound()
        relative, smallest, _ = FLOATS.get(tensor.storage, (0.0, 0.0, 0.0))
        error = abs(value) * relative + smallest / 2 if error_bound is None else float(error_bound.item())
        share = error / abs(value) if 0 < abs(value) < float("inf") else 0
        return cls(value, share, tensor.storage, tensor.dtype in INTEGERS)

    def tensor(self) -> Tensor:
        if isnan(self.value):
            return Absent("float32", (), "a scale is absent")
        if self.whole:
            return Inline(np.asarray(int(self.value)).astype(holder(self.dtype)))
        value = np.asarray(self.value, np.float32)
        return Decoded(
            "float32", (), lambda: value, error_bound=lambda: np.nan_to_num(abs(value), posinf=0) * self.error_bound
        )

    def times(self, other: Factor | None) -> Factor:
        if other is None:
            return self
        coarser = max(self, other, key=attrgetter("error_bound"))
        return coarser._replace(value=self.value * other.value, error_bound=self.error_bound + other.error_bound)


class RunTimeEncoding(Encoding):
    """Stands in for an encoding that is only chosen at run time. Its numbers must cancel, whatever they are."""


class RunTimeScale(Inline):
    """The scale of such an encoding, or its reciprocal."""

    measured: Edge | None = None  # the tensor whose range gives it


class Edge:
    """A tensor that depends on the input: a step's result, after some hops."""

    __slots__ = (
        *("step", "port", "layout", "shape", "dtype", "coded"),
        *("name", "recipe", "previous", "node", "hop", "move", "encoding"),
    )

    def __init__(self, step: Step, port: int, order: Layout, shape: Shape, dtype: str) -> None:
        self.step, self.port = step, port
        self.layout = order  # of all hops together
        self.shape, self.dtype = shape, dtype
        self.coded: Encoding | None = None  # set between a quantisation and its undoing
        self.name = ""  # in the graph, if it has one there
        self.recipe: tuple[Call[Operand], int] | None = None  # how to compute it, unless it is a mere hop
        # The last hop:
        self.previous: Edge | None = None
        self.node: Node | None = None
        self.hop = ""
        self.move = IDENTITY
        self.encoding: Encoding | None = None
        step.edges.append(self)

    @property
    def size(self) -> int:
        return size_of(self.shape)

    @property
    def stated_encoding(self) -> Encoding | None:
        return None if isinstance(self.coded, RunTimeEncoding) else self.coded

    @property
    def is_quantised_at_run_time(self) -> bool:
        return any(hop.encoding and not hop.encoding.scale for hop in self.hops())

    @property
    def direct(self) -> bool:
        """Whether it shows the step's result in the step's own order and shape."""
        return not self.layout and self.shape == self.step.shapes[self.port]

    def hops(self) -> list[Edge]:
        """From the step to here."""
        found, edge = [], self
        while edge.previous:
            if edge.hop:
                found.append(edge)
            edge = edge.previous
        return found[::-1]

    def moved(self, move: Layout, shape: Shape, dtype: str = "") -> Edge:
        edge = Edge(
            self.step, self.port, compose(self.layout, move) if move else self.layout, shape, dtype or self.dtype
        )
        edge.previous, edge.move, edge.coded = self, move, self.coded
        return edge

    def same_values(self, other: Edge) -> bool:
        return (self.step, self.port, self.layout, self.shape) == (other.step, other.port, other.layout, other.shape)


Operand = Edge | Tensor


class Step:
    __slots__ = (
        *("kind", "operands", "inputs", "attrs", "axes", "factor", "literal", "shapes", "dtype"),
        *("nodes", "edges", "results", "users", "order", "depth", "alive", "in_loop"),
    )

    def __init__(self, kind: str, attrs: Mapping[str, Any], shapes: Sequence[Shape], dtype: str, order: int) -> None:
        self.kind, self.attrs, self.shapes, self.dtype, self.order = kind, attrs, shapes, dtype, order
        self.operands: Sequence[Operand | None] = ()
        self.inputs: list[Edge] = []  # the operands that are edges
        self.axes: Axes = ()  # those that it works along, apart from `attrs` because a layout changes them
        self.factor: Factor | None = None
        self.literal = False  # its settings are as the op gave them, not in a normal form
        self.nodes: list[Node] = []
        self.edges: list[Edge] = []  # all that start here
        self.results: list[Edge] = []  # per output, the first edge that holds its final values
        self.users: dict[Step, None] = {}
        self.depth = 0
        self.alive = True
        self.in_loop = False  # it runs many times, so no one step outside a loop can stand for it

    @property
    def shape(self) -> Shape:
        return self.shapes[0] if self.shapes else UNKNOWN_SHAPE

    @property
    def only_scales(self) -> bool:
        """Whether it multiplies by one number and does nothing else."""
        return self.kind == "Affine" and self.factor is not None and not any(self.operands[1:])

    @property
    def name(self) -> str:
        """Its kind, or for a Curve the function's name. That is empty if it has none."""
        return str(self.attrs["curve"].name) if self.kind == "Curve" else self.kind

    @property
    def is_elementwise(self) -> bool:
        return info(self.kind).axes is AxisUse.ELEMENTWISE

    def constant(self, index: int) -> Tensor | None:
        operand = self.operands[index] if index < len(self.operands) else None
        return operand if isinstance(operand, Tensor) else None

    def connect(self, operands: Sequence[Operand | None]) -> None:
        for edge in self.inputs:
            edge.step.users.pop(self, None)
        self.operands = operands
        self.inputs = [operand for operand in operands if type(operand) is Edge]
        for edge in self.inputs:
            edge.step.users[self] = None

    def swallow(self, *parts: Step) -> None:
        """Take over the nodes of steps whose work this one now does."""
        for part in parts:
            self.nodes = part.nodes + self.nodes
            part.connect(())
            part.alive = False

    def redirect(self, target: Edge) -> None:
        """Let all that reads this step's result read `target`, which holds the same values."""
        for edge in self.edges:
            edge.step, edge.port = target.step, target.port
            if target.layout:
                edge.layout = compose(target.layout, edge.layout)
        self.edges[0].previous = target
        target.step.edges += self.edges
        target.step.users |= self.users

    def become_hop(self) -> None:
        """For a step that turns out to pass its input on unchanged."""
        self.results[0].node, self.results[0].hop = self.nodes[0], "Identity"
        self.redirect(self.inputs[0])
        self.connect(())
        self.alive = False

    def __repr__(self) -> str:
        return f"{self.kind}{self.shape}<{' '.join(node.name or node.op for node in self.nodes[-2:])}>"


class Net:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.steps: list[Step] = []  # producers first
        self.inputs: list[Step] = []  # one for each of the graph's ports
        self.outputs: list[Step] = []
        self.nodes: list[Node] = []  # those of bodies before the node that holds them
        self.within: dict[Node, tuple[str, ...]] = {}
        self.hops: dict[Node, list[Edge]] = {}
        self.repeats: dict[Node, Node] = {}  # nodes that compute again what an earlier one has
        self.retypes = False  # whether any hop casts or quantises
        self.values: dict[str, Operand] = {}
        self.constants: dict[str, Tensor] = {}
        self.conflicts: list[Node] = []  # nodes whose operands do not fit at the traced sizes

    @property
    def ports(self) -> dict[Step, Port]:
        """By the step that stands for each."""
        return dict(zip((*self.inputs, *self.outputs), (*self.graph.inputs, *self.graph.outputs)))

    def value(self, name: str) -> Value:
        stated, found = self.graph.values.get(name, Value()), self.values.get(name)
        if found is None:
            return stated
        shape = stated.shape if found.shape is UNKNOWN_SHAPE else found.shape
        encoding = stated.encoding or (found.stated_encoding if isinstance(found, Edge) else None)
        return Value(stated.dtype or (encoding.dtype if encoding else found.dtype), shape, encoding)

    def seal(self) -> None:
        """Drop the steps that rules have swallowed, and number the rest."""
        self.steps = sorted((step for step in self.steps if step.alive), key=attrgetter("order"))
        for order, step in enumerate(self.steps):
            step.order = order
            step.in_loop = bool(self.within and step.nodes) and (
                step.kind == "Carried" or any(body.endswith("/body") for body in self.within.get(step.nodes[0], ()))
            )
            step.depth = max([edge.step.depth + 1 for edge in step.inputs], default=0)

    def unused(self) -> set[Step]:
        """Steps that no output depends on. An op that we cannot translate may act on state, so it counts as used."""
        found: set[Step] = set()
        for step in reversed(self.steps):
            if step.kind != "Output" and not is_opaque(step.kind) and found.issuperset(step.users):
                found.add(step)
        return found


def private(root: Step, *parts: Step) -> bool:
    """Whether the parts serve nothing but each other and the root."""
    inside = {root, *parts}
    return all(inside.issuperset(part.users) for part in parts)


def producers(step: Step) -> Iterator[Step]:
    return (edge.step for edge in step.inputs)
