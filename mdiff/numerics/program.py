"""A graph as a flat list of ops, any part of which can be run on its own."""

from collections import OrderedDict
from collections.abc import Callable, Container, Iterable, Mapping
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from mdiff.graph import UNSTATED, Array, Encoding, Graph, Node, Op, Stored, Tensor, dtypes
from mdiff.graph.derived import Cached
from mdiff.numerics import quantised
from mdiff.ops import kinds
from mdiff.ops.signatures import screened

SINGLE = "float32"
QUANTISED = "quantised"
NARROW = frozenset(name for name in dtypes.FLOATS if dtypes.BITS[name] < 32)
_HELD_BYTES = 8  # for a value and its error bound
_FEWEST_KEPT = 1 << 14  # values
_ALWAYS_KEPT = 4  # a weight's codes, scales, zero points and values

_T = TypeVar("_T")


class Instruction(NamedTuple):
    order: int
    op: Op
    node: Node
    captured: tuple[str, ...]  # the outer tensors that its bodies read
    reads: list[str]  # those, and its inputs


class Cone(NamedTuple):
    """What some tensors are computed from."""

    instructions: list[Instruction]  # producers first
    sources: list[str]  # the given tensors that those read


class Program:
    def __init__(self, graph: Graph, memory: int = 0, from_file: bool = False) -> None:
        """`memory` is the bytes that may be spent on keeping the weights that were last decoded.

        The ops of a graph that comes straight `from_file` may be malformed.
        """
        self.graph, self._decoded = graph, _Recent(memory) if memory else None
        self.instructions: list[Instruction] = []
        self.producers: dict[str, Instruction] = {}
        for node in graph.nodes:
            for op in map(screened, node.meaning) if from_file else node.meaning:
                first = self.producers.get(op.inputs[0]) if op.inputs else None
                for part in quantised.opened(op, first and first.op, graph.constants):
                    self._add(part, node)
        stated = {**graph.values, **{port.tensor: port.value for port in graph.inputs}}
        self.dtypes: Mapping[str, str] = {name: value.dtype for name, value in stated.items() if value.dtype}

    def _add(self, op: Op, node: Node) -> None:
        captured = op.captured if op.attrs else ()
        step = Instruction(
            len(self.instructions), op, node, captured, [name for name in (*op.inputs, *captured) if name]
        )
        self.instructions.append(step)
        self.producers |= {name: step for name in op.outputs if name}

    def constant(self, name: str) -> Tensor:
        tensor = self.graph.constants[name]
        if self._decoded and _is_slow(tensor):
            return self._decoded.get(name, tensor.size, lambda: _Widened(tensor))
        return tensor

    def dequantised(self, op: Op, compute: Callable[[], _T]) -> _T:
        """The result of a `DequantizeLinear`, which is kept for a while if it is a weight."""
        codes = self.graph.constants.get(op.inputs[0])
        if self._decoded and codes and all(self._is_stored(name) for name in op.inputs[1:] if name):
            return self._decoded.get(op.outputs[0], codes.size, compute)
        return compute()

    def _is_stored(self, name: str) -> bool:
        """Whether its values are a constant's, and so the same however a run rounds."""
        step = self.producers.get(name)
        if step and step.op.kind in kinds.RESHAPES:
            return all(read in self.graph.constants for read in step.reads)
        return name in self.graph.constants

    def cone(self, names: Iterable[str], given: Container[str]) -> Cone:
        """The names themselves are computed even if they are among the given."""
        found: dict[int, Instruction] = {}
        sources: dict[str, None] = {}
        queue = list(names)
        while queue:
            name = queue.pop()
            if (step := self.producers.get(name)) is None:
                if name in given:
                    sources[name] = None
            elif step.order not in found:
                found[step.order] = step
                for read in step.reads:
                    if read in given:
                        sources[read] = None
                    else:
                        queue.append(read)
        return Cone([found[order] for order in sorted(found)], list(sources))

    def weights(self, cone: Cone) -> int:
        """The values in the constants that it reads."""
        constants = self.graph.constants
        return sum(constants[name].size for step in cone.instructions for name in step.reads if name in constants)

    @cached_property
    def whole(self) -> Cone:
        """All that the outputs need."""
        return self.cone([port.tensor for port in self.graph.outputs], ())

    @cached_property
    def readers(self) -> Mapping[str, list[Instruction]]:
        found: dict[str, list[Instruction]] = {}
        for step in self.instructions:
            for name in step.reads:
                found.setdefault(name, []).append(step)
        return found

    @cached_property
    def varying(self) -> frozenset[str]:
        """The inputs, and all that is computed from them."""
        names = {port.tensor for port in self.graph.inputs}
        for step in self.instructions:
            if not names.isdisjoint(step.reads):
                names.update(step.op.outputs)
        return frozenset(names - {""})

    def encoding(self, name: str) -> Encoding | None:
        """How a tensor's codes stand for real numbers, if it holds codes with one scale."""
        if (stated := self.graph.values.get(name)) and stated.encoding and stated.dtype not in dtypes.FLOATS:
            return stated.encoding
        if (step := self.producers.get(name)) is None or step.op.kind != "QuantizeLinear":
            return None
        scale, zero = (self.graph.constants.get(operand) for operand in (*step.op.inputs, "")[1:3])
        if scale is None or scale.values().size != 1:
            return None
        dtype = dtypes.BY_CODE[step.op.attrs["output_dtype"]] or (zero.dtype if zero else "uint8")
        return Encoding(dtype, scale.array().item(), int(zero.values().sum()) if zero else 0)

    @cached_property
    def storages(self) -> frozenset[str]:
        """The ways in which it keeps real numbers: float types, and `QUANTISED` for any kind of codes."""
        ops = [screened(op) for node in self.graph.walk() for op in node.meaning]
        floats = [tensor for tensor in self.graph.constants.values() if tensor.dtype in dtypes.FLOATS]
        found = {tensor.storage if tensor.storage in dtypes.FLOATS else QUANTISED for tensor in floats}
        casts = {dtypes.BY_CODE[op.attrs["to"]] for op in ops if op.kind == "Cast" and op.attrs["to"] is not UNSTATED}
        found |= NARROW & {*casts, *self.dtypes.values(), *(tensor.dtype for tensor in floats)}
        return frozenset({SINGLE, *found, *(QUANTISED for op in ops if op.kind in quantised.KINDS)})

    @cached_property
    def precision(self) -> str:
        """The coarsest of its `storages`."""
        if QUANTISED in self.storages:
            return QUANTISED
        return max(sorted(self.storages), key=lambda name: dtypes.FLOATS[name][0])

    @cached_property
    def loops(self) -> bool:
        return any(op.kind == "Loop" for node in self.graph.walk() for op in node.meaning)

    @cached_property
    def draws(self) -> bool:
        """Whether it makes random numbers of its own."""
        return any(step.op.kind in kinds.RANDOM for step in self.instructions)


class _Recent:
    """The weights that were last asked for, in any thread."""

    def __init__(self, memory: int) -> None:
        self._room, self._lock = memory // _HELD_BYTES, Lock()
        self._kept: OrderedDict[str, tuple[int, Any]] = OrderedDict()  # each with its size; the latest last

    def get(self, name: str, size: int, compute: Callable[[], _T]) -> _T:
        found: tuple[int, _T] = self._kept.get(name) or (size, compute())
        with self._lock:
            self._room -= 0 if name in self._kept else size
            self._kept[name] = found
            self._kept.move_to_end(name)
            while self._room < 0 and len(self._kept) > _ALWAYS_KEPT:
                self._room += self._kept.popitem(last=False)[1][0]
        return found[1]


class _Widened(Cached):
    __slots__ = ()

    def array(self) -> Array:
        self._values = dtypes.widened(super().array())
        return self._values


def _is_slow(tensor: Tensor) -> bool:
    """Whether reading it is more than mapping a file."""
    mapped = isinstance(tensor, Stored) and tensor.dtype in dtypes.NATIVE - NARROW
    return tensor.size >= _FEWEST_KEPT and not (mapped or tensor.absent)
