"""The tree of layers."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field


@dataclass(slots=True, eq=False)
class Layer:
    name: str
    path: str
    parent: Layer | None = None
    children: dict[str, Layer] = field(default_factory=dict)
    positions: list[int] = field(default_factory=list)  # its rows, those of its children included

    @property
    def lineage(self) -> list[Layer]:
        """The layers from the top down to this one, without the root."""
        return [*self.parent.lineage, self] if self.parent else []


class Tree:
    DEPTH = 12  # deeper scopes stay together in one name

    def __init__(self, paths: Sequence[str]) -> None:
        self.root = Layer("", "")
        self.by_path = {"": self.root}
        for position, path in enumerate(paths):
            layer = self.by_path.get(path) or self._add(path)
            while layer.parent:
                layer.positions.append(position)
                layer = layer.parent

    def _add(self, path: str) -> Layer:
        layer = self.root
        for name in path.split("/", self.DEPTH):
            if name not in layer.children:
                layer.children[name] = Layer(name, f"{layer.path}/{name}" if layer.parent else name, layer)
            layer = layer.children[name]
        self.by_path[path] = layer
        return layer

    def visible(self, expanded: Container[str], key: Callable[[Layer], float] | None = None) -> list[Layer]:
        """The layers from top to bottom as they are drawn, siblings in the order of `key` or else of the graph."""
        found: list[Layer] = []

        def visit(parent: Layer) -> None:
            for layer in sorted(parent.children.values(), key=key) if key else parent.children.values():
                found.append(layer)
                if layer.path in expanded:
                    visit(layer)

        visit(self.root)
        return found
