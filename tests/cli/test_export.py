import math

import jsonschema
import numpy as np
import pytest

from mdiff.reports.export import export
from mdiff.request import Request
from mdiff.results.diff import Change, Impact, WeightError
from tests.cli.conftest import SCHEMA, load_export
from tests.cli.models import FIXTURES, save


def test_the_schema_is_sound_and_can_refuse(mdiff):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        load_export(mdiff("a.onnx", "fault.onnx", "--json", "-").out.replace('"changed"', '"edited"'))


@pytest.mark.parametrize(
    "names",
    [
        "source.onnx",
        "lineage.json",
        "source.onnx lineage.json",
        "source.onnx int8.mlpackage float32.tflite neuralnetwork.mlmodel",
    ],
)
def test_real_exports_fit_the_schema(mdiff, folder, names):
    outcome = mdiff(*(FIXTURES / "resnet" / name for name in names.split()), "--json", "out.json")
    assert outcome.out == outcome.err == ""
    assert all(comparison["rows"] for comparison in load_export((folder / "out.json").read_bytes())["comparisons"])


def test_every_row_is_written_unless_a_filter_narrows_them(mdiff):
    def rows(*options):
        return load_export(mdiff("a.onnx", "fault.onnx", "--json", "-", *options).out)["comparisons"][0]["rows"]

    assert sum(len(row["a"]) for row in rows()) == 12
    (row,) = rows("--filter", "impact:behavior")
    name = "/layers.1/norm/LayerNormalization"
    assert row["a"] == row["b"] == [{"name": name, "op": "LayerNormalization", "outputs": [f"{name}_output_0"]}]
    assert [(change["field"], change["b"]) for change in row["changes"]] == [("epsilon", pytest.approx(0.01))]


def test_marked_rows_and_changes_have_the_same_form():
    diff = Request(["a.onnx", save("b.onnx", epsilon=0.01, metadata={"a": "1", "b": "2"})]).result()
    (whole,) = load_export(export(diff))["comparisons"]
    (comparison,) = diff.comparisons
    (marked,) = load_export(export(diff, [comparison.rows[1:3]], [comparison.interface[1:]]))["comparisons"]
    assert (marked["rows"], marked["interface"]) == (whole["rows"][1:3], whole["interface"][1:])


def test_what_json_cannot_hold_is_spelled_out():
    diff = Request(["a.onnx", "fault.onnx"], labels=["not unicode \udcff"]).result()
    error = WeightError(math.inf, math.nan, 1.0, 0)
    diff.comparisons[0].rows[0].changes = [
        Change("x", (np.float16("-inf"), 1, 2**70), math.nan, Impact.BEHAVIOR, "", error)
    ]
    (change,) = load_export(export(diff))["comparisons"][0]["rows"][0]["changes"]
    assert (change["a"], change["b"], change["error"]["largest"]) == (["-inf", 1, str(2**70)], "nan", "inf")
