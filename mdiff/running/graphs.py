"""One graph of each model, at one set of shapes, run sample by sample."""

from collections.abc import Callable, Mapping, Sequence

from mdiff.errors import MdiffError
from mdiff.graph import Graph, Model, Value
from mdiff.graph.dtypes import FLOATS
from mdiff.numerics.evaluation import Evaluation
from mdiff.numerics.program import QUANTISED, SINGLE, Program
from mdiff.numerics.rounding import Rounded
from mdiff.ops.runtime import CannotRun
from mdiff.results.diff import NO_FRAME, Comparison, Correspondence, Link
from mdiff.results.run import RowRun, Run
from mdiff.running.device.check import DeviceCheck
from mdiff.running.device.files import entries, origin
from mdiff.running.device.precision import Precision
from mdiff.running.device.reading import under_other_names, under_own_names
from mdiff.running.feeding import Feeder, Feeds
from mdiff.running.options import Arrays, RunOptions
from mdiff.running.outputs import Output, Tolerance, decoded
from mdiff.running.plan import Plan
from mdiff.running.runtimes import Runtimes
from mdiff.running.samples import Sample
from mdiff.running.verdicts import MOST_NAMED, Ran, against_expected, compare_outputs, finish, hold_to_runtimes, stops
from mdiff.running.walk import Walk
from mdiff.text import counted, some_of

Tick = Callable[[float], None]  # is told the share that is done


class Graphs:
    def __init__(
        self,
        comparison: Comparison,
        models: Sequence[Model],
        links: Correspondence | None,
        options: RunOptions,
        runtimes: Runtimes,
        program_of: Callable[[Graph], Program],
    ) -> None:
        """`models` are those that can be run: A, or both."""
        self._options, self._runtimes, self._models, self._links = options, runtimes, models, links
        both = [model for model in (comparison.a, comparison.b) if model]
        graphs = [model.graphs[name] for model, name in zip(both, links.graphs)] if links else [comparison.a.main]
        self.is_main = graphs[0] is comparison.a.main
        self.programs = list(map(program_of, graphs))
        self._prefix = f"{graphs[0].name}: " if len(comparison.a.graphs) > 1 else ""
        self._row_of = {node: row for row in comparison.rows for node in (*row.a, *row.b)}
        self._values = [_shapes_known(links, side) for side in range(len(graphs))]
        self.plan = Plan(self.programs, links, self._row_of) if links and len(models) > 1 else None
        self.feeder = Feeder(self.programs[: len(models)], links, self._values, options.pixels)
        self.undone: set[Link] = set()
        self.telling: list[Link] = []  # the outputs by which layers are blamed
        self.stored_as: list[Mapping[str, str]] = []
        self._device_rounds = False
        self.trusted = True  # whether mdiff's evaluation has so far agreed with the files' own runtimes

    @property
    def rounds(self) -> bool:
        """Whether rounding is what may part the outputs, if no row diverges."""
        return self.trusted and (self._device_rounds or any(program.precision != SINGLE for program in self.programs))

    def names(self, outputs: Sequence[Link]) -> set[str]:
        tensors = {link.a for link in outputs}
        return {self._prefix + port.name for port in self.programs[0].graph.outputs if port.tensor in tensors}

    def feeds(self, sample: Sample) -> list[Feeds]:
        """Raises `CannotRun`, with the model's name."""
        feeds: list[Feeds] = []
        for model in self._models:
            try:
                feeds.append(self.feeder.target(feeds[0]) if feeds else self.feeder.base(sample))
            except CannotRun as error:
                raise CannotRun(f"{model.name} was not run: {error}") from error
        return feeds

    def run(self, sample: Sample, dump: Arrays | None, tick: Tick) -> Run:
        """Raises `CannotRun`."""
        result, feeds = Run(), self.feeds(sample)
        pending = list(map(self._runtimes.start, self._models, self.programs, feeds))
        if self.plan:
            walk = Walk(self.plan, feeds, sample.source is not None, tick)
            result.rows, free, blocks = walk.run(), walk.free, [[], walk.blocks]
            self.undone |= walk.undone
        else:
            program, names = self.programs[0], [port.tensor for port in self.programs[0].graph.outputs]
            free, blocks = [Evaluation(program, program.whole, names, feeds[0], Rounded(), lambda: tick(0))], [[]]
        ran = [finish(*each, result) for each in zip(self._models, self.programs, free, blocks, pending)]
        self.stored_as = [evaluation.stored_as for evaluation in free]
        if not self.plan:
            result.rows = {self._row_of[node]: RowRun(events=(text,)) for node, text in free[0].events.items()}
        links = self.plan.links.outputs if self.plan else []
        if self.plan:
            compare_outputs(ran, links, self._options, self._prefix, result)
            self.telling = _telling(ran, self.plan, self.stored_as[0])
        self.trusted &= hold_to_runtimes(ran, links, self._options, result)
        result.checked_ranges = bool(self.plan and result.rows) and sample.source is not None
        if sample.expected is not None:
            result.outputs += against_expected(ran, links, sample.expected, self._options)
        if dump is not None:
            self._on_device(dump, ran, feeds, result, tick)
        return result

    def _on_device(self, dump: Arrays, ran: Sequence[Ran], feeds: Sequence[Feeds], result: Run, tick: Tick) -> None:
        """The device is held to the model whose names it uses; to A if that is B, and B cannot be run."""
        found = entries(dump)
        named = [under_own_names(found, program) for program in self.programs[: len(ran)]]
        if self._links and not self.plan:
            named[0] |= under_other_names(found, self.programs, self._links, self._values[1])
        side = int(len(named[-1]) >= len(named[0]) and len(named) > 1)
        if not named[side]:
            names = some_of(entry.name for entry in found)
            raise MdiffError(f"{origin(dump)}: no tensor in it ({names}) is named like one that a model computes")
        model, program = self._models[side], self.programs[side]
        check = DeviceCheck(program, feeds[side], named[side])
        check.run(tick)
        for node, figures in check.figures:
            old = result.rows.get(row := self._row_of[node], RowRun())
            if not (old.device and old.device.diverges):
                result.rows[row] = old._replace(device=figures.device, total=old.total if self.plan else figures.total)
        self._device_rounds |= check.precision != Precision()
        coarsest = QUANTISED if check.precision.coarseness else check.precision.dtype
        tolerance = Tolerance(self._options, (program.precision, coarsest))
        for port in program.graph.outputs:
            if port.tensor in check.outputs and port.tensor in ran[side].outputs:
                reference = decoded(ran[side].outputs[port.tensor], program.encoding(port.tensor))
                output = Output.of(program, port)
                result.outputs.append(
                    tolerance.judge(output, "device", "ab"[side], reference, check.outputs[port.tensor])
                )
        result.unchecked += (
            *stops(model, check.blocks),
            *(f"in the dump, {text}" for text in check.unreadable[:MOST_NAMED]),
        )
        result.notes.append(
            f"{len(check.figures):,} of the dump's {counted(len(found), 'tensor')} were checked against {model.name}"
        )


def _telling(ran: Sequence[Ran], plan: Plan, stored_as: Mapping[str, str]) -> list[Link]:
    """The logits and probabilities, so that a decoder's many caches do not outweigh them; or else all real outputs."""
    a, b = ran
    computed = [link for link in plan.links.outputs if link.a in a.evaluated and link.b in b.evaluated]
    real = [link for link in computed if a.real(link.a, a.evaluated[link.a]).dtype.kind == "f"]
    scores = {port.tensor for port in a.program.graph.outputs if Output.of(a.program, port).scores}
    return [link for link in real if link.a in scores] or real or _last_real(plan, computed, stored_as)


def _last_real(plan: Plan, outputs: Sequence[Link], stored_as: Mapping[str, str]) -> list[Link]:
    """The real numbers from which outputs of whole ones, such as labels, are chosen."""
    wanted, found = {link.a for link in outputs}, {}
    for check in reversed(plan.checks):
        if check.link.a in wanted and stored_as.get(check.link.a) in FLOATS:
            found[check.link.a] = check.link
        elif check.link.a in wanted:
            wanted.update(source.a for source in check.sources)
    return list(found.values())


def _shapes_known(links: Correspondence | None, side: int) -> Callable[[str], Value]:
    rows = (row for row, _ in links.rows if row.a and row.b) if links else ()
    return next((row.frames[side] for row in rows), NO_FRAME).value
