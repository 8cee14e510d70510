"""A layer as a line of the tree, and as a summary."""

from collections import Counter
from collections.abc import Sequence

from mdiff.diffing.findings import count_ops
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
    depth = len(layer.lineage) - 1
    return " " * (depth + min(depth, 2))


def tree_line(view: View, layer: Layer, expanded: bool, width: int) -> Line:
    target = view.target
    counts = target.count(layer.positions)
    worst = next(iter(counts))
    if view.order in MEASURES:
        note = [(words.amount(view.expense_of(layer), view.order), "accent")]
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


def summary(target: Target, positions: Sequence[int], width: int) -> list[Line]:
    """Several rows at once: a layer, or a fold."""
    positions, sides = list(positions), Sides(target, width)
    alarms = sorted((at for at in positions if target.levels[at] >= Level.HAZARD), key=lambda at: -target.levels[at])
    lines = [
        join([[(counted(len(positions), "row"), "bold")], [] if target.alone else words.tally(target.count(positions))])
    ]
    for position in alarms[:_MOST_FINDINGS]:
        cause = detail.headline(target, target.rows[position])
        lines.append([*brief(target, position, width // 2), GAP, (cause, Level(target.levels[position]).label)])
    ops = count_ops([target.rows[position] for position in positions])
    return [
        *lines,
        *sides.header(),
        *detail.costs(sides, target.costs[positions].sum(axis=0).tolist()),
        *sides.row("nodes", *([(f"{side.total():,}", "")] for side in ops)),
        *sides.row("ops", *map(op_list, ops)),
    ]


def op_list(ops: Counter[str]) -> Line:
    return join(([(op, "op"), (f"×{count:,}" * (count > 1), "muted")] for op, count in ops.most_common()), (" ", ""))
