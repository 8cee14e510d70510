"""A function of one number needs no luck: it is tried along its whole range, and closely wherever it jumps."""

from collections.abc import Callable, Iterator

import numpy as np

from mdiff.diffing.judge.trial.draws import Domain, held, limits
from mdiff.diffing.judge.trial.samples import LARGEST_INTEGER, Sample
from mdiff.graph import Array
from mdiff.graph.dtypes import FLOATS

MOST_JUMPS = 1 << 10  # with more, the function is smooth or repeats itself
PARTS = 64  # into which the interval around a jump is cut

_WHOLE = np.arange(1 << 15), np.geomspace(1 << 15, LARGEST_INTEGER, 1 << 10).round()
_REAL = np.arange(1 << 12) / 8, np.geomspace(1e-4, 1e4, 1 << 12)  # eighths hold the ties of every rounding


def scan(domain: Domain, results: Callable[[Sample], list[Array]]) -> Iterator[Sample]:
    """Flat samples, in rising order. `results` gives both sides' for a sample that has been yielded."""
    whole, (low, high) = domain.dtype not in FLOATS, limits(domain)
    sizes = np.concatenate(_WHOLE if whole else _REAL)
    points = np.unique(np.clip(min(max(0, low), high) + np.concatenate([-sizes, sizes]), low, high))
    neighbours = np.ones(points.size - 1, bool)
    for _ in range(4 if whole else 2):  # finer steps between floats would show only rounding
        yield (sample := Sample([held(points, domain)], "inputs across its range", flat=True))
        changes = np.any([np.ravel(x)[1:] != np.ravel(x)[:-1] for x in results(sample)], axis=0)
        jumps = np.flatnonzero(neighbours & changes & (np.diff(points) > whole))
        if not 0 < jumps.size <= MOST_JUMPS:
            return
        points = np.linspace(points[jumps], points[jumps + 1], PARTS, axis=1).ravel()
        points, neighbours = points.round() if whole else points, np.arange(1, points.size) % PARTS > 0
