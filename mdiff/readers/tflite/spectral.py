"""Ops on complex numbers, which the vocabulary keeps as a last axis of two: the real and the imaginary part."""

from mdiff.readers.kit.call import Results, as_list
from mdiff.readers.tflite import movement
from mdiff.readers.tflite.call import Call, Translation

_MOVING = ("EXPAND_DIMS", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE")


def _part(c: Call, index: int) -> str:
    return c.op("Gather", c[0], c.ints(index), axis=-1)


def _rfft2d(c: Call) -> Results:
    """A spectrogram's frames come as images that are one row high."""
    height, width = c.integers(1)
    rank = c.rank()
    rows = c.op("DFT", c.unsqueeze(c[0], -1), c.ints(width), c.ints(rank - 1), onesided=1)
    return rows if height == c.shape(0)[-2] == 1 else c.op("DFT", rows, c.ints(height), c.ints(rank - 2))


def _on_each_part(translation: Translation) -> Translation:
    def translate(c: Call) -> Results:
        moved: list[str] = []
        for part in [_part(c, 0), _part(c, 1)]:
            c.names = [part, *c.names[1:]]
            moved += as_list(translation(c))
        return c.stack(moved, -1)

    return translate


TRANSLATIONS: dict[str, Translation] = {
    **{op: _on_each_part(movement.TRANSLATIONS[op]) for op in _MOVING},
    "COMPLEX_ABS": lambda c: c.op("ReduceL2", c[0], c.ints([-1]), keepdims=0),
    "IMAG": lambda c: _part(c, 1),
    "REAL": lambda c: _part(c, 0),
    "RFFT2D": _rfft2d,
}
