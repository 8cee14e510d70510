"""Quantised arithmetic as the real arithmetic that it stands for. The rounding stays on the edge, as an encoding."""

from collections.abc import Callable, Sequence
from itertools import permutations

import numpy as np

from mdiff.diffing.normalise.emitter import Emitter, Traced
from mdiff.diffing.normalise.forms.decompositions import Form, scalar
from mdiff.diffing.normalise.steps import Edge, Operand, RunTimeEncoding, RunTimeScale, Step
from mdiff.graph import Encoding, Tensor, Unknown
from mdiff.graph.blocks import PerBlock
from mdiff.graph.compression import palette
from mdiff.graph.derived import Derived
from mdiff.graph.dtypes import FLOATS, INTEGERS, NOT_REAL
from mdiff.graph.shapes import narrowed
from mdiff.numerics import lazy
from mdiff.ops.layout import scattered

DYNAMIC = Encoding("uint8", 0.0, 0)  # the scale is chosen at run time

_KEEPS_CODES = frozenset(("Concat", "Expand", "Gather", "MaxPool", "ReduceMax", "Resize", "Slice", "Split", "Tile"))


def on_codes(e: Emitter, call: Traced, form: Callable[[Traced], Sequence[Operand]]) -> Sequence[Operand]:
    """An op whose operands may be quantised: it either passes the codes on, or really computes with them."""
    encodings = {operand.coded for operand in call.operands if isinstance(operand, Edge)}
    if encodings <= {None}:
        return form(call)
    if len(encodings) == 1 and (call.kind in _KEEPS_CODES or _pads_with_zero(call)):
        if call.kind == "Pad":
            call.operands = [None if i == 2 else operand for i, operand in enumerate(call.operands)]
        results = form(call)
        for result in results:
            if isinstance(result, Edge):
                result.coded = next(iter(encodings))
        return results
    call.operands = [_codes(e, operand) if isinstance(operand, Edge) else operand for operand in call.operands]
    return form(call)


def _pads_with_zero(call: Traced) -> bool:
    x, fill = call[0], call.get(2)
    if call.kind != "Pad" or not isinstance(x, Edge) or not x.coded:
        return False
    return call.attrs["mode"] != "constant" or (isinstance(fill, Tensor) and lazy.is_all(fill, x.coded.zero_point))


def _codes(e: Emitter, edge: Edge) -> Operand:
    if not (encoding := edge.coded):
        return edge
    return e.op(
        "Add",
        e.op("Div", _marked(e, edge, "Identity", None, None), scalar(encoding.scale)),
        scalar(encoding.zero_point),
    )


def _marked(e: Emitter, edge: Operand, kind: str, encoding: Encoding | None, coded: Encoding | None) -> Operand:
    hop = e.hop(edge, kind, edge.shape, dtype="" if edge.dtype in FLOATS else "float32")
    if isinstance(hop, Edge):
        hop.encoding, hop.coded = encoding, coded
    return hop


def _encoding(call: Traced, dtype: str) -> Encoding:
    if dtype not in {*INTEGERS, *FLOATS} or any(operand and operand.dtype in NOT_REAL for operand in call.operands):
        raise Unknown
    if not np.isfinite(scale := float(call.number(1))):
        raise Unknown
    return Encoding(dtype, scale, int(call.number(2)) if call.get(2) else 0)


def _quantize(e: Emitter, call: Traced) -> Operand:
    x, scale = call[0], call[1]
    if isinstance(x, Tensor) or (
        isinstance(scale, RunTimeScale) and scale.measured and scale.measured.step is not x.step
    ):
        raise Unknown  # nothing says that another tensor's range fits
    encoding = _encoding(call, call.dtypes[0])
    return _marked(e, call[0], "Quantize", encoding, encoding)


def _dequantize(e: Emitter, call: Traced) -> Operand:
    x = call[0]
    if isinstance(x, Tensor):
        return _weights(call, x)
    encoding = _encoding(call, x.coded.dtype if x.coded else x.dtype)
    if isinstance(x.coded, RunTimeEncoding) and call.get(2) and encoding.zero_point != x.coded.zero_point:
        raise Unknown  # as a bias, that could be too small to see
    if x.coded == encoding or (not x.coded and x.step.kind == "Input" and x.step.dtype not in e.raw_inputs):
        return _marked(e, x, "Dequantize", DYNAMIC if isinstance(x.coded, RunTimeEncoding) else encoding, None)
    if not x.coded and encoding[1:] == (1, 0):
        return _marked(e, x, "Dequantize", None, None)
    if x.step.kind == "Embedding" and x.step.dtype not in FLOATS and not x.step.users and (table := x.step.constant(1)):
        _dequantize_table(x.step, _weights(call, table))
        for edge in x.step.edges:
            edge.coded, edge.dtype = encoding, call.dtypes[0]
        return _marked(e, x, "Dequantize", None, None)
    real = _marked(e, _codes(e, x), "Dequantize", None, None)
    return e.op("Mul", e.op("Sub", real, scalar(encoding.zero_point)), call[1])


def _dequantize_table(look_up: Step, table: Tensor) -> None:
    """Codes that are looked up and then dequantised  =>  a look-up in the dequantised table."""
    look_up.connect([look_up.operands[0], table, None])
    look_up.dtype = table.dtype
    if recipe := look_up.results[0].recipe:
        recipe[0].operands, recipe[0].dtypes = (table, recipe[0].operands[1]), (table.dtype,)


def _weights(call: Traced, codes: Tensor) -> Tensor:
    def spread(tensor: Tensor) -> Tensor:
        if tensor.size == 1:
            return lazy.arranged(tensor, ())
        axis = call.axis()
        if not (block := call.attrs["block_size"]):
            return lazy.arranged(tensor, (tensor.size, *[1] * (len(codes.shape) - axis - 1)))
        if block < 0 or tensor.shape != narrowed(codes.shape, axis, slice(0, -(-codes.shape[axis] // block))):
            raise Unknown
        return PerBlock(tensor, codes.shape, axis, block)

    zero = spread(call.constant(2)) if call.get(2) else lazy.constant(0, "int8")
    return lazy.dequantized(codes, spread(call.constant(1)), zero)


def as_weights(folded: Tensor) -> Tensor:
    """A constant that is spelled out from narrow codes is a compressed weight, which they stand for only roughly."""
    return (_scaled_codes(folded) or _looked_up_codes(folded) or folded) if folded.dtype in FLOATS else folded


def _scaled_codes(product: Tensor) -> Tensor | None:
    """(float(codes) - zero) * scale"""
    for centred, scale in permutations(_operands(product, "Mul"), 2):
        cast, zero = _operands(centred, "Sub") or (centred, lazy.constant(0))
        if (codes := _narrow_codes(cast)) and codes.shape == product.shape and 4 * scale.size <= codes.size:
            return lazy.dequantized(codes, scale, zero)
    return None


def _looked_up_codes(gathered: Tensor) -> Tensor | None:
    """table[codes]"""
    table, indices = _operands(gathered, "Gather") or (None, None)
    codes = indices and _narrow_codes(indices)
    if not (table and codes and codes.dtype.startswith("u")) or len(table.shape) != 1 or table.absent:
        return None
    if table.size < 1 << INTEGERS[codes.dtype] and codes.array().max() >= table.size:
        return None
    return palette(codes, lazy.arranged(table, (*[1] * len(codes.shape), table.size, 1)))


def _narrow_codes(cast: Tensor) -> Tensor | None:
    """What it was cast from, if those are varied codes of at most a byte. A mask or a few signs are exact."""
    for codes in _operands(cast, "Cast"):
        if INTEGERS.get(codes.dtype, 32) <= 8 and codes.size and not codes.absent:
            return codes if len(np.unique(codes.take(scattered(range(64), codes.size)))) > 4 else None
    return None


def _operands(tensor: Tensor, kind: str) -> list[Tensor]:
    if isinstance(tensor, lazy.Computed) and tensor.call.kind == kind:
        return list(filter(None, tensor.call.operands))
    return []


def _dynamic(e: Emitter, call: Traced) -> list[Operand]:
    """Each gets a scale and a zero point of its own, so that one which is forgotten or mixed up does not cancel."""
    e.run_time_encodings += 1
    encoding = RunTimeEncoding("uint8", 2.0 ** -(8 + e.run_time_encodings % 40), 80 + e.run_time_encodings % 97)
    scale, zero = RunTimeScale(np.asarray(encoding.scale, np.float32)), lazy.constant(encoding.zero_point, "uint8")
    scale.measured = x if isinstance(x := call[0], Edge) else None
    return [_marked(e, x, "Quantize", DYNAMIC, encoding), scale, zero]


def _unrounded(_: Emitter, call: Traced) -> list[Operand]:
    """A bias that is rounded to a run-time scale keeps its value: that scale is only known at run time, and is fine."""
    if not _follows_run_time_scale(call[0], 6):
        raise Unknown
    return [call[0]]


def _follows_run_time_scale(operand: Operand | None, reach: int) -> bool:
    if isinstance(operand, Derived) and reach:
        sources = operand.call.operands if isinstance(operand, lazy.Computed) else [operand.source]
        return any(_follows_run_time_scale(source, reach - 1) for source in sources)
    return isinstance(operand, RunTimeScale)


def _integer(kind: str, weight_axis: int) -> Form:
    def decompose(e: Emitter, call: Traced) -> list[Operand]:
        """A run-time scale moves from the input to the weight, where the next multiplication will cancel it."""
        codes, scales = call[0], [lazy.constant(1), lazy.constant(1)]
        if isinstance(codes, Edge) and isinstance(codes.coded, RunTimeEncoding) and isinstance(call[1], Tensor):
            scales = [RunTimeScale(np.asarray(codes.coded.scale**power, np.float32)) for power in (1, -1)]
        x = e.op("DequantizeLinear", codes, scales[0], call.get(2), axis=0)
        weight = e.op("DequantizeLinear", call[1], scales[1], call.get(3), axis=weight_axis)
        return [e.op(kind, x, weight, **call.attrs)]

    return decompose


def _linear(kind: str, weight_axis: int) -> Form:
    def decompose(e: Emitter, call: Traced) -> list[Operand]:
        x = e.op("DequantizeLinear", call[0], call[1], call[2])
        weight = e.op("DequantizeLinear", call[3], call[4], call[5], axis=weight_axis)
        bias = [e.op("DequantizeLinear", call[8], e.op("Mul", call[1], call[4]), axis=0)] if call.get(8) else []
        return [e.op("QuantizeLinear", e.op(kind, x, weight, *bias, **call.attrs), call[6], call[7])]

    return decompose


HOPS: dict[str, Callable[[Emitter, Traced], Operand]] = {"QuantizeLinear": _quantize, "DequantizeLinear": _dequantize}
DECOMPOSITIONS: dict[str, Form] = {
    **dict.fromkeys(("Cast", "Floor", "Round"), _unrounded),
    "DynamicQuantizeLinear": _dynamic,
    "ConvInteger": _integer("Conv", 0),
    "MatMulInteger": _integer("MatMul", -1),
    "QLinearConv": _linear("Conv", 0),
    "QLinearMatMul": _linear("MatMul", -1),
}
