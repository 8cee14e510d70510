"""What an XNNPACK delegate holds: a graph of its own, whose constants are mostly the program's named data."""

import re
import struct
from collections.abc import Sequence

from mdiff.errors import MdiffError
from mdiff.graph import Node, Untranslatable
from mdiff.readers.executorch.program import Blob, Program
from mdiff.readers.executorch.values import Values
from mdiff.readers.executorch.xnnpack import schema
from mdiff.readers.executorch.xnnpack.ops import TRANSLATIONS, Call
from mdiff.readers.executorch.xnnpack.tensors import Slot, read_slot
from mdiff.readers.kit.flatbuffer import Table

_HEADER = struct.Struct("<4x4s2xIIIQ")  # its mark, then the offset and size of the graph and of the constants
_INPUT, _OUTPUT = 1, 2  # a value's flags
_NO_VALUE = 2**32 - 1


def inline(program: Program, payload: Blob, values: Values, args: Sequence[int], at: int) -> list[Node]:
    mark, graph_at, graph_size, data_at, data_size = _HEADER.unpack_from(program.data, payload.span.start)
    span = payload.part(graph_at, graph_size).span if mark == b"XH00" else payload.span
    table = program.parse(schema.GRAPH, "Graph", program.data, span[: max(len(program.data) - span.start, 0)])
    if any(node["op"]["type"].startswith("type ") for node in table["nodes"]):  # newer than mdiff
        raise Untranslatable

    def constant(index: int) -> Blob:
        if not table["constants"]:
            return Blob(program.path, table["buffers"][index]["data"])
        entry = table["constants"][index]
        if entry["key"]:
            return program.named(entry["key"])
        return payload.part(data_at, data_size).part(entry["offset"], entry["size"])

    is_dynamic = any(None in (values.stated(index).shape or ()) for index in args)
    slots = [read_slot(entry["value"], constant, is_dynamic) for entry in table["values"]]
    return _Partition(values, {slot.id: slot for slot in slots}, at).run(table["nodes"], args)


class _Partition:
    def __init__(self, values: Values, slots: dict[int, Slot], at: int) -> None:
        self._values, self._slots, self._at = values, slots, at
        self._names: dict[int, str] = {}

    def run(self, nodes: Sequence[Table], args: Sequence[int]) -> list[Node]:
        """Its ports have their axes in the order in which they lie in memory."""
        values = self._values
        ports = sorted((slot for slot in self._slots.values() if slot.flags), key=lambda slot: slot.external_id)
        if not len(ports) == len({slot.external_id for slot in ports}) == len(args):
            raise MdiffError("an XNNPACK delegate is called with the wrong number of tensors")
        for slot, index in zip(ports, args):
            if slot.flags & _INPUT:
                self._names[slot.id] = values.in_memory(values.tensor(index), index)
        added = [self._add(node, position) for position, node in enumerate(nodes)]
        for slot, index in zip(ports, args):
            if slot.flags & _OUTPUT:
                values.write(index, values.from_memory(self._name(slot.id), index))
        return added

    def _name(self, id: int) -> str:
        if id not in self._names:
            if (constant := self._slots[id].constant) is None:
                raise MdiffError(f"XNNPACK's value {id} is read before anything writes it")
            self._names[id] = f"xnnpack_{self._at}.constant{id}"
            self._values.builder.graph.constants[self._names[id]] = constant
        return self._names[id]

    def _add(self, table: Table, position: int) -> Node:
        op, kind = table["op"], table["op"]["type"]
        count = int(kind[-1]) if kind.startswith("Concatenate") else None
        inputs = [op[key] for key in sorted(op) if re.fullmatch(r"in\d", key) and op[key] != _NO_VALUE][:count]
        results = [op[key] for key in op if re.fullmatch(r"out\d", key)]
        settings = {key: value for key, value in op.items() if not re.fullmatch(r"type|(in|out)\d", key)}
        settings = {key: tuple(value) if isinstance(value, list) else value for key, value in settings.items()}
        settings |= {f"output_{key}": value for key, value in (table["limits"] or {}).items()}
        name, reads = f"{kind}_{self._at}.{position}", [self._name(id) for id in inputs]
        outputs = [self._values.declare(name, self._slots[id].value) for id in results]
        if any(self._slots[id].constant for id in results):
            raise MdiffError(f"XNNPACK's node {name} writes into a constant")
        self._names |= zip(results, outputs)
        node = Node(name, kind, reads, outputs, settings)
        call = Call(self._values.builder, node, [self._slots[id] for id in inputs], [self._slots[id] for id in results])
        node.rounding = call.rounding()
        call.add_node(node, TRANSLATIONS.get(kind), call.literal)
        return node
