"""One model as stable text, a line for each node, for reading and for line-based diffs."""

from collections.abc import Iterator

from mdiff.graph import Node, Port, Tensor
from mdiff.graph.digests import tensor_digest
from mdiff.reports.wording import MOST_VALUES, signature, spell
from mdiff.results.diff import Comparison, Frame


def listing(comparison: Comparison, weights: bool) -> Iterator[str]:
    model = comparison.a
    yield from (f"metadata {key}: {value}" for key, value in sorted(model.metadata.items()))
    for name, graph in model.graphs.items():
        prefix = f"{name}: " if len(model.graphs) > 1 else ""
        yield from (f"{prefix}input {_port(port)}" for port in graph.inputs)
        yield from (f"{prefix}output {_port(port)}" for port in graph.outputs)
    place = ""
    for row in comparison.rows:
        if place != (place := "/".join(filter(None, [row.graph, *row.within]))):
            yield f"in {place or 'the main graph'}:"
        yield from (_node(node, row.frames[0], weights) for node in row.a)


def _port(port: Port) -> str:
    dtype, shape, _ = port.value
    sizes = "" if shape is None else spell(["?" if size is None else size for size in shape])
    return f"{port.name} {dtype}{sizes} {port.allowed}".rstrip()


def _node(node: Node, frame: Frame, weights: bool) -> str:
    operands = (_constant(frame.constants[name], weights) if name in frame.constants else name for name in node.inputs)
    return f"{', '.join(node.outputs)} = {signature(node)} ({', '.join(operands)})"


def _constant(tensor: Tensor, weights: bool) -> str:
    if tensor.absent:
        return f"{tensor!r} absent"
    return f"{tensor!r} #{tensor_digest(tensor)[:8]}" if weights and tensor.size > MOST_VALUES else spell(tensor)
