"""Trials: running both sides of a region on the same values. A trial clears only what it has exercised."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from enum import Enum, auto
from itertools import chain
from math import inf, isclose
from typing import NamedTuple

import numpy as np

from mdiff.diffing.judge.claims import Relation
from mdiff.diffing.judge.regions import Region
from mdiff.diffing.judge.scalars import show
from mdiff.diffing.judge.trial.bench import Bench, as_in_b, relation_key, shape_of
from mdiff.diffing.judge.trial.coverage import Coverage, Response, needs_of
from mdiff.diffing.judge.trial.estimate import Estimate, estimate
from mdiff.diffing.judge.trial.samples import Sample, samples, typical
from mdiff.diffing.judge.trial.scan import scan
from mdiff.diffing.normalise.ranges import Ranges, ends_in_softmax
from mdiff.diffing.normalise.steps import Step
from mdiff.diffing.sides import WHERE
from mdiff.graph import UNKNOWN_SHAPE, Array, Shape, Tensor, Unknown, size_of
from mdiff.graph.dtypes import INTEGERS
from mdiff.numerics.agreement import comparable, excess, explain, norm
from mdiff.numerics.error_model import RUINED, SUMMED_NOISE
from mdiff.numerics.rounding import Exact, Perturbed
from mdiff.ops.layout import IDENTITY, Layout, arrange
from mdiff.ops.ranges import ANY
from mdiff.results.hazards import Hazard, Risk


class Agreement(Enum):
    EQUAL = auto()
    ROUNDED = auto()  # within what the storage of its constants explains
    DIFFERENT = auto()
    INCONCLUSIVE = auto()  # it could not be run, or not in full


class Trial(NamedTuple):
    agreement: Agreement
    error: float = inf  # relative, on typical inputs
    tolerance: float = 0  # the relative error that it could have missed
    witness: str = ""  # where the results differ
    hazard: Hazard | None = None  # where they part only at the extremes
    exhaustive: bool = False  # it has covered the whole range of its inputs

    @property
    def passed(self) -> bool:
        return self.agreement in (Agreement.EQUAL, Agreement.ROUNDED)


INCONCLUSIVE = Trial(Agreement.INCONCLUSIVE)
_INFINITE_MASK = "the mask is -inf only {}, so a row that is fully masked gives NaN"
_CONSTANT = "the result is the same for every input only {}"


class Trials:
    def __init__(self, ranges: Ranges, may_read: Callable[[Tensor], bool]) -> None:
        self._ranges, self._may_read = ranges, may_read
        self._trials: dict[Hashable, Trial] = {}
        self._estimates: dict[Hashable, Estimate | None] = {}

    def estimate(self, region: Region, orders: Sequence[Layout]) -> Estimate | None:
        """How the one end of a region seems to relate."""
        ours, theirs = map(shape_of, region.ends[0])
        inherited = [s.relation.layout for s in region.sources if s.a and size_of(shape_of(s.a)) == size_of(ours)]
        with suppress(Unknown), np.errstate(all="ignore"):
            bench = Bench(region, self._ranges, self._may_read)
            if (key := (bench.signature, *orders)) not in self._estimates:
                self._estimates[key] = (
                    _estimate(bench, [*orders, *inherited]) if size_of(ours) == size_of(theirs) else None
                )
            return self._estimates[key]
        return None

    def run(self, region: Region, relation: Relation | None, in_doubt: Callable[[Step], bool]) -> Trial:
        """Whether the ends of a region stand in this relation."""
        shapes = [shape_of(output) for end in region.ends for output in end]
        if UNKNOWN_SHAPE in shapes:
            return INCONCLUSIVE
        if relation is None or any(size_of(x) != size_of(y) for x, y in zip(shapes[::2], shapes[1::2])):
            return Trial(Agreement.DIFFERENT)
        with suppress(Unknown), np.errstate(all="ignore"):
            bench = Bench(region, self._ranges, self._may_read)
            masks = all(ends_in_softmax(step) for step, _ in region.ends[0])
            if (key := (bench.signature, *relation_key(relation), masks)) not in self._trials:
                self._trials[key] = _Trial(bench, relation, masks, Coverage(bench.sides, in_doubt, self._ranges)).run()
            return self._trials[key]
        return INCONCLUSIVE


def _estimate(bench: Bench, orders: Sequence[Layout]) -> Estimate | None:
    """A factor counts only if it is the same for smaller inputs."""

    def on(size: float, orders: Sequence[Layout]) -> Estimate | None:
        sample = typical(bench.domains, size)
        x, y = (_limited(bench.run(side, sample, Exact())[0], bench.region) for side in (0, 1))
        return estimate(x, y, orders) if x.size == y.size == size_of(shape_of(bench.region.ends[0][1])) else None

    found = on(1, orders)
    if found and found.ratio != 1:
        again = on(0.3, [found.layout])
        if not (again and isclose(again.ratio, found.ratio, rel_tol=found.error_bound + again.error_bound)):
            return None
    return found


class _Trial:
    def __init__(self, bench: Bench, relation: Relation, masks: bool, coverage: Coverage) -> None:
        self._bench, self._relation, self._masks, self._coverage = bench, relation, masks, coverage
        self._known_error = 2 * sum(
            each.error_bound for each in (relation, *(s.relation for s in bench.region.sources))
        )

    def run(self) -> Trial:
        bench = self._bench
        needs = needs_of(bench.sides, bench.gains, self._coverage.rows, size_of(shape_of(bench.region.ends[0][0])))
        error, tolerance, hazard, compared = 0.0, SUMMED_NOISE + self._known_error, None, False
        exhaustive, response = bench.is_pointwise(self._relation), Response()
        scanned = scan(bench.domains[0], self._results) if exhaustive and not needs.linear else ()
        for sample in chain(samples(bench.domains, needs, bench.cost), scanned):
            try:
                ends = self._ends(sample)
            except Unknown:  # not an input that both can take
                if sample.typical and not any(domain.dtype in INTEGERS for domain in bench.domains):
                    raise
                if sample.flat:
                    exhaustive = False
                    break
                continue
            if sample.ordinary and not sample.flat:
                response.record(ends)
            for end, (x, y) in enumerate(ends):
                found = self._compare(sample, end, x, y)
                if found.witness and not found.hazard:
                    return found if sample.typical else found._replace(error=error)
                hazard = hazard or found.hazard
                compared |= sample.ordinary and bool(np.any(y == y)) if y.size else True  # not all NaN; it may be text
                if sample.typical:
                    error, tolerance = max(error, found.error), max(tolerance, found.tolerance)
        if not compared or not self._coverage.complete or max(error, tolerance) > RUINED * (1 + 10 * needs.discrete):
            return INCONCLUSIVE
        if error > SUMMED_NOISE and sum(response.varies) == 1:  # however small the error, nothing of the input is left
            return Trial(Agreement.DIFFERENT, error, witness=_CONSTANT.format(WHERE[response.varies[0]]))
        agreement = Agreement.ROUNDED if error > SUMMED_NOISE else Agreement.EQUAL
        return Trial(agreement, error, tolerance, hazard=hazard, exhaustive=exhaustive)

    def _results(self, sample: Sample) -> list[Array]:
        return [values for end in self._ends(sample) for values in end]

    def _ends(self, sample: Sample, seed: int = 0) -> list[tuple[Array, Array]]:
        """Both sides' results in B's arrangement. A seed perturbs their numbers."""
        results, region = [], self._bench.region
        for side in (0, 1):
            watched = [] if seed else self._coverage.watched(side)
            results.append(self._bench.run(side, sample, Perturbed(2 * seed + side) if seed else Exact(), watched))
            if watched:
                self._coverage.record(side, dict(zip(watched, results[side][len(region.ends) :])))
        ends = list(zip(*results))[: len(region.ends)]
        if sample.flat:
            ends = [(as_in_b(x.ravel(), self._relation, None), y.ravel()) for x, y in ends]
        elif all(x.size == y.size and y.shape == shape_of(end[1]) for (x, y), end in zip(ends, region.ends)):
            ends = [(as_in_b(x, self._relation, y.shape), y) for x, y in ends]
        else:
            raise Unknown  # a size that depends on the values
        return [(_limited(x, region), _limited(y, region)) for x, y in ends]

    def _compare(self, sample: Sample, end: int, ours: Array, theirs: Array) -> Trial:
        """One result on one sample. It has a witness if the sides part."""
        x, y = comparable(ours, theirs, self._masks)
        broken = ~(np.isfinite(x) & np.isfinite(y))
        x, y = np.where(broken, 0, x), np.where(broken, 0, y)
        whole = ours.dtype.kind != "f" and theirs.dtype.kind != "f"
        errors = (
            np.atleast_1d(ours != theirs) * np.maximum(abs(x - y), 1)
            if whole
            else excess(x, y, self._known_error, floor=not sample.ordinary)
        )
        error, tolerance = norm(x - y) / (max(norm(x), norm(y)) or 1), 0.0
        if errors.any():

            def perturbed(seed: int) -> tuple[Array, Array]:
                p, q = comparable(*self._ends(sample, seed)[end], self._masks)
                return np.where(broken, 0, p), np.where(broken, 0, q)

            explained, tolerance, worst = explain(x, y, errors, perturbed)
            if not explained:
                return self._parting(sample, ours, theirs, worst, error, sample.ordinary)
        if broken.any():
            return self._parting(sample, ours, theirs, int(broken.argmax()), inf, sample.typical)
        blocked = [bool(np.isneginf(values).any()) for values in (ours, theirs)] if self._masks else []
        hazard = Hazard(_INFINITE_MASK.format(WHERE[blocked[1]]), Risk.MASKED_ROW) if sum(blocked) == 1 else None
        return Trial(Agreement.ROUNDED, error, tolerance, hazard=hazard)

    def _parting(
        self, sample: Sample, ours: Array, theirs: Array, position: int, error: float, ordinary: bool
    ) -> Trial:
        in_a, in_b = (show(values.flat[position].item(), 5) for values in (ours, theirs))
        witness = f"for {self._inputs(sample, theirs.shape, position)}, a result is {in_a} in A and {in_b} in B"
        hazard = None if ordinary else Hazard(f"only at an extreme: {witness}", Risk.EXTREME_INPUT)
        return Trial(Agreement.DIFFERENT, error, witness=witness, hazard=hazard)

    def _inputs(self, sample: Sample, shape: Shape, position: int) -> str:
        """In words. Where a result follows from one value alone, that value."""
        region = self._bench.region
        in_place = all(step.is_elementwise and not any(edge.layout for edge in step.inputs) for step in region.steps)
        if not ((in_place or sample.flat) and len(sample.values) == 1 and sample.values[0].size == size_of(shape)):
            return sample.words
        order = IDENTITY if sample.flat else region.sources[0].relation.layout
        value = arrange(sample.values[0], order, shape).flat[position]
        return f"an input of {show(value.item(), 5)}"


def _limited(values: Array, region: Region) -> Array:
    return values if region.limits == ANY else np.asarray(np.clip(values, *region.limits))
