"""The quantisation ops that PT2E and torchao leave in a graph, and the fake quantisation that precedes them."""

from collections.abc import Sequence
from typing import Any

from mdiff.graph import Untranslatable, Value, dtypes
from mdiff.readers.aten.call import Call, Operand, Size, Table


def _quantize(c: Call, x: str, scale: Operand, zero: Operand, low: int, high: int, dtype: str, **attrs: Any) -> str:
    """The codes may be kept to part of their type's range."""
    codes = c.op("QuantizeLinear", c.to(x, "float32"), c.to(scale, "float32"), c.to(zero, dtype), **attrs)
    if (low, high) == dtypes.integer_range(dtype):
        return codes
    return c.op("Clip", codes, c.to(low, dtype), c.to(high, dtype))


def _dequantize(c: Call, codes: str, scale: Operand, zero: Operand | None, dtype: str = "", **attrs: Any) -> str:
    zeros = [] if zero is None else [c.to(zero, dtype or c.value(codes).dtype)]
    return c.result(c.op("DequantizeLinear", codes, c.to(scale, "float32"), *zeros, **attrs), "float32")


def _scalar(c: Call, x: Operand) -> Operand:
    return c.note(c.reshape(x, []), c.value(x).dtype, ()) if isinstance(x, str) else x


def _blocks(c: Call, x: str, size: int | None) -> dict[str, Any]:
    """Groups along the last axis. A token is one group."""
    return {"axis": c.rank(x) - 1, "block_size": min(size or 2**63, c.static(c.shape(x)[-1]))}


def _fake(c: Call, x: str, scale: Operand, zero: Operand, low: int, high: int, **attrs: Any) -> str:
    for dtype in ("uint8", "int8", "uint16", "int16"):
        if dtypes.integer_range(dtype)[0] <= low and high <= dtypes.integer_range(dtype)[1]:
            return _dequantize(c, _quantize(c, x, scale, zero, low, high, dtype, **attrs), scale, zero, dtype, **attrs)
    raise Untranslatable


def _choose(
    c: Call, x: str, axes: Sequence[int], low: int, high: int, eps: float, symmetric: bool = False
) -> list[str]:
    """The scale and the zero point for the range along these axes, widened to take in zero."""
    c.dtype = "float32"
    least, most = (c.apply(kind, c.reduce(f"Reduce{kind}", c.to(x), axes), 0) for kind in ("Min", "Max"))
    width = c.scaled(c.op("Max", c.op("Neg", least), most), 2) if symmetric else c.op("Sub", most, least)
    scale = c.apply("Max", c.apply("Div", width, high - low), eps)
    if symmetric:
        zero = c.op("Expand", c.to(int((high + low + 1) / 2)), c.op("Shape", scale))
    else:
        zero = c.apply("Clip", c.apply("Sub", low, c.op("Round", c.op("Div", least, scale))), low, high)
    return [c.cast(_shaped(c, each, x, axes, result), result.dtype) for each, result in zip((scale, zero), c.results)]


def _shaped(c: Call, reduced: str, x: str, axes: Sequence[int], result: Value) -> str:
    if result.shape in ((), (1,)):
        return c.reshape(reduced, result.shape)
    return reduced if len(result.shape or ()) == c.rank(x) else c.squeeze(reduced, *axes)


def _choose_affine(
    c: Call,
    x: str,
    mapping: str,
    block: Sequence[Size],
    dtype: str,
    low: int | None,
    high: int | None,
    eps: float | None,
) -> list[str]:
    if any(size not in (1, whole) for size, whole in zip(block, c.shape(x), strict=True)):
        raise Untranslatable
    axes = [axis for axis, size in enumerate(block) if size != 1]
    symmetric = {"SYMMETRIC": True, "ASYMMETRIC": False}[mapping]
    return _choose(c, x, axes, *_limits(dtype, low, high), 2**-126 if eps is None else eps, symmetric)


def _limits(dtype: str, low: int | None, high: int | None) -> tuple[int, int]:
    least, most = dtypes.integer_range(dtype)
    return least if low is None else low, most if high is None else high


def _in_blocks(c: Call, x: str, block: Sequence[int], *parameters: str) -> tuple[list[str], dict[str, Any]]:
    """torchao's blocks may extend along every axis. ONNX has a range per tensor, per index, or per run on one axis."""
    varying = [axis for axis, (size, whole) in enumerate(zip(block, c.shape(x), strict=True)) if size != whole]
    grid: list[Size] = [-1] * len(varying)
    attrs = {"axis": varying[0]} if varying else {}
    if varying[1:] or any(block[axis] != 1 for axis in varying):
        (axis,) = [axis for axis, size in enumerate(block) if size != 1]
        grid = [c.calc("Div", whole, size) for whole, size in zip(c.sizes(x), block)]
        attrs = {"axis": axis, "block_size": block[axis]}
    return [c.note(c.view(each, grid), c.value(each).dtype, None) for each in parameters], attrs


def _quantize_affine(
    c: Call, x: str, block: Sequence[int], scale: str, zero: str, dtype: str, low: int | None, high: int | None
) -> str:
    (scale, zero), attrs = _in_blocks(c, x, block, scale, zero)
    return _quantize(c, x, scale, zero, *_limits(dtype, low, high), dtype, **attrs)


def _dequantize_affine(c: Call, x: str, block: Sequence[int], scale: str, zero: str | None) -> str:
    (step, *origin), attrs = _in_blocks(c, x, block, *filter(None, (scale, zero)))
    return _dequantize(c, x, step, origin[0] if origin else None, **attrs)


OPS: Table = {
    "fake_quantize_per_channel_affine(self, scale, zero_point, axis, quant_min, quant_max)": (
        lambda c, x, scale, zero, axis, low, high: _fake(c, x, scale, zero, low, high, axis=axis)
    ),
    "fake_quantize_per_tensor_affine.|tensor_qparams(self, scale, zero_point, quant_min, quant_max)": (
        lambda c, x, scale, zero, low, high: _fake(c, x, _scalar(c, scale), _scalar(c, zero), low, high)
    ),
}

_ONE, _MANY = "input, scale, zero_point", "input, scales, zero_points"
_CODES, _GIVEN_CODES = "quant_min, quant_max, dtype", "~quant_min, ~quant_max, dtype"

DECOMPOSED: Table = {
    "choose_qparams.tensor(input, quant_min, quant_max, eps, ~dtype)": (
        lambda c, x, *limits: _choose(c, x, range(c.rank(x)), *limits)
    ),
    "choose_qparams_per_token_asymmetric(input, ~dtype)": (
        lambda c, x: _choose(c, x, [c.rank(x) - 1], -128, 127, 2**-23)
    ),
    f"dequantize_per_channel({_MANY}, axis, {_GIVEN_CODES}, ~out_dtype)": (
        lambda c, x, scale, zero, axis, dtype: _dequantize(c, x, scale, zero, dtype, axis=axis)
    ),
    f"dequantize_per_channel_group({_MANY}, {_GIVEN_CODES}, group_size, ~output_dtype)": (
        lambda c, x, scale, zero, dtype, size: _dequantize(c, x, scale, zero, dtype, **_blocks(c, x, size))
    ),
    f"dequantize_per_tensor.|tensor({_ONE}, {_GIVEN_CODES}, ~out_dtype)": (
        lambda c, x, scale, zero, dtype: _dequantize(c, x, _scalar(c, scale), _scalar(c, zero), dtype)
    ),
    f"dequantize_per_token({_MANY}, {_GIVEN_CODES}, ~output_dtype)": (
        lambda c, x, scale, zero, dtype: _dequantize(c, x, scale, zero, dtype, **_blocks(c, x, None))
    ),
    f"quantize_per_channel({_MANY}, axis, {_CODES})": (
        lambda c, x, scale, zero, axis, *codes: _quantize(c, x, scale, zero, *codes, axis=axis)
    ),
    f"quantize_per_channel_group({_MANY}, {_CODES}, group_size)": (
        lambda c, x, *rest: _quantize(c, x, *rest[:-1], **_blocks(c, x, rest[-1]))
    ),
    f"quantize_per_tensor.|tensor({_ONE}, {_CODES})": (
        lambda c, x, scale, zero, *codes: _quantize(c, x, _scalar(c, scale), _scalar(c, zero), *codes)
    ),
    f"quantize_per_token({_MANY}, {_CODES})": lambda c, x, *rest: _quantize(c, x, *rest, **_blocks(c, x, None)),
}

_AFFINE, _RANGE = "input, block_size, scale, zero_point", "quant_min=None, quant_max=None"

TORCHAO: Table = {
    f"choose_qparams_affine(input, mapping_type, block_size, target_dtype, {_RANGE}, eps=None, ~scale_dtype, "
    "~zero_point_dtype, ~keepdim)": _choose_affine,
    f"dequantize_affine({_AFFINE}, ~input_dtype, ~quant_min, ~quant_max, ~output_dtype)": _dequantize_affine,
    f"quantize_affine({_AFFINE}, output_dtype, {_RANGE})": _quantize_affine,
}
