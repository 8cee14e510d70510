"""A program's signature says which inputs of its graph are weights, and which outputs are state."""

import json
from collections.abc import Iterator
from typing import Any

from mdiff.graph import Graph, Model, Port, Tensor
from mdiff.readers.aten import Name
from mdiff.readers.kit import naming
from mdiff.readers.pt2 import schema
from mdiff.readers.pt2.graphs import Translator
from mdiff.readers.pt2.schema import Json
from mdiff.readers.pt2.weights import Weights

# For each kind of stored input, and of mutation, the field that names it.
_STORED = {"parameter": "parameter_name", "buffer": "buffer_name", "tensor_constant": "tensor_constant_name"}
_MUTATED = {f"{kind}_mutation": f"{kind}_name" for kind in ("buffer", "parameter", "user_input")}

_UNLIMITED = 2**62  # older files give the largest integer as the bound


def translate(name: str, program: Json, weights: Weights, model: Model) -> Graph:
    fx, signature = (program["graph_module"][key] for key in ("graph", "signature"))
    translator = Translator(name, model.unread)
    interface = _Interface(translator, program["graph_module"], weights, model)
    inputs = [
        interface.add_input(*schema.variant(spec), union)
        for spec, union in zip(signature["input_specs"], fx["inputs"], strict=True)
    ]
    for spec, output in zip(signature["output_specs"], translator.run(fx, inputs), strict=True):
        interface.add_output(*schema.variant(spec), output)
    for port in translator.graph.inputs:
        _describe_sizes(port, fx, program["range_constraints"])
    interface.add_states()
    return translator.graph


class _Interface:
    def __init__(self, translator: Translator, module: Json, weights: Weights, model: Model) -> None:
        self._translator, self._graph, self._weights, self._model = translator, translator.graph, weights, model
        self._fx = module["graph"]
        self._keys = _output_keys(module)
        self._inputs: dict[str, Name] = {}  # by the name that the module knows each by
        self._first_names: dict[Tensor, Name] = {}  # tied weights are one constant
        self._updated: dict[str, str] = {}

    def add_input(self, kind: str, spec: Json, declared: Json) -> Any:
        name = schema.argument(declared, Name)
        if not isinstance(name, Name):  # tracing has baked it into the graph
            self._model.provenance[f"argument {spec.get('name', len(self._inputs))}"] = str(name)
            return name
        value = schema.value(self._fx, name)
        if kind in _STORED:
            key = str(spec[_STORED[kind]])
            tensor = self._weights.tensor(key, value)
            unique = f"{key}()" if key in self._fx["tensor_values"] else key
            constant = self._first_names.setdefault(tensor, Name(unique))
            self._graph.constants[str(constant)] = tensor
            return self._inputs.setdefault(key, constant)
        if kind != "user_input":
            self._model.unread.append(f"the {kind.replace('_', ' ')} {name}, which is no tensor")
        return self._inputs.setdefault(name, self._translator.declare(str(name), value))

    def add_output(self, kind: str, spec: Json, output: Any) -> None:
        if kind in _MUTATED:
            self._updated[self._inputs[spec[_MUTATED[kind]]]] = self._translator.tensor(output)
            return
        key = next(self._keys, "") if kind == "user_output" else ""
        name = key or f"output{len(self._graph.outputs)}"  # its node's name is an accident of tracing
        if isinstance(output, Name | int | float):
            self._graph.outputs.append(self._translator.port(name, self._translator.tensor(output)))
        elif output is not None:
            self._model.metadata[name] = str(output)

    def add_states(self) -> None:
        """A state is one more input and output. So is what it starts as, unless that is zeros."""
        graph, translator = self._graph, self._translator
        for name in dict.fromkeys(map(str, self._inputs.values())):
            if name not in self._updated and not translator.versions.was_written(name):
                continue
            latest = self._updated.get(name) or translator.tensor(Name(name))
            graph.outputs.append(translator.port(naming.updated(name), latest))
            if initial := graph.constants.get(name):
                translator.declare(name, translator.builder.value(name))
                del graph.constants[name]
                if initial.absent:
                    self._model.unread.append(f"what {name} starts as: {initial.absent}")
                elif initial.array().any():
                    graph.outputs.append(translator.port(naming.initial(name), translator.builder.constant(initial)))


def _output_keys(module: Json) -> Iterator[str]:
    """For each result of `forward`, the path to it if that leads through a dict or a named tuple."""

    def leaves(tree: Json, path: list[str], is_named: bool) -> Iterator[str]:
        if tree["type"] is None:
            yield ".".join(path) * is_named
            return
        context = tree["context"]
        fields = module.get("treespec_namedtuple_fields", {}).get(str(context))
        keys = fields["field_names"] if fields else json.loads(context) if str(context).startswith('["') else ()
        named = len(keys) == len(tree["children_spec"]) and all(isinstance(key, str) for key in keys)
        for i, child in enumerate(tree["children_spec"]):
            yield from leaves(child, [*path, keys[i] if named else str(i)], is_named or named)

    for entry in module["module_call_graph"][:1]:
        if entry["signature"]:
            yield from leaves(json.loads(entry["signature"]["out_spec"])[1], [], False)


def _describe_sizes(port: Port, fx: Json, ranges: Json) -> None:
    shape = port.value.shape or ()
    if all(isinstance(size, int) for size in shape):
        return
    port.default_shape = tuple(map(schema.example, fx["tensor_values"][port.tensor]["sizes"]))
    port.ranges = [(size, size) if isinstance(size, int) else _bounds(ranges.get(size) or {}) for size in shape]


def _bounds(constraint: Json) -> tuple[int, int]:
    low, high = constraint.get("min_val"), constraint.get("max_val")
    return max(int(low or 0), 0), int(high) if high is not None and high < _UNLIMITED else -1
