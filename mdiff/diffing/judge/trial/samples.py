"""The inputs of a trial. They span the range of each source, and go to both sides of each constant that decides."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from mdiff.diffing.judge.trial.draws import LARGEST_ORDINARY_INTEGER, ORDINARY, Domain, Draw, Draws, held
from mdiff.graph import Array, size_of
from mdiff.graph.dtypes import FLOATS

MOST_REPEATS = 32  # of one kind of sample, for small tensors
FEWEST_RESULTS = 512  # where most changes leave no trace in a result
CHEAP = 1 << 21  # values computed; up to this cost, typical samples are repeated until there are that many results
LARGEST_INTEGER = 1 << 23  # that is tried; twice as much is still whole in single precision

_TIES = np.arange(-6, 7) / 2
_SMALL_INTEGERS = np.arange(-4, 13)


class Needs(NamedTuple):
    """What it takes to exercise a region."""

    linear: bool  # any one input shows all of it
    discrete: bool
    thresholds: tuple[float, ...]  # the inputs at which a comparison, clip or remainder switches
    rows: int  # of the longest table that is in doubt
    results: int  # values at its ends
    tests_nan: bool
    tests_infinity: bool
    tests_masked_rows: bool
    tests_sign: bool


class Sample(NamedTuple):
    values: list[Array]  # by source
    words: str  # "inputs of about 30"
    ordinary: bool = True
    typical: bool = False
    flat: bool = False  # a row of any length, for a function of one number


class _Kind(NamedTuple):
    """Of sample."""

    words: str
    floats: Draw
    integers: Draw
    repeats: int = 1
    ordinary: bool = True
    typical: bool = False

    def drawn(self, domains: Sequence[Domain], repeat: int) -> Sample:
        flat = ((self.floats if domain.dtype in FLOATS else self.integers)(domain, repeat) for domain in domains)
        values = [held(each, domain).reshape(domain.shape) for each, domain in zip(flat, domains)]
        return Sample(values, self.words, self.ordinary, self.typical)


def samples(domains: Sequence[Domain], needs: Needs, cost: int) -> Iterator[Sample]:
    """Seeded. The first is typical, and the ordinary come before the extremes. `cost` is that of one."""
    kinds = _Kinds(domains, needs)
    nonlinear = () if needs.linear else (*kinds.for_curves(), *kinds.extreme())
    for kind in (*kinds.typical(cost), *kinds.for_switches(), *nonlinear):
        yield from (kind.drawn(domains, repeat) for repeat in range(kind.repeats))


def typical(domains: Sequence[Domain], size: float) -> Sample:
    draws = Draws()
    return _Kind("", draws.normal(size), draws.in_turn(_SMALL_INTEGERS)).drawn(domains, 0)


class _Kinds:
    def __init__(self, domains: Sequence[Domain], needs: Needs) -> None:
        self._domains, self._needs, self._draws = domains, needs, Draws()
        self._whole = [domain for domain in domains if domain.dtype not in FLOATS]
        self._has_floats = len(self._whole) < len(domains)
        self._normal, self._small = self._draws.normal(1), self._draws.in_turn(_SMALL_INTEGERS)
        self._enough = ceil(FEWEST_RESULTS / max(needs.results, 1)) if needs.discrete else 1  # repeats
        self._near = np.unique(np.outer(needs.thresholds, [1, 0.999, 1.001, 2]))

    def typical(self, cost: int) -> Iterator[_Kind]:
        needs, words = self._needs, "typical inputs"
        repeats = max(min(self._enough, CHEAP // max(cost, 1)), self._for(32 if self._whole else 8))
        yield _Kind(words, self._normal, self._small, repeats, typical=True)
        largest = max((size_of(domain.shape) for domain in self._whole), default=needs.rows)
        yield _Kind(words, self._normal, self._draws.every_row, ceil(needs.rows / max(largest, 1)))
        if any(domain.often_zero for domain in self._domains):
            yield _Kind(words, self._draws.rectified, self._small, self._for(8), typical=True)

    def for_switches(self) -> Iterator[_Kind]:
        draws, needs = self._draws, self._needs
        yield _Kind("inputs of zero", draws.constant(0), self._small)
        if self._whole or needs.thresholds:
            whole = np.unique([*np.add.outer(np.rint(np.outer(needs.thresholds, [1, -1, 2])), [-1, 0, 1]).flat, 0])
            floats, integers = (np.append(pool[abs(pool) < ORDINARY], _TIES[::3]) for pool in (self._near, whole))
            repeats = self._for(2 * max(len(floats), len(integers)))
            yield _Kind("inputs at or near its constants", draws.in_turn(floats), draws.in_turn(integers), repeats)
        for largest in (LARGEST_ORDINARY_INTEGER, LARGEST_INTEGER) if self._whole else ():
            large = partial(draws.large, largest=largest)
            yield _Kind("large whole numbers", self._normal, large, self._for(4096 if needs.discrete else 64))
        if any(domain.is_index for domain in self._whole):
            yield _Kind("negative indices", self._normal, draws.from_the_end, self._for(16), ordinary=needs.tests_sign)

    def for_curves(self) -> Iterator[_Kind]:
        draws = self._draws
        floats, integers = (draws.in_turn(pool, shuffled=True) for pool in (_TIES, np.arange(-1, 3)))
        yield _Kind("tied inputs", floats, integers, self._for(32))
        if self._has_floats:
            for size in (1e-3, 30, 1e3):
                yield _Kind(f"inputs of about {size:g}", draws.normal(size), self._small, self._for(16))
            for words, sign in (("positive inputs", 1), ("negative inputs", -1)):
                for size in (1, 30) if self._needs.discrete else (1,):
                    yield _Kind(words, partial(draws.of_one_sign, sign * size), self._small)

    def extreme(self) -> Iterator[_Kind]:
        draws, needs, kind = self._draws, self._needs, partial(_Kind, ordinary=False)
        sizes = (1e6,) if needs.discrete else (1e-7, 1e6)  # rounding makes ties of tiny values
        for size in sizes if self._has_floats else ():
            yield kind(f"inputs of about {size:g}", draws.normal(size), self._small)
        if self._whole:
            yield kind("a mask of zeros", self._normal, draws.constant(0))
        if needs.tests_masked_rows:
            yield kind("a fully masked row", draws.lowest, draws.constant(0))
        largest = [*self._near[abs(self._near) >= ORDINARY], *[inf, -inf] * needs.tests_infinity]
        for words, pool in (("the largest inputs", largest), ("NaN", [np.nan] * needs.tests_nan)):
            if pool:
                floats, integers = draws.in_turn(np.array([*pool, 1, -1])), draws.in_turn(np.array([*pool, 0, 1]))
                yield kind(words, floats, integers, self._for(2 * len(pool) + 4))

    def _for(self, count: int) -> int:
        """The repeats that give each source so many values, and that give enough results."""
        smallest = min((size_of(domain.shape) for domain in self._domains), default=1)
        return min(max(ceil(count / max(smallest, 1)), self._enough), MOST_REPEATS)
