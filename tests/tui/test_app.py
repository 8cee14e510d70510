"""Form, stages, failures and themes."""

import subprocess
import sys
from functools import partialmethod
from threading import Event

import pytest
from textual.filter import NoColor

from mdiff import themes, tui
from mdiff.errors import MdiffError
from mdiff.request import Request
from mdiff.tui.app import MdiffApp
from mdiff.tui.draw import detail
from tests.tui.samples import diff_of, transformer
from tests.tui.user import User, browsing


def in_two_stages(go_on, failure=None):
    def stages(progress):
        early = transformer(12, faulty=())
        early.weights_pending = True
        yield diff_of(early)
        progress("weights", 1, 2)
        go_on.wait(30)
        if failure:
            raise failure
        late = transformer(12, faulty=[9])
        del late.rows[2]
        yield diff_of(late)

    return MdiffApp(stages, ["a", "b"])


@pytest.fixture
def headless(monkeypatch):
    """Lets `tui.run` run on given stages."""
    monkeypatch.setattr(MdiffApp, "run", partialmethod(MdiffApp.run, headless=True))
    monkeypatch.setattr(sys, "setswitchinterval", lambda _: None)
    return lambda stages: monkeypatch.setattr(Request, "stages", lambda _, progress: stages())


def test_the_frame_needs_neither_numpy_nor_a_reader():
    probe = (
        "import sys, mdiff.request, mdiff.tui.app; print(*{'numpy', 'mdiff.readers', 'mdiff.graph'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", probe], capture_output=True, check=True).stdout.strip() == b""


async def test_progress_shows_while_loading_and_quitting_cancels():
    ended = Event()

    def endless(progress):
        try:
            while not ended.wait(0.01):
                progress("aligning", 1, 2)
        finally:
            ended.set()

    async with MdiffApp(endless, ["a.onnx", "b.tflite"]).run_test() as pilot:
        user = User(pilot)
        await user.until(lambda: "▸ aligning" in user.sees())
        assert "a.onnx → b.tflite" in user.sees()
        await user.press("q")
    assert ended.wait(30)


async def test_the_weights_arrive_later_and_leave_the_place_and_the_marks():
    go_on = Event()
    async with in_two_stages(go_on).run_test(size=(120, 40)) as pilot:
        user = User(pilot)
        await user.until(lambda: "weights ━" in user.sees() and "so far" in user.sees())
        await user.press("w", "space", "j")
        go_on.set()
        await user.until(lambda: "Results differ" in user.sees())
        await pilot.pause()
        assert "add_4" in user.on
        await user.filter("hazard")
        assert "●△" in user.on


async def test_a_cause_that_the_weights_reveal_takes_the_place_of_a_summary_that_nobody_has_touched():
    go_on = Event()
    async with in_two_stages(go_on).run_test(size=(80, 24)) as pilot:
        user = User(pilot)
        await user.until(lambda: "No fault so far" in user.sees())
        go_on.set()
        await user.until(lambda: "! epsilon is" in user.sees())
        await pilot.pause()
        assert "norm_9" in user.on


async def test_a_late_failure_is_a_message_over_what_there_is():
    go_on = Event()
    async with in_two_stages(go_on, MdiffError("b.onnx: cut short")).run_test(size=(120, 40)) as pilot:
        user = User(pilot)
        go_on.set()
        await user.until(lambda: "stopped early: b.onnx: cut short" in user.sees())
        await user.press("w", "j")
        assert "add_4" in user.on
    assert isinstance(user.app.failure, MdiffError)


def test_trouble_before_there_are_rows_ends_the_browser(headless):
    def unreadable():
        raise MdiffError("a.onnx: no such file")

    headless(unreadable)
    with pytest.raises(MdiffError, match="no such file"):
        tui.run(Request(["a.onnx"]))
    headless(lambda: [diff_of(transformer())])
    with pytest.raises(MdiffError, match="neither model has the op"):
        tui.run(Request(["a.onnx"]), query="op:conv")
    with pytest.raises(MdiffError, match="not one of dark, light"):
        tui.run(Request(["a.onnx"]), theme="pink")


def test_a_fault_of_the_browser_is_raised_without_a_crash_report(headless, monkeypatch, capfd):
    monkeypatch.setattr(detail, "draw", lambda *_, **__: 1 / 0)
    headless(lambda: [diff_of(transformer())])
    with pytest.raises(ZeroDivisionError):
        tui.run(Request(["a.onnx"]))
    assert "Traceback" not in capfd.readouterr().err


async def test_a_chosen_theme_is_remembered_but_not_one_given_for_a_single_run():
    async with browsing(theme="light") as user:
        assert themes.remembered() == "dark"
        await user.press("ctrl+t", *"colorbl")
        await user.until(lambda: "colorblind" in user.sees() and "gruvbox" not in user.sees())
        await user.press("enter")
        await user.until(lambda: themes.remembered() == "colorblind")
    async with browsing() as user:
        assert user.app.theme == "colorblind"


async def test_every_theme_draws_the_browser():
    async with browsing(size=(80, 24)) as user:
        for name in themes.names():
            user.app.theme = name
            await user.pilot.pause()
            assert "! layers.2/norm" in user.on


async def test_without_color_signs_and_styles_remain(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with browsing() as user:
        assert any(isinstance(each, NoColor) for each in user.app._filters)
        styles = [segment.style for strip in user.app.screen._compositor.render_strips() for segment in strip]
        assert all(color.is_default for style in styles if style for color in (style.color, style.bgcolor) if color)
        assert any(style.reverse for style in styles if style)
        assert "! layers.2/norm" in user.on


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_theme_file_may_come_from_windows(encoding):
    themes.remember("dark")
    themes._memory().write_text("light\r\n", encoding)
    assert themes.remembered() == "light"
