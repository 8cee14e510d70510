"""Stored tables of rotary angles and of masks, read whole. A call shows only a few of their rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from mdiff.diffing.decoders.attention import Attention
from mdiff.diffing.decoders.rotary import SHORTEST_TABLE, Rotation
from mdiff.diffing.decoders.wiring import Wiring
from mdiff.graph import Array
from mdiff.graph.dtypes import FLOATS


def irregular_rows(wiring: Wiring, sites: Sequence[Rotation]) -> Iterator[int]:
    """For each stored table, the first row that does not go on as those before it. All of its rows are read."""
    names = {factor.name for site in sites for factor in (site.cos, site.sin)}
    for name in names.union(*(op.inputs[:1] for op in wiring.upstream(names))):
        table = wiring.graph.constants.get(name)
        if table is None or table.dtype not in FLOATS or table.absent or len(table.shape) < 2:
            continue
        rows = table.array().reshape(-1, table.shape[-1]).astype(np.float32, copy=False)
        if len(rows) >= SHORTEST_TABLE:
            # A wave of any amplitude and phase obeys x[p + 1] + x[p - 1] = 2 cos(step) x[p].
            middle, sides = rows[1:-1], rows[2:] + rows[:-2]
            start, around = middle[: SHORTEST_TABLE - 2], sides[: SHORTEST_TABLE - 2]
            ratio = (start * around).sum(0) / np.maximum((start * start).sum(0), 1e-30)
            error = abs(sides - ratio * middle).max(axis=1)
            allowed = 8 * FLOATS.get(table.storage, FLOATS["bfloat16"])[0] + 1e-6 * np.arange(8, len(error) + 8)
            yield from (int(row) + 2 for row in np.flatnonzero(~(error <= allowed))[:1])


def masks_are_banded(wiring: Wiring, sites: Sequence[Attention]) -> bool:
    """Whether each stored mask is a band along its diagonal, so that any of its rows tells of all others."""
    names = {name for site in sites for name in site.masks}
    tables = map(wiring.graph.constants.get, names.union(*(op.inputs for op in wiring.upstream(names))))
    matrices = (table for table in tables if table and not table.absent and min((1, 1, *table.shape)[-2:]) > 1)
    return all(_is_band(table.array().reshape(-1, *table.shape[-2:])) for table in matrices)


def _is_band(matrices: Array) -> bool:
    first = matrices[0]
    diagonals = np.concatenate([first[::-1, 0], first[0, 1:]])
    edges = np.count_nonzero(diagonals[1:] != diagonals[:-1])
    return bool(edges <= 2 and np.array_equal(first[1:, 1:], first[:-1, :-1]) and (matrices[1:] == first).all())
