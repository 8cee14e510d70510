"""One pass over a graph's ops, which sorts each into a constant, a hop or a step."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat
from types import MappingProxyType
from typing import NamedTuple, cast

import numpy as np

from mdiff.diffing.normalise.counts import COUNTED
from mdiff.diffing.normalise.emitter import Emitter, Traced
from mdiff.diffing.normalise.forms import FORMS, HOPS, quantised
from mdiff.diffing.normalise.forms.decompositions import DECOMPOSITIONS
from mdiff.diffing.normalise.steps import Edge, Net, Operand
from mdiff.errors import MdiffError
from mdiff.graph import UNKNOWN_SHAPE, Graph, Op, Port, Shape, Tensor, Unknown, Value
from mdiff.graph.dtypes import NOT_REAL
from mdiff.numerics import lazy
from mdiff.ops import kinds
from mdiff.ops.call import Call, Half
from mdiff.ops.infer import as_op, infer
from mdiff.ops.shapes import DATA_DEPENDENT_SIZE, is_possible, static
from mdiff.ops.signatures import has_ranks, is_well_formed
from mdiff.ops.table import is_opaque

_ALL_OUTPUTS = {"LSTM": 3, "GRU": 2, "RNN": 2}  # however many of them a file names
_DECOMPOSITIONS = DECOMPOSITIONS | quantised.DECOMPOSITIONS
_HOPS = HOPS | quantised.HOPS


class Sized(NamedTuple):
    """A graph at one choice of sizes."""

    graph: Graph
    shapes: Mapping[str, Shape]  # of the inputs, by tensor
    found: int = DATA_DEPENDENT_SIZE  # the length of a result that only the input's values decide
    replaced: Mapping[Op, Sequence[Op]] = MappingProxyType({})  # ops to trace in place of others


def trace(sized: Sized, other_kinds: frozenset[str], raw_inputs: frozenset[str] = frozenset()) -> Net:
    tracer = Tracer(sized, other_kinds)
    tracer.raw_inputs = raw_inputs
    net, graph = tracer.net, sized.graph
    for position, port in enumerate(graph.inputs):
        net.inputs.append(tracer.source("Input", port, sized.shapes[port.tensor], (), {"port": position}).step)
    for position, result in enumerate(tracer.run(graph, ())):
        tracer.node = None
        call = _typed("Output", (result,), result.shape, result.dtype)
        net.outputs.append(tracer.step(call, "Output", (result,), {"port": position})[0].step)
    return net


class Tracer(Emitter):
    def __init__(self, sized: Sized, other_kinds: frozenset[str]) -> None:
        super().__init__(sized.graph, other_kinds)
        self._found, self._replaced = sized.found, sized.replaced
        self._coded = False  # whether any edge carries quantised codes

    def run(self, graph: Graph, within: tuple[str, ...]) -> list[Operand]:
        net, values = self.net, self.net.values
        values.update(graph.constants)
        net.constants.update(graph.constants)
        for node in graph.nodes:
            for op in (op for meant in node.meaning for op in self._replaced.get(meant, (meant,))):
                self.node = node
                operands = [self._read(name) if name else None for name in op.inputs]
                for name, result in zip(op.outputs, self.apply(op, operands, graph, within)):
                    values[name] = result
                    if type(result) is Edge and not result.name:
                        result.name = name
            net.nodes.append(node)
            if within:
                net.within[node] = within
        return [self._read(port.tensor) for port in graph.outputs]

    def source(
        self, kind: str, port: Port, shape: Shape, operands: Sequence[Operand | None], attrs: dict[str, object]
    ) -> Edge:
        [edge] = self.step(
            _typed(kind, (), shape if is_possible(shape) else UNKNOWN_SHAPE, port.value.dtype), kind, operands, attrs
        )
        edge.name, edge.recipe = port.tensor, None
        self.net.values[port.tensor] = edge
        return edge

    def emit(self, call: Traced, stated: Sequence[Value] = ()) -> Sequence[Operand]:
        kind = call.kind
        if decomposition := _DECOMPOSITIONS.get(kind):
            made = len(self.net.steps)
            self._coded |= kind == "DynamicQuantizeLinear"
            try:
                return decomposition(self, call)
            except Unknown:
                self.withdraw(made)
        if not infer(call):
            self.net.conflicts += filter(None, [self.node])
        elif kind in COUNTED and Edge in map(type, call.operands):
            with suppress(Unknown):
                call.shapes, call.dtypes = COUNTED[kind](call, self._found)
        elif len(stated) == len(call.shapes) and UNKNOWN_SHAPE in call.shapes:
            call.shapes = [static(value) if s is UNKNOWN_SHAPE else s for s, value in zip(call.shapes, stated)]
            call.dtypes = [dtype or value.dtype for dtype, value in zip(call.dtypes, stated)]
        try:
            if hop := _HOPS.get(kind):
                self._coded |= kind in quantised.HOPS
                return [hop(self, call)]
        except Unknown:
            pass
        for operand in call.operands:
            if operand is not None and operand.dtype in NOT_REAL:
                return self.literal(call)
        if Edge not in map(type, call.operands) and not is_opaque(kind) and kind not in kinds.RANDOM:
            try:
                return self.fold(cast(Call[Tensor], call))
            except Unknown:
                return self.literal(call)
        return quantised.on_codes(self, call, self._form) if self._coded else self._form(call)

    def fold(self, call: Call[Tensor]) -> Sequence[Tensor]:
        return [quantised.as_weights(tensor) for tensor in lazy.folded(call)]

    def _form(self, call: Traced) -> Sequence[Operand]:
        if form := FORMS.get(call.kind):
            try:
                return form(self, call)
            except Unknown:
                pass
        return self.literal(call)

    def _read(self, name: str) -> Operand:
        if name not in self.net.values:
            raise MdiffError(f"graph {self.net.graph.name!r} reads {name!r}, which nothing before it writes")
        return self.net.values[name]

    def apply(
        self, op: Op, operands: Sequence[Operand | None], graph: Graph, within: tuple[str, ...] = ()
    ) -> Sequence[Operand]:
        count = len(op.outputs)
        while count > 1 and not op.outputs[count - 1]:
            count -= 1
        attrs = op.attrs
        if attrs and np.float16 in map(type, attrs.values()):
            attrs = {key: Half(value) if isinstance(value, np.float16) else value for key, value in attrs.items()}
        kind = op.kind if is_well_formed(op) and has_ranks(op.kind, operands) else f"malformed.{op.kind}"
        call = Call(kind, operands, attrs, _ALL_OUTPUTS.get(kind, count))
        stated = [graph.values.get(name, _UNSTATED) for name in op.outputs] if graph.values else ()
        if (kind in kinds.CONTROL or is_opaque(kind)) and any(isinstance(a, Graph) for a in op.attrs.values()):
            return self._control(call, stated or [_UNSTATED] * count, within)
        return self.emit(call, stated)

    def _control(self, call: Traced, stated: Sequence[Value], within: tuple[str, ...]) -> Sequence[Operand]:
        """Bodies join the net, and their results become operands, so nothing later needs to know of nesting."""
        node, conflicts = self.node, len(self.net.conflicts)
        bodies = {key: body for key, body in sorted(call.attrs.items()) if isinstance(body, Graph)}
        results = {}
        for key, body in bodies.items():
            self.node = node
            for position, port in enumerate(body.inputs):
                self.source("Carried", port, static(port.value), call.operands, {"body": key, "position": position})
            if call.kind == "Loop" and call.get(1) and body.inputs[1:]:  # the body runs only while its condition holds
                shape = static(body.inputs[1].value)
                self.net.values[body.inputs[1].tensor] = lazy.constant([True] if shape == (1,) else True, "bool")
            results[key] = self.run(body, (*within, f"{node.name or node.op if node else ''}/{key}"))
        self.node = node
        del self.net.conflicts[conflicts:]  # a branch need not fit sizes at which it is not taken
        call.shapes, call.dtypes = [static(value) for value in stated], [value.dtype for value in stated]
        if call.kind == "If":
            condition = call[0]
            branches = list(results.values())
            if isinstance(condition, Tensor) and not condition.absent:
                branches = [results["then_branch" if condition.array().all() else "else_branch"]]
                if "If" not in self.other_kinds:
                    return [self.hop(result, "Identity", result.shape) for result in branches[0]]
            if len({tuple(result.shape for result in branch) for branch in branches}) == 1:
                call.shapes, call.dtypes = [r.shape for r in branches[0]], [r.dtype for r in branches[0]]
        elif call.kind == "Scan":
            with suppress(Unknown):
                call.shapes, call.dtypes = _scan_shapes(call, results["body"]), [r.dtype for r in results["body"]]
        whole = Call(call.kind, [*call.operands, *map(self._read, as_op(call).captured)], call.attrs, call.count)
        whole.shapes, whole.dtypes = call.shapes, call.dtypes
        call.operands = [*call.operands, *(result for branch in results.values() for result in branch)]
        call.attrs = {key: value for key, value in call.attrs.items() if key not in bodies}
        edges = self.literal(call)
        for position, edge in enumerate(edges):
            edge.recipe = whole, position
        return edges


def _scan_shapes(scan: Traced, of_body: Sequence[Operand]) -> list[Shape]:
    """The states keep their shapes, and each other result gains an axis as long as the scanned inputs."""
    states = len(scan.operands) - scan.attrs.get("num_scan_inputs", 0)
    if not (0 <= states < len(scan.operands) and states <= len(of_body) == scan.count):
        raise Unknown
    scanned, along = scan[states].shape, [*scan.attrs.get("scan_input_axes", ()), 0][0]
    if not -len(scanned) <= along < len(scanned):
        raise Unknown
    shapes = [result.shape for result in of_body[:states]]
    for result, axis in zip(of_body[states:], chain(scan.attrs.get("scan_output_axes", ()), repeat(0))):
        at = axis % (len(result.shape) + 1)
        shapes.append((*result.shape[:at], scanned[along], *result.shape[at:]))
    return shapes


def _typed(kind: str, operands: Sequence[Operand], shape: Shape, dtype: str) -> Traced:
    call = Call(kind, operands, {})
    call.shapes, call.dtypes = (shape,), (dtype,)
    return call


_UNSTATED = Value()
