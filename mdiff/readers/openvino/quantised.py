"""NNCF's compressed weights and `FakeQuantize`, as the quantisation ops that they stand for."""

from math import inf, prod

import numpy as np

from mdiff.graph import Array, Tensor, Untranslatable, dtypes
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.quantisation import Quantisation, dequantize_broadcast
from mdiff.readers.openvino.call import Call, Translation
from mdiff.readers.openvino.document import DTYPES, Layer, Source

_CODES = ("int4", "uint4", "int8", "uint8", "uint2", "int16", "uint16")
_SUBTRACTION = ("Subtract", 2, {"auto_broadcast": "numpy"})
_WHOLE = 1e-2  # of a step: how far rounding of its limits may have moved a zero point


def decompressed(c: Call) -> str:
    """A Multiply that ends `(Convert(codes) - zero_point) * scale`, as one dequantisation. Empty for any other."""
    centred, scale = c.layer.inputs[0], c.stored(c.layer.inputs[1])
    is_shifted = (centred.layer.type, len(centred.layer.inputs), centred.layer.attributes) == _SUBTRACTION
    widened, *shift = centred.layer.inputs if is_shifted else [centred]
    codes, zero = c.stored(widened), c.stored(shift[0]) if shift else None
    if not (scale and scale.dtype in dtypes.FLOATS and c.dtype in dtypes.FLOATS) or (shift and not zero):
        return ""
    if not codes and widened.layer.type == "Convert" and scale.dtype == c.dtype:
        return _dequantised(c, widened.layer.inputs[0], scale, zero)
    if not (codes and codes.dtype in _CODES and codes.shape == c.layer.outputs[0].value.shape):
        return ""
    is_whole = zero is None or zero.dtype == codes.dtype
    name = c.tensors[widened.layer.inputs[0] if widened.layer.inputs else widened]
    real = c.cast(dequantize_broadcast(c.builder, name, codes.shape, scale, zero if is_whole else None), c.dtype)
    return real if is_whole else c.op("Sub", real, c.op("Mul", c.tensors[shift[0]], c[1]))


def quantised(c: Call) -> str:
    """A Convert of a FakeQuantize onto all codes of its type, as one quantisation. Empty for any other."""
    if not (source := _rounding_to_codes(c.layer)):
        return ""
    fake, dtype = Call(c.builder, source, c.tensors), c.word("destination_type", DTYPES)
    least, most = dtypes.integer_range(dtype)
    if not fake.is_constant(1, 2, 3, 4) or any(fake.array(at).size != 1 for at in range(1, 5)):
        return ""
    low, high, *codes = (float(fake.real(at)) for at in range(1, 5))
    if (*codes, fake.take("levels", 0)) != (least, most, most - least + 1) or not -inf < low < high < inf:
        return ""
    step = (high - low) / (most - least)
    zero = least - low / step
    if abs(zero - round(zero)) > _WHOLE or not least <= round(zero) <= most:
        return ""
    c.skip(0)
    return Quantisation.of(dtype, [step], [round(zero)]).quantize(c.builder, fake[0])


def _rounding_to_codes(layer: Layer) -> Layer | None:
    """The FakeQuantize whose result a Convert makes whole numbers of. That is how ONNX's QuantizeLinear is imported."""
    if layer.type != "Convert" or DTYPES.get(layer.attributes.get("destination_type", "")) not in _CODES:
        return None
    return next(
        (source for source, _ in layer.inputs if (source.type, len(source.inputs)) == ("FakeQuantize", 5)), None
    )


def _dequantised(c: Call, codes: Source, scale: Tensor, zero: Tensor | None) -> str:
    """Of codes that a FakeQuantize has just made."""
    dtype = codes.layer.outputs[0].value.dtype
    if not _rounding_to_codes(codes.layer) or scale.shape or (zero and (zero.shape, zero.dtype) != ((), dtype)):
        return ""
    return c.op("DequantizeLinear", c.tensors[codes], *map(c.builder.constant, filter(None, (scale, zero))))


def _fake_quantize(c: Call) -> Results:
    """Clips to the input range, rounds to one of `levels` values, and maps those onto the output range."""
    c.word("auto_broadcast", {"numpy": True, "none": True}, "numpy")
    last = c.take("levels") - 1
    dtype = next((dtype for dtype in ("uint4", "uint8", "uint16") if last <= dtypes.integer_range(dtype)[1]), "")
    low, high, out_low, out_high = np.broadcast_arrays(*(c.array(at).astype(np.float64) for at in range(1, 5)))
    if not dtype or last < 1 or not (np.isfinite([low, high, out_low, out_high]).all() and (low < high).all()):
        raise Untranslatable
    step, out_step = (high - low) / last, (out_high - out_low) / last
    x = c.cast(c[0], "float32") if c.dtype != "float32" else c[0]
    if last != dtypes.integer_range(dtype)[1]:
        x = c.op("Min", x, c.number(high, "float32"))
    zero = np.clip(np.round(-low / step), 0, last)
    x = _rounded(c, _shifted(c, x, -low - zero * step, step), dtype, zero, step, out_step)
    x = _shifted(c, x, out_low + zero * out_step, out_step)
    return c.cast(x, c.dtype) if c.dtype != "float32" else x


def _rounded(c: Call, x: str, dtype: str, zeros: Array, *steps: Array) -> str:
    """Quantised with the first steps, and dequantised with the second. The axes that they vary along become one."""
    varied = [axis for axis, size in enumerate(zeros.shape, -zeros.ndim) if size > 1] or [0]
    if is_merged := len(varied) > 1:
        shape = [c.size(0, axis) for axis in range(c.rank())]
        if prod(shape[varied[0] : len(shape) + varied[-1] + 1]) != zeros.size:
            raise Untranslatable
        x = c.reshape(x, [prod(shape[: varied[0]]), zeros.size, -1])
    there, back = (
        Quantisation.of(dtype, step.ravel().tolist(), zeros.ravel().tolist(), 1 if is_merged else varied[0])
        for step in steps
    )
    x = back.dequantize(c.builder, there.quantize(c.builder, x))
    return c.reshape(x, shape) if is_merged else x


def _shifted(c: Call, x: str, shift: Array, step: Array) -> str:
    """The part of a range's offset that a whole zero point cannot hold."""
    return x if (abs(shift) <= _WHOLE * abs(step)).all() else c.op("Add", x, c.number(shift, "float32"))


TRANSLATIONS: dict[str, Translation] = {"FakeQuantize": _fake_quantize}
