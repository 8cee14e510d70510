"""A GraphProto becomes a `Graph`."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mdiff.errors import MdiffError
from mdiff.graph import Builder, Graph, Node, Op, Port, Tensor, Value
from mdiff.graph.order import runnable_order
from mdiff.graph.vocabulary import DEFAULTS, OPSET, STANDARD
from mdiff.readers.kit.files import MAX_NESTING
from mdiff.readers.kit.inference import InferringBuilder
from mdiff.readers.onnx import blocked, compiled, scopes
from mdiff.readers.onnx.attributes import Body, attribute_value, constant_value, why_absent
from mdiff.readers.onnx.call import Call, Translation
from mdiff.readers.onnx.definitions import or_as_defined
from mdiff.readers.onnx.functions import Functions
from mdiff.readers.onnx.protos import Opsets, captured, domain_of
from mdiff.readers.onnx.tensors import TensorReader, value_of
from mdiff.readers.onnx.translations import translation_for
from mdiff.readers.onnx.unblocking import unblock

_USUAL_ROUNDING = {"accuracy_level": 0, "precision": 0, "saturate": 1, "softmax_precision": 0, "stash_type": 1}


@dataclass(slots=True)
class _Template:
    """All that follows from a node's op and attributes. Thousands of nodes share a few dozen of these."""

    proto: Any  # of the first such node
    kind: str
    opsets: Opsets
    attributes: Mapping[str, Any]
    defaults: Mapping[str, Any]
    complete: Mapping[str, Any]
    rounding: Mapping[str, Any]
    translation: Translation | None
    captures: list[str] | None  # None without bodies


class GraphReader:
    def __init__(self, tensors: TensorReader, functions: Functions) -> None:
        self._tensors, self._functions = tensors, functions
        self._templates: dict[tuple[Any, ...], _Template] = {}
        self._values: dict[bytes, Value] = {}
        self.unread: set[str] = set()  # sentences on attributes whose values are not there

    def read(self, proto: Any, opsets: Opsets, outer: Builder | None = None, depth: int = 0) -> Graph:
        if depth > MAX_NESTING:
            raise MdiffError(f"its bodies are nested deeper than the limit of {MAX_NESTING}")
        graph = self._without_nodes(proto)
        nodes, templates = self._nodes(proto, opsets, graph.constants)
        given = {"", *graph.constants, *(port.tensor for port in graph.inputs)}
        _check_names(graph, nodes, given, outside := set(captured(proto) if outer else ()))
        needs = [[*node.inputs, *it.captures] if it.captures else node.inputs for node, it in zip(nodes, templates)]

        builder = InferringBuilder(graph, outer)
        for position in runnable_order(nodes, needs, given | outside):
            node, template = nodes[position], templates[position]
            if template.captures is not None:
                node.attributes = {
                    name: self.read(value.proto, template.opsets, builder, depth + 1) if type(value) is Body else value
                    for name, value in node.attributes.items()
                }
                template = replace(template, complete={**template.defaults, **node.attributes})
            if template.translation or template.kind not in STANDARD:
                call = Call(builder, node, template.kind, template.opsets)
                translation = template.translation
                if call.opset > OPSET and not domain_of(template.proto.domain):
                    read_body = partial(self.read, outer=builder, depth=depth + 1)
                    translation = or_as_defined(translation, template.proto, read_body)
                call.add_node(node, translation, call.literal)
            else:
                node.meaning = [Op(template.kind, node.inputs, node.outputs, template.complete)]
                graph.nodes.append(node)
        if blocking := {node for node, template in zip(nodes, templates) if template.kind.startswith(blocked.DOMAIN)}:
            unblock(builder, blocking)
        return graph

    def _without_nodes(self, proto: Any) -> Graph:
        """An input that has an initializer is a constant."""
        dense, sparse = self._tensors.dense, self._tensors.sparse
        constants = {tensor.name: dense(tensor) for tensor in proto.initializer}
        constants |= {tensor.values.name: sparse(tensor) for tensor in proto.sparse_initializer}
        inputs = [Port(info.name, info.name, self._value(info)) for info in proto.input if info.name not in constants]
        outputs = [Port(info.name, info.name, self._value(info)) for info in proto.output]
        values = {info.name: self._value(info) for info in proto.value_info if info.name not in constants}
        values |= {port.tensor: port.value for port in (*outputs, *inputs) if port.value.dtype}
        return Graph(str(proto.name), [], inputs, outputs, constants, values)

    def _value(self, info: Any) -> Value:
        key = info.type.SerializeToString()
        return self._values.get(key) or self._values.setdefault(key, value_of(info.type))

    def _nodes(self, graph: Any, opsets: Opsets, constants: dict[str, Tensor]) -> tuple[list[Node], list[_Template]]:
        """The nodes in file order, as yet without meaning. `Constant` nodes go to the constants."""
        nodes, templates = [], []
        for run, versions in self._functions.inline(graph.node, opsets):
            version_key = frozenset(versions.items())
            for proto in run:
                op, domain, name, outputs = proto.op_type, proto.domain, proto.name, proto.output[:]
                if op == "Constant" and not domain_of(domain) and len(outputs) == 1:
                    if outputs[0] in constants:
                        raise _produced_twice(outputs[0])
                    constants[outputs[0]] = constant_value(proto, self._tensors)
                    continue
                key = (op, domain, version_key, *[attribute.SerializeToString() for attribute in proto.attribute[:]])
                template = self._templates.get(key) or self._templates.setdefault(key, self._template(proto, versions))
                if type(name) is not str or type(op) is not str:
                    name, op = _text(name), _text(op)
                node = Node(name, op, proto.input[:], outputs, template.attributes, defaults=template.defaults)
                node.rounding = template.rounding
                _trace_origin(node, proto)
                nodes.append(node)
                templates.append(template)
        return nodes, templates

    def _template(self, proto: Any, opsets: Opsets) -> _Template:
        programs = compiled.programs(proto, self._tensors)
        attributes = {
            _text(it.name): programs.get(it.name) or attribute_value(it, self._tensors) for it in proto.attribute
        }
        for name in attributes.keys() - programs.keys():
            if reason := why_absent(attributes[name]):
                self.unread.add(f"the attribute {name} of {_text(proto.op_type)} was not compared: {reason}")
        domain = _text(domain_of(proto.domain))
        if not domain and "" not in opsets:
            raise MdiffError("it uses ONNX's own ops but names no opset for them; it may have been cut short")
        kind, translation = translation_for(domain, _text(proto.op_type), opsets.get("", 1))
        defaults = {name: value for name, value in DEFAULTS.get(kind, {}).items() if name not in attributes}
        bodies = [value.proto for value in attributes.values() if type(value) is Body]
        captures = [name for body in bodies for name in captured(body)] if bodies else None
        rounding = {k: v for k, v in attributes.items() if type(v) is int and v != _USUAL_ROUNDING.get(k, v)}
        complete = defaults | attributes
        return _Template(proto, kind, opsets, attributes, defaults, complete, rounding, translation, captures)


def _text(name: str | bytes) -> str:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def _trace_origin(node: Node, proto: Any) -> None:
    if entries := proto.metadata_props:
        notes = {entry.key: entry for entry in entries}
        if scopes.STAMPS_KEY in notes:
            node.stamps = tuple(_text(notes[scopes.STAMPS_KEY].value).split(", "))
        if scopes.NAMESPACE_KEY in notes:
            node.scope = scopes.scope_from_namespace(_text(notes[scopes.NAMESPACE_KEY].value))
            return
    if "/" in node.name:
        node.scope = scopes.scope_from_name(node.name)
    elif node.outputs and "/" in (output := _text(node.outputs[0])):
        node.scope = scopes.scope_from_name(output)


def _produced_twice(name: str) -> MdiffError:
    return MdiffError(f"tensor {name!r} is produced more than once")


def _check_names(graph: Graph, nodes: list[Node], given: Set[str], outside: Set[str]) -> None:
    """Each tensor has one source, and each output has any."""
    names = [*given, *(name for node in nodes for name in node.outputs if name)]
    distinct = set(names)
    if len(distinct) < len(names):
        raise _produced_twice(Counter(names).most_common(1)[0][0])
    if bytes in map(type, distinct):
        raise MdiffError("a tensor's name is not valid UTF-8; the file is corrupt")
    for port in graph.outputs:
        if not port.tensor or (port.tensor not in distinct and port.tensor not in outside):
            raise MdiffError(f"nothing produces the output {port.name!r}")
