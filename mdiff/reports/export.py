"""The JSON export. Its form is published in mdiff/export.schema.json."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from mdiff import __version__
from mdiff.graph import Model, Node
from mdiff.reports.digests import row_digest
from mdiff.reports.run_export import figures_json, run_json
from mdiff.results.backends import shares_of
from mdiff.results.causes import causes_of
from mdiff.results.diff import Change, Comparison, Diff, Impact, Row, Status
from mdiff.text import visible

SCHEMA_VERSION = 1

Json = dict[str, Any]


def export(
    diff: Diff, rows: Sequence[Sequence[Row]] | None = None, interface: Sequence[Sequence[Change]] | None = None
) -> bytes:
    """The whole diff or, given a list for each comparison, only those rows and those interface changes."""
    comparisons = []
    for index, whole in enumerate(diff.comparisons):
        chosen = replace(
            whole,
            rows=whole.rows if rows is None else list(rows[index]),
            interface=whole.interface if interface is None else list(interface[index]),
        )
        body = _comparison_json(chosen)
        targets: list[int | None] = [diff.models.index(target) for target in whole.targets if target in diff.models]
        comparisons += [{"a": 0, "b": target, **body} for target in targets or [None]]
    document = {
        "schema_version": SCHEMA_VERSION,
        "mdiff_version": __version__,
        "models": [_model_json(model) for model in diff.models],
        "comparisons": sorted(comparisons, key=lambda comparison: comparison["b"] or 0),
    }
    return orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def row_json(row: Row) -> Json:
    digest = row_digest(row)
    extras = {
        "graph": row.graph,
        "part": row.part,
        "within": list(row.within),
        "chain": list(row.chain),
        "digest": digest,
        "wiring": (digest or not row.a) and row.wiring(),
        "accepted": row.accepted,
    }
    return {
        "status": row.status.value,
        "impact": row.impact.label,
        "layer": row.layer,
        "matched_by": row.matched_by,
        "a": [_node_json(node) for node in row.a],
        "b": [_node_json(node) for node in row.b],
        "changes": [change_json(change) for change in row.changes],
        "hazards": list(row.hazards),
        **_stated(extras),
    }


def change_json(change: Change) -> Json:
    error = change.error and _plain(change.error._asdict())
    return {
        "field": change.field,
        "a": _plain(change.a),
        "b": _plain(change.b),
        "impact": change.impact.label,
        "text": change.text,
        **_stated({"error": error, "witness": change.witness, "hazard": change.hazard}),
        **_stated({"wiring": change.wiring, "accepted": change.accepted}),
    }


def _comparison_json(comparison: Comparison) -> Json:
    rows, interface = comparison.rows, comparison.interface
    impacts, statuses = comparison.count_impacts(), Counter(row.status for row in rows)
    figures = dict(comparison.measured)
    pending = ["the weights had not been compared yet"] if comparison.weights_pending else []
    return {
        "summary": {
            "differs": comparison.differs,
            "impact": comparison.impact.label,
            "impacts": {impact.label: impacts[impact] for impact in Impact},
            "statuses": {status.value: statuses[status] for status in Status},
            "hazards": sum(len(row.hazards) for row in rows) + sum(bool(change.hazard) for change in interface),
        },
        "causes": _causes_json(rows, interface),
        "interface": [change_json(change) for change in interface],
        "unchecked": _plain([*comparison.unchecked, *pending]),
        "notes": _plain(comparison.notes),
        **_stated({"stale": comparison.stale}),
        **({"run": _plain(run_json(comparison.run, rows))} if comparison.run else {}),
        "rows": [
            row_json(row) | ({"run": _plain(figures_json(figures[row]))} if row in figures else {}) for row in rows
        ],
    }


def _causes_json(rows: list[Row], interface: list[Change]) -> list[Json]:
    index = {row: position for position, row in enumerate(rows)}
    return [
        {"impact": cause.impact.label, "text": _plain(cause.text), "rows": [index[row] for row in cause.rows]}
        | _stated({"remedy": cause.remedy})
        for cause in causes_of(rows, interface)
    ]


def _model_json(model: Model) -> Json:
    about = {"path": model.address, "format": model.format, "description": model.description}
    parts = [{"name": name, **_model_json(part)} for name, part in model.parts.items()]
    backends = [{"name": it.backend, "nodes": it.ops.total(), "calls": it.calls} for it in shares_of(model)]
    extras = _stated({"label": model.label, "parts": parts, "backends": backends})
    return {key: _plain(value) for key, value in (about | extras).items()}


def _node_json(node: Node) -> Json:
    spelled: Json = {"name": node.name, "op": node.op, "outputs": list(node.outputs)}
    source, backend = node.source and _plain(node.source._asdict()), node.backend and node.backend.name
    return spelled | _stated({"stamps": list(node.stamps), "source": source, "backend": backend})


def _stated(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def _plain(value: Any) -> Any:
    """JSON has no infinity and no NaN, and a null in their place would read as "absent"."""
    match value:
        case None | bool():
            return value
        case int():
            return value if -(2**63) <= value < 2**64 else str(value)
        case str():  # a file's name need not be Unicode
            return value if value.isascii() else value.encode(errors="backslashreplace").decode()
        case np.generic() | np.ndarray():
            return _plain(value.tolist())
        case float():
            return value if math.isfinite(value) else str(value)
        case list() | tuple():
            return [_plain(item) for item in value]
        case Mapping():
            return {str(key): _plain(item) for key, item in value.items()}
    return visible(str(value))
