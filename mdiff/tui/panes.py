"""Widgets that draw only the lines on screen, and ask for no new layout when their contents change."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget

from mdiff.text import visible
from mdiff.themes import Palette
from mdiff.tui.draw.spans import Line, fit

_WHEEL = 3  # lines


class Pane(Widget):
    """Scrolls over `count` lines, which a subclass draws on request."""

    ALLOW_SELECT: ClassVar[bool] = False
    top = 0
    left = 0

    @property
    def count(self) -> int:
        raise NotImplementedError

    def draw(self, index: int, width: int) -> Line:
        raise NotImplementedError

    def on_mount(self) -> None:
        self._repaint()
        self.app.theme_changed_signal.subscribe(self, lambda _: self._repaint())

    def _repaint(self) -> None:
        self.palette = Palette(self.app.current_theme, self.app.theme_variables)
        self._strips: dict[tuple[object, ...], Strip] = {}
        self.refresh()

    def render_line(self, y: int) -> Strip:
        return self.paint(self.top + y, self.size.width)

    def paint(self, index: int, width: int, overlay: str = "") -> Strip:
        return self.strip(self.draw(index, width) if index < self.count else [], width, overlay)

    def strip(self, line: Line, width: int, overlay: str = "") -> Strip:
        """Kept by content: a strip that is used again has Textual's work on it cached."""
        key = (*line, width, overlay, self.left)
        if key not in self._strips:
            if len(self._strips) > 500:
                self._strips.clear()
            base, palette, end = self.rich_style, self.palette, self.left + width
            segments = [Segment(text, base + palette[f"{roles} {overlay}"]) for text, roles in fit(line, end)]
            self._strips[key] = Strip(segments, end).crop(self.left, end)
        return self._strips[key]

    def label(self, title: str, subtitle: str = "") -> None:
        if (title, subtitle) != getattr(self, "_labels", None):
            self._labels = title, subtitle
            self.border_title, self.border_subtitle = Content(visible(title)), Content(visible(subtitle))

    def move(self, lines: int) -> None:
        self.slide(lines)

    def slide(self, lines: int) -> None:
        self.top = max(min(self.top + lines, self.count - self.size.height), 0)
        self.refresh()

    def on_mouse_scroll_down(self) -> None:
        self.slide(_WHEEL)

    def on_mouse_scroll_up(self) -> None:
        self.slide(-_WHEEL)


class Page(Pane):
    """Lines that are laid out for the width there is, and again when that changes."""

    def __init__(self, source: Callable[[int], Sequence[Line]] = lambda _: [], *, id: str, classes: str = "") -> None:
        super().__init__(id=id, classes=classes)
        self.source = source
        self.lines: Sequence[Line] = []
        self.title = ""

    @property
    def count(self) -> int:
        return len(self.lines)

    def draw(self, index: int, width: int) -> Line:
        return self.lines[index]

    def on_resize(self) -> None:
        self.reload()

    def reload(self) -> None:
        self.lines = self.source(self.size.width) if self.size.width else []
        self.slide(0)

    def slide(self, lines: int) -> None:
        super().slide(lines)
        below = self.count - self.top - self.size.height
        self.label(self.title, f"↓ {below:,} more" if below > 0 else "")


class Menu(Pane, can_focus=True):
    """Lines with a cursor. `moved` is called whenever the user has moved it."""

    MARGIN = 2  # lines kept in sight beyond the cursor
    cursor = 0
    _followed = (0, 0)

    def __init__(
        self, moved: Callable[[], object], chosen: Callable[[], object], *, id: str, classes: str = ""
    ) -> None:
        super().__init__(id=id, classes=classes)
        self.moved, self.chosen = moved, chosen

    def paint(self, index: int, width: int, overlay: str = "") -> Strip:
        if index == self.cursor and self.count:
            overlay = "cursor" if self.has_focus or not self.can_focus else "resting"
        return super().paint(index, width, overlay)

    def move(self, lines: int) -> None:
        self.cursor = max(min(self.cursor + lines, self.count - 1), 0)
        self.moved()
        self.follow(always=True)

    def follow(self, *, always: bool = False) -> None:
        """Bring a moved cursor into sight: by a step if it is near, and to the middle after a jump."""
        height = self.size.height
        if always or self._followed != (self.cursor, height):  # what the wheel has scrolled to stays, for a click
            self._followed = (self.cursor, height)
            margin = min(self.MARGIN, (height - 1) // 2)
            nudged = min(max(self.top, self.cursor + margin + 1 - height), self.cursor - margin)
            self.top = nudged if abs(nudged - self.top) <= margin + 1 else self.cursor - height // 2
        self.slide(0)

    def on_resize(self) -> None:
        self.follow()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None:
            self.click_at(offset.x, offset.y, event.chain)

    def click_at(self, x: int, y: int, clicks: int) -> None:
        if clicks > 1:
            self.chosen()
        elif self.top + y < self.count:
            self.cursor = self.top + y
            self._followed = (self.cursor, self.size.height)
            self.moved()
            self.refresh()
