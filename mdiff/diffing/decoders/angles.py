"""Comparing the angles of two rotary embeddings, and saying how they differ."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mdiff.diffing.decoders.rotary import Turns
from mdiff.diffing.sides import WHERE
from mdiff.graph import Array
from mdiff.graph.dtypes import FLOATS
from mdiff.results.diff import Change, Impact
from mdiff.results.hazards import Hazard, Risk

ROUNDINGS = 8  # on the way from a base to an angle: a power, a reciprocal and a product, in each model
HARMFUL = 0.1  # radians


class Turned(NamedTuple):
    """Two rotations in one call."""

    a: Turns
    b: Turns
    first: int  # the position of the first token

    @property
    def errors(self) -> Array:
        """For each token."""
        return np.asarray(np.nan_to_num(abs(self.a.values - self.b.values), nan=np.inf).max(axis=1))

    def beyond(self, relative: float) -> Array:
        """The positions at which rounding an angle by so much does not explain the error."""
        positions = self.first + self.a.tokens
        return np.asarray(positions[self.errors > relative * (positions + 2)])


def differences(calls: Sequence[Turned]) -> Iterator[Change]:
    """`calls` begin with the one at the first size. Angles for another number of channels are the judge's to find."""
    calls = [call for call in calls if call.a.values.shape == call.b.values.shape]
    if not calls:
        return
    dtypes = calls[0].a.dtype, calls[0].b.dtype
    steps = [FLOATS.get(dtype, FLOATS["float32"])[0] for dtype in dtypes]
    explained = ROUNDINGS * FLOATS["float32"][0] + 2 * max(steps)
    if parted := [call for call in calls if call.beyond(explained).size]:
        yield _setting(parted, calls, explained)
    elif steps[0] != steps[1] and (worst := max(calls, key=lambda call: call.errors.max())).errors.max() > HARMFUL:
        side, position = int(steps[1] > steps[0]), worst.first + worst.a.tokens[worst.errors.argmax()]
        text = f"rotary angles are {dtypes[side]} {WHERE[side]}: off by {worst.errors.max():.2g} at position {position}"
        hazard = Hazard(text, Risk.ROTARY_DRIFT)
        yield Change("rotary dtype", dtypes[0], dtypes[1], Impact.PRECISION, text, hazard=hazard)


def _setting(parted: Sequence[Turned], calls: Sequence[Turned], explained: float) -> Change:
    call = min(parted, key=lambda call: call.beyond(explained)[0])
    position = int(call.beyond(explained)[0])
    if position > calls[0].first + calls[0].a.tokens[-1]:
        text = f"the rotary angles are equal at first, and differ at position {position}"
        return Change("rotary angles", None, position, Impact.BEHAVIOR, text)
    a, b = (round(float(abs(turns.values).mean()), 3) for turns in (call.a, call.b))
    if abs(a - b) > 0.002:
        return _differing("rotary amplitude", a, b)
    call = next((each for each in parted if len(each.a.tokens) > 1 or each.first == 1), call)
    ours, theirs = (_frequencies(turns, call.first) for turns in (call.a, call.b))
    if ours is None or theirs is None:
        return Change(
            "rotary angles", None, position, Impact.BEHAVIOR, f"the rotary angles differ at position {position}"
        )
    if np.allclose(ours, theirs, rtol=max(1e-3, 20 * explained), atol=1e-7):
        starts = (round(float(np.angle(turns.values[0, -1]) / ours[-1])) for turns in (call.a, call.b))
        a, b = starts
        text = f"the token at position {call.first} is turned as if it were at {a} in A and at {b} in B"
        return Change("rotary position", a - call.first, b - call.first, Impact.BEHAVIOR, text)
    if (x := _base(ours)) and (y := _base(theirs)) and x != y:
        return _differing("rotary base (theta)", x, y)
    channel = int((abs(ours - theirs) / (abs(ours) + abs(theirs) + 1e-30)).argmax())
    a, b = float(f"{ours[channel]:.3g}"), float(f"{theirs[channel]:.3g}")
    text = f"the rotary frequencies are scaled differently: that of pair {channel} is {a:g} in A and {b:g} in B"
    return Change("rotary frequencies", a, b, Impact.BEHAVIOR, text)


def _frequencies(turns: Turns, first: int) -> Array | None:
    """The angle from one position to the next."""
    if len(turns.tokens) > 1:
        return np.asarray(np.angle(turns.values[1] * turns.values[0].conj()))
    return np.asarray(np.angle(turns.values[0])) if first == 1 else None


def _base(frequencies: Array) -> float | None:
    """If they fall as its powers do, from one."""
    if len(frequencies) < 2 or frequencies.min() <= 0:
        return None
    exponents = np.arange(len(frequencies)) / len(frequencies)
    base = float(frequencies[-1] ** (-1 / exponents[-1]))
    return float(f"{base:.3g}") if np.allclose(frequencies, base**-exponents, rtol=0.05) else None


def _differing(field: str, a: float, b: float) -> Change:
    return Change(field, a, b, Impact.BEHAVIOR, f"the {field} is {a:.7g} in A and {b:.7g} in B")
