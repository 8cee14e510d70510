"""Programs that ExecuTorch exported, against what its runtime gave for them."""

import numpy as np
import pytest

import mdiff
from mdiff.graph import Stored
from mdiff.ops.runtime import run_graph
from mdiff.readers import read
from mdiff.readers.executorch.xnnpack.ops import TRANSLATIONS
from mdiff.results.diff import Impact
from tests.executorch.programs import FOLDER, load, save

RUN = [path.stem for path in sorted(FOLDER.glob("*.npz")) if "coreml" not in path.stem]
# Of the largest value. Integer kernels may round the other way, and quantising at run time is left out.
TOLERANCES = {"int8": 2e-2, "int4": 2e-2, "fp16": 2e-3}


def results(name):
    """Each state is given what it starts as."""
    graph, recorded = read(FOLDER / f"{name}.pte").main, dict(np.load(FOLDER / f"{name}.npz"))
    starts = {port.name: graph.constants.get(port.tensor) for port in graph.outputs}
    fed = {port.tensor: recorded.get(f"in{at}") for at, port in enumerate(graph.inputs)}
    for port in (port for port in graph.inputs if fed[port.tensor] is None):
        start = starts.get(f"{port.name} (initial)")
        fed[port.tensor] = start.array() if start else np.zeros(port.value.shape, port.value.dtype)
    return dict(zip((port.name for port in graph.outputs), run_graph(graph, fed))), recorded


@pytest.mark.parametrize("name", RUN)
def test_gives_the_runtimes_numbers(name):
    ours, recorded = results(name)
    tolerance = next((share for kind, share in TOLERANCES.items() if kind in name), 1e-6)
    expected = [key for key in recorded if key.startswith("out")]
    assert len(expected) == sum("output" in key for key in ours)
    for key in expected:
        got, wanted = ours[key.replace("out", "output")], recorded[key]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(got, wanted, atol=tolerance * abs(wanted).max())


def test_every_xnnpack_translation_was_run():
    run = {node.op for name in RUN for node in read(FOLDER / f"{name}.pte").main.nodes}
    not_exported = {"ApproxGelu", "DepthToSpace2d", "ELU", "StaticMean"}  # by the release that recorded them
    assert TRANSLATIONS.keys() - run == not_exported


@pytest.mark.parametrize("name", [path.stem for path in sorted(FOLDER.glob("block-*.pte"))])
def test_each_lowering_equals_its_source(name):
    result = mdiff.diff(
        FOLDER / "block.onnx",
        f"{FOLDER / name}.pte::forward",
        inputs={"x": np.load(FOLDER / "block-portable.npz")["in0"]},
    )
    assert result.passes("unknown")
    assert (result.impact == Impact.PRECISION) == any(kind in name for kind in ("int", "fp16", "coreml"))


@pytest.mark.parametrize("name", ["convolutions", "dynamic"])
def test_delegated_and_portable_programs_are_equal(name):
    assert mdiff.diff(FOLDER / f"{name}-portable.pte", FOLDER / f"{name}-xnnpack.pte").passes("precision")


def test_only_the_axes_that_can_vary_are_dynamic():
    (port,) = read(FOLDER / "dynamic-xnnpack.pte").main.inputs
    assert (port.value.shape, port.allowed) == ((None, 4), "0..9 × 4")


def test_the_channels_of_a_dynamic_image_are_not_free(tmp_path):
    program = load("convolutions-int8")
    for entry in program["methods"][0]["values"]:
        entry["value"]["dynamism"] = 1
    assert read(save(program, tmp_path)).main.inputs[0].value.shape == (1, 2, None, None)


@pytest.mark.parametrize(
    ("name", "total", "cache"), [("state", "total", "cache"), ("state-in-place", "state0", "state1")]
)
def test_a_buffer_is_one_more_input_and_output(name, total, cache):
    ours, recorded = results(name)
    assert list(ours) == ["output0", f"{total} (updated)", f"{cache} (updated)", f"{cache} (initial)"]
    np.testing.assert_array_equal(ours[f"{total} (updated)"], recorded["in0"])
    np.testing.assert_array_equal(ours[f"{cache} (updated)"], [np.ones(4), recorded["in0"][0], np.ones(4)])


def test_methods_are_graphs_and_plain_answers_are_metadata():
    model = read(FOLDER / "methods.pte")
    assert list(model.graphs) == ["forward", "encode"]
    assert model.metadata.items() >= {"get_max_seq_len": "128", "get_eos_ids": "1, 2"}.items()


def test_memory(tmp_path):
    """A plan that puts two live tensors at one address makes the first one hold the second's values."""
    program = load("pointwise-portable")
    (method,) = program["methods"]
    first, second = (method["values"][index]["value"] for index in method["inputs"])
    second["allocation"] = first["allocation"]
    assert mdiff.diff(FOLDER / "pointwise-portable.pte", save(program, tmp_path)).impact == Impact.BEHAVIOR


@pytest.mark.parametrize("name", ["block-portable", "block-xnnpack", "block-external", "block-coreml"])
def test_weights_stay_on_disk(name):
    weights = [tensor for tensor in read(FOLDER / f"{name}.pte").main.constants.values() if tensor.size >= 128]
    assert [type(tensor) for tensor in weights] == [Stored, Stored]


def test_a_view_sees_the_order_of_memory(tmp_path):
    program = load("state")
    view = next(it["value"] for it in program["methods"][0]["values"] if it["value"].get("sizes") == [2, 2])
    view["dim_order"] = [1, 0]
    assert mdiff.diff(FOLDER / "state.pte", save(program, tmp_path)).impact == Impact.BEHAVIOR


def test_what_an_unknown_kernel_writes_into_a_buffer_is_compared(tmp_path):
    """As `llama::update_cache` does, it returns something else, which nothing reads."""

    def with_update(name, position):
        program = load("state")
        (method,) = program["methods"]
        method["values"] += [{"value": {"type": "Int", "value": value}} for value in (position, 0)]
        method["operators"].append({"name": "custom::update", "overload": ""})
        args = [method["inputs"][0], 1, len(method["values"]) - 2, len(method["values"]) - 1]
        call = {"type": "KernelCall", "operator": len(method["operators"]) - 1, "args": args}
        method["chains"][0]["instructions"].append({"call": call})
        return save(program, tmp_path, name)

    assert mdiff.diff(with_update("a", 0), with_update("b", 1)).impact == Impact.BEHAVIOR


def test_another_answer_from_a_constant_method_is_behavior(tmp_path):
    program = load("methods")
    (method,) = (method for method in program["methods"] if method["name"] == "get_eos_ids")
    method["values"][method["outputs"][1]]["value"]["value"] = 3
    assert mdiff.diff(FOLDER / "methods.pte", save(program, tmp_path)).impact == Impact.BEHAVIOR
