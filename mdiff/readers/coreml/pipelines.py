"""A pipeline's stages, joined into one graph by the names of their features."""

from collections.abc import Iterable
from typing import Any

from mdiff.graph import Builder, Graph, Node, Port
from mdiff.graph.joining import Joiner
from mdiff.readers.coreml import interface, parameters
from mdiff.readers.kit.naming import resolve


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


def join(description: Any, stages: Iterable[tuple[str, Graph]]) -> Graph:
    graph = Graph("main", inputs=_ports(description.input), ordered=False)
    features, joiner = {port.name: port for port in graph.inputs}, Joiner(graph)
    unread = dict(features)
    for position, (name, stage) in enumerate(stages):
        for port in stage.inputs:
            if source := unread.pop(port.name, None):  # the stage knows its input best
                source.value = port.value
        fed = {port.tensor: resolve(features, port.name, f"the stage {name!r}") for port in stage.inputs}
        added = joiner.add(stage, f"{name}.{position}", fed)
        for node in added.walk():
            node.scope = f"{name}/{node.scope}".rstrip("/")
        for port in added.outputs:
            features[port.name] = port
            unread.pop(port.name, None)
    graph.outputs = [resolve(features, feature.name, "an output") for feature in description.output]
    return graph


def _ports(descriptions: Any) -> list[Port]:
    features = map(interface.from_protobuf, descriptions)
    return [Port(feature.name, feature.name, feature.flexible_value) for feature in features]
