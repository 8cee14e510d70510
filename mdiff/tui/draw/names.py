"""Shortening names so that what tells them apart stays."""

import re
from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from weakref import WeakKeyDictionary

from rich.cells import cell_len

from mdiff.graph import Node
from mdiff.reports.wording import node_name
from mdiff.text import visible
from mdiff.tui.state.target import Target

_WORD = re.compile(r"([^\W\d_]+|\d+)")
_GAPS = re.compile(r"[\W_]*…[\W_]*")
_ENDING = re.compile(r"(?:[\W_][^\W_]+){2}$")  # the last two words
_COMMON = 0.1  # the share of names from which an ending is a converter's habit: "_output_0", "_cast_fp16"
_SAMPLE = 2000  # rows
_LONGEST = 200


class Shortener:
    """Leaves out common endings, then the words that most names have, and numbers last of all."""

    def __init__(self, names: Collection[str]) -> None:
        self._frequency = Counter(word for name in names for word in set(_WORD.findall(name)))
        endings = Counter(ending for name in names for ending in _ENDING.findall(name[-40:]))
        self._habits = [ending for ending, count in endings.items() if count > max(_COMMON * len(names), 2)]
        self.shorten = lru_cache(1024)(self._shorten)

    def _shorten(self, name: str, width: int) -> str:
        name = visible(clip(name, _LONGEST))
        if cell_len(name) <= width:
            return name
        name = next((name.removesuffix(habit) + "…" for habit in self._habits if name.endswith(habit)), name)
        parts = _WORD.split(name)  # words at the odd places

        def without(dropped: Collection[int]) -> str:
            return _GAPS.sub("…", "".join("…" if index in dropped else part for index, part in enumerate(parts)))

        words = [index for index in range(1, len(parts), 2) if len(parts[index]) > 1 and not parts[index].isdigit()]
        ranked = sorted(words, key=lambda index: (self._frequency[parts[index]], -index))
        dropped = set(ranked[1:])
        for index in ranked[1:]:
            if cell_len(without(dropped - {index})) > width:
                break
            dropped.remove(index)
        return clip(without(dropped), width)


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
        nodes = [node for row in sample for node in (*row.a, *row.b)]
        _shorteners[target] = Shortener([name for node in nodes for name in (name_of(node), *node.outputs[:1])])
    return _shorteners[target].shorten(name, width)
