"""What a row costs on each side: its parameters, their bytes, and the bytes that it only moves."""

from collections.abc import Sequence
from math import prod

import numpy as np

from mdiff.diffing.result import Frame, Row
from mdiff.graph import Array, Node, Tensor, Value, dtypes

MEASURES = ("parameters", "bytes", "moved")

_MOVES = {"Transpose", "Cast"}
_LONGEST_SHAPE = 8


def measure(rows: Sequence[Row]) -> Array:
    """Indexed by row, side and measure. A constant that several rows share counts for the first."""
    sides = []
    for side in (0, 1):
        counted: set[Tensor] = set()
        sides.append([_cost(row.b if side else row.a, row.frames[side], counted) for row in rows])
    return np.array(sides, float).reshape(2, len(rows), len(MEASURES)).swapaxes(0, 1)


def _cost(nodes: Sequence[Node], frame: Frame, counted: set[Tensor]) -> tuple[int, int, int]:
    parameters = stored = moved = 0
    fixed: set[str] = set()  # constants and what is made of them alone: a runtime moves those once, at load
    for node in nodes:
        for name in node.inputs:
            if (tensor := frame.constants.get(name)) is not None:
                fixed.add(name)
                if tensor not in counted and _is_parameter(tensor):
                    counted.add(tensor)
                    parameters += tensor.size
                    stored += tensor.nbytes
        if fixed.issuperset(filter(None, node.inputs)):
            fixed.update(node.outputs)
        elif node.meaning and all(op.kind in _MOVES for op in node.meaning):
            moved += sum(_bytes(frame.value(name)) for name in node.outputs)
    return parameters, stored, moved


def _is_parameter(tensor: Tensor) -> bool:
    """Axes, target shapes and scalars are settings."""
    return tensor.size > (_LONGEST_SHAPE if tensor.dtype in ("int32", "int64") else 1)


def _bytes(value: Value) -> int:
    dtype = value.encoding.dtype if value.encoding else value.dtype
    if value.shape is None or dtype not in dtypes.BITS:
        return 0
    return dtypes.byte_count(dtype, prod(dim for dim in value.shape if isinstance(dim, int) and dim >= 0))
