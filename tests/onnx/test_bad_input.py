"""Whatever is passed as a model gets opened, or one line with the file and the cause."""

import gzip
import io
import zipfile

import pytest
from onnx import TensorProto, helper

from mdiff.errors import MdiffError
from mdiff.readers import read, recognise
from mdiff.readers.kit import files
from mdiff.textfile import read_text
from tests import FIXTURES
from tests.onnx.models import floats, graph_of, model_of

node = helper.make_node
X = {"x": floats(1)}
SOURCE = (FIXTURES / "unet" / "source.onnx").read_bytes()


def zipped(*names):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "content")
    return buffer.getvalue()


def with_constant(*dims, sparse=False):
    model = model_of([node("Identity", ["w"], ["y"])])
    if sparse:
        model.graph.sparse_initializer.add(dims=dims, values=TensorProto(name="w", data_type=1))
    else:
        model.graph.initializer.add(name="w", data_type=1, dims=dims)
    return model


def nested_bodies(depth):
    model = model_of([], X)
    graph = model.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If", input=["x"], output=["y"]).attribute.add(name="then_branch", type=5).g
    graph.name = "innermost"
    return model


def calling(*callees):
    """Function i calls those that the i-th argument lists."""
    functions = [
        helper.make_function("local", f"F{i}", ["x"], ["x"], [node(f"F{j}", ["x"], [], domain="local") for j in js], [])
        for i, js in enumerate(callees)
    ]
    return model_of([node("F0", ["x"], ["y"], domain="local")], X, functions=functions)


REFUSED = {
    "is empty": [b"", b"\xef\xbb\xbf \r\n"],
    "git lfs pull": [b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"],
    "a web page": [b"\n<!DOCTYPE html>\n<html>program(1.0)", "<html>".encode("utf-16")],
    "qairt-dlc-info -i model.dlc -s model.csv": [zipped("dlc.metadata", "model", "model.params"), b"\xd5\x0a\x02\x00"],
    "PyTorch checkpoint": [zipped("archive/data.pkl"), b"\x80\x02\x8a\x0al\xfc\x9cF"],
    "ONNX as text or JSON": [b"<\n   ir_version: 8,\n", b"ir_version: 8\ngraph {", b'{\n  "irVersion": "8",'],
    "hold no graph": [b"GGUF\3\0\0\0", b'\x40\0\0\0\0\0\0\0{"w":{}}'],
    "unpack it": [gzip.compress(SOURCE), zipped("model.onnx")],
    "pass the models that": [
        b"mdiff summary\n",
        b"CPUExecutionProvider\r\n    -24 Add\r\n    172 nodes, weights 0123456789ab\r\n",
        "CUDAExecutionProvider\n    unchanged\n".encode("utf-16"),
    ],
    "an mdiff export": [b'{"schema_version": 1, "models": [], "comparisons": []}'],
    "not a format that mdiff reads": [b"PKG notes on program(1.0) files", b'{"a": 1}', bytes(range(128, 256))[::-1]],
    "cut short": [SOURCE[:5], SOURCE[:3], SOURCE[:40000], SOURCE[:-4], zipped("a.mlmodel")[:-9]],
    "corrupt": [SOURCE[:30] + b"\xff" * 64 + SOURCE[94:]],
    "has a cycle": [model_of([node("Relu", ["y"], ["a"]), node("Relu", ["a"], ["y"])])],
    "'gone', which nothing produces": [
        model_of([node("Relu", ["gone"], ["y"])]),
        model_of([node("If", ["x"], ["y"], then_branch=graph_of([node("Relu", ["gone"], ["y"])]))], X),
    ],
    "nothing produces the output 'y'": [model_of([], X)],
    "'y' is produced more than once": [
        model_of([node("Relu", ["x"], ["y"])] * 2, X),
        model_of([node("Constant", [], ["y"], value_int=1)] * 2),
    ],
    "does not hold one value": [model_of([node("Constant", [], ["y"])])],
    "past the limit": [with_constant(2**40, 2**40), with_constant(0, 2**62), with_constant(2**30, sparse=True)],
    "negative size": [with_constant(-1, -1)],
    "dimensions; the limit": [with_constant(*[1] * 99)],
    "nested": [nested_bodies(files.MAX_NESTING + 1), nested_bodies(60)],
    "call themselves": [calling([1], [0])],
    "limit of 1,000,000 nodes": [calling(*([i + 1] * 10 for i in range(12)))],
}


@pytest.mark.parametrize(
    ("cause", "content"),
    [pytest.param(cause, content, id=cause) for cause, contents in REFUSED.items() for content in contents],
)
def test_one_line_names_the_file_and_the_cause(cause, content, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    with pytest.raises(MdiffError) as raised:
        read(path)
    named, _, said = str(raised.value).partition(": ")
    assert named == str(path)
    assert cause in said
    assert "\n" not in said


def test_a_missing_file(tmp_path):
    with pytest.raises(MdiffError, match=r"gone\.onnx: no such file"):
        read(tmp_path / "gone.onnx")


@pytest.mark.parametrize("data", [b"", b"text", SOURCE[:999]])
def test_bad_bytes_in_memory(data):
    with pytest.raises(MdiffError, match="in memory"):
        read(data)


def test_nesting_at_the_limit_opens():
    assert len(list(read(nested_bodies(files.MAX_NESTING).SerializeToString()).graphs["main"].walk())) == 30


@pytest.mark.parametrize(
    ("fixture", "reader"),
    [
        ("vit/source.onnx", "onnx"),
        ("vit/float32.tflite", "tflite"),
        ("vit/lineage.json", "lineage"),
        ("unet/neuralnetwork.mlmodel", "coreml"),
        ("vit/fp16.mlpackage/Data/com.apple.CoreML/model.mlmodel", "coreml"),
    ],
)
def test_content_decides_and_not_the_name(fixture, reader, tmp_path):
    (tmp_path / "saved.txt").write_bytes((FIXTURES / fixture).read_bytes())
    assert recognise(tmp_path / "saved.txt") == reader


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(("text", "reader"), [("program(1.3)\n", "coreml"), ("DLC info of: é.dlc\n", "dlc")])
def test_text_as_people_save_it(text, reader, encoding, tmp_path):
    path, text = tmp_path / "saved", f"a line above\n{text}"
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert (recognise(path), read_text(path)) == (reader, text)
