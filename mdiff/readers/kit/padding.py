"""The padding of a sliding window. Its `extent` is how far it reaches along an axis, dilation included."""

from collections.abc import Sequence


def same_padding(size: int, extent: int, stride: int) -> int:
    """How much an axis gets in all, so that the result is its size over the stride, rounded up."""
    return max(extent - 1 - (size - 1) % stride, 0)


def halved(totals: Sequence[int], *, odd_before: bool = False) -> tuple[int, ...]:
    """As the vocabulary's `pads`: half of each total before its axis, and then the halves after."""
    befores = [(total + odd_before) // 2 for total in totals]
    return (*befores, *(total - before for total, before in zip(totals, befores)))


def overhang(padded_size: int, extent: int, stride: int) -> int:
    """How far past the end the last window reaches, where the number of windows is rounded up."""
    return (extent - padded_size) % stride
