"""Rows arranged into lines. A line is one row, or a closed bundle: a folded run or a repeated finding."""

import numpy as np

from mdiff.graph import Array

_SHORTEST_FOLD = 4
_CONTEXT = 24  # rows left open on each side, shared among all runs of findings
_LEAST_CONTEXT, _MOST_CONTEXT = 2, 12


class Listing:
    """Held in arrays, so that rearranging 100,000 rows takes a few milliseconds."""

    def __init__(self, order: Array, bundles: Array, total: int) -> None:
        """`order` lists rows by position, from the top. Neighbours with equal `bundles` share a line until opened."""
        self.order = order
        self._bundles = bundles
        self._opened = np.zeros(len(order), bool)
        self._offsets = np.full(total, -1)
        self._offsets[order] = np.arange(len(order))
        self._cut()

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __contains__(self, position: int) -> bool:
        return bool(self._offsets[position] >= 0)

    def __getitem__(self, line: int) -> Array:
        return self.order[self.starts[line] : self.starts[line + 1]]

    def line_at(self, offset: int) -> int:
        return int(np.searchsorted(self.starts, offset, "right")) - 1

    def line_of(self, position: int) -> int:
        return self.line_at(self._offsets[position])

    def nearest(self, position: int) -> int:
        """This row, or the closest one in the graph that is listed."""
        return int(self.order[np.abs(self.order - position).argmin()])

    def set_open(self, position: int, opened: bool) -> None:
        """Open or close the bundle that holds this row."""
        self._opened[self._bundles == self._bundles[self._offsets[position]]] = opened
        self._cut()

    def _cut(self) -> None:
        begins = self._opened | (np.diff(self._bundles, prepend=-1) != 0)
        self.starts = np.append(np.flatnonzero(begins), len(self.order))


def fold(findings: Array) -> Array:
    """Bundles for the long runs between findings. The fewer the findings, the more is left open around each."""
    count, offsets = np.count_nonzero(np.diff(findings.astype(int), prepend=0) > 0), np.arange(len(findings))
    if not count:
        return offsets
    context = min(max(_CONTEXT // int(count), _LEAST_CONTEXT), _MOST_CONTEXT)
    near = np.convolve(findings, np.ones(2 * context + 1))[context:-context] > 0
    runs = np.cumsum(near | np.append(True, near[:-1]))
    firsts = np.searchsorted(runs, runs)
    return np.where(np.bincount(runs)[runs] >= _SHORTEST_FOLD, firsts, offsets)
