"""What a trial has to exercise, and whether it did: both outcomes of each comparison, and every row of each table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import inf

import numpy as np

from mdiff.diffing.judge.trial.lowering import Lowered
from mdiff.diffing.judge.trial.samples import Needs
from mdiff.diffing.normalise.ranges import Ranges
from mdiff.diffing.normalise.steps import Step
from mdiff.graph import Array, Graph, Op, Tensor
from mdiff.graph.dtypes import FLOATS, NOT_REAL
from mdiff.numerics.error_model import HALF_MAX
from mdiff.ops import kinds
from mdiff.ops.ranges import UNIT, Range
from mdiff.ops.table import Scaling, info

MOST_THRESHOLDS = 8  # from one constant

_ORDERINGS = frozenset(("Greater", "GreaterOrEqual", "Less", "LessOrEqual"))
_COMPARISONS = _ORDERINGS | {"Equal"}
_DECIDING = kinds.TESTS | {"Clip", "Max", "Min", "Mod"}
_MOVES = kinds.RESHAPES | kinds.COPIES | {"Cast", "Transpose"}
_LOOK_UPS = ("Gather", "GatherElements", "GatherND")

Affine = tuple[float, float]  # a tensor as slope * source + offset


class _Comparison:
    """Of a tensor with a constant. Its other outcome is out of reach if many inputs come equally near and no nearer."""

    def __init__(self, op: Op, constants: Mapping[str, Tensor]) -> None:
        self.names = [op.outputs[0], *op.inputs]
        self._exact = op.kind == "Equal" and any(constants[n].dtype in FLOATS for n in op.inputs if n in constants)
        self._outcomes: set[bool] = set()
        self._nearest, self._times = inf, 0

    @property
    def done(self) -> bool:
        return len(self._outcomes) == 2

    @property
    def enough(self) -> bool:
        return self.done or (self._times > 2 and not self._exact)

    def record(self, outcome: Array, x: Array, y: Array) -> None:
        self._outcomes.update(np.unique(outcome).tolist())
        nearest = float(np.nan_to_num(abs(x.astype(float) - y), nan=inf).min(initial=inf))
        self._times = 1 if nearest < self._nearest else self._times + (nearest == self._nearest)
        self._nearest = min(nearest, self._nearest)


class _LookUp:
    def __init__(self, indices: str, rows: range) -> None:
        self.names, self.unseen = [indices], set(rows)

    @property
    def done(self) -> bool:
        return not self.unseen

    enough = done

    def record(self, indices: Array) -> None:
        self.unseen.difference_update(np.unique(indices).tolist())


class Coverage:
    """Only steps that are in doubt count. Those that both models share are the same whichever way they decide."""

    def __init__(self, sides: Sequence[Lowered], in_doubt: Callable[[Step], bool], ranges: Ranges) -> None:
        self._open = [list(_to_exercise(side, in_doubt, ranges)) for side in sides]
        look_ups = (each for side in self._open for each in side if isinstance(each, _LookUp))
        self.rows = max((max(each.unseen, default=0) + 1 for each in look_ups), default=0)

    @property
    def complete(self) -> bool:
        return all(each.enough for side in self._open for each in side)

    def watched(self, side: int) -> list[str]:
        return [name for each in self._open[side] for name in each.names]

    def record(self, side: int, values: Mapping[str, Array]) -> None:
        for each in self._open[side]:
            each.record(*(values[name] for name in each.names))
        self._open[side] = [each for each in self._open[side] if not each.done]


class Response:
    """By side, whether the results have changed from one sample to another."""

    def __init__(self) -> None:
        self._first: Sequence[tuple[Array, Array]] = ()
        self.varies = [False, False]

    def record(self, ends: Sequence[tuple[Array, Array]]) -> None:
        self._first = self._first or ends
        for side in (0, 1):
            if not self.varies[side]:
                self.varies[side] = any(not np.array_equal(x[side], y[side]) for x, y in zip(ends, self._first))


def _to_exercise(side: Lowered, in_doubt: Callable[[Step], bool], ranges: Ranges) -> Iterator[_Comparison | _LookUp]:
    constants = side.graph.constants
    for op in side.graph.ops():
        edge = side.edges.get(op.outputs[0])
        if not (edge and edge.recipe and in_doubt(edge.step)):
            continue
        given = [constants[name] for name in op.inputs if name in constants]
        if op.kind in _COMPARISONS and given and ranges(edge) == UNIT and np.isfinite(given[0].array()).all():
            yield _Comparison(op, constants)
        elif op.kind in _LOOK_UPS and op.inputs[0] in constants:
            low, high = ranges(edge.recipe[0][1]).clipped(Range(0, given[0].shape[op.attrs.get("axis", 0)] - 1))
            yield _LookUp(op.inputs[1], range(int(low), int(high) + 1))


def needs_of(sides: Sequence[Lowered], gains: Mapping[str, float], rows: int, results: int) -> Needs:
    """`gains` are the factors by which B's inputs are the samples."""
    graphs = [graph for side in sides for graph in side.graph.with_bodies()]
    constants = [
        {name: t for graph in side.graph.with_bodies() for name, t in graph.constants.items()} for side in sides
    ]
    thresholds = {
        threshold
        for side, known, factors in zip(sides, constants, ({}, gains))
        for graph in side.graph.with_bodies()
        for threshold in _thresholds(graph, known, factors)
    }
    ops = [op for graph in graphs for op in graph.ops()]
    used = {op.kind for op in ops}
    edges = [edge for side in sides for edge in side.edges.values()]
    whole = any(edge.dtype not in FLOATS for edge in edges)
    return Needs(
        linear=not whole and all(map(_is_linear, used)),
        discrete=any(
            op.kind in kinds.DISCRETE for side in sides for op in side.graph.ops() if op.outputs[0] in side.edges
        ),
        thresholds=tuple(sorted(threshold for threshold in thresholds if np.isfinite(threshold))),
        rows=rows,
        results=min([results, *(16 * edge.size for edge in edges if edge.dtype == "bool")]),  # one test may decide all
        tests_nan="IsNaN" in used or any(op.kind == "Equal" and len(set(op.inputs)) == 1 for op in ops),
        tests_infinity="IsInf" in used or any(abs(threshold) >= HALF_MAX for threshold in thresholds),
        tests_masked_rows=any("masked_rows" in op.attrs for op in ops),
        tests_sign=not used.isdisjoint(_ORDERINGS),
    )


def _is_linear(kind: str) -> bool:
    """Products count too: two polynomials that agree on random values are the same."""
    return kind in _MOVES or kind in ("Neg", "Split") or info(kind).scaling in (Scaling.LINEAR, Scaling.PRODUCT)


def _thresholds(graph: Graph, constants: Mapping[str, Tensor], gains: Mapping[str, float]) -> Iterator[float]:
    """The values at which an op switches, and the inputs that give them after any scale and shift on the way."""
    affine = {name: (gain, 0.0) for name, gain in gains.items() if gain}
    for op in graph.ops():
        given = [constants[name] for name in op.inputs if name in constants]
        numbers = [number for tensor in given for number in _numbers(tensor)]
        slope, offset = before = next((affine[name] for name in op.inputs if name in affine), (1.0, 0.0))
        if op.kind in kinds.UNARY:  # an activation bends at zero, or at its alpha
            numbers = [number for number in (0, op.attrs.get("alpha", 0)) if isinstance(number, float | int)]
        is_integer_division = op.kind == "Div" and any(tensor.dtype not in FLOATS for tensor in given)
        if op.kind in _DECIDING or op.kind in kinds.UNARY or is_integer_division:
            yield from numbers
            yield from ((number - offset) / slope for number in numbers)
        elif op.kind in _MOVES:
            affine[op.outputs[0]] = before
        elif len(numbers) == 1 and (after := _after(op, before, numbers[0], op.inputs[0] in constants)):
            affine[op.outputs[0]] = after


def _numbers(tensor: Tensor) -> list[float]:
    if tensor.dtype in NOT_REAL or not 0 < tensor.size <= 1 << 12:
        return []
    values = np.unique(tensor.values()).astype(float)
    return list(
        values[np.unique(np.linspace(0, values.size - 1, min(values.size, MOST_THRESHOLDS)).astype(int))].tolist()
    )


def _after(op: Op, before: Affine, number: float, number_first: bool) -> Affine | None:
    slope, offset = before
    if op.kind == "Add" or (op.kind == "Sub" and not number_first):
        return slope, offset + (number if op.kind == "Add" else -number)
    if op.kind == "Sub":
        return -slope, number - offset
    factor = number if op.kind == "Mul" else 1 / number if op.kind == "Div" and number and not number_first else 0
    return (slope * factor, offset * factor) if slope * factor else None
