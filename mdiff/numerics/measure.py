"""Reading two tensors in full, a chunk at a time, and measuring how far apart they are."""

from math import prod

import numpy as np

from mdiff.graph import Array, Tensor, slabs
from mdiff.graph.dtypes import BITS, FLOATS, INTEGERS, widened
from mdiff.graph.strides import in_rows, memory_order
from mdiff.numerics.allowance import Allowance
from mdiff.numerics.error_model import is_quantised, saturated, vanished
from mdiff.numerics.measurement import ASTRAY, FAR, Measurement

SMALL = 1 << 17  # values; so few may be masks or settings, whose squares need double precision
_LONG_ROW = 256  # values


def identical(a: Tensor, b: Tensor) -> bool:
    if a.shape != b.shape:
        return False
    if a.size > SMALL and not _same_bytes(a.take(probe := np.array([1, 2]) * a.size // 3), b.take(probe)):
        return False
    return all(slabs.each_chunk(lambda part: _same_bytes(*(t.array() for t in part.tensors)), a, b, times=4))


def measure(a: Tensor, b: Tensor, axis: int, scale: float = 1, scale_bound: float = 0) -> Measurement:
    """The distance of B from A times `scale`, with channels along `axis`. The tensors broadcast against each other."""
    shape = np.broadcast_shapes(a.shape, b.shape, (1,))
    axis, is_small = axis % len(shape), prod(shape) <= SMALL
    work = "float32" if not is_small and (a.dtype in FLOATS or b.dtype in FLOATS) else "float64"
    allowance = Allowance(a, b, scale, scale_bound)

    @np.errstate(all="ignore")
    def measured(part: slabs.Part) -> tuple[Measurement, int]:
        values = np.broadcast_arrays(*(np.atleast_1d(tensor.array()) for tensor in part.tensors))
        order = memory_order(values[is_quantised(b)])  # so that its error bounds need not be moved too

        def bound_of(side: int) -> Array | None:
            bound = part.tensors[side].error_bound()
            return None if bound is None else in_rows(np.broadcast_to(bound, values[0].shape).transpose(order))

        p, q = (np.require(widened(in_rows(each.transpose(order))), work, ["C", "A"]) for each in values)
        chunk = _Chunk(p if scale == 1 else p * scale, q, order.index(axis), (a, b))
        if is_small:  # a few values of any large matrix underflow; it only matters when most of a constant does
            chunk.count_vanished()
        for allowed in allowance.growing(chunk.p, chunk.q, chunk.error, bound_of):
            if (chunk.error < allowed).all():
                break
        else:
            chunk.count_beyond(allowed)
        return chunk.summed(), part.origin[axis]

    total = Measurement.empty(shape[axis])
    for found in slabs.each_chunk(measured, a, b):
        total.absorb(*found)
    return total


class _Chunk:
    """Like values of both sides, and what is found in them."""

    def __init__(self, p: Array, q: Array, axis: int, tensors: tuple[Tensor, Tensor]) -> None:
        self.p, self.q, self._difference = p, q, q - p
        self.error = abs(self._difference)
        self._storages = [tensor.storage for tensor in tensors]
        self._is_quantised = any(map(is_quantised, tensors))
        self._around_channels = prod(p.shape[:axis]), p.shape[axis], -1
        self._found = Measurement.empty(p.shape[axis])

    def count_vanished(self) -> None:
        p, q, (ours, theirs) = self.p, self.q, self._storages
        self._found.vanished = max(_count(vanished(p, q, theirs)), _count(vanished(q, p, ours)))
        self._found.nonzero = _count((p != 0) | (q != 0))

    def count_beyond(self, allowed: Array) -> None:
        """Sorts the values that rounding does not explain, and takes those out of the sums that would swamp them."""
        p, q, error, found, (ours, theirs) = self.p, self.q, self.error, self._found, self._storages
        odd = ~(error <= allowed) | (error == np.inf)
        unequal = odd & (p != q) & ~(np.isnan(p) & np.isnan(q))
        cut = unequal & (saturated(p, q, theirs) | saturated(q, p, ours))
        beyond = unequal & ~cut
        if self._is_quantised:
            if bits := [BITS[storage] for storage in self._storages if storage in INTEGERS]:
                clipped = beyond & _at_last_code(p, q, allowed, min(bits))
                beyond, found.clipped = beyond & ~clipped, _count(clipped)
            found.far, found.astray = (_count(beyond & ~(error < times * allowed)) for times in (FAR, ASTRAY))
        clamped = beyond & (_at_end(q, p) | _at_end(p, q))
        found.beyond_by_channel = beyond.reshape(self._around_channels).sum(axis=(0, 2), dtype=np.int32)
        found.saturated, found.clamped = _count(cut), _count(clamped)
        found.flipped = _count(beyond & (abs(p + q) <= allowed))
        if (marked := np.flatnonzero(cut | clamped)).size:
            found.example = float(p.flat[marked[0]]), float(q.flat[marked[0]])
        if (unusable := odd & ~(beyond & np.isfinite(error))).any():
            arrays = p, q, error, self._difference
            self.p, self.q, self.error, self._difference = (np.where(unusable, 0, values) for values in arrays)

    def summed(self) -> Measurement:
        found, (e, u, v) = self._found, (x.reshape(self._around_channels) for x in (self.error, self.p, self.q))
        found.squared_errors, found.aa, found.ab = _dots(e, e), _dots(u, u), _dots(u, v)
        found.size, found.largest, found.bb = e.size, float(e.max(initial=0)), float(_dots(v, v).sum())
        found.shift = float(np.einsum("i->", self._difference.reshape(-1))) if self._is_quantised else 0
        return found


def _dots(x: Array, y: Array) -> Array:
    """By the middle one of three axes. `vecdot` is the quicker, but only on long rows."""
    return np.asarray(np.vecdot(x, y).sum(axis=0) if x.shape[2] >= _LONG_ROW else np.einsum("icj,icj->c", x, y))


def _at_last_code(p: Array, q: Array, step: Array, bits: int) -> Array:
    """Quantisers that minimise the squared error give up the outliers, by up to half their size."""
    small, large = np.minimum(abs(p), abs(q)), np.maximum(abs(p), abs(q))
    return np.asarray(((p < 0) == (q < 0)) & (2 * small >= large) & (small >= 0.4 * 2**bits * step))


def _at_end(cut: Array, whole: Array) -> Array:
    """Where `cut` has its largest or least value, and `whole` lies further out."""
    marks: Array = (cut == cut.max()) | (cut == cut.min())
    at = np.flatnonzero(marks)
    ends, others = cut.take(at), whole.take(at)
    marks.put(at, (abs(others) > abs(ends)) & (ends != 0) & ((ends < 0) == (others < 0)))
    return marks


def _count(marks: Array) -> int:
    return int(np.count_nonzero(marks))


def _same_bytes(a: Array, b: Array) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.size <= SMALL or a.dtype.kind not in "fiub":
        return a.tolist() == b.tolist() if a.dtype.kind == "O" else a.tobytes() == b.tobytes()
    order = memory_order(a)
    ours, theirs = (in_rows(values.transpose(order)).view(f"u{a.itemsize}") for values in (a, b))
    return np.array_equal(ours, theirs)
