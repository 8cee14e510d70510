"""Weights of a few bits are read a slab or a value at a time."""

import numpy as np
import onnx
import pytest

import mdiff
from mdiff.graph import Inline, slabs
from mdiff.graph.blocks import PerBlock
from mdiff.graph.compression import Compressed
from mdiff.ops.runtime import session
from mdiff.readers import read
from mdiff.results.diff import Impact
from tests.onnx.models import floats, single
from tests.onnx.test_corners import gather_block_quantized, mat_mul_bnb4, mat_mul_n_bits

SWEEPS = {"MatMulNBits": mat_mul_n_bits, "MatMulBnb4": mat_mul_bnb4, "GatherBlockQuantized": gather_block_quantized}


@pytest.mark.parametrize("op", SWEEPS)
def test_parts_agree_with_the_whole(op, tmp_path):
    for i, (operands, attrs) in enumerate(SWEEPS[op]()):
        model, _ = single(op, *operands, domain="com.microsoft", **attrs)
        onnx.save(model, tmp_path / f"{i}.onnx", save_as_external_data=True, size_threshold=0, location=str(i))
        packed = [t for t in read(tmp_path / f"{i}.onnx").main.constants.values() if isinstance(t, Compressed)]
        assert packed
        for tensor in packed:
            whole = tensor.array()
            np.testing.assert_array_equal(tensor.take(np.arange(tensor.size)[::-3]), whole.ravel()[::-3])
            np.testing.assert_array_equal(slabs.cutter(tensor, -2).cut(slice(1, 4)).array(), whole[1:4])


@pytest.mark.parametrize("quant_type", [0, 1])
def test_a_table_of_four_bits_explains_its_rounding_and_no_more(quant_type):
    settings = {"domain": "com.microsoft", "K": 64, "N": 32, "block_size": 64, "quant_type": quant_type}
    x, weight, ramp = np.eye(64, dtype="f"), floats(32, 64), np.resize(np.arange(16, dtype="u1"), 2048)

    def bnb4(codes, largest):
        return single("MatMulBnb4", x, codes[::2] << 4 | codes[1::2], largest, **settings)[0]

    table = session(bnb4(ramp, np.ones(32, "f")).SerializeToString()).run(None, {"x0": x})[0][:16, 0]
    largest = abs(weight).max(axis=1)
    codes = abs((weight / largest[:, None]).reshape(-1, 1) - table).argmin(axis=1).astype("u1")
    original, _ = single("MatMul", x, weight.T)
    assert mdiff.diff(original, bnb4(codes, largest)).impact == Impact.PRECISION
    assert mdiff.diff(original, bnb4(codes, np.roll(largest, 1) * 2)).impact == Impact.BEHAVIOR


@pytest.mark.parametrize("axis", [0, 1])
def test_scales_per_block_are_repeated_in_parts_as_in_the_whole(axis):
    scales = floats(3, 3)
    whole = scales.repeat(4, axis).take(range(10), axis)
    tensor = PerBlock(Inline(scales), whole.shape, axis, 4)
    np.testing.assert_array_equal(tensor.array(), whole)
    np.testing.assert_array_equal(tensor.take(np.arange(30)), whole.ravel())
    np.testing.assert_array_equal(tensor.cutter(1 - axis).cut(slice(1, 3)).array(), whole.take([1, 2], 1 - axis))
