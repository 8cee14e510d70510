"""All targets at once: ops and stamps by target, and what some rows became in each."""

from collections import Counter
from collections.abc import Sequence

from mdiff.results.grouping import count_ops
from mdiff.results.query import plain_name
from mdiff.tui.draw import detail, header, words
from mdiff.tui.draw.layers import op_list
from mdiff.tui.draw.names import clip
from mdiff.tui.draw.spans import GAP, Line, heading, table, width_of, wrap
from mdiff.tui.state.target import Target

_NAME = 36
_COLUMN = 24


def draw(targets: Sequence[Target], width: int) -> list[Line]:
    stamps = stamp_table(targets, width)[1]
    return [*_verdicts(targets, width), [], *op_table(targets, width)[1], *([[], *stamps] if stamps else [])]


def _verdicts(targets: Sequence[Target], width: int) -> list[Line]:
    """The counts of rows give way first, since the header has them."""
    base = [[("base ", "muted"), (clip(targets[0].names[0], _COLUMN), "")], header.size(targets[0].comparison.a)]
    rows = [[heading(title) for title in ("model", "size", "largest error", "verdict", "rows")], [*base, [], [], []]]
    for number, target in enumerate(targets, 1):
        name = [(f"{number} ", "muted"), (clip(target.names[1], _COLUMN), "bold")]
        rows.append(
            [
                name,
                header.size(target.comparison.targets[0]),
                header.loss(target),
                header.verdict(target),
                _counts(target, slice(None)),
            ]
        )
    lines = table(rows, right=[1])
    return lines if width_of(lines[0]) <= width else table([row[:-1] for row in rows], right=[1])


def op_table(targets: Sequence[Target], width: int) -> tuple[list[str], list[Line]]:
    """The ops, and a table of them under a line of titles."""
    return _table("op", targets, [target.ops for target in targets], width)


def stamp_table(targets: Sequence[Target], width: int) -> tuple[list[str], list[Line]]:
    return _table("stamp", targets, [target.stamps for target in targets], width)


def across(targets: Sequence[Target], origin: Target, positions: Sequence[int], width: int) -> list[Line]:
    """What these rows of one target are in each of them."""
    rows = [origin.rows[position] for position in positions]
    lines = [heading(origin.names[0]), *wrap([GAP, *op_list(count_ops(rows)[0])], width, 2)]
    for number, target in enumerate(targets, 1):
        found = {at for row in rows for at in target.counterparts(row)}
        added = {at for reader in found for at in target.producers[reader] if not target.rows[at].a}
        held = sorted(found | added | set(positions if target is origin else ()))
        lines += [[], [(f"{number} ", "muted"), *heading(target.names[1]), GAP, *_counts(target, held)]]
        if not held:
            lines.append([GAP, ("nothing", "muted")])
            continue
        nodes = [node for at in held for node in target.rows[at].b]
        worst = max(held, key=lambda at: target.levels[at])
        stamps = ", ".join(dict.fromkeys(stamp for node in nodes for stamp in node.stamps))
        for line in (
            op_list(Counter(node.op for node in nodes)),
            [("stamps ", "muted"), (stamps, "")] if stamps else [],
            [words.sign(target.levels[worst]), (f" {detail.headline(target, target.rows[worst])}", "")],
        ):
            lines += wrap([GAP, *line], width, 2) if line else []
    return lines


def _counts(target: Target, positions: list[int] | slice) -> Line:
    return words.signs(target.count(positions))


def _table(
    title: str, targets: Sequence[Target], counts: Sequence[tuple[Counter[str], Counter[str]]], width: int
) -> tuple[list[str], list[Line]]:
    """Spellings that differ only in case or underscores share a line. The largest changes come first."""
    columns = [counts[0][0], *(b for target, (_, b) in zip(targets, counts) if not target.alone)]
    spellings: dict[str, dict[str, None]] = {}
    for name in (name for column in columns for name in column):
        spellings.setdefault(plain_name(name), {})[name] = None
    figures = {tuple(names): [sum(column[n] for n in names) for column in columns] for names in spellings.values()}
    ranked = sorted(figures, key=lambda names: (min(figures[names]) - max(figures[names]), -figures[names][0], names))
    if not ranked:
        return [], []
    names = [targets[0].names[0], *(target.names[1] for target in targets)][: len(columns)]
    pad = max(len(f"{count - row[0]:+,}") for row in figures.values() for count in row) + 1
    rows: list[list[Line]] = []
    for spelled in ranked:
        base, *others = figures[spelled]
        cells = [[_figure(count), _delta(count - base, pad)] for count in others]
        rows.append([[(clip(" / ".join(spelled), _NAME), "op")], [_figure(base)], *cells])
    numbers = ["base", *(f"target {number}" for number in range(1, len(columns)))]
    for titles in (names, numbers):  # the figures matter more than the names above them
        top = [heading(title), *([(clip(name, _COLUMN), "bold")] for name in titles)]
        lines = table([top, *rows], right=range(1, len(columns) + 1))
        if width_of(lines[0]) <= width:
            break
    return [spelled[0] for spelled in ranked], lines


def _figure(count: int) -> tuple[str, str]:
    return (f"{count:,}", "") if count else ("·", "muted")


def _delta(change: int, width: int) -> tuple[str, str]:
    return (f"{change:+,}" if change else "").rjust(width), "added" if change > 0 else "removed"
