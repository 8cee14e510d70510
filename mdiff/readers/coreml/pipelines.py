"""A pipeline's stages, joined into one graph by the names of their features."""

from collections.abc import Iterable, Iterator
from typing import Any

from mdiff.errors import MdiffError
from mdiff.graph import Builder, Graph, Node, Op, Port, dtypes
from mdiff.graph.vocabulary import DEFAULTS
from mdiff.readers.coreml import interface, parameters


def single_node(kind: str, spec: Any, outer: Builder) -> Graph:
    """A model that is not neural, such as a linear classifier or a forest."""
    graph = Graph("main", inputs=_ports(spec.description.input), outputs=_ports(spec.description.output), ordered=False)
    taken = {port.name for port in graph.inputs}
    for port in graph.outputs:
        port.tensor = f"{port.name}@2" if port.name in taken else port.name
    graph.values = {port.tensor: port.value for port in graph.inputs + graph.outputs}
    described = dict(parameters.columns([getattr(spec, kind)]))
    node = Node(kind, kind, [port.tensor for port in graph.inputs], [port.tensor for port in graph.outputs], described)
    node.meaning = [parameters.literal(Builder(graph, outer), node, described)]
    graph.nodes.append(node)
    return graph


def join(description: Any, stages: Iterable[tuple[str, Graph]], root: Builder) -> Graph:
    graph = Graph("main", inputs=_ports(description.input), ordered=False)
    features = {port.name: port for port in graph.inputs}
    taken = set(features)
    unread = set(features)
    for position, (name, stage) in enumerate(stages):
        names = {tensor: f"{name}.{position}/{tensor}" for tensor in _defined(stage) if tensor in taken}
        for port in stage.inputs:
            names[port.tensor] = _feature(features, port.name, f"the stage {name!r}").tensor
            if port.name in unread and features[port.name].tensor == port.name:  # the stage knows its input best
                features[port.name].value = port.value
            unread.discard(port.name)
            _convert(stage, port, features[port.name].value.dtype, root)
        _rename(stage, names)
        for node in stage.walk():
            node.scope = f"{name}/{node.scope}".rstrip("/")
        taken.update(_defined(stage))
        graph.nodes += stage.nodes
        graph.constants |= stage.constants
        graph.values = stage.values | graph.values
        features |= {port.name: port for port in stage.outputs}
    graph.outputs = [_feature(features, feature.name, "an output") for feature in description.output]
    return graph


def _ports(descriptions: Any) -> list[Port]:
    features = map(interface.from_protobuf, descriptions)
    return [Port(feature.name, feature.name, feature.flexible_value) for feature in features]


def _feature(features: dict[str, Port], name: str, reader: str) -> Port:
    if name not in features:
        raise MdiffError(f"{reader} reads {name!r}, which nothing before it defines")
    return features[name]


def _convert(stage: Graph, port: Port, given: str, root: Builder) -> None:
    """Core ML hands a stage its input in the type that the stage declares."""
    if not given or port.value.dtype in ("", given) or port.value.dtype not in dtypes.CODES:
        return
    for node in stage.nodes:
        if port.tensor in node.inputs:
            cast = Op("Cast", [port.tensor], [root.fresh()], DEFAULTS["Cast"] | {"to": dtypes.CODES[port.value.dtype]})
            for op in node.meaning:
                op.inputs = [cast.outputs[0] if tensor == port.tensor else tensor for tensor in op.inputs]
            node.meaning.insert(0, cast)


def _defined(stage: Graph) -> Iterator[str]:
    for graph in stage.with_bodies():
        yield from graph.constants
        yield from (port.tensor for port in graph.inputs)
        yield from (output for node in graph.nodes for output in node.outputs)


def _rename(stage: Graph, names: dict[str, str]) -> None:
    def renamed(tensors: Iterable[str]) -> list[str]:
        return [names.get(tensor, tensor) for tensor in tensors]

    for graph in stage.with_bodies():
        graph.constants = dict(zip(renamed(graph.constants), graph.constants.values()))
        graph.values = dict(zip(renamed(graph.values), graph.values.values()))
        for port in graph.inputs + graph.outputs:
            port.tensor = names.get(port.tensor, port.tensor)
        for node in graph.nodes:
            node.inputs, node.outputs = renamed(node.inputs), renamed(node.outputs)
            for op in node.meaning:
                op.inputs, op.outputs = renamed(op.inputs), renamed(op.outputs)
