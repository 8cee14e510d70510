"""Subgraphs into graphs: naming tensors, and giving each operator its translation."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from mdiff.errors import MdiffError
from mdiff.graph import Builder, Graph, Node, Op, Port, Tensor
from mdiff.readers.kit.files import MAX_NESTING
from mdiff.readers.kit.naming import UniqueNames
from mdiff.readers.tflite.call import Call
from mdiff.readers.tflite.names import name_and_scope
from mdiff.readers.tflite.subgraphs import OMITTED, Signature, Subgraph, callees
from mdiff.readers.tflite.tensors import Slot
from mdiff.readers.tflite.translations import translate

MAX_USES = 1000  # each use of a subgraph is a copy, so nested calls could multiply without end


class GraphMaker:
    """Makes one signature's graph, in which every tensor and node, those of bodies too, has a name of its own."""

    def __init__(self, subgraph: Callable[[int], Subgraph], unread: list[str]) -> None:
        self._subgraph, self.unread = subgraph, unread
        self._tensor_names, self._node_names = UniqueNames(), UniqueNames()
        self._uses: Counter[int] = Counter()
        self._depth = 0

    def make(self, signature: Signature, subgraph: Subgraph) -> Graph:
        """A signature may hand out any tensor, and one tensor under several names."""
        if not all(0 <= index < len(subgraph.slots) for index, _ in (*signature.inputs, *signature.outputs)):
            raise IndexError("a signature refers to a tensor that its subgraph does not have")
        further = Counter(index for index, _ in signature.outputs) - Counter(subgraph.outputs)
        subgraph = subgraph._replace(name=signature.key, outputs=(*subgraph.outputs, *further.elements()))
        graph = self._graph(subgraph, None, None)
        for ports, indices, names in (
            (graph.inputs, subgraph.inputs, signature.inputs),
            (graph.outputs, subgraph.outputs, signature.outputs),
        ):
            unnamed = list(indices)
            for index, name in names:
                if index not in unnamed:
                    raise MdiffError(f"the input {name!r} of its signature {signature.key!r} is no input of the graph")
                position = unnamed.index(index)
                ports[position].name, unnamed[position] = name or ports[position].name, OMITTED
        return graph

    def subgraph(self, index: int) -> Subgraph:
        return self._subgraph(index)

    def body(self, index: int, outer: Builder, arguments: Sequence[str] | None = None) -> Graph:
        with self._inside(index) as subgraph:
            return self._graph(subgraph, outer, arguments)

    def append(self, index: int, builder: Builder, arguments: Sequence[str]) -> list[str]:
        with self._inside(index) as subgraph:
            return self._walk(subgraph, builder, arguments, self._add_node)

    def inline(self, index: int, caller: Call) -> list[str]:
        def step(call: Call) -> Sequence[str]:
            results = translate(call)
            caller.rounding |= call.rounding
            caller.hints |= {f"inner {key}": value for key, value in call.hints.items()}
            return results

        with self._inside(index) as subgraph:
            return self._walk(subgraph, caller.builder, caller.names, step)

    @contextmanager
    def _inside(self, index: int) -> Iterator[Subgraph]:
        self._uses[index] += 1
        if self._depth >= MAX_NESTING:
            raise MdiffError(f"its subgraphs call themselves or nest more than {MAX_NESTING} deep")
        if self._uses[index] > MAX_USES:
            raise MdiffError(f"subgraph {index} is called from more than {MAX_USES} places")
        self._depth += 1
        try:
            yield self._subgraph(index)
        finally:
            self._depth -= 1

    def _graph(self, subgraph: Subgraph, outer: Builder | None, arguments: Sequence[str] | None) -> Graph:
        builder = Builder(graph := Graph(subgraph.name), outer)
        if arguments is None:
            slots = [subgraph.slots[at] for at in subgraph.inputs]
            graph.inputs = [_port(self._declare(graph, slot), slot._replace(shape=slot.shape or ())) for slot in slots]
            arguments = [port.tensor for port in graph.inputs]
        results = self._walk(subgraph, builder, arguments, self._add_node)
        graph.outputs = [_port(name, subgraph.slots[at]) for name, at in zip(results, subgraph.outputs)]
        return graph

    def _walk(
        self, subgraph: Subgraph, builder: Builder, arguments: Sequence[str], step: Callable[[Call], Sequence[str]]
    ) -> list[str]:
        """Hand each operator to `step`, which names its outputs. Returns the subgraph's outputs."""
        if len(arguments) != len(subgraph.inputs):
            raise MdiffError(f"subgraph {subgraph.name!r} is called with the wrong number of inputs")
        names = {OMITTED: "", **dict(zip(subgraph.inputs, arguments))}
        written = {at for operator in subgraph.operators for at in operator.outputs}

        def name_of(at: int, may_be_scratch: bool = False) -> str:
            if at not in names:
                slot = subgraph.slots[at]
                names[at] = self._declare(builder.graph, slot)
                builder.graph.constants[names[at]] = _values(slot, may_be_scratch and at not in written)
            return names[at]

        for operator in subgraph.operators:
            operands = [name_of(at, operator.custom) for at in operator.inputs]
            names.update(zip(operator.outputs, step(Call(builder, operator, subgraph.slots, operands, self))))
        return [name_of(at) for at in subgraph.outputs]

    def _declare(self, graph: Graph, slot: Slot) -> str:
        graph.values[name := self._tensor_names.fresh(slot.name)] = slot.value
        return name

    def _add_node(self, call: Call) -> Sequence[str]:
        op, outputs = call.operator.op, [self._declare(call.builder.graph, slot) for slot in call.stated_results]
        name, scope = name_and_scope(op, outputs[0] if outputs else op)  # operators have no names
        node = Node(self._node_names.fresh(name), op, call.names, outputs, call.attributes, scope=scope)
        call.builder.add(node, partial(translate, call), partial(self._literal, call, node))
        node.rounding, node.hints = call.rounding, call.hints
        return outputs

    def _literal(self, call: Call, node: Node) -> Op:
        """All that the operator stores. Subgraphs stand for their indices, which mean nothing across files."""
        operator, bodies = call.operator, callees(call.operator)
        indices = {key for role in bodies for key in (f"{role}_index", role.partition(".")[0])}
        attrs: dict[str, Any] = {role: self.body(index, call.builder) for role, index in bodies.items()}
        attrs |= {
            key: int(it) if isinstance(it, bool) else it for key, it in node.attributes.items() if key not in indices
        }
        for role, slots in (("input", call.stated_operands), ("output", call.stated_results)):
            for position, slot in enumerate(slots):
                if slot and slot.quantization:
                    scales, zero_points, axis = slot.quantization
                    attrs[f"{role}{position}.scale"], attrs[f"{role}{position}.zero_point"] = scales, zero_points
                    attrs |= {f"{role}{position}.axis": axis} if scales[1:] else {}
        if not operator.custom:
            attrs["output types"] = tuple(slot.dtype for slot in call.results)
        stored = [tensor for slot in call.operands if slot and slot.blocks for tensor in slot.blocks.ranges]
        stored += filter(None, [operator.program])
        return Op(f"tflite.{node.op}", [*node.inputs, *map(call.builder.constant, stored)], node.outputs, attrs)


def _values(slot: Slot, is_scratch: bool) -> Tensor:
    """Of a tensor that no operator has written. An NPU compiler hands its op working memory that way."""
    if slot.constant is not None:
        return slot.constant
    if is_scratch or 0 in slot.default_shape:
        return slot.zeros()
    raise MdiffError(f"tensor {slot.name!r} is read before anything writes it (a cycle or a dangling input)")


def _port(name: str, slot: Slot) -> Port:
    value = slot.value
    sizes = (*slot.default_shape, 2)  # the last is for a complex number's parts
    default = sizes[: len(value.shape)] if value.shape and None in value.shape else None
    return Port(slot.name or name, name, value, default)
