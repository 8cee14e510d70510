"""Running the models from the browser."""

import re
from contextlib import asynccontextmanager
from threading import Event

from mdiff.request import Request
from mdiff.running.options import RunOptions
from mdiff.running.runner import Runner
from mdiff.tui.app import MdiffApp
from tests.cli.models import blocks
from tests.run.models import layers, made
from tests.tui.user import User


def request(*models, run=None):
    return Request([model.SerializeToString() for model in models], run=run)


@asynccontextmanager
async def opened(stages):
    async with MdiffApp(stages, ["a", "b"]).run_test(size=(120, 40)) as pilot:
        user = User(pilot)
        await user.until(lambda: user.app.browser and user.app.browser.is_current)
        await pilot.pause()
        yield user


async def ran(user):
    await user.until(lambda: user.app.finished and user.app.browser.view.target.comparison.run)
    await user.press()


async def test_a_key_runs_and_another_visits_each_divergence():
    async with opened(request(blocks(count=5), blocks(count=5, epsilon=0.01, faulty=(1, 3))).stages) as user:
        await user.press("d")
        assert user.told == ["There is no run yet. R starts one."]
        await user.press("R")
        await ran(user)
        assert "not a Neural Engine or NPU" in user.sees("plot")
        assert "y not close" in user.sees("plot")
        await user.filter("op:tanh")
        for layer in ("layers.1/norm", "layers.3/norm", "layers.1/norm"):
            await user.press("d")
            assert user.app.browser.view.row.layer == layer
        assert "its own error is more than precision explains" in user.sees("detail")
        assert "total error" in user.sees("detail")
        *_, foot, marks, _, _ = user.lines("plot")
        assert foot[8 : marks.index("▲")].isspace()
        assert foot[marks.index("▲")] == foot[marks.index("!")] == "█"
        await user.press("R")
        assert "Neural Engine" not in user.sees()


async def test_the_browser_answers_while_it_runs(monkeypatch):
    go_on, plain, calls = Event(), Runner.run, []

    def slow(*arguments):
        calls.append(go_on.wait(30))
        return plain(*arguments)

    monkeypatch.setattr(Runner, "run", slow)
    async with opened(request(blocks(), blocks(epsilon=0.01)).stages) as user:
        await user.press("R")
        await user.until(lambda: "running" in user.sees("header"))
        await user.press("R", "space")
        assert "1 marked" in user.sees("header")
        go_on.set()
        await ran(user)
        assert "1 marked" in user.sees("header")
        assert "running" not in user.sees("header")
        assert calls == [True]


async def test_a_run_from_the_command_line_arrives_by_itself():
    async with opened(request(blocks(), blocks(gemm=True), run=RunOptions()).stages) as user:
        await ran(user)
        assert "y close" in user.sees("plot")
        await user.press("d")
        assert user.told == ["No measured row diverges."]
        await user.press("i")
        assert "input x [2, 16]: normal noise" in user.sees()


async def test_one_model_is_not_run():
    async with opened(request(blocks()).stages) as user:
        await user.press("R")
        assert user.told == ["A run needs two models."]


async def test_rows_show_their_error_and_blame_and_go_by_either():
    async with opened(request(*layers(), run=RunOptions(blame=True)).stages) as user:
        await ran(user)
        view = user.app.browser.view
        assert "% of the error, from weights" in user.sees("summary")
        assert "keep 3 of 4 layers as in A: error" in user.sees("plot")
        await user.press("B")
        assert made(view.row) == "m2"
        assert re.search(r"error +blame", user.sees("rows"))
        assert re.search(r"0\.0\d+ +\d\d%", user.lines("rows")[1])
        assert "% of the error, from weights" in user.sees("detail")
        await user.press("s", *"error", "enter")
        assert made(view.row) == "m1"
        await user.filter("blame:50%")
        assert [made(view.target.rows[at]) for at in view.listing.order] == ["m2"]
        await user.press("i")
        assert 'nodes_to_exclude=["dense2"]' in user.sees()


async def test_the_plot_is_no_wall_when_all_errors_are_alike():
    async with opened(request(*layers(), run=RunOptions()).stages) as user:
        await ran(user)
        top = user.lines("plot")[1]
        assert 0 < top.count("█") < top.count(" ")
        await user.press("B")
        assert user.told[-1].startswith("Nothing is blamed")
