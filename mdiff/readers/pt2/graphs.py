"""The nodes of an FX graph, and of the graphs inside it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from mdiff.errors import MdiffError
from mdiff.graph import Builder, Graph, Node, Op, Port, Value
from mdiff.readers import aten
from mdiff.readers.aten import Name
from mdiff.readers.kit import files, naming
from mdiff.readers.kit.call import Call
from mdiff.readers.pt2 import control, effects, origins, schema, weights
from mdiff.readers.pt2.aliases import Versions, View
from mdiff.readers.pt2.schema import Json

# They raise an error or do nothing, and so change no value.
_CHECKS = ("aten._assert_", "aten.sym_constrain_range", "aten._print", "higher_order.print", "profiler._record")
_PART_OF_SUBCLASS = "export.access_subclass_inner_tensor.default"


class Translator:
    """Fills one graph. Its tensors are named as in the file, after a prefix that is each inner graph's own."""

    def __init__(self, name: str, unread: list[str], outer: Translator | None = None) -> None:
        self.graph = Graph(name)
        self.builder: Builder = Builder(self.graph, outer.builder if outer else None)
        self._unread = unread
        self._metas: dict[str, Json] = outer._metas if outer else {}
        self.versions = Versions(self.builder, self._metas)
        self._opaque: set[str] = set()  # results that may be views, for all that is known of their op
        self._opened = 0  # bodies
        self._depth: int = outer._depth if outer else 0

    def port(self, name: str, tensor: str) -> Port:
        return Port(name, tensor, self.builder.value(tensor))

    def run(self, fx: Json, inputs: Sequence[Any], prefix: str = "") -> list[Any]:
        """Add a graph's nodes, given what its inputs stand for. Returns what its outputs stand for."""
        self._depth += 1
        if self._depth > files.MAX_NESTING:
            raise MdiffError(f"graphs nest more than {files.MAX_NESTING} levels deep")
        names = _Names(prefix)
        for declared, given in zip(fx["inputs"], inputs, strict=True):
            if isinstance(name := schema.argument(declared, Name), Name):
                names.known[name] = given
                self._note_memory(given, fx, name)
        for union in (*(given["arg"] for node in fx["nodes"] for given in node["inputs"]), *fx["outputs"]):
            schema.argument(union, names.mark_as_read)
        for node in fx["nodes"]:
            self._add(node, fx, names)
        self._depth -= 1
        return [schema.argument(output, names.resolve) for output in fx["outputs"]]

    def current(self, argument: Any) -> Any:
        """An argument with each tensor at its latest version."""
        if isinstance(argument, list):
            return [self.current(item) for item in argument]
        return self.versions.read(argument) if isinstance(argument, Name) else argument

    def tensor(self, argument: Any) -> str:
        """A tensor at its latest version, or a number as a constant."""
        if isinstance(argument, Name):
            return str(self.current(argument))
        return self.builder.constant(argument, schema.NUMBERS[type(argument)])

    def inner(self, name: str) -> Translator:
        self._opened += 1
        return Translator(name, self._unread, self)

    def declare(self, name: str, value: Value) -> Name:
        self.graph.values[name] = value
        self.graph.inputs.append(Port(name, name, value))
        return Name(name)

    def close(self, outputs: Sequence[Any], given: Sequence[Any]) -> Graph:
        """Finish a body."""
        self.graph.outputs = [self.port(tensor, tensor) for tensor in map(self.tensor, outputs)]
        if any(map(self.versions.was_written, aten.names_in(list(given)))):
            self._unread.append(f"what the graph {self.graph.name!r} writes to tensors outside it")
        return self.graph

    def _note_memory(self, tensor: Any, fx: Json, name: str) -> None:
        if isinstance(tensor, Name) and name in fx["tensor_values"]:
            self._metas.setdefault(tensor, fx["tensor_values"][name])

    def _add(self, fx_node: Json, fx: Json, names: _Names) -> None:
        op = str(fx_node["target"]).removeprefix("torch.ops.")
        if op.startswith(_CHECKS):
            return
        arguments = {
            str(given["name"] or position): schema.argument(given["arg"], names.resolve)
            for position, given in enumerate(fx_node["inputs"])
        }
        listed = [schema.argument(output, Name) for output in fx_node["outputs"]]
        results = [item if isinstance(item, Name) else "" for each in listed for item in _as_list(each)]
        name = names.prefix + str(fx_node.get("name") or next(filter(None, results), op))
        if inlined := control.inlined(op, [*arguments.values()]):
            names.known |= zip(results, self.run(*inlined, f"{name}/"))
            return
        outputs = [result and names.define(result) for result in results]
        for result, output in zip(results, outputs):
            if result:
                self.graph.values[output] = schema.value(fx, result)
                self._note_memory(output, fx, result)
        if op == _PART_OF_SUBCLASS:
            self.graph.constants[outputs[0]] = weights.absent(self.builder.value(outputs[0]), weights.PICKLED)
            return
        first = len(self.graph.nodes)
        if op.startswith("higher_order."):
            self._add_control(name, op, arguments, [*map(str, outputs)])
        else:
            unused = {str(output) for result, output in zip(results, outputs) if result not in names.read}
            written = self._add_op(name, op, arguments, [*map(str, outputs)], unused)
            names.known |= {result: written[i] for i, result in enumerate(results) if i in written}
        metadata = fx_node.get("metadata") or {}
        for node in self.graph.nodes[first:]:
            if not (node.scope or node.source):  # a view that is taken again keeps its own
                node.scope = origins.scope(metadata.get("nn_module_stack", ""))
                node.source = origins.source(metadata.get("stack_trace", ""))

    def _add_op(
        self, name: str, op: str, arguments: Mapping[str, Any], outputs: list[str], unused: set[str]
    ) -> dict[int, Name]:
        """Returns the tensors that it wrote in place. Its results at those positions are other names for them."""
        versions = self.versions
        is_complex = any(map(versions.is_complex, (*aten.names_in([*arguments.values()]), *outputs)))
        operator, arguments, written = effects.effect_of(op, arguments, bool(outputs), is_complex)
        current = {key: self.current(argument) for key, argument in arguments.items()}
        for position in range(len(outputs), max(written, default=0) + bool(written)):
            outputs = [*outputs, versions.next_version(written[position]) if position in written else ""]
        unused -= {outputs[position] for position in written}
        node = aten.add_node(self.builder, name, op, operator, current, outputs, unused, versions)
        for position, target in written.items():
            if versions.base(target) in self._opaque:
                self._unread.append(f"what {name} does to any tensor that its argument is a view of")
            versions.write(target, outputs[position], node)
        if operator is None:
            self._opaque.update(outputs)
        elif not written and isinstance(x := arguments.get(operator.parameters[0]), Name):
            for position, output in enumerate(outputs):
                if effects.gives_view(op, operator, arguments, self._metas.get(x), self._metas.get(output)):
                    versions.add_view(output, View(x, node, operator, current, position))
        return written

    def _add_control(self, name: str, op: str, arguments: Mapping[str, Any], outputs: list[str]) -> None:
        current = {key: self.current(argument) for key, argument in arguments.items()}
        graphs = {key: fx for key, fx in current.items() if isinstance(fx, dict)}
        node, opened = Node(name, op, [*map(str, aten.names_in([*current.values()]))], outputs, {}), self._opened

        def meaning(c: Call) -> list[str]:
            return control.TRANSLATIONS[op](c, self, name, *current.values())

        def literal() -> Op:
            if self._opened > opened:  # reading its graphs again would double the work at each level
                raise MdiffError(f"the graphs of {name!r} do not fit its operands or its results")
            node.attributes = aten.settings({key: value for key, value in current.items() if key not in graphs})
            bodies = {f"graph{key}": control.literal_body(self, f"{name}/{key}", fx) for key, fx in graphs.items()}
            return Op(op, node.inputs, outputs, {**node.attributes, **bodies})

        Call(self.builder, {}).add_node(node, meaning, literal)


class _Names:
    """What the names within one FX graph stand for."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.known: dict[str, Any] = {}
        self.read: set[str] = set()

    def mark_as_read(self, name: str) -> str:
        self.read.add(name)
        return name

    def define(self, name: str) -> Name:
        if name in self.known:
            raise MdiffError(f"the tensor {name!r} is defined twice")
        self.known[name] = tensor = Name(self.prefix + name)
        return tensor

    def resolve(self, name: str) -> Any:
        return naming.resolve(self.known, name, "the graph")


def _as_list(argument: Any) -> list[Any]:
    return argument if isinstance(argument, list) else [argument]
