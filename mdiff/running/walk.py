"""The walk along two graphs in step, which measures each row and finds where each divergence arises."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array
from mdiff.numerics.agreement import distance
from mdiff.numerics.evaluation import Blocked, Evaluation
from mdiff.numerics.program import Cone
from mdiff.numerics.rounding import Rounded
from mdiff.ops.sessions import Data
from mdiff.results.diff import Distance, Link, Row
from mdiff.results.hazards import Hazard
from mdiff.results.run import RowRun
from mdiff.running import ahead
from mdiff.running.own_error import Outcome, try_link
from mdiff.running.plan import Check, Plan, Side, Values

LONGEST_DETOUR = 6  # links over which a difference may still be made up for


class Detour(NamedTuple):
    """A stretch that starts with a divergence, as in a layer whose channels are rescaled and the next one undoes it."""

    failed: frozenset[Link]
    values: Values  # from before the stretch
    length: int


class Measured(NamedTuple):
    """What can be said of a link without knowing how the links before it fared."""

    check: Check
    values: Values
    reference: Array
    total: Distance | None
    outcome: Outcome | Blocked | None


class Walk:
    """A and B each run freely, which gives the total error. Each row of B also runs on A's values: its own error."""

    def __init__(
        self, plan: Plan, feeds: Sequence[Mapping[str, Array]], real: bool, tick: Callable[[float], None]
    ) -> None:
        """Only `real` values can tell whether a range fits. `tick` is told the share that is done."""
        self._plan, self._feeds, self._tick = plan, feeds, tick
        self.free = [
            Evaluation(program, program.whole, plan.wanted(side), fed, Rounded(real and not side))
            for side, (program, fed) in enumerate(zip(plan.programs, feeds))
        ]
        self._clipped = self.free[0].clipped if real else None
        self._totals: dict[Row, Distance] = {}
        self._outcomes: dict[Link, list[tuple[Row, Outcome]]] = {}
        self._detours: dict[Link, Detour] = {}
        self.blocks: list[Blocked] = []  # of B, on the values of A
        self.undone: set[Link] = set()  # where the models differ, and a later row makes up for it

    def run(self) -> dict[Row, RowRun]:
        """Afterwards the outputs can be taken from the `free` evaluations."""
        last_use = {link: check for check in self._plan.checks for link in (check.link, *check.sources)}
        for measured in ahead.results(self._jobs()):
            self._settle(measured)
            for link in (measured.check.link, *measured.check.sources):
                if last_use[link] is measured.check:
                    self._detours.pop(link, None)
        return self._figures()

    def _jobs(self) -> Iterator[ahead.Job[Measured]]:
        """The free evaluations go ahead, while other threads measure the rows behind them."""
        checks, (a, b) = self._plan.checks, self.free
        for done, check in enumerate(checks):
            self._tick(done / len(checks))
            reference, result = a.take(check.link.a), b.take(check.link.b)
            taken = {source: a.take(source.a) for source in check.sources}
            values = {source: found for source, found in taken.items() if isinstance(found, np.ndarray)}
            if isinstance(reference, np.ndarray):
                size = 0 if check.has_bodies else reference.size + check.weights  # only this thread hears Ctrl-C
                yield ahead.Job(partial(self._measure, check, values, reference, result), size)

    def _measure(self, check: Check, values: Values, reference: Array, result: Data | Blocked) -> Measured:
        link = check.link
        total = distance(reference, link.to_a(result)) if check.row and isinstance(result, np.ndarray) else None
        fed = len(values) == len(check.sources) and not isinstance(result, list)
        return Measured(check, values, reference, total, self._attempt(link, values, reference) if fed else None)

    def _settle(self, measured: Measured) -> None:
        check, values, reference, total, attempt = measured
        link = check.link
        if check.row and total:
            self._totals[check.row] = max(total, self._totals.get(check.row, total), key=_relative)
        if (outcome := self._unblocked(attempt)) is None:
            return
        # What a fused node computes on the way counts only as far as it shows in the node's result.
        hidden = any(source in self._detours and self._plan.is_inside(source, link) for source in check.sources)
        if (outcome.unexplained or hidden) and self._made_up_for(check, values, reference):
            self._outcomes[link] = []
            return
        self._outcomes[link] = list(self._ascribe(check, values, reference, outcome))
        self._extend_detour(check, values, outcome.unexplained)

    def _sides(self, link: Link, values: Values) -> Iterator[Side]:
        return self._plan.sides(link, values, self._feeds, [evaluation.stored_as for evaluation in self.free])

    def _attempt(self, link: Link, values: Values, reference: Array) -> Outcome | Blocked | None:
        a, b = self._sides(link, values)
        error_bound = link.error_bound + sum(source.error_bound for source in values)
        return try_link(link, a, b, reference, error_bound, self._clipped) if a.complete and b.complete else None

    def _try(self, link: Link, values: Values, reference: Array) -> Outcome | None:
        return self._unblocked(self._attempt(link, values, reference))

    def _unblocked(self, outcome: Outcome | Blocked | None) -> Outcome | None:
        if isinstance(outcome, Blocked):
            self.blocks.append(outcome)
            return None
        return outcome

    def _joined(self, check: Check, values: Values) -> Detour | None:
        """The detours that lead to a link, as one."""
        if not (detours := [self._detours[source] for source in check.sources if source in self._detours]):
            return None
        earlier = {source: found for source, found in values.items() if source not in self._detours}
        for detour in detours:
            earlier |= detour.values
        failed = frozenset[Link]().union(*(detour.failed for detour in detours))
        before = {source: found for source, found in earlier.items() if source not in failed}
        return Detour(failed, before, max(detour.length for detour in detours) + 1)

    def _extend_detour(self, check: Check, values: Values, failed: bool) -> None:
        detour = self._joined(check, values)
        if detour is None or detour.length > LONGEST_DETOUR:
            detour = Detour(frozenset(), values, 0) if failed else None
        if detour:
            self._detours[check.link] = detour._replace(failed=detour.failed | {check.link}) if failed else detour

    def _made_up_for(self, check: Check, values: Values, reference: Array) -> bool:
        """A row that is wrong on A's values and right on B's own has undone an earlier difference."""
        detour = self._joined(check, values)
        outcome = detour and self._try(check.link, detour.values, reference)
        if not detour or not outcome or outcome.unexplained:
            return False
        self.undone |= detour.failed
        for link in detour.failed:
            for row, _ in self._outcomes[link]:
                self._totals.pop(row, None)
            self._outcomes[link] = []
        return True

    def _ascribe(
        self, check: Check, values: Values, reference: Array, outcome: Outcome
    ) -> Iterator[tuple[Row, Outcome]]:
        """Steps that one side lacks have no link, so their effect shows at the row that reads them."""
        row = check.row or self._first_unpaired(check.cones) or self._last_row(check.cones)
        if outcome.cause:
            row = self._plan.row_of[outcome.cause]
        elif outcome.unexplained and check.row:
            fed = dict(values)
            for operand in self._plan.links.operands.get(check.link, ()):
                a, b = self._sides(operand, values)
                culprit = self._first_unpaired((a.cone, b.cone))
                if culprit and a.complete and isinstance(ours := a.run(Rounded())[0], np.ndarray):
                    found = self._try(operand, values, ours)
                    if found and found.unexplained:
                        yield culprit, found
                        fed[operand] = ours
            if len(fed) > len(values):
                if (again := self._try(check.link, fed, reference)) is None:
                    return
                outcome = again
        if row:
            yield row, outcome

    def _first_unpaired(self, cones: Sequence[Cone]) -> Row | None:
        return next((row for row in self._plan.rows(cones) if row in self._plan.one_sided), None)

    def _last_row(self, cones: Sequence[Cone]) -> Row | None:
        return next(reversed(self._plan.rows(cones[::-1])), None)

    def _figures(self) -> dict[Row, RowRun]:
        figures = {row: RowRun(total) for row, total in self._totals.items()}
        outcomes = [found for blamed in self._outcomes.values() for found in blamed]
        clipped = [(row, outcome.clipped) for row, outcome in outcomes if outcome.clipped]
        for row, outcome in sorted(outcomes, key=lambda found: (found[1].unexplained, found[1].own.relative)):
            figures[row] = figures.get(row, RowRun())._replace(own=outcome.own, unexplained=outcome.unexplained)
        for row, (name, clipping) in sorted(clipped, key=lambda each: each[1][1].loss):
            step = self._plan.programs[clipping.side == "B"].producers.get(name)
            row = self._plan.row_of[step.node] if step else row
            figures[row] = figures.get(row, RowRun())._replace(clipping=clipping)
        for evaluation, where in zip(self.free, ("in A", "in B")):
            for node, event in evaluation.events.items():
                found = figures.get(row := self._plan.row_of[node], RowRun())
                figures[row] = found._replace(events=(*found.events, Hazard(f"{where}, {event}", event.kind)))
        return figures


def _relative(found: Distance) -> float:
    return found.relative
