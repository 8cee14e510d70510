"""The stretches where the two nets are built differently: finding their borders, and having them tried."""

from collections.abc import Iterator
from itertools import permutations
from math import prod
from typing import NamedTuple

from mdiff.diffing.align.matching import Matching
from mdiff.diffing.arithmetic.layout import compose, inverse
from mdiff.diffing.judge import gains
from mdiff.diffing.judge.finding import SAME, Finding, Relation
from mdiff.diffing.judge.scalars import show
from mdiff.diffing.judge.trial import Outcome, Port, Region, Result, Trials
from mdiff.diffing.judge.weights import Scales
from mdiff.diffing.normalise.steps import Edge, Step, producers
from mdiff.diffing.result import Change, Impact

LARGEST_REGION = 160  # steps, both sides together
LONGEST_TAIL = 6  # paired steps after a gap that may still be part of it

_PASSED = (Result.EQUAL, Result.ROUNDED)


class Failure(NamedTuple):
    steps: list[Step]
    result: Result


class Gaps:
    def __init__(
        self, matching: Matching, findings: dict[Step, Finding], relations: dict[Step, Relation], scales: Scales
    ) -> None:
        self._partner, self._findings, self._relations = matching.partner, findings, relations
        self._trials = Trials(scales)
        self.unsettled: dict[Step, int] = {}  # paired steps of A that follow an open gap, with their distance from it
        self._tried: dict[tuple[Port, Port], Relation | Failure] = {}
        self._across: dict[Port, tuple[Port, Relation]] = {}  # the bridges that held, in both directions
        self._failures: list[tuple[Finding, Failure]] = []  # each with the pair that reads the gap
        self.reads: list[tuple[Edge, Edge, Finding]] = []  # of pairs that differ, on trust that they are flagged
        self._assumed: list[tuple[Step, tuple[Edge, Edge], Finding]] = []  # likewise, by gaps that were cleared
        self._open: set[Finding] = set()

    def bridge(self, x: Edge, y: Edge, reader: Finding) -> Relation | None:
        """How the steps behind two edges relate, if the regions that lead to them prove to compute the same."""
        key = (x.step, x.port), (y.step, y.port)
        found = self._tried[key] = self._tried.get(key) or self._try(x, y, reader)
        if isinstance(found, Relation):
            return found
        self._failures.append((reader, found))
        self._open.add(reader)
        self.unsettled.setdefault(reader.a[0], self.unsettled.get(x.step, -1) + 1)
        return None

    def bridges(self) -> Iterator[tuple[Port, Port, Relation]]:
        return ((*ports, found) for ports, found in self._tried.items() if isinstance(found, Relation))

    def review(self, a: Step, b: Step, finding: Finding) -> None:
        """After a pair is judged: try it alone if only its form differs, and note whether it leaves a gap open."""
        if finding in self._open:
            anchored = finding.matched_by == "weights" and finding.impact < Impact.UNKNOWN
            if anchored or self.unsettled[a] >= LONGEST_TAIL:
                del self.unsettled[a]
        elif _differs_in_form_only(finding) and a.kind != "Output" and len(a.results) == len(b.results) == 1:
            self._try_alone(a, b, finding)

    def conclude(self) -> dict[Step, Result]:
        """What the trials said of the steps that none of them cleared."""
        self._retry_readers()
        results: dict[Step, Result] = {}
        for reader, (steps, result) in self._failures:
            if self._findings[reader.a[0]] is not reader:
                continue
            left = [step for step in steps if self._is_open(step)]
            for step in left:
                if results.get(step) != Result.DIFFERENT:
                    results[step] = result
            if not left and not reader.doubts:  # all were cleared for the sake of another reader
                reader.doubts.append(_other_values(result))
        return results

    def _retry_readers(self) -> None:
        """A pair that was cleared as part of a gap need not be equal in itself, as its other readers assumed."""
        for x, y, reader in self.reads:
            if self._findings[x.step].matched_by == "values" and self._findings[reader.a[0]] is reader:
                relation = self.bridge(x, y, reader)
                gains.settle(relation.gain if relation else None)
        for source, (x, y), finding in list(self._assumed):
            if self._findings[source].matched_by == "values":
                for edge in (x, y):
                    self._across.pop((edge.step, edge.port), None)
                if isinstance(failure := self._try(x, y, finding), Failure):
                    self._findings[finding.a[0] if finding.a else finding.b[0]].doubts.append(
                        _other_values(failure.result)
                    )

    def _is_open(self, step: Step) -> bool:
        finding = self._findings.get(step)
        return finding is None or finding.impact >= Impact.UNKNOWN

    def _try_alone(self, a: Step, b: Step, finding: Finding) -> None:
        ends = a.results[0], b.results[0]
        region = self._region(*ends, {a, b})
        if region and (outcome := self._trials.run(region)).result in _PASSED and outcome.ratio == 1:
            finding.doubts, finding.misarranged, finding.rewritten = [], None, True
            finding.changes.append(_cleared(outcome))
            self._relations[a] = Relation(compose(ends[0].layout, outcome.layout, inverse(ends[1].layout)))

    def _try(self, x: Edge, y: Edge, reader: Finding) -> Relation | Failure:
        """First up to the nearest pairs; then also through those that differ, since the gap may make up for them."""
        suspects: set[Step] = set()
        steps, result = [x.step, y.step], Result.UNTOLD
        while region := self._region(x, y, suspects):
            odd = [[s for s in side if s in suspects or not self._counterpart((s, 0))] for side in region.steps]
            if not suspects:
                steps = [*odd[0], *odd[1]]
            if _speaks_for_itself(steps, region):
                result = Result.DIFFERENT
                break
            outcome = self._trials.run(region)
            if outcome.result in _PASSED:
                return self._clear(region, odd, outcome, reader)
            result = outcome.result if not suspects else result
            flawed = {port[0] for *ports, _ in region.sources for port in ports if port and self._is_flawed(port[0])}
            if suspects or not flawed or outcome.result == Result.UNTOLD:
                break
            suspects = flawed
        return Failure(steps, result)

    def _is_flawed(self, step: Step) -> bool:
        finding = self._findings.get(step)
        return step.kind != "Input" and finding is not None and finding.impact >= Impact.UNKNOWN

    def _clear(self, region: Region, odd: list[list[Step]], outcome: Outcome, reader: Finding) -> Relation:
        x, y = region.ends
        ours, theirs = (
            list(dict.fromkeys([*own, *(self._partner[step] for step in other if step in self._partner)]))
            for own, other in (odd, odd[::-1])
        )
        finding = Finding(ours, theirs, "values") if ours or theirs else reader
        finding.rewritten = True
        finding.changes.append(_cleared(outcome))
        trusted = (port[0] for port, _, _ in region.sources if port and self._is_flawed(port[0]))
        self._assumed += ((source, region.ends, finding) for source in trusted)
        self._findings.update(dict.fromkeys((*ours, *theirs), finding))
        self.unsettled |= {step: 0 for step in ours if step in self._relations}
        gain = (
            None if outcome.ratio == 1 else gains.of_ratio("the result", outcome.ratio, outcome.error + 1e-4, finding)
        )
        relation = Relation(compose(x.layout, outcome.layout, inverse(y.layout)), gain)
        for own, other in permutations(((x.step, x.port), (y.step, y.port))):
            if not self._counterpart(own):
                self._across[own] = other, relation
        return relation

    def _counterpart(self, port: Port) -> tuple[Port, Relation] | None:
        """The tensor on the other side that is known to hold the same values."""
        if port in self._across:
            return self._across[port]
        step, partner = port[0], self._partner.get(port[0])
        if partner is None or step in self.unsettled or partner in self.unsettled:
            return None
        relation = self._relations.get(step) or self._relations.get(partner)
        if relation is None or self._findings[step].matched_by == "values" or prod(step.shape) != prod(partner.shape):
            return None
        return (partner, port[1]), relation

    def _region(self, x: Edge, y: Edge, inside: set[Step]) -> Region | None:
        """Walk back from both edges until the two sides read the same tensors."""
        borders: tuple[dict[Port, None], dict[Port, None]] = {(x.step, x.port): None}, {(y.step, y.port): None}
        steps: tuple[dict[Step, None], dict[Step, None]] = {}, {}

        def met(side: int, port: Port) -> bool:
            found = port[0] not in inside and self._counterpart(port)
            return bool(found and found[0] in borders[1 - side])

        while loose := [(s, p) for s in (0, 1) for p in borders[s] if not _is_source(p[0]) and not met(s, p)]:
            side, port = max(
                loose, key=lambda at: (at[1][0] in inside or not self._counterpart(at[1]), self._depth(at[0], at[1][0]))
            )
            if len(steps[0]) + len(steps[1]) == LARGEST_REGION:
                return None
            del borders[side][port]
            steps[side][port[0]] = None
            borders[side].update(dict.fromkeys((edge.step, edge.port) for edge in port[0].inputs))
        sources: list[tuple[Port | None, Port | None, Relation]] = []
        for port in borders[0]:
            found = self._counterpart(port)
            sources.append((port, *found) if found and met(0, port) else (port, None, SAME))
        sources += [(None, port, SAME) for port in borders[1] if not met(1, port)]
        return Region((x, y), (list(steps[0]), list(steps[1])), sources)

    def _depth(self, side: int, step: Step) -> int:
        """In A's terms where it can be, so that the two sides walk back in step."""
        return self._partner.get(step, step).depth if side else step.depth


def _differs_in_form_only(finding: Finding) -> bool:
    settled = all(change.impact < Impact.UNKNOWN for change in finding.changes)
    return settled and finding.impact >= Impact.UNKNOWN and not finding.weights


def _is_source(step: Step) -> bool:
    return step.kind == "Carried" or not any(producers(step))


def _speaks_for_itself(odd: list[Step], region: Region) -> bool:
    """A lone shift or clip that only one side has is a difference, however small: it may be an epsilon."""
    lone = (
        len(odd) == 1
        and odd[0].kind in ("Affine", "Curve")
        and not any(t and t.absent for t in map(odd[0].constant, (1, 2)))
    )
    return lone and len(region.steps[0]) + len(region.steps[1]) == 1


def _other_values(result: Result) -> Change:
    impact = Impact.BEHAVIOR if result == Result.DIFFERENT else Impact.UNKNOWN
    return Change("input", None, None, impact, "it reads other values there")


def _cleared(outcome: Outcome) -> Change:
    if outcome.result == Result.EQUAL:
        return Change("form", None, None, Impact.NONE, "built differently, and equal on sampled inputs")
    text = f"built differently, and within {show(outcome.error, 1)} on sampled inputs, which rounding explains"
    return Change("form", None, None, Impact.PRECISION, text)
