"""Calls of delegates. What XNNPACK and Core ML were given joins the graph; any other is one node."""

from collections.abc import Sequence
from importlib import import_module

from mdiff.graph import Backend, Builder, Node, Op, Untranslatable
from mdiff.readers.executorch.program import Program
from mdiff.readers.executorch.values import Values
from mdiff.readers.kit.flatbuffer import Table

# By backend: its name for people, and the module whose `inline` reads it.
_READABLE = {"XnnpackBackend": ("XNNPACK", "xnnpack"), "CoreMLBackend": ("Core ML", "coreml")}


class Delegates:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._calls = 0
        self._sealed: list[tuple[Builder, Node]] = []  # the calls whose inside was not read

    def add(self, values: Values, delegate: Table, args: Sequence[int], at: int) -> None:
        backend, module = _READABLE.get(delegate["id"], (delegate["id"].removesuffix("Backend") or "unnamed", ""))
        nodes, payload = values.builder.graph.nodes, self._program.payload(delegate)
        specs = {spec["key"]: self._program.text(spec["value"]) for spec in delegate["specs"]}
        self._calls += 1
        try:
            if not module:
                raise Untranslatable
            added = import_module(f"{__package__}.{module}").inline(self._program, payload, values, args, at)
        except Untranslatable:
            self._add_sealed(values, delegate, specs, args, at)
            nodes[-1].backend = Backend(backend, self._calls, is_sealed=True)
            return
        for node in added:
            node.backend = Backend(backend, self._calls)
        if added and specs:
            added[-1].rounding = {**(added[-1].rounding or {}), **specs}

    def add_named_data(self) -> None:
        """Only a delegate knows which keys it will ask for, so the first one stands for all."""
        for builder, node in self._sealed[:1]:
            (op,) = node.meaning
            op.inputs = [*op.inputs, *(builder.constant(blob.as_bytes()) for blob in self._program.unclaimed())]

    def _add_sealed(self, values: Values, delegate: Table, specs: Table, args: Sequence[int], at: int) -> None:
        builder, count = values.builder, _input_count(values, args)
        inputs, name = [values.tensor(index) for index in args[:count]], f"{delegate['id']}_{at}"
        outputs = [values.declare(name, values.stated(index)) for index in args[count:]]
        payload = builder.constant(self._program.payload(delegate).as_bytes())
        meaning = Op(f"executorch.{delegate['id']}", [*inputs, payload], outputs, specs)
        builder.graph.nodes.append(node := Node(name, delegate["id"], inputs, outputs, specs, [meaning]))
        self._sealed.append((builder, node))
        for index, output in zip(args[count:], outputs):
            values.write(index, output)


def _input_count(values: Values, args: Sequence[int]) -> int:
    """The file does not say where the outputs begin. They are the last arguments: new values, numbered in a row.

    A view is a new value too. It is told by lying on a tensor that has no other reader.
    """
    read = {name for node in values.builder.graph.nodes for name in node.inputs}
    count = len(args) - 1
    while count > 1 and args[count - 1] == args[count] - 1 and not values.is_known(args[count - 1]):
        if values.holder(args[count - 1]) not in (*read, ""):
            break
        count -= 1
    return max(count, 0)
