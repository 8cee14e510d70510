"""Two values side by side under a label, with the part that differs highlighted."""

import re
from difflib import SequenceMatcher
from functools import partial
from itertools import zip_longest

from rich.cells import cell_len

from mdiff.tui.draw import words
from mdiff.tui.draw.names import clip, shorten
from mdiff.tui.draw.spans import GAP, Line, Span, fit, width_of, wrap
from mdiff.tui.state.target import Target

_TOKEN = re.compile(r"[\w.+-]+|.")
_SHORTEST_NAME = 14
_TALLEST = 6  # lines of one value


class Sides:
    def __init__(self, target: Target, width: int, *, labels: int = 0, whole_names: bool = False) -> None:
        self._whole_names = whole_names
        self._shorten = partial(shorten, target)
        self.names = target.names[: 2 - target.alone]
        self.label_width = min(max(width // 5, 15), 24) if not labels else min(labels + 2, width // 3)
        self.width = min((width - self.label_width) // len(self.names) - 2, 120 // len(self.names))

    def header(self) -> list[Line]:
        labels = [f"{side}: " for side in words.SIDES] if len(self.names) > 1 else [""]
        titles = (label + clip(name, self.width - len(label)) for label, name in zip(labels, self.names))
        return self.row("", *([(title, "muted underline")] for title in titles))

    def row(self, label: str, a: Line, b: Line | None = None, *, sign: Span | None = None) -> list[Line]:
        return self.block(label, wrap(a, self.width)[:_TALLEST], wrap(b or [], self.width)[:_TALLEST], sign=sign)

    def named(self, description: Line, name: str) -> list[Line]:
        """The description in full, and the name: whole, or as much of it as fits on the same line."""
        *lines, last = wrap(description, self.width)
        gap = [GAP] if width_of(last) else []
        room = self.width - width_of([*last, *gap])
        if cell_len(name) > room and self._whole_names:
            return [*lines, *([last] if gap else []), *wrap([(name, "muted")], self.width)[:_TALLEST]]
        if room < min(cell_len(name), _SHORTEST_NAME):
            return [*lines, last]
        return [*lines, [*last, *gap, (self._shorten(name, room), "muted")]]

    def block(self, label: str, a: list[Line], b: list[Line], *, sign: Span | None = None) -> list[Line]:
        label = clip(label, self.label_width - 2)
        head = [("  " + label, "muted")] if sign is None else [sign, (" " + label, sign[1])]
        return [
            [*fit(left, self.label_width), GAP, *fit(x, self.width), *([GAP, *y] if len(self.names) > 1 else [])]
            for left, x, y in zip_longest([head], a, b, fillvalue=Line())
        ]


def contrast(a: str, b: str, role: str) -> tuple[Line, Line]:
    """Both texts, with `role` on the words and numbers that the other lacks."""
    ours, theirs = _TOKEN.findall(a[:400]), _TOKEN.findall(b[:400])
    left: Line = []
    right: Line = []
    for verdict, a_start, a_end, b_start, b_end in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        left.append(("".join(ours[a_start:a_end]), "" if verdict == "equal" else role))
        right.append(("".join(theirs[b_start:b_end]), "" if verdict == "equal" else role))
    return left, right
