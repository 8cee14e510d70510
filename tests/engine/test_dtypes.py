"""Narrow floats are decoded and rounded on their bits, with the results that NumPy and ml_dtypes give."""

import ml_dtypes
import numpy as np
import pytest

from mdiff.graph import dtypes


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("extra", [0, 65520, np.inf, np.nan])
def test_half_precision_on_the_bits_is_numpys(extra):
    """Every half, each tie between two of them, and the numbers beside those."""
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate(
        [halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), np.float32([1e-40, extra])]
    )
    values = np.append(values, -values)
    narrow = values.astype(np.float16)
    assert dtypes.held(values, "float16").tobytes() == narrow.tobytes()
    assert dtypes.in_half(values).tobytes() == narrow.astype(np.float32).tobytes()
    assert dtypes.held(narrow, "float32").tobytes() == narrow.astype(np.float32).tobytes()


@pytest.mark.parametrize("dtype", [name for name in dtypes.FLOATS if dtypes.BITS[name] <= 8])
def test_narrow_floats_are_those_of_ml_dtypes(dtype):
    codes = np.arange(1 << dtypes.BITS[dtype], dtype=np.uint8)
    packed = np.packbits(np.unpackbits(codes[:, None], 1, dtypes.BITS[dtype], "little"), bitorder="little")
    expected = codes.view(getattr(ml_dtypes, dtype)).astype(np.float32)
    assert repr(dtypes.decode(packed, dtype, len(codes)).tolist()) == repr(expected.tolist())


def test_a_type_that_numpy_has_only_borrowed_is_held_in_its_own():
    assert dtypes.held(np.ones(2, ml_dtypes.bfloat16), "bfloat16").dtype == np.float32
