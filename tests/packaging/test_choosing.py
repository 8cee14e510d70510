"""Functions of a file, and branches of a merged model."""

import onnx
import pytest

from tests.cli.conftest import load_export
from tests.engine.models import model, weight
from tests.packaging.models import save

GATE = "--fail-on", "unknown"


def functions(path, **functions):
    """MIL text in which each function adds its own number to an input of its own length."""
    texts = (
        f"func {name}<ios18>(tensor<fp32, [{length}, 8]> x) {{\n"
        f'tensor<fp32, [{length}, 8]> y = add(x = x, y = fp32({number}))[name = string("y")];\n}} -> (y);\n'
        for name, (length, number) in functions.items()
    )
    path.write_text(f"program(1.3)\n{{\n{''.join(texts)}}}\n")
    return path.name


@pytest.fixture
def several(folder):
    save(model("y = Add(x, c)", x="float[1, 8] x", y="float[1, 8] y", c=2.0), "one.onnx")
    return functions(folder / "several.mil", prefill=(4, 2.0), adapted=(1, 3.0), decode=(1, 2.0))


def test_the_function_that_fits_is_compared_and_the_others_are_listed(mdiff, several):
    for models in (("one.onnx", several), (several, "one.onnx")):
        status, out, _ = mdiff(*models, *GATE, "--run")
        assert status == 3
        assert "decode was compared" in out and "function prefill" in out and "function adapted" in out


def test_a_function_is_picked_by_name(mdiff, several):
    assert mdiff("one.onnx", f"{several}::decode", *GATE).status == 0
    assert mdiff(f"{several}::decode", f"ios={several}::adapted", *GATE).status == 1
    assert mdiff(f"{several}::adapted", several, *GATE).status == 0
    assert mdiff(f"{several}::prefill").out.count("add") == 1


def test_two_functions_of_one_file_are_two_targets(mdiff, several):
    export = load_export(mdiff("one.onnx", f"{several}::decode", f"{several}::adapted", "--json", "-").out)
    assert [each["summary"]["impact"] for each in export["comparisons"]] == ["none", "behavior"]
    assert export["models"][2]["path"] == f"{several}::adapted"


def test_a_function_that_a_later_version_lacks_is_a_difference(mdiff, several, folder):
    status, out, _ = mdiff(several, functions(folder / "fewer.mil", decode=(1, 2.0)), *GATE)
    assert status == 1
    assert "the function prefill is only in A" in out


def test_an_unknown_name_lists_the_known(mdiff, several):
    status, _, err = mdiff("one.onnx", f"{several}::encode")
    assert status == 2
    assert "'encode'; there are adapted, decode, prefill" in err


def test_a_file_may_be_named_with_two_colons(mdiff, folder):
    (folder / "a.onnx::b").write_bytes((folder / "fault.onnx").read_bytes())
    assert mdiff("a.onnx", "a.onnx::b").status == 1


FIRST, NEXT = "y = MatMul(x, w)", "k = Add(x, past); y = MatMul(k, w)"


def merged(first=FIRST):
    proto = model("y = Identity(x)", x="float[2, 8] x, float[2, 8] past, bool[1] cached", w=weight(8, 8))
    branches = {name: model(body).graph for name, body in (("then_branch", NEXT), ("else_branch", first))}
    for branch in branches.values():
        branch.ClearField("input")
    proto.graph.node[0].CopyFrom(onnx.helper.make_node("If", ["cached"], ["y"], **branches))
    return save(proto, "merged.onnx")


@pytest.mark.parametrize(
    ("body", "x", "name"),
    [(FIRST, "float[2, 8] x", "else_branch"), (NEXT, "float[2, 8] x, float[2, 8] past", "then_branch")],
)
def test_the_branch_that_fits_is_compared(mdiff, body, x, name):
    a = save(model(body, x=x, w=weight(8, 8)), "one.onnx")
    status, out, _ = mdiff(a, merged(), *GATE, "--run")
    assert status == 3
    assert f"merged.onnx::{name}" in out
    assert mdiff(a, f"merged.onnx::{name}", "--run").status == 0
    assert mdiff(merged(), a, *GATE).status == 1  # a branch was lost


def test_a_fault_in_the_branch_is_found(mdiff):
    a = save(model(FIRST, w=weight(8, 8)), "one.onnx")
    assert mdiff(a, merged("p = MatMul(x, w); y = Relu(p)"), *GATE).status == 1


def test_a_model_that_ignores_the_flag_is_not_a_branch(mdiff):
    a = save(model(FIRST, x="float[2, 8] x, float[2, 8] past, bool[1] cached", w=weight(8, 8)), "one.onnx")
    assert mdiff(a, merged(), *GATE).status == 1
