"""Telling rounding in a constant from change. Rounding is small and has no direction."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array, Tensor, slabs
from mdiff.graph.blocks import unspread
from mdiff.graph.dtypes import BITS, FLOATS
from mdiff.graph.pointwise import Mapped
from mdiff.numerics import lazy
from mdiff.numerics.error_model import MARGIN, NOISE, RUINED, error_bound_of, is_quantised
from mdiff.numerics.measure import measure
from mdiff.numerics.measurement import Measurement
from mdiff.ops.layout import scattered

FEWEST_FOR_A_PATTERN = 16  # values; with fewer, a common factor or a narrower type may fit by chance
LEAST_COSINE = 0.5  # below it no storage explains the values, however coarse
FAINTEST_PATTERN = 2e-3  # relative; finer steps than this are those of biases, which are often cut off, not rounded

# Quantisers such as GPTQ make up for each rounding in the next values, and so move some by several steps.
MOST_MOVED, MOST_MOVED_IN_A_CHANNEL = 0.15, 0.35  # shares of the values that lie beyond one step
MOST_CLIPPED = 0.03


class Parts(NamedTuple):
    """A quantised constant, as (codes - zero) * scale."""

    codes: Tensor  # arranged as the constant is
    scale: Tensor
    zero: Tensor


def is_rounding(found: Measurement, quantised: bool) -> bool:
    enough = found.size >= FEWEST_FOR_A_PATTERN
    if enough and found.aa.any() and found.bb and found.error.cosine < LEAST_COSINE:
        return False
    if enough and found.aa.any() != bool(found.bb) and found.size > len(found.aa):  # a bias may vanish, a matrix not
        return False
    if not quantised:
        return not found.beyond
    in_bounds = not found.beyond or (enough and _is_smooth_tail(found))
    return in_bounds and found.clipped <= MOST_CLIPPED * found.size + 1 and not has_direction(found)


def has_direction(found: Measurement) -> bool:
    """Whether a shift or a factor makes up most of the error."""
    if found.size < 2 * FEWEST_FOR_A_PATTERN or found.error.relative < FAINTEST_PATTERN:
        return False
    return is_shifted(found) or (
        found.error.relative < RUINED and found.explained_by(found.ratio) and found.misfit > NOISE * found.bb
    )


def is_shifted(found: Measurement) -> bool:
    """The values of a vector may all lie near one number, and so round one way. Those of a matrix do not."""
    share = min(max(0.3, 20 / found.size), 0.6) if found.size > len(found.aa) else 0.6
    return 0 < share * float(found.squared_errors.sum()) < found.shift**2 / found.size and found.bb > 0


def _is_smooth_tail(found: Measurement) -> bool:
    """Such moves get rarer with their size, and are spread over the channels."""
    beyond, counts = found.beyond, found.beyond_by_channel
    rare = beyond <= MOST_MOVED * found.size and 5 * found.far <= beyond and not found.astray
    crowded = counts.max() > MOST_MOVED_IN_A_CHANNEL * found.size / len(counts) + 1
    return rare and not crowded and 3 * int(np.count_nonzero(counts)) >= min(beyond, len(counts))


def keeps_norm(found: Measurement, a: Tensor, b: Tensor) -> bool:
    """Permutations and rotations do, up to rounding. A fine-tune nearly does, but it keeps the direction too."""
    noise = sum(
        2.0 ** -BITS.get(t.storage, 4) / 2 if is_quantised(t) else FLOATS.get(t.storage, (0,))[0] for t in (a, b)
    )
    kept = abs(sqrt(found.bb) - sqrt(found.aa.sum())) <= (noise + NOISE) * sqrt(found.bb)
    return kept and (noise < NOISE or found.error.cosine < 0.95)


def quantised_alike(a: Tensor, b: Tensor) -> bool:
    """Whether both are weights in one narrow form. The codes of a bias are wide, and follow the calibration."""
    narrow = a.storage == b.storage and is_quantised(a) and BITS.get(a.storage, 8) <= 8
    return narrow and a.size >= 2 * FEWEST_FOR_A_PATTERN and a.shape == b.shape


def parts_of(a: Tensor, b: Tensor) -> tuple[Parts, Parts] | None:
    ours, theirs = _parts(a), _parts(b)
    return (ours, theirs) if ours and theirs else None


def _parts(tensor: Tensor) -> Parts | None:
    inner, order = (tensor.source, tensor.layout) if isinstance(tensor, lazy.Arranged) else (tensor, ())
    if not isinstance(inner, lazy.Dequantized) or inner.call[0].shape != inner.shape:
        return None
    return Parts(lazy.arranged(inner.call[0], tensor.shape, order), inner.call[1], inner.call[2])


def same_zero_points(a: Parts, b: Parts) -> bool:
    ours, theirs = (unspread(parts.zero)[0] for parts in (a, b))
    if a.zero.shape == b.zero.shape:
        is_blocked_alike = ours.shape == theirs.shape
        return not (measure(ours, theirs, 0) if is_blocked_alike else measure(a.zero, b.zero, 0)).beyond
    x, y = np.unique(ours.array()), np.unique(theirs.array())  # the values show any difference that is left
    return x.shape == y.shape and np.allclose(x, y, 1e-2)


def as_exact(tensor: Tensor, parts: Parts) -> Tensor:
    """The same values, with only the rounding of their scale and zero point to explain a difference."""
    scale = narrowest(unspread(parts.scale)[0])
    relative, reach = max(FLOATS.get(part.storage, (0,))[0] for part in (scale, parts.zero)), 0.0
    if parts.zero.dtype in FLOATS:
        reach = float(abs(scale.array()).max()) * relative * 2 ** BITS[parts.codes.dtype]
    return Mapped(tensor, storage=scale.storage, error_bound=lambda part: abs(part.array()) * relative + reach)


def relative_error_bound(tensor: Tensor) -> float:
    sizes = abs(tensor.array().astype(np.float64))
    return MARGIN * float(
        np.divide(error_bound_of(tensor), sizes, out=np.zeros(sizes.shape), where=sizes > 0).max(initial=0)
    )


def narrowest(tensor: Tensor) -> Tensor:
    """A weight that went through half precision and was stored wide again still has that type's rounding."""
    if tensor.storage != "float32":
        return tensor
    sample = tensor.take(np.arange(0, tensor.size, tensor.size // 64 + 1))
    if sample.dtype != np.float32 or (sample.view(np.uint32) & 0x1FFF).any():
        return tensor
    if len(np.unique(sample)) < FEWEST_FOR_A_PATTERN // 2 or _has_error_bound(tensor):
        return tensor
    spare = 0
    for _, (chunk,) in slabs.chunks(tensor):
        spare |= int(np.bitwise_or.reduce(chunk.array().view(np.uint32), axis=None))
    half = "float16" if spare & 0xFFFF else "bfloat16"
    return tensor if spare & 0x1FFF else Mapped(tensor, dtype=half, storage=half)


def _has_error_bound(tensor: Tensor) -> bool:
    return next(slabs.chunks(tensor)).tensors[0].error_bound() is not None


def look_alike(a: Tensor, b: Tensor, least_cosine: float = LEAST_COSINE) -> bool:
    """By a sample, which turns most candidates away cheaply."""
    return a.shape == b.shape and bool(abs(direction(a) @ direction(b)) > least_cosine)


def same_weights(a: Tensor, b: Tensor) -> bool:
    """Up to rounding."""
    return look_alike(a, b, 0.9) and is_rounding(measure(a, b, 0), is_quantised(a) or is_quantised(b))


def direction(tensor: Tensor) -> Array:
    with np.errstate(all="ignore"):
        sample = tensor.take(scattered(range(1, 65), tensor.size)).astype(float)
        return np.asarray(sample / np.linalg.norm(sample))
