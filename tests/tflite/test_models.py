"""Whole models: real conversions, quantisation, control flow, signatures and storage."""

import numpy as np
import onnxruntime
import pytest
from flatbuffers import flexbuffers

import mdiff
from mdiff.diffing.compare import compare
from mdiff.errors import MdiffError
from mdiff.graph import Encoding, Stored
from mdiff.readers import read
from mdiff.results.diff import Impact
from tests import FIXTURES
from tests.tflite.models import Flatbuffer, Subgraph, assert_runs_as_litert, interpret, run_lowered, table

random = np.random.default_rng(1)


def codes(*shape, dtype="int8"):
    return random.integers(-127 if dtype == "int8" else 0, 127, shape).astype(dtype)


@pytest.mark.parametrize("name", ["resnet", "unet", "vit"])
def test_a_conversion_computes_what_its_source_does(name):
    feeds = dict(np.load(FIXTURES / name / "input.npz"))
    (expected,) = onnxruntime.InferenceSession(FIXTURES / name / "source.onnx").run(None, feeds)
    graph = read(FIXTURES / name / "float32.tflite").main
    (found,) = run_lowered(graph, [np.moveaxis(image, 1, -1) for image in feeds.values()])
    np.testing.assert_allclose(
        found if found.shape == expected.shape else np.moveaxis(found, -1, 1), expected, atol=1e-4
    )
    assert all(isinstance(tensor, Stored) for name, tensor in graph.constants.items() if name in graph.values)
    assert any(node.scope for node in graph.nodes)
    assert not any(node.scope.startswith("wa/") for node in graph.nodes)


def test_per_channel_quantised_convolution(tmp_path):
    model = Flatbuffer()
    main, scales = model.main, np.array([0.01, 0.02, 0.003, 0.005], np.float32)
    coded, result = (
        main.tensor((1, 5, 5, 2), "int8", scale=0.05, zero=3),
        main.output((1, 5, 5, 4), "int8", scale=0.1, zero=-9),
    )
    weight = main.constant(codes(1, 3, 3, 4), scale=scales, axis=3)
    bias = main.constant([500, -900, 0, 70], "int32", scale=scales * np.float32(0.05), axis=0)
    main.op("QUANTIZE", [main.input((1, 5, 5, 2))], [coded])
    options = {"strideH": 1, "strideW": 1, "depthMultiplier": 2, "fusedActivationFunction": 1}
    main.op("DEPTHWISE_CONV_2D", [coded, weight, bias], [result], "DepthwiseConv2D", **options)
    path = model.save(tmp_path)
    assert_runs_as_litert(path, [random.standard_normal((1, 5, 5, 2), np.float32)], tolerance=1)
    assert read(path).main.outputs[0].value.encoding == Encoding("int8", float(np.float32(0.1)), -9)


def test_hybrid_weights_are_dequantised(tmp_path):
    model = Flatbuffer()
    main = model.main
    inputs = [main.input((2, 16)), main.constant(codes(3, 16), scale=0.01), -1]
    main.op("FULLY_CONNECTED", inputs, [main.output((2, 3))], "FullyConnected", asymmetricQuantizeInputs=True)
    assert_runs_as_litert(model.save(tmp_path), [random.standard_normal((2, 16), np.float32)], tolerance=0.05)


@pytest.mark.parametrize(("weight", "impact"), [({"scale": 0.01}, Impact.PRECISION), ({"dtype": "float32"}, None)])
def test_a_kernel_option_is_compared_where_it_takes_effect(tmp_path, weight, impact):
    values = codes(3, 16)

    def made(asymmetric):
        main = Flatbuffer().main
        inputs = [main.input((2, 16)), main.constant(values, **weight), -1]
        main.op("FULLY_CONNECTED", inputs, [main.output((2, 3))], "FullyConnected", asymmetricQuantizeInputs=asymmetric)
        return read(main.model.save(tmp_path, f"{asymmetric}.tflite"))

    changes = [(change.field, change.impact) for row in compare(made(False), made(True)).rows for change in row.changes]
    assert changes == ([("asymmetric_quantize_inputs", impact)] if impact else [])


def test_calls_without_operands_or_results_pair_in_turn(tmp_path):
    main = Flatbuffer().main
    main.op("NEG", [main.input((1,))], [main.output((1,))])
    for _ in range(2):
        main.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=Subgraph(main.model).index)
    assert not compare(read(path := main.model.save(tmp_path)), read(path)).differs


def test_options_that_are_newer_than_the_schema_are_listed_as_unchecked(tmp_path):
    main = Flatbuffer().main
    operator = main.op("GELU", [main.input((2,))], [main.output((2,))], "Gelu")
    operator.builtinOptions = table("AddOptions", potScaleInt16=False)  # it has a second field
    unchecked = compare(read(path := main.model.save(tmp_path)), read(path)).unchecked
    assert unchecked == ["the options of GELU hold more than the installed LiteRT schema tells"]


def test_an_op_whose_deprecated_code_was_left_at_zero(tmp_path):
    """As ai-edge-quantizer inserts them."""
    main = Flatbuffer().main
    main.op("NEG", [main.input((2,))], [main.output((2,))])
    main.model.table.operatorCodes[0].deprecatedBuiltinCode = 0
    assert_runs_as_litert(main.model.save(tmp_path), [np.float32([1, 2])])


@pytest.mark.parametrize("shape", [(3, 8), (2, 3, 24)])
def test_hadamard_rotation(tmp_path, shape):
    main = Flatbuffer().main
    options = flexbuffers.Dumps({"hadamard_size": 8, "random_binary_vector": [1, -1] * 4})
    main.op("aeq.hadamard_rotation", [main.input(shape)], [main.output(shape)]).customOptions = list(options)
    assert_runs_as_litert(main.model.save(tmp_path), [random.standard_normal(shape, np.float32)])


def test_weights_in_a_file_beside_the_model(tmp_path):
    main = Flatbuffer().main
    main.model.table.externalBufferGroups = [table("ExternalBufferGroup", name="weights.bin")]
    main.model.table.externalBuffers = [table("ExternalBuffer", id=7, offset=4, length=8)]
    main.op("NEG", [main.tensor((2,), externalBuffer=7, name="w")], [main.output((2,))])
    path = main.model.save(tmp_path)
    assert read(path).main.constants["w"].absent == "weights.bin is missing"
    np.float32([1, 2, 3]).tofile(tmp_path / "weights.bin")
    assert read(path).main.constants["w"].array().tolist() == [2, 3]


def test_eight_bit_floats_keep_their_scale(tmp_path):
    main = Flatbuffer().main
    weight = main.tensor((2,), "float8_e4m3fn", scale=0.5, buffer=main.model.buffer(bytes([0x38, 0x40])))
    main.op("DEQUANTIZE", [weight], [main.output((2,))])
    assert run_lowered(read(main.model.save(tmp_path)).main, [])[0].tolist() == [0.5, 1]


def test_four_bit_weights_are_unpacked(tmp_path):
    model = Flatbuffer()
    weight = model.main.tensor((4,), "int4", scale=0.5, buffer=model.buffer(bytes([0xF1, 0x87])))
    model.main.op("DEQUANTIZE", [weight], [model.main.output((4,))])
    assert run_lowered(read(model.save(tmp_path)).main, [])[0].tolist() == [0.5, -0.5, 3.5, -4]


@pytest.mark.parametrize(
    ("blocks", "grid", "zero_points"),
    [
        ({"blockSize": 32}, (64, 2), False),
        ({"blockShape": [1, 32]}, (64, 2), True),
        ({"blockShape": [32, 1]}, (2, 64), False),
        ({"blockShape": [16, 32]}, (4, 2), True),
    ],
)
def test_blockwise_weights(tmp_path, blocks, grid, zero_points):
    main = Flatbuffer().main
    source, result = main.input((1, 64)), main.output((1, 64))
    scales = main.constant(random.uniform(0.1, 0.5, grid), "float16")
    zeros = main.constant(random.integers(-3, 3, grid), "int32") if zero_points else -1
    details = table("BlockwiseQuantization", scales=scales, zeroPoints=zeros, **blocks)
    scheme = table("QuantizationParameters", detailsType=2, details=details)
    weight = main.tensor((64, 64), "int4", buffer=main.model.buffer(random.bytes(2048)), quantization=scheme)
    main.op("FULLY_CONNECTED", [source, weight, -1], [result], "FullyConnected")
    # The kernel rounds its input to 8 bits.
    assert_runs_as_litert(main.model.save(tmp_path), [np.sign(random.standard_normal((1, 64), np.float32))], 0.2)


def block_sparse(folder, segments=(0, 2, 3), indices=(0, 2, 1), count=6):
    def level(size=0, segments=None, indices=None):
        if segments is None:
            return table("DimensionMetadata", denseSize=size)
        vectors = {"arraySegments": segments, "arrayIndices": indices}
        lists = {key: table("Int32Vector", values=values) for key, values in vectors.items()}
        return table("DimensionMetadata", format=1, arraySegmentsType=1, arrayIndicesType=1, **lists)

    model = Flatbuffer()
    levels = [level(2), level(0, list(segments), list(indices)), level(2)]
    sparsity = table("SparsityParameters", traversalOrder=[0, 1, 2], blockMap=[1], dimMetadata=levels)
    values = model.buffer(np.arange(1, count + 1, dtype=np.float32).tobytes())
    model.main.op("DENSIFY", [model.main.tensor((2, 6), buffer=values, sparsity=sparsity)], [model.main.output((2, 6))])
    return read(model.save(folder)).main


def test_block_sparse_weights(tmp_path):
    graph = block_sparse(tmp_path)
    assert run_lowered(graph, [])[0].tolist() == [[1, 2, 0, 0, 3, 4], [0, 0, 5, 6, 0, 0]]
    (weight,) = graph.constants.values()
    assert weight.cutter(0).cut(slice(1, 2)).array().tolist() == [[0, 0, 5, 6, 0, 0]]


@pytest.mark.parametrize(
    "fault",
    [{"segments": (0, 3)}, {"segments": (0, 3, 2)}, {"indices": (0, 3, 1)}, {"indices": (0, -1, 1)}, {"count": 1}],
)
def test_sparse_weights_that_do_not_fit_are_refused_when_read(fault, tmp_path):
    (weight,) = block_sparse(tmp_path, **fault).constants.values()
    with pytest.raises(MdiffError, match="corrupt"):
        weight.array()


def binary(model, op, operand, dtype="float32"):
    """A subgraph of one op on its input and a number."""
    body = Subgraph(model)
    body.op(op, [body.input((1,)), body.constant([operand], "float32")], [body.output((1,), dtype)])
    return body.index


@pytest.mark.parametrize("start", [1, 500])
def test_while_becomes_a_loop(tmp_path, start):
    model = Flatbuffer()
    bodies = {"condSubgraphIndex": binary(model, "LESS", 100, "bool"), "bodySubgraphIndex": binary(model, "MUL", 3)}
    model.main.op("WHILE", [model.main.input((1,))], [model.main.output((1,))], "While", **bodies)
    path = model.save(tmp_path)
    assert_runs_as_litert(path, [np.float32([start])])
    assert [node.op for node in read(path).main.walk()] == ["WHILE", "MUL", "LESS"]


@pytest.mark.parametrize("condition", [False, True])
def test_if_has_both_branches(tmp_path, condition):
    model = Flatbuffer()
    main = model.main
    bodies = {"thenSubgraphIndex": binary(model, "ADD", 1), "elseSubgraphIndex": binary(model, "MUL", 3)}
    main.op("IF", [main.input((1,), "bool"), main.input((1,))], [main.output((1,))], "If", **bodies)
    assert_runs_as_litert(model.save(tmp_path), [np.array([condition]), np.float32([5])])


def test_a_composite_means_its_decomposition(tmp_path):
    model = Flatbuffer()
    options = {"name": "my.triple", "decompositionSubgraphIndex": binary(model, "MUL", 3)}
    model.main.op(
        "STABLEHLO_COMPOSITE", [model.main.input((1,))], [model.main.output((1,))], "StableHLOComposite", **options
    )
    assert run_lowered(read(model.save(tmp_path)).main, [np.float32([2])])[0] == 6


def test_each_signature_is_a_graph_with_its_own_port_names(tmp_path):
    model = Flatbuffer()
    model.main.op("NEG", [model.main.input((1,))], [model.main.output((1,))])

    def signature(key, index, result):
        inputs, outputs = ([table("TensorMap", name=name, tensorIndex=at)] for name, at in (("x", 0), ("y", result)))
        return table("SignatureDef", signatureKey=key, subgraphIndex=index, inputs=inputs, outputs=outputs)

    model.table.signatureDefs = [signature("triple", binary(model, "MUL", 3), 2), signature("negate", 0, 1)]
    graphs = read(model.save(tmp_path)).graphs
    assert [(name, graph.nodes[0].op) for name, graph in graphs.items()] == [("negate", "NEG"), ("triple", "MUL")]
    assert [(port.name, port.tensor) for port in graphs["triple"].outputs] == [("y", "t1_2")]


def test_dynamic_sizes_and_repeated_names(tmp_path):
    model = Flatbuffer()
    main, fields = model.main, {"name": "same", "shapeSignature": [-1, 4]}
    main.op("NEG", [main.input((1, 4), **fields)], [main.output((1, 4), **fields)])
    graph = read(model.save(tmp_path)).main
    assert (graph.inputs[0].value.shape, graph.inputs[0].default_shape) == ((None, 4), (1, 4))
    assert run_lowered(graph, [np.ones((3, 4), np.float32)])[0].sum() == -12


def test_weights_after_the_flatbuffer(tmp_path):
    """As in a file past 2 GB."""
    model = Flatbuffer()
    model.table.buffers.append(table("Buffer", offset=4096, size=8))
    model.main.op("NEG", [model.main.tensor((2,), buffer=1, name="w")], [model.main.output((2,))])
    path = model.save(tmp_path)
    assert "past the end" in read(path).main.constants["w"].absent
    path.write_bytes(path.read_bytes().ljust(4096, b"\0") + np.float32([1, 2]).tobytes())
    assert read(path).main.constants["w"].array().tolist() == [1, 2]


def test_an_operators_result_replaces_values_stored_for_it(tmp_path):
    model = Flatbuffer()
    main = model.main
    sizes = main.constant([6, 1], "int32")
    main.op("SHAPE", [main.input((2, 3))], [sizes])
    main.op("RESHAPE", [main.input((6,)), sizes], [main.output((2, 3))])
    inputs = [np.zeros((2, 3), np.float32), np.zeros(6, np.float32)]
    assert run_lowered(read(model.save(tmp_path)).main, inputs)[0].shape == (2, 3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (flexbuffers.Dumps({"limit": 10, "mode": "fast", "at": [1, 2]}), {"limit": 10, "mode": "fast", "at": (1, 2)}),
        (flexbuffers.Dumps({"a": {"b": 1.5, "c": b"raw"}}), {"a.b": 1.5, "a.c": "raw"}),
        (b"plain", {"custom_options": "plain"}),
    ],
)
def test_a_custom_op_is_literal_with_its_options(tmp_path, options, expected):
    model = Flatbuffer()
    model.main.op("Detect", [model.main.input((1,))], [model.main.output((1,))]).customOptions = list(options)
    (op,) = read(model.save(tmp_path)).main.nodes[0].meaning
    assert (op.kind, op.attrs) == ("tflite.Detect", expected)


@pytest.mark.parametrize(("offset", "kind"), [(False, "Slice"), (True, "tflite.STRIDED_SLICE")])
def test_an_option_that_is_not_translated_is_not_dropped(tmp_path, offset, kind):
    model = Flatbuffer()
    main, one = model.main, model.main.constant([1], "int32")
    main.op("STRIDED_SLICE", [main.input((4,)), one, one, one], [main.output((1,))], "StridedSlice", offset=offset)
    assert read(model.save(tmp_path)).main.nodes[0].meaning[0].kind == kind


def compiled(folder, name, kind, program, offset=4096):
    """One op that runs a program on an NPU, kept where each compiler keeps it."""
    main = Flatbuffer().main
    operator = main.op(kind, [main.input((4,))], [main.output((4,))])
    if kind == "ethos-u":
        operator.inputs = [main.constant(list(program), "uint8"), main.tensor((64,), "uint8"), *operator.inputs]
    elif kind == "DISPATCH_OP":
        operator.customOptions = list(flexbuffers.Dumps({"bytecode_offset": offset, "bytecode_size": len(program)}))
    else:
        operator.customOptions = np.frombuffer(program, np.uint8)
    path = main.model.save(folder, name)
    path.write_bytes(path.read_bytes().ljust(offset, b"\0") + program * (kind == "DISPATCH_OP"))
    return path


@pytest.mark.parametrize("kind", ["ethos-u", "DISPATCH_OP", "edgetpu-custom-op"])
def test_programs_for_an_npu_are_compared(tmp_path, kind):
    program = bytes(range(256)) * 300
    original = compiled(tmp_path, "a", kind, program)
    assert mdiff.diff(original, compiled(tmp_path, "moved", kind, program, 8192)).passes()
    changed = compiled(tmp_path, "changed", kind, program[:999] + bytes([program[999] + 1]) + program[1000:])
    assert max(row.impact for row in compare(read(original), read(changed)).rows) >= Impact.UNKNOWN


@pytest.mark.parametrize("op", ["COMPLEX_ABS", "REAL", "IMAG"])
@pytest.mark.parametrize(("frame", "lengths"), [((1, 12), (1, 16)), ((1, 20), (1, 16)), ((3, 8), (4, 8))])
def test_a_spectrum(tmp_path, op, frame, lengths):
    main, bins = Flatbuffer().main, (lengths[0], lengths[1] // 2 + 1)
    operands = [main.input((2, *frame)), main.constant(lengths, "int32")]
    spectrum, flat = main.call("RFFT2D", operands, (2, *bins), dtype="complex64"), (2, bins[0] * bins[1])
    spectrum = main.call("RESHAPE", [spectrum, main.constant([2, -1], "int32")], flat, dtype="complex64")
    main.op(op, [spectrum], [main.output(flat)])
    assert_runs_as_litert(main.model.save(tmp_path), [random.standard_normal((2, *frame), np.float32)])


def test_a_signature_may_hand_out_any_tensor_and_one_twice(tmp_path):
    main = Flatbuffer().main
    inner = main.call("NEG", [main.input((1,))], (1,))
    main.op("ABS", [inner], [result := main.output((1,))])
    outputs = [table("TensorMap", name=name, tensorIndex=at) for name, at in zip("abc", (result, result, inner))]
    main.model.table.signatureDefs = [table("SignatureDef", signatureKey="f", outputs=outputs)]
    ports = read(main.model.save(tmp_path)).main.outputs
    assert [(port.name, port.tensor) for port in ports] == [("a", "t0_2"), ("b", "t0_2"), ("c", "t0_1")]


def test_metadata_is_kept_apart_from_provenance(tmp_path):
    model = Flatbuffer()
    model.main.op("NEG", [model.main.input((1,))], [model.main.output((1,))])
    entries = {"min_runtime_version": b"1.5.0\0\0", "labels": b"cat,dog", "blob": b"\xff\x00\x01"}
    model.table.metadata = [table("Metadata", name=key, buffer=model.buffer(data)) for key, data in entries.items()]
    found = read(model.save(tmp_path))
    assert found.provenance == {"min_runtime_version": "1.5.0"}
    assert found.metadata["labels"] == "cat,dog"
    assert found.metadata["blob"].startswith("3 bytes, SHA-256 ")


def detector(folder, name, anchor=0.5, **changes):
    """The last op of an SSD, as TensorFlow's object detection API writes it: without shapes for its results."""
    main = Flatbuffer().main
    options = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2, "use_regular_nms": False}
    options |= {"nms_score_threshold": 1e-8, "nms_iou_threshold": 0.6}
    options |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    scores = main.call("LOGISTIC", [main.input((1, 8, 3))], (1, 8, 3))
    anchors = main.constant(np.linspace(0.1, anchor, 32).reshape(8, 4), "float32")
    results = [main.output((), hasRank=False) for _ in range(4)]
    operator = main.op("TFLite_Detection_PostProcess", [main.input((1, 8, 4)), scores, anchors], results)
    operator.customOptions = list(flexbuffers.Dumps(options | changes))
    return main.model.save(folder, name)


@pytest.mark.parametrize(
    "change",
    [
        {"nms_iou_threshold": 0.5},
        {"nms_score_threshold": 0.3},
        {"max_detections": 2},
        {"h_scale": 1.0},
        {"anchor": 0.9},
    ],
)
def test_detection_post_processing_is_compared(tmp_path, change):
    a, b = detector(tmp_path, "a"), detector(tmp_path, "b", **change)
    inputs = [random.standard_normal(shape).astype(np.float32) for shape in ((1, 8, 3), (1, 8, 4))]
    assert interpret(a, inputs)[0].shape == (1, 3, 4)
    assert mdiff.diff(a, detector(tmp_path, "copy")).passes()
    assert mdiff.diff(a, b).impact == Impact.BEHAVIOR


def test_a_gather_with_more_batch_axes_than_axes_is_left_as_it_stands(tmp_path):
    main = Flatbuffer().main
    operands = [main.input((2, 3)), main.input((2, 1), "int32")]
    main.op("GATHER", operands, [main.output((2, 1))], "Gather", axis=1, batchDims=2**31 - 1)
    assert read(main.model.save(tmp_path)).main.nodes[0].meaning[0].kind == "tflite.GATHER"
