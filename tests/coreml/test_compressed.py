"""Compressed weights decode to what coremltools says, and own up to the error that their storage explains."""

import numpy as np
import pytest

from mdiff.graph import Stored, dtypes, slabs
from mdiff.graph.compression import palettes
from mdiff.readers import read
from tests import FIXTURES
from tests.coreml.support import convert, ct, floats, mb, ops, program, run, text_model, types

RANDOM = np.random.default_rng(0)
MASK = (RANDOM.random((4, 8)) < 0.5).astype(types.np_uint1_dtype)
KEPT = int(MASK.sum())
PACKED = RANDOM.integers(0, 256, 24, np.uint8)


def codes(dtype, *shape):
    low, high = types.type_mapping.builtin_to_range(builtin := types.string_to_builtin(dtype))
    return RANDOM.integers(low, high + 1, shape).astype(types.nptype_from_builtin(builtin))


def blockwise(dtype, *blocks, shape=(4, 8), offset=None):
    data, offset = codes(dtype, *shape), codes(dtype, *blocks) if offset is None else offset
    return lambda: mb.constexpr_blockwise_shift_scale(data=data, scale=floats(*blocks), offset=offset)


def palette(dtype, *table, **more):
    indices = codes(dtype, 4, 8)
    return lambda: mb.constexpr_lut_to_dense(indices=indices, lut=floats(*table), **more)


def densely(mask, values):
    return mb.constexpr_sparse_to_dense(nonzero_data=values, mask=mask)


INT8, INDICES, SPARSE_INDICES = codes("int8", 4, 8), codes("uint2", 4, 8), codes("uint2", KEPT)
SHAPE = np.array([4, 8], np.uint32)

OLD = {
    "affine": lambda: mb.constexpr_affine_dequantize(quantized_data=INT8, scale=0.5, zero_point=np.int8(3), axis=0),
    "affine per axis": lambda: mb.constexpr_affine_dequantize(
        quantized_data=INT8, scale=floats(8), zero_point=INT8[0], axis=-1
    ),
    "affine with one zero": lambda: mb.constexpr_affine_dequantize(
        quantized_data=INT8, scale=floats(4), zero_point=np.int8(3), axis=0
    ),
    "cast": lambda: mb.constexpr_cast(source_val=floats(4, 8).astype(np.float16), output_dtype="fp32"),
    "6-bit palette": lambda: mb.constexpr_lut_to_dense(indices=PACKED, lut=floats(64), shape=SHAPE),
    "1-bit palette": lambda: mb.constexpr_lut_to_dense(indices=PACKED[:4], lut=floats(2), shape=SHAPE),
    "sparse": lambda: mb.constexpr_sparse_to_dense(
        nonzero_data=floats(KEPT), mask=np.packbits(MASK, bitorder="little"), shape=SHAPE
    ),
}
NEW = {
    "per tensor": blockwise("uint8", 1, 1),
    "per channel": blockwise("int4", 4, 1),
    "per block": blockwise("uint4", 4, 2),
    "blocks on two axes": blockwise("int8", 2, 2),
    "blocks of a kernel": blockwise("int4", 2, 2, 1, shape=(2, 4, 3)),
    "float offsets": blockwise("int8", 4, 1, offset=floats(4, 1, seed=1)),
    "3-bit palette": palette("uint3", 1, 1, 8, 1),
    "palette per group": palette("uint4", 2, 1, 16, 1),
    "palette of vectors": palette("uint2", 1, 2, 4, 3, vector_axis=0),
    "sparse": lambda: densely(MASK, floats(KEPT)),
    "sparse and quantised": lambda: densely(
        *mb.constexpr_sparse_blockwise_shift_scale(data_mask=MASK, nonzero_data=INT8.ravel()[:KEPT], scale=floats(4, 2))
    ),
    "sparse palette": lambda: densely(
        *mb.constexpr_lut_to_sparse(indices_mask=MASK, indices_nonzero_data=SPARSE_INDICES, lut=floats(2, 1, 4, 1))
    ),
    "scaled palette": lambda: mb.constexpr_blockwise_shift_scale(
        data=mb.constexpr_lut_to_dense(indices=INDICES, lut=floats(1, 1, 4, 1)), scale=floats(4, 1)
    ),
    "palette scaled in its tables": lambda: mb.constexpr_blockwise_shift_scale(
        data=mb.constexpr_lut_to_dense(indices=INDICES, lut=floats(2, 1, 4, 1)), scale=floats(4, 2), offset=floats(4, 2)
    ),
    "palette scaled by value": lambda: mb.constexpr_blockwise_shift_scale(
        data=mb.constexpr_lut_to_dense(indices=INDICES, lut=floats(2, 1, 4, 1)), scale=floats(4, 8)
    ),
}


def with_weight(weight, target, folder):
    made = []

    def build(x):
        made.append(weight())
        return mb.add(x=x, y=made[0])

    path = convert(program(build, [floats(1)], target), folder)
    return path, made[0].op.materialized_val_inference()


def decoded(graph):
    return graph.constants[graph.nodes[-2].meaning[0].inputs[0]]


@pytest.mark.parametrize(
    ("weight", "target"),
    [pytest.param(weight, ct.target.iOS16, id=f"iOS 16 {name}") for name, weight in OLD.items()]
    + [pytest.param(weight, ct.target.iOS18, id=name) for name, weight in NEW.items()],
)
def test_a_weight_decodes_to_what_coremltools_makes_of_it(weight, target, tmp_path):
    path, expected = with_weight(weight, target, tmp_path)
    np.testing.assert_allclose(run(path, [0])[0], expected, 1e-6, 1e-6)
    for tensor in read(path).main.constants.values():
        assert tensor.error_bound() is None or (tensor.error_bound() >= 0).all()


@pytest.mark.parametrize("name", [name for name in NEW if not name.startswith("per ")])
def test_samples_and_slabs_are_parts_of_the_whole(name, tmp_path):
    graph = read(with_weight(NEW[name], ct.target.iOS18, tmp_path)[0]).main
    weight = decoded(graph)
    whole, positions = weight.array(), RANDOM.permutation(weight.size)
    np.testing.assert_array_equal(weight.take(positions), whole.flat[positions])
    for axis, length in enumerate(weight.shape):
        for span in (slice(0, 1), slice(1, length), slice(length // 2, length)):
            slab, index = slabs.cutter(weight, axis - whole.ndim).cut(span), (slice(None),) * axis + (span,)
            np.testing.assert_array_equal(slab.array(), whole[index])
            if "sparse" not in name:  # there, each slab has its own smallest kept value
                np.testing.assert_array_equal(slab.error_bound(), weight.error_bound()[index])


@pytest.mark.parametrize("width", [1, 2, 3, 4, 6])
def test_narrow_codes_are_unpacked_and_sampled(width, tmp_path):
    values = RANDOM.integers(0, 1 << width, 600_001, np.uint8)
    bits = np.unpackbits(values[:, None], axis=1, count=width, bitorder="little")
    np.packbits(bits, bitorder="little").tofile(tmp_path / "codes")
    stored, positions = Stored(f"uint{width}", values.shape, tmp_path / "codes", 0), np.r_[0:20, 599_990:600_001]
    np.testing.assert_array_equal(stored.array(), values)
    np.testing.assert_array_equal(stored.take(positions), values[positions])


def test_every_half_precision_number_is_widened_exactly():
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    for values in (every, every[np.isfinite(every)]):
        assert dtypes.widened(values).tobytes() == values.astype(np.float32).tobytes()


@pytest.mark.parametrize("name", ["per tensor", "per channel", "per block"])
def test_linear_quantisation_is_spelled_as_in_onnx(name, tmp_path):
    path, _ = with_weight(NEW[name], ct.target.iOS18, tmp_path)
    assert [op.kind for op in ops(read(path).main)] == ["DequantizeLinear", "Add"]


def test_a_palette_whose_table_is_quantised(tmp_path):
    def weight():
        table = mb.constexpr_blockwise_shift_scale(data=INT8[:1, :4].reshape(1, 1, 4, 1), scale=floats(1, 1, 1, 1))
        return mb.constexpr_lut_to_dense(indices=INDICES, lut=table)

    path = convert(program(lambda x: mb.add(x=x, y=weight()), [floats(1)]), tmp_path)
    np.testing.assert_allclose(run(path, [0])[0], INT8[0][INDICES] * floats(1, 1, 1, 1).item(), 1e-6)


def test_a_weight_is_absent_if_any_part_of_it_is(tmp_path):
    body = """tensor<uint1, [2]> mask, tensor<fp32, [1]> y = constexpr_sparse_blockwise_shift_scale(
        data_mask = tensor<uint1, [2]>(BLOBFILE(path = string("weight.bin"), offset = uint64(64))),
        nonzero_data = tensor<int8, [1]>([3]), scale = tensor<fp32, [1]>([0x1p+0]));"""
    graph = read(text_model(tmp_path, body)).main
    assert {graph.constants[op.inputs[0]].absent for op in ops(graph)} == {"weight.bin is missing"}


def test_a_palette_tells_its_storage_and_size(tmp_path):
    weight = decoded(read(with_weight(OLD["6-bit palette"], ct.target.iOS16, tmp_path)[0]).main)
    assert (weight.storage, weight.nbytes) == ("6-bit palette", 24 + 64 * 4)


def test_a_palette_entry_reaches_to_the_farther_border_of_its_cell():
    table = np.array([4, 0, 1, 1, 10], np.float32).reshape(1, 5, 1)
    assert palettes.reach(table).ravel().tolist() == [3, palettes.UNBOUNDED, 1.5, 1.5, palettes.UNBOUNDED]


def test_a_dropped_value_may_have_been_as_large_as_the_smallest_kept(tmp_path):
    weight = decoded(read(with_weight(NEW["sparse"], ct.target.iOS18, tmp_path)[0]).main)
    assert weight.error_bound()[MASK == 0] == pytest.approx(np.abs(floats(KEPT)).min())
    assert weight.error_bound()[MASK == 1].max() < 1e-6


@pytest.mark.parametrize("file", ["resnet/int8.mlpackage", "vit/fp16.mlpackage", "unet/neuralnetwork.mlmodel"])
def test_opening_reads_no_weights(file, monkeypatch):
    sizes, data = [], Stored.data
    monkeypatch.setattr(Stored, "data", lambda tensor: sizes.append(tensor.size) or data(tensor))
    assert read(FIXTURES / file).graphs["main"].nodes
    assert max(sizes, default=0) <= 64
