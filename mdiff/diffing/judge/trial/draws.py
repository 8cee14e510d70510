"""Seeded ways to draw values for one source of a trial, within the range that it can have."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array, Shape, size_of
from mdiff.graph.dtypes import FLOATS, INTEGERS, holder, integer_range
from mdiff.ops.ranges import Range

ORDINARY = 1e7  # larger numbers are extremes
LARGEST_ORDINARY_INTEGER = 1 << 16


class Domain(NamedTuple):
    """The values that a source can take."""

    shape: Shape
    dtype: str
    range: Range
    is_index: bool = False  # so it may also count from the end
    often_zero: bool = False  # as after a ReLU


Draw = Callable[[Domain, int], Array]  # flat values for a repeat


def held(values: Array, domain: Domain) -> Array:
    return values.astype("float32" if domain.dtype in FLOATS else holder(domain.dtype))


class Draws:
    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def normal(self, size: float) -> Draw:
        """Around zero, or else around the range's nearest end and in units of that. What falls outside is reflected."""

        def draw(domain: Domain, _: int) -> Array:
            low, high = span = limits(domain)
            middle = min(max(0, low), high)
            spread = size * max(abs(middle), 1)
            values = middle + spread * self._random.standard_normal(size_of(domain.shape), np.float32)
            if span.width < 8 * spread and span.width:
                return np.asarray(low + abs((values - low + span.width) % (2 * span.width) - span.width))
            reflected = np.where(values < low, 2 * low - values, np.where(values > high, 2 * high - values, values))
            return np.clip(reflected, low, high)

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
            shifts = self._random.integers(usable.size, size=turns.size) * (turns > 0)  # or sources would keep step
            return self._random.permutation(usable[(positions + shifts) % usable.size])

        return draw

    def large(self, domain: Domain, _: int, largest: int = LARGEST_ORDINARY_INTEGER) -> Array:
        low, high = limits(domain)
        if high - low <= 2 * LARGEST_ORDINARY_INTEGER:
            return self._random.integers(int(low), int(high), size_of(domain.shape), endpoint=True)
        sizes = largest ** self._random.random(size_of(domain.shape))
        signs = self._random.choice([-1, 1] if low < 0 else [1], sizes.size)
        return np.asarray(np.clip(np.rint(sizes) * signs, low, high))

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
