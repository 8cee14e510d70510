"""The entries of a report: rows and changes, told in as few lines as they allow."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from mdiff.graph import Node
from mdiff.reports.wording import node_name, ops_of
from mdiff.results.causes import Cause
from mdiff.results.diff import Change, Comparison, Explanation, Impact, Row, Status
from mdiff.results.exit_status import hazards_of
from mdiff.results.grouping import group_changes, group_repeats, index_set, layer_pattern, shared_layer
from mdiff.results.hazards import Risk
from mdiff.text import counted, some_of

SIGNS = {Impact.BEHAVIOR: "!", Impact.UNKNOWN: "?", Impact.PRECISION: "≈", Impact.LAYOUT: "↔", Impact.NONE: "="}
HAZARD, ACCEPTED, REMARK = "△", "✓", "·"

_MOST_REWRITES = 8
_MOST_PLACES = 6
_MOST_SOURCES = 3
_HARMLESS = {Impact.PRECISION: "in precision", Impact.LAYOUT: "in layout", Impact.NONE: "without effect"}
_MOVERS = {"Transpose": "transposes", "Cast": "casts", "QuantizeLinear": "quantisations"}


class Item(NamedTuple):
    sign: str
    place: str  # a layer or a node; may be empty
    text: str
    details: Sequence[str] = ()


def sign_of(item: Row | Change) -> str:
    if item.accepted:
        return ACCEPTED
    return HAZARD if item.impact < Impact.UNKNOWN and hazards_of(item) else SIGNS[item.impact]


def on_changes(changes: Iterable[Change]) -> list[Item]:
    """Of the interface."""
    return [_on_like_changes(group) for group in group_changes(changes)]


def _on_like_changes(group: Sequence[Change]) -> Item:
    change, others = group[0], [other.field for other in group[1:]]
    details = [f"hazard: {change.hazard}"] if change.hazard else []
    details += [f"the same for {some_of(others)}"] if others else []
    if change.hazard and change.hazard.startswith(change.text) and change.impact < Impact.UNKNOWN:  # it says it all
        return Item(sign_of(change), "", change.hazard + times(len(group)), details[1:])
    return Item(sign_of(change), "", change.text + times(len(group)), details)


def times(count: int) -> str:
    return f" ×{count:,}" if count > 1 else ""


def on_cause(cause: Cause) -> Item:
    if not cause.rows:
        return _on_like_changes(cause.changes)
    first, heads = cause.occurrences[0], [rows[0] for rows in cause.occurrences]
    witnesses = [change.witness for row in first for change in row.alarms if change.witness]
    details = [*cause.sentences, *witnesses[:1], *(f"lineage: {text}" for text in first[0].chain if not first[1:])]
    figures = not cause.remedy and any(change.error for change in first[0].alarms)
    details += _places(heads, figures) if len(heads) > 1 or len(first) == 1 else _extent(first)
    details += [*_in_parts(cause.rows), *_made_by(first), *([f"usual remedy: {cause.remedy}"] if cause.remedy else [])]
    start = next((row for row in first if row.a), first[0])
    place = _place(heads) if len(first) == 1 else _within(start, _common_layer(cause.rows) or place_of(start))
    return Item(SIGNS[cause.impact], place, ops_of(*first) + times(len(heads)), list(dict.fromkeys(details)))


def hazards(rows: Sequence[Row]) -> list[Item]:
    """Each kind once. One that is its row's alarm too has been said as a cause."""
    kinds: defaultdict[Risk, dict[Row, str]] = defaultdict(dict)
    for row in rows:
        for hazard in (it for it in row.hazards if all(it != change.text for change in row.alarms)):
            kinds[hazard.kind].setdefault(row, hazard)
    items, told = [], set[Explanation]()
    for texts in kinds.values():
        row, *_ = group = list(texts)
        details = [f"hazard: {texts[row]}", *_places(group, len(set(texts.values())) > 1)]
        details += [*_in_parts(group), *_made_by([row])]
        for story in {each.explanation for each in group if each.explanation and not each.alarms} - told:
            details += [story.text, f"usual remedy: {story.remedy}"]
            told.add(story)
        items.append(Item(HAZARD, _place(group), ops_of(row) + times(len(group)), details))
    return items


def findings(rows: list[Row]) -> list[Item]:
    return [_on_group(group) for group in sorted(group_repeats(rows), key=lambda group: _urgency(group[0]))]


def _urgency(row: Row) -> tuple[int, bool]:
    """Retraining changes every weight, and must not bury the one changed setting."""
    return -row.impact, all(change.error for change in row.changes if change.impact == row.impact)


def _on_group(group: list[Row]) -> Item:
    row = group[0]
    changes = row.alarms if row.alarms or row.hazards else row.changes  # beside those, rounding is noise
    details = [change.text for change in changes if change.text not in row.hazards]
    details += [*(f"hazard: {text}" for text in row.hazards), *(c.witness for c in changes if c.witness), *row.chain]
    details += [*_places(group, any(change.error for change in changes)), *_in_parts(group)]
    details += _made_by([row]) if row.alarms or row.hazards else ()
    return Item(sign_of(row), _place(group), ops_of(row) + times(len(group)), list(dict.fromkeys(details)))


def _place(repeats: Sequence[Row]) -> str:
    """That of the first, with a star for each index that varies among its like."""
    row = repeats[0]
    like = [other for other in repeats if layer_pattern(other.layer) == layer_pattern(row.layer)]
    return _within(row, shared_layer(like) or place_of(row)) + (" and elsewhere" if len(like) < len(repeats) else "")


def _within(row: Row, place: str) -> str:
    return as_layer("/".join(filter(None, [row.graph, *row.within, place])))


def _common_layer(rows: Sequence[Row]) -> str:
    levels = zip(*(row.layer.split("/") for row in rows if row.layer))
    return "/".join(parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, levels))


def _places(repeats: Sequence[Row], figures: bool) -> list[str]:
    """Where the repeats are or, for a single row, what the other model calls it."""
    row = repeats[0]
    if len(repeats) == 1:
        renamed = row.b and row.layer and not (row.a and node_name(row.a[-1]) == node_name(row.b[-1]))
        return [f"the node in B is {node_name(row.b[-1])}"] if renamed else []
    patterns: defaultdict[str, list[Row]] = defaultdict(list)
    for each in repeats:
        patterns[layer_pattern(each.layer) or place_of(each)].append(each)
    folded = [shared_layer(like, index_set) or place_of(like[0]) for like in patterns.values()]
    places = _varying(folded if len(folded) > 1 else [place_of(each) for each in repeats])
    whose = "; the figures are those of the first" if figures else ""
    return [f"in {some_of(places, _MOST_PLACES)}{whose}"] if places else []


def _extent(rows: Sequence[Row]) -> list[str]:
    """Where each side begins and ends, of one occurrence that takes several rows."""
    sides = [place_of(row) for row in rows if row.a], [node_name(row.b[-1]) for row in rows if row.b]
    return [
        f"from {ends[0]} to {ends[-1]} {where}"
        for ends, where in zip(sides, ("in A", "in B"))
        if ends and ends[0] != ends[-1]
    ]


def _in_parts(rows: Sequence[Row]) -> list[str]:
    parts = {row.part: None for row in rows if row.part}
    return [f"in the part{'s' * (len(parts) > 1)} {some_of(parts, _MOST_PLACES)}"] if parts else []


def _made_by(rows: Sequence[Row]) -> list[str]:
    ours = sources_of(node for row in rows for node in row.a)
    theirs = sources_of(node for row in rows for node in row.b)
    if ours == theirs:
        return [f"made by {source}" for source in ours]
    return [*(f"made by {source} in A" for source in ours), *(f"made by {source} in B" for source in theirs)]


def sources_of(nodes: Iterable[Node]) -> list[str]:
    """The first lines of Python that made these nodes."""
    return list(dict.fromkeys(str(node.source) for node in nodes if node.source))[:_MOST_SOURCES]


def place_of(row: Row) -> str:
    return row.layer or node_name((row.a or row.b)[-1])


def as_layer(place: str) -> str:
    """A module of a Sequential has only a number for its name."""
    return f"layer {place}" if place.isdigit() else place


def _varying(places: list[str]) -> list[str]:
    """Each place, less the parts of its path that all of them have."""
    paths = [place.split("/") for place in places]
    shared = set(paths[0]).intersection(*paths)
    return [rest for path in paths if (rest := "/".join(part for part in path if part not in shared))]


def rewrites(rows: list[Row]) -> Iterator[Item]:
    for impact in _HARMLESS:
        kinds = Counter(ops_of(row) for row in rows if row.impact == impact and row.status != Status.SAME)
        details = [f"{count:,} × {ops}" for ops, count in kinds.most_common(_MOST_REWRITES)]
        if rest := sum(count for _, count in kinds.most_common()[_MOST_REWRITES:]):
            details.append(f"{rest:,} more")
        if kinds:
            yield Item(SIGNS[impact], "", f"{counted(kinds.total(), 'difference')} {_HARMLESS[impact]}", details)
    if same := sum(row.status == Status.SAME for row in rows):
        yield Item(SIGNS[Impact.NONE], "", f"{counted(same, 'step')} the same")


def roundings(rows: list[Row]) -> Iterator[Item]:
    """A palette may explain an error of a fifth, and that is worth knowing."""
    errors = defaultdict(list)
    for row in rows:
        for change in row.changes:
            if change.error and change.error.relative and change.field.endswith(".dtype"):
                errors[change.a, change.b].append((change.error.relative, row))
    for (ours, theirs), found in errors.items():
        relative, row = max(found, key=lambda each: each[0])
        worst = f"the largest relative error is {relative:.2g}, at {place_of(row)}"
        yield Item(REMARK, "", f"{counted(len(found), 'weight')}: {ours} in A and {theirs} in B", [worst])


def moves(comparison: Comparison) -> Iterator[Item]:
    """Nodes that only move data leave the results alone, and make a model slow."""
    sides = [node for row in comparison.rows for node in row.a], [node for row in comparison.rows for node in row.b]
    ours, theirs = (Counter(node.meaning[0].kind for node in nodes if len(node.meaning) == 1) for nodes in sides)
    for kind, noun in _MOVERS.items():
        if more := theirs[kind] - ours[kind]:
            yield Item(REMARK, "", f"{noun}: {ours[kind]:,} in A and {theirs[kind]:,} in B ({more:+,})")


def remarks(sentences: Iterable[str]) -> list[Item]:
    return [Item(REMARK, "", sentence) for sentence in sentences]
