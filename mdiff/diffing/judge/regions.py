"""The second pass: the steps behind a claim, back to the tensors that earlier claims say are equal."""

from collections.abc import Container, Iterator
from functools import cache
from typing import NamedTuple

from mdiff.diffing.judge.claims import SAME, Claim, Claims, Output, Relation
from mdiff.diffing.normalise.steps import Edge, Step, producers
from mdiff.graph import Tensor, size_of
from mdiff.ops import kinds
from mdiff.ops.ranges import ANY, Range

LARGEST_REGION = 256  # steps, both sides together
LONGEST_DERIVATION = 10  # steps over which one source is seen to follow from the others


class Source(NamedTuple):
    """A tensor that a region reads from outside. One that only one model has comes without a claim."""

    a: Output | None
    b: Output | None
    relation: Relation = SAME
    claim: Claim | None = None

    @property
    def outputs(self) -> list[Output]:
        return [output for output in (self.a, self.b) if output]


class Region(NamedTuple):
    """Steps of A and of B that should compute the same from the same sources."""

    ends: list[tuple[Output, Output]]
    sides: tuple[list[Step], list[Step]]
    sources: list[Source]
    limits: Range = ANY  # at which the ends are cut off before anything reads them

    @property
    def steps(self) -> list[Step]:
        return [*self.sides[0], *self.sides[1]]

    @property
    def premises(self) -> list[Claim]:
        return [source.claim for source in self.sources if source.claim]

    def unscaled(self) -> "Region":
        return self._replace(sources=[source._replace(relation=source.relation.unscaled()) for source in self.sources])

    def derived(self, claims: Claims) -> set[Claim]:
        """The claims between sources that follow from other sources, as a mean does, and so are not free."""
        border = {step for source in self.sources for step, _ in source.outputs}

        @cache
        def path(step: Step, reach: int) -> set[Step] | None:
            if not step.inputs or not reach or any(isinstance(t, Tensor) and t.size > 1 for t in step.operands):
                return None
            paths = [set() if source in border else path(source, reach - 1) for source in producers(step)]
            return None if None in paths else {step}.union(*filter(None, paths))

        return {
            claim for start in border for step in path(start, LONGEST_DERIVATION) or () for claim in claims.about(step)
        }


def region_of(claims: Claims, claim: Claim, distrusted: Container[Claim] = ()) -> Region | None:
    """Walk back from both ends until both sides read only what trusted, earlier claims relate. None if that is far."""
    ends = claim.outputs
    borders: tuple[dict[Output, None], ...] = tuple(dict.fromkeys(end[side] for end in ends) for side in (0, 1))
    steps: tuple[dict[Step, None], ...] = {}, {}

    def candidates(output: Output) -> Iterator[Source]:
        for known in claims.about(output[0]):
            if known.number < claim.number and known.relation and known not in distrusted:
                found = (Source(a, b, known.relation, known) for a, b in known.outputs if output in (a, b))
                yield from (source for source in found if len({_size(end) for end in source.outputs}) == 1)

    def met() -> list[Source]:
        found: list[Source] = []
        taken: set[Output] = set()
        for source in sorted((s for output in borders[0] for s in candidates(output)), key=_spans_gap):
            if source.b in borders[1] and taken.isdisjoint(source.outputs):
                found.append(source)
                taken.update(source.outputs)
        return found

    def depth(side: int, output: Output) -> int:
        """In terms of A, so that both sides keep pace."""
        return (claims.partner.get(output[0], output[0]) if side else output[0]).depth

    def can_meet(side: int, output: Output) -> bool:
        """Whether walking on from it can lead to anything else on the borders."""
        others = ((s, o) for s in (0, 1) for o in borders[s] if o != output)
        return not any(candidates(output)) or any(depth(*other) <= depth(side, output) for other in others)

    while True:
        sources = met()
        taken = {output for source in sources for output in source.outputs}
        loose = [(side, output) for side in (0, 1) for output in borders[side] if output not in taken]
        inner = [(side, output) for side, output in loose if not _is_origin(output[0]) and can_meet(side, output)]
        if not inner:
            break
        if len(steps[0]) + len(steps[1]) == LARGEST_REGION:
            return None
        side, output = max(inner, key=lambda at: (not any(candidates(at[1])), depth(*at)))
        del borders[side][output]
        steps[side][output[0]] = None
        borders[side].update(dict.fromkeys((edge.step, edge.port) for edge in _reads(output[0])))
    sources += (Source(None, output) if side else Source(output, None) for side, output in loose)
    return Region(ends, (list(steps[0]), list(steps[1])), sources, claim.gap.limits if claim.gap else ANY)


def unmatched_behind(claims: Claims, *starts: Step, stop: Container[Step] = ()) -> tuple[list[Step], list[Claim]]:
    """The unmatched steps that lead to these, themselves included, and the pairs at which they begin."""
    unmatched, seen, queue = [], set(starts), list(starts)
    premises: list[Claim] = []
    for step in queue:
        if step in claims.partner:
            premises += filter(None, [claims.of_pair.get(step)])
        else:
            unmatched.append(step)
            earlier = dict.fromkeys(producers(step))
            queue += (each for each in earlier if each not in seen and each not in stop)
            seen.update(earlier)
    return unmatched, premises


def _reads(step: Step) -> list[Edge]:
    """A step with bodies is run whole, from what they take from outside."""
    recipe = step.results[0].recipe if step.kind in kinds.CONTROL and step.results else None
    return [operand for operand in recipe[0].operands if isinstance(operand, Edge)] if recipe else step.inputs


def _is_origin(step: Step) -> bool:
    return step.kind in ("Carried", "Input")


def _size(output: Output) -> int:
    return size_of(output[0].shapes[output[1]])


def _spans_gap(source: Source) -> bool:
    return bool(source.claim and source.claim.gap)
