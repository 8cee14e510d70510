"""Constants made from other constants. Each knows how much error its ingredients' storage explains."""

from collections.abc import Iterable
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from mdiff.graph import UNKNOWN_SHAPE, Absent, Array, Decoded, Inline, Shape, Tensor, Unknown, slabs
from mdiff.graph.blocks import unspread
from mdiff.graph.derived import Derived, Moved
from mdiff.graph.dtypes import BITS, FLOATS, held, widened
from mdiff.graph.shapes import narrowed, size_of
from mdiff.graph.tensor import Cutter
from mdiff.numerics.error_model import error_bound_of, finite, rounding
from mdiff.ops import kinds, layout
from mdiff.ops.call import Call, Conflict, refitted
from mdiff.ops.evaluate import evaluate
from mdiff.ops.infer import infer
from mdiff.ops.layout import IDENTITY, Layout
from mdiff.ops.shapes import LARGEST_SETTING

LARGEST_COMPUTED = 1 << 31  # values; a few bytes of a file can ask for any number
LARGEST_GENERATED = 1 << 24  # values, made from a thousandth as many or fewer, as by a Range
LARGEST_SETTLED = 1 << 20  # values that are kept in memory, to cut a recipe short
SHORT_RECIPE, LONGEST_RECIPE = 32, 2000  # ops; none is deeper than a short one is long

_STEPS = 0.7  # of error in a quantised value: over half, since symmetric schemes let the extreme one saturate
_TOO_LARGE = "a computed constant is too large to compare"
_ADDITIVE = ("Add", "Cast", "Sub")
_MULTILINEAR = ("Mul", "MatMul")


class Arranged(Moved):
    """The same values in another layout or a wider type, which can be sampled without reading them all."""

    __slots__ = ("layout",)

    def __init__(self, source: Tensor, shape: Shape, order: Layout, dtype: str) -> None:
        super().__init__(source, shape, lambda values: layout.arrange(values, order, shape))
        self.layout, self.dtype = order, dtype

    def take(self, positions: Array) -> Array:
        return self.source.take(layout.sources(self.layout, positions))

    def cutter(self, axis: int) -> Cutter | None:
        """Possible where the axis is also one of the source's."""
        before = self.source.shape
        origin = next((i for i, j in layout.trace_axes(self.layout, before, self.shape).items() if j == axis), None)
        if origin is None:
            return None
        inner = slabs.cutter(self.source, origin - len(before))

        def cut(span: slice) -> Tensor:
            part, shape = inner.cut(span), narrowed(self.shape, axis, span)
            order = layout.resized(self.layout, (before, (origin,)), (self.shape, (axis,)), (part.shape, shape))
            assert order is not None
            return Arranged(part, shape, order, self.dtype)

        return Cutter(inner.cost, cut)


class Computed(Derived):
    """The result of an op on constants. Small ones, which may be settings, are computed at once."""

    __slots__ = ("_port", "_values", "call")

    def __init__(self, call: Call[Tensor], port: int = 0) -> None:
        given = [operand for operand in call.operands if operand is not None]
        main = max(given, key=lambda operand: (operand.dtype in FLOATS or call.kind == "Dequantize", operand.size))
        super().__init__(main, call.shapes[port], call.dtypes[port])
        self.call, self._port = call, port
        self._values: Array | None = None
        if derived := [operand for operand in given if isinstance(operand, Derived)]:
            self.depth, self.length = 1 + max(t.depth for t in derived), 1 + sum(t.length for t in derived)
        if self.size <= 4 or max(self.size, *(operand.size for operand in given)) <= LARGEST_SETTING:
            self._values = self.array()

    @property
    def storage(self) -> str:
        is_wider = self.source.dtype in FLOATS and BITS.get(self.dtype, 0) >= BITS[self.source.dtype]
        return self.source.storage if is_wider and self.dtype in FLOATS else self.dtype

    @property
    def is_pointwise(self) -> bool:
        """Whether some of its values can be computed without the rest, and that is worth it."""
        return self._values is None and (self.call.kind in kinds.ELEMENTWISE or self.call.kind == "Dequantize")

    def cutter(self, axis: int) -> Cutter | None:
        if not self.is_pointwise:
            return None
        inner = [operand and slabs.cutter(operand, axis - len(self.shape)) for operand in self.call.operands]

        def cut(span: slice) -> Tensor:
            part = copy(self)
            part.shape, part.call = narrowed(self.shape, axis, span), copy(self.call)
            part.call.operands, part.call.shapes = [each.cut(span) if each else None for each in inner], (part.shape,)
            return part

        return Cutter(sum(each.cost for each in inner if each), cut)

    def array(self) -> Array:
        values = self._on(self._arrays()) if self._values is None else self._values
        if values.shape != self.shape:
            raise Conflict
        return values

    def take(self, positions: Array) -> Array:
        if not self.is_pointwise:
            return super().take(positions)
        taken = (t.take(broadcast_sources(t.shape, self.shape, positions)) if t else None for t in self.call.operands)
        return self._on(list(taken))

    def error_bound(self) -> Array | None:
        """The effects of each operand's own error_bound, summed."""
        call, kind = self.call, self.call.kind
        given = {i: t for i, t in enumerate(call.operands) if t is not None}
        known = {i: error_bound for i, t in given.items() if (error_bound := t.error_bound()) is not None}
        inexact = {i: t for i, t in given.items() if t.dtype in FLOATS or i in known}
        if kind == "QuantizeLinear" and 0 in known and call[1].size == 1:
            return np.asarray(known[0] / abs(call[1].array().item()))
        if kind in kinds.COPIES and not known and all(t.storage == self.storage for t in inexact.values()):
            return None
        if self.dtype not in FLOATS and kind not in kinds.COPIES:
            return None
        if kind in ("Ceil", "Floor") and not (call[0].array() % 1).any():  # whole numbers are meant exactly
            return None
        if kind == "Mul" and len(inexact) == 2 and (0 in known or call[0].storage in FLOATS):
            return _product_bound(call[0], known.get(0), call[1], self.dtype)
        bounds = {i: known[i] if i in known else rounding(t.array(), t.storage) for i, t in inexact.items()}
        arrays = self._arrays()
        if kind in kinds.COPIES:
            return self._on([bounds.get(i, array) for i, array in enumerate(arrays)])
        total = rounding(self.array(), self.dtype)
        with np.errstate(all="ignore"):
            if kind in _ADDITIVE:
                effects: Iterable[Array] = bounds.values()
            elif kind in _MULTILINEAR:  # on sizes, so that the errors cannot cancel
                sizes = [abs(a) if a is not None and i in bounds else a for i, a in enumerate(arrays)]
                effects = (self._on([*sizes[:i], error_bound, *sizes[i + 1 :]]) for i, error_bound in bounds.items())
            else:
                exact = [a.astype(np.float64) if a is not None and i in bounds else a for i, a in enumerate(arrays)]
                values = self._on(exact)
                nudged = (self._on([*exact[:i], exact[i] + s, *exact[i + 1 :]]) for i, s in bounds.items())
                effects = (abs(x - values) for x in nudged if x.shape == values.shape)  # a Range's limit gives a size
            return sum(map(finite, effects), total)

    def _arrays(self) -> list[Array | None]:
        return [None if operand is None else operand.array() for operand in self.call.operands]

    def _on(self, arrays: list[Array | None]) -> Array:
        return evaluate(self.call, arrays)[self._port]


class Dequantized(Computed):
    """(codes - zero) * scale, with operands that broadcast."""

    __slots__ = ()

    def __init__(self, codes: Tensor, scale: Tensor, zero: Tensor) -> None:
        call = Call("Dequantize", (codes, scale, zero), {})
        call.shapes, call.dtypes = (codes.shape,), (scale.dtype,)
        super().__init__(call)

    @property
    def storage(self) -> str:
        return self.call[0].dtype

    def _arrays(self) -> list[Array | None]:
        scales, spread = unspread(self.call[1])
        return [self.call[0].array(), spread(widened(scales.array())), self.call[2].array()]

    def error_bound(self) -> Array:
        codes, (scales, spread) = self.call[0], unspread(self.call[1])
        step = abs(held(scales.array(), "float32"))
        if codes.dtype in FLOATS:
            return np.asarray(error_bound_of(codes) * spread(step))
        reach = 2 ** min(BITS[codes.dtype], 8)  # the scale's own rounding is multiplied by the code
        bound = spread(step * _STEPS + error_bound_of(scales).astype(np.float32) * reach)
        inherited = codes.error_bound()
        return np.broadcast_to(bound if inherited is None else bound + inherited * spread(step), self.shape)


def _product_bound(weight: Tensor, known: Array | None, factor: Tensor, dtype: str) -> Array:
    """For a weight times a factor, as where a batch norm is folded. It makes one array or two, not ten."""
    relative, smallest, _ = FLOATS[weight.storage] if known is None else (0, 0, 0)
    result_relative, result_smallest, _ = FLOATS[dtype]
    size = finite(abs(held(factor.array(), "float32")))
    with np.errstate(all="ignore"):
        bound = widened(weight.array()) * (size * (relative + result_relative) + error_bound_of(factor))
        bound = np.abs(bound, out=np.asarray(bound))
        bound += (size * smallest + result_smallest) / 2
        if known is not None:
            bound += known * size
    return finite(bound)


def broadcast_sources(small: Shape, full: Shape, positions: Array) -> Array:
    """For positions in a broadcast result, the positions in an operand that they read."""
    if small == full or not small:
        return positions if small else positions * 0
    index = np.unravel_index(positions, full)[len(full) - len(small) :]
    return np.asarray(np.ravel_multi_index([at % size for at, size in zip(index, small)], small))


def arranged(tensor: Tensor, shape: Shape, order: Layout = IDENTITY, dtype: str = "") -> Tensor:
    if tensor.absent:
        return Absent(tensor.dtype, shape, tensor.absent)
    shape, dtype = refitted(tensor.shape, shape), dtype or tensor.dtype
    if isinstance(tensor, Arranged):
        order = layout.compose(tensor.layout, order)
        tensor = tensor.source
    unchanged = not order and shape == tensor.shape and dtype == tensor.dtype
    return tensor if unchanged else Arranged(tensor, shape, order, dtype)


def carried(tensor: Tensor, before: Shape, order: Layout, after: Shape) -> Tensor:
    """A constant that broadcasts over `before`, made to broadcast over that tensor's rearrangement."""
    if (not order and before == after) or tensor.shape is UNKNOWN_SHAPE:
        return tensor
    shape, move = layout.carry(tensor.shape, before, order, after)
    return Absent(tensor.dtype, shape, tensor.absent) if tensor.absent else Moved(tensor, shape, move)


def folded(call: Call[Tensor]) -> list[Tensor]:
    """The results of a call on constants, whose types are inferred. Raises `Unknown` if it must stay an op."""
    reason = next((operand.absent for operand in call.operands if operand is not None and operand.absent), "")
    size, given = max(map(size_of, call.shapes), default=0), sum(operand.size for operand in call.operands if operand)
    if not reason and size > min(LARGEST_COMPUTED, max(LARGEST_GENERATED, 1000 * given)):
        reason = _TOO_LARGE
    if reason:
        return [Absent(dtype, shape, reason) for dtype, shape in zip(call.dtypes, call.shapes)]
    if UNKNOWN_SHAPE in call.shapes or not any(call.operands):
        raise Unknown
    return [_settled(Computed(call, port)) for port in range(call.count)]


def _settled(tensor: Computed) -> Tensor:
    """Reading a constant runs its whole recipe, in which a shared ingredient is made as often as it is used."""
    if tensor.length <= SHORT_RECIPE:
        return tensor
    if tensor.size > LARGEST_SETTLED:
        affordable = tensor.depth <= SHORT_RECIPE and tensor.length <= LONGEST_RECIPE
        return tensor if affordable else Absent(tensor.dtype, tensor.shape, _TOO_LARGE)
    values, error_bound = tensor.array(), tensor.error_bound()
    known = None if error_bound is None else partial(np.asarray, error_bound)
    return Decoded(tensor.dtype, tensor.shape, lambda: values, storage=tensor.storage, error_bound=known)


def fold(kind: str, *operands: Tensor, **attrs: Any) -> Tensor:
    call = Call(kind, operands, attrs)
    infer(call)
    return folded(call)[0]


def dequantized(codes: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    reason = codes.absent or scale.absent or zero.absent
    return Absent(scale.dtype, codes.shape, reason) if reason else Dequantized(codes, scale, zero)


def times(tensor: Tensor | None, factor: Tensor) -> Tensor:
    """The product, where None stands for one. Quantised weights take the factor into their scale."""
    if isinstance(tensor, Dequantized):
        codes, scale, zero = (tensor.call[i] for i in range(3))
        return dequantized(codes, fold("Mul", scale, factor), zero)
    if isinstance(tensor, Computed) and tensor.call.kind == "Cast" and tensor.source.dtype == "int8":
        return dequantized(tensor.source, factor, constant(0, "int8"))  # codes, whose scale follows the product
    return factor if tensor is None else fold("Mul", tensor, factor)


def rescaled(tensor: Tensor, factors: Array, error_bound: float) -> Tensor:
    """The product with factors that were measured, and may be off by this share of themselves."""
    with np.errstate(over="ignore"):
        values = factors.astype(np.float32)
    return fold(
        "Mul", tensor, Decoded("float32", values.shape, lambda: values, error_bound=lambda: abs(values) * error_bound)
    )


def plus(tensor: Tensor | None, term: Tensor) -> Tensor:
    return term if tensor is None else fold("Add", tensor, term)


def constant(values: Any, dtype: str = "float32") -> Tensor:
    return Inline(np.asarray(values, dtype))


def is_all(tensor: Tensor, value: float) -> bool:
    if tensor.absent or tensor.size < 1:
        return False
    return bool(tensor.take(_FIRST)[0] == value and (tensor.array() == value).all())


_FIRST = np.zeros(1, np.intp)
