"""Values for the inputs that the user left out, such that the model can work with them."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from math import prod

import numpy as np

from mdiff.graph import UNKNOWN_SHAPE, Array, Graph, Op, Port, Shape, Value, dtypes
from mdiff.numerics.error_model import HALF_MAX
from mdiff.ops import kinds
from mdiff.ops.runtime import CannotRun
from mdiff.ops.signatures import screened
from mdiff.running.samples import named_dims

LARGEST_INPUT = 1 << 30  # values
MOST_IN_A_SETTING = 4

Seeded = tuple[Array, str]  # the values, and what they are

_MOVES = kinds.RESHAPES | {"Cast", "Concat", "Expand", "Slice", "Split", "Tile", "Transpose"}
_KEEPS_IDS = _MOVES | {"Add", "Clip", "Max", "Min", "Where"}
_MASK = re.compile("mask", re.I)
_POSITIONS = re.compile(r"position|(\b|_)pos(\b|_)", re.I)
_LENGTHS = re.compile(r"len(gth)?s?(\b|_)", re.I)
_CACHE = re.compile("past|cache", re.I)


class Seeds:
    """A decoder's inputs agree: its cache is full, the new tokens follow it, and the mask shows both."""

    def __init__(self, graph: Graph, shapes: Mapping[str, Shape], value: Callable[[str], Value]) -> None:
        """`shapes` are those of the inputs, and `value` tells that of any other tensor."""
        self._graph, self._shapes, self._value = graph, shapes, value

    def shape(self, port: Port) -> Shape:
        """Raises `CannotRun`."""
        shape = self._shapes[port.tensor]
        if shape is UNKNOWN_SHAPE or port.value.dtype not in (*dtypes.BITS, "string"):
            raise CannotRun(f"its input {port.name} cannot be made up; give it with --inputs")
        if prod(shape) > LARGEST_INPUT:
            raise CannotRun(f"its input {port.name} would have more than {LARGEST_INPUT:,} values")
        return shape

    def random(self, port: Port) -> np.random.Generator:
        return np.random.default_rng([0, self._graph.inputs.index(port)])

    def values(self, port: Port, limits: tuple[float, float] | None = None) -> Seeded:
        """`limits` are those of a quantisation that the input goes through. Raises `CannotRun`."""
        shape, dtype = self.shape(port), port.value.dtype
        if dtype == "string":
            return np.full(shape, "text", object), "a word"
        values, what = self._by_use(port, shape) or self._noise(port, shape, limits)
        return np.asarray(np.broadcast_to(values, shape), dtypes.holder(dtype), order="C"), what

    def _by_use(self, port: Port, shape: Shape) -> Seeded | None:
        name, dtype = port.name, port.value.dtype
        whole = dtype not in dtypes.FLOATS and not port.value.encoding
        if shape and (_MASK.search(name) or (dtype == "bool" and len(shape) > 1)):
            return self._mask(port, shape)
        if dtype == "bool":
            return (np.array(True), "true") if _CACHE.search(name) and self._past else (np.array(False), "false")
        count = self._table_length(port)
        if _POSITIONS.search(name) and (whole or count):
            positions = self._past + np.arange(shape[-1] if shape else 1).reshape(shape[-1:])
            words = f"positions from {self._past}" if self._past else "positions"
            return positions % count if count else positions, words
        if count:
            return self.random(port).integers(0, count, shape), f"ids below {count:,}"
        if whole and _LENGTHS.search(name):
            return np.array(self._length(name)), "lengths"
        if len(shape) < 2 and prod(shape) <= MOST_IN_A_SETTING and not port.value.encoding:
            return np.array(1), "ones"
        return self._mask(port, shape) if whole and dtypes.BITS[dtype] > 16 else None

    def _noise(self, port: Port, shape: Shape, limits: tuple[float, float] | None) -> Seeded:
        random, dtype = self.random(port), port.value.dtype
        if dtype in dtypes.INTEGERS and not limits:
            return random.integers(*dtypes.integer_range(dtype), shape, endpoint=True), "uniform noise"
        noise = random.standard_normal(shape, np.float32)
        if not limits:
            return noise, "normal noise"
        low, high = limits
        values = np.clip((low + high) / 2 + noise * ((high - low) / 6), low, high)
        return values if dtype in dtypes.FLOATS else np.rint(values), "normal noise within its quantised range"

    def _mask(self, port: Port, shape: Shape) -> Seeded:
        added = port.value.dtype in dtypes.FLOATS and any(op.kind == "Add" for op, _ in self._uses(port, _MOVES))
        if len(shape) > 1 and (added or (self._caches and len(shape) > 2)):
            new, total = shape[-2:] if len(shape) > 2 else (1, shape[-1])
            seen = np.tri(new, total, total - new, bool)
            return (np.where(seen, 0, -HALF_MAX), "a causal mask, to be added") if added else (seen, "a causal mask")
        mask = np.ones(shape)
        if self._caches:  # fused attention takes the sum of a mask for its length
            return mask, "a mask of ones"
        (mask[-1:] if len(shape) > 1 else mask)[..., shape[-1] - shape[-1] // 4 :] = 0
        return mask, "a mask with padding"

    @cached_property
    def _caches(self) -> list[Port]:
        return [port for port in self._graph.inputs if _CACHE.search(port.name) and len(self._shapes[port.tensor]) > 2]

    @cached_property
    def _new(self) -> int:
        """The size of the first free dimension after the batch, or else of the first sequence."""
        ports = [port for port in self._graph.inputs if port not in self._caches]
        ports.sort(key=lambda port: bool(self._caches and _MASK.search(port.name)))  # it spans the past too
        sizes = [pair for port in ports for pair in zip(named_dims(port)[1:], self._shapes[port.tensor][1:])]
        free = (size for dim, size in sizes if isinstance(dim, str) and not self._caches)
        return next(free, sizes[0][1] if sizes else 1)

    @cached_property
    def _past(self) -> int:
        """The tokens in the cache: as many as the mask has room for, or as the cache's free dimension holds."""
        masks = [self._shapes[port.tensor] for port in self._graph.inputs if _MASK.search(port.name)]
        spare = [shape[-1] - self._new for shape in masks if shape and self._caches]
        sizes = (pair for port in self._caches for pair in zip(named_dims(port)[1:], self._shapes[port.tensor][1:]))
        return max(next(iter(spare or (size for dim, size in sizes if isinstance(dim, str))), 0), 0)

    def _length(self, name: str) -> int:
        if _CACHE.search(name):
            return self._past
        return self._past + self._new - name.endswith("seqlens_k")  # that one is the last position

    def _table_length(self, port: Port) -> int:
        """The length of the shortest axis that an input indexes; 0 if there is none."""
        lengths = []
        for op, name in self._uses(port, _KEEPS_IDS):
            if op.kind.startswith(("Gather", "Scatter")) and op.inputs[1] == name:
                table = self._value(op.inputs[0]).shape or ()
                indexed = table[op.attrs.get("axis", op.attrs.get("batch_dims", 0)) :][:1]
                lengths += [size for size in indexed if isinstance(size, int) and size > 1]
        return min(lengths, default=0)

    def _uses(self, port: Port, passing: Collection[str]) -> Iterator[tuple[Op, str]]:
        """Each op that reads the input's values, and under which name. Ops of the `passing` kinds hand them on."""
        queue, seen = [port.tensor], {port.tensor}
        for name in queue:
            for op in self._readers[name]:
                yield op, name
                if op.kind in passing and (op.inputs[0] == name or op.kind in ("Add", "Concat", "Where")):
                    queue += (output for output in op.outputs if output not in seen)
                    seen.update(op.outputs)

    @cached_property
    def _readers(self) -> defaultdict[str, list[Op]]:
        readers = defaultdict(list)
        for op in (screened(op) for node in self._graph.walk() for op in node.meaning):
            for name in filter(None, op.inputs):
                readers[name].append(op)
        return readers
