"""Comparing two functions of one number."""

from functools import cache

import numpy as np

from mdiff.diffing.judge.claims import Kind, Observations, Relation
from mdiff.diffing.judge.collect import channels, gains
from mdiff.diffing.judge.collect.settings import differences
from mdiff.diffing.judge.scalars import differing, show
from mdiff.diffing.normalise.curve import Curve
from mdiff.diffing.normalise.steps import Step
from mdiff.graph import Array, Unknown
from mdiff.graph.dtypes import INTEGERS
from mdiff.numerics.error_model import MARGIN, NOISE, SUMMED_NOISE
from mdiff.results.diff import Change, Impact

_SIZES = np.concatenate([np.linspace(0, 8, 161) + 1e-3 * np.pi, np.arange(0, 8, 0.5), np.geomspace(1e-9, 6e4, 80)])
_HOMOGENEOUS = ("LeakyRelu", "Relu")  # f(c * x) = c * f(x) for any c > 0


def compare_curves(ours: Step, theirs: Step, arriving: Relation, seen: Observations) -> Relation:
    """Record how the functions differ, and return the gains of their results."""
    a, b, gain = ours.attrs["curve"], theirs.attrs["curve"], arriving.gain
    if arriving.channel_gain and not (a == b and a.name in _HOMOGENEOUS and (arriving.channel_gain.values > 0).all()):
        seen.differences += channels.unmet(arriving.channel_gain)
        arriving = arriving._replace(channel_gain=None)
    if gain:
        ratio, impact = _fit(a, b, gain.value, gain.error_bound)
        if impact < Impact.UNKNOWN:  # as with Relu, which lets a scale through
            return arriving._replace(gain=gains.product(gain._replace(value=ratio)))
        seen.differences += gains.unmet(gain)
    arriving = arriving._replace(gain=None)
    if a == b or repr(a) == repr(b):  # a NaN equals itself only in writing
        return arriving
    kind = Kind.SETTING if a.name and a.name == b.name != "Clip" else Kind.FORM  # the limits of a clip may be idle
    if a.simple and b.simple and a.kind == b.kind and a.arguments == b.arguments:
        seen.add(kind, *differences(a.settings, b.settings))
        return arriving
    whole = ours.dtype in INTEGERS or theirs.dtype in INTEGERS  # their arithmetic is not that of the grid
    ratio, impact = (1, Impact.BEHAVIOR) if whole else _fit(a, b, 1.0, 0.0)
    if impact >= Impact.UNKNOWN:
        named = [
            change for change in differences(a.settings, b.settings) if a.name == b.name and change.impact == impact
        ]
        seen.add(kind if named else Kind.FORM, *(named or [_other_function(a, b, impact)]))
        return arriving
    seen.add(kind, *differences(*({"guard": float(curve.settings.get("guard", 0))} for curve in (a, b))))
    if impact > Impact.NONE:
        seen.add(kind, Change("constants", None, None, impact, f"the constants of {_title(a)} are rounded"))
    return arriving._replace(gain=None if ratio == 1 else gains.of_ratio("the result", ratio, 1e-3, ours, seen))


def _title(curve: Curve) -> str:
    settings = ", ".join(f"{key}={show(value)}" for key, value in curve.settings.items() if key != "guard")
    return f"{curve.name or 'an unnamed function'}{f'({settings})' * bool(settings)}"


def _other_function(a: Curve, b: Curve, impact: Impact) -> Change:
    if _title(a) != _title(b) or impact == Impact.UNKNOWN:
        return differing("function", _title(a), _title(b), impact)
    x = _grid(a, b)
    near = x[abs(x) <= 8]
    x = x if np.allclose(a(near), b(near), equal_nan=True) else near
    worst = x[np.nan_to_num(abs(a(x) - b(x)), nan=0).argmax(keepdims=True)]
    at, ours, theirs = show(worst[0], 3), float(a(worst)[0]), float(b(worst)[0])
    text = f"for an input of {at}, {a.name or 'this step'} gives {show(ours)} in A and {show(theirs)} in B"
    return differing(f"{a.name or 'f'}({at})", ours, theirs)._replace(text=text)


def _grid(a: Curve, b: Curve) -> Array:
    """Dense near zero, sparse far out, and at and around each constant, since that is where a curve bends."""
    constants = np.array([abs(n.value) for curve in (a, b) for n in curve.numbers() if abs(n.value) < 1e30])
    sizes = np.concatenate([_SIZES, constants * 0.99, constants, constants * 1.01, constants * 4])
    return np.concatenate([-sizes, sizes])


@cache
def _fit(a: Curve, b: Curve, gain: float, gain_bound: float) -> tuple[float, Impact]:
    """The ratio with b(gain * x) = ratio * a(x), and how well that holds."""
    x = _grid(a, b)
    try:
        with np.errstate(all="ignore"):
            (ours, our_bound), (theirs, their_bound) = _values(a, x), _values(b, x * gain)
            their_bound += np.nan_to_num(abs(b(x * gain * (1 + gain_bound)) - theirs))
            usable = np.isfinite(ours) & np.isfinite(theirs)
            if (np.isfinite(ours) != np.isfinite(theirs)).any() or not usable.any():
                return 1, Impact.BEHAVIOR
            central = usable & (abs(x) <= 8)
            fitted = float(ours[central] @ theirs[central] / (ours[central] @ ours[central]))
            for ratio in (1.0, gain, fitted):
                error = abs(ours * ratio - theirs)[usable]
                exact = (SUMMED_NOISE * np.maximum(abs(theirs), np.minimum(abs(x), 1) * min(abs(ratio), 1)))[usable]
                if ratio and (error <= exact).all():
                    return ratio, Impact.NONE
                if ratio and (error <= exact + MARGIN * (our_bound * abs(ratio) + their_bound)[usable]).all():
                    return ratio, Impact.PRECISION
    except Unknown:
        return 1, Impact.UNKNOWN
    return 1, Impact.BEHAVIOR


def _values(curve: Curve, x: Array) -> tuple[Array, Array]:
    """The curve's values, and how far the rounding of its constants can move them."""
    values = curve(x).astype(np.float64)
    rounded = (number for number in dict.fromkeys(curve.numbers()) if number.error_bound > NOISE * abs(number.value))
    nudges = (np.nan_to_num(abs(curve(x, number) - values)) for number in rounded)
    return values, sum(nudges, np.zeros_like(values))
