"""Filters, the detail, the overview, the help and several targets."""

import pytest
from rich.cells import cell_len

from mdiff.graph import Encoding, Stored, Value
from mdiff.graph.builder import MADE_UP
from mdiff.results.diff import Change, Frame, Impact, Status, WeightPair
from mdiff.tui.keys import GROUPS
from tests.tui.samples import EPSILON, compared, model, node, row, transformer
from tests.tui.user import browsing


async def test_the_filter_applies_as_it_is_typed():
    async with browsing() as user:
        await user.press(*"/op:soft")
        assert "of 12 matching" in user.sees("rows")
        await user.press(*"max -layer:layers.4")
        assert "of 11 matching" in user.sees("rows")
        await user.press("enter", "g", "n")
        assert "softmax_1" in user.on
        await user.press("escape")
        assert "of 61" in user.sees("rows")
        assert "softmax_1" in user.on


async def test_a_bad_filter_says_why_and_stays_open():
    async with browsing() as user:
        await user.filter("op:conv")
        assert "neither model has the op 'conv'" in user.sees()
        await user.press(*["backspace"] * 4, *"add", "enter")
        assert "of 24 matching" in user.sees("rows")


async def test_a_filter_that_is_given_up_leaves_the_place_as_it_was():
    async with browsing() as user:
        await user.press("/", *"softmax_9 op:")
        assert "1 of 1 matching" in user.sees("rows")
        await user.press("escape")
        assert "norm_2" in user.on


async def test_the_filter_from_the_command_line_is_in_force():
    async with browsing(query="hazard") as user:
        assert "softmax_4" in user.on
        assert "/ hazard" in user.sees()


async def test_the_picker_lists_ops_with_counts_and_stamps():
    async with browsing() as user:
        await user.press("o")
        assert "Add / add 24 12 -12" in user.sees()
        await user.press(*"fuse", "enter")
        assert "/ stamp:FuseLinear" in user.sees()
        assert "of 12 matching" in user.sees("rows")


async def test_the_detail_shows_each_spelling_and_the_neighbours():
    async with browsing() as user:
        assert "│ axis -1 (default) axes [-1]" in user.sees("detail")
        assert "╭── = Add layers.1" in user.sees("neighbours")
        assert "╰─▶ ≈ MatMul+Add" in user.sees("neighbours")


def one_fault(a, b, *changes):
    fault = Change("weight", None, None, Impact.BEHAVIOR, "weight is transposed")
    return compared([row(a, b, Status.CHANGED, Impact.BEHAVIOR, changes=changes or [fault])])


async def test_an_attribute_that_differs_is_marked_and_comes_before_those_that_do_not():
    same = {f"setting{number}": number for number in range(12)}
    a = node("a", "Conv", attributes=same | {"auto_pad": "SAME_UPPER", "mode": "x"}, defaults={"group": 1})
    b = node("b", "Conv", attributes=same | {"auto_pad": "NOTSET", "group": 1})
    async with browsing(one_fault([a], [b]), size=(80, 24)) as user:
        lines = user.sees("detail").splitlines()
        assert lines[3:5] == ["│ ~ auto_pad SAME_UPPER NOTSET │", "│ ~ mode x │"]
        assert user.sees("detail").count("~") == 2


async def test_attributes_of_unrelated_nodes_are_not_set_against_each_other():
    a = [node("a", "Cast", attributes={"to": 7}), node("b", "Cast", attributes={"to": 9}), node("c", "Relu")]
    b = [node("d", "Cast", attributes={"to": 6}), node("e", "Relu")]
    async with browsing(one_fault(a, b), size=(120, 50)) as user:
        assert "to 9 (Cast)" in user.sees("detail")
        assert "~" not in user.sees("detail")


async def test_an_abbreviated_attribute_shares_a_line_and_the_witness_follows_the_finding():
    a, b = node("a", "Norm", attributes={"epsilon": 1e-12}), node("b", "norm", attributes={"eps": 0.01})
    async with browsing(one_fault([a], [b], EPSILON._replace(witness="for x = 0.1, it shows"))) as user:
        assert user.sees("detail").splitlines()[2] == "│ for x = 0.1, it shows │"
        assert "! epsilon 1e-12 eps 0.01" in user.sees("detail")
        assert user.sees("detail").count("1e-12") == 2


async def test_enter_gives_the_detail_the_screen_with_plots_nodes_and_lineage():
    async with browsing(size=(100, 30)) as user:
        await user.press("j", "enter")
        await user.until(lambda: "at channel" in user.sees())
        for text in ("1. renamed fc to linear", "node MatMul", "node Add", "stamps FuseLinear", "█", "Neighbours"):
            assert text in user.sees("detail")
        await user.press("escape")
        assert "linear_2" in user.on


async def test_encodings_and_reported_figures():
    quantised = Frame(lambda _: Value("float32", (1, "n"), Encoding("uint8", 0.5, 3)), {})
    rows = [row([node("a", "Conv")], [node("b", "Conv2d", reported={"MACs": "3M"})], frames=(quantised, quantised))]
    async with browsing(compared(rows), size=(200, 50)) as user:
        await user.press("enter")
        assert "float32 1×n, uint8 scale 0.5 zero 3" in user.sees("detail")
        assert "MACs 3M (reported)" in user.sees("detail")


async def test_a_weight_that_has_gone_from_the_disk_is_a_message(tmp_path):
    gone = Stored("float32", (8, 8), tmp_path / "gone.bin", 0)
    rows = [row([node("a", "MatMul")], [node("b", "linear")], weights=[WeightPair("weight", gone, gone)])]
    async with browsing(compared(rows)) as user:
        await user.press("enter")
        await user.until(lambda: "cannot be read" in user.sees("detail"))
        assert user.app.failure is None


async def test_the_overview():
    async with browsing() as user:
        await user.press("i")
        for text in ("format ONNX 17 ML Program", "26 kB 14 kB", "input x is float32 in A", "labels cat dog", "+12"):
            assert text in user.sees("body")
        await user.press("i")
        assert "Overview" not in user.sees()


async def test_help_footer_and_palette_come_from_the_bindings():
    async with browsing(size=(200, 50)) as user:
        assert "n next / filter" in user.sees().splitlines()[-1]
        await user.press("?")
        assert all(binding.tooltip in user.sees() for group in GROUPS.values() for binding in group)
        await user.press("escape", ":", *"group rep")
        await user.until(lambda: "View: r" in user.sees())
        await user.press("enter")
        await user.until(lambda: "repeats grouped" in user.sees())


async def test_a_narrow_footer_keeps_help_and_quit_and_takes_clicks():
    async with browsing(*targets(), size=(80, 24)) as user:
        assert user.sees("footer").endswith("t target ? help q quit")
        await user.pilot.click("#footer", offset=(user.lines("footer")[0].index("summary"), 0))
        await user.until(lambda: "Causes" in user.sees())


@pytest.mark.parametrize("name", ["fc[/b]", "[@click=app.quit]x", "\x1b[2J\n", "卷积层/注意力"])
async def test_names_are_text(name):
    change = Change(name, name, None, Impact.BEHAVIOR, name)
    odd = [node(name, name, attributes={name: name})]
    comparison = compared([row(odd, odd, Status.CHANGED, Impact.BEHAVIOR, layer=name, changes=[change])])
    comparison.b = model("b.onnx", label=name, metadata={name: name})
    shown = name.replace("\x1b", "\\x1b").replace("\n", "\\n")
    async with browsing(comparison, size=(160, 40)) as user:
        for key in ("y", "i", "o"):
            await user.press("escape", key)
            assert shown in user.sees()
            assert "\x1b" not in user.sees()
            assert {cell_len(line) for line in user.lines()} == {160}


def targets():
    first, second = transformer(12), transformer(12, faulty=(), target="npu.onnx")
    first.b.label, first.twins = "ane", [model("gpu.mlpackage")]
    second.rows = [each for each in second.rows if each.a]
    for each in second.rows:
        each.b[0].op = each.b[0].op.replace("layer_norm", "FusedNorm")
    return first, second


async def test_switching_target_stays_on_the_layer():
    async with browsing(*targets()) as user:
        assert "1 ane = gpu.mlpackage ! 2 npu.onnx △" in user.sees("header")
        await user.press("t")
        assert "norm_2 FusedNorm" in user.on
        await user.press("1")
        assert "norm_2 layer_norm" in user.on
        await user.press("j", "j", "T")  # a transpose that the second target lacks
        assert "linear_2" in user.on


async def test_the_matrix_and_one_layer_in_every_target():
    async with browsing(*targets()) as user:
        await user.press("m")
        assert "FusedNorm · · 12 +12" in user.sees()
        assert "FuseLinear · 12 +12 12 +12" in user.sees()
        await user.press("escape", "v")
        assert all(text in user.sees("body") for text in ("layer_norm", "! epsilon is", "FusedNorm", "= the same op"))


@pytest.mark.parametrize("key", ["m", "o"])
async def test_a_narrow_table_of_ops_gives_up_the_names_and_keeps_the_figures(key):
    many = [transformer(2, target=f"a-target-with-a-long-name-{number}.onnx") for number in range(4)]
    async with browsing(*many, size=(80, 24)) as user:
        await user.press(key)
        assert "op base target 1 target 2 target 3 target 4" in user.sees()
        assert "layer_norm · 2 +2 2 +2 2 +2 2 +2" in user.sees()
        assert "← →" not in user.sees()


async def test_a_table_that_is_still_too_wide_says_that_it_scrolls():
    async with browsing(*(transformer(1, target=f"{number}.onnx") for number in range(8)), size=(80, 24)) as user:
        await user.press("m")
        assert "← → scroll" in user.sees()
        assert "target 8" not in user.sees()
        await user.press("right", "right")
        assert "target 8" in user.sees()


async def test_a_step_that_is_written_out_is_called_by_its_kind():
    parts = [node(f"part{at}", op) for at, op in enumerate(["Div", "Erf", "Add", "Multiply", "Multiply"])]
    async with browsing(compared([row(parts, [node("g", "gelu")], Status.REWRITTEN, kinds=["Gelu"])])) as user:
        await user.press("enter")
        assert "Gelu as 5 nodes" in user.on


async def test_a_constant_without_a_name_in_its_file_is_shown_without_one(tmp_path):
    constants = {name: Stored("int8", (3,), tmp_path, 0) for name in (f"{MADE_UP}7", "table")}
    frames = (Frame(lambda _: Value(), constants),) * 2
    async with browsing(compared([row([node("n", "Op", constants)], [node("n", "Op")], frames=frames)])) as user:
        await user.press("enter")
        assert user.sees("detail").count("int8 3") == 2
        assert "table" in user.sees("detail")
        assert MADE_UP not in user.sees()


async def test_a_filter_may_name_an_op_of_another_target():
    async with browsing(*targets()) as user:
        await user.filter("op:FusedNorm")
        assert "No row matches" in user.sees("rows")
        await user.press("t")
        assert "of 12 matching" in user.sees("rows")
