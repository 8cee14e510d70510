import json
from collections import Counter
from functools import cache

import pytest

from mdiff.diffing.lineage import against_report, between_reports, browse_report, evidence
from mdiff.errors import MdiffError
from mdiff.readers import read
from mdiff.readers.lineage import SUFFIX, find_beside
from mdiff.results.diff import Impact, Status
from tests import FIXTURES

TEXT = (FIXTURES / "resnet/lineage.json").read_text()


@cache
def fixture(name):
    return read(FIXTURES / name)


def nodes(model):
    return [node for graph in model.graphs.values() for node in graph.walk()]


def ops(side):
    return [node.op for node in side]


@pytest.fixture
def edited(tmp_path):
    def edited(edit):
        edit(report := json.loads(TEXT))
        (tmp_path / "report.json").write_text(json.dumps(report))
        return read(tmp_path / "report.json")

    return edited


def test_a_name_that_survived_does_not_hide_a_decomposition():
    comparison = browse_report(fixture("vit/lineage.json"))
    norms = [row for row in comparison.rows if ops(row.a) == ["LayerNormalization"]]
    assert [(row.status, "decomposed" in row.changes[0].text) for row in norms] == [(Status.REWRITTEN, True)] * 9
    assert {row.status for row in comparison.rows if ops(row.a) == ["MatMul"]} == {Status.SAME}
    unexplained = len(nodes(fixture("vit/float32.tflite"))) - sum(len(row.b) for row in comparison.rows)
    assert f"at least {unexplained} operators" in comparison.notes[-1]
    assert comparison.unchecked


def test_a_fusion_is_one_row_with_its_chain_and_a_missing_tensor_is_unknown():
    fused, lost, *_ = browse_report(fixture("resnet/lineage.json")).rows
    assert (ops(fused.a), ops(fused.b), fused.status) == (["Conv", "Relu"], ["CONV_2D"], Status.REWRITTEN)
    assert [word in " ".join(fused.chain) for word in ("replaced by", "renamed to", "RELU was fused")] == [True] * 3
    assert (ops(lost.a), lost.b, lost.impact) == (["MaxPool"], [], Impact.UNKNOWN)


@pytest.mark.parametrize("report", ["vit", "resnet"])
@pytest.mark.parametrize(
    "name", ["vit/source.onnx", "vit/float32.tflite", "resnet/source.onnx", "resnet/float32.tflite"]
)
def test_against_a_model_every_node_is_in_one_row_and_only_its_own_report_is_trusted(name, report):
    comparison = against_report(fixture(name), fixture(f"{report}/lineage.json"))
    assert Counter(node for row in comparison.rows for node in row.a) == Counter(nodes(fixture(name)))
    assert set(Counter(node for row in comparison.rows for node in row.b).values()) == {1}
    is_its_own = name.startswith(report)
    assert any(row.a and row.b for row in comparison.rows) == is_its_own
    assert ("another model" in comparison.unchecked[0]) != is_its_own


def test_nodes_that_the_simplifier_fused_join_their_row():
    rows = against_report(fixture("vit/source.onnx"), fixture("vit/lineage.json")).rows
    assert [ops(row.a) for row in rows if ops(row.b) == ["GELU"]] == [["Div", "Erf", "Add", "Mul", "Mul"]] * 4


def test_a_node_that_no_record_names_is_not_called_harmless(edited):
    rows = against_report(fixture("resnet/source.onnx"), edited(lambda report: report["records"].pop(-3))).rows
    assert [row.impact for row in rows if "GlobalAveragePool" in ops(row.a)] == [Impact.UNKNOWN]


def test_evidence_pairs_a_fused_operator_with_the_last_of_its_sources():
    source, target = fixture("resnet/source.onnx"), fixture("resnet/float32.tflite")
    found = evidence(fixture("resnet/lineage.json").lineage, source, target)
    conv, relu = (node.outputs[0] for node in nodes(source)[:2])
    assert found.pairs[relu] == next(node.outputs[0] for node in nodes(target) if node.op == "CONV_2D")
    assert conv not in found.pairs
    assert "RELU was fused into CONV_2D" in found.chains[conv]


@pytest.mark.parametrize(("source", "target"), [("vit", "resnet"), ("resnet", "unet")])
def test_evidence_for_another_model_is_not_used(source, target):
    models = fixture(f"{source}/source.onnx"), fixture(f"{target}/float32.tflite")
    pairs, chains, (note,) = evidence(fixture("resnet/lineage.json").lineage, *models)
    assert (pairs, chains, "another model" in note) == ({}, {}, True)


def test_the_converters_spelling_is_undone():
    key = fixture("resnet/lineage.json").lineage.key
    assert key("wa/net/onnx____Add_1") == key("/net/onnx::Add_1") != key("/net/onnx::Add_2")


def test_two_reports_differ_by_what_nodes_became_and_not_by_numbering(edited):
    def renumber(report):
        for record in report["records"]:
            record["identifier"] += 5

    base = fixture("resnet/lineage.json")
    assert not between_reports(base, base).differs
    assert not between_reports(base, edited(renumber)).differs
    rows = between_reports(base, edited(lambda report: report["records"][-1].update(producer_op_type="ADD"))).rows
    assert [change.text for row in rows for change in row.changes] == [
        "converted op is FULLY_CONNECTED in A and ADD in B"
    ]


def test_an_unknown_event_is_kept(edited):
    def add(report):
        report["lineage_events"].append({"kind": "tile", "of": report["records"][0]["onnx_output_name"], "by": 2})

    report = edited(add)
    comparison = browse_report(report)
    assert any(sentence.startswith("tile: of ") for sentence in comparison.rows[0].chain)
    assert "1 tile" in comparison.notes[0]
    assert between_reports(fixture("resnet/lineage.json"), report).differs


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("utf-8-sig"),
        f"$ cat {{x}}.json\n\n{TEXT}".encode(),
        f"```json\n{TEXT}\n```\n".encode(),
    ],
    ids=["utf16", "bom", "log", "fence"],
)
def test_every_way_of_saving_gives_the_same(tmp_path, data):
    (tmp_path / "report.txt").write_bytes(data)
    assert read(tmp_path / "report.txt").lineage == fixture("resnet/lineage.json").lineage


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT[:5000], "cut short"),
        ('{"lineage_events": []}', "no `records`"),
        ('{"lineage_events": [], "records": [3]}', "not a list of objects"),
        (TEXT.replace('"identifier": 1,', '"identifier": "one",'), "`identifier`"),
        ('{"lineage_events": ' + "[" * 100_000, "not valid JSON"),
    ],
    ids=["cut", "no records", "not objects", "wrong type", "deep"],
)
def test_a_bad_report_gets_one_line(tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(MdiffError, match=f"^.*bad.json: .*{cause}.*$"):
        read(tmp_path / "bad.json")


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        ([f"net{SUFFIX}", f"net_large{SUFFIX}", f"net_l{SUFFIX}"], f"net_large{SUFFIX}"),
        (["renamed.json"], "renamed.json"),
        (["one.json", "two.json"], None),
        ([], None),
    ],
)
def test_a_report_is_found_beside_its_model(tmp_path, present, expected):
    (tmp_path / "config.json").write_text("{}")
    for name in present:
        (tmp_path / name).write_text(TEXT)
    assert find_beside(tmp_path / "net_large_float32.tflite") == (expected and tmp_path / expected)
