"""The application. It is on screen before NumPy or any reader is imported: the loading thread imports those."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from mdiff import themes
from mdiff.errors import MdiffError
from mdiff.request import run_seeded
from mdiff.tui import background, keys
from mdiff.tui.draw.spans import LOGO, Line, join, progress
from mdiff.tui.field import Field
from mdiff.tui.panes import Page

if TYPE_CHECKING:
    from mdiff.process import Progress
    from mdiff.results.diff import Diff
    from mdiff.tui.browser import Browser
    from mdiff.tui.state.target import Target

_STAGES = ("reading", "aligning", "weights")
_LONGEST_DRAWING = 1  # seconds
_TICK = 0.1  # seconds between two drawings of the progress


class MdiffApp(App[None]):
    CSS_PATH = themes.STYLESHEET
    TITLE = "mdiff"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c,ctrl+q", "quit", show=False, priority=True),
        Binding("q", "quit", show=False),
    ]

    def __init__(
        self,
        stages: Callable[[Progress], Iterator[Diff]],
        names: Iterable[str],
        query: str = "",
        theme: str = "",
        unchanged: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        plain = "NO_COLOR" in os.environ  # with colours of its own, Textual would paint in greys and not drop them
        super().__init__(ansi_color=plain or None)
        self.stages, self.names, self.first_query = stages, list(names), query
        self._unchanged = unchanged
        self.browser: Browser | None = None
        self.failure: BaseException | None = None
        self.finished = False
        self._progress = (_STAGES[0], 0, 0)
        self._leaving = self._run_wanted = self._touched = False
        for own in themes.THEMES:
            self.register_theme(own)
        self.theme = self._theme_in_use = themes.WITHOUT_COLOR if plain else theme or themes.remembered()

    def compose(self) -> ComposeResult:
        title = [*LOGO, *join(([(name, "bold")] for name in self.names), (" → ", "accent"))]
        self._waiting = Page(self._draw_stages, "waiting", title="")
        yield Page(lambda _: [title], "header")
        yield self._waiting

    def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, lambda _: self._remember_theme())
        self._ticker = self.set_interval(_TICK, self._show_progress)
        self.call_after_refresh(self._start, self.stages)

    def on_unmount(self) -> None:
        self._leaving = True

    async def on_event(self, event: events.Event) -> None:
        self._touched |= bool(self.browser) and isinstance(event, events.Key | events.MouseDown)
        printable = isinstance(event, events.Key) and event.is_printable and event.character
        if printable and isinstance(self.focused, Field):
            self.focused.put(printable)
        else:
            await super().on_event(event)

    async def action_quit(self) -> None:
        """Asks about unexported marks; a second press, or one over a dialog, does not ask again."""
        if self.browser and self.screen is self.browser:
            await self.browser.action_quit()
        else:
            self.exit()

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        if self.browser and screen is self.browser:
            for group, bindings in keys.GROUPS.items():
                for binding in bindings:
                    if group != "Move" and binding.key.split(",")[0] in screen.active_bindings:
                        run = partial(screen.run_action, binding.action)
                        yield SystemCommand(binding.tooltip, f"{group}: {keys.spelled(binding)}", run)

    def _start(self, stages: Callable[[Progress], Iterable[Diff]]) -> None:
        background.start(partial(self._load, stages), partial(self.call_later, self._fail))

    def _ask_for_run(self) -> None:
        """A run needs the final rows, so one that is asked for earlier waits for them."""
        self._run_wanted = True
        if self.finished and self.browser:
            diff, self._run_wanted = self.browser.view.diff, False
            if not self.failure and not diff.comparisons[0].run:
                self.finished, self._progress = False, ("running", 0, 0)
                self._ticker.resume()
                self._start(partial(self._run, diff))

    # In the loading thread

    def _load(self, stages: Callable[[Progress], Iterable[Diff]]) -> None:
        """What a first drawing needs is made here, since no key is answered while the UI thread makes it."""
        import mdiff.tui.browser  # noqa: F401
        from mdiff.tui.draw.names import shortener_of
        from mdiff.tui.state.target import prepare

        targets: list[Target] = []
        for diff in stages(self._report):
            targets = prepare(diff, targets)
            for target in targets:
                shortener_of(target)
            drawn = Event()
            self.call_later(self._show, diff, targets, drawn)
            drawn.wait(_LONGEST_DRAWING)  # the next stage would take half of the interpreter's time from it
        self.call_later(self._finish)
        for target in targets:
            target.warm_up()

    def _run(self, diff: Diff, progress: Progress) -> list[Diff]:
        with self._unchanged():  # the rows may be hours old
            return [run_seeded(diff, progress)]

    def _report(self, stage: str, done: int, total: int) -> None:
        if self._leaving:
            raise background.Cancelled
        self._progress = (stage, done, total)

    # Back in the UI thread

    async def _show(self, diff: Diff, targets: list[Target], drawn: Event) -> None:
        from mdiff.tui.browser import Browser
        from mdiff.tui.state.view import View

        if self.browser:
            self.browser.take(diff, targets, reopen=not self._touched)
        else:
            try:
                self.browser = Browser(View(diff, targets, self.first_query), self._ask_for_run)
            except MdiffError as error:
                self._fail(error)
                return
            await self.push_screen(self.browser)
        self.browser.call_after_refresh(drawn.set)

    def _finish(self) -> None:
        self.finished = True
        self._ticker.pause()
        self._show_progress()
        if self._run_wanted:
            self._ask_for_run()

    def _fail(self, error: Exception) -> None:
        """With nothing to browse, leave. Otherwise keep what there is, and say that it is not all."""
        self.failure = error
        if not self.browser:
            self.exit()
            return
        cause = str(error) if isinstance(error, MdiffError) else f"internal error: {error!r}"
        self.browser.failure = f"The comparison stopped early: {cause}"
        self._finish()

    def _fatal_error(self) -> None:
        """In place of Textual's crash report, which would print the models among the local variables."""
        self.failure = self._exception
        self.panic()

    def _show_progress(self) -> None:
        if self.browser:
            self.browser.activity = [] if self.finished else progress(*self._progress, 12)
            self.browser.sync_header()
        else:
            self._waiting.reload()

    def _draw_stages(self, width: int) -> list[Line]:
        current, done, total = self._progress
        reached = _STAGES.index(current) if current in _STAGES else 0
        margin = (" " * max(width // 2 - 22, 0), "")
        lines: list[Line] = [[]] * (self.size.height // 2 - 5)
        for index, stage in enumerate(_STAGES):
            share = (done, total) if index == reached else (index < reached, 1)
            sign = "✓" if index < reached else "▸" if index == reached else " "
            lines += [[margin, (sign, "accent"), *progress(stage.ljust(9), *share, 32)], []]
        return lines

    def _remember_theme(self) -> None:
        if self.theme != self._theme_in_use:
            self._theme_in_use = self.theme
            try:
                themes.remember(self.theme)
            except OSError as error:
                self.notify(f"The theme cannot be remembered: {error.strerror}", severity="warning", markup=False)
