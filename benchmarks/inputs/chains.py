"""Layers in a row, with a ReLU after each. Every format's writer makes the same ones."""

from collections.abc import Iterator

import numpy as np

from .compression import Array

CHAINS = {  # the shapes of the weights, with output channels first
    "convolutions": [(256, 256, 3, 3)] * 20,
    "half_as_many": [(256, 256, 3, 3)] * 10,
    "small_layers": [(128, 128)] * 200,
    "layers": [(128, 128)] * 48 + [(1024, 128)] + [(1024, 1024)] * 16 + [(32_768, 1024)],
}


def weights(chain: str) -> Iterator[Array]:
    """As in a trained model, the channels differ in size."""
    random = np.random.default_rng(0)
    for shape in CHAINS[chain]:
        sizes = random.uniform(0.3, 2, (shape[0], *[1] * (len(shape) - 1))) / np.sqrt(np.prod(shape[1:]))
        yield random.standard_normal(shape, np.float32) * sizes.astype(np.float32)


def ends(chain: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shapes of its input and its output."""
    (_, inputs, *window), (outputs, *_) = CHAINS[chain][0], CHAINS[chain][-1]
    image = [8] * len(window)
    return (1, inputs, *image), (1, outputs, *image)
