"""Fourier transforms, on complex tensors as `complex_numbers` holds them."""

from collections.abc import Callable, Sequence

from mdiff.graph import Untranslatable
from mdiff.readers.aten.call import Call, Size, Table
from mdiff.readers.aten.ops.complex_numbers import as_complex, axes_of, conjugate
from mdiff.readers.aten.ops.movement import select

_NORMS = {None: 0, "backward": 0, "ortho": 1, "forward": 2}  # the power of the root of the length to divide by


def _transform(c: Call, x: str, axis: int, length: Size, power: int, inverse: bool, onesided: bool = False) -> str:
    """ONNX divides an inverse transform by the length, and a forward one by nothing."""
    y = c.op("DFT", x, c.to(length, "int64"), c.builder.ints(axis), inverse=int(inverse), onesided=int(onesided))
    exponent = inverse - power / 2
    return c.op("Mul", y, c.apply("Pow", length, exponent)) if exponent else y


def _each_axis(c: Call, y: str, lengths: dict[int, Size], power: int, inverse: bool) -> str:
    for axis, length in lengths.items():
        y = _transform(c, y, axis, length, power, inverse)
    return y


def _lengths(c: Call, x: str, dims: Sequence[int], given: Sequence[Size | None] | None) -> dict[int, Size]:
    listed = zip(axes_of(c, x, dims), given or [None] * len(dims), strict=True)
    return {axis: c.size(x, axis) if length in (None, -1) else length or 0 for axis, length in listed}


def _from_real(
    c: Call, x: str, dims: Sequence[int], power: int, onesided: bool, given: Sequence[Size | None] | None = None
) -> str:
    lengths = _lengths(c, x, dims, given)
    half = _transform(c, c.unsqueeze(c.to(x), -1), *lengths.popitem(), power, False, onesided)
    return _each_axis(c, half, lengths, power, False)


def _to_real(
    c: Call, x: str, dims: Sequence[int], power: int, last: Size | None, given: Sequence[Size] | None = None
) -> str:
    """The missing half of the spectrum mirrors the one that is given."""
    lengths = _lengths(c, x, dims, given)
    axis, _ = lengths.popitem()
    length = c.calc("Mul", c.calc("Sub", c.size(x, axis), 1), 2) if last in (None, -1) else last or 0
    bins = c.calc("Add", c.calc("Div", length, 2), 1)
    lacking = c.vector([0, c.calc("Sub", bins, c.size(x, axis))])
    half = c.op("Pad", _each_axis(c, x, lengths, power, True), lacking, "", c.builder.ints([axis]))
    mirrored = conjugate(c, c.part(half, axis, c.calc("Sub", length, bins), 0, -1))
    return select(c, _transform(c, c.op("Concat", half, mirrored, axis=axis), axis, length, power, True), -1, 0)


def _between_complex(
    c: Call, x: str, dims: Sequence[int], power: int, forward: bool, given: Sequence[Size | None] | None = None
) -> str:
    return _each_axis(c, as_complex(c, x), _lengths(c, x, dims, given), power, not forward)


def _family(name: str, translate: Callable[..., str]) -> Table:
    """The transform along one axis, two, and any number."""

    def over(c: Call, x: str, lengths: Sequence[Size] | None, dims: Sequence[int] | None, norm: str | None) -> str:
        dims = dims or range(-(len(lengths) if lengths else c.rank(x) - c.is_complex(x)), 0)
        return translate(c, x, dims, 2 - _NORMS[norm] if name.startswith("i") else _NORMS[norm], lengths)

    def over_two(c: Call, x: str, lengths: Sequence[Size] | None, dims: Sequence[int] | None, norm: str | None) -> str:
        return over(c, x, lengths, dims or [-2, -1], norm)

    return {
        f"fft_{name}(self, n=None, dim=-1, norm=None)": lambda c, x, n, dim, norm: over(c, x, n and [n], [dim], norm),
        f"fft_{name}2(self, s=None, dim=None, norm=None)": over_two,
        f"fft_{name}n(self, s=None, dim=None, norm=None)": over,
    }


def _stft(
    c: Call,
    x: str,
    size: int,
    hop: int | None,
    width: int | None,
    window: str | None,
    normalized: bool,
    onesided: bool | None,
    _: bool | None,
    aligned: bool | None,
) -> str:
    if aligned or c.is_complex(x) or c.is_complex(window):
        raise Untranslatable
    width = width or size
    padding = c.builder.ints([(size - width) // 2, (size - width + 1) // 2])
    weights = c.op("Pad", window or c.expand(c.to(1), [width]), padding)
    signal, (step, length) = c.view(x, [-1, c.size(x, -1), 1]), map(c.builder.ints, (hop or size // 4, size))
    frames = c.op("STFT", signal, step, weights, length, onesided=int(onesided is not False))
    spectrum = c.scaled(c.transpose(frames, 0, 2, 1, 3), size**-0.5 if normalized else 1)
    return spectrum if c.rank(x) == 2 else c.squeeze(spectrum, 0)


# It may give its result as real, with a last axis of two.
OF_REALS: Table = {
    "stft(self, n_fft, hop_length=None, win_length=None, window=None, normalized=False, onesided=None, "
    "return_complex=None, align_to_window=None)": _stft,
}

OPS: Table = {
    **OF_REALS,
    **_family("fft", lambda c, x, dims, power, lengths: _between_complex(c, x, dims, power, True, lengths)),
    **_family("ifft", lambda c, x, dims, power, lengths: _between_complex(c, x, dims, power, False, lengths)),
    **_family("irfft", lambda c, x, dims, power, sizes: _to_real(c, x, dims, power, sizes and sizes[-1], sizes)),
    **_family("rfft", lambda c, x, dims, power, lengths: _from_real(c, x, dims, power, True, lengths)),
    "_fft_c2c(self, dim, normalization, forward)": _between_complex,
    "_fft_c2r(self, dim, normalization, last_dim_size)": _to_real,
    "_fft_r2c(self, dim, normalization, onesided)": _from_real,
}
