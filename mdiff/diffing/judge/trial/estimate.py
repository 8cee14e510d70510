"""Reading the relation between two results off one sample."""

from collections.abc import Iterator, Sequence
from math import inf, prod
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array
from mdiff.numerics.agreement import comparable, norm
from mdiff.numerics.error_model import RUINED, SUMMED_NOISE
from mdiff.ops.layout import IDENTITY, Layout, arrange, transposition

LEAST_RATIO = 1e-2  # how far from one a factor must be to count as one that a converter has moved


class Estimate(NamedTuple):
    layout: Layout
    ratio: float
    error: float  # relative, under that layout and ratio
    error_bound: float  # of the ratio


def estimate(x: Array, y: Array, orders: Sequence[Layout]) -> Estimate | None:
    """The first of these orders that takes x to y, or else one that the values show. None if nothing comes near."""
    best = min(_fits(x, y, orders), key=_cost)
    if best.error > SUMMED_NOISE:
        best = min([best, *_fits(x, y, [_read_off(x.ravel(), y.ravel())])], key=_cost)
    return best if best.error < RUINED else None


def _cost(found: Estimate) -> float:
    return max(found.error, SUMMED_NOISE) * (1 if found.ratio == 1 else 4)


def _fits(x: Array, y: Array, orders: Sequence[Layout]) -> Iterator[Estimate]:
    for order in dict.fromkeys(orders):
        p, q = comparable(arrange(x, order, y.shape), y)
        usable = np.isfinite(p) & np.isfinite(q)
        p, q = p[usable].astype(np.float64), q[usable].astype(np.float64)
        size = norm(q) or norm(p) or 1
        yield Estimate(order, 1, norm(p - q) / size, 0)
        is_varied = x.dtype.kind == y.dtype.kind == "f" and np.unique(p[:64]).size > 2
        ratio = float(f"{p @ q / (p @ p):.6g}") if is_varied else 1  # so that a flipped sign is exactly -1
        is_factor = 0 < abs(ratio) < inf and abs(ratio - 1) > LEAST_RATIO
        if is_factor and (error := norm(p * ratio - q) / size) < RUINED / 10:
            yield Estimate(order, ratio, error, error + SUMMED_NOISE)


def _read_off(x: Array, y: Array) -> Layout:
    """The transposition that takes x to y, from where a few of y's values lie in x."""
    x, y = x.astype(np.float64), y.astype(np.float64)
    axes: list[tuple[int, int]] = []  # as (stride in x, size), the innermost of y first
    done = 1
    while done < y.size and len(axes) < 8:
        stride, room = int(abs(x - y[done]).argmin()), y.size // done
        sizes = np.flatnonzero(room % np.arange(1, min(room, x.size // max(stride, 1) + 1)) == 0)[1:] + 1
        ends = (
            n
            for n in sizes.tolist()
            if n * stride >= x.size or not np.isclose(x[n * stride], y[n * done], SUMMED_NOISE)
        )
        axes.append((stride, next(ends, room)))
        done *= axes[-1][1]
    ordered = sorted(axes, reverse=True)
    dims = tuple(size for _, size in ordered)
    fits = done == y.size and all(stride == prod(dims[i + 1 :]) for i, (stride, _) in enumerate(ordered))
    return transposition(dims, tuple(map(ordered.index, axes[::-1]))) if fits else IDENTITY
