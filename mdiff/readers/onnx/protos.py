"""Small questions to ONNX's messages: their opsets, their bodies, and what those take from outside."""

from typing import Any

Opsets = dict[str, int]


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(proto: Any) -> Opsets:
    return {domain_of(entry.domain): entry.version for entry in proto.opset_import}


def bodies_of(node: Any) -> list[Any]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def captured(body: Any) -> list[str]:
    """The tensors that a GraphProto takes from the graphs around it."""
    sparse = (tensor.values for tensor in body.sparse_initializer)
    own = {named.name for named in (*body.input, *body.initializer, *sparse)}
    used = [output.name for output in body.output]
    for node in body.node:
        own.update(node.output)
        used += [*node.input, *(name for inner in bodies_of(node) for name in captured(inner))]
    return [name for name in used if name not in own]
