"""A layer as a line of the tree, and as a summary."""

from collections import Counter

import numpy as np

from mdiff.graph import Array
from mdiff.text import counted
from mdiff.tui.draw import detail, words
from mdiff.tui.draw.names import clip
from mdiff.tui.draw.rows import brief
from mdiff.tui.draw.sides import Sides
from mdiff.tui.draw.spans import GAP, Line, join, spread, width_of
from mdiff.tui.state.cost import MEASURES
from mdiff.tui.state.layers import Layer
from mdiff.tui.state.levels import Level
from mdiff.tui.state.target import Target
from mdiff.tui.state.view import View

_MOST_FINDINGS = 3


def indent(layer: Layer) -> str:
    """Two cells for each of the first levels and one for the rest, which leaves room for deep names."""
    depth = len(layer.ancestry) - 1
    return " " * (depth + min(depth, 2))


def tree_line(view: View, layer: Layer, expanded: bool, width: int) -> Line:
    target = view.target
    counts = target.count(layer.positions)
    worst = next(iter(counts))
    if view.order in MEASURES:
        note = [(words.amount(view.expense_of(layer.positions), view.order), "accent")]
    elif target.alone:
        note = [(f"{len(layer.positions):,}", "muted")]
    else:
        alarms = {level: count for level, count in counts.items() if level >= Level.HAZARD}
        note = words.signs(alarms or ({worst: counts[worst]} if worst != Level.NONE else {}))
    marked = view.marks[view.current].issuperset(layer.positions)
    prefix = indent(layer) + ("  " if not layer.children else "▾ " if expanded else "▸ ")
    name = clip(layer.name, width - len(prefix) - width_of(note) - 2)
    role = f"{worst.label} bold" if worst >= Level.HAZARD else ""
    return spread([("●" if marked else " ", "accent"), (prefix, "muted"), (name, role)], [(" ", ""), *note], width)


def summary(target: Target, positions: Array, width: int) -> list[Line]:
    """Several rows at once: a layer, or a fold."""
    sides, levels = Sides(target, width), target.levels[positions]
    tally = [] if target.alone else words.tally(target.count(positions))
    lines = [join([[(counted(len(positions), "row"), "bold")], tally])]
    for position in positions[np.argsort(-levels, kind="stable")[:_MOST_FINDINGS]].tolist():
        if (level := Level(target.levels[position])) >= Level.HAZARD:
            cause = detail.headline(target, target.rows[position])
            lines.append([*brief(target, position, width // 2), GAP, (cause, level.label)])
    if totals := target.totals(positions):
        lines += [
            *sides.header(),
            *detail.costs(sides, totals.costs),
            *sides.row("nodes", *([(f"{side.total():,}", "")] for side in totals.ops)),
            *sides.row("ops", *map(op_list, totals.ops)),
        ]
    return lines


def op_list(ops: Counter[str]) -> Line:
    counts = ([(op, "op"), (f"×{count:,}" if count > 1 else "", "muted")] for op, count in ops.most_common())
    return join(counts, (" ", ""))
