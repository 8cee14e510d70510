"""How the text reports name models, steps and settings."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdiff.graph import Graph, Model, Node, Tensor
from mdiff.results.diff import Comparison, Impact, Row, Status
from mdiff.results.exit_status import hazards_of, items_of, run_changes
from mdiff.text import counted, some_of

MOST_VALUES = 8  # of a constant that is spelled out
_MOST_OPS = 4

_VERDICTS = {
    Impact.BEHAVIOR: "Results differ",
    Impact.UNKNOWN: "Results may differ",
    Impact.PRECISION: "Equal up to precision",
    Impact.LAYOUT: "Equal up to layout",
    Impact.NONE: "The same arithmetic",
}


def verdict(comparison: Comparison) -> str:
    """As in "Results differ: 1 behavior, 2 hazards, 64 precision". It never claims more than was compared."""
    items = items_of(comparison)
    unreviewed = [item for item in items if not item.accepted]
    impacts = Counter(item.impact for item in unreviewed if not isinstance(item, Row) or item.status != Status.SAME)
    measured = [finding for finding in run_changes(comparison) if not finding.accepted]
    kinds = Counter(finding.field for finding in measured)
    hazards = sum(bool(hazards_of(item)) for item in (*unreviewed, *measured))
    accepted = len(items) - len(unreviewed)
    worst = max([*impacts, *(finding.impact for finding in measured)], default=Impact.NONE)
    headline = _VERDICTS[worst] if impacts or worst else "No difference"
    if worst < Impact.UNKNOWN and comparison.run and comparison.run.ruined:
        headline = "Rounding ruins the results"
    elif worst < Impact.UNKNOWN and any(row.ruin and not row.accepted for row in comparison.rows):
        headline = "Rounding ruins a tensor"
    elif worst < Impact.UNKNOWN:
        headline += " in what could be compared" if comparison.unchecked else ""
        headline += " among the filtered rows" if comparison.filtered else ""
        headline += ", apart from what was accepted" if accepted else ""
    counts = [
        *([counted(kinds["divergence"], "divergence")] if kinds["divergence"] else []),
        *([f"{counted(kinds['output'], 'output')} not close"] if kinds["output"] else []),
        *(f"{impacts[impact]:,} {impact.label}" for impact in (Impact.BEHAVIOR, Impact.UNKNOWN) if impacts[impact]),
        *([counted(hazards, "hazard")] if hazards else []),
        *(f"{impacts[impact]:,} {impact.label}" for impact in (Impact.PRECISION, Impact.LAYOUT) if impacts[impact]),
        *([f"{impacts[Impact.NONE]:,} without effect"] if impacts[Impact.NONE] else []),
        *([f"{accepted:,} accepted"] if accepted else []),
    ]
    return f"{headline}: {', '.join(counts)}" if counts else headline


def about(model: Model) -> str:
    if model.lineage:
        return f"{model.description}, {counted(len(model.lineage.records), 'record')}"
    return f"{model.description}, {counted(sum(1 for graph in model.graphs.values() for _ in graph.walk()), 'node')}"


def ops_of(*rows: Row) -> str:
    """As in "MatMul+Add → linear"."""
    kinds = [kind for row in rows for kind in row.kinds] if len(rows) == 1 else []
    a, b = _ops([node for row in rows for node in row.a], kinds), _ops([node for row in rows for node in row.b], kinds)
    if not (a and b):
        return f"{a or b} {rows[0].status}"
    return a if a == b else f"{a} → {b}"


def _ops(nodes: Sequence[Node], kinds: Sequence[str]) -> str:
    if len(nodes) <= _MOST_OPS:
        return "+".join(node.op for node in nodes)
    if len(set(kinds)) == 1:
        return f"{kinds[0]} as {len(nodes)} nodes"
    return f"{len(nodes)} nodes ({some_of(node.op for node in reversed(nodes))})"


def node_name(node: Node) -> str:
    return node.name or ", ".join(node.outputs)


def signature(node: Node) -> str:
    """As in "Softmax axis=-1". Defaults are filled in, since some tools write them out and others do not."""
    attributes = {**(node.defaults or {}), **node.attributes}
    return " ".join([node.op, *(f"{key}={spell(attributes[key])}" for key in sorted(attributes))])


def spell(value: Any) -> str:
    match value:
        case Graph():
            return "<graph>"
        case Tensor() if value.size <= MOST_VALUES and not value.absent:
            return f"{value.storage}:{spell(value.array())}"
        case Tensor():
            return repr(value)
        case np.ndarray():
            return spell(value.tolist())
        case list() | tuple():
            return f"[{','.join(map(spell, value))}]"
        case float() if abs(value) < 1e38 and float(np.float32(value)) == value:
            return str(float(str(np.float32(value))))  # 1e-05, not 9.999999747378752e-06
    return str(value)
