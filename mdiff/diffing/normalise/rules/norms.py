"""Rules that recognise a decomposed norm. Its epsilon and axes are carried along, since they may still be wrong."""

from itertools import permutations
from itertools import product as cartesian
from math import prod
from typing import Any

from mdiff.diffing.normalise.curve import SQUARE, Curve
from mdiff.diffing.normalise.steps import Edge, Step, private
from mdiff.graph import UNKNOWN_SHAPE, UNSTATED, Shape, Tensor
from mdiff.numerics import lazy
from mdiff.ops.call import as_setting
from mdiff.ops.shapes import broadcast, replaced


def fuse_norm(root: Step) -> bool:
    """x / sqrt(mean(x ** 2) + epsilon), or x times its reciprocal  =>  Norm."""
    if len(root.inputs) != 2:
        return False
    if root.kind == "Div":
        return _fuse_norm(root, root.inputs[0], root.inputs[1], 0.5)
    return any(_fuse_norm(root, x, other, -0.5) for x, other in permutations(root.inputs))


def _fuse_norm(root: Step, x: Edge, statistic: Edge, power: float) -> bool:
    """Follow the statistic back through its powers and its epsilon, to the mean of x's squares."""
    parts, step = [], statistic.step
    while step.kind == "Curve" and _exponent(step.attrs["curve"]):
        parts.append(step)
        step = step.inputs[0].step
    if prod(_exponent(part.attrs["curve"]) for part in parts) != power:
        return False
    attrs: dict[str, Any] = {"epsilon": None, "centred": False}
    if guard := sum(float(part.attrs["curve"].settings.get("guard", 0)) for part in parts):
        attrs["guard"] = guard
    only_adds = step.kind == "Affine" and not (step.operands[1] or step.factor)
    if only_adds and (term := step.constant(2)) and term.size == 1:
        attrs["epsilon"] = _epsilon(term)
        parts.append(step)
        step = step.inputs[0].step
    if step.kind != "ReduceMean" or step.literal:
        return False
    mean, square = step, step.inputs[0].step
    if square.attrs.get("curve") != SQUARE or not square.inputs[0].same_values(x) or not _spreads(mean, statistic, x):
        return False
    is_moved = statistic.layout or any(part.inputs[0].layout for part in (*parts, mean))
    if is_moved or not private(root, *parts, mean, square):
        return False
    root.kind, root.axes, root.attrs = "Norm", mean.axes, attrs
    root.swallow(*parts, mean, square)
    root.connect((x, None, None))
    return True


def centre_norm(root: Step) -> bool:
    """x - mean(x) -> Norm  =>  a centred Norm."""
    edge = root.inputs[0]
    minus = edge.step
    if minus.kind != "Sub" or len(minus.inputs) != 2 or root.attrs["centred"] or not edge.direct:
        return False
    x, middle = minus.inputs
    mean = middle.step
    if mean.kind != "ReduceMean" or mean.axes != root.axes or middle.layout or not mean.inputs[0].same_values(x):
        return False
    if not _spreads(mean, middle, x) or not private(root, minus, mean):
        return False
    root.attrs = {**root.attrs, "centred": True}
    root.swallow(minus, mean)
    root.connect((x, *root.operands[1:]))
    return True


def factor_norm(root: Step) -> bool:
    """x * r + (0 - mean * r)  =>  (x - mean) * r, where that difference is already there for the variance."""
    for scaled, shift in permutations(root.inputs, 2):
        product, minus = scaled.step, shift.step
        if product.kind != "Mul" or not scaled.direct or not _negates(minus):
            continue
        small = minus.inputs[0].step
        in_step = all(not edge.layout and edge.size == shift.size for edge in (shift, *minus.inputs, *small.inputs))
        if small.kind != "Mul" or not in_step or not private(root, product, minus, small):
            continue
        for (x, r), (twin, mean) in cartesian(permutations(product.inputs, 2), permutations(small.inputs, 2)):
            is_twin = (r.step, r.port, r.layout) == (twin.step, twin.port, twin.layout)
            if not is_twin or r.shape != shift.shape or mean.shape != twin.shape:
                continue
            if (centred := _difference(x, mean, shift.shape)) and centred.shape == root.shape:
                root.kind = "Mul"
                root.swallow(product, minus, small)
                root.connect((centred, r))
                return True
    return False


def _negates(step: Step) -> bool:
    if step.kind != "Affine" or step.operands[1] or len(step.inputs) != 1 or not step.factor:
        return False
    bias = step.constant(2)
    return step.factor.value == -1 and (bias is None or lazy.is_all(bias, 0))


def _difference(x: Edge, mean: Edge, spread: Shape) -> Edge | None:
    """x - mean, if a step computes it with the mean in that shape."""
    for step in mean.step.users if mean.step.kind == "ReduceMean" else ():
        if step.kind == "Sub" and len(step.inputs) == 2 and step.inputs[0].same_values(x):
            middle = step.inputs[1]
            if middle.step is mean.step and not middle.layout and middle.shape == spread and step.results[0].direct:
                return step.results[0]
    return None


def unshare_norm(step: Step) -> bool:
    """Two norms of one tensor, which differ only in scale and bias, may share the rest. Each gets its own."""
    edge = step.inputs[0]
    norm = edge.step
    if norm.kind != "Norm" or len(norm.users) < 2 or any(norm.operands[1:]) or norm.factor or step.factor:
        return False
    if not edge.direct or edge.shape != step.shape or any(user.kind != "Affine" for user in norm.users):
        return False
    step.kind, step.axes, step.attrs = "Norm", norm.axes, norm.attrs
    step.connect((norm.inputs[0], *step.operands[1:]))
    return True


def _exponent(curve: Curve) -> float:
    return float({"Sqrt": 0.5, "Reciprocal": -1}.get(curve.name) or curve.settings.get("exponent", 0))


def _epsilon(term: Tensor) -> Any:
    return UNSTATED if term.absent else as_setting(term)


def _spreads(mean: Step, statistic: Edge, x: Edge) -> bool:
    """Whether the statistic is broadcast back over the very axes that it was taken from."""
    if mean.inputs[0].shape != x.shape:
        return False
    if UNKNOWN_SHAPE in (x.shape, statistic.shape):
        return x.shape == statistic.shape
    return broadcast(statistic.shape, (1,) * len(x.shape)) == replaced(x.shape, dict.fromkeys(mean.axes, 1))
