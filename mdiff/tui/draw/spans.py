"""A line is a list of spans: text, and the roles that a theme gives colours to. Text is never parsed as markup."""

import re
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, chop_cells, set_cell_size

from mdiff.text import visible

Span = tuple[str, str]  # the text, and roles such as "behavior bold"
Line = list[Span]

GAP: Span = ("  ", "")
LOGO: Line = [("mdiff", "accent bold"), GAP]


def width_of(line: Iterable[Span]) -> int:
    return sum(cell_len(visible(text)) for text, _ in line)


def fit(line: Iterable[Span], width: int) -> Line:
    """Exactly this wide: filled up, or cut with an ellipsis. Control characters become visible here."""
    fitted = [(visible(text[: 4 * width + 1]), roles) for text, roles in line if text]
    spare = width - sum(cell_len(text) for text, _ in fitted)
    if spare >= 0:
        return [*fitted, (" " * spare, "")]
    while fitted:
        text, roles = fitted.pop()
        spare += cell_len(text)
        if spare > 0:
            return [*fitted, (set_cell_size(text, spare - 1) + "…", roles)]
    return []


def spread(left: Line, right: Line, width: int) -> Line:
    """`left` and `right` at the two ends, `left` giving way."""
    return fit([*fit(left, max(width - width_of(right), 0)), *right], width)


def join(parts: Iterable[Line], between: Span = GAP) -> Line:
    return [span for part in parts if part for span in (between, *part)][1:]


def wrap(line: Line, width: int, indent: int = 0) -> list[Line]:
    """Broken at blanks where possible. Lines after the first are indented."""
    if width_of(line) <= width or width < indent + 2:
        return [line]
    lines: list[Line] = [[]]
    used = 0
    for text, roles in line:
        for word in re.findall(r"\s+|\S+", visible(text)):
            for piece in chop_cells(word, width - indent):
                if used + cell_len(piece) > width:
                    if piece.isspace():
                        used = width
                        continue
                    lines.append([(" " * indent, "")])
                    used = indent
                lines[-1].append((piece, roles))
                used += cell_len(piece)
    return lines


def table(rows: Sequence[Sequence[Line]], right: Iterable[int] = ()) -> list[Line]:
    """Columns as wide as their contents. Those listed in `right` are aligned to the right."""
    widths, right = [max(map(width_of, column)) for column in zip(*rows)], set(right)
    return [
        join(
            spread([], cell, width) if index in right else fit(cell, width)
            for index, (cell, width) in enumerate(zip(row, widths))
        )
        for row in rows
    ]


def rule(corners: str, title: Span, width: int, role: str) -> Line:
    """The top of a frame with its title on the left, or the bottom with its title on the right."""
    label = fit([(" ", ""), title], min(width_of([title]) + 1, max(width - 5, 0))) if title[0] else []
    label += [(" ", "")] if label else []
    rest = "─" * (width - 3 - width_of(label))
    before, after = ("─", rest) if corners == "╭╮" else (rest, "─")
    return fit([(corners[0] + before, role), *label, (after + corners[1], role)], width)


def heading(title: str) -> Line:
    return [(title, "accent bold")]


def progress(stage: str, done: int, total: int, width: int) -> Line:
    filled = width * min(done, total) // total if total else 0
    return [(f" {stage} ", "muted"), ("━" * filled, "accent"), ("─" * (width - filled), "muted")]
