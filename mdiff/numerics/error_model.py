"""The one error model. A difference is precision exactly when the storage of the numbers behind it explains it."""

import numpy as np

from mdiff.graph import Array, Tensor
from mdiff.graph.dtypes import FLOATS, widened

NOISE = 2e-6  # relative: what one step in single precision, or a constant printed to six digits, leaves
SUMMED_NOISE = 10 * NOISE  # the same for a computed tensor, whose sums may run in any order
MARGIN = 1.5  # on the rounding of a storage type, since converters may round twice
RUINED = 0.3  # the relative error from which rounding has destroyed a tensor; four bits leave about 0.1

HALF_MAX = FLOATS["float16"][2]
USUAL_CLAMP = 1e4  # where fp16 converters cut constants off, and so the mildest of masks


def rounding(values: Array, dtype: str) -> Array:
    """The most that storing these values in this type can have moved them."""
    relative, smallest, _ = FLOATS.get(dtype, (0.0, 0.0, 0.0))
    size = abs(widened(values).astype(np.promote_types(values.dtype, np.float32), copy=False))
    return finite(size) * relative + smallest / 2


def finite(sizes: Array) -> Array:
    return np.asarray(sizes if sizes.max(initial=0) < np.inf else np.where(sizes < np.inf, sizes, 0))


def error_bound_of(tensor: Tensor) -> Array:
    bound = tensor.error_bound()
    return rounding(tensor.array(), tensor.storage) if bound is None else bound


def is_quantised(tensor: Tensor) -> bool:
    """Whether real numbers are kept as codes: with a scale, in a palette or pruned."""
    return tensor.dtype in FLOATS and tensor.storage not in FLOATS


def is_mask(values: Array | float) -> Array:
    """Where a number only says "leave this out" to a softmax."""
    return np.asarray(values <= -0.99 * USUAL_CLAMP)


def are_masks(x: Array, y: Array) -> Array:
    """Where both are masks. One must be at the end of half precision or beyond, where no activation gets."""
    return np.asarray(is_mask(np.maximum(x, y)) & (np.minimum(x, y) <= -0.9 * HALF_MAX))


def saturated(wide: Array, narrow: Array, dtype: str) -> Array:
    """Where a value beyond a type's range was put at its end or at a milder mask. Infinity counts as such a value."""
    largest = FLOATS.get(dtype, FLOATS["float32"])[2]
    if not (is_large := np.asarray(abs(wide) >= 0.99 * largest)).any():
        return is_large & np.zeros(np.shape(narrow), bool)
    at_end = (abs(narrow) >= 0.99 * largest) | (((narrow == USUAL_CLAMP) | is_mask(narrow)) & (largest <= HALF_MAX))
    return np.asarray(is_large & at_end & ((wide < 0) == (narrow < 0)))


def vanished(wide: Array, narrow: Array, dtype: str) -> Array:
    """Where a value too small for a type became zero, or one of its very smallest values."""
    smallest = FLOATS.get(dtype, FLOATS["float32"])[1]
    return np.asarray((wide != 0) & (abs(wide) < smallest) & (abs(narrow) <= 2 * smallest))
