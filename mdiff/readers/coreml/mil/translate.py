"""A MIL function becomes a graph."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from functools import partial
from typing import Any

from mdiff.errors import MdiffError
from mdiff.graph import Builder, Graph, Node, Op, Port, Tensor, Untranslatable, Value
from mdiff.readers.coreml.call import Call, setting
from mdiff.readers.coreml.mil.compressed import Decompressor
from mdiff.readers.coreml.mil.modules import set_scopes
from mdiff.readers.coreml.mil.program import Argument, Block, Function, Operation, Variable
from mdiff.readers.coreml.ops import DEFAULTS, TRANSLATIONS
from mdiff.readers.kit import files
from mdiff.readers.kit.inference import InferringBuilder, is_setting
from mdiff.readers.kit.naming import resolve, updated

_BOOKKEEPING = ("name", "milId")
_ALWAYS_OPERANDS = ("x", "y", "weight", "bias")


def translate(name: str, function: Function, outer: Builder | None = None) -> Graph:
    scope = _Scope(name, function.opset, outer)
    scope.declare(function.body.inputs)
    outputs = scope.run(function.body)
    scope.graph.outputs = [*map(scope.port, function.body.outputs, outputs)]
    scope.graph.outputs += [scope.port(updated(state), tensor) for state, tensor in scope.states.items()]
    scope.graph.ordered = False
    set_scopes(scope.graph)
    return scope.graph


class _Scope:
    """A function or a block, and the variables that it can see."""

    def __init__(self, name: str, opset: int, outer: Builder | None, parent: _Scope | None = None) -> None:
        self.graph = Graph(name)
        self.builder = InferringBuilder(self.graph, outer)
        self.states: dict[str, str] = {}  # the tensor last written to each
        self._opset = opset
        self._parent = parent
        self._tensors: ChainMap[str, str] = parent._tensors.new_child() if parent else ChainMap()
        self._weights: Decompressor = parent._weights if parent else Decompressor()

    def declare(self, inputs: Sequence[Variable]) -> None:
        for name, value in inputs:
            self._define(name, value)
            self.graph.inputs.append(Port(name, name, value))

    def port(self, name: str, tensor: str) -> Port:
        return Port(name, tensor, self.builder.stated(tensor))

    def run(self, block: Block) -> list[str]:
        for operation in block.operations:
            if operation.kind == "const" and not operation.blocks:
                self._add_constant(operation)
            else:
                self._add_node(operation)
        return [resolve(self._tensors, name, "an output") for name in block.outputs]

    def _define(self, name: str, value: Value) -> None:
        own = self._tensors.maps[0]
        if own.get(name) == name:
            raise MdiffError(f"the variable {name!r} is defined twice")
        own[name] = name
        if value.dtype:
            self.graph.values[name] = value

    def _add_constant(self, operation: Operation) -> None:
        tensor = operation.attributes.get("val")
        if len(operation.outputs) != 1 or not isinstance(tensor, Tensor):
            raise MdiffError("a `const` has no value or no name")
        self._define(operation.outputs[0].name, Value())
        self.graph.constants[operation.outputs[0].name] = tensor

    def _add_node(self, operation: Operation) -> None:
        kind, outputs = operation.kind, [output.name for output in operation.outputs]
        extras = {key: value for key, value in operation.attributes.items() if key not in _BOOKKEEPING}
        arguments = operation.arguments
        if kind.startswith("constexpr_"):  # before iOS 18, their operands are attributes
            arguments = arguments | {key: [extras.pop(key)] for key in [*extras] if isinstance(extras[key], Tensor)}
        name = _plain(operation.attributes.get("name")) or (outputs[0] if outputs else kind)
        tensors = {key: self._bind(values, name) for key, values in sorted(arguments.items()) if values}
        defaults = {key: value for key, value in DEFAULTS.get(kind, {}).items() if key not in tensors}
        call = Call(self.builder, tensors, defaults, [output.value for output in operation.outputs], self._opset)
        if kind == "write_state" and not self._parent and tensors.keys() == {"data", "input"}:
            # A state is one more input and output, so that what is written to it gets compared.
            outputs = [f"{tensors['input'][0]}@{len(self.graph.nodes)}"]
            self.graph.values[outputs[0]] = call.value("input")

        node = Node(str(name), kind, (), outputs, {}, defaults=defaults or None)
        translation = partial(self._translate, operation, outputs)
        call.add_node(node, translation, partial(self._literal, operation, call, outputs, extras))
        node.inputs = [tensor for key in call.operands for tensor in tensors[key]]
        node.attributes = self._settings(call) | {key: _plain(value) for key, value in extras.items()}
        for output in operation.outputs:
            self._define(*output)

    def _bind(self, arguments: list[Argument], reader: str) -> list[str]:
        return [
            resolve(self._tensors, argument, reader) if isinstance(argument, str) else self.builder.constant(argument)
            for argument in arguments
        ]

    def _translate(self, operation: Operation, outputs: list[str], call: Call) -> str | Sequence[str]:
        match operation.kind, operation.blocks:
            case "cond", [if_true, if_false]:
                return self._cond(call, if_true, if_false)
            case "while_loop", [condition, body]:
                return self._while_loop(call, condition, body)
            case _, [_, *_]:
                raise Untranslatable
            case "read_state", _:
                return self._state(call["input"])
            case "write_state", _:
                self.states[call["input"]] = outputs[0]
                return call["data"]
            case kind, _ if kind.startswith("constexpr_"):
                return self._weights.translate(kind, call, outputs)
        return TRANSLATIONS[operation.kind](call)

    def _state(self, name: str) -> str:
        return self._parent._state(name) if self._parent else self.states.get(name, name)

    def _settings(self, call: Call) -> dict[str, Any]:
        settings = {
            key: [_plain(self.builder.tensor(name)) for name in names]
            for key, names in call.tensors.items()
            if key not in call.operands
        }
        return {key: values[0] if len(values) == 1 else tuple(values) for key, values in settings.items()}

    def _literal(self, operation: Operation, call: Call, outputs: list[str], extras: dict[str, Any]) -> Op:
        call.operands = {
            key: None
            for key, names in call.tensors.items()
            if key in _ALWAYS_OPERANDS or not all(is_setting(self.builder.tensor(name)) for name in names)
        }
        attrs = {**call.settings, **self._settings(call), **{key: _plain(value) for key, value in extras.items()}}
        attrs |= {f"block{index}": self._body(f"block{index}", block) for index, block in enumerate(operation.blocks)}
        inputs = [name for key in call.operands for name in call.tensors[key]]
        return Op(f"coreml.{operation.kind}", inputs, outputs, attrs | {"operands": tuple(call.operands)})

    def _child(self, name: str) -> _Scope:
        if len(self._tensors.maps) > files.MAX_NESTING:
            raise MdiffError(f"blocks nest more than {files.MAX_NESTING} levels deep")
        return _Scope(name, self._opset, self.builder, self)

    def _body(self, name: str, block: Block) -> Graph:
        child = self._child(name)
        child.declare(block.inputs)
        child.graph.outputs = [child.port(tensor, tensor) for tensor in child.run(block)]
        return child.graph

    def _run_with(self, block: Block, inputs: Sequence[str]) -> list[str]:
        self._tensors.update({variable.name: tensor for variable, tensor in zip(block.inputs, inputs)})
        return self.run(block)

    def _cond(self, call: Call, if_true: Block, if_false: Block) -> list[str]:
        if call.tensors.keys() != {"pred"} or {len(if_true.outputs), len(if_false.outputs)} != {len(call.results)}:
            raise Untranslatable
        condition = call["pred"]
        branches = {"then_branch": self._body("then", if_true), "else_branch": self._body("else", if_false)}
        return self.builder.ops("If", len(call.results), condition, **branches)

    def _while_loop(self, call: Call, condition: Block, body: Block) -> list[str]:
        """ONNX's Loop is told whether to start, and its body ends by deciding whether to go on."""
        start = call.many("loop_vars")
        counts = {len(start), len(condition.inputs), len(body.inputs), len(body.outputs), len(call.results)}
        is_flat = not any(operation.blocks for operation in condition.operations)
        if call.unread or len(counts) > 1 or len(condition.outputs) != 1 or not is_flat:
            raise Untranslatable
        loop = self._child("body")
        starts = self._inline(condition, start)
        kinds = Value("int64", ()), Value("bool", self.builder.value(starts).shape or ())
        loop.declare([Variable(self.builder.fresh(), value) for value in kinds] + body.inputs)
        carried = loop.run(body)
        loop.graph.outputs = [loop.port(tensor, tensor) for tensor in loop._run_with(condition, carried) + carried]
        return self.builder.ops("Loop", len(start), "", starts, *start, body=loop.graph)

    def _inline(self, block: Block, inputs: Sequence[str]) -> str:
        """Emit what a block with one result computes as part of the current node."""
        scratch = self._child("")
        (result,) = scratch._run_with(block, inputs)
        names = {name: self.builder.constant(tensor) for name, tensor in scratch.graph.constants.items()}
        for op in (op for node in scratch.graph.nodes for op in node.meaning):
            renamed = [names.get(name, name) for name in op.inputs]
            names.update(zip(op.outputs, self.builder.ops(op.kind, len(op.outputs), *renamed, **op.attrs)))
        return names.get(result, result)


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, Tensor):
        return setting(attribute) if is_setting(attribute) else attribute
    return attribute if attribute is None else str(attribute)
