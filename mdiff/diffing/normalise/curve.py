"""A function of one number, however many ops spell it. Curves are named and compared by their values."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mdiff.graph import Array
from mdiff.ops.call import Half, Quantised
from mdiff.ops.evaluate import compute

NAMING_GRID = np.linspace(-8, 8, 129)
NAMING_TOLERANCE = 2e-3  # half-precision constants stay well inside it


class Number(NamedTuple):
    value: float
    error_bound: float


class Curve(NamedTuple):
    """An op applied to numbers and other curves. None stands for the input."""

    kind: str
    attrs: tuple[tuple[str, Any], ...]
    arguments: tuple[Curve | Number | None, ...] = (None,)

    @property
    def simple(self) -> bool:
        return not any(isinstance(argument, Curve) for argument in self.arguments) and self.arguments.count(None) == 1

    @property
    def name(self) -> str:
        return _identify(self)[0]

    @property
    def settings(self) -> dict[str, Any]:
        return _identify(self)[1]

    def of(self, inner: Curve | None) -> Curve:
        """This curve applied to the result of another."""
        arguments = (inner if a is None else a.of(inner) if isinstance(a, Curve) else a for a in self.arguments)
        return self._replace(arguments=tuple(arguments))

    def numbers(self) -> Iterator[Number]:
        for _, value in self.attrs:
            if isinstance(value, float):
                yield number(value)
        for argument in self.arguments:
            if argument is not None:
                yield from argument.numbers() if isinstance(argument, Curve) else [argument]

    def __call__(self, x: Array, nudged: Number | None = None) -> Array:
        """Its values, with one number moved by its error_bound if asked."""

        def moved(n: Number) -> float:
            return n.value + n.error_bound * (n == nudged)

        attrs = {k: moved(number(v)) if isinstance(v, float) else v for k, v in self.attrs}
        attrs.pop("guard", None)
        if self.kind == "Clip":
            return np.clip(self._argument(0, x, nudged), attrs.get("min", -np.inf), attrs.get("max", np.inf))
        arrays = [
            np.asarray(moved(a)) if isinstance(a, Number) else self._argument(i, x, nudged)
            for i, a in enumerate(self.arguments)
        ]
        if self.kind == "Pow" and "exponent" in attrs:
            arrays.append(np.asarray(dict(self.attrs)["exponent"], float))
        return compute(self.kind, *arrays, **attrs)

    def _argument(self, index: int, x: Array, nudged: Number | None) -> Array:
        argument = self.arguments[index]
        return argument(x, nudged) if isinstance(argument, Curve) else x


def number(value: Any) -> Number:
    if isinstance(value, Quantised):
        return Number(float(value), value.error_bound)
    half = isinstance(value, Half)
    error_bound = abs(float(value)) * (2.0**-11 if half else 2.0**-24)
    return Number(float(value), error_bound if math.isfinite(error_bound) else 0)


def clip(limits: dict[str, float]) -> Curve:
    """By "min" and "max". A zero in half precision may be an epsilon that was lost, and so makes no Relu."""
    is_relu = limits == {"min": 0} and not isinstance(limits["min"], Half)
    return Curve("Relu", ()) if is_relu else Curve("Clip", tuple(sorted(limits.items())))


SQUARE = Curve("Pow", (("exponent", 2.0),))

_CATALOGUE = (
    Curve("Gelu", (("approximate", "none"),)),
    Curve("Gelu", (("approximate", "tanh"),)),
    Curve("HardSwish", ()),
    Curve("Mish", ()),
    SQUARE,
)


@cache
def _identify(curve: Curve) -> tuple[str, dict[str, Any]]:
    if curve.simple:
        settings = dict(curve.attrs)
        if curve.kind == "Gelu":
            return "Gelu", {"mode": "tanh" if settings["approximate"] == "tanh" else "exact"}
        return ("Square", {}) if curve == SQUARE else (curve.kind, settings)
    with np.errstate(all="ignore"):
        values = curve(NAMING_GRID)
        alpha = float(-np.log(1 / curve(np.ones(1))[0] - 1))
        swish = NAMING_GRID / (1 + np.exp(-alpha * NAMING_GRID))
        named = [(known(NAMING_GRID), _identify(known)) for known in _CATALOGUE]
        named += [(swish, ("Swish", {"alpha": round(alpha, 3)}))] if abs(alpha) > NAMING_TOLERANCE else []
        error, index = min((np.nan_to_num(abs(values - other).max(), nan=1), i) for i, (other, _) in enumerate(named))
    return named[index][1] if error < NAMING_TOLERANCE else ("", {})
