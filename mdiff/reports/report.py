"""What the report says and in which order. `plain` and `markdown` only dress it."""

from collections.abc import Sequence
from typing import NamedTuple

from mdiff.graph import Model
from mdiff.reports.backends import on_backends
from mdiff.reports.items import (
    ACCEPTED,
    HAZARD,
    REMARK,
    SIGNS,
    Item,
    findings,
    hazards,
    moves,
    on_cause,
    on_changes,
    remarks,
    rewrites,
    roundings,
    sign_of,
)
from mdiff.reports.listing import listing
from mdiff.reports.run import on_blame, on_run
from mdiff.reports.wording import about, verdict
from mdiff.results.causes import causes_of
from mdiff.results.diff import Comparison, Diff, Impact
from mdiff.results.exit_status import items_of, run_changes

_MOST_FINDINGS = 40  # in a section, so that a retrained model still fits in a pull request's comment


class Report(NamedTuple):
    """On one target, or on one model alone."""

    sign: str
    verdict: str
    models: dict[str, tuple[str, str]]  # by role: the name, and what it is
    sections: dict[str, list[Item]]
    listing: Sequence[str] = ()


def compose(diff: Diff, *, weights: bool = True, in_full: bool = False, lone: str = "") -> list[Report]:
    """`in_full` lists every row. `lone` is "added" or "deleted", for a model whose other side is no file."""
    return [
        _on_target(c, in_full) if c.b else _on_expected(c) if c.run else _on_model(c, weights, lone)
        for c in diff.comparisons
    ]


def _on_model(comparison: Comparison, weights: bool, lone: str) -> Report:
    """The listing leaves out the path, so that git finds no difference in the names of its temporary copies."""
    model = comparison.a
    title = f"{lone.capitalize()} {model.name}: {about(model)}" if lone else about(model)
    sections = {
        "Not read": remarks(model.unread),
        "Backends": [*on_backends({"": model})],
        "Notes": remarks(comparison.notes),
    }
    return Report("", title, {}, _filled(sections), list(listing(comparison, weights)))


def _on_expected(comparison: Comparison) -> Report:
    sections = {"Run": on_run(comparison, _MOST_FINDINGS), "Not compared": remarks(comparison.unchecked)}
    worst = max((finding.impact for finding in run_changes(comparison)), default=Impact.NONE)
    return Report(SIGNS[worst], verdict(comparison), {"A": _on_models([comparison.a])}, _filled(sections))


def _on_target(comparison: Comparison, in_full: bool) -> Report:
    rows = [row for row in comparison.rows if not row.accepted]
    alarms = [row for row in rows if row.impact >= Impact.UNKNOWN]
    risky = [row for row in rows if row.impact < Impact.UNKNOWN and row.hazards]
    harmless = [row for row in rows if row.impact < Impact.UNKNOWN and not row.hazards]
    interface = sorted(comparison.interface, key=lambda change: (-change.impact, not change.hazard))
    causes = [] if in_full else causes_of(rows, [change for change in interface if not change.accepted])
    interface = [change for change in interface if not any(change in cause.changes for cause in causes)]
    most = None if in_full else _MOST_FINDINGS
    sections = {
        "Causes": findings(alarms) if in_full else _first([*map(on_cause, causes)], most),
        "Run": on_run(comparison, most),
        "Blame": on_blame(comparison, in_full),
        "Hazards": findings(risky) if in_full else _first(hazards(rows), most),
        "Interface": _first(on_changes(interface), most),
        "Not compared": remarks(comparison.unchecked),
        "Accepted": _first(findings([row for row in comparison.rows if row.accepted]), most),
        "Accepted, but no longer found": _first(remarks(comparison.stale), most),
        "Backends": [*on_backends({"A": comparison.a, "B": comparison.b})],
        "Notes": remarks(comparison.notes),
        "Harmless": [
            *(findings(harmless) if in_full else rewrites(harmless)),
            *roundings(harmless),
            *moves(comparison),
        ],
    }
    models = {"A": _on_models([comparison.a]), "B": _on_models(comparison.targets)}
    if models["A"] == models["B"]:  # as for a lineage report alone, which tells of both sides
        models = {"both": models["A"]}
    items = [*items_of(comparison), *run_changes(comparison)]
    worst = min(map(sign_of, items), key=f"!?{HAZARD}≈↔={ACCEPTED}".index, default="=")
    return Report(worst, verdict(comparison), models, _filled(sections))


def _on_models(identical: list[Model]) -> tuple[str, str]:
    return ", ".join(model.name for model in identical), about(identical[0]) + (
        ", identical" if len(identical) > 1 else ""
    )


def _first(items: list[Item], most: int | None) -> list[Item]:
    if most is None or len(items) <= most:
        return items
    return [*items[:most], Item(REMARK, "", f"and {len(items) - most:,} more, which --filter and --json show")]


def _filled(sections: dict[str, list[Item]]) -> dict[str, list[Item]]:
    return {title: items for title, items in sections.items() if items}
