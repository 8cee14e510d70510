"""Choosing the input sizes at which two graphs are compared."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from mdiff.diffing.normalise.dims import BATCH, Dims, Sizes
from mdiff.diffing.normalise.steps import Net
from mdiff.diffing.normalise.trace import trace
from mdiff.graph import Graph, Node, Shape, Tensor
from mdiff.graph.dtypes import INTEGERS

# Sizes for dimensions that both models leave free, as (batch, length, side of an image), tried until the graphs fit.
PROBES = ((2, 23, 96), (1, 23, 96), (1, 128, 224), (1, 16000, 256), (1, 1, 32))
MOST_HINTS = 4  # sizes to try from the constants of a step that fits at none of those


class Sized(NamedTuple):
    a: Net
    b: Net
    sizes: Sizes
    misfits: tuple[dict[Node, str], dict[Node, str]]  # where a model that claims to be dynamic has a size baked in

    @property
    def conflicts(self) -> int:
        return len(self.a.conflicts) + len(self.b.conflicts)


def trace_pair(a: Graph, b: Graph, shapes: Mapping[str, Shape]) -> Sized:
    search = _Search(a, b, shapes)
    best = search.best()
    for side, net in enumerate((best.a, best.b)):
        if net.conflicts and search.dims.dynamic(side):
            best.misfits[side][net.conflicts[0]] = "one size"
        elif not net.conflicts:
            best.misfits[side].update(search.baked(side, best.sizes))
    return best


def trace_alone(graph: Graph) -> Net:
    search = _Search(graph, graph, {})
    return search.trace(0, next(search.candidates()))


class _Search:
    def __init__(self, a: Graph, b: Graph, shapes: Mapping[str, Shape]) -> None:
        self._graphs, self.dims = (a, b), Dims(a, b, shapes)
        self._kinds = [frozenset(op.kind for node in graph.nodes for op in node.meaning) for graph in (a, b)]
        self._tried: list[Sized] = []

    def trace(self, side: int, sizes: Sizes) -> Net:
        return trace(self._graphs[side], self.dims.bind(side, sizes), self._kinds[1 - side])

    def best(self) -> Sized:
        for sizes in self.candidates():
            if all(sizes != earlier.sizes for earlier in self._tried):
                self._tried.append(Sized(self.trace(0, sizes), self.trace(1, sizes), sizes, ({}, {})))
                if not self._tried[-1].conflicts:
                    break
        return min(self._tried, key=lambda pair: pair.conflicts)

    def candidates(self) -> Iterator[Sizes]:
        for stated in (self.dims.defaults, {}):
            yield from (self._sizes(probe, stated) for probe in PROBES)
        nearest = min(self._tried, key=lambda pair: pair.conflicts)
        for size in islice(dict.fromkeys((*_hints(nearest.a), *_hints(nearest.b))), MOST_HINTS):
            yield self._sizes((1, size, size), {})

    def baked(self, side: int, sizes: Sizes) -> dict[Node, str]:
        """Folding at a size that a file suggested would hide that size being baked in, so others are traced too."""
        for name in self.dims.dynamic(side):
            if name not in self.dims.fixed and sizes[name] == PROBES[0][self.dims.roles[name]]:
                continue
            others = filter(None, (sizes[name] * 2, sizes[name] // 2))  # the first may just exceed a table of positions
            first: list[Node] = []
            for size in others:
                if not (conflicts := self.trace(side, self._with_totals(sizes | {name: size})).conflicts):
                    break
                first = first or conflicts
            else:
                if first:
                    return {first[0]: f"{name} = {sizes[name]}"}
        return {}

    def _sizes(self, probe: tuple[int, int, int], stated: Sizes) -> Sizes:
        free = {name: probe[role] for name, role in self.dims.roles.items()}
        return self._with_totals(free | stated | self.dims.fixed) | self.dims.fixed

    def _with_totals(self, sizes: Sizes) -> Sizes:
        """A decoder's mask spans past and new tokens. Exporters call that "total_length" or "past_length + 1"."""
        totals = [name for name in sizes if "+" in name or "total" in name.lower()]
        parts = [size for name, size in sizes.items() if self.dims.roles[name] != BATCH and name not in totals]
        return sizes | dict.fromkeys(totals if parts else (), sum(parts))


def _hints(net: Net) -> Iterator[int]:
    """The sizes that the constants of the first misfit mention."""
    for name in (name for node in net.conflicts[:1] for op in node.meaning for name in op.inputs):
        if isinstance(tensor := net.values.get(name), Tensor):
            is_shape = tensor.dtype in INTEGERS and 0 < tensor.size <= 8 and not tensor.absent
            yield from (size for size in (tensor.array().ravel().tolist() if is_shape else tensor.shape) if size > 1)
