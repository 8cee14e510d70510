"""Rules that recognise a function of one number, however many steps spell it."""

from math import isfinite

import numpy as np

from mdiff.diffing.normalise.curve import Curve, Number, clip
from mdiff.diffing.normalise.ranges import never_negative
from mdiff.diffing.normalise.steps import Edge, Operand, Step, private
from mdiff.graph import UNKNOWN_SHAPE, Tensor
from mdiff.graph.dtypes import FLOATS
from mdiff.numerics.error_model import error_bound_of
from mdiff.ops.call import as_setting

LONGEST_CURVE = 12  # steps

_JOINS = frozenset(("Add", "Sub", "Mul", "Div", "Max", "Min", "Where"))
_LIMITS = {"Less": "min", "LessOrEqual": "min", "Greater": "max", "GreaterOrEqual": "max"}
_IN_CURVES = _JOINS | {"Affine", "Curve", *_LIMITS}


def fuse_curve(root: Step) -> bool:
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
    if inner.kind != "Curve" or step.attrs["curve"].simple or not edge.direct:
        return False
    whole = step.attrs["curve"].of(inner.attrs["curve"])
    if inner.name not in ("ThresholdedRelu", "") or not whole.name or not private(step, inner):
        return False
    step.attrs, source = {"curve": whole}, inner.inputs[0]
    step.swallow(inner)
    step.connect([source])
    return True


def fuse_limit(root: Step) -> bool:
    """Where(x < c, c, x), or the same for an upper limit  =>  Clip."""
    test, limit, x = root.operands
    if not (isinstance(test, Edge) and isinstance(limit, Tensor) and isinstance(x, Edge) and x.dtype in FLOATS):
        return False
    end, other = _LIMITS.get(test.step.kind), test.step.constant(1)
    if not (end and other and test.direct and x.shape == root.shape and test.step.inputs[0].same_values(x)):
        return False
    if not (_on_scalars(root) and _on_scalars(test.step) and private(root, test.step)):
        return False
    if (value := as_setting(limit)) != as_setting(other) or not isfinite(value):
        return False
    root.kind, root.attrs = "Curve", {"curve": clip({end: value})}
    root.swallow(test.step)
    root.connect((x,))
    return True


def join_clips(step: Step) -> bool:
    """A lower limit -> an upper limit, or the other way round  =>  one Clip."""
    edge = step.inputs[0]
    inner = edge.step
    first, second = clip_limits(inner), clip_limits(step)
    both = first | second
    if not (first and second and edge.direct and private(step, inner)) or len(first) + len(second) != len(both):
        return False
    if not both["min"] <= both["max"]:
        return False
    step.attrs, source = {"curve": clip(both)}, inner.inputs[0]
    step.swallow(inner)
    step.connect([source])
    return True


def clip_limits(step: Step) -> dict[str, float]:
    curve = step.attrs.get("curve") if step.kind == "Curve" else None
    if curve is None or curve.arguments != (None,):
        return {}
    return {"min": 0.0} if curve.kind == "Relu" else dict(curve.attrs) if curve.kind == "Clip" else {}


def drop_idle_relu(step: Step) -> bool:
    """Relu of what cannot be negative  =>  a hop."""
    if step.attrs["curve"].name != "Relu" or not never_negative(step.inputs[0]):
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
            return Number(float(operand.array().item()), float(error_bound_of(operand).item()))
        return curves.get(operand.step) if operand else None

    if step.kind == "Curve":
        curve: Curve = step.attrs["curve"]
        return curve.of(curves.get(step.inputs[0].step))
    if step.kind != "Affine":
        return Curve(step.kind, (), tuple(map(argument, step.operands)))
    factor = (
        Number(step.factor.value, abs(step.factor.value) * step.factor.error_bound) if step.factor else Number(1, 0)
    )
    line = Curve("Mul", (), (argument(step.inputs[0]), factor, *map(argument, filter(None, step.operands[1:2]))))
    return Curve("Add", (), (line, argument(step.operands[2]))) if step.operands[2] else line


def drop_index_wrap(root: Step) -> bool:
    """Gather(where(i < 0, i + n, i))  =>  Gather(i), which counts negative indices from the end by itself."""
    position = 0 if root.kind == "Embedding" else 1
    edge, data = root.operands[position], root.operands[1 - position]
    if root.literal or data is None or data.shape is UNKNOWN_SHAPE:
        return False
    if not isinstance(edge, Edge) or edge.step.kind != "Curve":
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
