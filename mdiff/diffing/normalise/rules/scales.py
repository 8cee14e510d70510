"""Rules for the scales and shifts that converters move about: they join the step next to them."""

from itertools import permutations
from math import isclose

from mdiff.diffing.normalise.steps import WEIGHTED, RunTimeScale, Step, private
from mdiff.graph import UNKNOWN_SHAPE, Shape, Tensor, size_of
from mdiff.graph.dtypes import INTEGERS
from mdiff.numerics import lazy
from mdiff.numerics.error_model import is_quantised
from mdiff.ops.layout import inverse


def drop_idle(step: Step) -> bool:
    """x * 1 + 0  =>  a hop. A lone zero in a narrow type stays, since it may be an epsilon that was lost."""
    x, weight, bias = step.inputs[0], step.constant(1), step.constant(2)
    if (step.factor and step.factor.value != 1) or x.size != size_of(step.shape):
        return False
    if (weight and not lazy.is_all(weight, 1)) or (bias and not lazy.is_all(bias, 0)):
        return False
    if bias and bias.size == 1 and (bias.storage == "float16" or is_quantised(bias)):
        return False
    step.become_hop()
    return True


def join_producer(step: Step) -> bool:
    """Conv -> BatchNorm, MatMul -> Add, Mul -> Add  =>  one step, with the combined weight and bias."""
    edge = step.inputs[0]
    host = edge.step
    if host.kind not in WEIGHTED and host.kind != "MatMul":
        return False
    loses_shape = (edge.shape is UNKNOWN_SHAPE) != (host.shape is UNKNOWN_SHAPE)
    if len(host.users) > 1 or edge.size != size_of(step.shape) or loses_shape:
        return False
    if host.dtype != step.dtype and min(INTEGERS.get(each.dtype, 32) for each in (host, step)) < 32:
        return False  # narrow whole numbers may wrap around in between
    given = step.constant(1), step.constant(2)
    weight, bias = (t and lazy.carried(t, step.shape, inverse(edge.layout), host.shape) for t in given)
    if (weight or bias) and not _takes(host, weight, bias):
        return False
    if host.kind != "MatMul":
        own_weight, own_bias = host.operands[1], host.constant(2)
        if len(host.inputs) > 1:
            return False
        if weight:
            own_weight = lazy.times(host.constant(1), _as_weight_factor(host, weight))
            own_bias = own_bias and lazy.times(own_bias, weight)
        if step.factor and own_bias:
            own_bias = lazy.times(own_bias, step.factor.tensor())
        host.operands = (host.operands[0], own_weight, lazy.plus(own_bias, bias) if bias else own_bias)
    if step.factor:
        _scale(host, step)
    if step.attrs:
        host.attrs = {**host.attrs, **step.attrs}
    _join(host, step)
    return True


def fuse_mean(step: Step) -> bool:
    """ReduceSum -> Div by the count  =>  ReduceMean."""
    edge = step.inputs[0]
    total = edge.step
    is_sum = total.kind == "ReduceSum" and not total.literal and total.shape is not UNKNOWN_SHAPE
    if not (is_sum and step.only_scales and step.factor):
        return False
    count = total.inputs[0].size // max(size_of(total.shape), 1)
    if not isclose(step.factor.value * count, 1, rel_tol=2 * step.factor.error_bound) or not private(step, total):
        return False
    total.kind = "ReduceMean"
    _join(total, step)
    return True


def fuse_subtraction(step: Step) -> bool:
    """x + (-y)  =>  x - y."""
    for kept, edge in permutations(step.inputs, 2):
        minus = edge.step
        negates = minus.only_scales and minus.factor and minus.factor.value == -1
        if negates and kept.step is not minus and private(step, minus):
            step.kind = "Sub"
            minus.redirect(minus.inputs[0])
            step.swallow(minus)
            step.connect((kept, edge))
            return True
    return False


def _join(host: Step, step: Step) -> None:
    """The host's result is now what the step's was."""
    nodes, host.results = host.nodes + step.nodes, step.results
    step.redirect(step.inputs[0])
    host.swallow(step)
    host.nodes = nodes


def _scale(host: Step, step: Step) -> None:
    """A quantised weight's scale is part of the weight; any other scalar stays apart, as a setting."""
    weight = host.constant(1)
    scale = weight.call[1] if isinstance(weight, lazy.Dequantized) else None
    if step.factor and scale and (isinstance(scale, RunTimeScale) or lazy.is_all(scale, 1)):
        host.operands = (host.operands[0], lazy.times(weight, step.factor.tensor()), host.operands[2])
    elif step.factor:
        host.factor = step.factor.times(host.factor)


def _takes(host: Step, weight: Tensor | None, bias: Tensor | None) -> bool:
    """Whether the host can absorb this scale and shift. For a matrix or a kernel they must be per output channel."""
    if host.kind in ("MatMul", "Embedding") or any(t and t.shape is UNKNOWN_SHAPE for t in (weight, bias)):
        return False
    own = host.constant(1)
    if host.kind == "Affine":
        return all(t is None or t.shape is not UNKNOWN_SHAPE for t in (own, host.constant(2)))
    if host.kind == "Norm":  # a table that is added after a norm, such as positions, is a step of its own
        widest = max([own.size if own else 0, *host.shape[1:]])
        return all(t is None or t.size <= widest or _within(t.shape, host) for t in (weight, bias))
    if (host.literal and host.kind != "Conv") or own is None or own.shape is UNKNOWN_SHAPE:
        return False
    from_end = 1 if host.kind == "Dense" else len(own.shape if host.literal else host.shape) - 1
    return all(t.size == 1 or (len(t.shape) >= from_end and t.size == t.shape[-from_end]) for t in (weight, bias) if t)


def _within(shape: Shape, norm: Step) -> bool:
    return all(size == 1 or axis in norm.axes for axis, size in enumerate(shape, len(norm.shape) - len(shape)))


def _as_weight_factor(host: Step, scale: Tensor) -> Tensor:
    """A scale per output channel, shaped to multiply the host's weight."""
    weight = host.constant(1)
    if weight is None or host.kind in ("Affine", "Norm"):
        return scale
    kernel = (1,) * (len(weight.shape) - 2)
    if host.kind != "ConvTranspose" or scale.size == 1:
        return lazy.arranged(scale, (scale.size,) if host.kind == "Dense" else (scale.size, 1, *kernel))
    inputs, outputs, group = *weight.shape[:2], host.attrs["group"]
    rows = lazy.constant([row * group // inputs for row in range(inputs)], "int64")
    return lazy.fold("Gather", lazy.arranged(scale, (group, outputs, *kernel)), rows, axis=0)


def take_operand_scale(step: Step) -> bool:
    """(q * s) @ k  =>  s * (q @ k)."""
    for edge in step.inputs:
        scale = edge.step
        if scale.only_scales and scale.factor and private(step, scale):
            source = scale.inputs[0]
            for _ in range(sum(other.step is scale for other in step.inputs)):
                step.factor = scale.factor.times(step.factor)
            scale.redirect(source)
            step.swallow(scale)
            return True
    return False
