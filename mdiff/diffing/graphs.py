"""The comparison of two graphs: choose sizes, normalise, align, judge, make rows, and look again at other sizes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from mdiff.diffing.align import align
from mdiff.diffing.align.matching import Matching
from mdiff.diffing.correspondence import correspondence
from mdiff.diffing.decoders.findings import Findings
from mdiff.diffing.decoders.interface import assumptions, with_assumed_inputs, with_cache_order
from mdiff.diffing.decoders.pair import DecoderPair, pair_of
from mdiff.diffing.explain import explain
from mdiff.diffing.judge import judge
from mdiff.diffing.judge.collect.weights import WeightComparer
from mdiff.diffing.judge.hazards.quantisation import calibration_note
from mdiff.diffing.judge.interface import port_changes
from mdiff.diffing.normalise import kinds_in, normalise
from mdiff.diffing.normalise.steps import Net
from mdiff.diffing.normalise.trace import Sized, trace
from mdiff.diffing.rows import build_rows
from mdiff.diffing.sizes import findings
from mdiff.diffing.sizes.comparer import RememberingComparer
from mdiff.diffing.sizes.dims import Dims
from mdiff.diffing.sizes.pair import Pair
from mdiff.diffing.sizes.survey import Look, Survey
from mdiff.graph import Graph, Shape
from mdiff.process import Progress
from mdiff.results.diff import Change, Correspondence, Impact, Row


class Judged(NamedTuple):
    rows: list[Row]
    interface: list[Change]
    unchecked: list[str]
    notes: list[str]
    correspondence: Callable[[], Correspondence]


class AlignedGraphs:
    def __init__(
        self, a: Graph, b: Graph, shapes: Mapping[str, Shape], lineage: Mapping[str, str], progress: Progress
    ) -> None:
        self._lineage, self._progress = lineage, progress
        progress("aligning", 0, 1)
        self._survey = Survey(pair_of(a, b, shapes))
        self._matching = self._align(self._survey.pair.sized(self._survey.sizes))
        self.lineage_is_stale = self._matching.lineage_is_stale

    def judge(self, weights: bool) -> Judged:
        survey, pair, looks = self._survey, self._survey.pair, self._survey.looks()
        comparer = RememberingComparer(weights) if looks else WeightComparer(weights)
        judged = self._judge(self._matching, comparer)
        rows = findings.Rows(judged.rows)
        if isinstance(pair, DecoderPair):
            Findings(pair, survey, weights).add_to(rows)
            judged = judged._replace(
                interface=[*(with_cache_order(change, pair) for change in judged.interface), *assumptions(pair)],
                correspondence=partial(with_assumed_inputs, judged.correspondence, pair),
            )
        for misfit in survey.misfits():
            findings.add_misfit(rows, misfit)
        for look in looks:
            if look.affordable:
                self._look_again(look, comparer, judged, rows)
            else:
                judged.unchecked.extend(findings.add_samples(rows, look, survey))
        return judged._replace(notes=[*findings.note(survey), *judged.notes])

    def _look_again(self, look: Look, comparer: WeightComparer, judged: Judged, rows: findings.Rows) -> None:
        survey, unread = self._survey, set(+comparer.unread)
        graphs = [_with_traced_outputs(sized) for sized in survey.pair.sized(survey.sizes_at(look.changed))]
        seen = self._judge(self._align(graphs), comparer)
        findings.add_look(rows, seen.rows, look, survey)
        for reason in sorted(set(+comparer.unread) - unread):
            judged.unchecked.append(f"at {findings.spelled(look.changed)}, a constant was not compared: {reason}")
        if all(row.impact < Impact.BEHAVIOR for row in judged.rows):  # otherwise the outputs only follow
            judged.interface.extend(list(findings.output_changes(judged.interface, seen.interface, look)))

    def _align(self, graphs: Sequence[Sized]) -> Matching:
        tick = partial(self._progress, "aligning")
        return align(*normalise(graphs[0], graphs[1], tick), self._lineage, tick)

    def _judge(self, matching: Matching, comparer: WeightComparer) -> Judged:
        a = matching.a
        judgement = judge(
            matching, comparer, partial(self._progress, "weights" if comparer.read_weights else "aligning")
        )
        rows, row_of, without_row = build_rows(judgement)
        explain(judgement, rows, row_of)
        interface = list(port_changes(judgement))
        for step, port in a.ports.items():
            if (finding := judgement.findings[step]).b:
                field = f"{step.kind.lower()}.{port.name}"
                interface += (about(field, change) for change in without_row.get(finding, ()))
        unchecked, notes = list(_unread(judgement.unread)), list(calibration_note(a, matching.b, judgement.claims))
        return Judged(rows, interface, unchecked, notes, partial(correspondence, judgement, row_of))


def trace_alone(graph: Graph) -> Net:
    pair = Pair((graph, graph), Dims(graph, graph, {}))
    return trace(pair.sized(pair.plan.sizes)[0], kinds_in(graph))


def _with_traced_outputs(sized: Sized) -> Sized:
    """So that a finding gives an output's shape at this size, and not the one that the file states."""
    outputs = [replace(port, value=port.value._replace(shape=None)) for port in sized.graph.outputs]
    return sized._replace(graph=replace(sized.graph, outputs=outputs))


def about(what: str, change: Change) -> Change:
    return change._replace(field=f"{what}.{change.field}", text=f"{what}: {change.text}")


def _unread(counts: Mapping[str, int]) -> Iterator[str]:
    for reason, count in counts.items():
        if count:
            yield f"{count:,} {'weight was' if count == 1 else 'weights were'} not compared: {reason}"
