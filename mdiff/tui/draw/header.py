"""The top of the screen: the models, the verdict, and what was not checked."""

from mdiff.graph import Model
from mdiff.text import counted
from mdiff.tui.draw import words
from mdiff.tui.draw.names import clip
from mdiff.tui.draw.spans import GAP, LOGO, Line, join, spread, table, width_of, wrap
from mdiff.tui.state.levels import Level
from mdiff.tui.state.target import Target
from mdiff.tui.state.view import View

_WARNING_LINES = 2


def draw(view: View, activity: Line, failure: str, width: int) -> list[Line]:
    target = view.target
    marked = sum(map(len, view.marks))
    lines = [spread(_models(target, width - width_of(activity)), activity, width)]
    if len(view.targets) > 1:
        lines += _tabs(view, width)
    ending = [(f"  ● {marked:,} marked", "accent")] if marked else []
    lines.append(spread(_summary(target, width - width_of(ending)), ending, width))
    lines += wrap([("✗ ", "behavior bold"), (failure, "behavior")], width, 2)[:_WARNING_LINES] if failure else []
    warnings = [line for warning in caveats(target) for line in wrap(warning, width - 10, 2)]
    if len(warnings) > _WARNING_LINES:
        warnings[_WARNING_LINES - 1] = [*warnings[_WARNING_LINES - 1], (" … ", "muted"), ("i", "accent"), (" more", "")]
    return lines + warnings[:_WARNING_LINES]


def verdict(target: Target) -> Line:
    level = target.worst
    text = target.verdict + (", so far" if level < Level.BEHAVIOR and target.comparison.weights_pending else "")
    calm = "unknown" if target.comparison.unchecked or target.comparison.weights_pending else "added"
    role = "behavior" if target.ruined else level.label if level >= Level.UNKNOWN else calm
    return [(f" {text} ", f"{role} bold reverse")]


def size(model: Model) -> Line:
    return [(words.amount(model.size, "bytes"), "muted")]


def loss(target: Target) -> Line:
    if not target.loss:
        return []
    role = "behavior bold" if target.ruined else "muted"
    return [(f"{target.loss.of} ±{words.percent(target.loss.relative)}", role)]


def caveats(target: Target) -> list[Line]:
    comparison = target.comparison
    return [
        *([("not checked: ", "unknown bold"), (text, "unknown")] for text in comparison.unchecked),
        *([("no longer applies: ", "unknown bold"), (text, "unknown")] for text in comparison.stale),
    ]


def _summary(target: Target, width: int) -> Line:
    if target.alone:
        layers = len(target.tree.by_path) - 1
        size = words.amount(target.comparison.a.size, "bytes")
        return [(f"{counted(len(target.rows), 'row')} in {counted(layers, 'layer')} · {size}", "muted")]
    counts = target.count(slice(None)) | ({Level.HAZARD: target.hazards} if target.hazards else {})
    counts = dict(sorted(counts.items(), reverse=True))
    room = width - width_of(verdict(target)) - 2
    for spelled in range(len(counts), -1, -1):  # the least important lose their words first
        items = list(counts.items())
        line = join([words.tally(dict(items[:spelled])), words.signs(dict(items[spelled:]))])
        if width_of(line) <= room:
            break
    return [*verdict(target), GAP, *line]


def _models(target: Target, width: int) -> Line:
    def about(model: Model, side: int, facts: int) -> Line:
        details = " · ".join([model.description, counted(target.sizes[side], "node")][:facts])
        return [(clip(target.names[side], (width - 12) // 2), "bold"), (f" {details}".rstrip(), "muted")]

    a, b = target.comparison.a, target.comparison.b
    if a is b:
        return [*LOGO, (target.file, "bold"), (f" {a.description}", "muted")]
    sides = list(enumerate(filter(None, (a, b))))
    lines = [[*LOGO, *join((about(m, side, facts) for side, m in sides), (" → ", "accent"))] for facts in (2, 1, 0)]
    return next((line for line in lines if width_of(line) <= width), lines[-1])


def _tabs(view: View, width: int) -> list[Line]:
    """Each target's name and sign, above its size and its loss."""

    def tab(index: int, target: Target) -> tuple[Line, Line]:
        state = [words.sign(target.worst), *[(" ruined", "behavior bold")] * target.ruined]
        name = clip(target.names[1], max(width // len(view.targets) - 6 - width_of(state), 12))
        role = "accent bold underline" if index == view.current else ""
        figures = join([size(target.comparison.targets[0]), loss(target)], (" ", ""))
        return [(f"{index + 1} ", "muted"), (name, role), (" ", ""), *state], [GAP, *figures]

    tabs = [tab(index, target) for index, target in enumerate(view.targets)]
    fitting = (at for at in range(view.current) if width_of(table([*zip(*tabs[at : view.current + 1])])[0]) <= width)
    return table([*zip(*tabs[next(fitting, view.current) :])])
