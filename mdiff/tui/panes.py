"""Widgets that draw only the lines on screen, and hand Textual only those that have changed."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from mdiff.themes import Palette
from mdiff.tui.draw.spans import Line, fit, rule

_WHEEL = 3  # lines


class Pane(Widget):
    """Scrolls over `count` lines, which a subclass draws on request.

    It draws its own frame, because a new title on one of Textual's repaints the whole widget.
    """

    ALLOW_SELECT: ClassVar[bool] = False
    PADDING = 0  # cells inside a frame

    def __init__(self, id: str, *, framed: bool) -> None:
        super().__init__(id=id)
        self.framed = framed
        self.title = self.subtitle = ""
        self.top = self.left = 0
        self._shown: list[tuple[Line, ...]] = []

    @property
    def count(self) -> int:
        raise NotImplementedError

    def draw(self, index: int, width: int) -> Line:
        raise NotImplementedError

    @property
    def width(self) -> int:
        return max(self.size.width - self.framed * (2 + 2 * self.PADDING), 0)

    @property
    def height(self) -> int:
        return max(self.size.height - self.framed * 2, 0)

    @property
    def active(self) -> bool:
        return self.screen.focused is self or self.screen.is_modal

    def body(self, width: int, height: int) -> list[Line]:
        """What is inside the frame, from top to bottom."""
        shown = range(self.top, min(self.top + height, self.count))
        return [self.draw(index, width) for index in shown] + [Line()] * (height - len(shown))

    def bottom(self, width: int, role: str) -> Line:
        return rule("╰╯", (self.subtitle, "muted"), width, role)

    def repaint(self) -> None:
        """Find the lines that have changed. Each is kept as its left edge, its text and its right edge."""
        if not self.is_attached:  # a timer may fire while the screen is being built or taken down
            return
        width, outer = self.width, self.size.width
        self.top = max(min(self.top, self.count - self.height), 0)
        edge, padding = "accent" if self.active else "frame", " " * self.PADDING
        left, right = ([("│" + padding, edge)], [(padding + "│", edge)]) if self.framed else (Line(), Line())
        lines: list[tuple[Line, ...]] = [(left, line, right) for line in self.body(width, self.height)]
        if self.framed:
            title = (self.title, "accent bold" if self.active else "muted")
            lines = [(rule("╭╮", title, outer, edge),), *lines, (self.bottom(outer, edge),)]
        for y, line in enumerate(lines):
            if y >= len(self._shown) or line != self._shown[y]:
                self.refresh(Region(0, y, outer, 1))
        self._shown = lines

    def render_line(self, y: int) -> Strip:
        match self._shown[y] if y < len(self._shown) else ():
            case (left, text, right):
                end = self.left + self.width
                return Strip.join([self._strip(left), self._strip(fit(text, end)).crop(self.left), self._strip(right)])
            case (border,):
                return self._strip(border)
        return Strip.blank(self.size.width, self.rich_style)

    def _strip(self, line: Line) -> Strip:
        return Strip([Segment(text, self._palette[roles]) for text, roles in line])

    def on_mount(self) -> None:
        self._take_theme()
        self.app.theme_changed_signal.subscribe(self, lambda _: self._take_theme())

    def _take_theme(self) -> None:
        self._palette = Palette(self.app.current_theme, self.app.theme_variables)
        self.refresh()

    def move(self, lines: int) -> None:
        self.slide(lines)

    def slide(self, lines: int) -> None:
        self.top += lines
        self.repaint()

    def on_mouse_scroll_down(self) -> None:
        self.slide(_WHEEL)

    def on_mouse_scroll_up(self) -> None:
        self.slide(-_WHEEL)


class Page(Pane):
    """Lines that are laid out for the width there is, and again when that changes."""

    PADDING = 1

    def __init__(self, source: Callable[[int], Sequence[Line]], id: str, title: str | None = None) -> None:
        super().__init__(id, framed=title is not None)
        self.source, self.title = source, title or ""
        self.lines: Sequence[Line] = []
        self.hint = ""

    @property
    def count(self) -> int:
        return len(self.lines)

    def draw(self, index: int, width: int) -> Line:
        return self.lines[index]

    def body(self, width: int, height: int) -> list[Line]:
        below = self.count - self.top - height
        self.subtitle = " · ".join(filter(None, (f"↓ {below:,} more" if below > 0 else "", self.hint)))
        return super().body(width, height)

    def on_resize(self) -> None:
        self.reload()

    def reload(self) -> None:
        self.lines = self.source(self.width) if self.width else []
        self.repaint()


class Menu(Pane, can_focus=True):
    """Lines with a cursor. `moved` is called whenever the user has moved it, and `chosen` on a double click."""

    MARGIN = 2  # lines kept in sight beyond the cursor

    def __init__(self, moved: Callable[[], object], chosen: Callable[[], object], id: str, *, framed: bool) -> None:
        super().__init__(id, framed=framed)
        self.moved, self.chosen = moved, chosen
        self.cursor = 0
        self._followed = (0, 0)

    def body(self, width: int, height: int) -> list[Line]:
        lines, y = super().body(width, height), self.cursor - self.top
        if self.count and 0 <= y < height:
            overlay = "cursor" if self.active else "resting"
            lines[y] = [(text, f"{roles} {overlay}") for text, roles in fit(lines[y], width)]
        return lines

    def move(self, lines: int) -> None:
        self.cursor = max(min(self.cursor + lines, self.count - 1), 0)
        self._followed = (-1, self.height)
        self.moved()

    def follow(self, *, always: bool = False) -> None:
        """Bring a moved cursor into sight: by a step if it is near, and to the middle after a jump."""
        height = self.height
        if always or self._followed != (self.cursor, height):  # what the wheel has scrolled to stays, for a click
            first, self._followed = not self._followed[1], (self.cursor, height)
            margin = min(self.MARGIN, (height - 1) // 2)
            nudged = min(max(self.top, self.cursor + margin + 1 - height), self.cursor - margin)
            self.top = nudged if abs(nudged - self.top) <= margin + 1 and not first else self.cursor - height // 2
        self.repaint()

    def on_resize(self) -> None:
        self.follow()

    def on_click(self, event: events.Click) -> None:
        x, y = event.x - self.framed, event.y - self.framed
        if 0 <= y < self.height:
            self.click_at(x, y, event.chain)

    def click_at(self, x: int, y: int, clicks: int) -> None:
        if clicks > 1:
            self.chosen()
        elif self.top + y < self.count:
            self.cursor = self.top + y
            self._followed = (self.cursor, self.height)
            self.moved()
