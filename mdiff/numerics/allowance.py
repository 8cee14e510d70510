"""How far apart rounding may have put each value of two tensors, worked out a chunk at a time."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from mdiff.graph import UNBOUNDED, Array, Tensor, slabs
from mdiff.graph.dtypes import FLOATS
from mdiff.numerics.error_model import MARGIN, NOISE, is_quantised

_OPEN = UNBOUNDED / 2**20  # a palette's outermost entries have such bounds, even after they have been scaled


class Allowance:
    """For the distance of B from A times `scale`, which may itself be off by the share `scale_bound`."""

    def __init__(self, a: Tensor, b: Tensor, scale: float, scale_bound: float) -> None:
        self._tensors, self._weights, self._scale_bound = (a, b), (abs(scale), 1), scale_bound
        self._noise = NOISE * (a.dtype in FLOATS or b.dtype in FLOATS)
        self._coarser_first = sorted((0, 1), key=lambda side: -FLOATS.get((a, b)[side].storage, (1,))[0])
        self._widest_cells: dict[int, float] = {}

    def growing(self, p: Array, q: Array, error: Array, bound_of: Callable[[int], Array | None]) -> Iterator[Array]:
        """Ever more of it, and at last all. Most chunks need only the term of the coarser storage.

        `p` and `q` are the scaled values and `error` their distance. `bound_of` works out the error bound of a side.
        """
        known, relative, floor = None, self._scale_bound, 0.0

        def total() -> Array:
            allowed: Array = abs(p)
            allowed *= MARGIN * relative + self._noise
            allowed += MARGIN * floor
            if known is not None:
                allowed += known
            return allowed

        for side in self._coarser_first:
            if (bound := bound_of(side)) is None:
                share, smallest, _ = FLOATS.get(self._tensors[side].storage, (0, 0, 0))
                relative, floor = relative + share, floor + smallest * self._weights[side] / 2
            else:
                term = _unrepeated(self._closed(side, bound, (p, q), error)) * (MARGIN * self._weights[side])
                known = term if known is None else known + term
            if side == self._coarser_first[0]:
                yield total() if known is None else known
        yield (allowed := total())
        yield allowed + self._noise * self._typical * self._weights[0]

    @cached_property
    def _typical(self) -> float:
        a = self._tensors[0]
        sample = np.sort(abs(a.take(np.arange(0, a.size, a.size // 64 + 1)).astype(float)))
        return min(1.0, float(sample[len(sample) // 2]))

    def _closed(self, side: int, bound: Array, values: tuple[Array, Array], error: Array) -> Array:
        """A palette's outermost entries stand for any value beyond them, unless that is itself a palette's entry.

        Towards the other entries, they are given the reach of the widest among those.
        """
        if 0 in bound.strides or bound.max() < _OPEN:
            return bound
        own, other = values[side], values[1 - side]
        at, closed = np.flatnonzero(bound >= _OPEN), bound.copy()
        ends = own.take(at)
        outwards = ((other.take(at) > ends) == (ends > own.mean())) & (not is_quantised(self._tensors[1 - side]))
        closed.reshape(-1)[at] = 0
        reach = float(closed.max())
        if (~outwards & (error.take(at) > reach * self._weights[side])).any():  # other chunks may have wider cells
            reach = self._widest_cell(side)
        closed.reshape(-1)[at] = np.where(outwards, bound.take(at), reach)
        return closed

    def _widest_cell(self, side: int) -> float:
        """If all entries are outermost, their cells meet halfway."""
        if side not in self._widest_cells:
            cells: list[float] = []
            ends: list[float] = []
            for _, (chunk,) in slabs.chunks(self._tensors[side]):
                bound = chunk.error_bound()
                assert bound is not None
                if (is_inner := bound < _OPEN).any():
                    cells.append(np.fmax.reduce(bound * is_inner, axis=None))
                else:
                    ends += chunk.array().min(), chunk.array().max()
            self._widest_cells[side] = float(max(cells) if cells else np.ptp(ends) / 2)
        return self._widest_cells[side]


def _unrepeated(values: Array) -> Array:
    """What a broadcast array was made from."""
    return values[tuple(slice(None if stride else 1) for stride in values.strides)]
