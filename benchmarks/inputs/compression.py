"""What quantisers do to a weight, whose first axis is that of its output channels."""

from typing import Any, NamedTuple

import numpy as np

Array = Any

# The sixteen values of NormalFloat4, from the QLoRA paper (Dettmers et al., 2023), to four digits.
NF4 = np.array([-1e4, -6962, -5251, -3949, -2844, -1848, -911, 0, 796, 1609, 2461, 3379, 4407, 5626, 7230, 1e4]) / 1e4


class Coded(NamedTuple):
    codes: Array  # in the weight's shape
    factors: Array  # a row of scales for each channel, or a table for each group of channels


def normalised(weight: Array, block: int = 0) -> Coded:
    """Values up to one, and the largest of each block. Without a block, each channel is one."""
    blocks = weight.reshape(len(weight), -1, block or weight[0].size)
    largest = abs(blocks).max(axis=2)
    return Coded((blocks / largest[..., None]).reshape(weight.shape), largest)


def linear(weight: Array, bits: int, block: int = 0) -> Coded:
    (unit, largest), last = normalised(weight, block), 2 ** (bits - 1) - 1
    return Coded(np.rint(unit * last).astype(np.int8), largest / last)


def nf4(weight: Array, block: int) -> Coded:
    unit, largest = normalised(weight, block)
    return Coded(np.searchsorted((NF4[1:] + NF4[:-1]) / 2, unit).astype(np.uint8), largest)


def palette(weight: Array, bits: int, channels: int = 0) -> Coded:
    """Evenly spaced entries, for each group of so many channels or for the whole weight."""
    groups = weight.reshape(len(weight) // channels if channels else 1, -1)
    low, step = groups.min(axis=1, keepdims=True), np.ptp(groups, axis=1, keepdims=True) / (2**bits - 1)
    codes = np.rint((groups - low) / step).astype(np.uint8)
    return Coded(codes.reshape(weight.shape), low + step * np.arange(2**bits, dtype=np.float32))


def kept(weight: Array) -> Array:
    """Where the larger half of the values is."""
    return abs(weight) > np.median(abs(weight))


def nibbles(codes: Array, high_first: bool = False) -> Array:
    low, high = (codes.reshape(-1, 2)[:, at].view(np.uint8) & 15 for at in ((1, 0) if high_first else (0, 1)))
    return low | high << 4
