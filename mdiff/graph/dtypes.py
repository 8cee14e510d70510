"""Element types, named as NumPy and ml_dtypes name them."""

from functools import cache
from math import gcd
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The position of a name is ONNX's code for it, which is what `Cast` takes.
BY_CODE = (
    *("", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool", "float16", "float64"),
    *("uint32", "uint64", "complex64", "complex128", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2"),
    *("float8_e5m2fnuz", "uint4", "int4", "float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2"),
    *("float6_e2m3fn", "float6_e3m2fn"),
)
CODES = {name: code for code, name in enumerate(BY_CODE)}

# Per float type: the largest relative rounding error, the smallest positive value and the largest value.
FLOATS = {
    "float64": (2.0**-53, 5e-324, 1.7976931348623157e308),
    "float32": (2.0**-24, 2.0**-149, 3.4028234663852886e38),
    "float16": (2.0**-11, 2.0**-24, 65504.0),
    "bfloat16": (2.0**-8, 2.0**-133, 3.3895313892515355e38),
    "float8_e4m3fn": (2.0**-4, 2.0**-9, 448.0),
    "float8_e4m3fnuz": (2.0**-4, 2.0**-10, 240.0),
    "float8_e5m2": (2.0**-3, 2.0**-16, 57344.0),
    "float8_e5m2fnuz": (2.0**-3, 2.0**-17, 57344.0),
    "float8_e8m0fnu": (2.0**-1, 2.0**-127, 2.0**127),
    "float6_e2m3fn": (2.0**-4, 2.0**-3, 7.5),
    "float6_e3m2fn": (2.0**-3, 2.0**-4, 28.0),
    "float4_e2m1fn": (2.0**-2, 0.5, 6.0),
}
INTEGERS = {f"{sign}int{width}": width for sign in ("", "u") for width in (1, 2, 3, 4, 6, 8, 16, 32, 64)}
BITS = {
    **INTEGERS,
    **{name: int(name.removeprefix("b").removeprefix("float").partition("_")[0]) for name in FLOATS},
    **{"bool": 8, "complex64": 64, "complex128": 128},
}
COMPLEX_PARTS = {"complex64": "float32", "complex128": "float64"}  # readers hold these as reals, on a last axis of two
NOT_REAL = frozenset(("complex64", "complex128", "string"))
NATIVE = {name for name, width in BITS.items() if width >= 8 and "_" not in name and name != "bfloat16"}

_LOOKED_UP_AT_ONCE = 1 << 17
_FEWEST_ON_BITS = 4096  # values; for fewer, NumPy's own cast is quicker
_HALF_TO_SINGLE = np.float32(2.0 ** (127 - 15))  # the two types' exponents count from different zeros


def byte_count(dtype: str, elements: int) -> int:
    """Bytes that so many elements take when packed; 0 for a type of no fixed width."""
    return (BITS.get(dtype, 0) * elements + 7) // 8


def integer_range(dtype: str) -> tuple[int, int]:
    count = 1 << INTEGERS[dtype]
    return (0, count - 1) if dtype.startswith("u") else (-count // 2, count // 2 - 1)


def holder(dtype: str) -> str:
    """The NumPy type that holds values of this type exactly."""
    if dtype in NATIVE:
        return dtype
    if dtype in INTEGERS:
        return "uint8" if dtype.startswith("u") else "int8"
    return "float32" if dtype in FLOATS else "object"


def widened(values: NDArray[Any]) -> NDArray[Any]:
    """Half precision as single, and any other type as it is. On the bits, which is five times quicker than a cast."""
    if values.dtype != np.float16:
        return values
    bits = values.view(np.int16)
    if values.size < _FEWEST_ON_BITS or (bits & 0x7FFF).max() >= 0x7C00:  # an infinity, or not a number
        return values.astype(np.float32)
    wide = bits.astype(np.int32)
    wide <<= 13
    wide &= ~0x70000000  # the copies of the sign
    single = wide.view(np.float32)
    single *= _HALF_TO_SINGLE
    return single


def held(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Cast to this type's holder. Single precision becomes half on the bits, which is several times quicker."""
    if dtype != "float16":
        return widened(values).astype(holder(dtype), copy=False)
    if (sizes := _sizes_in_half(values)) is None:
        return values.astype(np.float16, copy=False)
    sizes /= _HALF_TO_SINGLE
    bits = sizes.view(np.int32) >> 13
    bits |= values.view(np.int32) >> 16 & 0x8000
    return bits.astype(np.uint16).view(np.float16)


def in_half(values: NDArray[Any]) -> NDArray[Any]:
    """Rounded to half precision, and held in single."""
    if (sizes := _sizes_in_half(values)) is None:
        return values.astype(np.float16).astype(np.float32)
    bits = sizes.view(np.int32)
    bits |= values.view(np.int32) & -0x80000000
    return sizes


def _sizes_in_half(values: NDArray[Any]) -> NDArray[Any] | None:
    """Adding a number whose last bit is a step of half precision rounds as a cast does. None where a cast is needed."""
    largest = FLOATS["float16"][2]
    if values.dtype != np.float32 or values.size < _FEWEST_ON_BITS or not (sizes := abs(values)).max() <= largest:
        return None
    powers = (sizes.view(np.int32) & 0x7F800000).view(np.float32)
    np.clip(powers, 2.0**-14, largest, out=powers)  # below that, the steps are even
    powers *= 2.0**13
    sizes += powers
    sizes -= powers
    return sizes


def decode(data: Any, dtype: str, count: int) -> NDArray[Any]:
    """Little-endian bytes as a flat array of the holder type. Sub-byte values are packed lowest bit first."""
    if dtype in NATIVE:
        return np.frombuffer(data, dtype, count)
    if dtype == "bfloat16":  # the upper half of a float32
        return np.left_shift(np.frombuffer(data, np.uint16, count), 16, dtype=np.uint32).view(np.float32)
    width, codes = BITS[dtype], np.frombuffer(data, np.uint8)
    codes = unpack(codes, width, count) if width < 8 else codes[:count]
    if dtype in FLOATS:
        return looked_up(_values_of(dtype), codes)
    if dtype.startswith("u"):
        return codes
    signed, sign = codes.view(np.int8), 1 << width - 1
    return np.asarray((signed ^ sign) - sign)


def looked_up(table: NDArray[Any], codes: NDArray[Any]) -> NDArray[Any]:
    """`table[codes]`, twice as quickly. NumPy widens codes before it uses them, so it is given few at a time."""
    found, flat = np.empty((codes.size, *table.shape[1:]), table.dtype), codes.ravel()
    for start in range(0, codes.size, _LOOKED_UP_AT_ONCE):
        span = slice(start, start + _LOOKED_UP_AT_ONCE)
        table.take(flat[span], 0, found[span], "clip")
    return found.reshape((*codes.shape, *table.shape[1:]))


@cache
def _values_of(dtype: str) -> NDArray[np.float32]:
    """Of a float type of eight bits or fewer, by their codes. To import ml_dtypes takes longer than a comparison."""
    rounding, smallest, largest = FLOATS[dtype]
    if dtype == "float8_e8m0fnu":  # a bare exponent
        return np.array([*(smallest * 2.0**code for code in range(255)), np.nan], np.float32)
    one = round(0.5 / rounding)  # the hidden bit of the mantissa
    exponents, mantissas = np.divmod(np.arange(1 << BITS[dtype] - 1), one)
    sizes = np.where(exponents, (one + mantissas) * 2.0 ** (exponents - 1), mantissas) * smallest
    sizes = np.where(sizes <= largest, sizes, np.where(mantissas, np.nan, np.inf))
    return np.array([*sizes, np.nan if dtype.endswith("uz") else -0.0, *-sizes[1:]], np.float32)


def unpack(packed: NDArray[np.uint8], width: int, count: int) -> NDArray[Any]:
    """Each group of whole bytes is read as one word, whose fields are then moved apart until each has a byte."""
    if width == 1:
        return np.unpackbits(packed, count=count, bitorder="little")
    fields = 8 // gcd(8, width)
    if fields * width == 8:
        words = packed.astype(f"<u{fields}")
    else:
        padded = np.concatenate([packed, np.zeros(fields, np.uint8)])  # the last word reaches past the end
        words = np.ndarray(-(-count // fields), f"<u{fields}", padded, strides=(fields * width // 8,))
        words = words & (1 << fields * width) - 1
    for half in (4, 2, 1):
        if half < fields:
            upper = sum((1 << half * width) - 1 << half * width + 8 * at for at in range(0, fields, 2 * half))
            moved = words & upper
            moved *= (1 << half * (8 - width)) - 1
            words += moved
    return np.frombuffer(words, np.uint8, count)
