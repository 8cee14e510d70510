"""Everything that an ONNX file stores is compared, listed as not compared, or known to have no effect."""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, checker, helper, numpy_helper, shape_inference

import mdiff
from mdiff.results.diff import Impact
from tests.fields import assert_accounted_for, protobuf_changes
from tests.onnx.models import floats, graph_of, model_of, single

node = helper.make_node
SIDE_FILE = np.arange(3.0).tobytes()

WITHOUT_EFFECT = {
    pattern: reason
    for reason, patterns in {
        "for people and tools": "*doc_string *denotation *.metadata_props *.quantization_annotation",
        "shown as provenance": "producer_* domain model_version ir_version",
        "a name that nothing refers to": "graph.name *node.name graph.node.attribute.*.name *.indices.name",
        "where to run, not what": "configuration *.device_configurations",
        "a declared type; the computed one is compared": "*value_info* *.g.output.type graph.output.*.dim.*",
        "a declared shape inside a container": "*.elem_type.*.dim.* *.value_type.*.dim.* *.tp.*.dim.*",
        "another version in which the ops mean the same, or a domain that no node uses": "*opset_import.*",
        "read only for a call of a function": "*node.overload graph.node.attribute.ref_attr_name",
        "the caller's attribute replaces it": "functions.node.attribute.f",
        "read only if the tensor is external": "*.external_data",
        "no runtime reads it": "*.segment",
    }.items()
    for pattern in patterns.split()
}


def widely_used_schema():
    x, index = floats(2, 3).astype(float), np.array([1])
    sparse = helper.make_sparse_tensor(numpy_helper.from_array(x[0, :1], "sparse"), numpy_helper.from_array(index), [3])
    branches = {
        f"{name}_branch": graph_of([node(op, ["d"], [name])], outputs=[name])
        for name, op in (("then", "Abs"), ("else", "Neg"))
    }
    settings = {"f": 0.5, "i": 2, "s": "a", "fs": [0.5], "is": [2], "ss": ["a"], "sparse": sparse, "sparses": [sparse]}
    settings |= {"t": numpy_helper.from_array(x), "ts": [numpy_helper.from_array(x)]}
    settings |= {"type": helper.make_tensor_type_proto(TensorProto.DOUBLE, [2])}
    nodes = [
        node("Sum", ["x", "raw", "listed", "external", "sparse"], ["a"]),
        node("Gate", ["a"], ["d"], domain="local", slope=0.5),
        node("If", ["flag"], ["y"], **branches),
        node("Custom", ["x", "items", "table"], ["z"], domain="acme", **settings),
    ]
    gate = node("HardSigmoid", ["p"], ["q"])
    gate.attribute.add(name="beta", ref_attr_name="shift", type=AttributeProto.FLOAT)
    gate.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    function = helper.make_function("local", "Gate", ["p"], ["q"], [gate], [helper.make_opsetid("", 17)], ["slope"])
    function.attribute_proto.append(helper.make_attribute("shift", 0.25))
    inputs = {
        "x": x,
        "flag": np.array(True),
    }
    model = model_of(nodes, inputs, {"raw": x[0]}, "yz", functions=[function])
    model.opset_import.add(domain="acme", version=2)
    model.metadata_props.add(key="labels", value="cat")
    graph = model.graph
    graph.input.append(helper.make_tensor_sequence_value_info("items", TensorProto.DOUBLE, [2]))
    graph.input.add(name="table", type=helper.make_map_type_proto(TensorProto.INT64, graph.input[0].type))
    for output in graph.output:
        output.type.CopyFrom(graph.input[0].type)
    graph.value_info.add(name="a", type=graph.input[0].type)
    graph.sparse_initializer.append(sparse)
    graph.initializer.append(helper.make_tensor("listed", TensorProto.DOUBLE, [3], [1, 2, 3]))
    external = graph.initializer.add(
        name="external", data_type=TensorProto.DOUBLE, dims=[3], data_location=TensorProto.EXTERNAL
    )
    external.external_data.add(key="location", value="weights")
    return model


def save(model, folder, **files):
    folder.mkdir(exist_ok=True)
    for name, data in {"weights": SIDE_FILE, "model.onnx": model.SerializeToString(), **files}.items():
        (folder / name).write_bytes(data)
    return folder / "model.onnx"


def test_each_field_is_accounted_for(tmp_path):
    def valid_changes(model):
        """ONNX forbids, for one, a second encoding of a tensor beside the one that is read."""
        checker.check_model(save(model, tmp_path))
        for path, changed in protobuf_changes(model):
            try:
                checker.check_model(save(changed, tmp_path))
            except (checker.ValidationError, shape_inference.InferenceError):
                continue
            yield path, changed

    assert_accounted_for(widely_used_schema(), valid_changes, save, tmp_path, WITHOUT_EFFECT)


def compared(tmp_path, a, b, a_files=(), b_files=()):
    return mdiff.diff(save(a, tmp_path / "a", **dict(a_files)), save(b, tmp_path / "b", **dict(b_files)))


def test_a_custom_domains_version_is_part_of_its_ops(tmp_path):
    a, b = (single("Custom", floats(3), domain="acme")[0] for _ in "ab")
    a.opset_import.add(domain="acme", version=1)
    b.opset_import.add(domain="acme", version=2)
    assert "domain version is 1 in A and 2 in B" in str(compared(tmp_path, a, b))


@pytest.mark.parametrize(
    ("op", "domain", "name", "default", "other"),
    [
        ("CumProd", "", "reverse", 0, 1),
        ("Binarizer", "ai.onnx.ml", "threshold", 0.0, 0.5),
        ("CDist", "com.microsoft", "metric", "sqeuclidean", "euclidean"),
        ("MatMulNBits", "com.microsoft", "bits", 4, 8),
    ],
)
def test_an_untranslated_op_equals_itself_with_a_default_spelled_out(op, domain, name, default, other, tmp_path):
    x = floats(2, 3)
    bare, spelled, changed = (
        single(op, x, x, domain=domain, version=26, **attrs)[0] for attrs in ({}, {name: default}, {name: other})
    )
    assert compared(tmp_path, bare, spelled).passes()
    assert compared(tmp_path, bare, changed).impact == Impact.BEHAVIOR


def test_an_input_with_a_default_differs_from_a_constant(tmp_path):
    inputs, constants = {"x": floats(3)}, {"gain": floats(3)}
    a, b = (model_of([node("Mul", ["x", "gain"], ["y"])], inputs | more, constants) for more in (constants, {}))
    result = compared(tmp_path, a, b)
    assert [(change.a, change.b, change.hazard) for change in result.interface] == [("gain", None, None)]
    assert result.passes("layout")


def test_an_attribute_whose_values_are_missing_is_not_compared(tmp_path):
    value = TensorProto(data_type=TensorProto.FLOAT, dims=[1], data_location=TensorProto.EXTERNAL)
    value.external_data.add(key="location", value="lost")
    model, _ = single("ConstantOfShape", np.array([2]), value=value)
    assert "lost is missing" in compared(tmp_path, model, model).unchecked[0]


def test_a_compiled_program_is_compared_wherever_it_is_kept(tmp_path):
    def context(**attrs):
        return single("EPContext", np.zeros(3, "f"), domain="com.microsoft", source="QNN", **attrs)[0]

    program = bytes(range(256)) * 40
    beside, files = context(embed_mode=0, ep_cache_context="npu"), {"npu": program}
    assert "npu is missing" in compared(tmp_path, beside, beside, files).unchecked[0]
    assert compared(tmp_path, beside, context(ep_cache_context=program, notes="again"), files).passes()
    for other in (program[:-1] + b"\xfe", program + b"\0"):
        assert compared(tmp_path, beside, beside, files, {"npu": other}).impact >= Impact.UNKNOWN
