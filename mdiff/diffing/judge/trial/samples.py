"""The inputs of a trial. They span the range of each source, and go to both sides of each constant that decides."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array, Shape, size_of
from mdiff.graph.dtypes import FLOATS, INTEGERS, holder, integer_range
from mdiff.ops.ranges import Range

MOST_REPEATS = 32  # of one kind of sample, for small tensors
FEWEST_RESULTS = 512  # where most changes leave no trace in a result
ORDINARY = 1e7  # larger numbers are extremes
LARGEST_ORDINARY_INTEGER = 1 << 16
LARGEST_INTEGER = 1 << 23  # that is tried; twice as much is still whole in single precision

_TIES = np.arange(-6, 7) / 2
_SMALL_INTEGERS = np.arange(-4, 13)


class Domain(NamedTuple):
    """The values that a source can take."""

    shape: Shape
    dtype: str
    range: Range
    is_index: bool = False  # so it may also count from the end
    often_zero: bool = False  # as after a ReLU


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


Draw = Callable[[Domain, int], Array]  # flat values for a repeat


def samples(domains: Sequence[Domain], needs: Needs) -> Iterator[Sample]:
    """Seeded. The first is typical, and the ordinary come before the extremes."""
    draws = _Draws(np.random.default_rng(0))
    smallest = max(min((size_of(domain.shape) for domain in domains), default=1), 1)
    whole = [domain for domain in domains if domain.dtype not in FLOATS]

    def some(words: str, floats: Draw, integers: Draw, wanted: int = 1, **flags: bool) -> Iterator[Sample]:
        for repeat in range(min(ceil(wanted / smallest), MOST_REPEATS)):
            yield _sample(domains, floats, integers, repeat, words, **flags)

    wanted = max(ceil(FEWEST_RESULTS / max(needs.results, 1)) * smallest * needs.discrete, 32 * bool(whole), 8)
    yield from some("typical inputs", draws.normal(1), draws.in_turn(_SMALL_INTEGERS), wanted, typical=True)
    for repeat in range(
        ceil(needs.rows / max(max((size_of(domain.shape) for domain in whole), default=needs.rows), 1))
    ):
        yield _sample(domains, draws.normal(1), draws.every_row, repeat, "typical inputs")
    if any(domain.often_zero for domain in domains):
        yield from some("typical inputs", draws.rectified, draws.in_turn(_SMALL_INTEGERS), 8, typical=True)
    yield from some("inputs of zero", draws.constant(0), draws.in_turn(_SMALL_INTEGERS))
    thresholds = np.array(needs.thresholds)
    near = np.unique(np.outer(thresholds, [1, 0.999, 1.001, 2]))
    whole_thresholds = np.unique([*np.add.outer(np.rint(np.outer(thresholds, [1, -1, 2])), [-1, 0, 1]).flat, 0])
    if whole or thresholds.size:
        floats, integers = (np.append(pool[abs(pool) < ORDINARY], _TIES[::3]) for pool in (near, whole_thresholds))
        yield from some(
            "inputs at or near its constants",
            draws.in_turn(floats),
            draws.in_turn(integers),
            2 * max(map(len, (floats, integers))),
        )
    if whole:
        for largest in (LARGEST_ORDINARY_INTEGER, LARGEST_INTEGER):
            large = partial(draws.large, largest=largest)
            yield from some("large whole numbers", draws.normal(1), large, 4096 if needs.discrete else 64)
    if any(domain.is_index for domain in whole):
        yield from some("negative indices", draws.normal(1), draws.from_the_end, 16, ordinary=needs.tests_sign)
    if needs.linear:
        return
    yield from some(
        "tied inputs", draws.in_turn(_TIES, shuffled=True), draws.in_turn(np.arange(-1, 3), shuffled=True), 32
    )
    if len(whole) < len(domains):
        for size in (1e-3, 30, 1e3):
            yield from some(f"inputs of about {size:g}", draws.normal(size), draws.in_turn(_SMALL_INTEGERS), 16)
        for words, sign in (("positive inputs", 1), ("negative inputs", -1)):
            for size in (1, 30) if needs.discrete else (1,):
                yield from some(words, partial(draws.of_one_sign, sign * size), draws.in_turn(_SMALL_INTEGERS))
        for size in (1e6,) if needs.discrete else (1e-7, 1e6):  # rounding makes ties of tiny values
            yield from some(
                f"inputs of about {size:g}", draws.normal(size), draws.in_turn(_SMALL_INTEGERS), ordinary=False
            )
    if whole:
        yield from some("a mask of zeros", draws.normal(1), draws.constant(0), ordinary=False)
    if needs.tests_masked_rows:
        yield from some("a fully masked row", draws.lowest, draws.constant(0), ordinary=False)
    extremes = [*near[abs(near) >= ORDINARY], *[inf, -inf] * needs.tests_infinity]
    for words, pool in (("the largest inputs", extremes), ("NaN", [np.nan] * needs.tests_nan)):
        if pool:
            yield from some(
                words,
                draws.in_turn(np.array([*pool, 1, -1])),
                draws.in_turn(np.array([*pool, 0, 1])),
                2 * len(pool) + 4,
                ordinary=False,
            )


def typical(domains: Sequence[Domain], size: float) -> Sample:
    draws = _Draws(np.random.default_rng(0))
    return _sample(domains, draws.normal(size), draws.in_turn(_SMALL_INTEGERS), 0, "")


def _sample(domains: Sequence[Domain], floats: Draw, integers: Draw, repeat: int, words: str, **flags: bool) -> Sample:
    drawn = ((floats if domain.dtype in FLOATS else integers)(domain, repeat) for domain in domains)
    return Sample([held(values, d).reshape(d.shape) for values, d in zip(drawn, domains)], words, **flags)


def held(values: Array, domain: Domain) -> Array:
    return values.astype("float32" if domain.dtype in FLOATS else holder(domain.dtype))


class _Draws:
    def __init__(self, random: np.random.Generator) -> None:
        self._random = random

    def normal(self, size: float) -> Draw:
        """Around zero, or else around the nearest end of the range. What falls outside is reflected back in."""

        def draw(domain: Domain, _: int) -> Array:
            low, high = span = limits(domain)
            values = min(max(0, low), high) + size * self._random.standard_normal(size_of(domain.shape), np.float32)
            if span.width < 8 * size and span.width:
                return np.asarray(low + abs((values - low + span.width) % (2 * span.width) - span.width))
            return np.clip(
                np.where(values < low, 2 * low - values, np.where(values > high, 2 * high - values, values)), low, high
            )

        return draw

    def rectified(self, domain: Domain, repeat: int) -> Array:
        values = self.normal(1)(domain, repeat)
        return np.where(self._random.random(values.size) < 0.5, 0, values) if domain.often_zero else values

    def of_one_sign(self, size: int, domain: Domain, repeat: int) -> Array:
        return np.asarray(np.clip(size * abs(self.normal(1)(domain, repeat)), *limits(domain)))

    def constant(self, value: float) -> Draw:
        return lambda domain, _: np.full(size_of(domain.shape), np.clip(value, *limits(domain)))

    def lowest(self, domain: Domain, _: int) -> Array:
        return np.full(size_of(domain.shape), domain.range.low)

    def in_turn(self, pool: Array, shuffled: bool = False) -> Draw:
        """Each value that is in range, and the range's own ends, before any comes again."""

        def draw(domain: Domain, repeat: int) -> Array:
            usable, count = _usable(pool, domain), size_of(domain.shape)
            if shuffled or usable.size <= 2:
                return np.asarray(self._random.choice(usable, count))
            turns, positions = np.divmod(np.arange(count) + repeat * count, usable.size)
            shifts = self._random.integers(usable.size, size=turns.size) * (
                turns > 0
            )  # so that sources do not keep step
            return self._random.permutation(usable[(positions + shifts) % usable.size])

        return draw

    def large(self, domain: Domain, _: int, largest: int = LARGEST_ORDINARY_INTEGER) -> Array:
        low, high = limits(domain)
        if high - low <= 2 * LARGEST_ORDINARY_INTEGER:
            return self._random.integers(int(low), int(high), size_of(domain.shape), endpoint=True)
        sizes = largest ** self._random.random(size_of(domain.shape))
        return np.asarray(
            np.clip(np.rint(sizes) * self._random.choice([-1, 1] if low < 0 else [1], sizes.size), low, high)
        )

    def every_row(self, domain: Domain, repeat: int) -> Array:
        count = size_of(domain.shape)
        positions = np.arange(count) + repeat * count
        return domain.range.low + positions % (domain.range.width + 1) if domain.range.bounded else positions

    def from_the_end(self, domain: Domain, repeat: int) -> Array:
        values = self.large(domain, repeat)
        return -1 - values if domain.is_index and not domain.dtype.startswith("u") else values


def limits(domain: Domain) -> Range:
    if domain.dtype in FLOATS:
        largest = min(FLOATS[domain.dtype][2], FLOATS["float32"][2])
        return domain.range.clipped(Range(-largest, largest))
    return domain.range.clipped(Range(*integer_range(domain.dtype))) if domain.dtype in INTEGERS else domain.range


def _usable(pool: Array, domain: Domain) -> Array:
    (low, high), span = domain.range, limits(domain)
    fits = (span.low <= pool) & (pool <= span.high)
    if domain.dtype in FLOATS:
        fits |= np.isnan(pool) | (pool == low) | (pool == high)  # the last two let in infinity
    else:
        fits &= pool % 1 == 0
    usable = np.unique([*pool[fits], *(end for end in (low, high) if abs(end) < ORDINARY)])
    return usable if usable.size else np.clip([0], *span)
