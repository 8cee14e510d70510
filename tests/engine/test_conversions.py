"""What real converters made of real architectures."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from mdiff.diffing.compare import compare_in_stages
from mdiff.results.diff import Impact, Status
from tests.engine.models import FIXTURES, alarms, diff, load, model, ops, sentence, the_alarm, weight

FAITHFUL = [
    *(f"vit/{name}" for name in ("fp16.mlpackage", "float32.tflite", "ort.onnx", "qdq.onnx", "anonymous.onnx")),
    *(f"resnet/{name}" for name in ("unfolded.onnx", "float32.tflite", "int8.mlpackage", "neuralnetwork.mlmodel")),
    *(f"unet/{name}" for name in ("fp16.mlpackage", "float32.tflite", "neuralnetwork.mlmodel")),
]


def against_source(name, **options):
    return diff(f"{name.partition('/')[0]}/source.onnx", name, **options)


@pytest.mark.parametrize("name", FAITHFUL)
def test_a_faithful_conversion_raises_no_alarm(name):
    assert against_source(name).impact < Impact.UNKNOWN
    assert against_source(name, weights=False).impact < Impact.UNKNOWN
    assert not diff(name, name).differs


@pytest.mark.parametrize("name", ["fp16.mlpackage", "float32.tflite", "ort.onnx"])
def test_alignment_needs_neither_names_nor_weights(name):
    def partners(source):
        rows = diff(source, f"vit/{name}").rows
        return {(row.b[-1].outputs[0], row.a[-1].op) for row in rows if row.a and row.b and "MatMul" in row.kinds}

    assert partners("vit/anonymous.onnx") == partners("vit/source.onnx")
    assert alarms(diff("vit/anonymous.onnx", f"vit/{name}")) == []


def test_matmul_and_add_against_linear_is_one_row():
    [row] = [row for row in against_source("vit/fp16.mlpackage").rows if row.layer.endswith("layers.2/mlp/fc1")]
    assert (row.status, row.impact, row.matched_by) == (Status.REWRITTEN, Impact.PRECISION, "weights")
    assert ops(row) == (["MatMul", "Add"], ["linear"])


@pytest.mark.parametrize(
    ("name", "layer", "text"),
    [
        ("vit/fault-activation.mlpackage", "layers.2/mlp/activation_fn", "mode is exact in A and tanh in B"),
        ("vit/fault-epsilon.tflite", "layers.2/layernorm_before", "epsilon is 1e-12 in A and 0.01 in B"),
        ("unet/fault-resize.tflite", "grow.1", "coordinates is half_pixel in A and align_corners in B"),
    ],
)
def test_a_planted_fault_is_pinpointed(name, layer, text):
    result = against_source(name)
    assert the_alarm(result).layer.endswith(layer)
    assert sentence(result) == text


def test_a_missing_block_is_found_although_the_names_have_shifted():
    found = alarms(against_source("vit/fault-block.mlpackage"))
    assert {row.status for row in found} == {Status.REMOVED}
    assert all("layers.1" in row.layer for row in found)


def test_retrained_weights_change_no_pairing():
    retrained = onnx.load(FIXTURES / "vit/source.onnx")
    for seed, tensor in enumerate(retrained.graph.initializer):
        tensor.CopyFrom(numpy_helper.from_array(weight(*tensor.dims, seed=seed), tensor.name))
    rows = diff("vit/source.onnx", retrained).rows
    assert all([node.name for node in row.a] == [node.name for node in row.b] for row in rows)
    assert all(row.weights for row in rows if row.status != Status.SAME)


def test_a_lineage_report_is_evidence():
    rows = against_source("resnet/float32.tflite", lineage=load("resnet/lineage.json").lineage).rows
    convs = [row for row in rows if "Conv" in row.kinds]
    assert {row.matched_by for row in convs} == {"lineage"}
    assert all(row.chain for row in convs)


def test_a_rewrite_stamp_is_evidence():
    stamped = model("r = Relu(x); y = Tanh(r)")
    stamped.graph.node[1].metadata_props.add(key="pkg.onnxscript.rewriter.rule_name", value="Squash")
    assert [row.matched_by for row in diff(stamped, stamped).rows] == ["structure", "stamp"]


def test_the_quick_stage_comes_before_the_weights():
    a, b = (load(model("y = MatMul(x, w)", w=weight(8, 8, seed=seed))) for seed in (0, 1))
    stages = [(stage.weights_pending, stage.impact) for stage in compare_in_stages(a, b)]
    assert stages == [(True, Impact.NONE), (False, Impact.BEHAVIOR)]


def test_links_undo_the_layout():
    [found] = against_source("unet/float32.tflite").correspondence()
    [link] = found.inputs
    x = weight(*found.shapes[0][link.a])
    assert np.array_equal(link.to_b(x), x.transpose(0, 2, 3, 1))
    assert np.array_equal(link.to_a(link.to_b(x)), x)
