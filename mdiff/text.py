"""Wording that the reports and the browser share."""

from collections.abc import Iterable


def visible(text: str) -> str:
    """The text with control, direction and other invisible characters spelled out, so that a terminal obeys none."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Iterable[str], most: int = 3) -> str:
    """The first few distinct names, as in: a, b, c and 4 more."""
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - most
    return ", ".join(distinct[:most]) + (f" and {rest:,} more" if rest > 0 else "")
