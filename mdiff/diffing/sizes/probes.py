"""The sizes at which two models that agree at one size could part."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from math import ceil, copysign, isfinite
from typing import NamedTuple

from mdiff.diffing.sizes.dims import UNLIMITED, Dims, Sizes
from mdiff.diffing.sizes.fit import Plan
from mdiff.diffing.sizes.outcomes import Outcome
from mdiff.diffing.sizes.quantities import capacities, cycles, quantities
from mdiff.diffing.sizes.sweep import Sweep
from mdiff.graph import size_of

MOST_DIMS = 6  # that are varied alone
MOST_LIMITS = 6  # of each kind that are approached, for one dimension
LONGEST = 1 << 22  # a larger constant means "to the end"

_Reader = Callable[[Outcome], list[float]]


class Probe(NamedTuple):
    changed: Sizes  # of the free dimensions
    telling: bool = False  # worth a second look even where nothing is seen to part
    recurs: bool = False  # what happens here happens at smaller sizes too


class _Limit(NamedTuple):
    """A constant, and a quantity that meets it in some op and grows with a dimension."""

    place: tuple[int, int, int]  # the side, the line, and the position among that op's quantities
    read: _Reader  # gives those quantities
    constant: float
    start: float
    rise: float  # when the dimension doubles
    period: float = 0  # if the constant is only the next of many


_Finder = Callable[[Outcome, Outcome, tuple[int, int]], Iterator[_Limit]]


def probes(plan: Plan, dims: Dims, sweep: Callable[[Sizes], Sequence[Sweep]]) -> Iterator[Probe]:
    """`sweep` takes the dimensions that change."""
    free = plan.free
    if dims.choices:
        yield from (Probe(choice, True) for choice in dims.choices[:MOST_DIMS] + dims.choices[-1:])
    alone = [name for name in free if not any(name in choice for choice in dims.choices)][:MOST_DIMS]
    spans = {name: dims.ranges.get(name, range(1, UNLIMITED)) for name in alone}
    smallest = {name: max(spans[name].start, 1) for name in alone}
    yield Probe({name: free[name] + 1 for name in alone}, True)
    yield Probe(smallest, True)
    yield from (Probe({name: smallest[name]}) for name in alone)
    grown = {name: sweep({name: 2 * free[name]}) for name in alone}
    grown = dict(sorted(grown.items(), key=lambda item: sum(map(_volume, item[1]))))  # a decoder's past comes first
    addends = [name for name in grown if any(name in terms and terms[1:] for terms in plan.sums.values())]
    yield from (Probe({name: 0}) for name in addends[:1])
    for find in (partial(_meetings, quantities), partial(_meetings, capacities), _turnovers):
        for name, found in _limits(sweep({}), grown, find).items():
            # The first size and the next are all of a period of two.
            limits = [limit for limit in found if not 0 < limit.period * free[name] <= 2 * abs(limit.rise)]
            for limit in limits[: MOST_LIMITS - 1] + limits[MOST_LIMITS - 1 :][-1:]:
                yield from _around(limit, name, free[name], sweep)
    yield from (Probe({name: 2 * free[name]}) for name in alone)
    yield from (Probe({name: spans[name][-1]}, True) for name in alone if spans[name].stop < UNLIMITED)


def _limits(base: Sequence[Sweep], grown: Mapping[str, Sequence[Sweep]], find: _Finder) -> dict[str, list[_Limit]]:
    """Per dimension, nearest first. `grown` has the sweeps with each doubled; a limit goes to the first."""
    limits: dict[str, dict[tuple[float, float], _Limit]] = {}
    reached: set[tuple[Outcome, float]] = set()
    for name, side in product(grown, range(len(base))):
        lines = {pair: line for line, pair in enumerate(zip(base[side].outcomes, grown[name][side].outcomes))}
        for (before, after), line in lines.items():
            for limit in find(before, after, (side, line)) if before is not after else ():
                if (before, limit.constant) not in reached:
                    reached.add((before, limit.constant))
                    limits.setdefault(name, {})[(limit.constant - limit.start) / limit.rise, limit.rise] = limit
    return {name: [found[key] for key in sorted(found)] for name, found in limits.items()}


def _meetings(read: _Reader, before: Outcome, after: Outcome, place: tuple[int, int]) -> Iterator[_Limit]:
    met = list(zip(read(before), read(after)))
    for (position, (x, doubled)), (constant, still) in product(enumerate(met), met):
        if x < doubled and x < constant == still < LONGEST:
            yield _Limit((*place, position), read, constant, x, doubled - x)


def _turnovers(before: Outcome, after: Outcome, place: tuple[int, int]) -> Iterator[_Limit]:
    """The next multiple of each period, in the direction in which the value moves."""
    for position, ((x, period), (doubled, still)) in enumerate(zip(cycles(before), cycles(after))):
        if x != doubled and isfinite(doubled - x) and 0 < period == still < LONGEST:
            step = copysign(period, doubled - x)
            yield _Limit((*place, position), _cycling, (x // step + 1) * step, x, doubled - x, period)


def _cycling(outcome: Outcome) -> list[float]:
    return [cycle.value for cycle in cycles(outcome)]


def _around(limit: _Limit, name: str, first: int, sweep: Callable[[Sizes], Sequence[Sweep]]) -> Iterator[Probe]:
    """Just before, at and just after the size at which it is reached. A limit tells once it is passed."""
    slope = limit.rise / first
    size = first + ceil(round((limit.constant - limit.start) / slope, 3))
    if slope % 1:  # a stride rounds, so the slope is measured again over a longer way
        side, line, position = limit.place
        for outcome in sweep({name: size})[side].outcomes[line : line + 1]:
            for value in filter(isfinite, limit.read(outcome)[position : position + 1]):
                slope = (value - limit.start) / (size - first) if (value - limit.start) * slope > 0 else slope
                size += ceil(round((limit.constant - value) / slope, 3))
    stride, telling = (1, 0) if limit.period else (max(round(1 / slope), 1), 1)
    return (Probe({name: size + step * stride}, step == telling, bool(limit.period)) for step in (-1, 0, 1))


def _volume(sweep: Sweep) -> int:
    return sum(size_of(result.shape) for outcome in set(sweep.outcomes) for result in outcome.results)
