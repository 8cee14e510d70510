"""How the dimensions of two graphs relate, found by repairing what does not fit when all of them differ."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, combinations, count, islice, permutations, product, starmap, takewhile
from math import gcd
from typing import NamedTuple

from mdiff.diffing.sizes.dims import BATCH, FOUND, LENGTH, SIDE, Dims, Sizes
from mdiff.diffing.sizes.outcomes import LARGEST_SHARED, Clash
from mdiff.graph import UNKNOWN_SHAPE, Tensor
from mdiff.graph.dtypes import INTEGERS
from mdiff.ops.shapes import DATA_DEPENDENT_SIZE

# No length is the sum of two others, and the sides of an image halve five times.
USUAL = {BATCH: (2, 3, 5, 7), LENGTH: (23, 13, 17, 19, 29), SIDE: (96, 128, 160, 224)}
SHORT = (5, 7, 4, 6)
FACTORS = (2, 4, 8, 16, 32, 64, 256, 1024)  # for a model that needs a multiple, or a longer input
MOST_TRIES = 160  # for one repair
MOST_GUESSES = 12  # of one kind, where the clash names no dimension

Terms = tuple[str | int, ...]  # dimensions and numbers, to be added


class Plan(NamedTuple):
    free: Sizes  # the dimensions that may vary alone
    sums: dict[str, Terms]  # the others, each after those that it needs

    @property
    def sizes(self) -> Sizes:
        sizes = dict(self.free)
        for name, terms in self.sums.items():
            sizes[name] = sum(sizes[term] if isinstance(term, str) else term for term in terms)
        return sizes

    def resized(self, sizes: Sizes) -> "Plan":
        """A dimension that is given a size is freed of its relation."""
        return Plan(self.free | sizes, {name: terms for name, terms in self.sums.items() if name not in sizes})

    def related(self, name: str, *terms: str | int) -> "Plan":
        return Plan({other: size for other, size in self.free.items() if other != name}, {name: terms, **self.sums})


class Fit(NamedTuple):
    """How far a graph got at some sizes."""

    progress: tuple[int, int]  # ops, and parts of the next
    numbers: Sequence[int]  # the sizes in the operands of what did not fit; none if all did


Attempt = Callable[[Sizes], Fit]


def fit(dims: Dims, counts: bool, attempts: Sequence[Attempt]) -> Plan:
    """`counts` says that a length depends on the input's values. A repair helps one attempt, and harms none."""
    plan = start(dims, counts)
    for _ in range(2 * len(plan.free) + len(FACTORS) if plan.free else 0):
        if not (repair := next(_helping(plan, dims, attempts), None)):
            break
        plan = repair
    return plan


def _helping(plan: Plan, dims: Dims, attempts: Sequence[Attempt]) -> Iterator[Plan]:
    states = [attempt(plan.sizes) for attempt in attempts]
    for attempt, state in zip(attempts, states):
        repairs = _repairs(plan, dims, state.numbers) if state.numbers else ()
        for repair in islice((each for each in repairs if dims.allows(each.sizes)), MOST_TRIES):
            sizes = repair.sizes
            harmless = (other(sizes).progress >= before.progress for other, before in zip(attempts, states))
            if attempt(sizes).progress > state.progress and all(harmless):
                yield repair


def numbers_in(clash: Clash) -> list[int]:
    found = [size for x in clash.operands if x and x.shape is not UNKNOWN_SHAPE for size in x.shape]
    for x in clash.operands:
        if isinstance(x, Tensor) and x.dtype in INTEGERS and 0 < x.size <= LARGEST_SHARED:
            found += x.values().ravel().tolist()
    return [1, *(number for number in found if number > 1)]


def start(dims: Dims, counts: bool) -> Plan:
    """Every dimension at a size of its own, within what the files allow."""
    listed = max(dims.choices, key=lambda sizes: (len({*sizes.values()} - {1}), -sum(sizes.values())), default={})
    free = {name: size for name, size in listed.items() if name not in dims.fixed}
    for name, role in dims.roles.items():
        if name not in free and name not in dims.fixed:
            free[name] = _unused_size(role, dims.ranges.get(name), set(free.values()))
    free |= {FOUND: DATA_DEPENDENT_SIZE} if counts else {}
    return Plan(free, {name: (size,) for name, size in dims.fixed.items()})


def shortened(plan: Plan, dims: Dims) -> Plan:
    """For a model with a short table of positions."""
    return plan.resized(dict(zip((name for name in plan.free if dims.roles.get(name) != BATCH), SHORT)))


def _unused_size(role: int, span: range | None, used: set[int]) -> int:
    further = count(256, 32) if role == SIDE else (size for size in count(31) if gcd(size, 30) == 1)
    sizes = [*USUAL[role], *islice(further, len(used) + 1)]
    if span:
        sizes = [size for size in sizes if size in span] + [*span[1:4], span[0]]
    return next((size for size in sizes if size not in used), sizes[0])


def _repairs(plan: Plan, dims: Dims, numbers: Sequence[int]) -> Iterator[Plan]:
    """Those that the numbers of a clash suggest come first, and of those the ones that leave most freedom.

    A relation that is not needed would hide a difference.
    """
    free, sizes = plan.free, plan.sizes
    lengths = [name for name in reversed(free) if dims.roles.get(name) != BATCH]
    suspects = [name for name in reversed(free) if free[name] in numbers]
    addends: list[str | int] = [*reversed(lengths), *sorted({1, *(sizes[name] for name in dims.fixed)})[::-1]]
    given = [sizes[name] for name in dims.fixed if dims.roles.get(name) != BATCH]
    constants = sorted(set(numbers) - set(sizes.values()) | {1, 2} & set(numbers), reverse=True)
    large = [number for number in constants if number > 4][:4]

    def totals(names: Sequence[str]) -> Iterator[Plan]:
        pairs = [terms for terms in combinations(addends, 2) if isinstance(terms[0], str)]
        for name, terms in product(names, [*pairs, *combinations(given, 2)]):
            if name in lengths and name not in terms:
                yield plan.related(name, *terms)

    def following(name: str, other: str) -> Iterator[Plan]:
        extra = f"{name} - {other}"
        yield plan.resized({extra: free[name]}).related(name, other, extra)
        yield from (plan.related(name, other, 1), plan.related(name, other))

    def meeting(name: str, number: int) -> Iterator[Plan]:
        yield from (plan.resized({name: size}) for size in (2 * number, number - 1) if size > 2)
        yield plan.related(name, number)

    def scaled(factor: int) -> Plan:
        return plan.resized({name: free[name] * factor for name in lengths})

    for name in suspects:
        yield from (repair for repair in totals([name]) if repair.sizes[name] in numbers)
    yield from chain.from_iterable(starmap(following, permutations(suspects, 2)))
    gaps = {x - y for x, y in permutations(numbers, 2)}  # of two sums, as in past + new
    pairs = ((name, other) for name in free for other in takewhile(name.__ne__, free))
    yield from islice((plan.related(x, y) for x, y in pairs if free[x] - free[y] in gaps), MOST_GUESSES)
    yield from chain.from_iterable(starmap(meeting, product(suspects, large)))
    yield from islice(totals(lengths[::-1]), MOST_GUESSES)
    yield from map(scaled, FACTORS if lengths else ())
    yield from chain.from_iterable(starmap(following, islice(permutations(reversed(free), 2), MOST_GUESSES)))
    yield shortened(plan, dims)
    yield plan.resized({name: size for name, size in dims.defaults.items() if name in free})
    yield from starmap(plan.related, product([*suspects, *free][:MOST_GUESSES], constants))
    yield from (scaled(number) for number in constants if 2 < number < 64)
    others = {name: size for name, size in free.items() if dims.roles.get(name) != SIDE}
    for number in constants:  # an image that must be square, and of one size
        yield Plan(others, dict.fromkeys(free.keys() - others.keys(), (number,)) | plan.sums)
