"""Among many unit vectors, those that point the same way or the opposite one."""

from collections.abc import Iterator

import numpy as np

from mdiff.graph import Array

LEAST_COSINE = 0.95  # four-bit rounding stays above it
CLEAR_LEAD = 4  # the best match must be this many times closer than the next
LUCK = 0.01  # the chance allowed that any two of some unrelated samples are taken for each other
MOST_RIVALS = 1024  # that a sample is held against, so that the cost stays linear


def nearest(rows: Array, others: Array) -> Iterator[tuple[int, int]]:
    """For each row that has one, the other that is clearly the closest.

    Close directions cast like shadows on any line, so the rivals are those whose shadows are next in length.
    """
    count, dimensions = others.shape
    by_luck = (LUCK / (len(rows) * count)) ** (2 / (dimensions - 2)) / 2  # short samples do come close, among many
    shadows, other_shadows = (abs(each @ np.sin(np.arange(dimensions) ** 2)) for each in (rows, others))
    order, other_order = shadows.argsort(), other_shadows.argsort()
    places = np.searchsorted(other_shadows[other_order], shadows)
    for block in np.array_split(order, 1 + 4 * len(rows) // MOST_RIVALS):
        first = max(min(places[block[len(block) // 2]] - MOST_RIVALS // 2, count - MOST_RIVALS), 0)
        rivals = other_order[first : first + MOST_RIVALS]
        distances = 1 - abs(rows[block] @ others[rivals].T)
        index, best = np.arange(len(block)), distances.argmin(axis=1)
        least = np.maximum(distances[index, best], 1e-5)
        distances[index, best] = 1
        clear = (least < min(1 - LEAST_COSINE, by_luck)) & (least * CLEAR_LEAD < distances.min(axis=1))
        yield from zip(block[clear].tolist(), rivals[best[clear]].tolist())
