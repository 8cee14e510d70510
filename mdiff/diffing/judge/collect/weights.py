"""Comparing a pair of constants: they are equal, rounded, scaled, or changed."""

from collections import Counter
from enum import IntEnum
from math import sqrt
from typing import NamedTuple

import numpy as np

from mdiff.diffing.judge.claims import Kind
from mdiff.diffing.judge.collect import patterns, weight_changes
from mdiff.diffing.judge.collect.patterns import FEWEST_FOR_A_PATTERN
from mdiff.diffing.judge.scalars import compare_numbers, differing
from mdiff.graph import UNKNOWN_SHAPE, Array, Tensor, Unknown
from mdiff.graph.dtypes import FLOATS, INTEGERS
from mdiff.graph.slabs import cached
from mdiff.numerics import lazy
from mdiff.numerics.error_model import NOISE, is_quantised
from mdiff.numerics.measure import identical, measure
from mdiff.numerics.measurement import Measurement
from mdiff.ops.layout import squeezed
from mdiff.results.diff import Change, Impact, WeightPair

IDLE_BATCH_NORM = 1e-5  # how far from one the factor of unit variance and the usual epsilon is
_REAL = {*FLOATS, *INTEGERS, "bool"}


class Freedom(IntEnum):
    """How a constant may be scaled, if later steps undo that."""

    NONE = 0
    FACTOR = 1
    PER_CHANNEL = 2


class WeightComparison(NamedTuple):
    changes: tuple[Change, ...] = ()
    kind: Kind = Kind.CONSTANT
    read: bool = True
    ratio: float = 1  # B is A times this, up to rounding
    rescaled: tuple[Array, Change] | None = None  # or times one for each channel; the change is for if that stays
    error_bound: float = 0  # of those factors

    @property
    def fits(self) -> bool:
        return self.kind is Kind.CODES or all(change.impact < Impact.UNKNOWN for change in self.changes)


EQUAL = WeightComparison()


class WeightComparer:
    """It keeps count of the constants that it could not read, and of quantised ones that are identical."""

    def __init__(self, read_weights: bool) -> None:
        self.read_weights = read_weights
        self.unread: Counter[str] = Counter()  # by reason
        self.identical_codes = 0

    def may_read(self, tensor: Tensor) -> bool:
        """Scalars and whole numbers are settings, and are read in any case."""
        return not tensor.absent and (self.read_weights or tensor.size <= 1 or tensor.dtype not in FLOATS)

    def compare(
        self,
        pair: WeightPair,
        neutral: float | None = None,
        *,
        scale: float = 1,
        error_bound: float = 0,
        freedom: Freedom = Freedom.NONE,
    ) -> WeightComparison:
        """With `neutral`, a missing side has that value and the sides broadcast. B should be A times `scale`."""
        try:
            return self._compare(pair, neutral, scale, error_bound, freedom)
        except Unknown:
            self.unread["a constant could not be computed"] += 1
            return WeightComparison(read=False)

    def is_closer(self, candidate: Tensor, current: Tensor, target: Tensor) -> bool:
        """By the angle between them, so that a common factor does not count."""
        if not (self.may_read(current) and self.may_read(target)) or not patterns.look_alike(candidate, target):
            return False
        return measure(candidate, target, 0).misfit < measure(current, target, 0).misfit

    def _compare(
        self, pair: WeightPair, neutral: float | None, scale: float, error_bound: float, freedom: Freedom
    ) -> WeightComparison:
        name, a, b, _ = pair
        if a is None or b is None:
            return self._against_nothing(pair, neutral, freedom)
        if a.shape != b.shape and UNKNOWN_SHAPE not in (a.shape, b.shape):
            if squeezed(a.shape) == squeezed(b.shape) and neutral is None:
                b = lazy.arranged(b, a.shape)
            elif neutral is None or not all(x == y or 1 in (x, y) for x, y in zip(a.shape[::-1], b.shape[::-1])):
                return WeightComparison((differing(f"{name}.shape", a.shape, b.shape),), Kind.FORM)
        if not (self.may_read(a) and self.may_read(b)):
            return self._unread(weight_changes.storage(name, a, b), a, b)
        alike = patterns.quantised_alike(a, b)
        parts, a, b = patterns.parts_of(a, b) if alike else None, cached(a), cached(b)
        if scale == 1 and identical(a, b):
            self.identical_codes += alike
            return EQUAL if a.storage == b.storage else WeightComparison(weight_changes.storage(name, a, b))
        if parts and identical(parts[0].codes, parts[1].codes):  # so the codes explain no difference
            if not patterns.same_zero_points(*parts):
                return WeightComparison(
                    (weight_changes.other_zero_point(name, a, b, measure(a, b, pair.channel_axis)),), Kind.WEIGHT
                )
            a, b, alike = patterns.as_exact(a, parts[0]), patterns.as_exact(b, parts[1]), False
        found = _compare_values(
            pair._replace(a=a, b=b), a, b, scale, error_bound, freedom if scale == 1 else Freedom.NONE
        )
        if alike and found.fits and found.ratio == scale == 1 and not found.rescaled:
            return WeightComparison((*found.changes, weight_changes.other_codes(name, a)), Kind.CODES)
        return found

    def _against_nothing(self, pair: WeightPair, neutral: float | None, freedom: Freedom) -> WeightComparison:
        name, a, b, _ = pair
        if (present := a or b) is None:
            return EQUAL
        if neutral is not None and not self.may_read(present):
            return self._unread((differing(name, a and repr(a), b and repr(b), Impact.NONE),), present)
        if neutral is not None and lazy.is_all(present, neutral):
            return EQUAL
        shown = present.array().item() if present.size == 1 and not present.absent else repr(present)
        change = differing(name, shown if a else None, shown if b else None)
        if freedom is Freedom.PER_CHANNEL and neutral == 1:
            return _elementwise_ratios(a or lazy.constant(1), b or lazy.constant(1), change)
        return WeightComparison((change,))

    def _unread(self, changes: tuple[Change, ...], *tensors: Tensor) -> WeightComparison:
        if reason := next((t.absent for t in tensors if t.absent), ""):
            self.unread[reason] += self.read_weights or max(t.size for t in tensors) == 1
        return WeightComparison(changes, read=False)


def _compare_values(
    pair: WeightPair, a: Tensor, b: Tensor, scale: float, error_bound: float, freedom: Freedom
) -> WeightComparison:
    name, axis = pair.name, pair.channel_axis
    if not {a.dtype, b.dtype} <= _REAL or 0 in (a.size, b.size):
        return (
            EQUAL
            if a.array().tolist() == b.array().tolist()
            else WeightComparison((weight_changes.listed(name, a, b),))
        )
    if a.size == b.size == 1 and (a.dtype in FLOATS or b.dtype in FLOATS):
        x, y = float(a.array().item()) * scale, float(b.array().item())
        known = sum(float(s.item()) for t in (a, b) if (s := t.error_bound()) is not None) / (max(abs(x), abs(y)) or 1)
        change = compare_numbers(name, x, y, (a.storage, b.storage), error_bound + float(np.nan_to_num(known)))
        return WeightComparison((change,) if change else weight_changes.storage(name, a, b))
    found = measure(a, b, axis, scale, error_bound)
    quantised = is_quantised(a) or is_quantised(b)
    if patterns.is_rounding(found, quantised):
        return WeightComparison(weight_changes.rounded(name, a, b, found))
    if found.size >= FEWEST_FOR_A_PATTERN:
        ours, theirs = patterns.narrowest(a), patterns.narrowest(b)
        if ours.storage != theirs.storage and (ours is not a or theirs is not b):
            return _compare_values(pair, ours, theirs, scale, error_bound, freedom)
    whole = a.dtype not in FLOATS and b.dtype not in FLOATS
    if freedom and not whole and abs(found.error.cosine) > 0.9 and found.explained_by(found.ratio):
        again = measure(a, b, axis, found.ratio, error_bound)
        if patterns.is_rounding(again, quantised):
            if abs(found.ratio - 1) < IDLE_BATCH_NORM:
                return WeightComparison(weight_changes.rounded(name, a, b, found))
            bound = _fit_error(a, b, again, again.size)
            return WeightComparison(weight_changes.rounded(name, a, b, again), ratio=found.ratio, error_bound=bound)
    change, stored = weight_changes.changed(name, a, b, found), weight_changes.storage(name, a, b)
    if freedom is Freedom.PER_CHANNEL and not whole:
        if pair.name == "scale":
            return _elementwise_ratios(a, b, change, stored)
        if rescaled := _channel_ratios(pair, a, b, found, change):
            return rescaled
    may_be_rearranged = len(squeezed(a.shape)) < 2 or patterns.keeps_norm(found, a, b)
    return WeightComparison((change, *stored), Kind.CONSTANT if may_be_rearranged else Kind.WEIGHT)


def _elementwise_ratios(a: Tensor, b: Tensor, change: Change, stored: tuple[Change, ...] = ()) -> WeightComparison:
    """Any two scales without zeros are each other's multiples."""
    x, y = (tensor.array().astype(np.float64) for tensor in (a, b))
    with np.errstate(all="ignore"):
        ratios = np.where(x == y, 1, y / x)
    if not (np.isfinite(ratios).all() and ratios.all()):
        return WeightComparison((change, *stored))
    bound = sum(patterns.relative_error_bound(tensor) for tensor in (a, b))
    return WeightComparison(stored, rescaled=(ratios, change), error_bound=bound)


def _channel_ratios(
    pair: WeightPair, a: Tensor, b: Tensor, found: Measurement, change: Change
) -> WeightComparison | None:
    ratios = np.divide(found.ab, found.aa, out=np.ones_like(found.aa), where=found.aa > 0)
    if a.shape != b.shape or not (np.isfinite(ratios).all() and ratios.all() and found.explained_by(ratios)):
        return None
    shaped = ratios.reshape(-1, *[1] * (len(a.shape) - 1 - pair.channel_axis % len(a.shape)))
    change = weight_changes.scaled_by_channel(change, ratios)
    again = measure(lazy.rescaled(a, shaped, NOISE), b, pair.channel_axis)
    if not patterns.is_rounding(again, is_quantised(a) or is_quantised(b)):
        return None
    bound, stored = _fit_error(a, b, again, again.size // len(ratios)), weight_changes.storage(pair.name, a, b)
    return WeightComparison(
        stored and weight_changes.rounded(pair.name, a, b, again), rescaled=(ratios, change), error_bound=bound
    )


def _fit_error(a: Tensor, b: Tensor, rest: Measurement, count: int) -> float:
    """How far a factor that was fitted to so many values may be off: by chance, and as rounding shrinks them."""
    noise = rest.error.relative
    return sum(FLOATS.get(t.storage, (0,))[0] for t in (a, b)) + noise * min(4 / sqrt(count) + noise, 1)
