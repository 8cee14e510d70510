"""Two graphs, swept at the same sizes."""

from collections.abc import Container, Hashable, Mapping, Sequence
from functools import cached_property, partial

from mdiff.diffing.normalise.counts import COUNTED
from mdiff.diffing.normalise.trace import Sized
from mdiff.diffing.sides import SIDES
from mdiff.diffing.sizes.dims import FOUND, Dims, Sizes
from mdiff.diffing.sizes.fit import Attempt, Fit, Plan, fit, numbers_in
from mdiff.diffing.sizes.outcomes import Flowing, Known, Outcomes
from mdiff.diffing.sizes.sweep import Sweep, Sweeper, Watched
from mdiff.graph import Graph, Op
from mdiff.ops.shapes import DATA_DEPENDENT_SIZE

MOST_KEPT = 64  # sweeps, while sizes are being fitted


class Pair:
    ignored: Container[Op] = ()  # ops whose dependence on sizes is compared elsewhere

    def __init__(self, graphs: Sequence[Graph], dims: Dims, watched: Sequence[Watched] = (Watched(),) * 2) -> None:
        self.graphs, self.dims, self._watched = graphs, dims, watched
        self._swept: dict[frozenset[tuple[str, int]], list[Sweep]] = {}
        self._unfed: dict[Hashable, Sweep] = {}

    @cached_property
    def sweepers(self) -> list[Sweeper]:
        outcomes = Outcomes()
        return [Sweeper(graph, outcomes, names) for graph, names in zip(self.graphs, self._watched)]

    @cached_property
    def plan(self) -> Plan:
        may_count = any(op.kind in COUNTED for graph in self.graphs for node in graph.walk() for op in node.meaning)
        return fit(self.dims, may_count and any(sweeper.counts for sweeper in self.sweepers), self.attempts())

    def fitted_alone(self, side: int) -> Plan:
        """Without the sizes that the other model or the caller fixes."""
        return fit(self.dims.alone(side), self.sweepers[side].counts, [partial(self._attempt, side)])

    def attempts(self) -> list[Attempt]:
        return [partial(self._attempt, side) for side in SIDES]

    def sweep(self, side: int, sizes: Sizes, feeds: Mapping[str, Known] | None = None) -> Sweep:
        shapes, ports = self.dims.bind(side, sizes), self.graphs[side].inputs
        inputs: dict[str, Known] = {port.tensor: Flowing(port.value.dtype, shapes[port.tensor]) for port in ports}
        return self.sweepers[side].at({**inputs, **(feeds or {})}, sizes.get(FOUND, DATA_DEPENDENT_SIZE))

    def sweeps(self, sizes: Sizes) -> list[Sweep]:
        """With the inputs fed that follow from the sizes."""
        if (key := frozenset(sizes.items())) not in self._swept:
            self._swept[key] = [self.sweep(side, sizes, self.feeds(side, sizes)) for side in SIDES]
        return self._swept[key]

    def feeds(self, side: int, sizes: Sizes) -> Mapping[str, Known]:
        """The inputs whose values follow from the sizes."""
        return {}

    def comparable(self, sizes: Sizes) -> bool:
        """Whether the nets stand for the same call, at sizes where both fit."""
        return True

    def sized(self, sizes: Sizes) -> list[Sized]:
        found = sizes.get(FOUND, DATA_DEPENDENT_SIZE)
        return [Sized(graph, self.dims.bind(side, sizes), found) for side, graph in enumerate(self.graphs)]

    def unfed(self, side: int, sizes: Sizes) -> Sweep:
        key = side, sizes.get(FOUND), *self.dims.bind(side, sizes).values()
        if key not in self._unfed:
            if len(self._unfed) > MOST_KEPT:
                self._unfed.clear()
            self._unfed[key] = self.sweep(side, sizes)
        return self._unfed[key]

    def _attempt(self, side: int, sizes: Sizes) -> Fit:
        outcomes = self.unfed(side, sizes).outcomes
        if outcomes and (clash := outcomes[-1].clash):
            return Fit((len(outcomes) - 1, clash.parts_before), numbers_in(clash))
        return Fit((len(outcomes), 0), ())
