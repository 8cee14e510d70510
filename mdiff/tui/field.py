"""A line to type in."""

from dataclasses import replace
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widgets import Input


class Field(Input):
    """Edited at once by each key. Textual's own queues them, so an Enter in the same burst would overtake them."""

    BINDINGS: ClassVar[list[BindingType]] = [
        replace(key, priority=True) for key in Binding.make_bindings(Input.BINDINGS)
    ]

    def __init__(self, value: str = "", placeholder: str = "") -> None:
        super().__init__(value, placeholder, compact=True, select_on_focus=False)
        self.cursor_blink = False

    def put(self, character: str) -> None:
        self.replace(character, *self.selection)
