"""Converters move scales about, so a scale that differs is carried along until it cancels or a step cannot bear it."""

from collections.abc import Sequence
from math import isfinite, isnan, log2

from mdiff.diffing.judge.claims import Difference, Gain, Kind, Observations, Rescaling
from mdiff.diffing.judge.scalars import compare_numbers, show
from mdiff.diffing.normalise.steps import Factor, Step
from mdiff.graph.dtypes import INTEGERS
from mdiff.numerics.error_model import MARGIN, NOISE
from mdiff.ops.table import Scaling, info
from mdiff.results.diff import Change, Impact

UNDONE = ", which is made up for elsewhere"
_ONE = Factor(1.0, 0.0, "float32")


def through(step: Step, gains: Sequence[Gain | None], seen: Observations) -> Gain | None:
    """The gain of a step's result, from those of its inputs. One that it cannot pass on is a difference."""
    if not any(gains):
        return None
    scaling, first = info(step.kind).scaling, gains[0]
    if scaling is Scaling.PRODUCT and len(gains) <= 2:
        return product(*gains)
    if scaling is Scaling.QUOTIENT and len(gains) == 2:
        return product(first, gains[1] and gains[1]._replace(value=1 / gains[1].value))
    if first and keeps_scale(step, first.value > 0) and all(_close(first, gain) for gain in gains):
        return first._replace(origins=tuple(dict.fromkeys(origin for gain in gains if gain for origin in gain.origins)))
    seen.differences += (difference for gain in gains for difference in unmet(gain, Kind.FORM))
    return None


def keeps_scale(step: Step, positive: bool) -> bool:
    """Whether a factor on all of its inputs is on its result too."""
    scaling = info(step.kind).scaling
    has_terms = step.kind not in ("Affine", "Gather") and len(step.inputs) < sum(map(bool, step.operands))
    fills = step.attrs.get("value") or step.attrs.get("padding", "zeros")[-1].isdigit()
    return (scaling is Scaling.LINEAR or (scaling is Scaling.MONOTONE and positive)) and not has_terms and not fills


def product(*gains: Gain | None) -> Gain | None:
    total = Gain(1.0, 0.0)
    for gain in filter(None, gains):
        value, error_bound = total.value * gain.value, total.error_bound + gain.error_bound
        total = Gain(
            value, error_bound, total.origins + gain.origins, total.blind or gain.blind, total.sides | gain.sides
        )
    return None if _close(total, Gain(1.0, 0.0)) else total


def unmet(gain: Gain | None, kind: Kind = Kind.CONSTANT) -> list[Difference]:
    """A gain that nothing undid, laid at the step that explains it, or else at the last and any where both scale."""
    if gain is None or isnan(gain.value) or (gain.blind and len(gain.sides) < 2):
        return []
    culprits = [origin for origin in gain.origins if _close(gain, Gain(origin.ratio, gain.error_bound))][-1:]
    if culprits:
        return [Difference(kind, culprits[0].harmful, culprits[0])]
    combined = f"; the combined scale is {gain.value:.4g} times as large in B"
    culprits = [*(origin for origin in gain.origins[:-1] if not origin.one_sided), *gain.origins[-1:]]
    return [
        Difference(kind, origin.harmful._replace(text=origin.harmful.text + combined), origin) for origin in culprits
    ]


def of_factors(a: Factor | None, b: Factor | None, step: Step, seen: Observations) -> Gain | None:
    if a == b:
        return None
    x, y = a or _ONE, b or _ONE
    if isnan(x.value) or isnan(y.value):
        return None if a and b else Gain(float("nan"), 0)
    change = compare_numbers("scale", x.value, y.value, (x.dtype, y.dtype), x.error_bound + y.error_bound)
    if change and isfinite(x.value) != isfinite(y.value):
        change = change._replace(impact=Impact.BEHAVIOR, text=f"{change.text}, and zero times infinity is NaN")
    ratio = y.value / x.value if x.value else 0
    if change is None or change.impact < Impact.BEHAVIOR or not ratio or not isfinite(ratio) or step.dtype in INTEGERS:
        seen.add(Kind.CONSTANT, *filter(None, [change]))
        return None
    sides = frozenset(side for side, factor in (("a", a), ("b", b)) if factor)
    origin = _rescaling(step, change, ratio, len(sides) == 1, seen)
    return Gain(ratio, x.error_bound + y.error_bound, (origin,), sides=sides)


def of_ratio(
    name: str, ratio: float, error_bound: float, step: Step, seen: Observations, at_run_time: bool = False
) -> Gain:
    """For a weight or a function that is the other side's times a constant."""
    what = (
        "has its sign flipped" if abs(ratio + 1) <= 2 * error_bound + NOISE else f"is {show(ratio, 6)} times as large"
    )
    change = Change(f"{name}.scale", 1.0, float(f"{ratio:.6g}"), Impact.BEHAVIOR, f"{name} {what} in B")
    if at_run_time and abs(ratio - 2 ** round(log2(abs(ratio)))) <= 2 * error_bound * ratio:  # so it is a stand-in's
        text = "the result is not multiplied by the scale that its input was quantised with at run time"
        change = Change("run-time scale", None, None, Impact.BEHAVIOR, text)
    return Gain(ratio, error_bound, (_rescaling(step, change, ratio, False, seen),))


def _rescaling(step: Step, change: Change, ratio: float, one_sided: bool, seen: Observations) -> Rescaling:
    harmless = change._replace(impact=Impact.NONE, text=change.text + UNDONE)
    seen.rescalings.append(Rescaling(step, harmless, change, ratio, one_sided))
    return seen.rescalings[-1]


def _close(a: Gain, b: Gain | None) -> bool:
    return b is not None and abs(a.value - b.value) <= (MARGIN * (a.error_bound + b.error_bound) + NOISE) * abs(b.value)
