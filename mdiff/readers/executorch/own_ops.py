"""The kernels that are ExecuTorch's own, as operators like those of the ATen table."""

from functools import partial

import numpy as np

from mdiff.graph import Inline, Tensor, Untranslatable
from mdiff.graph.compression import Codes
from mdiff.readers import aten
from mdiff.readers.aten import Operator
from mdiff.readers.aten.call import Call
from mdiff.readers.aten.operators import parse

_SAME_AS = {
    "dim_order_ops::_clone_dim_order": ("aten.clone.default", "self non_blocking dim_order"),
    "dim_order_ops::_to_dim_order_copy": ("aten._to_copy.default", "self non_blocking dim_order"),
    "dim_order_ops::_empty_dim_order": ("aten.empty.memory_format", "size dim_order"),
    "et_copy::_d2h_copy": ("aten.clone.default", "self"),
    "et_copy::_h2d_copy": ("aten.clone.default", "self"),
    "executorch_prim::et_view": ("aten.view.default", "self size"),
}
_EMBEDDING = "weight, weight_scales, weight_zero_points, ~weight_quant_min, ~weight_quant_max, indices"


def find(name: str, overload: str) -> Operator | None:
    """The operator that a kernel computes, be it one of these or an out variant."""
    if name in _SAME_AS:
        like, parameters = _SAME_AS[name]
        return (operator := aten.find(like)) and operator._replace(parameters=tuple(parameters.split()))
    space, _, stem = name.partition("::")
    if space == "executorch_prim" and name not in _OWN:  # Python's arithmetic on sizes
        return next(filter(None, (aten.find(f"{module}.{stem}") for module in ("_operator", "math", "torch"))), None)
    return _OWN.get(name) or aten.out_variant(name, overload if space == "aten" else overload.lower())


def _copy(c: Call, source: str) -> str:
    shape = c.results[0].shape or ()
    fits = None in shape or shape == c.shape(source)
    return c.to(source) if fits else c.expand(c.to(source), [*map(c.static, shape)])


def _embedding(bits: int, c: Call, weight: str, scales: str, zeros: str | None, indices: str) -> str:
    """Its table has a scale for each row, or for each group within a row."""
    if (packed := c.builder.tensor(weight)) is None:
        raise Untranslatable
    rows, width = packed.shape[0], packed.shape[1] * 8 // bits
    groups = c.static(c.shape(scales)[1]) if c.rank(scales) > 1 else 1
    attrs = {"axis": 1, "block_size": width // groups} if groups > 1 else {"axis": 0}
    scales, *shifts = (c.to(x, "float32") for x in (scales, zeros) if x)
    codes, offset = weight, []
    if bits < 8:
        codes = c.builder.constant(_unpacked(packed, bits, (rows, width)))
        middle = np.broadcast_to(np.uint8(1 << bits - 1), (rows, groups)[: 1 + (groups > 1)])
        offset = [c.builder.constant(Inline(middle, f"uint{bits}"))]
    table = c.op("DequantizeLinear", codes, c.reshape(scales, [rows, groups][: 1 + (groups > 1)]), *offset, **attrs)
    for shift in shifts:
        origins = c.reshape(c.op("Mul", shift, scales), [rows, -1, 1])
        table = c.reshape(c.op("Sub", c.reshape(table, [rows, groups, -1]), origins), [rows, width])
    return c.op("Gather", c.cast(table, c.dtype), indices)


def _unpacked(packed: Tensor, bits: int, shape: tuple[int, int]) -> Tensor:
    """Four-bit codes start in the high half of a byte, and two-bit ones in the lowest bits."""
    if packed.dtype not in ("uint8", "int8") or len(packed.shape) != 2 or not packed.size:
        raise Untranslatable
    return Codes(f"uint{bits}", shape, packed, high_first=bits == 4)


COPY = parse("aten.copy_.default", "src, ~non_blocking", _copy)  # less its target

_OWN = {
    "aten::copy_": COPY,
    "executorch_prim::round": parse("builtins.round", "a", lambda c, x: c.cast(c.op("Round", x), c.dtype)),
    **{
        f"quantized_decomposed::embedding_{name}": parse(name, _EMBEDDING, partial(_embedding, bits))
        for name, bits in (("byte", 8), ("4bit", 4), ("2bit", 2))
    },
}
