"""What opens over the browser: a page to read, a list to pick from, a line to type, a question."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from mdiff.text import visible
from mdiff.tui.draw.spans import Line, width_of
from mdiff.tui.field import Field
from mdiff.tui.keys import SCROLLING
from mdiff.tui.panes import Menu, Page, Pane

T = TypeVar("T")


def _box(title: str, hint: str, *contents: Widget) -> Widget:
    box = Vertical(*contents)
    box.border_title, box.border_subtitle = Content(visible(title)), hint
    return box


class Dialog(ModalScreen[T]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "close", priority=True)]

    def __init__(self, box: Widget) -> None:
        super().__init__()
        self.box = box

    def compose(self) -> ComposeResult:
        yield self.box

    def on_mount(self) -> None:
        self.set_focus(next(iter(self.query(Field)), None))

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.action_close()

    def action_close(self) -> None:
        self.dismiss()

    def action_move(self, lines: int) -> None:
        self.query_one("#body", Pane).move(lines)

    def action_page(self, pages: float) -> None:
        self.action_move(int(pages * self.query_one("#body", Pane).height))


class Sheet(Dialog[None]):
    """Closes on the key that opened it, too."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *SCROLLING,
        Binding("right,l", "pan(16)"),
        Binding("left,h", "pan(-16)"),
        Binding("q,enter,i,m,v,question_mark,f1", "close", priority=True),
    ]

    def __init__(self, title: str, source: Callable[[int], Sequence[Line]], width: int = 124) -> None:
        def lay_out(width: int) -> Sequence[Line]:
            lines = source(width)
            self.box.styles.max_height = len(lines) + 2
            self.page.hint = ("← → scroll · " if any(width_of(line) > width for line in lines) else "") + "esc closes"
            return lines

        self.page: Page = Page(lay_out, "body", title)
        super().__init__(self.page)
        self.box.styles.width = width

    def action_pan(self, cells: int) -> None:
        page = self.page
        page.left = max(min(page.left + cells, max(map(width_of, page.lines), default=0) - page.width), 0)
        page.refresh()


class Choice(NamedTuple):
    line: Line
    value: str


class _Choices(Menu, can_focus=False):
    choices: Sequence[Choice] = ()

    @property
    def count(self) -> int:
        return len(self.choices)

    def draw(self, index: int, width: int) -> Line:
        return self.choices[index].line


class Picker(Dialog[str]):
    """Typing narrows the choices."""

    FRAME = 5  # cells that the box takes beside a line
    BINDINGS: ClassVar[list[BindingType]] = [
        *(key for key in SCROLLING if "ctrl" not in key.key),
        Binding("enter", "choose", priority=True),
    ]

    def __init__(self, title: str, choices: Sequence[Choice], titles: Line | None = None) -> None:
        self.choices = choices
        self.menu: _Choices = _Choices(lambda: self.menu.follow(), self.action_choose, "body", framed=False)
        self.menu.choices = choices
        self.input = Field(placeholder="type to narrow")
        heads = [Page(lambda _: [titles], "titles")] if titles else []
        super().__init__(_box(title, "enter picks · esc closes", self.input, *heads, self.menu))
        self.box.styles.width = max(48, self.FRAME + max(map(width_of, [titles or [], *(c.line for c in choices)])))
        self.box.styles.max_height = len(choices) + len(heads) + 3

    def on_input_changed(self) -> None:
        typed = self.input.value.lower()
        matching = [choice for choice in self.choices if typed in "".join(text for text, _ in choice.line).lower()]
        if matching != self.menu.choices:
            self.menu.choices = matching
            self.menu.move(-self.menu.cursor)

    def action_move(self, lines: int) -> None:
        self.on_input_changed()  # its message may still be on the way
        super().action_move(lines)

    def action_choose(self) -> None:
        self.on_input_changed()
        if self.menu.choices:
            self.dismiss(self.menu.choices[self.menu.cursor].value)


class Prompt(Dialog[str]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "submit", priority=True)]

    def __init__(self, title: str, value: str) -> None:
        self.input = Field(value)
        super().__init__(_box(title, "enter writes · esc cancels", self.input))

    def on_mount(self) -> None:
        self.input.select_all()

    def action_submit(self) -> None:
        self.dismiss(self.input.value.strip())


class Confirm(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "agree", priority=True), Binding("n", "close", priority=True)]

    def __init__(self, title: str, question: str) -> None:
        super().__init__(_box(title, "y yes · n no", Static(visible(question), markup=False)))

    def action_agree(self) -> None:
        self.dismiss(True)
