"""Codes that stand for the values of a fixed table."""

import numpy as np

from mdiff.graph import Array, Tensor, dtypes
from mdiff.graph.pointwise import Mapped

# NormalFloat4: quantiles of the normal distribution, from the QLoRA paper (Dettmers et al., 2023).
NF4 = np.array(
    [
        *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635),
        *(-0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725),
        *(0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
    ],
    np.float32,
)


def coded(codes: Tensor, storage: str, table: Array, reach: float) -> Tensor:
    """A value may be off by the share `reach` of the wider gap beside its entry."""
    entries, position = np.unique(table, return_inverse=True)
    gaps = np.diff(entries, prepend=entries[0], append=entries[-1])
    values, bounds = table.astype(np.float32), (np.fmax(gaps[:-1], gaps[1:])[position] * reach).astype(np.float32)
    return Mapped(
        codes,
        lambda part: dtypes.looked_up(values, part),
        dtype="float32",
        storage=storage,
        error_bound=lambda part: dtypes.looked_up(bounds, part.array()),
    )
