"""Everything about one row: the findings in words, then both sides line by line."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest

from mdiff.graph import Node
from mdiff.graph.builder import MADE_UP
from mdiff.reports.items import sources_of
from mdiff.reports.run import on_cost, on_distance
from mdiff.results.backends import backends_of
from mdiff.results.diff import Change, Frame, Impact, Row, Status, WeightPair
from mdiff.tui.draw import plots, words
from mdiff.tui.draw.settings import draw_setting, settings_of
from mdiff.tui.draw.sides import Sides, contrast
from mdiff.tui.draw.spans import GAP, Line, wrap
from mdiff.tui.state.cost import MEASURES, measure
from mdiff.tui.state.levels import OF_IMPACT, Level
from mdiff.tui.state.target import Target
from mdiff.tui.state.weights import Profile, readable

Profiles = Mapping[WeightPair, Profile | str]  # a text says why there is none

_MOST = 60  # lines of any one kind

_WITHOUT_CHANGES = {
    Status.SAME: "the same op and settings",
    Status.CHANGED: "changed",
    Status.REWRITTEN: "the same step, made of other nodes",
    Status.ADDED: "only in {1}",
    Status.REMOVED: "only in {0}",
}


def draw(target: Target, row: Row, profiles: Profiles, width: int, *, roomy: bool) -> list[Line]:
    sides = Sides(target, width, whole_names=roomy)
    lines = [] if target.alone else [part for line in _sentences(target, row) for part in wrap(line, width, 2)]
    weights = [line for pair in weights_of(row) for line in _weight(sides, row, pair, profiles.get(pair))]
    differing: list[Line] = []
    stated: list[Line] = []
    unstated: list[Line] = []
    for setting in settings_of(row):
        (differing if setting.differs else unstated if setting.idle else stated).extend(draw_setting(sides, setting))
    tensors = list(_tensors(sides, row))
    # What differs stays near the top, which is all that a small screen shows.
    weights_first = any(change.error and change.impact >= Impact.UNKNOWN for change in row.changes)
    lines += sides.header() + (weights + differing + tensors if weights_first else differing + tensors + weights)
    return [*lines, *stated, *_nodes(sides, row), *unstated, *costs(sides, measure([row])[0].tolist())]


def weights_of(row: Row) -> list[WeightPair]:
    """The constants that are worth a plot. One model has no pairs, so its own constants stand in."""
    constants = row.frames[0].constants
    own = [WeightPair(name, constants[name], None) for node in row.a for name in node.inputs if name in constants]
    pairs = row.weights or (own if not row.b else [])
    return [pair for pair in pairs if any(t and readable(t) and t.size > 8 for t in (pair.a, pair.b))][:_MOST]


def costs(sides: Sides, figures: list[list[float]]) -> Iterator[Line]:
    for name, both in zip(MEASURES, zip(*figures)):
        if any(both):
            a, b = ([(words.amount(figure, name), "")] for figure in both)
            yield from sides.row("bytes moved" if name == "moved" else name, a, b)


def headline(target: Target, row: Row) -> str:
    return row.explanation.text if row.explanation else _findings(target, row)[0][1]


def _findings(target: Target, row: Row) -> list[tuple[Level, str]]:
    alike: dict[tuple[Impact, str], list[Change]] = {}
    for change in row.changes:
        if change.impact >= Impact.UNKNOWN or not any(hazard.startswith(change.text) for hazard in row.hazards):
            alike.setdefault((change.impact, change.text.removeprefix(change.field)), []).append(change)
    found = [(OF_IMPACT[impact], _together(changes, rest)) for (impact, rest), changes in alike.items()]
    found += [(Level.HAZARD, hazard) for hazard in row.hazards]
    if figures := target.figures.get(row):
        found += [(Level.HAZARD, event) for event in figures.events]
        found += [(Level.BEHAVIOR, "in the run, its own error is more than precision explains")] * figures.unexplained
        if figures.device and figures.device.diverges:
            found.append((Level.BEHAVIOR, "the device's values are further off than precision explains"))
    if not row.changes:
        found.append((OF_IMPACT[row.impact], _WITHOUT_CHANGES[row.status].format(*target.names)))
    return sorted(dict.fromkeys(found), key=lambda finding: -finding[0])


def _together(changes: list[Change], rest: str) -> str:
    """One sentence for changes that say the same of different fields."""
    fields = dict.fromkeys(change.field for change in changes)
    if len(fields) == 1 or rest == changes[0].text:
        return changes[0].text
    return f"each of {', '.join(fields)}{rest}"


def _sentences(target: Target, row: Row) -> Iterator[Line]:
    def sentence(level: Level, text: str) -> Line:
        return [words.sign(level), (f" {text}", f"{level.label} bold" if level >= Level.HAZARD else "")]

    if row.accepted:
        yield sentence(Level.ACCEPTED, "accepted: this was reviewed, and does not fail")
    findings = _findings(target, row)[:_MOST]
    alarms = [(level, text) for level, text in findings if level >= Level.UNKNOWN]
    if cause := row.explanation:  # it comes first, and what the row shows by itself only follows from it
        yield sentence(max(OF_IMPACT[row.impact], Level.HAZARD), cause.text)
        if cause.remedy:
            yield words.remedy(cause.remedy)
        yield from ([GAP, (text, "")] for text in cause.details)
        told = (cause.text, *cause.details)
        yield from ([("  in this row: ", "muted"), (text, "")] for _, text in alarms if text not in told)
    else:
        yield from (sentence(level, text) for level, text in alarms)
    yield from ([GAP, (text, "")] for text in dict.fromkeys(change.witness for change in row.changes) if text)
    yield from (sentence(level, text) for level, text in findings if level < Level.UNKNOWN)
    if figures := target.figures.get(row):
        device = figures.device and figures.device.own
        for label, error in (("own error", figures.own), ("on device", device), ("total error", figures.total)):
            if error:
                yield [(f"  {label:13}", "muted"), (on_distance(error), "")]
    if entry := target.blame.get(row):
        yield [(f"  {'blame':13}", "muted"), (on_cost(entry), "")]
    for index, step in enumerate(row.chain, 1):
        yield [("↳ " if index == 1 else "  ", "accent"), (f"{index}. ", "muted"), (step, "")]


def _tensors(sides: Sides, row: Row) -> Iterator[Line]:
    a, b = _operands(row.a, row.frames[0]), _operands(row.b, row.frames[1])
    for label in ("input", "constant", "output"):
        for ours, theirs in zip_longest(a[label][:_MOST], b[label][:_MOST], fillvalue=("", "")):
            left, right = contrast(ours[0], theirs[0], "accent" if ours[0] and theirs[0] else "")
            yield from sides.block(label, sides.named(left, ours[1]), sides.named(right, theirs[1]))


def _operands(nodes: list[Node], frame: Frame) -> dict[str, list[tuple[str, str]]]:
    """What crosses the border of one side of a row: a description and a name for each tensor."""
    read = dict.fromkeys(name for node in nodes for name in node.inputs if name)
    written = dict.fromkeys(name for node in nodes for name in node.outputs if name)
    outer = [name for name in read if name not in written]
    constants = [name for name in outer if name in frame.constants]
    return {
        "input": [(words.value(frame.value(name)), name) for name in outer if name not in frame.constants],
        "constant": [(words.tensor(frame.constants[n]), "" if n.startswith(MADE_UP) else n) for n in constants],
        "output": [(words.value(frame.value(name)), name) for name in written if name not in read],
    }


def _weight(sides: Sides, row: Row, pair: WeightPair, profile: Profile | str | None) -> Iterator[Line]:
    change = next((change for change in row.changes if change.error and change.field == pair.name), None)
    level = OF_IMPACT[change.impact] if change else None
    sign = None if level is None else words.sign(level)
    if not isinstance(profile, Profile):
        yield from sides.row(pair.name, [(profile or "reading…", "muted")], sign=sign)
        return
    a, b = (plots.histogram(counts, sides.width, "op") for counts in profile.histograms)
    yield from sides.block(pair.name, a, b, sign=sign)
    span = [[(f"{profile.low:.3g} … {profile.high:.3g}", "muted")]]
    yield from sides.block("", span * bool(a), span * bool(b))
    if profile.errors is not None and profile.errors.any():
        worst = int(profile.errors.argmax())
        notes = [f"{profile.errors[worst]:.3g} at channel {worst} of {len(profile.errors)}"]
        if change and change.error:
            notes.append(f"relative {change.error.relative:.2g}, cosine {change.error.cosine:.4g}")
        plot = plots.by_channel(profile.errors, sides.width, level.label if level else "accent")
        yield from sides.block("largest error", plot, [line for n in notes for line in wrap([(n, "")], sides.width)])


def _nodes(sides: Sides, row: Row) -> Iterator[Line]:
    a, b = row.a[:_MOST], row.b[:_MOST]
    for ours, theirs in zip_longest(a, b):
        yield from sides.block("node", *(sides.named([(n.op, "op")], n.name) if n else [] for n in (ours, theirs)))
    if more := [len(nodes) - _MOST for nodes in (row.a, row.b) if len(nodes) > _MOST]:
        yield from sides.row("", [(f"and {max(more):,} more", "muted")])
    if row.part:
        yield from sides.row("part", [], [(row.part, "accent")])
    stamps = [", ".join(dict.fromkeys(stamp for node in nodes for stamp in node.stamps)) for nodes in (a, b)]
    if any(stamps):
        yield from sides.row("stamps", [(stamps[0], "accent")], [(stamps[1], "accent")])
    for names in zip_longest(backends_of(row.a), backends_of(row.b)):
        yield from sides.row("backend", *([(name, "accent")] if name else [] for name in names))
    for lines in zip_longest(sources_of(row.a), sources_of(row.b)):
        yield from sides.row("made by", *([(line, "")] if line else [] for line in lines))
    for key in dict.fromkeys(key for node in (*a, *b) for key in node.reported or ()):
        texts = [", ".join(n.reported[key] for n in nodes if n.reported and key in n.reported) for nodes in (a, b)]
        yield from sides.row(key, *([(text, ""), (" (reported)", "muted")] if text else [] for text in texts))
