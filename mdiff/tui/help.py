"""The help page: keys, signs and filters."""

from itertools import accumulate, zip_longest

from mdiff.results.diff import Status
from mdiff.tui import keys
from mdiff.tui.draw import words
from mdiff.tui.draw.rows import STATUS_SIGNS
from mdiff.tui.draw.spans import Line, fit, heading, table
from mdiff.tui.state.levels import Level

_COLUMN = 58

_LEVELS = {
    Level.BEHAVIOR: "results differ",
    Level.UNKNOWN: "it differs; the effect is not known",
    Level.HAZARD: "could go wrong in unusual use",
    Level.PRECISION: "differs only by rounding",
    Level.LAYOUT: "the same values, rearranged",
    Level.NONE: "the same arithmetic",
    Level.ACCEPTED: "reviewed, by --accept",
}
_STATUSES = {
    Status.CHANGED: "on both sides, and not the same",
    Status.REWRITTEN: "fused, decomposed or folded",
    Status.ADDED: "only in B, on the right",
    Status.REMOVED: "only in A, on the left",
}
_FILTERS = {
    "fc1": "text in a name, an op or a finding",
    "op:conv,gemm": "either op, in any format's spelling",
    "layer:layers.2": "a layer and all inside it",
    "impact:precision+": "this impact, or with + a higher one",
    "status:added": "or same, changed, rewritten, removed",
    "dtype:int8": "of a result or a constant",
    "stamp:FuseGelu": "made by this rewrite rule",
    "backend:portable": "not delegated, in an ExecuTorch program",
    "part:chunk2": "with --parts, in this file",
    "error:0.01": "at least this own error in a run",
    "blame:5%": "at least this share of the outputs' error",
    "hazard  accepted": "rows that have one, or are",
    "-op:reshape": "a minus negates any term",
}


def draw(width: int) -> list[Line]:
    signs = [(words.sign(level), level.label, text) for level, text in _LEVELS.items()]
    signs += [(STATUS_SIGNS[status], status.value, text) for status, text in _STATUSES.items()]
    sections = [
        *keys.help_sections(),
        [heading("Signs"), *table([[[sign, (f" {name}", sign[1])], [(text, "")]] for sign, name, text in signs])],
        [heading("Filters"), *table([[[(query, "op")], [(text, "")]] for query, text in _FILTERS.items()])],
    ]
    columns: list[list[Line]] = [[] for _ in range(max(width // _COLUMN, 1))]
    starts = [0, *accumulate(len(section) + 1 for section in sections)]
    for section, start in zip(sections, starts):
        columns[(start + len(section) // 2) * len(columns) // starts[-1]] += [*section, []]
    rows = list(zip_longest(*columns, fillvalue=Line()))
    return [[span for line in row for span in fit(line, width // len(columns))] for row in rows[:-1]]
