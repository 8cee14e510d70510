"""The lines of the list: both sides of a row, a fold or a repeated finding."""

import numpy as np
from rich.cells import cell_len

from mdiff.graph import Array, Node
from mdiff.results.diff import Row, Status
from mdiff.results.grouping import shared_layer
from mdiff.text import counted, visible
from mdiff.tui.draw import run, words
from mdiff.tui.draw.names import clip, name_of, shorten
from mdiff.tui.draw.spans import GAP, Line, Span, fit, spread
from mdiff.tui.state.cost import MEASURES
from mdiff.tui.state.levels import Level
from mdiff.tui.state.target import Target
from mdiff.tui.state.view import View

GUTTER = 4  # cells

STATUS_SIGNS: dict[Status, Span] = {
    Status.SAME: ("│", "muted"),
    Status.CHANGED: words.CHANGED,
    Status.REWRITTEN: ("»", "accent"),
    Status.ADDED: ("+", "added bold"),
    Status.REMOVED: ("-", "removed bold"),
}
_ROOM_FOR_SHAPES = 58
_MANY = 16  # nodes


def side_width(view: View, width: int) -> int:
    columns = run.columns_width(view.target)
    room = width - GUTTER - columns - bool(columns)  # their titles end a cell before the frame's corner
    return room if view.target.alone else (room - 3) // 2


def draw(view: View, line: int, width: int) -> Line:
    target, positions = view.target, view.listing[line]
    row, level = target.rows[positions[0]], Level(target.levels[positions].max())
    gutter = [_mark(view, positions), (" ", "") if target.alone else words.sign(level), _flag(row, level), (" ", "")]
    if len(positions) > 1 and not view.grouped:
        return [gutter[0], ("⋯  ", "muted"), *_fold(target, positions, width - GUTTER)]
    room, role = side_width(view, width), f"{level.label} bold" if level >= Level.HAZARD else ""
    if not row.a and not row.b:
        a, b = (_interface(row, side, room, role) for side in (0, 1))
    else:
        a, b = (_side(view, positions, side, room, role) for side in (0, 1))
    sides = a if target.alone else [*a, (" ", ""), STATUS_SIGNS[row.status], (" ", ""), *b]
    return [*gutter, *sides, *run.columns(target, positions)]


def title(view: View, width: int) -> str:
    """Each model's name above its column."""
    room = side_width(view, width)
    a, b = (clip(visible(name), room - 2) for name in view.target.names)
    text = f"{a} {'─' * (room + 3 - cell_len(a))} {b}" if b else a
    heads = run.column_titles(view.target)
    return f"{text} {'─' * (room + (not b) * 2 - 1 - cell_len(b or a))}{heads}" if heads else text


def subtitle(view: View, width: int) -> str:
    shown = len(view.listing.order)
    parts = [f"in {clip(scope.title, width // 3)}" for scope in view.scopes[-1:]]
    parts += ["repeats grouped"] if view.grouped else ([f"by {view.order}"] if view.order != "graph" else [])
    if view.order in MEASURES and not view.grouped:
        parts.append(f"{words.amount(view.expense_of(view.listing.order), view.order)} in all")
    place = f"{view.listing.starts[view.line] + 1:,} of {shown:,}" if shown else "0"
    return " · ".join([*parts, place + (" matching" if view.query else "")])


def brief(target: Target, position: int, width: int) -> Line:
    """A row in one short piece: sign, op and name."""
    row = target.rows[position]
    nodes = row.a or row.b
    if not nodes:
        return [words.sign(target.levels[position]), (f" {row.changes[0].field}", "")]
    op = _ops(row, nodes, max(width * 9 // 20, 8))
    name = shorten(target, label(row, nodes), width - cell_len(op) - 3)
    return [words.sign(target.levels[position]), (f" {op} ", ""), (name, "muted")]


def label(row: Row, nodes: list[Node]) -> str:
    """The name of a side. No single node stands for a large part of A, and its layer does."""
    return row.layer if nodes is row.a and len(nodes) > _MANY and row.layer else name_of(principal(row, nodes))


def principal(row: Row, nodes: list[Node]) -> Node:
    """The node that a side is named after: the first that does the step's own work, or else the last."""
    return next((node for node in nodes if _does_the_work(row, node)), nodes[-1])


def _does_the_work(row: Row, node: Node) -> bool:
    return any(op.kind in row.kinds for op in node.meaning)


def _mark(view: View, positions: Array) -> Span:
    marks = view.marks[view.current]
    marked = len(marks.intersection(positions.tolist())) if marks else 0
    return "●" if marked == len(positions) else "○" if marked else " ", "accent"


def _flag(row: Row, level: Level) -> Span:
    """A hazard, where a worse sign has taken its place."""
    return words.sign(Level.HAZARD) if row.hazards and level > Level.HAZARD else (" ", "")


def _side(view: View, positions: Array, side: int, width: int, role: str) -> Line:
    target = view.target
    row = target.rows[positions[0]]
    nodes = row.b if side else row.a
    if not nodes:
        return fit([], width)
    name, note = label(row, nodes), ""
    if len(positions) > 1 and not (side and row.a):
        name = shared_layer([target.rows[at] for at in positions[[0, len(positions) // 2, -1]]]) or name
    if view.grouped:
        note = f"×{len(positions):,}".rjust(6) if len(positions) > 1 else " " * 6
    elif view.order in MEASURES:
        figure = target.costs[positions[0], side, MEASURES.index(view.order)]
        note = (words.amount(figure, view.order) if figure else "").rjust(8)
    elif width >= _ROOM_FOR_SHAPES:
        result = row.frames[side].value(nodes[-1].outputs[0]).shape if nodes[-1].outputs else None
        note = clip(words.shape(result), width // 5).rjust(width // 5 + 1)
    op_width = min(max((width - len(note)) * 9 // 20, 8), 24)
    name_width = width - len(note) - op_width - 1
    prefix = "┊ " * len(row.within)
    if any(node.bodies for node in nodes):
        prefix += "▸ "
    return [
        *fit([(prefix, "muted"), (shorten(target, name, name_width - len(prefix)), role)], name_width),
        (" ", ""),
        *fit([(_ops(row, nodes, op_width), role or "op")], op_width),
        (note, "accent" if view.grouped or view.order in MEASURES else "muted"),
    ]


def _ops(row: Row, nodes: list[Node], width: int) -> str:
    spelled = words.ops(nodes)
    if len(spelled) <= width:
        return spelled
    if len(nodes) > 1 and len(set(row.kinds)) == 1 and not any(_does_the_work(row, node) for node in nodes):
        whole = f"{row.kinds[0]} as {len(nodes)} nodes"  # "Mul +4" would not tell that this is a GELU
        return whole if len(whole) <= width else clip(f"{row.kinds[0]} ({len(nodes)})", width)
    if len(nodes) > _MANY:
        return clip(f"{len(nodes):,} nodes", width)
    op, more = principal(row, nodes).op, f" +{len(nodes) - 1}" if len(nodes) > 1 else ""
    return (op if len(op + more) <= width else op[: width - len(more) - 1] + "…") + more


def _interface(row: Row, side: int, width: int, role: str) -> Line:
    change = row.changes[0]
    text = clip(words.setting(change.b if side else change.a), width if side else width * 2 // 5)
    if side:
        return fit([(text, role or "op")], width)
    return spread([(clip(change.field, width - cell_len(text) - 1), role)], [(text, role or "op")], width)


def _fold(target: Target, positions: Array, width: int) -> Line:
    interface = int(np.searchsorted(positions, len(target.comparison.interface)))
    ends = (_block_of(target.outline.layers[at]) for at in positions[[min(interface, len(positions) - 1), -1]])
    span = " … ".join(clip(block, width // 4) for block in dict.fromkeys(ends) if block)
    left = [(counted(len(positions), "row"), "muted italic"), GAP, (span, "muted italic")]
    return spread(left, [(" ", ""), *words.signs(target.count(positions))], width)


def _block_of(layer: str) -> str:
    """The first numbered part of a path, or else its last."""
    parts = layer.split("/")
    return next((part for part in parts if part[-1:].isdigit()), parts[-1])
