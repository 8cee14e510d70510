"""What the tables of forms build a net with."""

from collections.abc import Mapping, Sequence
from typing import Any

from mdiff.diffing.normalise.steps import Edge, Factor, Net, Operand, Step
from mdiff.graph import Graph, Node, Shape, Tensor, Unknown
from mdiff.graph.vocabulary import DEFAULTS
from mdiff.numerics import lazy
from mdiff.ops import kinds
from mdiff.ops.call import Call, refitted
from mdiff.ops.layout import IDENTITY, Axes, Layout
from mdiff.ops.table import is_opaque

Traced = Call[Operand]

LARGEST_REPEATED = {"int32": 4096, "int64": 4096}  # exporters store a list of positions once for each use
MOST_STAGES = 8  # of a layout that will not merge; a further transpose is a step


class Emitter:
    def __init__(self, graph: Graph, other_kinds: frozenset[str]) -> None:
        self.net = Net(graph)
        self.other_kinds = other_kinds  # a few ops are opened only if the other model lacks them
        self.node: Node | None = None
        self.raw_inputs = frozenset[str]()  # types of inputs that stand for their codes, not for real values
        self.run_time_encodings = 0
        self._seen: dict[tuple[Any, ...], Step] = {}

    def op(self, kind: str, *operands: Operand | None, **attrs: Any) -> Operand:
        return self.emit(Call(kind, operands, DEFAULTS.get(kind, {}) | attrs))[0]

    def emit(self, call: Traced) -> Sequence[Operand]:
        raise NotImplementedError

    def reshape(self, operand: Operand, shape: Shape) -> Operand:
        return operand if operand.shape == shape else self.hop(operand, "Reshape", shape)

    def hop(self, operand: Operand, kind: str, shape: Shape, move: Layout = IDENTITY, dtype: str = "") -> Operand:
        if move and isinstance(operand, Edge | lazy.Arranged) and len(operand.layout) >= MOST_STAGES:
            raise Unknown
        if isinstance(operand, Tensor):
            return lazy.arranged(operand, shape, move, dtype)
        edge = operand.moved(move, refitted(operand.shape, shape), dtype)
        edge.node, edge.hop = self.node, kind
        self.net.retypes |= kind in ("Cast", "Quantize")
        if self.node:
            self.net.hops.setdefault(self.node, []).append(edge)
        return edge

    def step(
        self,
        call: Traced,
        kind: str,
        operands: Sequence[Operand | None],
        attrs: Mapping[str, Any],
        axes: Axes = (),
        factor: Factor | None = None,
    ) -> list[Edge]:
        """A step with the call's results, or an earlier one that computes the same."""
        key = (kind, axes, factor, *call.shapes, *call.dtypes, *attrs.items(), *map(_identity, operands))
        if (twin := self._seen.get(key)) and self.node and kind not in kinds.RANDOM and not is_opaque(kind):
            self.net.repeats.setdefault(self.node, twin.nodes[0])
            return twin.results
        step = self._seen[key] = Step(
            kind, attrs, call.shapes, call.dtypes[0] if call.dtypes else "", len(self.net.steps)
        )
        step.axes, step.factor = axes, factor
        step.connect(operands)
        if self.node:
            step.nodes.append(self.node)
        for port, shape in enumerate(call.shapes):
            edge = Edge(step, port, IDENTITY, shape, call.dtypes[port])
            edge.recipe = call, port
            step.results.append(edge)
        self.net.steps.append(step)
        return step.results

    def withdraw(self, kept: int) -> None:
        """Take back all but the first steps, after parts of an op were emitted and the rest did not fit."""
        for step in self.net.steps[kept:]:
            step.connect(())
            self._seen.popitem()
        del self.net.steps[kept:]

    def literal(self, call: Traced) -> list[Edge]:
        operands = list(call.operands)
        if call.kind in kinds.COMMUTATIVE:
            operands.sort(key=lambda operand: isinstance(operand, Tensor))
        results = self.step(call, call.kind, operands, call.attrs)
        if results and call.kind not in kinds.ELEMENTWISE:
            results[0].step.literal = True
        return results


def _identity(operand: Operand | None) -> Any:
    if isinstance(operand, Edge):
        return operand.step, operand.port, operand.layout, operand.shape, operand.dtype
    if operand is not None and 0 <= operand.size <= LARGEST_REPEATED.get(operand.dtype, 4) and not operand.absent:
        return operand.shape, operand.dtype, operand.array().tobytes()
    return operand
