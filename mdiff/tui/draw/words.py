"""Numbers, shapes and values in few characters."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mdiff.graph import UNKNOWN_SHAPE, Dim, Graph, Inline, Node, Tensor, Value
from mdiff.reports.wording import MOST_VALUES, spell
from mdiff.text import counted
from mdiff.tui.draw.spans import GAP, Line, Span, join
from mdiff.tui.state.levels import Level

SIDES = "AB"
CHANGED: Span = ("~", "accent")

_LONGEST_LIST = 64


def sign(level: int) -> Span:
    return Level(level).sign, Level(level).label


def remedy(text: str) -> Line:
    return [GAP, ("usual remedy: ", "accent bold"), (text, "")]


def tally(counts: Mapping[Level, int]) -> Line:
    """The counts in words: "! 1 behavior  ≈ 64 precision"."""
    return join([(f"{level.sign} {_tallied(level, count)}", level.label)] for level, count in counts.items())


def _tallied(level: Level, count: int) -> str:
    if level is Level.HAZARD:
        return counted(count, level.label)
    return f"{count:,} {'equivalent' if level is Level.NONE else level.label}"


def signs(counts: Mapping[Level, int]) -> Line:
    """The counts in brief: "!1 ≈64"."""
    return join(([(f"{level.sign}{count:,}", level.label)] for level, count in counts.items()), (" ", ""))


def amount(number: float, measure: str) -> str:
    """A count such as 1.2M, or for any measure but parameters a size such as 4.8 MB."""
    units = ("", "k", "M", "G", "T") if measure == "parameters" else (" B", " kB", " MB", " GB", " TB")
    power = sum(abs(number) >= 999.5 * 1000**step for step in range(len(units) - 1))
    return f"{number / 1000**power:.3g}{units[power]}"


def percent(share: float) -> str:
    return f"{share:,.0%}" if share >= 0.0995 else f"{share * 100:.2g}%"


def shape(dims: Sequence[Dim] | None) -> str:
    if dims is None or dims is UNKNOWN_SHAPE:
        return ""
    return "×".join("?" if dim is None else str(dim) for dim in dims) or "scalar"


def value(described: Value) -> str:
    text = f"{described.dtype} {shape(described.shape)}".strip()
    if encoding := described.encoding:
        text += f", {encoding.dtype} scale {encoding.scale:.4g} zero {encoding.zero_point}"
    return text


def tensor(constant: Tensor) -> str:
    """With its values if they are few and at hand: the UI thread never waits for a disk."""
    if isinstance(constant, Inline) and constant.size <= MOST_VALUES:
        return f"{constant.storage} {setting(constant.array())}"
    return f"{constant.storage} {shape(constant.shape)}".strip()


def setting(data: Any) -> str:
    """An attribute, or one side of a change."""
    match data:
        case None:
            return ""
        case Tensor():
            return tensor(data)
        case Graph():
            return f"graph of {counted(len(data.nodes), 'node')}"
        case np.ndarray():
            return setting(list(data) if data.ndim else data[()])
        case list() | tuple():
            return f"[{', '.join(map(setting, data[:_LONGEST_LIST]))}{', …' * (len(data) > _LONGEST_LIST)}]"
    return spell(data)


def ops(nodes: Iterable[Node]) -> str:
    return "+".join(node.op for node in nodes)
