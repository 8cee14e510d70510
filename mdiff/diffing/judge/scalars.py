"""Telling what a narrower type does to a number from a change of the number."""

from math import isfinite, isinf, isnan
from typing import Any

import numpy as np

from mdiff.diffing.sides import WHERE, on_side
from mdiff.graph.dtypes import FLOATS, INTEGERS
from mdiff.numerics.error_model import MARGIN, NOISE, saturated, vanished
from mdiff.ops.call import Half
from mdiff.results.diff import Change, Impact
from mdiff.results.hazards import Hazard, Risk


def show(value: Any, digits: int = 7) -> str:
    """A value as a sentence would give it."""
    if isinstance(value, float):
        return f"{float(value):.{min(digits, 4) if isinstance(value, Half) else digits}g}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(show(item, digits) for item in value[:12])}{', …' if value[12:] else ''}]"
    return "missing" if value is None else str(value)


def plain(value: Any) -> Any:
    """As JSON data, with single-precision floats at their shortest."""
    if isinstance(value, float):
        return float(show(value))
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, int | str) else str(value)


def differing(field: str, a: Any, b: Any, impact: Impact = Impact.BEHAVIOR, hazard: Hazard | None = None) -> Change:
    return Change(field, plain(a), plain(b), impact, f"{field} is {show(a)} in A and {show(b)} in B", hazard=hazard)


def one_sided(field: str, value: Any, side: int, impact: Impact, text: str) -> Change:
    return Change(field, *on_side(side, value), impact, text)


def compare_numbers(field: str, a: float, b: float, dtypes: tuple[str, str], error_bound: float = 0) -> Change | None:
    """`error_bound` is a relative error known to be explained, beyond the rounding of the two types."""
    if a == b or (isnan(a) and isnan(b)):
        return None
    are_whole = any(dtype in INTEGERS for dtype in dtypes) and a % 1 == b % 1 == 0
    if are_whole and not error_bound and "float16" not in dtypes:
        return differing(field, int(a), int(b))  # whole numbers are exact
    types = [FLOATS.get(dtype, FLOATS["float32"]) for dtype in dtypes]
    shown = [Half(x) if dtype == "float16" else x for x, dtype in zip((a, b), dtypes)]
    for wide, narrow, dtype in ((a, b, dtypes[1]), (b, a, dtypes[0])):
        for test, what, kind in ((saturated, "large", Risk.TOO_LARGE), (vanished, "small", Risk.TOO_SMALL)):
            if test(np.asarray(wide), np.asarray(narrow), dtype):
                hazard = Hazard(f"{field} {show(wide)} is too {what} for {dtype} and became {show(narrow, 4)}", kind)
                if isinf(wide) or (isinf(narrow) and dtypes[0] == dtypes[1]):  # so nothing overflowed
                    other = f"the other model has {show(min(a, b, key=abs), 4)}"
                    hazard = Hazard(f"{field} is infinite only {WHERE[isinf(b)]}; {other}", Risk.INFINITE)
                return differing(field, shown[0], shown[1], Impact.PRECISION, hazard)
    error, size = abs(a - b), max(abs(a), abs(b))
    if isfinite(error) and error <= NOISE * size and dtypes[0] == dtypes[1] == "float32" and show(a, 6) == show(b, 6):
        return None
    rounding = sum(size * relative + smallest / 2 for relative, smallest, _ in types)
    if not (isfinite(error) and error <= MARGIN * rounding + (error_bound + NOISE) * size):
        return differing(field, shown[0], shown[1])
    lost = Hazard(f"{field} {show(a or b)} is rounded to zero", Risk.TOO_SMALL) if 0 in (a, b) else None
    return differing(field, shown[0], shown[1], Impact.PRECISION, lost)
