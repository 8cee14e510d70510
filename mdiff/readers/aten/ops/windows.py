"""Convolutions and pools. Each may be given one sample, without a batch axis."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

from mdiff.graph import Untranslatable
from mdiff.readers.aten.call import Call, Size, Table
from mdiff.readers.kit.padding import halved

PerAxis = int | Sequence[int]


def per_axis(setting: PerAxis, count: int) -> tuple[int, ...]:
    listed = (setting,) if isinstance(setting, int) else tuple(setting)
    if len(listed) not in (1, count) or not all(isinstance(number, int) for number in listed):
        raise Untranslatable
    return listed * (count // len(listed))


def batched(c: Call, x: str, spatial: int, emit: Callable[[str], Sequence[str]]) -> list[str]:
    if c.rank(x) == spatial + 2:
        return list(emit(x))
    results = emit(c.note(c.unsqueeze(x, 0), c.value(x).dtype, [1, *c.shape(x)]))
    return [c.squeeze(result, 0) for result in results]


def _convolution(
    c: Call,
    x: str,
    weight: str,
    bias: str | None,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    transposed: bool,
    output_padding: PerAxis,
    groups: int,
) -> list[str]:
    count = c.rank(weight) - 2
    attrs: dict[str, Any] = {
        "strides": per_axis(stride, count),
        "dilations": per_axis(dilation, count),
        "group": groups,
    }
    if isinstance(padding, str):
        spans = [(c.static(size) - 1) * by for size, by in zip(c.shape(weight)[2:], attrs["dilations"])]
        attrs["pads"] = halved({"same": spans, "valid": [0] * count}[padding])
    else:
        attrs["pads"] = per_axis(padding, count) * 2
    if transposed:
        attrs["output_padding"] = per_axis(output_padding, count)
    kind, weights = "ConvTranspose" if transposed else "Conv", filter(None, (weight, bias))
    return batched(c, x, count, lambda x: [c.apply(kind, x, *weights, **attrs)])


def _conv(
    c: Call, x: str, weight: str, bias: str, stride: PerAxis, padding: PerAxis, dilation: PerAxis, groups: int
) -> list[str]:
    return _convolution(c, x, weight, bias, stride, padding, dilation, False, 0, groups)


def _conv_transpose(
    c: Call,
    x: str,
    weight: str,
    bias: str,
    stride: PerAxis,
    padding: PerAxis,
    extra: PerAxis,
    groups: int,
    dilation: PerAxis,
) -> list[str]:
    return _convolution(c, x, weight, bias, stride, padding, dilation, True, extra, groups)


def _window(count: int, kernel: PerAxis, stride: PerAxis, padding: PerAxis, ceil_mode: bool) -> dict[str, Any]:
    sizes = {"kernel_shape": per_axis(kernel, count), "strides": per_axis(stride or kernel, count)}
    return sizes | {"pads": per_axis(padding, count) * 2, "ceil_mode": int(ceil_mode)}


def _max_pool(
    count: int, c: Call, x: str, kernel: PerAxis, stride: PerAxis, padding: PerAxis, dilation: PerAxis, ceil_mode: bool
) -> list[str]:
    attrs = _window(count, kernel, stride, padding, ceil_mode) | {"dilations": per_axis(dilation, count)}

    def emit(x: str) -> list[str]:
        values, *indices = c.ops("MaxPool", 1 + c.wants(1), x, **attrs)
        # ONNX counts positions through the whole tensor, PyTorch within a channel.
        return [values, *(c.op("Mod", each, c.to(c.count(c.sizes(x, 2)), "int64")) for each in indices)]

    return batched(c, x, count, emit)


def _average_pool(
    count: int,
    c: Call,
    x: str,
    kernel: PerAxis,
    stride: PerAxis,
    padding: PerAxis,
    ceil_mode: bool,
    with_padding: bool,
    divisor: int | None = None,
) -> list[str]:
    attrs = _window(count, kernel, stride, padding, ceil_mode)
    attrs["count_include_pad"] = int(with_padding)
    if divisor is None:
        return batched(c, x, count, lambda x: [c.op("AveragePool", x, **attrs)])
    if ceil_mode:  # the windows that overhang are padded, so that all hold as many values
        spans = zip(c.results[0].shape[-count:] if c.results[0].shape else (), attrs["strides"], attrs["kernel_shape"])
        reach = [(c.static(stops) - 1) * step + size for stops, step, size in spans]
        before = attrs["pads"][:count]
        after = [max(end - pad - c.static(size), 0) for end, pad, size in zip(reach, before, c.shape(x)[-count:])]
        attrs |= {"pads": (*before, *after), "ceil_mode": 0}
    attrs["count_include_pad"], share = 1, prod(attrs["kernel_shape"]) / divisor
    return batched(c, x, count, lambda x: [c.scaled(c.op("AveragePool", x, **attrs), share)])


def _even_windows(c: Call, x: str, sizes: Sequence[Size]) -> list[int]:
    """The kernel of an adaptive pool, if its windows tile the input."""
    pairs = list(zip(c.shape(x)[-len(sizes) :], sizes))
    kernel = [n // m for n, m in pairs if isinstance(n, int) and isinstance(m, int) and m and n % m == 0]
    return kernel if len(kernel) == len(pairs) else []


def _members(c: Call, size: Size, windows: Size) -> str:
    """For each position along an axis, and each window of an adaptive pool, whether it lies within."""
    n, m = c.to(size, "int64"), c.to(windows, "int64")
    position, window = c.op("Mul", c.unsqueeze(c.arange(size), 1), m), c.op("Mul", c.arange(windows), n)
    return c.op("And", c.op("Less", window, c.op("Add", position, m)), c.op("Less", position, c.op("Add", window, n)))


def _adaptive_pool(kind: str, count: int, c: Call, x: str, output_size: Sequence[Size]) -> str | list[str]:
    sizes, rank = list(output_size) * (count // len(output_size)), c.rank(x)
    if set(sizes) == {1} and not c.wants(1):
        return c.reduce(f"Reduce{kind}", x, range(rank - count, rank))
    if kernel := _even_windows(c, x, sizes):
        if kind == "Max":
            return _max_pool(count, c, x, kernel, kernel, 0, 1, False)
        return _average_pool(count, c, x, kernel, kernel, 0, False, False)
    y = x
    for axis, windows in enumerate(sizes, rank - count):
        order, members = [*range(axis), *range(axis + 1, rank), axis], _members(c, c.size(x, axis), windows)
        if kind == "Max":
            candidates = c.op("Where", members, c.unsqueeze(c.permute(y, order), -1), c.to(-float("inf")))
            y = c.reduce("ReduceMax", candidates, [-2], keep=False)
        else:
            shares = c.cast(members, c.dtype)
            y = c.op("MatMul", c.permute(y, order), c.op("Div", shares, c.reduce("ReduceSum", shares, [0])))
        y = c.unpermute(y, order)
    return y


_WEIGHTED = "input, weight, bias=None, stride=1"
_GENERAL = "input, weight, bias, stride, padding, dilation, transposed, output_padding, groups"
_TRANSPOSED = f"{_WEIGHTED}, padding=0, output_padding=0, groups=1, dilation=1"
_POOLED = "self, kernel_size, stride=(), padding=0"


def _over(n: int) -> Table:
    """The ops that work on so many spatial axes."""
    divisor, overload = (", divisor_override=None", ".input") if n > 1 else ("", "")
    averages = f"adaptive_avg_pool{n}d _adaptive_avg_pool{n}d" if n > 1 else "adaptive_avg_pool1d"
    return {
        f"{averages}(self, output_size)": partial(_adaptive_pool, "Mean", n),
        f"adaptive_max_pool{n}d(self, output_size)": partial(_adaptive_pool, "Max", n),
        f"avg_pool{n}d({_POOLED}, ceil_mode=False, count_include_pad=True{divisor})": partial(_average_pool, n),
        f"conv{n}d({_WEIGHTED}, padding=0, dilation=1, groups=1)": _conv,
        f"conv{n}d.padding({_WEIGHTED}, padding='valid', dilation=1, groups=1)": _conv,
        f"conv_transpose{n}d{overload}({_TRANSPOSED})": _conv_transpose,
        f"max_pool{n}d max_pool{n}d_with_indices({_POOLED}, dilation=1, ceil_mode=False)": partial(_max_pool, n),
    }


OPS: Table = {
    **_over(1),
    **_over(2),
    **_over(3),
    f"_convolution({_GENERAL}, ~benchmark, ~deterministic, ~cudnn_enabled, ~allow_tf32)": _convolution,
    f"convolution({_GENERAL})": _convolution,
}
