"""Rules that recognise a decomposed step and carry its parameters along."""

from typing import Any

import numpy as np

from mdiff.diffing.arithmetic import lazy
from mdiff.diffing.arithmetic.call import Half
from mdiff.diffing.arithmetic.shapes import broadcast, replaced
from mdiff.diffing.normalise.curve import SQUARE, Curve, Number
from mdiff.diffing.normalise.steps import Edge, Operand, Step, never_negative, private
from mdiff.graph import UNSTATED, UNSTATED_SHAPE, Tensor

LONGEST_CURVE = 12  # steps

_JOINS = frozenset(("Add", "Sub", "Mul", "Div", "Max", "Min", "Where"))
_IN_CURVES = _JOINS | {"Affine", "Curve", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}


def raise_curve(root: Step) -> bool:
    """Branches that leave one tensor and meet again, as in x * sigmoid(x)  =>  one Curve."""
    parts: list[Step] = []
    frontier = {edge.step for edge in root.inputs}
    while len(frontier) > 1:
        latest = max(frontier, key=_order)
        if latest.kind not in _IN_CURVES or len(parts) == LONGEST_CURVE or not _on_scalars(latest):
            return False
        parts.append(latest)
        frontier.remove(latest)
        frontier.update(edge.step for edge in latest.inputs)
    if not parts or not _on_scalars(root) or not private(root, *parts):
        return False
    edges = [edge for step in (root, *parts) for edge in step.inputs]
    entries = [edge for edge in edges if edge.step in frontier]
    if not all(entries[0].same_values(edge) if edge.step in frontier else not edge.layout for edge in edges):
        return False
    if any(step.shape != root.shape for step in parts) or entries[0].shape != root.shape:
        return False
    curves: dict[Step, Curve] = {}
    for step in (*reversed(parts), root):
        curves[step] = _as_curve(step, curves)
    if root.kind not in ("Mul", "Where") and not curves[root].name:  # x + f(x) is two steps; x * f(x) is a gate
        return False
    root.kind, root.attrs = "Curve", {"curve": curves[root]}
    root.swallow(*parts)
    root.connect(entries[:1])
    return True


def finish_curve(step: Step) -> bool:
    """A nameless Curve -> Mul by a scalar  =>  one Curve, as when GELU's half comes last."""
    edge = step.inputs[0]
    inner = edge.step
    if inner.kind != "Curve" or edge.layout or edge.shape != step.shape or any(step.operands[1:]):
        return False
    if inner.attrs["curve"].name or not _on_scalars(step) or not private(step, inner):
        return False
    step.attrs = {"curve": _as_curve(step, {inner: inner.attrs["curve"]})}
    source = inner.inputs[0]
    step.kind, step.factor = "Curve", None
    step.swallow(inner)
    step.connect([source if source.shape == step.shape else source.moved((), step.shape)])
    return True


def chain_curves(step: Step) -> bool:
    """Threshold -> compound Curve  =>  one Curve, if that is a known function, such as Core ML's HardSwish."""
    edge = step.inputs[0]
    inner = edge.step
    if inner.kind != "Curve" or step.attrs["curve"].simple or edge.layout or edge.shape != inner.shape:
        return False
    whole = step.attrs["curve"].of(inner.attrs["curve"])
    if inner.attrs["curve"].name != "ThresholdedRelu" or not whole.name or not private(step, inner):
        return False
    step.attrs, source = {"curve": whole}, inner.inputs[0]
    step.swallow(inner)
    step.connect([source])
    return True


def drop_idle_relu(step: Step) -> bool:
    """Relu of what cannot be negative  =>  a hop."""
    if step.attrs["curve"].name != "Relu" or not never_negative(step.inputs[0].step):
        return False
    step.become_hop()
    return True


def _order(step: Step) -> int:
    return step.order


def _on_scalars(step: Step) -> bool:
    constants = (operand for operand in step.operands if isinstance(operand, Tensor))
    return all(t.size == 1 and not t.absent for t in constants) and not (step.factor and np.isnan(step.factor.value))


def _as_curve(step: Step, curves: dict[Step, Curve]) -> Curve:
    def argument(operand: Operand | None) -> Curve | Number | None:
        if isinstance(operand, Tensor):
            return Number(float(operand.array().item()), float(lazy.slack_of(operand).item()))
        return curves.get(operand.step) if operand else None

    if step.kind == "Curve":
        curve: Curve = step.attrs["curve"]
        return curve.of(curves.get(step.inputs[0].step))
    if step.kind != "Affine":
        return Curve(step.kind, (), tuple(map(argument, step.operands)))
    factor = Number(step.factor.value, abs(step.factor.value) * step.factor.slack) if step.factor else Number(1, 0)
    line = Curve("Mul", (), (argument(step.inputs[0]), factor, *map(argument, filter(None, step.operands[1:2]))))
    return Curve("Add", (), (line, argument(step.operands[2]))) if step.operands[2] else line


def raise_norm(root: Step) -> bool:
    """x / sqrt(mean(x ** 2) + epsilon), or x times its reciprocal  =>  Norm."""
    if len(root.inputs) != 2:
        return False
    for x, divisor in (root.inputs, root.inputs[::-1]) if root.kind == "Mul" else (root.inputs,):
        parts, power, guard = [], 1.0 if root.kind == "Mul" else -1.0, 0.0
        edge = divisor
        while edge.step.kind == "Curve" and (exponent := _exponent(edge.step.attrs["curve"])):
            power, guard = power * exponent, guard + float(edge.step.attrs["curve"].settings.get("guard", 0))
            parts.append(edge.step)
            edge = edge.step.inputs[0]
        if power != -0.5:
            continue
        epsilon = None
        if (
            edge.step.kind == "Affine"
            and (term := edge.step.constant(2))
            and not (edge.step.operands[1] or edge.step.factor)
        ):
            if term.size != 1:
                continue
            epsilon = _epsilon(term)
            parts.append(edge.step)
            edge = edge.step.inputs[0]
        mean = edge.step
        square = mean.inputs[0].step if mean.kind == "ReduceMean" and not mean.literal else mean
        if square.attrs.get("curve") != SQUARE or square is mean or not square.inputs[0].same_values(x):
            continue
        inner = [divisor, mean.inputs[0], *(part.inputs[0] for part in parts)]
        if any(e.layout for e in inner) or not _spreads(mean, divisor, x) or not private(root, *parts, mean, square):
            continue
        root.kind, root.axes = "Norm", mean.axes
        root.attrs = {"epsilon": epsilon, "centred": False, **({"guard": guard} if guard else {})}
        root.swallow(*parts, mean, square)
        root.connect((x, None, None))
        return True
    return False


def centre_norm(root: Step) -> bool:
    """x - mean(x) -> Norm  =>  a centred Norm."""
    edge = root.inputs[0]
    minus = edge.step
    if (
        minus.kind != "Sub"
        or len(minus.inputs) != 2
        or root.attrs["centred"]
        or edge.layout
        or edge.shape != minus.shape
    ):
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


def _exponent(curve: Curve) -> float:
    return float({"Sqrt": 0.5, "Reciprocal": -1}.get(curve.name) or curve.settings.get("exponent", 0))


def _epsilon(term: Tensor) -> Any:
    if term.absent:
        return UNSTATED
    value = float(term.array().item())
    return Half(value) if term.storage == "float16" else value


def _spreads(mean: Step, statistic: Edge, x: Edge) -> bool:
    """Whether the statistic is broadcast back over the very axes that it was taken from."""
    if mean.inputs[0].shape != x.shape:
        return False
    if UNSTATED_SHAPE in (x.shape, statistic.shape):
        return x.shape == statistic.shape
    return broadcast(statistic.shape, (1,) * len(x.shape)) == replaced(x.shape, dict.fromkeys(mean.axes, 1))


def drop_index_wrap(root: Step) -> bool:
    """Gather(where(i < 0, i + n, i))  =>  Gather(i), which counts negative indices from the end by itself."""
    position = 0 if root.kind == "Embedding" else 1
    edge, data = root.operands[position], root.operands[1 - position]
    if not isinstance(edge, Edge) or edge.step.kind != "Curve" or data is None or root.literal or -1 in data.shape:
        return False
    wrap, count = edge.step, data.shape[root.axes[0] if root.axes else 0]
    ends = np.array([-count, -count // 2, -1, 0, 1, count // 2, count - 1], float)
    if wrap.attrs["curve"].kind != "Where" or not np.array_equal(wrap.attrs["curve"](ends), ends + count * (ends < 0)):
        return False
    if not private(root, wrap):
        return False
    wrap.redirect(wrap.inputs[0])
    root.swallow(wrap)
    return True
