"""Both sides of a region, ready to run on the same values."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from math import inf

import numpy as np

from mdiff.diffing.judge.claims import Output, Relation
from mdiff.diffing.judge.regions import Region, Source
from mdiff.diffing.judge.trial.draws import Domain
from mdiff.diffing.judge.trial.lowering import clips_in, lower
from mdiff.diffing.judge.trial.samples import Sample
from mdiff.diffing.normalise.ranges import Ranges, decoding, table_length
from mdiff.graph import Array, Shape, Tensor, Unknown, size_of
from mdiff.graph.dtypes import BITS, FLOATS, INTEGERS
from mdiff.numerics.evaluation import Evaluation
from mdiff.numerics.program import Program
from mdiff.numerics.rounding import Exact
from mdiff.ops.layout import arrange
from mdiff.ops.ranges import ANY, Range

MOST_COMPUTED = 1 << 27  # values, for one sample
MOST_READ = 1 << 29  # values of constants


class Bench:
    def __init__(self, region: Region, ranges: Ranges, may_read: Callable[[Tensor], bool]) -> None:
        """Raises `Unknown` if the region cannot be run."""
        self.region, self.domains = region, [_domain(source, ranges) for source in region.sources]
        self.sides = [
            lower(
                {output: _dtype(output) for source in region.sources if (output := source.b if side else source.a)},
                [end[side] for end in region.ends],
                clips_in(region.sides[1 - side]),
                may_read,
            )
            for side in (0, 1)
        ]
        self.constants = [tensor for side in self.sides for tensor in side.graph.constants.values()]
        self.cost = sum(side.computed for side in self.sides) + sum(size_of(domain.shape) for domain in self.domains)
        if self.cost > MOST_COMPUTED or sum(tensor.size for tensor in self.constants) > MOST_READ:
            raise Unknown
        self._programs = [Program(side.graph) for side in self.sides]

    @property
    def signature(self) -> Hashable:
        """Equal for regions that compute the same from the same, as those of repeated blocks do."""
        sources = [(bool(source.a), bool(source.b), *relation_key(source.relation)) for source in self.region.sources]
        types = [port.value.dtype for side in self.sides for port in side.graph.inputs]
        return *(side.signature for side in self.sides), *self.domains, *sources, *types, self.region.limits

    @property
    def gains(self) -> dict[str, float]:
        """By input of B, the factor that is put on a sample."""
        gains = (source.relation.gain for source in self.region.sources if source.b)
        return {port.tensor: gain.value for port, gain in zip(self.sides[1].graph.inputs, gains) if gain}

    def is_pointwise(self, relation: Relation) -> bool:
        """Whether both sides are functions of one number, and their ends correspond place by place."""
        [source, *others] = self.region.sources or [Source(None, None)]
        if others or not source.claim or source.relation.layout != relation.layout:
            return False
        per_channel = source.relation.channel_gain or relation.channel_gain
        return not per_channel and all(side.is_pointwise for side in self.sides)

    def run(self, side: int, sample: Sample, rounding: Exact, also: Sequence[str] = ()) -> list[Array]:
        """One side's ends, and then `also`. Raises `Unknown` if it refuses these values."""
        graph, program = self.sides[side].graph, self._programs[side]
        given = {port.tensor: fed for port, fed in zip(graph.inputs, self._feeds(side, sample))}
        wanted = [*(port.tensor for port in graph.outputs), *also]
        evaluation = Evaluation(program, program.cone(wanted, given), wanted, given, rounding)
        results = [evaluation.take(name) for name in wanted]
        if not all(isinstance(result, np.ndarray) for result in results):
            raise Unknown
        return [np.asarray(result) for result in results]

    def _feeds(self, side: int, sample: Sample) -> Iterator[Array]:
        for source, drawn in zip(self.region.sources, sample.values):
            if side and source.b:
                yield as_in_b(drawn, source.relation, None if sample.flat else shape_of(source.b))
            elif not side and source.a:
                yield drawn


def as_in_b(values: Array, relation: Relation, shape: Shape | None) -> Array:
    """Without a shape, the values stay in their places."""
    moved = values if shape is None else arrange(values, relation.layout, shape)
    if relation.channel_gain:
        moved = moved * relation.channel_gain.values.astype(np.float32)
    return np.asarray(moved * relation.gain.value if relation.gain else moved)


def relation_key(relation: Relation) -> tuple[Hashable, ...]:
    return relation.layout, relation.gain and relation.gain[:2], relation.channel_gain


def shape_of(output: Output) -> Shape:
    return output[0].shapes[output[1]]


def _dtype(output: Output) -> str:
    step, port = output
    dtype = step.results[port].dtype
    return "float32" if decoding(step) or not dtype else dtype


def _domain(source: Source, ranges: Ranges) -> Domain:
    """What both models allow."""
    dtypes = [_dtype(output) for output in source.outputs]
    if not all(dtype in FLOATS or dtype in INTEGERS or dtype == "bool" for dtype in dtypes):
        raise Unknown
    dtype = min(dtypes, key=lambda dtype: (dtype in FLOATS, dtype != "bool", BITS[dtype]))
    outputs, gain = source.outputs[:1] if source.relation.scales else source.outputs, source.relation.gain
    found = ANY
    for step, port in outputs:
        found = found.clipped(ranges(step.results[port]))
    if source.b and gain and 0 < abs(gain.value) < inf and not source.relation.channel_gain:
        step, port = source.b
        found = found.clipped(Range(*sorted(end / gain.value for end in ranges(step.results[port]))))
    rows = min(filter(None, (table_length(step) for step, _ in outputs)), default=0) if dtype in INTEGERS else 0
    found = found.clipped(Range(0, rows - 1)) if rows else found
    often_zero = found.low == 0 and any(step.name in ("Clip", "Relu") for step, _ in outputs)
    return Domain(shape_of(outputs[0]), dtype, found, bool(rows), often_zero)
