"""One use of an ATen op, and what its translations need: type promotion, and sizes that may be known only later."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from mdiff.graph import Builder, Dim, Inline, Untranslatable, Value, dtypes
from mdiff.graph.builder import MADE_UP
from mdiff.readers.kit import call

Operand = str | float  # a tensor's name, or a number
Size = str | int  # the name of an int64 scalar, or its value
Table = dict[str, Callable[..., call.Results]]

_ON_SIZES: dict[str, Callable[[int, int], int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.floordiv,
    "Mod": operator.mod,
    "Max": max,
    "Min": min,
}
_OF_NUMBERS = {bool: "bool", int: "int64", float: "float32"}
_WIDTH_ORDER = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")
_JOINED = {frozenset(("uint8", "int8")): "int16", frozenset(("float16", "bfloat16")): "float32"}


class Name(str):
    """An argument that is a tensor, or a number which the graph computes, as opposed to a string."""

    __slots__ = ()


class Memory(NamedTuple):
    """How a tensor lies in its storage, if it does so without gaps or overlaps."""

    order: Sequence[int]  # its axes, outermost first
    offset: int = 0


class Storage:
    """What a file may know of a tensor beyond its type."""

    def memory(self, tensor: str, rank: int) -> Memory | None:
        return Memory(range(rank))

    def is_complex(self, tensor: str) -> bool:
        """Whether its stated type, which is real and has a last axis of two, stands for complex numbers."""
        return False


class Call(call.Call):
    def __init__(
        self,
        builder: Builder,
        arguments: Mapping[str, Any],
        results: Sequence[Value],
        outputs: Sequence[str],
        storage: Storage,
    ) -> None:
        super().__init__(builder, arguments)
        self.results = results
        self.outputs = outputs  # empty for one that nothing reads
        self.dtype = results[0].dtype if results else ""  # what the op computes in
        self._storage = storage
        self._noted: dict[str, Value] = {}
        self._stands_for: dict[str, str] = {}

    def wants(self, output: int) -> bool:
        return any(self.outputs[output : output + 1])

    def finish(self, results: list[str]) -> list[str]:
        read = (value for value in self.attributes.values() if isinstance(value, Name))
        if any(value.dtype in dtypes.NOT_REAL for value in (*self.results, *map(self.value, read))):
            raise Untranslatable
        if not all(map(_is_tensor, (*results, *(x for op in self.builder.pending for x in op.inputs)))):
            raise Untranslatable  # the file has a setting in a tensor's place
        return results

    # Types

    def value(self, x: str) -> Value:
        return self._noted.get(x) or self.builder.value(x)

    def is_complex(self, x: Operand | None) -> bool:
        return isinstance(x, str) and self._storage.is_complex(x)

    def note(self, x: str, dtype: str, shape: Sequence[Dim] | None, like: str = "") -> str:
        """State the type of a tensor that the translation made, and which tensor's memory it stands for."""
        self._stands_for[x] = like or x
        self._noted[x] = Value(dtype, None if shape is None else tuple(shape))
        return x

    def to(self, x: Operand, dtype: str = "") -> str:
        """A tensor or a number in a type; by default, the result's."""
        dtype = dtype or self.dtype
        if dtype not in dtypes.BITS:  # the file does not state it
            raise Untranslatable
        if not isinstance(x, str):
            return self.builder.constant(Inline(_number(x, dtype), dtype))
        value = self.value(x)
        return x if value.dtype in ("", dtype) else self.note(self.cast(x, dtype), dtype, value.shape)

    def result(self, x: str, dtype: str) -> str:
        """What was computed in another type, in the result's."""
        return x if dtype == self.dtype else self.cast(x, self.dtype)

    def apply(self, kind: str, *operands: Operand, **attrs: Any) -> str:
        """An op on operands that are all brought to the result's type."""
        return self.op(kind, *map(self.to, operands), **attrs)

    def scaled(self, x: Operand, factor: Operand) -> str:
        return self.to(x) if factor == 1 else self.apply("Mul", x, factor)

    def common(self, *operands: Operand) -> list[str]:
        """The operands in the type that PyTorch promotes them to.

        Tensors with axes decide it. Those without, and then plain numbers, count only if they are of a higher kind.
        """

        def claim(x: Operand) -> tuple[tuple[int, int], str]:
            dtype = self.value(x).dtype if isinstance(x, str) else _OF_NUMBERS[type(x)]
            kind = 2 if dtype in dtypes.FLOATS else int(dtype != "bool")
            return (kind, min(self.rank(x), 1) if isinstance(x, str) else -1), dtype

        claims = [claim(x) for x in operands]
        dtype = reduce(_joined, (dtype for weight, dtype in claims if weight == max(claims)[0]))
        return [self.to(x, dtype) for x in operands]

    # Shapes

    def shape(self, x: str) -> tuple[Dim, ...]:
        if (shape := self.value(x).shape) is None:
            raise Untranslatable
        return shape

    def rank(self, x: str) -> int:
        return len(self.shape(x))

    def axis(self, x: str, dim: int, added: int = 0) -> int:
        """Counted from the front. PyTorch lets a scalar be addressed as if it had one axis."""
        return range(max(self.rank(x) + added, 1))[dim]

    def size(self, x: str, dim: int) -> Size:
        size = self.shape(x)[dim]
        if isinstance(size, int):
            return size
        return self.note(self.length(x, dim), "int64", ())

    def sizes(self, x: str, start: int = 0, end: int | None = None) -> list[Size]:
        return [self.size(x, axis) for axis in range(self.rank(x))[start:end]]

    def calc(self, kind: str, *sizes: Size) -> Size:
        """Arithmetic on sizes, done at once where they are known."""

        def step(a: Size, b: Size) -> Size:
            if isinstance(a, int) and isinstance(b, int):
                return _ON_SIZES[kind](a, b)
            return self.note(self.op(kind, self.to(a, "int64"), self.to(b, "int64")), "int64", ())

        return reduce(step, sizes)

    def count(self, sizes: Sequence[Size]) -> Size:
        return self.calc("Mul", *sizes or [1])

    def vector(self, sizes: Sequence[Size]) -> str:
        parts: list[str] = []
        for named, run in groupby(sizes, lambda size: isinstance(size, str)):
            if named:
                parts += [self.reshape(self.to(size, "int64"), [1]) for size in run]
            else:
                parts.append(self.builder.ints([operator.index(self.static(size)) for size in run]))
        return self.op("Concat", *parts, axis=0) if parts[1:] else parts[0] if parts else self.builder.ints([])

    def memory(self, x: str) -> Memory:
        found = self._storage.memory(self._stands_for.get(x, x), self.rank(x))
        if found is None:
            raise Untranslatable
        return found

    # Patterns

    def view(self, x: str, sizes: Sequence[Size]) -> str:
        return self.op("Reshape", x, self.vector(sizes), allowzero=1)

    def expand(self, x: str, sizes: Sequence[Size]) -> str:
        return self.op("Expand", x, self.vector(sizes))

    def part(self, x: str, axis: int, start: Size, end: Size, step: Size = 1) -> str:
        return self.op("Slice", x, *(self.vector([size]) for size in (start, end, axis, step)))

    def arange(self, end: Size, start: Size = 0, step: Size = 1) -> str:
        return self.op("Range", *(self.to(size, "int64") for size in (start, end, step)))

    def reduce(self, kind: str, x: str, axes: Sequence[int], keep: bool = True) -> str:
        """Over exactly these axes, which may be none."""
        return self.op(kind, x, self.builder.ints(axes), keepdims=int(keep)) if axes else x


def _is_tensor(x: object) -> bool:
    return isinstance(x, Name) or x == "" or (isinstance(x, str) and x.startswith(MADE_UP))


def _number(number: float, dtype: str) -> Any:
    values = np.asarray(number + 0)
    if dtype in dtypes.FLOATS and dtype not in dtypes.NATIVE:
        import ml_dtypes

        values = values.astype(getattr(ml_dtypes, dtype))
    return values.astype(dtypes.holder(dtype))


def _joined(a: str, b: str) -> str:
    return a if a == b else _JOINED.get(frozenset((a, b))) or max(a, b, key=_WIDTH_ORDER.index)
