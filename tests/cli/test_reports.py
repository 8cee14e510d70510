import os
import subprocess
import sys

import onnx
import pytest
from markdown_it import MarkdownIt
from onnx import helper

from mdiff import diff
from tests.cli.conftest import COMMAND
from tests.cli.models import FIXTURES, ROOT, blocks, save

VIT = FIXTURES / "vit"


def test_the_example_gives_the_verdict_then_its_one_cause_then_counts(mdiff):
    status, out, _ = mdiff(ROOT / "examples/clip.onnx", ROOT / "examples/clip.mlpackage")
    assert status == 1
    assert out.startswith("Results differ: 1 behavior")
    causes = out.split("\n\n")[1]
    assert causes.startswith("Causes")
    assert "layers.2/layer_norm1" in causes
    assert "epsilon" in causes
    assert "Harmless" in out
    assert out.count("\n") < 50


def test_a_repeated_finding_is_one_entry(mdiff):
    out = mdiff("a.onnx", save("b.onnx", epsilon=0.01, faulty=(0, 1, 2))).out
    assert "layers.*/norm  LayerNormalization ×3" in out
    assert out.count("epsilon") == 1


def test_retrained_weights_do_not_bury_a_changed_setting(mdiff):
    first = mdiff("a.onnx", save("b.onnx", seed=1, epsilon=0.01, faulty=(2,))).out.split("  ! ")[1]
    assert "epsilon" in first


def test_a_hazard_is_in_the_verdict(mdiff):
    verdict, rest = mdiff(save("keyed.onnx", metadata={"vocab": "512"}), "a.onnx").out.split("\n", 1)
    assert "1 hazard" in verdict
    assert "vocab" in rest


def test_added_transposes_are_counted(mdiff):
    model = blocks()
    model.graph.node[-1].output[0] = "before"
    there, back = (helper.make_node("Transpose", [x], [y]) for x, y in (("before", "turned"), ("turned", "y")))
    model.graph.node.extend([there, back])
    onnx.save(model, "b.onnx")
    assert "transposes: 0 in A and 2 in B (+2)" in mdiff("a.onnx", "b.onnx").out


def test_a_dropped_block_is_one_cause(mdiff):
    causes = mdiff(VIT / "source.onnx", VIT / "fault-block.mlpackage").out.split("\n\n")[1]
    assert causes.count("!") == 1
    assert "net/vit/layers.1  25 nodes (Add, MatMul, Mul and 4 more) removed" in causes


def test_a_filter_lists_harmless_rows_too(mdiff):
    out = mdiff("a.onnx", "fault.onnx", "--filter", "op:tanh").out
    assert "layers.*/act  Tanh ×3" in out
    assert "epsilon" not in out


def test_a_filter_that_hides_the_fault_does_not_call_the_models_equal(mdiff):
    assert mdiff("a.onnx", "fault.onnx", "--filter", "op:tanh").out.startswith("No difference among the filtered rows")
    assert mdiff("a.onnx", "a.onnx", "--filter", "status:same").out.startswith("No difference\n")


def test_the_weight_that_lost_most_to_its_storage_is_named(mdiff):
    models = FIXTURES / "resnet/source.onnx", FIXTURES / "resnet/int8.mlpackage"
    rows = diff(*models).rows
    errors = [(c.error.relative, row.layer) for row in rows for c in row.changes if c.error and c.b == "int8"]
    relative, layer = max(errors)
    expected = f"{len(errors)} weights: float32 in A and int8 in B\n      the largest relative error is {relative:.2g}"
    assert f"{expected}, at {layer}\n" in mdiff(*models).out


def test_markdown_keeps_a_shape_in_one_piece(mdiff):
    assert "`[1, 3, " in mdiff(FIXTURES / "resnet/source.onnx", FIXTURES / "resnet/float32.tflite", "--markdown").out


def test_one_model_is_listed_so_that_a_line_diff_finds_an_edit(mdiff):
    before, renamed, after = (mdiff(path) for path in ("a.onnx", save("b.onnx"), save("c.onnx", bump=1.0)))
    assert before.status == 0
    assert renamed == before
    (line,) = set(after.out.splitlines()) - set(before.out.splitlines())
    assert line.startswith("/layers.1/fc/MatMul_output_0 = MatMul")


def test_colour_only_on_a_terminal_or_on_request(mdiff, monkeypatch):
    def coloured(*options):
        return "\x1b[" in mdiff("a.onnx", "fault.onnx", "--print", *options).out

    monkeypatch.setenv("TERM", "xterm")
    assert not coloured()
    assert coloured("--color", "always")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert coloured()
    assert not coloured("--color", "never")
    monkeypatch.setenv("NO_COLOR", "1")
    assert not coloured()


@pytest.mark.parametrize("form", ["--print", "--markdown", "--summary"])
def test_control_characters_are_spelled_out(mdiff, form):
    name = "\x1b[2J\r\n\x9b\u202e层"
    save("a.onnx", scope=name)
    save("b.onnx", scope=name, epsilon=0.01, metadata={name: name})
    for arguments in ([f"{name}=a.onnx"], ["a.onnx", f"{name}=b.onnx"]):
        out = mdiff(*arguments, form).out
        assert "层" in out
        assert all(line.isprintable() for line in out.split("\n"))
    assert mdiff(name).err[:-1].isprintable()


@pytest.mark.parametrize("name", ["[x](y) <img src=x> *a* _b_ ~~c~~", "``` ` @team #1 www.example.com :tada: $x$ &lt;"])
def test_markdown_in_names_stays_text(mdiff, name):
    save("a.onnx", scope=name)
    save("b.onnx", scope=name, epsilon=0.01, faulty=(0, 1), metadata={name: name})
    for arguments in (["a.onnx"], ["a.onnx", f"{name.replace('=', '')}=b.onnx"]):
        tokens = MarkdownIt().enable("strikethrough").parse(mdiff(*arguments, "--markdown").out)
        spans = [span for token in tokens for span in token.children or ()]
        assert {span.type for span in spans} <= {"text", "code_inline", "strong_open", "strong_close"}
        assert not set("@#$&<*`/") & set("".join(span.content for span in spans if span.type == "text"))
        assert any(name in part.content for part in (*spans, *tokens) if part.type in ("code_inline", "fence"))


def test_two_runs_give_the_same_bytes():
    script = "import sys, mdiff.cli\nfor form in sys.argv[1].split(): mdiff.cli.run([form, *sys.argv[2:]])"
    models = [VIT / name for name in ("source.onnx", "fault-block.mlpackage", "fault-epsilon.tflite")]
    command = [COMMAND[0], "-c", script, "--print --markdown --summary --json=-", *models, "--ort", "extended"]
    first, second = (subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert first.count(b"ort:extended") >= 4
    assert first == second


def test_what_was_assumed_of_one_model_is_a_note(mdiff):
    fused, spelled_out = (ROOT / f"examples/mistral-{name}.onnx" for name in ("genai", "optimum"))
    assert "in B, GroupQueryAttention was read with a cache that grows" in mdiff(spelled_out, fused).out
    assert "was read with" not in mdiff(fused, fused).out


def test_advice_on_an_executorch_program_names_the_modules_of_its_source(mdiff):
    out = mdiff(FIXTURES / "executorch/block.onnx", FIXTURES / "executorch/block-int8.pte", "--blame").out
    assert "set_module_name(name, None) for each of [" in out
