"""Constants in every encoding, embedded and external."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from mdiff.errors import MdiffError
from mdiff.graph import Inline, Stored, dtypes, slabs
from mdiff.readers import read
from mdiff.readers.kit import protobuf
from tests.onnx.models import floats, kinds, model_of, opened, single

WEIGHT = floats(80, 80)


def holding(tensor):
    model = model_of([helper.make_node("Identity", ["w"], ["y"])])
    (model.graph.initializer if isinstance(tensor, TensorProto) else model.graph.sparse_initializer).append(tensor)
    return model


def weight_of(source):
    return read(source).graphs["main"].constants["w"]


def saved(model, path):
    path.write_bytes(model.SerializeToString())
    return path


def external(location, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=WEIGHT.shape, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return holding(tensor)


@pytest.mark.parametrize("dtype", [name for name in dtypes.BY_CODE if name in dtypes.BITS])
@pytest.mark.parametrize("count", [7, 8 * protobuf.LARGE + 1])
@pytest.mark.parametrize("raw", [True, False])
def test_every_type_decodes_from_either_field(dtype, count, raw, tmp_path):
    pattern = [1, 0.5, 2] if "e8m0" in dtype else [1, 0, 1] if dtype.startswith(("u", "bool")) else [1, -2, 0]
    values = np.resize(np.array(pattern).astype(getattr(ml_dtypes, dtype, dtype)), (1, count))
    code = dtypes.CODES[dtype]
    model = holding(
        numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", code, values.shape, values)
    )
    for source in (model.SerializeToString(), saved(model, tmp_path / "m.onnx")):
        tensor = weight_of(source)
        assert (tensor.dtype, tensor.shape, tensor.array().dtype) == (dtype, values.shape, dtypes.holder(dtype))
        assert np.array_equal(tensor.array(), values.astype(dtypes.holder(dtype)))


def test_large_weights_stay_in_the_file_wherever_they_are(tmp_path):
    constant = helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(-WEIGHT))
    model = model_of([constant, helper.make_node("Sum", ["c", "w", "b"], ["y"])], (), {"w": WEIGHT, "b": WEIGHT[0]})
    graph = read(saved(model, tmp_path / "m.onnx")).graphs["main"]
    assert {name: type(tensor) for name, tensor in graph.constants.items()} == {"w": Stored, "b": Inline, "c": Stored}
    assert np.array_equal(graph.constants["c"].array(), -WEIGHT)
    assert kinds(graph) == ["Sum"]


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ({"value_int": 3}, np.array(3)),
        ({"value_ints": [1, 2]}, np.array([1, 2])),
        ({"value_float": 0.1}, np.float32(0.1)),
        ({"value_floats": [0.1]}, np.float32([0.1])),
        ({"value_strings": ["é", b"\xff"]}, np.array(["é", "\\xff"], object)),
    ],
)
def test_each_spelling_of_a_constant_node(attribute, expected):
    np.testing.assert_array_equal(
        opened(single("Constant", **attribute)[0]).constants["y"].array(), expected, strict=True
    )


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]], [1, 6], [[0, 1], [0, 3]], [-1, 2], [1]])
def test_sparse_tensors(indices):
    values = numpy_helper.from_array(np.float32([7, 8]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    tensor = weight_of(holding(sparse).SerializeToString())
    if indices in ([1, 5], [[0, 1], [1, 2]]):
        assert tensor.array().tolist() == [[0, 7, 0], [0, 0, 8]]
    else:
        assert "indices do not fit" in tensor.absent


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("find", [np.flatnonzero, np.argwhere])
def test_the_rows_of_a_sparse_tensor_are_those_of_the_whole(find, order):
    dense = np.random.default_rng(0).integers(0, 2, (7, 3, 2)).astype(np.float32) * np.arange(42, dtype="f").reshape(
        7, 3, 2
    )
    values, at = numpy_helper.from_array(dense[dense != 0][::order], "w"), numpy_helper.from_array(find(dense)[::order])
    tensor = weight_of(holding(helper.make_sparse_tensor(values, at, dense.shape)).SerializeToString())
    assert (tensor.cutter(0) is None) == (order < 0)
    assert slabs.cutter(tensor, -3).cut(slice(2, 5)).array().tolist() == dense[2:5].tolist()


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"data_type": 99, "raw_data": b"1234"}, "element type 99 is unknown"),
        ({"data_type": 1, "raw_data": b"123"}, "does not fit"),
        ({"data_type": 1, "raw_data": bytes(protobuf.LARGE)}, "does not fit"),
        ({"data_type": 1, "float_data": [1.0]}, "does not fit"),
        ({"data_type": 8, "string_data": [b"a"]}, "does not fit"),
        ({"data_type": 1}, "holds no values"),
    ],
)
def test_values_that_cannot_be_decoded_cost_one_constant(fields, reason, tmp_path):
    assert reason in weight_of(saved(holding(TensorProto(name="w", dims=[2], **fields)), tmp_path / "m.onnx")).absent


def test_external_weights(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "w.bin").write_bytes(b"pad" + WEIGHT.tobytes())
    for location in ("data/w.bin", "./data\\w.bin"):
        path = saved(external(location, offset=3, length=WEIGHT.nbytes), tmp_path / "m.onnx")
        assert np.array_equal(weight_of(path).array(), WEIGHT)
        assert read(path).size == path.stat().st_size + 3 + WEIGHT.nbytes


@pytest.mark.parametrize(
    ("content", "entries", "reason"),
    [
        (None, {}, "w.bin is missing"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", {}, "git lfs pull"),
        (WEIGHT.tobytes(), {"offset": 1}, "cut short"),
        (WEIGHT.tobytes(), {"offset": -4}, "negative"),
        (WEIGHT.tobytes(), {"length": 8}, "does not fit"),
    ],
    ids=range(5),
)
def test_the_graph_opens_when_external_weights_do_not(content, entries, reason, tmp_path):
    if content:
        (tmp_path / "w.bin").write_bytes(content)
    tensor = weight_of(saved(external("w.bin", **entries), tmp_path / "m.onnx"))
    assert reason in tensor.absent
    assert (tensor.dtype, tensor.shape) == ("float32", WEIGHT.shape)


def test_a_model_in_memory_has_no_external_weights():
    assert "in memory" in weight_of(external("w.bin").SerializeToString()).absent


def test_a_download_cache_of_symlinks(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    (blobs / "1f").write_bytes(WEIGHT.tobytes())
    (snapshot / "w.bin").symlink_to(blobs / "1f")
    (snapshot / "m.onnx").symlink_to(saved(external("w.bin"), blobs / "2e"))
    assert np.array_equal(weight_of(snapshot / "m.onnx").array(), WEIGHT)


@pytest.mark.parametrize("location", ["../w.bin", "a/../../w.bin", "..\\w.bin", "{}/w.bin", "C:w.bin", "w\0.bin"])
def test_a_location_that_leaves_the_folder_is_refused(location, tmp_path):
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    (tmp_path / "model").mkdir()
    with pytest.raises(MdiffError, match=r"m\.onnx: .* leaves the model's folder"):
        read(saved(external(location.format(tmp_path)), tmp_path / "model" / "m.onnx"))


def test_a_file_over_2_gb(tmp_path):
    """ONNX cannot write this file, so the weight is appended by hand, as a hole that takes no disk."""

    def opening(number, length):
        return bytes([number << 3 | 2, *(length >> shift & 0x7F | 0x80 for shift in range(0, 28, 7)), length >> 28])

    rows, size = 2**15 + 1, (2**15 + 1) * 2**16
    head = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[rows, 2**14]).SerializeToString() + opening(9, size)
    for number in (5, 7):  # the graph's initializer, the model's graph
        head = opening(number, len(head) + size) + head
    path = saved(model_of([onnx.helper.make_node("Identity", ["w"], ["y"])]), tmp_path / "m.onnx")
    with path.open("r+b") as file:
        file.seek(0, 2), file.write(head), file.seek(size - 4, 1), file.write(np.float32(7).tobytes())
    tensor = weight_of(path)
    assert tensor.shape == (rows, 2**14)
    assert tensor.take(np.array([0, tensor.size - 1])).tolist() == [0, 7]
    path.unlink()
