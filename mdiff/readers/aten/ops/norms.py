"""Normalisation layers."""

from collections.abc import Sequence

from mdiff.graph.dtypes import FLOATS
from mdiff.readers.aten.call import Call, Size, Table
from mdiff.readers.aten.ops.reductions import moments, norm

Given = str | None  # a tensor that may be left out


def _affine(c: Call, weight: Given, bias: Given, sizes: Sequence[Size]) -> list[str]:
    """A scale and a shift, which ONNX requires and PyTorch may leave out."""
    return [c.to(x) if x else c.expand(c.to(neutral), sizes) for x, neutral in ((weight, 1), (bias, 0))]


def _statistics(c: Call, x: str, axes: Sequence[int], eps: float) -> list[str]:
    """The mean and the inverse deviation, which the native ops also return."""
    mean, variance = moments(c, x, axes)
    return [mean, c.rsqrt(c.apply("Add", variance, eps))]


def _layer_norm(c: Call, x: str, shape: Sequence[Size], weight: Given, bias: Given, eps: float) -> list[str]:
    affine = _affine(c, weight, bias, shape)[: 1 + bool(bias)]
    y = c.apply("LayerNormalization", x, *affine, axis=-len(shape), epsilon=float(eps))
    return [y, *_statistics(c, x, range(-len(shape), 0), eps)] if any(c.outputs[1:]) else [y]


def _rms_norm(c: Call, x: str, shape: Sequence[Size], weight: Given, eps: float | None) -> str:
    eps = 2 * FLOATS["float64" if c.dtype == "float64" else "float32"][0] if eps is None else eps
    scale = c.to(weight) if weight else c.expand(c.to(1), shape)
    return c.apply("RMSNormalization", x, scale, axis=-len(shape), epsilon=float(eps))


def _group_norm(c: Call, x: str, groups: int, weight: Given, bias: Given, eps: float) -> list[str]:
    affine = _affine(c, weight, bias, [c.size(x, 1)])
    y = c.apply("GroupNormalization", x, *affine, num_groups=groups, epsilon=float(eps))
    if not any(c.outputs[1:]):
        return [y]
    return [y, *(c.squeeze(each, 2) for each in _statistics(c, c.reshape(x, [0, groups, -1]), [2], eps))]


def _batch_norm(
    c: Call,
    x: str,
    weight: Given,
    bias: Given,
    mean: Given,
    variance: Given,
    training: bool,
    eps: float,
) -> list[str]:
    """In training, and without running statistics, it takes those of the batch."""
    affine, axes = _affine(c, weight, bias, [c.size(x, 1)]), [0, *range(2, c.rank(x))]
    if not training and mean and variance:
        return [c.apply("BatchNormalization", x, *affine, mean, variance, epsilon=float(eps))]
    if c.shape(x)[0] == 1 and c.rank(x) > 2:  # as which an instance norm is decomposed
        y = c.apply("InstanceNormalization", x, *affine, epsilon=float(eps))
    else:
        mean, inverse = _statistics(c, x, axes, eps)
        scale, shift = (c.unsqueeze(each, *range(1, c.rank(x) - 1)) for each in affine)
        y = c.op("Add", c.op("Mul", c.op("Mul", c.op("Sub", x, mean), inverse), scale), shift)
    return [y, *(c.squeeze(each, *axes) for each in _statistics(c, x, axes, eps))] if any(c.outputs[1:3]) else [y]


def _tracking_batch_norm(
    c: Call,
    x: str,
    weight: Given,
    bias: Given,
    mean: str,
    variance: str,
    training: bool,
    rate: float,
    eps: float,
) -> list[str]:
    """Its last two results are the running statistics after this batch."""
    results = [*_batch_norm(c, x, weight, bias, mean, variance, training, eps), "", ""][:3]
    if not training:
        return [*results, mean, variance]
    axes = [0, *range(2, c.rank(x))]
    count = c.count([c.size(x, axis) for axis in axes])
    batch_mean, biased = (c.squeeze(each, *axes) for each in moments(c, x, axes))
    unbiased = c.scaled(biased, c.apply("Div", count, c.calc("Sub", count, 1)))
    pairs = (mean, batch_mean), (variance, unbiased)
    return [*results, *(c.op("Add", c.scaled(old, 1 - rate), c.scaled(new, rate)) for old, new in pairs)]


def _instance_norm(
    c: Call,
    x: str,
    weight: Given,
    bias: Given,
    mean: Given,
    variance: Given,
    own: bool,
    eps: float,
) -> str:
    if not own:
        return _batch_norm(c, x, weight, bias, mean, variance, False, eps)[0]
    return c.apply("InstanceNormalization", x, *_affine(c, weight, bias, [c.size(x, 1)]), epsilon=float(eps))


def _weight_norm(c: Call, direction: str, length: str, dim: int) -> str:
    """A dim of -1 means the norm of the whole weight."""
    axes = [axis for axis in range(c.rank(direction)) if dim == -1 or axis != c.axis(direction, dim)]
    return c.op("Mul", direction, c.op("Div", length, norm(c, direction, 2, axes, keep=True)))


def _cosine_similarity(c: Call, x: str, y: str, dim: int, eps: float) -> str:
    wide = [c.op("Expand", c.to(one), c.op("Shape", other)) for one, other in ((x, y), (y, x))]
    units = [c.op("Div", each, c.apply("Max", norm(c, each, 2, [dim], keep=True), eps)) for each in wide]
    return c.reduce("ReduceSum", c.op("Mul", *units), [dim], keep=False)


_RUNNING = "input, weight, bias, running_mean, running_var"

OPS: Table = {
    f"_native_batch_norm_legit native_batch_norm({_RUNNING}, training, ~momentum, eps)": _batch_norm,
    "_native_batch_norm_legit.no_stats(input, weight, bias, training, ~momentum, eps)": (
        lambda c, x, weight, bias, training, eps: _batch_norm(c, x, weight, bias, None, None, training, eps)
    ),
    f"_native_batch_norm_legit_functional({_RUNNING}, training, momentum, eps)": _tracking_batch_norm,
    f"_native_batch_norm_legit_no_training({_RUNNING}, ~momentum, eps)": (
        lambda c, x, weight, bias, mean, variance, eps: _batch_norm(c, x, weight, bias, mean, variance, False, eps)
    ),
    "_weight_norm _weight_norm_interface(v, g, dim=0)": _weight_norm,
    f"batch_norm({_RUNNING}, training, ~momentum, eps, ~cudnn_enabled)": _batch_norm,
    "cosine_similarity(x1, x2, dim=1, eps=1e-8)": _cosine_similarity,
    "group_norm(input, num_groups, weight=None, bias=None, eps=1e-5, ~cudnn_enabled)": _group_norm,
    f"instance_norm({_RUNNING}, use_input_stats, ~momentum, eps, ~cudnn_enabled)": _instance_norm,
    "layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-5, ~cudnn_enable)": _layer_norm,
    "native_group_norm(input, weight, bias, ~N, ~C, ~HxW, group, eps)": (
        lambda c, x, weight, bias, groups, eps: _group_norm(c, x, groups, weight, bias, eps)
    ),
    "native_layer_norm(input, normalized_shape, weight, bias, eps)": _layer_norm,
    "rms_norm _fused_rms_norm(input, normalized_shape, weight=None, eps=None)": _rms_norm,
}
