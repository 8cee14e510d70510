"""What the report says and in which order. `plain` and `markdown` only dress it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mdiff.diffing.findings import group_findings, shared_layer
from mdiff.diffing.result import Change, Comparison, Diff, Impact, Row, Status
from mdiff.diffing.verdict import hazards_of, items_of
from mdiff.graph import Model
from mdiff.reports.listing import listing
from mdiff.reports.wording import about, name_of, node_name, ops_of, verdict
from mdiff.text import some_of

SIGNS = {Impact.BEHAVIOR: "!", Impact.UNKNOWN: "?", Impact.PRECISION: "≈", Impact.LAYOUT: "↔", Impact.NONE: "="}
HAZARD, ACCEPTED, REMARK = "△", "✓", "·"

_MOST_FINDINGS = 40  # in a section, so that a retrained model still fits in a pull request's comment
_MOST_REWRITES = 8
_MOVERS = {"Transpose": "transposes", "Cast": "casts", "QuantizeLinear": "quantisations"}


class Item(NamedTuple):
    sign: str
    place: str  # a layer or a node; may be empty
    text: str
    details: Sequence[str] = ()


class Report(NamedTuple):
    """On one target, or on one model alone."""

    sign: str
    verdict: str
    models: dict[str, tuple[str, str]]  # by role: the name, and what it is
    sections: dict[str, list[Item]]
    listing: Sequence[str] = ()


def compose(diff: Diff, *, weights: bool = True, in_full: bool = False, lone: str = "") -> list[Report]:
    """`in_full` lists every row. `lone` is "added" or "deleted", for a model whose other side is no file."""
    return [_on_target(c, in_full) if c.b else _on_model(c, weights, lone) for c in diff.comparisons]


def _on_model(comparison: Comparison, weights: bool, lone: str) -> Report:
    """The listing leaves out the path, so that git finds no difference in the names of its temporary copies."""
    model = comparison.a
    title = f"{lone.capitalize()} {name_of(model)}: {about(model)}" if lone else about(model)
    sections = {"Not read": _remarks(model.gaps), "Notes": _remarks(comparison.notes)}
    return Report("", title, {}, _filled(sections), list(listing(comparison, weights)))


def _on_target(comparison: Comparison, in_full: bool) -> Report:
    rows = [row for row in comparison.rows if not row.accepted]
    alarms = [row for row in rows if row.impact >= Impact.UNKNOWN]
    hazards = [row for row in rows if row.impact < Impact.UNKNOWN and row.hazards]
    harmless = [row for row in rows if row.impact < Impact.UNKNOWN and not row.hazards]
    interface = sorted(comparison.interface, key=lambda change: (-change.impact, not change.hazard))
    most = None if in_full else _MOST_FINDINGS
    sections = {
        "Causes": _first(_findings(alarms), most),
        "Hazards": _first(_findings(hazards), most),
        "Interface": _first([_on_change(change) for change in interface], most),
        "Not compared": _remarks(comparison.unchecked),
        "Accepted": _first(_findings([row for row in comparison.rows if row.accepted]), most),
        "Accepted, but no longer found": _first(_remarks(comparison.stale), most),
        "Notes": _remarks(comparison.notes),
        "Harmless": [*(_findings(harmless) if in_full else _rewrites(harmless)), *_moves(comparison)],
    }
    models = {"here": _on_models([comparison.a]), "there": _on_models(comparison.targets)}
    worst = min(map(_sign, items_of(comparison)), key=f"!?{HAZARD}≈↔={ACCEPTED}".index, default="=")
    return Report(worst, verdict(comparison), models, _filled(sections))


def _on_models(identical: list[Model]) -> tuple[str, str]:
    return ", ".join(map(name_of, identical)), about(identical[0]) + (", identical" if len(identical) > 1 else "")


def _sign(item: Row | Change) -> str:
    if item.accepted:
        return ACCEPTED
    return HAZARD if item.impact < Impact.UNKNOWN and hazards_of(item) else SIGNS[item.impact]


def _on_change(change: Change) -> Item:
    return Item(_sign(change), "", change.text, [f"hazard: {hazard}" for hazard in hazards_of(change)])


def _findings(rows: list[Row]) -> list[Item]:
    return [_on_group(group) for group in sorted(group_findings(rows), key=lambda group: -group[0].impact)]


def _on_group(group: list[Row]) -> Item:
    row = group[0]
    place = "/".join(filter(None, [row.graph, *row.within, shared_layer(group) or node_name((row.a or row.b)[-1])]))
    notable = row.impact >= Impact.UNKNOWN or row.hazards  # beside that, the rounding of its weights is noise
    shown = [change for change in row.changes if not notable or change.impact >= Impact.UNKNOWN or change.hazard]
    details = [*(change.text for change in shown), *(f"hazard: {hazard}" for hazard in row.hazards), *row.chain]
    if len(group) > 1:
        details.append(f"in {some_of(row.layer or node_name((row.a or row.b)[-1]) for row in group)}")
    elif row.b and row.layer:
        details.append(f"there at {node_name(row.b[-1])}")
    times = f" ×{len(group):,}" if len(group) > 1 else ""
    return Item(_sign(row), place, ops_of(row) + times, details)


def _rewrites(rows: list[Row]) -> Iterator[Item]:
    for impact in (Impact.PRECISION, Impact.LAYOUT, Impact.NONE):
        kinds = Counter(ops_of(row) for row in rows if row.impact == impact and row.status != Status.SAME)
        details = [f"{count:,} × {ops}" for ops, count in kinds.most_common(_MOST_REWRITES)]
        if rest := sum(count for _, count in kinds.most_common()[_MOST_REWRITES:]):
            details.append(f"{rest:,} more")
        if kinds:
            yield Item(SIGNS[impact], "", f"{kinds.total():,} {impact.label if impact else 'without effect'}", details)
    if same := sum(row.status == Status.SAME for row in rows):
        yield Item(SIGNS[Impact.NONE], "", f"{same:,} the same")


def _moves(comparison: Comparison) -> Iterator[Item]:
    """Nodes that only move data leave the results alone, and make a model slow."""
    sides = [node for row in comparison.rows for node in row.a], [node for row in comparison.rows for node in row.b]
    here, there = (Counter(node.meaning[0].kind for node in nodes if len(node.meaning) == 1) for nodes in sides)
    for kind, noun in _MOVERS.items():
        if more := there[kind] - here[kind]:
            yield Item(REMARK, "", f"{noun}: {here[kind]:,} here and {there[kind]:,} there ({more:+,})")


def _remarks(sentences: Iterable[str]) -> list[Item]:
    return [Item(REMARK, "", sentence) for sentence in sentences]


def _first(items: list[Item], most: int | None) -> list[Item]:
    if most is None or len(items) <= most:
        return items
    return [*items[:most], Item(REMARK, "", f"and {len(items) - most:,} more, which --filter and --json show")]


def _filled(sections: dict[str, list[Item]]) -> dict[str, list[Item]]:
    return {title: items for title, items in sections.items() if items}
