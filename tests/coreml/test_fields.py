"""Each field of a Core ML model, and of the files beside it, is compared, refused or known to have no effect."""

import json
import shutil

import numpy as np
import pytest
from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder

import mdiff
from mdiff.results.diff import Impact
from tests.coreml.support import SPECIFICATION, WEIGHTS, convert, ct, floats, mb, program, run, saved, text_model, types
from tests.fields import assert_accounted_for, object_changes, protobuf_changes

REFUSED = "Core ML refuses to load such a model"
ANY_MODEL = {
    "specificationVersion": "the oldest Core ML that can load it; shown",
    "*.shortDescription": "a comment",
    "*isUpdatable": "training on the device, which no prediction depends on",
    "description.trainingInput": "the same",
    "description.predicted*Name": "only a classifier's",
    "description.defaultFunctionName": "only where there are several",
    "description.functions": REFUSED,
    "description.*.type.dictionaryType": REFUSED,
    "description.*.type.sequenceType": REFUSED,
    "description.*.type.stateType": REFUSED,
    "description.*.enumeratedShapes": "flexibility that lists no shape",
    "description.*.shapeRange": "the same",
    "description.[os]*.isOptional": "only an input's",
    "description.*DefaultValue": "only an optional input's",
}
PROGRAM = {
    "description.*put.name": REFUSED,
    "description.output.*.dataType": "an invalid one",
    "description.state.*": "it must repeat the function's",
    "description.*.shape": "the same",
    "description.*.type.[dis]*Type": REFUSED,
    "mlProgram.version": "of the container, where there is one version",
    "*.docString": "a comment",
    "*.tensorType.attributes": "no attribute of a type is defined",
    "*.block_specializations.attributes": "nor of a block",
    "*.blocks.attributes": "the same",
    "*.block_specializations.inputs": "a function's block takes the function's",
    "*.operations.inputs": "an argument without a value",
    "*.operations.outputs.type.*": "the type of an op's result follows from its operands",
    "*.operations.attributes.*": "an op's name, or a constant in another type that holds the same values",
    "*.arguments.value.type.tensorType.dataType": "the same",
    "*.inputs.type.*tensorType.rank": REFUSED,
}
NETWORK = {
    "description.state": "only a program's",
    "*.layers.name": "a name",
    "*.layers.*putTensor": "the type of a blob follows from the layers",
    "*.updateParams": "training on the device",
    "*.imageInputShapeMapping": "no input is an image",
    "*.preprocessing": "the same",
    "*Branch.arrayInputShapeMapping": "only the outermost network has inputs",
    "*.ifBranch.layers.add": "the same sum, by an older layer",
    "*.elseBranch.layers.multiply": "the same product",
    "*.convolution.outputShape": "only a transposed convolution's",
    **dict.fromkeys(("*.float16Value", "*awValue"), "Core ML refuses weights that are stored twice"),
    "*.quantization": "of weights that are real numbers",
}


def package(folder):
    specs = [mb.TensorSpec((2, 4)), mb.StateTensorSpec((2, 4), types.fp16)]

    @mb.program(specs, opset_version=ct.target.iOS18)
    def source(x, cache):
        indices = (np.arange(16).reshape(4, 4) % 4).astype(types.np_uint2_dtype)
        y = mb.linear(x=x, weight=mb.constexpr_lut_to_dense(indices=indices, lut=floats(1, 1, 4, 1)))
        y = mb.cond(
            pred=mb.less(x=mb.reduce_sum(x=y), y=0.0), _true_fn=lambda: mb.tanh(x=y), _false_fn=lambda: mb.sin(x=y)
        )
        total = mb.add(x=mb.cast(x=y, dtype="fp16"), y=mb.read_state(input=cache))
        return mb.coreml_update_state(state=cache, value=total)

    return convert(source, folder)


def test_every_field_of_a_program(tmp_path):
    original = package(tmp_path)
    spec = ct.proto.Model_pb2.Model.FromString((original / SPECIFICATION).read_bytes())

    spec.mlProgram.attributes.clear()  # the tools that made it, which are only shown
    spec.description.metadata.userDefined.clear()  # the keys of coremltools are never a difference

    def save(spec, folder):
        path = shutil.copytree(original, folder / original.name)
        (path / SPECIFICATION).write_bytes(spec.SerializeToString())
        return path

    assert_accounted_for(spec, protobuf_changes, save, tmp_path, ANY_MODEL | PROGRAM)


def network():
    inputs = [("x", datatypes.Array(1, 2, 4, 4)), ("flag", datatypes.Array(1))]
    builder = NeuralNetworkBuilder(inputs, [("y", datatypes.Array(1, 3, 1, 1))], disable_rank5_shape_mapping=True)
    builder.add_convolution(
        "conv", 1, 2, 2, 2, 1, 1, "same", 2, floats(2, 2, 1, 2), floats(2), True, input_name="x", output_name="a"
    )
    builder.add_load_constant_nd("constant", "k", floats(4), (4,))
    branch = builder.add_branch("branch", "flag").branch
    for body, kind in ((branch.ifBranch, "add"), (branch.elseBranch, "multiply")):
        getattr(NeuralNetworkBuilder(nn_spec=body), f"add_{kind}_broadcastable")(kind, ["a", "k"], "b")
    builder.add_pooling("pool", 4, 4, 1, 1, "AVERAGE", "VALID", "b", "c", padding_top=1, padding_left=1)
    quantised = {"quantization_type": "linear", "nbits": 8, "quant_scale": [0.5], "quant_bias": [-1.0]}
    builder.add_inner_product("dense", bytes(range(24)), None, 8, 3, False, "c", "y", **quantised)
    return builder.spec


def once_each(spec):
    """Every layer has the same fields, among them one for each other kind of layer."""
    seen = set()
    for path, changed in protobuf_changes(spec):
        if path not in seen:
            yield path, changed
        seen.add(path)


def test_every_field_of_a_network(tmp_path):
    assert_accounted_for(network(), once_each, saved, tmp_path, ANY_MODEL | NETWORK)


def test_every_byte_of_the_weights_file(tmp_path):
    original = convert(program(lambda x: mb.add(x=x, y=floats(12)), [floats(1)]), tmp_path)
    parts = {"header": 64, "marker": 4, "type": 4, "length": 8, "start": 8, "reserved": 40, "values": 48}

    def changes(data):
        for at, part in zip(range(len(data)), np.repeat(list(parts), list(parts.values())), strict=True):
            yield str(part), data[:at] + bytes([data[at] ^ 64]) + data[at + 1 :]

    def save(data, folder):
        path = shutil.copytree(original, folder / original.name)
        (path / WEIGHTS).write_bytes(data)
        return path

    unread = {"header": "a count of records and a version", "reserved": "padding"}
    assert_accounted_for((original / WEIGHTS).read_bytes(), changes, save, tmp_path, unread)


def test_every_field_of_the_manifest(tmp_path):
    original = convert(program(lambda x: mb.relu(x=x), [floats(1)]), tmp_path)
    manifest = json.loads((original / "Manifest.json").read_text())
    entries = {entry["name"]: entry for entry in manifest["itemInfoEntries"].values()}
    manifest |= {"itemInfoEntries": entries, "rootModelIdentifier": "model.mlmodel"}

    def save(manifest, folder):
        path = shutil.copytree(original, folder / original.name)
        (path / "Manifest.json").write_text(json.dumps(manifest))
        return path

    labels = dict.fromkeys(("fileFormatVersion", "*.author", "*.description", "*.name"), "the package's own labels")
    weights = {"*.weights.path": "the program names its files itself"}
    assert_accounted_for(manifest, object_changes, save, tmp_path, labels | weights)


def test_every_field_that_the_compiler_notes(tmp_path):
    image = {"name": "x", "colorspace": "RGB", "formattedType": "Image (Color 2 x 2)", "shortDescription": ""}
    noted = {"author": "a", "license": "b", "version": "c", "shortDescription": "d", "userDefinedMetadata": {"k": "v"}}
    noted |= {"inputSchema": [image], "generatedClassName": "model", "computePrecision": "Float32"}

    def save(noted, folder):
        (folder / "metadata.json").write_text(json.dumps([noted]))
        return text_model(folder, "tensor<fp32, [1, 3, 2, 2]> y = relu(x = x);", "tensor<fp32, [1, 3, 2, 2]> x")

    summaries = dict.fromkeys(("*.formattedType", "computePrecision"), "a summary of the program")
    comments = dict.fromkeys(("inputSchema.shortDescription", "generatedClassName"), "for Xcode")
    assert_accounted_for(noted, object_changes, save, tmp_path, summaries | comments)


@pytest.mark.parametrize("side", ["input", "output"])
def test_a_port_has_the_type_that_the_description_gives_it(side, tmp_path):
    original = convert(program(lambda x: mb.relu(x=x), [floats(3)]), tmp_path)
    spec = ct.proto.Model_pb2.Model.FromString((original / SPECIFICATION).read_bytes())
    array = getattr(spec.description, side)[0].type.multiArrayType
    array.dataType = array.FLOAT16
    assert mdiff.diff(original, saved(spec, tmp_path)).impact == Impact.PRECISION
    assert run(saved(spec, tmp_path), [0.1, -1, 2])[0].tolist() == [float(np.float16(0.1)), 0, 2]


def test_what_a_caller_leaves_out_is_compared(tmp_path):
    path = convert(program(lambda x: mb.relu(x=x), [floats(3)]), tmp_path)
    spec = ct.proto.Model_pb2.Model.FromString((path / SPECIFICATION).read_bytes())
    spec.mlProgram.functions["other"].CopyFrom(spec.mlProgram.functions["main"])
    spec.description.input[0].type.isOptional = True

    def variant(function, value):
        spec.description.defaultFunctionName = function
        spec.description.input[0].type.multiArrayType.floatDefaultValue = value
        (folder := tmp_path / f"{function}{value}").mkdir()
        return saved(spec, folder)

    a, b = variant("main", 0), variant("other", 2)
    assert [(change.text, change.impact) for change in mdiff.diff(a, b).interface] == [
        ("the default function is main in A and other in B", Impact.BEHAVIOR),
        ("input x defaults to 0 in A and defaults to 2 in B", Impact.BEHAVIOR),
    ]
    assert mdiff.diff(f"{a}::main", f"{variant('other', 0)}::main").passes()
