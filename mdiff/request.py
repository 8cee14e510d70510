"""From what was asked to a Diff. Importing this module loads nothing heavy."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mdiff.errors import MdiffError
from mdiff.process import Progress, collector_paused
from mdiff.running.options import RunOptions
from mdiff.watch import Watch

if TYPE_CHECKING:
    from mdiff.diffing.packaging import Unpacked
    from mdiff.graph import Lineage, Model, Shape
    from mdiff.results.diff import Comparison, Correspondence, Diff
    from mdiff.running.runner import Runner


@dataclass(slots=True)
class Request:
    """A base, its targets, and how to compare them."""

    sources: Sequence[str | Path | bytes]
    labels: Sequence[str] = ()  # by source; empty for none
    lineage: str | Path | None = None
    weights: bool = True
    accept: str | Path | None = None
    ort: Sequence[str] = ()
    provider: str = "cpu"
    run: RunOptions | None = None
    parts: bool = False  # the targets are consecutive parts of the base
    mean: float | Sequence[float] | None = None  # the base's image input is (pixels / 255 - mean) / std
    std: float | Sequence[float] | None = None
    scratch: ExitStack = field(default_factory=ExitStack)  # close it when the Diff's weights are no longer needed

    _watch: Watch = field(default_factory=Watch)

    def result(self, progress: Progress | None = None) -> Diff:
        with collector_paused(), self.unchanged():
            *_, diff = self._diffs(progress or _ignore, staged=False)
        return diff

    def stages(self, progress: Progress | None = None) -> Iterator[Diff]:
        """Ever more complete results, each with a comparison for every target. `progress` may raise to cancel."""
        diffs = self._diffs(progress or _ignore, staged=True)
        while True:
            with collector_paused(), self.unchanged():
                diff = next(diffs, None)
            if diff is None:
                return
            yield diff

    def unchanged(self) -> AbstractContextManager[None]:
        """Around all that reads weights. Raises `MdiffError` if a file is no longer the one that was opened."""
        return self._watch.unchanged()

    def _diffs(self, progress: Progress, *, staged: bool) -> Iterator[Diff]:
        from mdiff.diffing.compare import browse, compare
        from mdiff.diffing.packaging import Normalisation, unpack
        from mdiff.reports.accept import accept, read_reviewed
        from mdiff.results.diff import Diff

        reviewed = read_reviewed(Path(self.accept)) if self.accept else None
        declared = Normalisation.of(self.mean, self.std)
        base, *targets = models = self._read(progress)
        groups, engine = _group_identical(targets), partial(compare, weights=self.weights, progress=progress)
        pairs = [unpack(base, group[0], declared, engine) for group in groups]
        options = self.run and replace(self.run, pixels=declared and declared.scaling())
        with _runners([pair.networks for pair in pairs] or [[base]], options) as runners:
            streams = [self._compare(pair, group[1:], runners, progress, staged) for pair, group in zip(pairs, groups)]
            for comparisons in _advance(streams) if targets else [[browse(base)]]:
                diff = Diff(models, comparisons)
                diff = accept(diff, reviewed) if targets and reviewed is not None else diff
                yield diff
            if runners:
                yield _run(diff, runners, progress)

    def _read(self, progress: Progress) -> list[Model]:
        from mdiff.diffing.packaging import join_parts
        from mdiff.graph.footprint import footprint
        from mdiff.readers import read_alike

        models: list[Model] = []
        total = len(self.sources) + len(self.ort)
        for source in self.sources:
            progress("reading", len(models), total)
            models.append(_open(source))
            self._watch.add(footprint(models[-1]))
        read_alike(models)
        for model, label in zip(models, self.labels):
            model.label = label
        if self.parts:
            progress("aligning", 0, 1)
            models[1:] = [join_parts(models[0], models[1:])]
        models[0].companions += [str(path) for path in (self.accept, self.lineage) if path]
        models[0].companions += self.run.files if self.run else []
        for level in self.ort:
            from mdiff.readers.optimized import optimize

            progress("reading", len(models), total)
            models.append(optimize(models[0], level, self.provider, self.scratch))
        if self.lineage and not any(model.format == "tflite" for model in models):
            raise MdiffError(f"{self.lineage}: a lineage report is evidence for a TFLite model, and none was given")
        return models

    def _compare(
        self, pair: Unpacked, twins: list[Model], runners: dict[Model, Runner], progress: Progress, staged: bool
    ) -> Iterator[Comparison]:
        from mdiff.diffing.compare import compare, compare_in_stages
        from mdiff.readers.caveats import caveats

        base, target = pair.networks
        pair.found.notes += caveats(base, target)
        lineage, shapes = self._read_lineage(*pair.files), runners[base].shapes if runners else {}
        if staged:
            results = compare_in_stages(
                base, target, weights=self.weights, lineage=lineage, progress=progress, shapes=shapes
            )
        else:
            results = iter([compare(base, target, weights=self.weights, lineage=lineage, shapes=shapes)])
        return (replace(pair.complete(comparison), twins=twins) for comparison in results)

    def _read_lineage(self, base: Model, target: Model) -> Lineage | None:
        """The report on a pair of an ONNX and a TFLite model: the one asked for, or else one beside the latter."""
        if {base.format, target.format} != {"onnx", "tflite"}:
            return None
        from mdiff.readers import read
        from mdiff.readers.lineage import find_beside

        converted = target if target.format == "tflite" else base
        path = self.lineage or (None if converted.parts else find_beside(Path(converted.path)))
        if not path:
            return None
        lineage = read(path).lineage
        if lineage is None:
            raise MdiffError(f"{path}: this is a model, not a lineage report")
        converted.companions.append(str(path))
        return lineage


def run_seeded(diff: Diff, progress: Progress) -> Diff:
    """Add a run on seeded inputs to a finished Diff. `progress` may raise to cancel."""
    with _runners([[_inside(each).a] for each in diff.comparisons], RunOptions()) as runners:
        return _run(diff, runners, progress)


def _open(source: str | Path | bytes) -> Model:
    """A file, or with FILE::NAME one of its functions. A file that is really named so is taken whole."""
    from mdiff.diffing.packaging import pick
    from mdiff.readers import read

    if isinstance(source, bytes) or "::" not in str(source) or os.path.lexists(source):
        return read(source)
    text = str(source)
    splits = [(text[:at], text[at + 2 :]) for at in range(len(text)) if text.startswith("::", at)]
    path, name = next((split for split in splits if os.path.lexists(split[0])), splits[-1])
    return pick(read(path), name)


@contextmanager
def _runners(pairs: Sequence[Sequence[Model]], options: RunOptions | None) -> Iterator[dict[Model, Runner]]:
    """By base model; none without `options`."""
    if options is None:
        yield {}
        return
    from mdiff.running.runner import Runner
    from mdiff.running.runtimes import runtimes

    with runtimes() as started:
        runners = {base: Runner(base, options, started) for base in dict.fromkeys(pair[0] for pair in pairs)}
        runners[pairs[0][0]].prepare(pairs[0])
        yield runners


def _run(diff: Diff, runners: dict[Model, Runner], progress: Progress) -> Diff:
    insides = map(_inside, diff.comparisons)
    runs = (runners[inside.a].run(inside, partial(_relink, inside), progress) for inside in insides)
    return replace(diff, comparisons=[each.with_run(run) for each, run in zip(diff.comparisons, runs)])


def _relink(comparison: Comparison, shapes: Mapping[str, Shape]) -> list[Correspondence]:
    """Which tensors correspond, and how, is known only at the shapes of a comparison."""
    from mdiff.diffing.compare import compare

    return compare(comparison.a, comparison.b, shapes=shapes).correspondence() if comparison.b else []


def _inside(comparison: Comparison) -> Comparison:
    """What is run is what was compared."""
    a, b = comparison.networks or (comparison.a, comparison.b)
    return replace(comparison, a=a, b=b)


def _ignore(stage: str, done: int, total: int) -> None:
    pass


def _group_identical(targets: list[Model]) -> list[list[Model]]:
    from mdiff.graph.footprint import identical

    groups: list[list[Model]] = []
    for target in targets:
        if group := next((group for group in groups if identical(group[0], target)), None):
            group.append(target)
        else:
            groups.append([target])
    return groups


def _advance(streams: list[Iterator[Comparison]]) -> Iterator[list[Comparison]]:
    """Every target's first result together, and then a new list for each later one."""
    latest = [next(stream) for stream in streams]
    yield list(latest)
    for index, stream in enumerate(streams):
        for comparison in stream:
            latest[index] = comparison
            yield list(latest)
