"""Custom ops that LiteRT itself has a kernel for."""

from functools import cache

import numpy as np

from mdiff.graph import Array, Decoded, Tensor, Untranslatable
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.files import MAX_EXPANDED_ELEMENTS
from mdiff.readers.tflite.call import Call, Translation
from mdiff.readers.tflite.composite import ATTENTION, attention


@cache
def _hadamard_matrix(size: int) -> Tensor:
    """Sylvester's, scaled so that it is orthogonal."""

    def make() -> Array:
        matrix = np.full((1, 1), size**-0.5, np.float32)
        while len(matrix) < size:
            matrix = np.block([[matrix, matrix], [matrix, -matrix]])
        return matrix

    return Decoded("float32", (size, size), make, nbytes=0)


def _hadamard_rotation(c: Call) -> Results:
    """Rotates each run of `hadamard_size` channels. ai-edge-quantizer has rotated the weights beside it to match."""
    size, x = c.take("hadamard_size"), c[0]
    c.ignore("random_binary_vector")  # the kernel does not read it
    if size < 1 or size & size - 1 or size**2 > MAX_EXPANDED_ELEMENTS:
        raise Untranslatable
    if c.rank() not in (2, 3) or c.size(0, -1) % size:
        raise Untranslatable
    matrix = c.builder.constant(_hadamard_matrix(size))
    if c.size(0, -1) == size:
        return c.op("MatMul", x, matrix)
    return c.op("Reshape", c.op("MatMul", c.reshape(x, [-1, size]), matrix), c.op("Shape", x))


TRANSLATIONS: dict[str, Translation] = {
    "aeq.hadamard_rotation": _hadamard_rotation,
    ATTENTION: lambda c: attention(c, c.take("scale", c.size(0, -1) ** -0.5), c.take("logit_cap", None)),
}
