"""Where LiteRT's integer kernels go by other ranges than those that the file states for their tensors."""

from collections.abc import Sequence
from math import isclose

import numpy as np

from mdiff.readers.tflite.tensors import Scheme, Slot

Operands = Sequence[Slot | None]

# These pass codes on without rescaling them, so their operands take the range of their result.
_COPYING = """
    AVERAGE_POOL_2D BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP
    EXPAND_DIMS FILL GATHER GATHER_ND MAXIMUM MAX_POOL_2D MINIMUM MIRROR_PAD ONE_HOT PACK PAD PADV2 RESHAPE
    RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2 SELECT SELECT_V2 SLICE SPACE_TO_BATCH_ND
    SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STABLEHLO_GATHER STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_PAD
    STRIDED_SLICE TILE TOPK_V2 TRANSPOSE UNPACK
"""
COPYING = frozenset(_COPYING.split())
# These compute on codes as if they were plain integers, which no real op describes.
ON_RAW_CODES = {"FLOOR_DIV", "FLOOR_MOD", "NEG", "SCATTER_ND"}
ON_RAW_CODES |= {f"STABLEHLO_{op}" for op in ("ADD", "AND", "MULTIPLY", "REDUCE_WINDOW", "SCATTER")}
# The positions of a layer's input and bias. Its weights come second.
LAYERS = {"CONV_2D": (0, 2), "DEPTHWISE_CONV_2D": (0, 2), "FULLY_CONNECTED": (0, 2), "TRANSPOSE_CONV": (2, 3)}


def as_computed(op: str, operands: Operands, results: Sequence[Slot]) -> tuple[Operands, Sequence[Slot]]:
    """An operator's tensors, each with the range that its kernel assumes."""
    first = results[0] if results else None
    if op in LAYERS:
        return _layer(op, operands), results
    if first and op in COPYING and (op, first.dtype) != ("CONCATENATION", "uint8"):
        return [slot and _copied(slot, first) for slot in operands], results
    if first and first.quantization and (op, first.dtype) == ("SOFTMAX", "uint8"):
        return operands, [_symmetric(first), *results[1:]]
    return operands, results


def is_real(op: str, operands: Operands) -> bool:
    """Whether the kernel computes the op on the numbers that its operands' codes stand for."""
    ranges = [slot.quantization for slot in operands if slot and slot.quantization]
    if op == "BATCH_MATMUL" and len(ranges) == 2:  # only the hybrid kernel knows a range for each channel
        return all(len(scheme.scales) == 1 for scheme in ranges)
    return not (ranges and op in ON_RAW_CODES)


def _copied(operand: Slot, result: Slot) -> Slot:
    ours, theirs = operand.quantization, result.quantization
    if operand.dtype != result.dtype or any(scheme and len(scheme.scales) > 1 for scheme in (ours, theirs)):
        return operand
    return operand if ours and theirs and _alike(ours, theirs) else operand._replace(quantization=theirs)


def _alike(a: Scheme, b: Scheme) -> bool:
    return a.zero_points == b.zero_points and isclose(a.scales[0], b.scales[0], rel_tol=1e-6)


def _symmetric(slot: Slot) -> Slot:
    assert slot.quantization
    return slot._replace(quantization=slot.quantization._replace(zero_points=(0,) * len(slot.quantization.scales)))


def _layer(op: str, operands: Operands) -> Operands:
    """Signed weights have no zero point, and a bias is added to the accumulator, whose scale it therefore has."""
    slots, (input_at, bias_at) = dict(enumerate(operands)), LAYERS[op]
    x, weight, bias = slots.get(input_at), slots.get(1), slots.get(bias_at)
    if not (x and weight and weight.quantization):
        return operands
    scales = weight.quantization.scales
    if weight.dtype != "uint8" and (op != "FULLY_CONNECTED" or (x.quantization and len(scales) > 1)):
        slots[1] = _symmetric(weight)
    if x.quantization and bias and bias.dtype in ("int32", "int64"):
        with np.errstate(all="ignore"):
            steps = (np.array(scales) * x.quantization.scales[0]).astype(np.float32)
        slots[bias_at] = bias._replace(quantization=Scheme(tuple(steps.tolist()), (0,) * len(steps), 0))
    return list(slots.values())
