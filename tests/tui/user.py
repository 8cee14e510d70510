"""Someone at the keyboard, who knows only what the screen shows."""

import asyncio
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key

from mdiff.tui.app import MdiffApp
from tests.tui.samples import diff_of, transformer


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def press(self, *keys):
        """All at once, as a fast typist's keys arrive over a slow connection."""
        for key in keys:
            self.app.post_message(events.Key(_character_to_key(key), key) if len(key) == 1 else events.Key(key, None))
        await self.pilot.pause(0)
        await self.pilot.pause()

    async def filter(self, query):
        await self.press("/", *query, "enter")

    async def until(self, condition):
        async with asyncio.timeout(30):
            while not condition():
                await asyncio.sleep(0.01)

    def lines(self, pane=None):
        screen = self.app.screen
        x, y, width, height = screen.query_one(f"#{pane}").region if pane else screen.region
        return [strip.crop(x, x + width).text for strip in screen._compositor.render_strips()[y : y + height]]

    def sees(self, pane=None):
        """The text of the screen or of one pane, with runs of blanks made single."""
        return "\n".join(" ".join(line.split()) for line in self.lines(pane))

    @property
    def on(self):
        """The line under the cursor."""
        rows = self.app.browser.rows
        return self.sees("rows").splitlines()[1 + rows.cursor - rows.top]

    @property
    def told(self):
        return [notification.message for notification in self.app._notifications]


def app_for(*comparisons, **options):
    diff = diff_of(*comparisons or [transformer(12)])
    return MdiffApp(lambda _: iter([diff]), ["a", "b"], **options)


@asynccontextmanager
async def browsing(*comparisons, size=(120, 40), **options):
    async with app_for(*comparisons, **options).run_test(size=size) as pilot:
        user = User(pilot)
        await user.until(lambda: user.app.finished)
        await pilot.pause()
        yield user
