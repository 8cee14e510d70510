import tempfile
from pathlib import Path

import onnx
import pytest

from tests.cli.conftest import load_export, snapshot
from tests.cli.models import FIXTURES, blocks, save


def summary_blocks(outcome):
    title, *blocks = outcome.out.split("\n\n")
    assert title == "mdiff summary"
    return {heading: [line.strip() for line in lines] for heading, *lines in map(str.splitlines, blocks)}


def test_the_summary_leads_with_the_verdict_and_counts_signatures(mdiff):
    found = summary_blocks(mdiff("a.onnx", f"cpu={save('b.onnx')}", "npu=fault.onnx", "--summary"))
    assert found["cpu"] == ["unchanged"]
    assert found["npu"][:3] == [
        "Results differ: 1 behavior",
        "+1 LayerNormalization axis=-1 epsilon=0.01 stash_type=1",
        "-1 LayerNormalization axis=-1 epsilon=1e-05 stash_type=1",
    ]
    assert found["npu"][3] == found["base a.onnx"][0]
    assert found["npu"][3].startswith("ONNX 17, 12 nodes, weights ")


def test_the_weights_digest_follows_the_values(mdiff):
    base, target = summary_blocks(mdiff("a.onnx", save("b.onnx", bump=1.0), "--summary")).values()
    assert base[0] != target[1]
    assert base[1] == target[2]


def test_a_stamps_digest_ignores_names_and_order_but_not_operands(mdiff):
    def stamp_line(edit=lambda nodes: None, **options):
        model = blocks(**options)
        for node in model.graph.node:
            if node.op_type == "Add":
                node.metadata_props.add(key="pkg.onnxscript.rewriter.rule_name", value="SplitBias")
        edit(model.graph.node)
        onnx.save(model, "b.onnx")
        (line,) = (line for line in mdiff("a.onnx", "b.onnx", "--summary").out.splitlines() if "SplitBias x3" in line)
        return line

    assert stamp_line() == stamp_line(lambda nodes: nodes.reverse(), scope="h")
    assert stamp_line() != stamp_line(lambda nodes: nodes[1].input.reverse())


def test_a_summary_is_not_a_model(mdiff):
    Path("summary.txt").write_text(mdiff("a.onnx", "fault.onnx", "--summary").out)
    status, _, err = mdiff("summary.txt", "a.onnx")
    assert status == 2
    assert "pass the models" in err


def test_identical_targets_are_grouped_but_each_is_exported(mdiff):
    targets = ["cpu=fault.onnx", f"npu={save('b.onnx', epsilon=0.02)}", f"cuda={save('c.onnx', epsilon=0.01)}"]
    assert list(summary_blocks(mdiff("a.onnx", *targets, "--summary"))) == ["base a.onnx", "cpu, cuda", "npu"]
    document = load_export(mdiff("a.onnx", *targets, "--json", "-").out)
    assert [model.get("label") for model in document["models"]] == [None, "cpu", "npu", "cuda"]
    cpu, npu, cuda = document["comparisons"]
    assert (cpu["b"], npu["b"], cuda["b"]) == (1, 2, 3)
    assert cpu["rows"] == cuda["rows"] != npu["rows"]


def test_targets_that_differ_only_in_their_weights_files_are_not_grouped(mdiff):
    first, second = save("1/m.onnx", external="w"), save("2/m.onnx", external="w", bump=1.0)
    assert Path(first).read_bytes() == Path(second).read_bytes()
    assert len(summary_blocks(mdiff("a.onnx", first, second, "--summary"))) == 3


def test_a_path_with_an_equals_sign_is_a_path(mdiff):
    assert mdiff("a.onnx", save("lr=0.1/model.onnx")).status == 0


@pytest.mark.parametrize("external", [None, "weights"])
def test_ort_adds_targets_and_leaves_nothing(mdiff, folder, monkeypatch, external):
    save("models/b.onnx", external=external)
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "temporary"))
    before = snapshot(folder)
    outcome = mdiff("models/b.onnx", "--ort", "basic,all", "--provider", "CPU", "--summary", "--fail-on", "unknown")
    assert outcome.status == 0
    assert "+3 Gemm" in outcome.out
    assert "ort:basic" in outcome.out
    assert "ort:all" in outcome.out
    assert snapshot(folder) == before


def test_ort_needs_onnx(mdiff):
    assert "needs an ONNX model" in mdiff(FIXTURES / "unet/float32.tflite", "--ort", "basic").err


def test_a_lineage_report_is_used_when_named_or_found_beside(mdiff):
    def evidence(*options):
        out = mdiff(FIXTURES / "resnet/source.onnx", "m_float32.tflite", "--json", "-", *options).out
        return {row["matched_by"] for row in load_export(out)["comparisons"][0]["rows"]}

    report = FIXTURES / "resnet/lineage.json"
    Path("m_float32.tflite").write_bytes((FIXTURES / "resnet/float32.tflite").read_bytes())
    assert "lineage" not in evidence()
    assert "lineage" in evidence("--lineage", report)
    Path("m_tensor_correspondence_report.json").write_bytes(report.read_bytes())
    assert "lineage" in evidence()
