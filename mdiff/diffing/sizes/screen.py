"""Whether a verdict at one size holds at another, told from two sweeps of each model.

It holds if all that changes with the size changes alike in both. If not, the models need a second look at that size.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from mdiff.diffing.sizes.outcomes import Outcome
from mdiff.diffing.sizes.sampled import is_affordable
from mdiff.diffing.sizes.sweep import Sweep, Sweeper
from mdiff.graph import UNKNOWN_SHAPE, Array, Node, Op, Tensor, Unknown
from mdiff.graph.dtypes import FLOATS
from mdiff.ops.layout import scattered

SAMPLES = 1 << 14  # of a constant that is too large to make
MASKED = -1e4  # converters put any number below it in the place of any other
ROUNDING = 0.1  # relative: constants that are further apart than this do not stand for each other

Resized = tuple[Tensor | None, Tensor | None]  # a constant at two sizes


class Doubt(NamedTuple):
    about: Hashable  # the same at every size at which it arises
    parted: bool  # something that agreed no longer does; otherwise it has no counterpart to be held against


class Changes:
    """What became of one model's shapes, settings and folded constants, from one size to another."""

    def __init__(self, sweeper: Sweeper, before: Sweep, after: Sweep, ignored: Container[Op]) -> None:
        self.dims: defaultdict[int, set[int]] = defaultdict(set)
        self.settings: set[tuple[Hashable, Hashable]] = set()
        self.constants: dict[Resized, Node] = {}
        self.outputs = {(before[port.tensor].shape, after[port.tensor].shape) for port in sweeper.graph.outputs}
        lines = zip(sweeper.lines, before.outcomes, after.outcomes)
        changed = {(x, y): line.node for line, x, y in lines if x is not y and line.op not in ignored}
        for (x, y), node in changed.items():
            self._add(x, y, node)
        for name in (port.tensor for port in sweeper.graph.outputs):
            if isinstance(old := before[name], Tensor) and isinstance(new := after[name], Tensor) and old is not new:
                for line in (line for line in sweeper.lines if name in line.op.outputs):
                    self.constants[old, new] = line.node
        dtypes = {result.dtype for _, y in changed for result in y.results if isinstance(result, Tensor)}
        self.rounding = max((FLOATS[dtype][0] for dtype in dtypes if dtype in FLOATS), default=0)  # of the constants

    @property
    def is_affordable(self) -> bool:
        """Whether the judge could make all constants at the second size. Some grow with its square."""
        return all(is_affordable(after) for _, after in self.constants if after)

    def _add(self, before: Outcome, after: Outcome, node: Node) -> None:
        for x, y in zip(before.results, after.results):
            for old, new in (
                () if isinstance(x, Tensor) or UNKNOWN_SHAPE in (x.shape, y.shape) else zip(x.shape, y.shape)
            ):
                if old != new or old > 1:
                    self.dims[old].add(new)
        if before.settings != after.settings:
            self.settings.add((before.settings, after.settings))
        self.constants |= {(x, y): node for x, y in zip_longest(before.constants, after.constants) if x is not y}


def doubts(a: Changes, b: Changes) -> set[Doubt]:
    found = {Doubt(size, True) for size in a.dims.keys() & b.dims.keys() if _went_apart(size, a, b)}
    # Where the judge cannot look again, the rounding that it would have allowed is allowed here.
    slack = 1e-6 + (0 if a.is_affordable and b.is_affordable else 2 * max(a.rounding, b.rounding))
    for ours, theirs in ((a, b), (b, a)):
        for changes in ("settings", "outputs"):
            known = getattr(theirs, changes)
            before = {old for old, _ in known}
            lone = (old for old, new in getattr(ours, changes) - known if changes == "settings" or old in before)
            found |= {Doubt(old, old in before or not old) for old in lone}
        found.update(_on_constants(list(ours.constants), list(theirs.constants), slack))
    return found


def ruined(a: Changes, b: Changes) -> Iterator[Node]:
    """The nodes of A with a constant that agreed with B's and is now far from it, where one model rounds more."""
    for (before, after), node in a.constants.items() if a.rounding != b.rounding else ():
        twins = (other for old, other in b.constants if _distance(before, old) <= ROUNDING)
        if ROUNDING < min((_distance(after, other) for other in twins), default=0) < np.inf:
            yield node


def _went_apart(size: int, a: Changes, b: Changes) -> bool:
    """A dimension that stays as it is may have that size by chance."""
    ours, theirs = a.dims[size] - {size}, b.dims[size] - {size}
    return bool(ours and theirs) and ours != theirs


def _on_constants(ours: Sequence[Resized], theirs: Sequence[Resized], slack: float) -> Iterator[Doubt]:
    """A constant may be off from its counterpart by as much as it was at the first size, where it was judged."""
    for before, after in ours:
        twins = [(error, other) for old, other in theirs if (error := _distance(before, old)) <= ROUNDING]
        if not any(_distance(after, other) <= 2 * error + slack for error, other in twins):
            yield Doubt(before, bool(twins))


def _distance(a: Tensor | None, b: Tensor | None) -> float:
    if a is b:
        return 0
    if not (a and b) or a.size != b.size or a.absent or b.absent:
        return np.inf
    try:
        x, y = (_values(tensor, is_affordable(a) and is_affordable(b)) for tensor in (a, b))
    except Unknown:
        return np.inf
    scale = abs(x).max(initial=1e-30, where=np.isfinite(x))
    return float(abs(np.subtract(x, y, out=np.zeros(x.shape), where=x != y)).max(initial=0) / scale)


def _values(tensor: Tensor, whole: bool) -> Array:
    values = tensor.array().ravel() if whole else tensor.take(_positions(tensor.size, tensor.shape[-1]))
    return np.maximum(values.astype(np.float64), MASKED if tensor.dtype in FLOATS else -np.inf)


def _positions(size: int, row: int) -> Array:
    """Some from all over, and the four corners, where the edge of a window first shows.

    The end of the last row but one shows whether the last two positions are told apart.
    """
    run = np.arange(min(SAMPLES // 16, row))
    corners = run, row - 1 - run, size - row + run, size - 1 - run
    return np.concatenate([scattered(range(SAMPLES), size), *corners, (size - row - 1 - run) % size])
