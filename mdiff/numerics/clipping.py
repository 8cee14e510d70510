"""What a quantisation range cuts off a tensor."""

from math import inf, sqrt

import numpy as np

from mdiff.graph import Array
from mdiff.numerics.agreement import norm
from mdiff.numerics.error_model import is_mask
from mdiff.numerics.quantised import code_range
from mdiff.numerics.rounding import unclipped
from mdiff.results.run import NOTICEABLE_LOSS, Clipping


def clipping(name: str, codes: Array, dtype: str, step: Array, zero: Array) -> Clipping | None:
    """`codes` are not yet rounded. None unless the loss is noticeable, and more than the steps cause."""
    low, high = code_range(dtype)
    if not codes.size or (low - 1 <= codes.min() and codes.max() <= high + 1):
        return None
    kept, values = np.clip(codes, low, high), (unclipped(codes, dtype, zero) - zero) * step
    held = (kept - zero) * step
    values = np.where(np.isfinite(values) & ~is_mask(values), values, held)  # a mask need only stay low
    lost = values - held
    spread = norm(values - values.mean()) or norm(values)
    if not (NOTICEABLE_LOSS * spread < norm(lost) < inf and norm(lost / step) > sqrt(codes.size / 12)):
        return None
    limits = float(np.min((low - zero) * step)), float(np.max((high - zero) * step))
    reach = float(values.min()), float(values.max())
    return Clipping(name, min(norm(lost) / spread, 1), np.count_nonzero(lost) / lost.size, reach, limits)
