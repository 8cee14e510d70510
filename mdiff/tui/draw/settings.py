"""The attributes of both sides of a row, paired although each file has its own names for them."""

from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from mdiff.graph import Node
from mdiff.results.diff import Change, Impact, Row
from mdiff.results.query import plain_name
from mdiff.tui.draw import words
from mdiff.tui.draw.rows import principal
from mdiff.tui.draw.sides import Sides, contrast
from mdiff.tui.draw.spans import Line
from mdiff.tui.state.levels import OF_IMPACT, Level

_MOST = 60


class Attribute(NamedTuple):
    key: str
    text: str
    default: bool = False
    op: str = ""  # whose it is, where a side has several nodes


class Setting(NamedTuple):
    label: str
    a: Attribute | None
    b: Attribute | None
    differs: bool
    change: Change | None = None  # what the comparison made of that

    @property
    def idle(self) -> bool:
        """Whether neither file mentions it, and nothing hangs on it."""
        return not self.differs and all(side.default for side in (self.a, self.b) if side)


def settings_of(row: Row) -> list[Setting]:
    """Those that differ come first. A change that is about an attribute is shown on that attribute's line."""
    changes = {change.field: change for change in row.changes if not change.error}
    lone = bool(row.a) != bool(row.b)  # its change is the row itself
    found = []
    for ours, theirs in _pair_nodes(row):
        same_op = bool(ours and theirs and ours.op == theirs.op)
        for a, b in _pair_up(_attributes(ours, row.a), _attributes(theirs, row.b)):
            keys = [attribute.key for attribute in (a, b) if attribute]
            differs = _bare(a.text) != _bare(b.text) if a and b else same_op
            field = next((key for key in keys if key in changes), None) if differs else None
            found.append(Setting(keys[0], a, b, differs, changes.pop(field) if field else None))
    for field, change in changes.items():
        a, b = (Attribute(field, words.setting(side)) for side in (change.a, change.b))
        notable = change.impact >= Impact.UNKNOWN or not (row.a or row.b) or any(s.label == field for s in found)
        found += [Setting(field, a, b, True, change)] if (a.text or b.text) and notable and not lone else []
    distinct: dict[object, Setting] = {}
    for setting in sorted(found, key=lambda s: -s.change.impact if s.change else 2 - s.differs):
        distinct.setdefault(setting[:3], setting)
    return [setting for index, setting in enumerate(distinct.values()) if setting.differs or index < _MOST]


def draw_setting(sides: Sides, setting: Setting) -> list[Line]:
    label, a, b, differs, change = setting
    level = OF_IMPACT[change.impact] if change else Level.NONE
    sign = words.sign(level) if level > Level.NONE else words.CHANGED
    role = sign[1] + (" bold underline" if level >= Level.HAZARD else "") if differs else ""
    ours, theirs = contrast(a.text if a else "", b.text if b else "", role)
    return sides.row(label, _annotated(ours, a, label), _annotated(theirs, b, label), sign=sign if differs else None)


def _pair_nodes(row: Row) -> list[tuple[Node | None, Node | None]]:
    """The nodes that do the work, and those of an op that each side has once. Others have no counterpart."""
    if not (row.a and row.b):
        return [(node, None) if row.a else (None, node) for node in (row.a or row.b)[:_MOST]]
    counts = [Counter(plain_name(node.op) for node in nodes) for nodes in (row.a, row.b)]
    single = {plain_name(node.op): node for node in row.b if counts[1][plain_name(node.op)] == 1}
    pairs = {node: single[op] for node in row.a if (op := plain_name(node.op)) in single and counts[0][op] == 1}
    ours, theirs = principal(row, row.a), principal(row, row.b)
    if ours not in pairs and theirs not in pairs.values():
        pairs = {ours: theirs} | pairs
    return [
        *pairs.items(),
        *((node, None) for node in row.a[:_MOST] if node not in pairs),
        *((None, node) for node in row.b[:_MOST] if node not in pairs.values()),
    ]


def _attributes(node: Node | None, side: list[Node]) -> list[Attribute]:
    if node is None:
        return []
    return [
        Attribute(key, words.setting(value), default, node.op * (len(side) > 1))
        for default, attributes in ((False, node.attributes), (True, node.defaults or {}))
        for key, value in attributes.items()
    ]


def _pair_up(a: list[Attribute], b: list[Attribute]) -> Iterator[tuple[Attribute | None, Attribute | None]]:
    """By name, then by similar name: formats write `axis` and `axes`, `epsilon` and `eps`."""

    def stem(attribute: Attribute) -> str:
        return attribute.key.lower()

    left, exact = list(b), set(map(stem, a))
    for attribute in a:
        key = stem(attribute)
        free = [name for name in map(stem, left) if name == key or name not in exact]
        close = get_close_matches(key, free, 1, 0.75) or [name for name in free if _abbreviates(name, key)]
        yield attribute, left.pop([*map(stem, left)].index(close[0])) if close else None
    yield from ((None, attribute) for attribute in left)


def _abbreviates(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return len(short) > 2 and long.isalpha() and long.startswith(short)


def _bare(text: str) -> str:
    """One format writes -1 where another writes [-1]."""
    return text.strip("[]").lower()


def _annotated(text: Line, attribute: Attribute | None, label: str) -> Line:
    if attribute is None:
        return []
    spelling = [(f"{attribute.key} ", "muted")] if attribute.key != label else []
    note = " of ".join(filter(None, ("default" if attribute.default else "", attribute.op)))
    return [*spelling, *text, *([(f" ({note})", "muted")] if note else [])]
