"""A hazard as one model runs it, whether or not the other does."""

from typing import NamedTuple

from mdiff.diffing.judge.scalars import show
from mdiff.ops.ranges import Range
from mdiff.results.hazards import Hazard, Risk


class Exposure(NamedTuple):
    hazard: Hazard
    certain: bool = False  # whole numbers that ordinary inputs reach come out wrong, so results differ


def exposure(kind: Risk, text: str, certain: bool = False) -> Exposure:
    return Exposure(Hazard(text, kind), certain)


def span(values: Range) -> str:
    return f"{show(float(values.low), 4)} to {show(float(values.high), 4)}"
