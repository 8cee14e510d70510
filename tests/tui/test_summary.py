"""Where the browser opens, and the way from a cause to its rows and back."""

import pytest

from mdiff.results.diff import Change, Explanation, Impact, Status, WeightError
from mdiff.results.hazards import Hazard, Risk
from tests.tui.samples import EPSILON, transformer
from tests.tui.user import browsing

SMALL = (80, 24)
AXIS = Change("axis", -1, 1, Impact.BEHAVIOR, "axis is -1 in A and 1 in B", witness="for x = 2, it shows")
RUIN = Hazard("rounding ruins weight: its relative error is 0.6", Risk.COARSE_WEIGHT)


def two_causes():
    comparison = transformer(12, faulty=(2, 7, 9))
    softmax = comparison.rows[5 * 10 + 3]
    softmax.status, softmax.impact, softmax.changes = Status.CHANGED, Impact.BEHAVIOR, [AXIS]
    return comparison


def ruined():
    comparison = transformer(12, faulty=(), target="int4.onnx")
    linear = comparison.rows[5 * 8 + 1]
    error = WeightError(1, 0.6, 0.8, 0)
    linear.changes = [Change("weight", None, None, Impact.PRECISION, "weight is rounded", error, RUIN)]
    linear.hazards, comparison.b.size = [RUIN], 4_000
    return comparison


async def test_with_several_causes_it_opens_on_them_and_enter_shows_the_rows_of_one():
    async with browsing(two_causes(), size=SMALL) as user:
        for text in (f"! {EPSILON.text}", "at layers.2/norm and 2 more rows", f"! {AXIS.text}", AXIS.witness):
            assert text in user.sees("summary")
        assert "A is source.onnx (26 kB) and B is fp16.mlpackage (14 kB)" in user.sees("summary")
        await user.press("enter")
        assert "norm_2" in user.on
        assert "1 of 3" in user.sees("rows")
        await user.press("escape", "j", "enter")
        assert "softmax_10" in user.on
        assert "55 of 61" in user.sees("rows")


async def test_with_one_cause_it_opens_on_its_row_however_often_it_repeats():
    async with browsing(transformer(12, faulty=(5, 7)), size=SMALL) as user:
        assert "norm_5" in user.on
        await user.press("S")
        assert "at layers.5/norm and 1 more row" in user.sees("summary")
        await user.press("S")
        assert "norm_5" in user.on


async def test_an_explanation_and_its_remedy_are_in_the_detail_and_in_the_summary():
    comparison = transformer()
    comparison.rows[10].explanation = Explanation(
        "it was folded with another epsilon", frozenset(["epsilon"]), remedy="fold it with 1e-12"
    )
    async with browsing(comparison, size=SMALL) as user:
        assert user.sees("detail").splitlines()[1:4] == [
            "│ ! it was folded with another epsilon │",
            "│ usual remedy: fold it with 1e-12 │",
            f"│ in this row: {EPSILON.text} │",
        ]
        await user.press("S")
        assert "usual remedy: fold it with 1e-12" in user.sees("summary")


@pytest.mark.parametrize(("faulty", "text"), [((), "! output y is only in A"), ((2,), "! Changes to inputs, outputs")])
async def test_a_change_to_the_interface_is_in_the_summary_whether_or_not_it_is_a_cause(faulty, text):
    comparison = transformer(faulty=faulty)
    comparison.interface.append(Change("output.y", "y", None, Impact.BEHAVIOR, "output y is only in A"))
    async with browsing(comparison) as user:
        await user.press("S")
        assert text in user.sees("summary")
        assert user.sees("summary").count("!") == 1 + len(faulty)


async def test_with_no_cause_it_opens_calmly_and_the_hazard_comes_last():
    async with browsing(transformer(12, faulty=()), size=SMALL) as user:
        text = user.sees("summary")
        assert text.index("No fault was found.") < text.index("All rows 61") < text.index("△ the mask's")
        await user.press("enter")
        assert "1 of 61" in user.sees("rows")
        await user.press("escape", "G", "enter")
        assert "softmax_4" in user.on


async def test_the_summary_is_not_calm_about_what_was_not_compared():
    comparison = transformer(faulty=())
    comparison.unchecked, comparison.notes = ["the weights are absent"], ["compared at batch = 1"]
    async with browsing(comparison) as user:
        assert "not everything could be compared" in user.sees("summary")
        assert "compared at batch = 1" in user.sees("summary")


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        (["n"], "norm_2"),
        (["n", "n"], "softmax_4"),
        (["w"], "norm_2"),
        (["l"], "norm_2"),
        (["tab"], "norm_2"),
        (["p"], "add_1"),
        (["z", "G"], "add_11"),
        (["r"], "layers.*/norm"),
        (["/", *"add_3", "enter"], "add_3"),
    ],
)
async def test_a_key_for_the_rows_leaves_the_summary(keys, name):
    async with browsing(two_causes()) as user:
        await user.press(*keys)
        assert "Summary" not in user.sees()
        assert name in user.on


async def test_a_cause_is_marked_as_a_whole_and_opened_with_the_mouse():
    async with browsing(two_causes(), size=SMALL) as user:
        await user.press("space")
        assert "3 marked" in user.sees("header")
        place = next(y for y, line in enumerate(user.lines("summary")) if AXIS.witness in line)
        await user.pilot.double_click("#summary", offset=(10, place))
        await user.press()
        assert "softmax_10" in user.on


async def test_a_ruined_target_does_not_look_like_a_good_one():
    async with browsing(transformer(12, faulty=(), target="int8.onnx"), ruined(), size=SMALL) as user:
        assert "1 int8.onnx △ 2 int4.onnx △ ruined\n14 kB weights ±0.02% 4 kB weights ±60%" in user.sees("header")
        await user.press("m")
        assert "2 int4.onnx 4 kB weights ±60% Rounding ruins a tensor" in user.sees()
        await user.press("escape", "t")
        assert "rounding loses too much" in user.sees("summary")
        assert f"△ {RUIN}" in user.sees("summary")
        await user.press("w")
        assert "linear_8" in user.on
