"""A small drawing of what feeds a row and what it feeds."""

from collections.abc import Sequence

from mdiff.tui.draw.rows import brief
from mdiff.tui.draw.spans import Line
from mdiff.tui.state.target import Target

_MOST = 5


def draw(target: Target, position: int, width: int) -> list[Line]:
    row = target.rows[position]
    a, b = target.comparison.networks or (target.comparison.a, target.comparison.b)
    nodes, model = (row.a, a) if row.a else (row.b, b)
    if not nodes or not model:
        return []
    graph = model.graphs.get(row.graph) or next(iter(model.graphs.values()), None)
    read, written = {name for n in nodes for name in n.inputs}, {name for n in nodes for name in n.outputs}
    above, below = _rows(target, target.producers[position], width), _rows(target, target.consumers[position], width)
    if graph and not row.within:
        above += [[("input ", "muted"), (port.name, "")] for port in graph.inputs if port.tensor in read]
        below += [[("output ", "muted"), (port.name, "")] for port in graph.outputs if port.tensor in written]
    sign, *rest = brief(target, position, width)
    return [
        *([("├── " if index else "╭── ", "muted"), *line] for index, line in enumerate(above)),
        *([[("▼", "muted")]] if above else []),
        [sign, *((text, "bold") for text, _ in rest)],
        *([("├─▶ " if index < len(below) else "╰─▶ ", "muted"), *line] for index, line in enumerate(below, 1)),
    ]


def _rows(target: Target, positions: Sequence[int], width: int) -> list[Line]:
    lines = [brief(target, position, width - 4) for position in positions[:_MOST]]
    return lines + ([[(f"{len(positions) - _MOST:,} more", "muted")]] if len(positions) > _MOST else [])
