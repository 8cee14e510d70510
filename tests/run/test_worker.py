"""What a runtime does cannot hang or kill mdiff."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from mdiff.ops import worker
from mdiff.ops.runtime import CannotRun
from mdiff.ops.worker import Stopped, borrowed
from mdiff.running.runner import Runner
from tests import FIXTURES
from tests.cli.models import save
from tests.run.models import model, run


def test_a_child_is_kept_until_it_dies_and_then_replaced():
    with borrowed() as child:
        first = child.call(5, os.getpid)
        with pytest.raises(CannotRun, match="invalid literal"):
            child.call(5, int, "x")
        assert child.call(5, os.getpid) == first != os.getpid()
        with pytest.raises(Stopped, match="crashed"):
            child.call(5, os.abort)
        assert child.call(5, np.negative, np.arange(3)).tolist() == [0, -1, -2]


def test_an_interrupted_caller_leaves_no_child_behind():
    with pytest.raises(KeyboardInterrupt), borrowed() as child:
        pid = child.call(5, os.getpid)
        raise KeyboardInterrupt
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_the_limit_grows_with_the_model_and_its_inputs():
    assert worker.time_limit(10**8, {}) > worker.time_limit(0, {"x": np.zeros(10**6)}) > worker.time_limit(0, {})


def test_a_loop_that_never_ends_is_not_compared(monkeypatch):
    monkeypatch.setattr(worker, "LEAST_SECONDS", 0.5)
    body = "b (int64 i, bool c, float[4, 16] h) => (bool again, float[4, 16] o) { again = Identity(c) o = Neg(h) }"
    endless = model(f'y = Loop("", yes, x) <body = {body}>', yes=np.array(True))
    assert "was run up to Loop y: it did not end within" in run(endless, endless).unchecked[0]


@pytest.mark.parametrize("change", [lambda path: os.truncate(path, 100), lambda path: Path("b.onnx").replace(path)])
def test_a_file_that_changes_meanwhile_is_trouble(mdiff, monkeypatch, change):
    plain = Runner.run
    save("b.onnx")
    monkeypatch.setattr(Runner, "run", lambda *arguments: (change("a.onnx") and None) or plain(*arguments))
    outcome = mdiff("a.onnx", "fault.onnx", "--run")
    assert (outcome.status, outcome.err) == (2, "mdiff: a.onnx: the file changed while it was being read; try again\n")


def test_a_closed_standard_output_is_trouble(mdiff, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert mdiff("a.onnx", "fault.onnx").err == "mdiff: cannot write to standard output: it is closed\n"
    assert mdiff("a.onnx", "fault.onnx", "--json", "diff.json").status == 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("source", ["a.onnx", FIXTURES / "unet/float32.tflite"])
@pytest.mark.parametrize("form", ["--print", "--summary"])
def test_a_name_need_not_be_unicode(mdiff, source, form):
    odd = shutil.copy(source, os.fsdecode(b"caf\xe9") + Path(source).suffix)
    outcome = mdiff(source, odd, "--run", form, "--json", "diff.json")
    assert (outcome.status, outcome.err) == (0, "")
    assert "refuses" not in outcome.out
