"""Layers into a graph: naming tensors, ports and state."""

from __future__ import annotations

from mdiff.errors import MdiffError
from mdiff.graph import Builder, Graph, Node, Op, Port, Value
from mdiff.graph.order import runnable_order
from mdiff.readers.kit import naming
from mdiff.readers.kit.call import Results
from mdiff.readers.names import as_layer
from mdiff.readers.openvino import arithmetic, control, movement, quantised, recurrent, spatial
from mdiff.readers.openvino.call import Call, Translation
from mdiff.readers.openvino.document import DTYPES, Layer, Net, Source, listed
from mdiff.readers.openvino.weights import WeightsFile

TRANSLATIONS = {
    kind: translation
    for module in (arithmetic, movement, quantised, recurrent, spatial)
    for kind, translation in module.TRANSLATIONS.items()
}

_PORTS = {"Const": (0, 1), "Parameter": (0, 1), "Result": (1, 0)}  # how many inputs and outputs these have


def main_graph(net: Net, weights: WeightsFile) -> Graph:
    scope = Scope("main", net, weights, None)
    graph = scope.graph
    graph.inputs = [scope.parameter(layer) for layer in net.of_type("Parameter")]
    scope.run()
    graph.outputs = [*map(scope.result, net.of_type("Result")), *scope.updates]
    graph.ordered = not scope.states
    return graph


class Scope:
    """The main graph or a body. Every tensor, those of bodies too, gets a name of its own."""

    def __init__(self, name: str, net: Net, weights: WeightsFile, outer: Scope | None) -> None:
        self.graph = Graph(name)
        self.builder: Builder = Builder(self.graph, outer.builder if outer else None)
        self.tensors: dict[Source, str] = {}
        self.states: dict[str, str] = {}  # by variable, its value before the call
        self.updates: list[Port] = []
        self._net, self._weights, self._outer = net, weights, outer
        self._names: naming.UniqueNames = outer._names if outer else naming.UniqueNames()
        for layer in net.layers.values():
            if _PORTS.get(layer.type) not in (None, (len(layer.inputs), len(layer.outputs))):
                raise MdiffError(f"the {layer.type} {layer.name!r} has the wrong number of ports")

    def child(self, name: str, net: Net) -> Scope:
        return Scope(name, net, self._weights, self)

    def parameter(self, layer: Layer) -> Port:
        dims = listed(layer.attributes.get("shape", ()))
        value = _declared(layer, "element_type", "shape")
        name = _preferred(layer.outputs[0].names, layer.name)
        tensor = self.tensors[Source(layer, 0)] = self._declare(name, value)
        is_limited = value.shape and any(isinstance(dim, str) and dim != "?" for dim in dims)
        return Port(name, tensor, value, ranges=[_span(str(dim)) for dim in dims] if is_limited else ())

    def result(self, layer: Layer) -> Port:
        source, port = layer.inputs[0]
        tensor = self.tensors[layer.inputs[0]]
        name = _preferred(layer.names or source.outputs[port].names, source.name)
        return Port(name, tensor, self.builder.value(tensor))

    def run(self) -> None:
        """Add all layers. The Parameters must already have their tensors."""
        for layer in self._net.of_type("Const"):
            name = self.tensors[Source(layer, 0)] = self._names.fresh(layer.name)
            self.graph.constants[name] = self._weights.constant(layer)
        if any(Source(layer, 0) not in self.tensors for layer in self._net.of_type("Parameter")):
            raise MdiffError(f"a Parameter of {self.graph.name!r} is tied to no input")
        given = set(self.tensors.values())
        layers = [layer for layer in self._net.layers.values() if layer.type not in _PORTS]
        nodes = [self.node(layer) for layer in layers]
        for layer, node in zip(layers, nodes):
            node.inputs = [self.tensors[source] for source in layer.inputs]
        for at in runnable_order(nodes, [node.inputs for node in nodes], given):
            self._add(layers[at], nodes[at])

    def node(self, layer: Layer) -> Node:
        """Names its outputs. One of several that nothing reads has no name."""
        outputs = [""] * len(layer.outputs)
        for port, output in enumerate(layer.outputs):
            if port == 0 or port in layer.used:
                name = f"{layer.name}:{port}" if port else layer.name
                outputs[port] = self.tensors[Source(layer, port)] = self._declare(name, output.value)
        scope, hints = _scope(layer.name), layer.hints or None
        return Node(layer.name, layer.type, (), outputs, layer.attributes, scope=scope, rounding=hints)

    def _add(self, layer: Layer, node: Node) -> None:
        if any(self.builder.value(name).shape is None for name in node.inputs) and layer.type != "ShapeOf":
            for name in filter(None, node.outputs):  # the file writes an unknown rank as it writes a scalar
                self.graph.values[name] = (value := self.graph.values[name])._replace(shape=value.shape or None)
        call = Call(self.builder, layer, self.tensors)
        call.add_node(node, self._translation(layer), lambda: self._literal(layer, node))

    def _translation(self, layer: Layer) -> Translation | None:
        if not layer.opset:
            return None
        if layer.bodies:
            return lambda c: control.TRANSLATIONS[layer.type](c, self)
        stateful = {} if self._outer else {"ReadValue": self._read_value, "Assign": self._assign}
        return stateful.get(layer.type) or TRANSLATIONS.get(layer.type)

    def _literal(self, layer: Layer, node: Node) -> Op:
        attrs = {key: int(value) if isinstance(value, bool) else value for key, value in layer.attributes.items()}
        bodies = dict(control.literal_bodies(layer, self))
        return Op(f"openvino.{layer.type}", node.inputs, node.outputs, attrs | bodies | {"opset": layer.opset})

    def _read_value(self, c: Call) -> Results:

        variable = c.take("variable_id")
        c.ignore("variable_type", "variable_shape")
        if variable not in self.states:
            value = _declared(c.layer, "variable_type", "variable_shape")
            self.states[variable] = self._declare(variable, value)
            self.graph.inputs.append(Port(variable, self.states[variable], value))
        if c.has(0) and not _is_zeros(c, c.layer.inputs[0]):
            self.updates.append(Port(naming.initial(variable), c[0], self.builder.value(c[0])))
        c.skip(0)
        return self.states[variable]

    def _assign(self, c: Call) -> Results:
        written = self.tensors.get(Source(c.layer, 0), c[0])
        self.updates.append(Port(naming.updated(c.take("variable_id")), written, self.builder.value(c[0])))
        return [c[0]] * len(c.layer.outputs)

    def _declare(self, stem: str, value: Value) -> str:
        self.graph.values[name := self._names.fresh(stem)] = value
        return name


def _span(dim: str) -> tuple[int, int]:
    """The bounds of a size such as "3", "1..8", "2.." or "?"."""
    low, dots, high = dim.partition("..")
    return int(low) if low.isdecimal() else 0, int(last) if (last := high if dots else low).isdecimal() else -1


def _declared(layer: Layer, dtype_key: str, shape_key: str) -> Value:
    """The type that a layer's attributes declare, where a size may be "?" or "1..8". Its port is the fallback."""
    stated = layer.outputs[0].value
    dims = listed(layer.attributes.get(shape_key, stated.shape))
    shape = None if dims == ("...",) else tuple(dim if type(dim) is int and dim >= 0 else None for dim in dims)
    if (kind := layer.attributes.get(dtype_key, "dynamic")) not in (*DTYPES, "dynamic", "undefined"):
        raise MdiffError(f"the {layer.type} {layer.name!r} has the unknown type {kind!r}")
    return Value(DTYPES.get(kind, stated.dtype), shape)


def _is_zeros(c: Call, source: Source) -> bool:
    while source.layer.type in ("Broadcast", "Convert") and source.layer.inputs:
        source = source.layer.inputs[0]
    tensor = c.stored(source)
    return tensor is not None and not tensor.absent and not tensor.array().any()


def _preferred(names: tuple[str, ...], layer_name: str) -> str:
    """Of a tensor's names, the one that people use. Tracing adds numbers."""
    return min(names, key=lambda name: (name != layer_name, name.isdigit(), name), default=layer_name)


def _scope(name: str) -> str:
    """PyTorch's layers are named "__module.layers.2.mlp/aten::linear/MatMul", and others by their path."""
    if name.startswith("__module."):
        return as_layer(name.removeprefix("__module.").partition("/")[0])
    return "" if "::" in name or name.startswith("self.") else name.rpartition("/")[0].strip("/")
