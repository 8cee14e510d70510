"""The tree of layers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

_NEARLY_ALL = 0.8


@dataclass(slots=True, eq=False)
class Layer:
    name: str
    path: str
    parent: Layer | None = None
    children: list[Layer] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)  # its rows, those of its children included

    @property
    def ancestry(self) -> list[Layer]:
        """The layers from the top down to this one, without the root."""
        return [*self.parent.ancestry, self] if self.parent else []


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
        above, _, name = path.rpartition("/")
        if above.count("/") >= self.DEPTH:
            *parts, name = path.split("/", self.DEPTH)
            above = "/".join(parts)
        parent = self.by_path.get(above) or self._add(above)
        layer = self.by_path[path] = Layer(name, path, parent)
        parent.children.append(layer)
        return layer

    @property
    def trunk(self) -> list[Layer]:
        """The layers that only wrap the model: each holds nearly all of its rows."""
        total = sum(len(layer.positions) for layer in self.root.children)
        return [layer for layer in self.by_path.values() if len(layer.positions) > _NEARLY_ALL * total]

    def visible(self, expanded: Iterable[str], children: Callable[[Layer], list[Layer]]) -> list[Layer]:
        """The layers from top to bottom, with the children of those whose paths are `expanded`."""
        found = list(children(self.root))
        for layer in filter(None, map(self.by_path.get, sorted(expanded))):
            if layer in found:
                below = found.index(layer) + 1
                found[below:below] = children(layer)
        return found
