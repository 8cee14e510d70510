"""Shortening names so that what tells them apart stays."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from weakref import WeakKeyDictionary

from rich.cells import cell_len

from mdiff.graph import Node
from mdiff.reports.wording import node_name
from mdiff.text import visible
from mdiff.tui.state.target import Target

_WORD = re.compile(r"[^\W_]+")
_GAPS = re.compile(r"[\W_]*…[\W_]*")
_SAMPLE = 2000  # rows
_LONGEST = 300


class Shortener:
    """Leaves out the words that most names have, and numbers last of all."""

    def __init__(self, names: Iterable[str]) -> None:
        self._frequency = Counter(word for name in names for word in set(_WORD.findall(name)))
        self.shorten = lru_cache(1024)(self._shorten)

    def _shorten(self, name: str, width: int) -> str:
        name = visible(clip(name, _LONGEST))
        words = [word for word in _WORD.findall(name) if len(word) > 1 and not word.isdigit()]
        for word in sorted(words, key=lambda word: -self._frequency[word])[:-1]:
            if cell_len(name) <= width:
                break
            name = _GAPS.sub("…", re.sub(rf"(?<![^\W_]){word}(?![^\W_])", "…", name, count=1))
        return clip(name, width)


def clip(text: str, width: int) -> str:
    """Without its middle, if it is too wide."""
    if cell_len(text) <= width:
        return text
    for kept in range(min(width, len(text)) - 1, 0, -1):
        clipped = f"{text[: kept // 3]}…{text[kept // 3 - kept :]}"
        if cell_len(clipped) <= width:
            return clipped
    return "…"


def name_of(node: Node) -> str:
    """Without the op that exporters append to a scope, since the op is shown beside it."""
    name = node_name(node)
    return name.removesuffix(f"/{node.op}").strip("/") or name


_shorteners: WeakKeyDictionary[Target, Shortener] = WeakKeyDictionary()


def shorten(target: Target, name: str, width: int) -> str:
    if target not in _shorteners:
        sample = target.rows[:: len(target.rows) // _SAMPLE | 1]
        _shorteners[target] = Shortener(name_of(node) for row in sample for node in (*row.a, *row.b))
    return _shorteners[target].shorten(name, width)
