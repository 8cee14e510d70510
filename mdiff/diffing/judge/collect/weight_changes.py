"""Saying how two constants differ."""

import numpy as np

from mdiff.diffing.judge.collect.patterns import FEWEST_FOR_A_PATTERN, is_shifted, keeps_norm, same_weights
from mdiff.diffing.judge.collect.weight_orders import permutation_of
from mdiff.diffing.judge.scalars import differing, show
from mdiff.graph import Array, Tensor
from mdiff.graph.dtypes import FLOATS
from mdiff.numerics import lazy
from mdiff.numerics.error_model import RUINED, USUAL_CLAMP, is_quantised
from mdiff.numerics.measurement import Measurement
from mdiff.ops.layout import squeezed, transposition
from mdiff.results.diff import Change, Impact, Symptom
from mdiff.results.hazards import Hazard, Risk

WIDESPREAD = 0.1  # a share of the values


def storage(name: str, a: Tensor, b: Tensor) -> tuple[Change, ...]:
    if a.storage == b.storage or a.dtype not in FLOATS or b.dtype not in FLOATS:
        return ()
    return (differing(f"{name}.dtype", a.storage, b.storage, Impact.PRECISION),)


def rounded(name: str, a: Tensor, b: Tensor, found: Measurement) -> tuple[Change, ...]:
    error, narrow = found.error, min((a.storage, b.storage), key=lambda dtype: FLOATS.get(dtype, (0, 0, 0))[2])
    lost = (float(found.squared_errors.sum()) / (max(float(found.aa.sum()), found.bb) or 1)) ** 0.5
    if is_quantised(a) or is_quantised(b):
        is_coarse = found.size >= FEWEST_FOR_A_PATTERN
    else:  # as where 1 - c is folded from a rounded c
        is_coarse = not (found.saturated or found.vanished)
    hazard = None
    if is_coarse and lost >= RUINED and name != "bias":
        text = f"rounding to {narrow} leaves little of the {name}: its relative error is {show(lost, 2)}"
        hazard = Hazard(text, Risk.COARSE_WEIGHT)
    elif found.saturated:
        wide, cut = sorted(found.example, key=lambda value: (abs(value) == np.inf, -abs(value)))
        verb, kind = ("were clamped to", Risk.CLAMPED) if abs(cut) == USUAL_CLAMP else ("became", Risk.TOO_LARGE)
        text = f"{found.saturated:,} values of {name}, such as {show(wide, 4)}, {verb} {show(cut, 5)} in {narrow}"
        hazard = Hazard(text, kind)
    elif 2 * found.vanished > found.nonzero:
        text = f"{found.vanished:,} of {found.size:,} values of {name} are too small for {narrow}"
        hazard = Hazard(text, Risk.TOO_SMALL)
    if stored := storage(name, a, b):
        return (stored[0]._replace(error=error, hazard=hazard),)
    if not error.largest and not hazard:
        return ()
    text = f"{name} differs by rounding, at most {show(error.largest, 2)}"
    return (Change(name, repr(a), repr(b), Impact.PRECISION, text, error, hazard),)


def changed(name: str, a: Tensor, b: Tensor, found: Measurement) -> Change:
    if max(a.size, b.size) <= 8:
        return listed(name, a, b)._replace(error=found.error)
    symptom, text = _diagnosis(name, a, b, found)
    hazard = Hazard(text, Risk.CLAMPED) if symptom is Symptom.CLAMPED else None
    return Change(name, repr(a), repr(b), Impact.BEHAVIOR, text, found.error, hazard, symptom=symptom)


def _diagnosis(name: str, a: Tensor, b: Tensor, found: Measurement) -> tuple[Symptom | None, str]:
    error, count, channels = found.error, found.beyond, np.flatnonzero(found.beyond_by_channel)
    where = f", all in channel {channels[0]}" if len(channels) == 1 < len(found.beyond_by_channel) else ""
    if count and found.clamped == count and (count > 1 or USUAL_CLAMP in map(abs, found.example)):
        limit = show(min(map(abs, found.example)), 5)
        return Symptom.CLAMPED, f"{count:,} values of {name} were clamped at {limit}, not rounded"
    if count and found.flipped == count:
        return Symptom.FLIPPED, f"{count:,} values of {name} have their sign flipped{where}"
    if found.aa.any() != bool(found.bb):
        return Symptom.ZEROED, f"{name} is all zeros {'in A' if found.bb else 'in B'}"
    if is_shifted(found):
        shift = show(found.shift / found.size, 3)
        return Symptom.SHIFTED, f"{name} is shifted by {shift} on average, as by a wrong zero point or by rounding down"
    if _is_transposed(a, b):
        return Symptom.TRANSPOSED, f"{name} is transposed in B"
    if keeps_norm(found, a, b) and (order := permutation_of(a, b)):
        return Symptom.PERMUTED, f"{name} has the same values in another order in B: {order}"
    figures = f"largest error {show(error.largest, 3)}, cosine {show(error.cosine, 4)}"
    extent = f"in {count + found.clipped:,} of {found.size:,} values" if count + found.clipped else "as a whole"
    text = f"{name} differs {extent}{where} ({figures})"
    return Symptom.OTHER_VALUES if count > WIDESPREAD * found.size and not where else None, text


def scaled_by_channel(change: Change, ratios: Array) -> Change:
    low, high = (show(float(end), 3) for end in (ratios.min(), ratios.max()))
    text = f"{change.field} is multiplied by a factor for each channel in B, between {low} and {high}"
    return change._replace(text=text, symptom=Symptom.SCALED) if change.symptom is Symptom.OTHER_VALUES else change


def listed(name: str, a: Tensor, b: Tensor) -> Change:
    return differing(name, a.array().flat[:13].tolist(), b.array().flat[:13].tolist())


def other_zero_point(name: str, a: Tensor, b: Tensor, found: Measurement) -> Change:
    text = f"{name} has the same codes in B, but another zero point (relative error {show(found.error.relative, 2)})"
    return Change(name, repr(a), repr(b), Impact.BEHAVIOR, text, found.error, symptom=Symptom.SHIFTED)


def other_codes(name: str, tensor: Tensor) -> Change:
    text = f"{name} has other {tensor.storage} values in B, while other weights are identical: was it retrained?"
    return Change(f"{name}.codes", None, None, Impact.UNKNOWN, text, symptom=Symptom.OTHER_VALUES)


def _is_transposed(a: Tensor, b: Tensor) -> bool:
    dims = squeezed(a.shape)
    if a.shape != b.shape or len(dims) < 2:
        return False
    rest = range(len(dims))
    perms = dict.fromkeys([(1, 0, *rest[2:]), (*rest[:-2], rest[-1], rest[-2])])
    return any(same_weights(lazy.arranged(a, a.shape, transposition(dims, perm)), b) for perm in perms)
