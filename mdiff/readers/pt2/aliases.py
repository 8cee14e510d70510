"""In-place ops, written out as pure ones.

A write gives its tensor a new version, and so every tensor that it is a view of. Any other view of the same storage
is then out of date, and is taken again when it is next read.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from mdiff.errors import MdiffError
from mdiff.graph import Builder, Node, dtypes
from mdiff.readers import aten
from mdiff.readers.aten import Memory, Name, Operator, Storage
from mdiff.readers.aten.views import ALIASES, written_through
from mdiff.readers.kit import files
from mdiff.readers.pt2 import schema


class View(NamedTuple):
    """How a tensor was taken from another."""

    of: str
    node: Node
    operator: Operator
    arguments: Mapping[str, Any]
    output: int


class Versions(Storage):
    """For each tensor of the file, the tensor of the graph that now holds its values."""

    def __init__(self, builder: Builder, metas: Mapping[str, schema.Json]) -> None:
        self._builder, self._metas = builder, metas
        self._latest: dict[str, str] = {}
        self._original: dict[str, str] = {}
        self._views: dict[str, View] = {}
        self._bases: dict[str, str] = {}
        self._writes: Counter[str] = Counter()  # by base
        self._seen: Counter[str] = Counter()  # how many of its base's writes each view has taken in

    def memory(self, tensor: str, rank: int) -> Memory | None:
        return schema.memory(meta) if (meta := self._meta(tensor)) else None

    def is_complex(self, tensor: str) -> bool:
        return bool(meta := self._meta(tensor)) and schema.dtype(meta["dtype"]) in dtypes.COMPLEX_PARTS

    def base(self, name: str) -> str:
        return self._bases.get(name, name)

    def was_written(self, name: str) -> bool:
        return self._writes[self.base(name)] > 0

    def add_view(self, name: str, view: View) -> None:
        self._views[name], self._bases[name] = view, self.base(view.of)
        self._seen[name] = self._writes[self._bases[name]]

    def read(self, name: str) -> Name:
        stale, writes = [name], self._writes[self.base(name)]
        while stale[-1] in self._views and self._seen[stale[-1]] != writes:
            stale.append(self._views[stale[-1]].of)
        for each in reversed(stale[:-1]):
            view = self._views[each]
            if view.operator.stem in ALIASES:
                self._set(each, self._held(view.of))
                continue
            outputs = [self.next_version(each) if i == view.output else "" for i in range(len(view.node.outputs))]
            self._add(view.node, view.node.op, view.operator, self._arguments(view), outputs)
            self._set(each, outputs[view.output])
        return self._held(name)

    def write(self, name: str, tensor: str, node: Node) -> None:
        """`node` has made `tensor`, which is what `name` holds from now on."""
        if view := self._views.get(name):
            self.read(view.of)  # an op with `out` writes to a tensor that it has not read
        self._writes[self.base(name)] += 1
        self._set(name, tensor)
        while view := self._views.get(name):
            name = view.of
            if view.operator.stem not in ALIASES:
                operator = written_through(view.operator, view.output, len(view.node.outputs))
                arguments, tensor = {**self._arguments(view), "src": Name(tensor)}, self.next_version(name)
                self._add(node, operator.name, operator, arguments, [tensor])
            self._set(name, tensor)

    def next_version(self, name: str) -> str:
        tensor = f"{name}@{len(self._builder.graph.nodes)}"
        self._builder.graph.values[tensor], self._original[tensor] = self._builder.value(name), name
        return tensor

    def _meta(self, tensor: str) -> schema.Json:
        return self._metas.get(self._original.get(tensor, tensor))

    def _held(self, name: str) -> Name:
        return Name(self._latest.get(name, name))

    def _set(self, name: str, tensor: str) -> None:
        self._latest[name] = tensor
        self._original.setdefault(tensor, name)
        self._seen[name] = self._writes[self.base(name)]

    def _arguments(self, view: View) -> dict[str, Any]:
        return {**view.arguments, view.operator.parameters[0]: self._held(view.of)}

    def _add(self, cause: Node, op: str, operator: Operator, arguments: Mapping[str, Any], outputs: list[str]) -> None:
        if len(self._builder.graph.nodes) > files.MAX_NODES:  # each write may go through a long chain of views
            raise MdiffError(f"its in-place ops come to more than {files.MAX_NODES:,} nodes")
        node = aten.add_node(self._builder, max(outputs), op, operator, arguments, outputs, storage=self)
        node.scope, node.source = cause.scope, cause.source
