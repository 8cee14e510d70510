"""What one op makes of operands of given shapes, by the tracer's own rules. The same question is answered once."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdiff.diffing.normalise.emitter import Traced
from mdiff.diffing.normalise.steps import Edge, Operand, Step
from mdiff.diffing.normalise.trace import Sized, Tracer
from mdiff.diffing.sizes.sampled import Sampled, can_sample
from mdiff.graph import UNKNOWN_SHAPE, Graph, Inline, Node, Op, Shape, Tensor, Unknown, Value, size_of
from mdiff.graph.dtypes import INTEGERS, NOT_REAL, integer_range
from mdiff.ops import geometry, kinds
from mdiff.ops.call import Call
from mdiff.ops.evaluate import evaluate
from mdiff.ops.layout import IDENTITY, extent

LARGEST_SHARED = 16  # values in a constant that is known by its values
LARGEST_MADE = 1 << 13  # values that are quicker made at once than on request

_FROM_SIZES = ("kept", "pads", "scales")  # the settings of a step that may follow from a size
_ANY_NODE = Node("", "", (), (), {})


class Flowing(NamedTuple):
    """A tensor of which only the type and the shape are known."""

    dtype: str
    shape: Shape
    terms: int = 0  # if it is a sum of whole numbers, of how many


Known = Flowing | Tensor


class Clash(NamedTuple):
    """Operands that do not fit, in an op or in one of the parts that it is written out as."""

    operands: Sequence[Operand | None]
    parts_before: int
    kind: str


@dataclass(slots=True, eq=False)
class Outcome:
    op: Op
    operands: Sequence[Known | None]
    results: Sequence[Known]
    clash: Clash | None = None
    settings: tuple[Hashable, ...] = ()  # those of its steps that may follow from a size
    constants: Sequence[Tensor] = ()  # the values that its steps compute with


class Outcomes:
    def __init__(self) -> None:
        self._shared: dict[Hashable, Tensor] = {}
        self._signatures: dict[Hashable, int] = {}
        self.known: dict[Hashable, Outcome] = {}  # by an op's signature and its operands

    def signature(self, op: Op, graph: Graph) -> int:
        """A number that two ops share if they do the same to the same operands."""
        attrs = [(key, self.shared(value) if isinstance(value, Tensor) else value) for key, value in op.attrs.items()]
        stated = [graph.values.get(name) for name in op.outputs] if "." in op.kind else ()  # all that is known of it
        return self._signatures.setdefault((op.kind, *map(bool, op.outputs), *attrs, *stated), len(self._signatures))

    def shared(self, tensor: Tensor) -> Tensor:
        """One object for all small constants with the same values."""
        if not 0 <= tensor.size <= LARGEST_SHARED or tensor.absent or tensor.dtype in NOT_REAL:
            return tensor
        try:
            values = tensor.array()
        except Unknown:
            return tensor
        return self._shared.setdefault((tensor.dtype, tensor.shape, values.tobytes()), Inline(values, tensor.dtype))

    def of(self, op: Op, graph: Graph, operands: Sequence[Known | None], found: int = 0) -> Outcome:
        key = (self.signature(op, graph), found, *operands)
        if key not in self.known:
            self.known[key] = self._trace(op, graph, operands, found)
        return self.known[key]

    def _trace(self, op: Op, graph: Graph, operands: Sequence[Known | None], found: int) -> Outcome:
        tracer = _Sampler(Sized(graph, {}, found), frozenset())
        tracer.node = _ANY_NODE
        made = tracer.apply(op, [_edge(x) if isinstance(x, Flowing) else x for x in operands], graph)
        terms = _terms(op, operands, made[0].shape) if operands and made else 0
        results = [self.shared(x) if isinstance(x, Tensor) else Flowing(x.dtype, x.shape, terms) for x in made]
        results += [Flowing("", UNKNOWN_SHAPE)] * (len(op.outputs) - len(results))
        steps = tracer.net.steps
        constants = [self.shared(x) for step in steps for x in step.operands if isinstance(x, Tensor)]
        settings = [x for step in steps for x in _settings(step)]
        if terms and made[0].dtype in INTEGERS and terms > integer_range(made[0].dtype)[1]:
            settings.append(("wraps", made[0].dtype))
        return Outcome(op, operands, results, tracer.clash, tuple(settings), constants)


class _Sampler(Tracer):
    """Folds small constants at once and large ones on request. How they were stored is of no interest here."""

    clash: Clash | None = None
    _parts = 0

    def emit(self, call: Traced, stated: Sequence[Value] = ()) -> Sequence[Operand]:
        self._parts += 1
        results = super().emit(call, stated)
        if not self.clash and (self.net.conflicts or not _fits(call)):
            self.clash = Clash(call.operands, self._parts, call.kind)
        return results

    def fold(self, call: Call[Tensor]) -> Sequence[Tensor]:
        given = list(filter(None, call.operands))
        if UNKNOWN_SHAPE in call.shapes or not given or any(operand.absent for operand in given):
            return super().fold(call)
        if max(*(operand.size for operand in given), Sampled(call).size) <= LARGEST_MADE:
            arrays = evaluate(call, [operand.array() if operand else None for operand in call.operands])
            return list(map(Inline, arrays, call.dtypes))
        return [Sampled(call)] if can_sample(call) else super().fold(call)


def reach(tensor: Tensor) -> float:
    return max(ends(tensor), default=-1)


def ends(tensor: Tensor) -> tuple[float, ...]:
    """The least and the largest value. Of a large constant, only its first and last are read, as suits a range."""
    if tensor.size < 1 or tensor.absent or tensor.dtype in NOT_REAL:
        return ()
    try:
        values = tensor.array() if tensor.size <= LARGEST_MADE else tensor.take(np.array([0, tensor.size - 1]))
    except Unknown:
        return ()
    return float(values.min()), float(values.max())


def _terms(op: Op, operands: Sequence[Known | None], shape: Shape) -> int:
    operand, *others = operands
    if not isinstance(operand, Flowing) or operand.dtype not in INTEGERS or UNKNOWN_SHAPE in (operand.shape, shape):
        return 0
    if op.kind == "ReduceSum":
        return size_of(operand.shape) // max(size_of(shape), 1)
    if op.kind == "CumSum":
        with suppress(Unknown, IndexError):
            return shape[int(reach(others[0]))] if isinstance(others[0], Tensor) else 0
    return operand.terms if op.kind in kinds.RESHAPES or op.kind in ("Add", "Cast", "Identity", "Sub") else 0


def _edge(flowing: Flowing) -> Edge:
    return Edge(Step("Input", {}, [flowing.shape], flowing.dtype, 0), 0, IDENTITY, flowing.shape, flowing.dtype)


def _fits(call: Traced) -> bool:
    """What the shape rules leave unchecked. Of many indices, the last is the largest if they come from a range."""
    with suppress(Unknown, IndexError):
        if call.kind == "Gather":
            return reach(call.constant(1)) < call[0].shape[call.axis()]
        if call.kind == "GatherND" and (indices := call.constant(1)).size and not indices.absent:
            last = indices.take(np.arange(indices.size - indices.shape[-1], indices.size))
            return all(index < size for index, size in zip(last, call.shape_of(0)[call.attrs["batch_dims"] :]))
        if call.kind == "ScatterElements":
            return call.shape_of(1) == call.shape_of(2)
        if call.kind == "Pad" and call.attrs["mode"] == "reflect":
            return all(max(pair) < call.shape_of(0)[axis] for axis, pair in geometry.paddings(call).items())
        if call.kind == "STFT":
            return call.shape_of(0)[1] >= (call.shape_of(2)[0] if call.get(2) else call.number(3))
    return True


def _settings(step: Step) -> Iterator[Hashable]:
    yield from ((key, step.attrs[key]) for key in _FROM_SIZES if key in step.attrs)
    if "windows" in step.attrs:
        yield "pads", tuple((window.before, window.after) for window in step.attrs["windows"])
    if step.factor:
        yield "factor", f"{step.factor.value:.3g}"
    if step.kind == "Curve":
        yield "curve", str(step.attrs["curve"].settings)
    if step.kind == "ReduceMean" and not step.literal and step.inputs[0].shape is not UNKNOWN_SHAPE:
        yield "count", extent((step.inputs[0].shape, step.axes))
