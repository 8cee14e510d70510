"""The names under which a quantiser can be told to leave rows alone."""

from collections.abc import Iterator, Sequence

from mdiff.graph import Model, Node
from mdiff.results.diff import Row
from mdiff.running.blame.sites import Sites

_PLUMBING = {"Cast", "DequantizeLinear", "DynamicQuantizeLinear", "Identity", "QuantizeLinear"}


def names_of(rows: Sequence[Row], sites: Sites, target: Model) -> tuple[str, ...]:
    name = _BY_FORMAT.get(target.format, _node_name)
    return tuple(dict.fromkeys(filter(None, (name(row, node) for row in rows for node in _workers(row, sites)))))


def _workers(row: Row, sites: Sites) -> Iterator[Node]:
    """The row's nodes in B that work on codes, or else all that work on its values."""
    varying = sites.plan.programs[1].varying
    nodes = [node for node in row.b if not varying.isdisjoint(node.outputs)]
    working = [node for node in nodes if not {op.kind for op in node.meaning} <= _PLUMBING]
    yield from [node for node in working if node in sites.quantised] or working or nodes


def _node_name(_: Row, node: Node) -> str:
    return node.name


def _source_name(row: Row, node: Node) -> str:
    """ONNX Runtime's quantisers take the names in the float model, and put suffixes on them."""
    stems = (source.name for source in row.a if source.name and node.name.startswith(source.name))
    return max(stems, key=len, default=node.name)


def _module_name(row: Row, node: Node) -> str:
    """An ExecuTorch program keeps no module paths, but its source does."""
    return (node.scope or row.layer).replace("/", ".")


_BY_FORMAT = {"onnx": _source_name, "pt2": _module_name, "executorch": _module_name}
