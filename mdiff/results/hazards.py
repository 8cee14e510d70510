"""Risks that depend on the data or on the caller, and so are no impact."""

from __future__ import annotations

from enum import Enum, auto


class Risk(Enum):
    """The kinds of hazard. A report states each once, however many rows have it."""

    # Constants in a narrower type
    TOO_LARGE = auto()
    TOO_SMALL = auto()
    CLAMPED = auto()
    INFINITE = auto()
    SATURATED_BIAS = auto()
    COARSE_WEIGHT = auto()
    # Casts
    CAST_OVERFLOWS = auto()
    CAST_LOSES_DIGITS = auto()
    CAST_WRAPS = auto()
    # Quantised activations
    COARSE_STEP = auto()
    NARROW_RANGE = auto()
    SHARED_SCALE = auto()
    OTHER_CALIBRATION = auto()
    # Unusual values
    EXTREME_INPUT = auto()
    MASKED_ROW = auto()
    PADDING_AT_END = auto()
    ROTARY_DRIFT = auto()
    # Sizes
    FIXED_SIZE = auto()
    LIMITED_SIZE = auto()
    BAKED_SIZE = auto()
    FAILING_SIZE = auto()
    OUTPUT_SHAPE = auto()
    # What a caller must know
    CACHE_ORDER = auto()
    UNREAD_INPUT = auto()
    PIXEL_RANGE = auto()
    LOST_METADATA = auto()
    # Seen in a run
    OVERFLOW = auto()
    NAN = auto()
    INFINITY = auto()
    CLIPPING = auto()
    RUINED_OUTPUT = auto()


_RUINOUS = (Risk.COARSE_WEIGHT, Risk.COARSE_STEP, Risk.NARROW_RANGE)


class Hazard(str):
    """A sentence, as the export and the API give it, that knows its kind."""

    kind: Risk

    def __new__(cls, text: str, kind: Risk) -> Hazard:
        hazard = super().__new__(cls, text)
        hazard.kind = kind
        return hazard

    def __reduce__(self) -> tuple[type[Hazard], tuple[str, Risk]]:
        return Hazard, (str(self), self.kind)

    @property
    def ruins(self) -> bool:
        """It is no mere risk: rounding destroys a tensor."""
        return self.kind in _RUINOUS
