import json
import sys
from importlib.resources import files
from typing import NamedTuple

import jsonschema
import pytest

from mdiff import cli
from tests.cli.models import ROOT, save

COMMAND = [sys.executable, "-m", "mdiff"]
SCHEMA = json.loads(files("mdiff").joinpath("export.schema.json").read_bytes())


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def load_export(text):
    """Every export that a test reads is strict JSON, and is held to the schema."""
    document = json.loads(text, parse_constant=pytest.fail)
    jsonschema.validate(document, SCHEMA)
    return document


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with a.onnx, and fault.onnx whose second epsilon differs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("NO_COLOR", raising=False)
    save("a.onnx")
    save("fault.onnx", epsilon=0.01)
    return tmp_path


@pytest.fixture
def mdiff(capsysbinary):
    def run(*arguments):
        status = cli.run([str(argument) for argument in arguments])
        out, err = capsysbinary.readouterr()
        return Outcome(status, out.decode(), err.decode())

    return run
