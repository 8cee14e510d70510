"""Packages as people really have them."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from unittest import mock

import pytest

from mdiff.errors import MdiffError
from mdiff.readers import read
from tests import FIXTURES
from tests.coreml.support import SPECIFICATION, WEIGHTS, facts

ORIGINAL = FIXTURES / "unet/fp16.mlpackage"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(ORIGINAL, tmp_path / "unet.mlpackage")


def zipped(folder, prefix="unet.mlpackage/", **more):
    with zipfile.ZipFile(path := folder / "model.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("Manifest.json", SPECIFICATION, WEIGHTS):
            archive.write(ORIGINAL / name, prefix + name)
        for name, data in more.items():
            archive.writestr(name, data)
    return path


def reasons(path):
    return {tensor.absent for tensor in read(path).main.constants.values()} - {""}


@pytest.mark.parametrize("prefix", ["", "unet.mlpackage/", "release/unet.mlpackage/"])
def test_a_zip_reads_as_its_package_and_leaves_no_files(prefix, tmp_path, monkeypatch):
    path = zipped(tmp_path, prefix, **{f"__MACOSX/{prefix}Data/com.apple.CoreML/._model.mlmodel": b"\0\5\26\7"})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert facts(read(path).main) == facts(read(ORIGINAL).main)
    assert list(tmp_path.iterdir()) == [path]


def test_a_zips_weights_are_unpacked_once_and_only_when_read(tmp_path):
    path = zipped(tmp_path)
    with mock.patch("shutil.copyfileobj", wraps=shutil.copyfileobj) as unpack:
        graph = read(path).main
        assert unpack.call_count == 0
        assert all(tensor.array().shape == tensor.shape for tensor in graph.constants.values())
        assert unpack.call_count == 1


def test_a_zip_with_other_weights_gets_one_line_when_they_are_read(package):
    (package / WEIGHTS).write_bytes(bytes((package / WEIGHTS).stat().st_size))
    graph = read(shutil.make_archive(package.parent / "model", "zip", package)).main
    with pytest.raises(MdiffError, match=r"model\.zip: .*weight\.bin is corrupt"):
        [tensor.array() for tensor in graph.constants.values()]


def test_the_inner_file_reads_as_its_package():
    assert facts(read(ORIGINAL / SPECIFICATION).main) == facts(read(ORIGINAL).main)


def test_files_may_be_links_into_a_cache(package, tmp_path):
    for number, name in enumerate((SPECIFICATION, WEIGHTS)):
        (package / name).symlink_to((package / name).rename(tmp_path / f"blob{number}"))
    assert facts(read(package).main) == facts(read(package / SPECIFICATION).main) == facts(read(ORIGINAL).main)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(LFS_POINTER), "git lfs pull"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "cut short"),
        (lambda path: shutil.copy(FIXTURES / "vit/fp16.mlpackage" / WEIGHTS, path), "another model"),
    ],
)
def test_without_its_weights_the_graph_still_reads(spoil, reason, package):
    spoil(package / WEIGHTS)
    assert [op.kind for node in read(package).main.nodes for op in node.meaning] == [
        op.kind for node in read(ORIGINAL).main.nodes for op in node.meaning
    ]
    (found,) = reasons(package)
    assert reason in found


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        (SPECIFICATION, lambda data: b"", "is empty"),
        (SPECIFICATION, lambda data: data[:9000], "cut short"),
        (SPECIFICATION, lambda data: data[:2], "no model in it"),
        (SPECIFICATION, lambda data: LFS_POINTER, "Git LFS pointer"),
        (SPECIFICATION, lambda data: b"<!DOCTYPE html><html>", "neither a Core ML model nor MIL text"),
        (
            SPECIFICATION,
            lambda data: data.replace(b"@model_path/weights", b"@model_path/../../x"),
            "leaves the model's",
        ),
        ("Manifest.json", lambda data: data[:99], "Manifest.json is corrupt: line "),
        ("Manifest.json", lambda data: LFS_POINTER, "Manifest.json is corrupt"),
        ("Manifest.json", lambda data: data.replace(b"model.mlmodel", b"other.mlmodel"), "lacks"),
        ("Manifest.json", lambda data: data.replace(b"model.mlmodel", b"../../../x"), "leaves the model's"),
    ],
)
def test_a_broken_package_gets_one_line_with_the_cause(name, spoil, cause, package):
    (package / name).write_bytes(spoil((package / name).read_bytes()))
    with pytest.raises(MdiffError, match=rf"\A.*unet\.mlpackage: .*{cause}.*\Z"):
        read(package)


def test_an_espresso_model_says_what_to_pass_instead(tmp_path):
    (tmp_path / "model.espresso.net").write_text('{"storage": "model.espresso.weights", "layers": []}')
    for path in tmp_path, tmp_path / "model.espresso.net":
        with pytest.raises(MdiffError, match=r"espresso.*pass the \.mlmodel"):
            read(path)


def test_any_other_folder_is_refused(tmp_path):
    with pytest.raises(MdiffError, match=r"a folder, but no \.mlpackage"):
        read(tmp_path)


def test_a_zip_bomb_is_refused_unopened(tmp_path):
    with pytest.raises(MdiffError, match="would unpack to 80 MB"):
        read(zipped(tmp_path, padding=bytes(80 << 20)))


def test_a_zip_of_two_models_is_refused(tmp_path):
    with pytest.raises(MdiffError, match="holds 2 models"):
        read(zipped(tmp_path, **{"other.mlmodel": b"\x08\x01"}))


def test_a_corrupt_zip_is_refused(tmp_path):
    data = (path := zipped(tmp_path)).read_bytes()
    path.write_bytes(data[:9000] + bytes(99) + data[9099:])
    with pytest.raises(MdiffError, match="cannot be unpacked"):
        [tensor.array() for tensor in read(path).main.constants.values()]


def test_reading_imports_no_framework_and_prints_nothing():
    code = "import sys; from mdiff.readers import read; [*map(read, sys.argv[1:])]; print(*sys.modules)"
    paths = [ORIGINAL, FIXTURES / "unet/neuralnetwork.mlmodel"]
    done = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True, check=True)
    assert not {"coremltools", "onnx", "onnxruntime"} & set(done.stdout.split())
    assert not done.stderr
