"""One side of a region as a program. It is made of the ops that the file gave, so no rule's mistake is repeated."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from mdiff.diffing.judge.claims import Output
from mdiff.diffing.judge.trial.loops import ends_soon
from mdiff.diffing.normalise.ranges import limits_of
from mdiff.diffing.normalise.steps import Edge, Operand, Step
from mdiff.graph import UNKNOWN_SHAPE, Graph, Inline, Node, Op, Port, Shape, Tensor, Unknown, Value, size_of
from mdiff.graph.builder import MADE_UP
from mdiff.graph.derived import Cached
from mdiff.graph.dtypes import CODES, FLOATS, NOT_REAL
from mdiff.graph.vocabulary import DEFAULTS
from mdiff.ops import kinds
from mdiff.ops.call import Call
from mdiff.ops.infer import infer
from mdiff.ops.layout import Layout, inverse
from mdiff.ops.table import is_opaque

_SIZED_BY_OPERANDS = kinds.RESHAPES | kinds.REDUCTIONS | {"Gather", "Slice", "Split", "TopK"}
LARGEST_SPELLED = 1 << 12  # values; two regions with equal constants of this size need only one trial


class Lowered(NamedTuple):
    graph: Graph
    edges: dict[str, Edge]  # by the name of each result that an op of the file computes
    computed: int  # values

    @property
    def is_pointwise(self) -> bool:
        """Whether each result follows from the input value in its own place, and in the same way everywhere."""
        constants = self.graph.constants
        for op in self.graph.ops():
            is_look_up = op.kind == "Gather" and op.inputs[0] in constants and len(constants[op.inputs[0]].shape) == 1
            if not (is_look_up or op.kind in kinds.ELEMENTWISE or op.kind == "Identity"):
                return False
            if any(constants[name].size != 1 for name in op.inputs[is_look_up:] if name in constants):
                return False
        return True

    @property
    def signature(self) -> Hashable:
        ops = tuple((op.kind, *op.inputs, repr(op.attrs), *op.bodies) for op in self.graph.ops())
        return ops, tuple(map(_spelled, self.graph.constants.values())), *(port.tensor for port in self.graph.outputs)


def lower(
    sources: Mapping[Output, str], ends: Sequence[Output], clips: Collection[float], may_read: Callable[[Tensor], bool]
) -> Lowered:
    """`sources` gives each input's type. Inputs and outputs are in their steps' own order and shape.

    A quantisation does not round here, and cuts its values off only where it stands in for one of the `clips`.
    Raises `Unknown` if the ops cannot be run.
    """
    writer = _Writer(clips, may_read)
    for (step, port), dtype in sources.items():
        writer.add_source(step.results[port], step.shapes[port], dtype)
    for step, port in ends:
        edge = step.results[port]
        name = writer.moved(writer.name(edge), edge.shape, inverse(edge.layout), step.shapes[port])
        writer.graph.outputs.append(Port(name, name, Value()))
    return Lowered(writer.graph, writer.edges, writer.computed)


class _Writer:
    def __init__(self, clips: Collection[float], may_read: Callable[[Tensor], bool]) -> None:
        self.graph, self.computed = Graph("trial"), 0
        self.edges: dict[str, Edge] = {}
        self._clips, self._may_read = clips, may_read
        self._names: dict[Operand, str] = {}
        self._results: dict[Call[Operand], Sequence[str]] = {}
        self._captured: set[str] = set()

    def add_source(self, edge: Edge, shape: Shape, dtype: str) -> None:
        name = f"{MADE_UP}source{len(self.graph.inputs)}"
        self.graph.inputs.append(Port(name, name, Value(dtype)))
        self._names[edge] = self.moved(name, shape, edge.layout, edge.shape)

    def name(self, wanted: Edge) -> str:
        pending = [wanted]
        while pending:
            edge = pending[-1]
            needs = edge.recipe[0].operands if edge.recipe else [edge.previous]
            if edge in self._names:
                pending.pop()
            elif missing := [each for each in needs if isinstance(each, Edge) and each not in self._names]:
                pending += missing
            else:
                self._names[edge] = self._compute(edge) if edge.recipe else self._hop(edge)
        return self._names[wanted]

    def moved(self, name: str, before: Shape, order: Layout, after: Shape) -> str:
        if UNKNOWN_SHAPE in (before, after):
            raise Unknown
        for dims, perm in order:
            name = self._op("Transpose", self._reshaped(name, dims), perm=perm)
        return self._reshaped(name, after) if order or before != after else name

    def _reshaped(self, name: str, shape: Shape) -> str:
        return self._op("Reshape", name, self._constant(Inline(np.array(shape, np.int64))), allowzero=1)

    def _hop(self, edge: Edge) -> str:
        if not (before := edge.previous):
            raise Unknown
        name = self.moved(self._names[before], before.shape, edge.move, edge.shape)
        if edge.dtype != before.dtype and not (edge.dtype in FLOATS and before.dtype in FLOATS):
            name = self._op("Cast", name, to=CODES["float32" if edge.dtype in FLOATS else edge.dtype])
        step = abs(edge.encoding.scale) if edge.encoding else 0
        for kind, end in zip(("Max", "Min"), limits_of(edge)):
            if (clip := min(self._clips, key=lambda clip: abs(clip - end), default=inf)) < inf and abs(
                clip - end
            ) <= step / 2:
                name = self._op(kind, name, self._constant(Inline(np.array(clip, np.float32))))
        return name

    def _compute(self, edge: Edge) -> str:
        assert edge.recipe
        call, port = edge.recipe
        if call not in self._results:
            if not _can_run(call):
                raise Unknown
            inputs = [self._names[o] if isinstance(o, Edge) else self._constant(o) if o else "" for o in call.operands]
            attrs = {key: value for key, value in call.attrs.items() if key != "guard"}
            captured = Op(call.kind, (), (), attrs).captured  # bodies read these by name, and they come last
            for name in reversed(captured):
                source = inputs.pop()
                if name not in self._captured:
                    self._captured.add(name)
                    self._add(Op("Identity", [source], [name], {}))
            self._results[call] = [f"{MADE_UP}t{len(self.graph.nodes)}.{i}" for i in range(len(call.shapes))]
            self._add(Op("Identity" if call.kind == "Output" else call.kind, inputs, self._results[call], attrs))
            self.computed += sum(map(size_of, call.shapes))
        self.edges[self._results[call][port]] = edge
        return self._results[call][port]

    def _constant(self, tensor: Tensor) -> str:
        if tensor not in self._names:
            if not self._may_read(tensor):
                raise Unknown
            self._names[tensor] = name = f"{MADE_UP}c{len(self.graph.constants)}"
            self.graph.constants[name] = Cached(tensor)
        return self._names[tensor]

    def _op(self, kind: str, *inputs: str, **attrs: Any) -> str:
        name = f"{MADE_UP}t{len(self.graph.nodes)}"
        self._add(Op(kind, inputs, [name], DEFAULTS.get(kind, {}) | attrs))
        return name

    def _add(self, op: Op) -> None:
        self.graph.nodes.append(Node("", op.kind, op.inputs, op.outputs, {}, [op]))


def clips_in(steps: Sequence[Step]) -> set[float]:
    curves = [step.attrs["curve"] for step in steps if step.kind == "Curve"]
    stated = {float(limit) for curve in curves if curve.name == "Clip" for limit in curve.settings.values()}
    return stated | {0.0 for curve in curves if curve.name == "Relu"}


def _can_run(call: Call[Operand]) -> bool:
    if call.kind == "Output":
        return True
    dtypes = (*call.dtypes, *(operand.dtype for operand in call.operands if operand))
    if is_opaque(call.kind) or call.kind in kinds.RANDOM or not NOT_REAL.isdisjoint(dtypes):
        return False
    if call.kind not in kinds.CONTROL | _SIZED_BY_OPERANDS and not _has_fixed_shape(call):
        return False  # a drawn size could ask for any amount of memory
    return call.kind != "Loop" or ends_soon(call)


def _has_fixed_shape(call: Call[Operand]) -> bool:
    again = Call(call.kind, call.operands, call.attrs, call.count)
    return infer(again) and UNKNOWN_SHAPE not in again.shapes and call.kind != "Range"


def _spelled(tensor: Tensor) -> Hashable:
    assert isinstance(tensor, Cached)
    return (tensor.storage, tensor.shape, tensor.array().tobytes()) if tensor.size <= LARGEST_SPELLED else tensor.source
