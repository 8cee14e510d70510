"""One comparison, prepared for browsing."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array, Model
from mdiff.reports import wording
from mdiff.results.diff import Change, Comparison, Diff, Row, Status
from mdiff.results.exit_status import hazards_of
from mdiff.results.grouping import count_ops, group_repeats
from mdiff.results.outline import Outline
from mdiff.results.query import FIELDS, FIGURES, Index
from mdiff.tui.state import cost
from mdiff.tui.state.layers import Layer, Tree
from mdiff.tui.state.levels import Level, level_in_run, level_of, level_of_output
from mdiff.tui.state.summary import Entry, Section, entries_of

INTERFACE = "(interface)"
_QUICK = 500  # rows that can be summed up between two keys


class Totals(NamedTuple):
    costs: list[list[float]]  # by side and measure
    ops: tuple[Counter[str], Counter[str]]


class Loss(NamedTuple):
    """The largest relative error: of an output after a run, and until then of a weight."""

    of: str  # "outputs" or "weights"
    relative: float
    position: int | None = None  # the weight's row


class Errors(NamedTuple):
    """For each row that a run measured."""

    positions: Array
    own: Array  # relative
    total: Array
    levels: Array  # in the run


class Target:
    """Interface changes come first among its rows, so that they are found, filtered and marked like any other."""

    def __init__(self, comparison: Comparison, names: Mapping[Model, str]) -> None:
        self.comparison = comparison
        self.file = names[comparison.a]
        self.names = (self.file, " = ".join(names[model] for model in comparison.targets))
        if comparison.b is comparison.a:  # a lineage report is both sides of its own diff
            self.names = ("source", "converted")
        self.rows = [*map(_interface_row, comparison.interface), *comparison.rows]
        self.levels = np.fromiter(map(level_of, self.rows), np.int8)
        run = comparison.run
        self.figures = run.rows if run else {}
        self.blame = {entry.row: entry for entry in run.blame} if run else {}
        self.measured = [position for position, row in enumerate(self.rows) if row in self.figures]
        for position in self.measured:
            if not (row := self.rows[position]).accepted:
                self.levels[position] = max(self.levels[position], level_in_run(self.figures[row]))
        self.outline = Outline(self.rows)
        self.outline.layers = [INTERFACE] * len(comparison.interface) + Outline(comparison.rows).layers
        self.tree = Tree(self.outline.layers)
        self.consumers = self.outline.consumers
        self.producers = self.outline.producers
        self.index = Index(self.outline, comparison.run)
        self.sizes = (sum(len(row.a) for row in self.rows), sum(len(row.b) for row in self.rows))  # in nodes
        self.verdict = wording.verdict(comparison).partition(":")[0]
        self._makeups: tuple[Array, list[Row]] | None = None  # per row, the number of an example with the same ops
        self.hazards = sum(bool(row.hazards) and not row.accepted for row in self.rows)
        self.urgency = self.levels * 2 + np.fromiter((bool(row.ruin) for row in self.rows), bool)  # ruin breaks a tie
        self.ruined = any(row.ruin and not row.accepted for row in self.rows) or bool(run and run.ruined)
        self.loss = self._loss()
        self._holders = {key: position for position, row in enumerate(self.rows) for key in _keys(row, True)}
        self.entries = [] if self.alone else entries_of(comparison, self.rows, self.levels)

    def _loss(self) -> Loss | None:
        if (run := self.comparison.run) and run.outputs:
            worst = max(output.error.relative for output in run.outputs)
            return Loss("outputs", worst) if worst else None
        errors = ((c.error.relative, at) for at, row in enumerate(self.rows) for c in row.changes if c.error)
        worst, position = max(errors, default=(0, 0))
        return Loss("weights", worst, position) if worst else None

    @property
    def causes(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.section is Section.CAUSES]

    @property
    def alone(self) -> bool:
        return self.comparison.b is None

    @property
    def worst(self) -> Level:
        outputs = self.comparison.run.outputs if self.comparison.run else []
        return max([Level(self.levels.max(initial=0)), *(level_of_output(o) for o in outputs if not o.close)])

    @property
    def divergences(self) -> list[int]:
        return [position for position in self.measured if self.figures[self.rows[position]].diverges]

    @cached_property
    def errors(self) -> Errors:
        figures = [self.figures[self.rows[position]] for position in self.measured]
        own = np.array([found.added or 0.0 for found in figures])
        total = np.array([found.total.relative if found.total else 0.0 for found in figures])
        return Errors(np.array(self.measured, int), own, total, np.array(list(map(level_in_run, figures)), int))

    def layer_of(self, position: int) -> Layer:
        return self.tree.by_path[self.outline.layers[position]]

    def count(self, positions: Array | list[int] | slice) -> dict[Level, int]:
        """Rows per level, worst first. Rows that are the same count under impact none."""
        counts = np.bincount(self.levels[positions], minlength=len(Level))
        counts[Level.NONE], counts[Level.SAME] = counts[Level.NONE] + counts[Level.SAME], 0
        return {level: int(counts[level]) for level in reversed(Level) if counts[level]}

    @cached_property
    def costs(self) -> Array:
        return cost.measure(self.rows)

    def totals(self, positions: Array) -> Totals | None:
        """What these rows cost, and their ops. For very many rows, None until `warm_up` has made that quick."""
        if len(positions) <= _QUICK:
            rows = [self.rows[position] for position in positions]
            return Totals(cost.measure(rows).sum(axis=0).tolist(), count_ops(rows))
        if not self._makeups:
            return None
        numbers, examples = self._makeups
        ops: tuple[Counter[str], Counter[str]] = (Counter(), Counter())
        for row, times in zip(examples, np.bincount(numbers[positions]).tolist()):
            for counts, nodes in zip(ops, (row.a, row.b)):
                for node in nodes if times else ():
                    counts[node.op] += times
        return Totals(self.costs[positions].sum(axis=0).tolist(), ops)

    def expense(self, measure: str) -> Array:
        """Per row, the figure to sort by: the larger side's, or for moved bytes what the target adds."""
        if measure in FIGURES:
            return np.nan_to_num(self.index.figures[measure], nan=0, posinf=np.inf)
        a, b = self.costs[:, :, cost.MEASURES.index(measure)].T
        return np.asarray(b - a if measure == "moved" and not self.alone else np.maximum(a, b))

    @cached_property
    def findings(self) -> Array:
        """Per row, a number that it shares with the repeats of its finding."""
        numbers = {row: number for number, group in enumerate(group_repeats(self.rows)) for row in group}
        return np.array([numbers[row] for row in self.rows], int)

    @cached_property
    def ops(self) -> tuple[Counter[str], Counter[str]]:
        return count_ops(self.rows)

    @cached_property
    def stamps(self) -> tuple[Counter[str], Counter[str]]:
        return (
            Counter(stamp for row in self.rows for node in row.a for stamp in node.stamps),
            Counter(stamp for row in self.rows for node in row.b for stamp in node.stamps),
        )

    def counterparts(self, row: Row, *, same_target: bool = False) -> list[int]:
        """The rows here that hold the nodes of a row from another target, or from an earlier stage of this one."""
        return sorted({self._holders[key] for key in _keys(row, same_target) if key in self._holders})

    def warm_up(self) -> None:
        """Work out now, off the UI thread, what a first filter or sort would otherwise wait for."""
        _ = self.index.texts, [self.index.column(field) for field in FIELDS], self.costs, self.findings, self.ops
        kinds = [(*[node.op for node in row.a], None, *[node.op for node in row.b]) for row in self.rows]
        examples = dict(zip(kinds, self.rows))
        numbers = {kind: number for number, kind in enumerate(examples)}
        self._makeups = np.array([numbers[kind] for kind in kinds], int), list(examples.values())


def prepare(diff: Diff, earlier: Sequence[Target] = ()) -> list[Target]:
    """A target for each comparison. Those that an earlier stage already had are kept."""
    names, ready = short_names(diff.models), {target.comparison: target for target in earlier}
    return [ready.get(comparison) or Target(comparison, names) for comparison in diff.comparisons]


def short_names(models: Sequence[Model]) -> dict[Model, str]:
    """Each model's label, or as much of the end of its path as tells it from the others."""
    paths = {model: PurePath(model.address).parts for model in models}

    def shortest(parts: tuple[str, ...]) -> str:
        others = set(paths.values()) - {parts}
        tails = (parts[-count:] for count in range(1, len(parts)))
        return str(PurePath(*next((t for t in tails if all(other[-len(t) :] != t for other in others)), parts)))

    def name(model: Model) -> str:
        first, *others = model.parts or [""]
        return f"{first} + {len(others)} more" if len(others) > 1 else model.label or shortest(paths[model])

    return {model: name(model) for model in models}


def _keys(row: Row, same_target: bool) -> Iterator[Hashable]:
    if not row.a and not row.b:
        yield from (change.field for change in row.changes)
    for side, nodes in enumerate((row.a, row.b) if same_target else (row.a,)):
        for node in nodes:
            yield side, row.graph, row.within, node.name, *node.outputs


def _interface_row(change: Change) -> Row:
    return Row(
        Status.CHANGED,
        change.impact,
        [],
        [],
        INTERFACE,
        changes=[change],
        hazards=hazards_of(change),
        accepted=change.accepted,
    )
