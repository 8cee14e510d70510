"""One quick pass over a graph at some sizes: the shape of each tensor, and the values of what is folded from shapes.

It reads no weights and builds no net. Layers repeat, so most ops cost one look-up.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from mdiff.diffing.normalise.counts import COUNTED
from mdiff.diffing.sizes.outcomes import LARGEST_SHARED, Flowing, Known, Outcome, Outcomes
from mdiff.graph import UNKNOWN_SHAPE, Graph, Node, Op, Tensor
from mdiff.graph.derived import Cached
from mdiff.graph.dtypes import FLOATS
from mdiff.ops.shapes import LARGEST_SETTING, static

MEASURES = ("Shape", "Size")

Branch = tuple[str, bool]  # the condition of an If, and the value that leads here


class Watched(NamedTuple):
    fed: Set[str] = frozenset()  # inputs that may be given values, and not only shapes
    wanted: Set[str] = frozenset()  # tensors whose values are asked for, even if no size has a part in them


class Line(NamedTuple):
    """An op, wherever it is nested."""

    op: Op
    node: Node
    graph: Graph
    branches: tuple[Branch, ...]


@dataclass(slots=True, eq=False)
class Sweep:
    values: dict[str, Known | None]
    outcomes: list[Outcome]  # one for each line, up to and including the first whose operands do not fit
    misfit: Line | None

    def __getitem__(self, name: str) -> Known:
        return self.values.get(name) or Flowing("", UNKNOWN_SHAPE)


class Sweeper:
    def __init__(self, graph: Graph, outcomes: Outcomes, watched: Watched) -> None:
        self.graph, self.outcomes = graph, outcomes
        self.lines = list(lines_of(graph))
        flowing, needed = _taint(graph, self.lines, watched)
        self._start: dict[str, Known | None] = {"": None}
        for each in graph.with_bodies():
            self._start |= {port.tensor: Flowing(port.value.dtype, static(port.value)) for port in each.inputs}
            self._start |= {name: self._constant(tensor, name in needed) for name, tensor in each.constants.items()}
        self._program = [
            (outcomes.signature(line.op, line.graph), _counts(line.op, flowing), line) for line in self.lines
        ]
        self.counts = any(counts for _, counts, _ in self._program)  # whether a length depends on the input's values

    def at(self, inputs: Mapping[str, Known], found: int) -> Sweep:
        values = self._start | dict(inputs)
        outcomes, known, read = [], self.outcomes.known, values.get
        for signature, counts, line in self._program:
            op, count = line.op, found * counts
            outcome = known.get((signature, count, *map(read, op.inputs)))
            if line.branches and any(_decided(read(name)) is (not wanted) for name, wanted in line.branches):
                outcome = _NOT_TAKEN
            elif outcome is None:
                operands = list(map(read, op.inputs))
                outcome = _control(line, values) if op.bodies else self.outcomes.of(op, line.graph, operands, count)
            outcomes.append(outcome)
            if outcome.clash:
                return Sweep(values, outcomes, line)
            if len(outcome.results) == len(op.outputs) == 1:  # most ops, and this loop is most of a sweep
                values[op.outputs[0]] = outcome.results[0]
            else:
                values.update(zip(op.outputs, outcome.results))
            values[""] = None
        return Sweep(values, outcomes, None)

    def _constant(self, tensor: Tensor, needed: bool) -> Known:
        """A weight counts by its shape alone, so that all layers look alike."""
        is_setting = tensor.size <= (LARGEST_SHARED // 2 if tensor.dtype in FLOATS else LARGEST_SETTING)
        if is_setting:
            return self.outcomes.shared(tensor)
        if not needed:
            return Flowing(tensor.dtype, tensor.shape)
        return tensor if tensor.absent else Cached(tensor)


def lines_of(graph: Graph, branches: tuple[Branch, ...] = ()) -> Iterator[Line]:
    """Bodies come before the op that holds them."""
    for node in graph.nodes:
        for op in node.meaning:
            for key, body in op.attrs.items():
                if isinstance(body, Graph):
                    branch = [(op.inputs[0], key == "then_branch")] if op.kind == "If" else []
                    yield from lines_of(body, (*branches, *branch))
            yield Line(op, node, graph, branches)


def reads(op: Op) -> Sequence[str]:
    """Its inputs, and the results of its bodies."""
    return [*op.inputs, *(port.tensor for body in op.bodies for port in body.outputs)] if op.attrs else op.inputs


def _taint(graph: Graph, lines: Sequence[Line], watched: Watched) -> tuple[set[str], set[str]]:
    """The tensors that depend on the inputs' values, and the constants whose values meet a size or are wanted."""
    flowing = {port.tensor for each in graph.with_bodies() for port in each.inputs} - watched.fed
    sized = set(watched.fed)
    ops = [(op, reads(op)) for op, *_ in lines]
    for op, inputs in ops:
        if op.kind in MEASURES:
            sized.update(op.outputs)
        elif not flowing.isdisjoint(inputs):
            flowing.update(filter(None, op.outputs))
        elif not sized.isdisjoint(inputs):
            sized.update(filter(None, op.outputs))
    needed = set(watched.wanted) - flowing
    for op, inputs in reversed(ops):
        if op.kind not in MEASURES and not (sized.isdisjoint(inputs) and needed.isdisjoint(op.outputs)):
            needed.update(name for name in inputs if name and name not in flowing)
    return flowing, needed


def _counts(op: Op, flowing: Set[str]) -> bool:
    return op.kind in COUNTED and not flowing.isdisjoint(op.inputs)


def _decided(condition: Known | None) -> bool | None:
    return bool(condition.array().all()) if isinstance(condition, Tensor) and not condition.absent else None


def _control(line: Line, values: Mapping[str, Known | None]) -> Outcome:
    """An If gives what its branch gives. Of any other op with a body, only what the file states is known."""
    op = line.op
    stated = (line.graph.values.get(name) for name in op.outputs)
    results: list[Known] = [Flowing(v.dtype, static(v)) if v else Flowing("", UNKNOWN_SHAPE) for v in stated]
    if op.kind != "If" or len(op.bodies) != 2:
        return Outcome(op, (), results, constants=_constants(reads(op), values))
    taken = _decided(values.get(op.inputs[0]))
    bodies = op.bodies if taken is None else [op.attrs["then_branch" if taken else "else_branch"]]
    for index, ports in enumerate(zip(*(body.outputs for body in bodies), strict=False)):
        given = [value for port in ports if (value := values.get(port.tensor))]
        if index < len(results) and len({value.shape for value in given}) == 1:
            results[index] = given[0] if taken is not None else Flowing(given[0].dtype, given[0].shape)
    chosen = _constants(reads(op), values) if taken is None else ()
    return Outcome(op, (), results, settings=(("branch", taken),), constants=chosen)


def _constants(names: Sequence[str], values: Mapping[str, Known | None]) -> list[Tensor]:
    """Such as the number of a loop's turns."""
    return [value for name in names if isinstance(value := values.get(name), Tensor)]


_NOT_TAKEN = Outcome(Op("If", (), (), {}), (), ())
