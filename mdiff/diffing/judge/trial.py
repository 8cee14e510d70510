"""Where two regions are built differently, running both on the same values tells whether they compute the same."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from math import prod
from typing import NamedTuple

import numpy as np

from mdiff.diffing.arithmetic import kinds, layout
from mdiff.diffing.arithmetic.call import Unknown
from mdiff.diffing.arithmetic.kernels import evaluate
from mdiff.diffing.arithmetic.layout import Layout, arrange, compose, inverse
from mdiff.diffing.judge.finding import Relation
from mdiff.diffing.judge.scalars import HALF_MAX, USUAL_CLAMP
from mdiff.diffing.judge.weights import Scales
from mdiff.diffing.normalise.steps import Edge, Operand, Step, never_negative
from mdiff.graph import Array, Shape, Tensor
from mdiff.graph.dtypes import FLOATS, holder, integer_range

MOST_VALUES = 1 << 26  # computed or read in one trial
TOTAL_VALUES = 1 << 30  # in all trials of a comparison
EXACT = 3e-5  # relative error that single precision explains
CLEARLY_MORE = 30  # times the explained error, from where on it is surely not rounding

Port = tuple[Step, int]


class Result(Enum):
    EQUAL = "equal"
    ROUNDED = "rounded"
    DIFFERENT = "different"
    UNTOLD = "untold"


class Outcome(NamedTuple):
    result: Result
    layout: Layout = ()
    ratio: float = 1
    error: float = 0  # the largest, relative to the size of the values


class Region(NamedTuple):
    ends: tuple[Edge, Edge]
    steps: tuple[list[Step], list[Step]]
    sources: list[tuple[Port | None, Port | None, Relation]]  # all that the steps read from outside


class Trials:
    def __init__(self, scales: Scales) -> None:
        self._scales, self._left = scales, TOTAL_VALUES

    def run(self, region: Region) -> Outcome:
        steps = [*region.steps[0], *region.steps[1]]
        constants = [t for step in steps for t in step.operands if isinstance(t, Tensor)]
        shapes = [
            *(step.shape for step in steps),
            *(port[0].shapes[port[1]] for source in region.sources for port in source[:2] if port),
        ]
        cost = sum(map(prod, shapes)) + sum(t.size for t in constants)
        if any(-1 in shape for shape in shapes) or cost > min(MOST_VALUES, self._left):
            return Outcome(Result.UNTOLD)
        if not all(map(self._scales.may_read, constants)) or any(step.kind in kinds.RANDOM for step in steps):
            return Outcome(Result.UNTOLD)
        self._left -= cost
        try:
            with np.errstate(all="ignore"):
                return _compare(region, _tolerance(steps, constants))
        except (Unknown, ValueError):
            return Outcome(Result.UNTOLD)


def _is_pointwise(step: Step) -> bool:
    return step.kind in kinds.ELEMENTWISE or step.kind in ("Affine", "Curve")


def _tolerance(steps: Sequence[Step], constants: Sequence[Tensor]) -> float:
    storages = {t.storage for t in constants if t.dtype in FLOATS} | {s.dtype for s in steps if s.dtype in FLOATS}
    return max((8 * FLOATS[storage][0] if storage in FLOATS else 0.06 for storage in storages), default=0)


def _compare(region: Region, rounding: float) -> Outcome:
    """Inputs of several sizes show an epsilon, a clip and the treatment of ties, which ordinary ones would hide."""
    a, b = region.ends
    if a.size != b.size:
        return Outcome(Result.DIFFERENT, error=float("inf"))
    random = np.random.default_rng(0)
    steps = [*region.steps[0], *region.steps[1]]
    pointwise, copying = all(map(_is_pointwise, steps)), all(step.kind in kinds.COPIES for step in steps)
    order, ratio, worst, seen = None, 1.0, 0.0, False
    for size in (1, 1e-3, 0, *((30, 1e5) if pointwise else (4,))):
        feeds = _feeds(region, random, size)
        x, y = (_Run(fed).value(edge).astype(np.float64) for fed, edge in zip(feeds, region.ends))
        if order is None:
            order, ratio = min(
                _explanations(region, x, y),
                key=lambda o: _error(arrange(x, o[0], y.shape) * o[1], y) * (1 + (o[1] != 1)) + 1e-6 * (o[1] != 1),
            )
        error = _error(arrange(x, order, y.shape) * ratio, y)
        seen |= bool(np.isfinite(y).any())
        worst = max(worst, error)
        if error > max(EXACT * CLEARLY_MORE, rounding):
            shuffled = size == 1 and not copying and _same_values(x, y, max(EXACT, rounding))
            return Outcome(Result.UNTOLD if shuffled else Result.DIFFERENT, error=error)
    result = Result.EQUAL if worst <= EXACT else Result.ROUNDED if worst <= rounding else Result.UNTOLD
    return Outcome(result if seen else Result.UNTOLD, order or (), ratio, worst)


def _same_values(x: Array, y: Array, tolerance: float) -> bool:
    """In some order, which rounding may have kept us from finding."""
    return _error(np.sort(x, None), np.sort(y, None)) <= tolerance and len(np.unique(y)) > 2


def _explanations(region: Region, x: Array, y: Array) -> Iterator[tuple[Layout, float]]:
    """Arrangements and scales that might take A's result to B's."""
    a, b = region.ends
    between_steps = layout.guesses(a.step.shapes[a.port], b.step.shapes[b.port])[:3]
    between_steps += [r.layout for p, _, r in region.sources if p and prod(p[0].shapes[p[1]]) == a.size]
    orders = [*layout.guesses(a.shape, b.shape)[:6], *(compose(inverse(a.layout), o, b.layout) for o in between_steps)]
    for order in dict.fromkeys([*orders, *filter(None, [_read_off(x.ravel(), y.ravel())])]):
        yield order, 1.0
        moved = arrange(x, order, y.shape)
        ratio = float(np.vdot(moved, y) / np.vdot(moved, moved))
        if np.isfinite(ratio) and ratio and abs(ratio - 1) > 1e-2:
            yield order, ratio


def _read_off(x: Array, y: Array) -> Layout:
    """The transposition that takes x to y, from where a few of y's values lie in x."""

    def source(position: int) -> int:
        return int(abs(x - y[position]).argmin())

    axes: list[tuple[int, int]] = []  # as (stride in x, size), the innermost of y first
    done = 1
    while done < y.size and len(axes) < 8:
        stride, room = source(done), y.size // done
        sizes = (n for n in range(2, min(room, 1 << 16) + 1) if room % n == 0)
        size = next(
            (
                n
                for n in sizes
                if n == room or n * stride >= x.size or abs(x[n * stride] - y[n * done]) > EXACT * abs(y[n * done])
            ),
            room,
        )
        axes.append((stride, size))
        done *= size
    ordered = sorted(axes, reverse=True)
    dims = tuple(size for _, size in ordered)
    fits = all(stride == prod(dims[i + 1 :]) for i, (stride, _) in enumerate(ordered)) and done == y.size
    return layout.transposition(dims, tuple(map(ordered.index, axes[::-1]))) if fits else ()


def _error(x: Array, y: Array) -> float:
    """Masks are made of any very large number, so two of those agree."""
    masked = (np.minimum(abs(x), abs(y)) >= USUAL_CLAMP) & (np.maximum(abs(x), abs(y)) >= 1e6 * HALF_MAX) & (x * y > 0)
    live = ~masked & np.isfinite(x) & np.isfinite(y)
    if ((np.isinf(x) != np.isinf(y)) & ~masked & ~np.isnan(x) & ~np.isnan(y)).any():
        return float("inf")
    x, y = x[live], y[live]
    size = np.maximum(abs(x), abs(y))
    ordinary = size[size < 1e6 * HALF_MAX]
    typical = float(np.sqrt(np.mean(ordinary**2))) if ordinary.size else 0
    return float((abs(x - y) / (size + typical + 1e-30)).max(initial=0))


def _feeds(region: Region, random: np.random.Generator, size: float) -> tuple[dict[Port, Array], dict[Port, Array]]:
    feeds: tuple[dict[Port, Array], dict[Port, Array]] = ({}, {})
    tests = (step.constant(1) for side in region.steps for step in side if step.kind in kinds.TESTS)
    marks = [0, 1, *(int(t.array().item()) for t in tests if t and t.size == 1 and t.dtype not in FLOATS)]
    for ours, theirs, relation in region.sources:
        ports = [port for port in (ours, theirs) if port]
        step, index = ports[0]
        values = _draw(random, step.shapes[index], step.results[index].dtype, size, marks)
        if all(never_negative(port[0]) for port in ports):
            values = np.asarray(abs(values))
        if ours:
            feeds[0][ours] = values
        if theirs:
            moved = arrange(values, relation.layout, theirs[0].shapes[theirs[1]])
            feeds[1][theirs] = moved * relation.gain.value if relation.gain else moved
    return feeds


def _draw(random: np.random.Generator, shape: Shape, dtype: str, size: float, marks: list[int]) -> Array:
    """A size of zero asks for values that tie. Integers are those of a mask, and any that the region tests for."""
    if dtype not in FLOATS and dtype:
        return np.asarray(random.choice(marks, shape)).astype(holder(dtype))
    return np.asarray(random.standard_normal(shape) * size if size else random.integers(-2, 3, shape), np.float32)


class _Run:
    """Computes an edge from the ops as the file gave them, so that no rule's mistake is repeated."""

    def __init__(self, feeds: Mapping[Port, Array]) -> None:
        self._feeds = feeds
        self._known: dict[object, list[Array]] = {}

    def value(self, operand: Operand) -> Array:
        if isinstance(operand, Tensor):
            if operand.absent:
                raise Unknown
            return operand.array()
        fed = self._feeds.get((operand.step, operand.port))
        if fed is not None and operand is operand.step.results[operand.port]:
            values = arrange(fed, operand.layout, operand.shape)
        elif operand.recipe:
            call, port = operand.recipe
            if call not in self._known:
                self._known[call] = evaluate(call, [self.value(o) if o else None for o in call.operands])
            values = self._known[call][port]
        elif operand.previous:
            values = arrange(self.value(operand.previous), operand.move, operand.shape)
        else:
            raise Unknown
        if (encoding := operand.encoding) and encoding.scale and encoding.dtype not in FLOATS:
            values = np.maximum(values, 0) if encoding.zero_point == integer_range(encoding.dtype)[0] else values
        wanted = "float32" if operand.dtype in FLOATS else holder(operand.dtype) if operand.dtype else values.dtype
        return values.astype(wanted, copy=False)
