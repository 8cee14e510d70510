"""A table of figures, some of which have a limit."""

from collections.abc import Iterator

MISSED = "**missed**"
SKIPPED = "skipped: run published.py first"
MOST_GROWTH = 12  # for ten times the input

Table = Iterator[list[object]]  # its heading first


def bounded(figure: float, limit: float, unit: str) -> str:
    shown = f"{figure:,.0f}" if unit == " MB" else f"{figure:.2f}"
    return f"{shown}{unit} (at most {limit:,g})" + f" {MISSED}" * (figure > limit)
