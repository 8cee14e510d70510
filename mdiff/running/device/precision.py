"""How precisely a device computes, as far as the values that it wrote tell."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array, Tensor, dtypes
from mdiff.numerics.error_model import MARGIN, finite, is_mask, rounding
from mdiff.numerics.program import SINGLE
from mdiff.numerics.rounding import Exact, Perturbed, Rounded, is_round

EIGHT_BITS = 1 / 255
_LOOKED_AT = 1 << 16  # values
_FEWEST_GAPS, _WIDEST_GAP, _OFF_GRID = 8, 20, 0.05  # the last two in steps


class Precision(NamedTuple):
    dtype: str = SINGLE
    step: float = 0  # between two quantised values; 0 for floats
    coarseness: float = 0  # that step, as a share of the tensor's range

    @classmethod
    def of(cls, values: Array) -> "Precision":
        seen = np.unique(values.reshape(-1)[:_LOOKED_AT].astype(np.float32))
        seen = seen[np.isfinite(seen) & ~is_mask(seen)]
        if len(seen) < 2 or is_round(seen):
            return cls()
        step, span = _step(seen), float(seen[-1] - seen[0])
        # Not by a cast to bfloat16, whose library takes a third of a second to load.
        fits = {"bfloat16": seen.view(np.uint32) & 0xFFFF == 0, "float16": Rounded().store(seen, "float16") == seen}
        narrow = [name for name, exact in fits.items() if exact.all()]
        if step and (span < 256 * step or not narrow):  # narrow floats lie on a grid too, but on a far finer one
            return cls.quantised(step, span)
        return cls(narrow[0] if narrow else SINGLE)

    @classmethod
    def quantised(cls, step: float, span: float) -> "Precision":
        return cls(SINGLE, step, min(step / span, EIGHT_BITS) if span else EIGHT_BITS)

    @classmethod
    def coarsest(cls, each: Iterable["Precision"]) -> "Precision":
        found = list(each)
        dtype = max((one.dtype for one in found), key=lambda name: dtypes.FLOATS[name][0])
        return cls(dtype, 0, max(one.coarseness for one in found))

    def slack(self, values: Array) -> Array:
        """What a kernel may be off by in one result. Integer ones round twice, or go by a table."""
        return np.asarray(MARGIN * (rounding(values, self.dtype) + self.step))


def _step(seen: Array) -> float:
    """Of the grid that these sorted values lie on; 0 if there is none but that of single precision."""
    gaps = np.diff(seen.astype(np.float64))
    steps = gaps / gaps.min()
    near = steps[steps < _WIDEST_GAP]
    regular = len(near) >= _FEWEST_GAPS and abs(near - np.rint(near)).max() < _OFF_GRID
    return float(gaps.min()) if regular and gaps.min() > 16 * np.spacing(abs(seen).max()) else 0.0


class OnDevice(Perturbed):
    """Moves each weight and each result by as much as a device of this precision may have. Codes are the model's."""

    def __init__(self, seed: int, precision: Precision, quantises_weights: bool) -> None:
        super().__init__(seed)
        self._precision, self._quantises_weights = precision, quantises_weights

    def constant(self, tensor: Tensor) -> Array:
        values = Exact().constant(tensor)
        coarse = self._quantises_weights and self._precision.coarseness and values.size > 1
        return self._moved(values, EIGHT_BITS if coarse else 0) if values.dtype.kind == "f" else values

    def store(self, values: Array, dtype: str) -> Array:
        return self._moved(values, self._precision.coarseness, dtype)

    def quantise(self, codes: Array, dtype: str, zero: Array | None = None) -> Array:
        return Exact().quantise(self._move(codes, np.float32(0.5)), dtype)

    def codes(self, stored: Array) -> Array:
        return Exact().codes(stored)

    def _moved(self, values: Array, coarseness: float, stored: str = SINGLE) -> Array:
        if is_round(values):
            return values
        reach = np.maximum(rounding(values, self._precision.dtype), rounding(values, stored))
        return self._move(values, MARGIN * reach + coarseness * finite(abs(values) * ~is_mask(values)).max(initial=0))
