"""From a comparison to a run: every sample through both models, pooled, and then the blame."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cache, partial
from math import hypot, isclose, sqrt

import numpy as np

from mdiff.graph import Graph, Model
from mdiff.numerics.program import Program
from mdiff.ops.runtime import CannotRun
from mdiff.process import Progress
from mdiff.results.diff import Comparison, Correspondence
from mdiff.results.run import Run
from mdiff.running.blame import MOST_SAMPLES, blame
from mdiff.running.blame.case import Case
from mdiff.running.blame.sites import Sites
from mdiff.running.device.files import per_sample
from mdiff.running.feeding import Fed
from mdiff.running.graphs import Graphs, Tick
from mdiff.running.options import RunOptions
from mdiff.running.pooling import Pool
from mdiff.running.runtimes import Runtimes
from mdiff.running.samples import Sample, Shapes, grouped
from mdiff.text import counted, some_of

CAVEAT = "this is each program's arithmetic on the CPU, not a measurement of a Neural Engine or an NPU"
DECODED_WEIGHTS = 1 << 27  # bytes for each model; a row's weights are read several times in a row
_ALIKE = 0.15  # how far two ways of rounding may take the same error apart
_STEPS = 100  # in which one sample's progress is told

Group = tuple[Graphs, list[Sample]]
Relink = Callable[[Shapes], list[Correspondence]]  # compares the same models at other shapes


class Runner:
    """Runs the comparisons of one base model. They must have been made at its `shapes`."""

    def __init__(self, base: Model, options: RunOptions, started: Runtimes) -> None:
        self._options, self._runtimes = options, started
        self._program_of = cache(partial(Program, memory=DECODED_WEIGHTS, from_file=True))
        self._groups = grouped(base.main if base.graphs else Graph(""), options)
        self._count = sum(len(group.samples) for group in self._groups)
        self._dumps = None if options.dump is None else per_sample(options.dump, self._count)
        self.shapes = self._groups[0].shapes

    def prepare(self, models: Sequence[Model]) -> None:
        """Has the runtimes open the models that are to be run first, which may take as long as comparing them."""
        for model in models if not any(map(_obstacle, models)) else ():
            self._runtimes.open(model, self._program_of(model.main))

    def run(self, comparison: Comparison, relink: Relink, progress: Progress) -> Run:
        """`progress` is called often, and may raise to cancel."""
        models = [model for model in (comparison.a, comparison.b) if model]
        if self._dumps and models[1:] and _obstacle(models[1]):  # then the device stands for it
            del models[1]
        if obstacles := [f"{model.name} was not run: {why}" for model in models if (why := _obstacle(model))]:
            return Run(unchecked=obstacles)
        pool, finished = Pool(), list[Group]()
        with np.errstate(all="ignore"):
            for graphs, samples in self._schedule(comparison, models, relink):
                done = sum(len(samples) for earlier, samples in finished if earlier.is_main)
                self._run_each(graphs, samples, pool, partial(_tell, progress, "running", self._count, done))
                finished.append((graphs, samples))
            run = pool.pooled(comparison.rows)
            if self._options.blame and comparison.b:
                self._blame(finished, comparison.b, run, partial(_tell, progress, "blaming", 1, 0))
        self._program_of.cache_clear()
        run.samples, run.notes = self._count, [CAVEAT, *run.notes]
        run.inputs = self._described([fed for graphs, _ in finished for fed in graphs.feeder.fed.values()])
        return run

    def _schedule(self, comparison: Comparison, models: Sequence[Model], relink: Relink) -> Iterator[Group]:
        """Samples are for the main graph. Any other is run once, on seeded values."""
        for group in self._groups:
            first = group is self._groups[0]
            pairs = (comparison.correspondence() if first else relink(group.shapes)) if comparison.b else [None]
            for links in pairs:
                graphs = Graphs(comparison, models, links, self._options, self._runtimes, self._program_of)
                if graphs.is_main or (first and graphs.plan):
                    yield graphs, group.samples if graphs.is_main else [Sample()]

    def _run_each(self, graphs: Graphs, samples: Sequence[Sample], pool: Pool, tick: Tick) -> None:
        """`tick` is told how many samples are done."""
        for done, sample in enumerate(samples):
            dump = self._dumps[sample.number] if self._dumps and graphs.is_main else None
            try:
                found = graphs.run(sample, dump, partial(_after, done, tick))
            except CannotRun as error:
                found = Run(unchecked=[str(error)])
            # It may have waited for a loop that never ends, and would do so again.
            hopeless = found.unchecked and not (found.outputs or found.rows) and samples[done + 1 :]
            found.unchecked += [f"the samples after {sample.name} were not run"] if hopeless else []
            pool.add(sample.name, found, graphs.rounds)
            if hopeless:
                return

    def _blame(self, groups: Sequence[Group], target: Model, run: Run, tick: Tick) -> None:
        chosen = set(np.linspace(0, self._count - 1, MOST_SAMPLES).round().tolist())
        by_channel = any(output.ruin and output.ruin.place for output in run.outputs)
        main, cases = [(graphs, samples) for graphs, samples in groups if graphs.is_main], list[Case]()
        for graphs, samples in main:
            if graphs.plan and graphs.trusted and graphs.telling:
                sites = Sites(graphs.plan.without(graphs.undone))
                fed = (graphs.feeds(sample) for sample in samples if sample.number in chosen)
                cases += (Case(sites, feeds, graphs.stored_as, graphs.telling, by_channel) for feeds in fed)
        if len(cases) < len(chosen):
            run.unchecked.append("nothing was blamed: mdiff itself cannot follow real values to the outputs")
            return
        blame(cases, target, run, tick)
        if len(cases) < self._count:
            run.notes.append(f"the blame goes by {len(cases)} of the {self._count:,} samples, evenly spread")
        elif run.advice and not by_channel:
            run.notes += _against_runtimes(run, main[0][0].names(main[0][0].telling))

    def _described(self, fed: Sequence[Fed]) -> list[str]:
        """A line for each input, at the first of its shapes."""
        origin = some_of("inputs" if isinstance(source, Mapping) else str(source) for source in self._options.inputs)
        origin += f", {counted(self._count, 'sample')}" if self._count > 1 else ""
        origin += f" of {len(self._groups):,} shapes" if len(self._groups) > 1 else ""
        lines: dict[str, str] = {}
        for name, shape, given, what in fed:
            lines.setdefault(name, f"{name} {list(shape)}: {', '.join(filter(None, (f'from {origin}' * given, what)))}")
        return list(lines.values())


def _against_runtimes(run: Run, names: Container[str]) -> Iterator[str]:
    """The advice starts from the error of mdiff's own evaluation, which a runtime's kernels may add to."""
    errors = [
        each.error.relative for each in run.outputs if (each.of, each.against) == ("b", "a") and each.name in names
    ]
    measured = hypot(*errors) / sqrt(len(errors) or 1)
    if errors and not isclose(measured, run.advice[0].before, rel_tol=_ALIKE):
        yield f"the blame goes by mdiff's own evaluation, but the runtimes give an error of {measured:.2g}"


def _after(done: float, tick: Tick, share: float) -> None:
    tick(done + share)


def _tell(progress: Progress, stage: str, total: int, earlier: int, done: float) -> None:
    progress(stage, int(min(earlier + done, total) * _STEPS), total * _STEPS)


def _obstacle(model: Model) -> str:
    if not model.graphs:
        return "it holds no graph"
    weights = [tensor for graph in model.graphs.values() for tensor in graph.constants.values()]
    absent = [tensor for tensor in weights if tensor.absent]
    if 2 * sum(abs(tensor.size) for tensor in absent) > sum(abs(tensor.size) for tensor in weights):
        return f"its weights are not there ({absent[0].absent})"
    return ""
