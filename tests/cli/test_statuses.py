import os
import subprocess
from pathlib import Path

import pytest

from mdiff import __version__
from tests.cli.conftest import COMMAND
from tests.cli.models import FIXTURES, save


def test_no_difference_is_0_and_a_difference_is_1(mdiff):
    assert mdiff("a.onnx", save("b.onnx")).status == 0
    assert mdiff("a.onnx", "fault.onnx").status == 1


@pytest.mark.parametrize("harmless", [{"gemm": True}, {"metadata": {"author": "me"}}])
def test_a_harmless_difference_fails_only_by_default(mdiff, harmless):
    save("b.onnx", **harmless)
    assert mdiff("a.onnx", "b.onnx").status == 1
    assert mdiff("a.onnx", "b.onnx", "--fail-on", "layout,hazard").status == 0


@pytest.mark.parametrize(("level", "status"), [("layout", 1), ("precision", 1), ("unknown", 0), ("behavior", 0)])
def test_fail_on_counts_from_its_impact_up(mdiff, level, status):
    pair = FIXTURES / "unet/source.onnx", FIXTURES / "unet/fp16.mlpackage"
    assert mdiff(*pair, "--fail-on", level).status == status


@pytest.mark.parametrize(("level", "status"), [("behavior", 0), ("behavior,hazard", 1), ("hazard", 1)])
def test_a_hazard_fails_when_asked(mdiff, level, status):
    assert mdiff(save("keyed.onnx", metadata={"vocab": "512"}), "a.onnx", "--fail-on", level).status == status


def test_absent_weights_are_3_unless_something_differs_or_they_are_not_wanted(mdiff):
    save("b.onnx", external="gone")
    Path("gone").unlink()
    status, out, _ = mdiff("a.onnx", "b.onnx")
    assert status == 3
    assert out.startswith("No difference in what could be compared")
    assert "gone is missing" in out
    assert mdiff("a.onnx", "b.onnx", "--fail-on", "behavior").status == 3
    assert mdiff("a.onnx", "b.onnx", "--no-weights").status == 0
    assert mdiff("fault.onnx", "b.onnx").status == 1


def test_the_worst_target_decides(mdiff):
    assert mdiff("a.onnx", save("b.onnx"), "fault.onnx").status == 1


def test_a_filter_narrows_the_status(mdiff):
    assert mdiff("a.onnx", "fault.onnx", "--filter", "op:tanh").status == 0
    assert mdiff("a.onnx", "fault.onnx", "--filter", "layer:layers.1").status == 1
    assert mdiff("a.onnx", "fault.onnx", "--filter", "-op:layernorm").status == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "name a model"),
        ("a.onnx missing.onnx", "missing.onnx: no such file"),
        ("a.onnx fault.onnx --filter op:conv", "conv"),
        ("a.onnx fault.onnx --filter layer:decoder", "decoder"),
        ("a.onnx fault.onnx --fail-on much", "'much' is not one of"),
        ("a.onnx --fail-on behavior", "need two models"),
        ("a.onnx fault.onnx --json - --print", "standard output"),
        ("a.onnx fault.onnx --json nowhere/out.json", "nowhere/out.json: cannot write"),
        ("a.onnx fault.onnx --accept missing.json", "missing.json"),
        ("a.onnx fault.onnx --accept a.onnx", "not an mdiff export (line 1 is not JSON"),
        ("a.onnx fault.onnx --lineage a.onnx", "TFLite"),
        ("a.onnx --ort most", "'most' is not one of"),
        ("a.onnx --ort basic --provider npu9", "CPUExecutionProvider"),
        ("a.onnx fault.onnx --prin", "--prin"),
    ],
)
def test_trouble_is_2_with_one_line(mdiff, arguments, cause):
    status, out, err = mdiff(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err.replace(os.sep, "/")
    assert "internal" not in err


def test_an_internal_error_is_2(mdiff, monkeypatch):
    monkeypatch.setattr("mdiff.readers.read", lambda source: 1 / 0)
    status, _, err = mdiff("a.onnx", "fault.onnx")
    assert (status, err.count("\n")) == (2, 1)
    assert "internal error: ZeroDivisionError" in err


def test_a_closed_pipe_ends_quietly_and_keeps_the_status():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "a.onnx", "fault.onnx"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_version():
    assert subprocess.check_output([*COMMAND, "--version"], text=True) == f"mdiff {__version__}\n"
