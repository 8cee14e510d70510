"""How far apart two tensors are, as sums and counts that can be gathered a chunk at a time."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from mdiff.graph import Array
from mdiff.results.diff import WeightError

FAR, ASTRAY = 2, 5  # error bounds
_COUNTS = ("size", "bb", "shift", "far", "astray", "flipped", "clamped", "clipped", "saturated", "vanished", "nonzero")


@dataclass(slots=True)
class Measurement:
    """Sums over all values, and counts of those that rounding does not explain. The arrays go by channel."""

    squared_errors: Array
    aa: Array
    ab: Array
    beyond_by_channel: Array
    size: int = 0
    bb: float = 0
    shift: float = 0  # the sum of B's values less A's; taken for quantised ones only
    largest: float = 0
    far: int = 0  # of quantised values beyond rounding: by more than `FAR`
    astray: int = 0  # of those: by more than `ASTRAY`
    flipped: int = 0  # of those beyond rounding: the same but for the sign
    clamped: int = 0  # of those beyond rounding: cut off at the other side's largest value
    clipped: int = 0  # outliers that a quantiser has put at the end of its range
    saturated: int = 0
    vanished: int = 0
    nonzero: int = 0
    example: tuple[float, float] = (0, 0)  # a saturated or clamped value, on both sides

    @property
    def beyond(self) -> int:
        return int(self.beyond_by_channel.sum())

    @property
    def ratio(self) -> float:
        """The factor that brings A closest to B."""
        return float(self.ab.sum() / self.aa.sum()) if self.aa.any() else 1

    @property
    def misfit(self) -> float:
        """The squared error that is left under that factor."""
        return self.bb - self.ratio * float(self.ab.sum())

    def explained_by(self, ratios: Array | float) -> bool:
        """Whether these factors on A's channels would take away most of the squared error."""
        gained = float((2 * (ratios - 1) * (self.ab - self.aa) - (ratios - 1) ** 2 * self.aa).sum())
        return 2 * gained > float(self.squared_errors.sum()) > 0

    @property
    def error(self) -> WeightError:
        squared, aa = float(self.squared_errors.sum()), float(self.aa.sum())
        relative = sqrt(squared / aa) if aa else float(squared > 0)
        cosine = float(self.ab.sum()) / sqrt(aa * self.bb) if aa and self.bb else float(aa == self.bb)
        figures = (float(f"{x:.6g}") if x == x else 0.0 for x in (self.largest, relative, max(min(cosine, 1), -1)))
        return WeightError(next(figures), next(figures), next(figures), int(self.squared_errors.argmax()))

    @classmethod
    def empty(cls, channels: int) -> "Measurement":
        return cls(np.zeros(channels), np.zeros(channels), np.zeros(channels), np.zeros(channels, int))

    def absorb(self, other: "Measurement", first_channel: int) -> None:
        channels = slice(first_channel, first_channel + len(other.aa))
        for name in ("squared_errors", "aa", "ab", "beyond_by_channel"):
            getattr(self, name)[channels] += getattr(other, name)
        self.largest = max(self.largest, other.largest)
        self.example = other.example if any(other.example) else self.example
        for name in _COUNTS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
