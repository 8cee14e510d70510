"""Fused ops, written out as their parts. Each asks for all that it needs before it emits anything."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod

import numpy as np

from mdiff.diffing.normalise.emitter import Emitter, Traced
from mdiff.diffing.normalise.steps import Operand
from mdiff.graph import Shape, Unknown
from mdiff.graph.dtypes import CODES
from mdiff.numerics.lazy import constant
from mdiff.ops.call import Half, known
from mdiff.ops.infer import infer

Form = Callable[[Emitter, Traced], Sequence[Operand]]


def ints(values: Sequence[int] | int) -> Operand:
    return constant(values, "int64")


def scalar(value: float) -> Operand:
    """A setting as an operand, in the precision that the file gave it."""
    return constant(value, "float16" if isinstance(value, Half) else "float32")


def _gemm(e: Emitter, call: Traced) -> list[Operand]:
    a, b = (
        e.op("Transpose", call[i], perm=(1, 0)) if call.attrs[key] else call[i]
        for i, key in enumerate(("transA", "transB"))
    )
    product = _scaled(e, e.op("MatMul", a, b), call.attrs["alpha"])
    return [e.op("Add", product, _scaled(e, call[2], call.attrs["beta"])) if call.get(2) else product]


def _scaled(e: Emitter, operand: Operand, factor: float) -> Operand:
    return operand if factor == 1 else e.op("Mul", operand, scalar(factor))


def _shape(_: Emitter, call: Traced) -> list[Operand]:
    return [ints(call.shape_of(0)[call.attrs["start"] : call.attrs.get("end")])]


def _global_pool(kind: str) -> Form:
    return lambda e, call: [e.op(kind, call[0], ints(range(2, len(call.shape_of(0)))))]


def _sum_of_squares(e: Emitter, call: Traced) -> list[Operand]:
    total = e.op("ReduceSum", e.op("Mul", call[0], call[0]), call.get(1), **call.attrs)
    return [e.op("Sqrt", total) if call.kind == "ReduceL2" else total]


def _group_norm(e: Emitter, call: Traced) -> list[Operand]:
    shape, groups = call.shape_of(0), call.attrs["num_groups"]
    if len(shape) < 2 or groups < 1:
        raise Unknown
    grouped = e.reshape(call[0], (shape[0], groups, prod(shape[1:]) // groups))
    normal = e.reshape(e.op("LayerNormalization", grouped, epsilon=call.attrs["epsilon"]), shape)
    scale, bias = (e.reshape(call[i], (shape[1], *[1] * len(shape[2:]))) for i in (1, 2))
    return [e.op("Add", e.op("Mul", normal, scale), bias)]


def _hard_sigmoid(e: Emitter, call: Traced) -> list[Operand]:
    if "HardSigmoid" in e.other_kinds:
        raise Unknown
    line = e.op("Add", e.op("Mul", call[0], scalar(call.attrs["alpha"])), scalar(call.attrs["beta"]))
    return [e.op("Clip", line, scalar(0), scalar(1))]


def _split_heads(e: Emitter, operand: Operand, heads: int) -> Operand:
    if len(operand.shape) == 4:
        return operand
    if len(operand.shape) != 3 or heads < 1:
        raise Unknown
    batch, length, width = operand.shape
    return e.op("Transpose", e.reshape(operand, (batch, length, heads, width // heads)), perm=(0, 2, 1, 3))


def _join_heads(e: Emitter, operand: Operand, like: Shape) -> Operand:
    if len(like) == 4:
        return operand
    batch, heads, length, width = operand.shape
    return e.reshape(e.op("Transpose", operand, perm=(0, 2, 1, 3)), (batch, length, heads * width))


def _repeat_heads(e: Emitter, operand: Operand, heads: int) -> Operand:
    batch, have, *rest = operand.shape
    if have == heads:
        return operand
    if not have or heads % have:
        raise Unknown
    wide = e.op("Expand", e.reshape(operand, (batch, have, 1, *rest)), ints((batch, have, heads // have, *rest)))
    return e.reshape(wide, (batch, heads, *rest))


def _attention(e: Emitter, call: Traced) -> list[Operand]:
    attrs, mask, like = call.attrs, call.get(3), call.shape_of(0)
    shapes = [call.shape_of(i) for i in range(len(call.operands)) if call.get(i)]
    settings = attrs.keys() - {"is_causal", "q_num_heads", "kv_num_heads", "scale", "softcap", "qk_matmul_output_mode"}
    if call.count > 3 or len(shapes) > 6 or call.get(6) or settings - {"softmax_precision"}:
        raise Unknown
    q, k, v = (_split_heads(e, call[i], attrs.get(f"{side}_num_heads", 1)) for i, side in enumerate(("q", "kv", "kv")))
    if call.get(4):
        k, v = e.op("Concat", call[4], k, axis=2), e.op("Concat", call[5], v, axis=2)
    _, heads, length, width = q.shape
    if not width:
        raise Unknown
    scores = e.op("MatMul", q, e.op("Transpose", _repeat_heads(e, k, heads), perm=(0, 1, 3, 2)))
    scores = _scaled(e, scores, attrs.get("scale", width**-0.5))
    if cap := attrs["softcap"]:
        scores = e.op("Mul", e.op("Tanh", e.op("Div", scores, scalar(cap))), scalar(cap))
    if attrs["is_causal"]:
        past = call[4].shape[2] if call.get(4) else 0
        blocked = e.op("Expand", scalar(-np.inf), ints((length, k.shape[2])))
        scores = e.op("Add", scores, e.op("Trilu", blocked, ints(past + 1)))
    if mask:
        scores = e.op("Add", scores, e.op("Where", mask, scalar(0), scalar(-np.inf)) if mask.dtype == "bool" else mask)
    mixed = e.op("MatMul", e.op("Softmax", scores), _repeat_heads(e, v, heads))
    return [_join_heads(e, mixed, like), k, v][: call.count]


def _rotary(e: Emitter, call: Traced) -> list[Operand]:
    like, _, _ = (call.shape_of(i) for i in range(3))
    if call.attrs["interleaved"] or (call.get(3) and not call.shape_of(3)):
        raise Unknown
    x = _split_heads(e, call[0], call.attrs.get("num_heads", 1))
    width = call.attrs["rotary_embedding_dim"] or x.shape[3]
    tables = (e.op("Gather", call[i], call[3]) if call.get(3) else call[i] for i in (1, 2))
    cos, sin = (e.op("Unsqueeze", e.op("Concat", table, table, axis=-1), ints([1])) for table in tables)

    def part(operand: Operand, start: int, end: int) -> Operand:
        return e.op("Slice", operand, ints([start]), ints([end]), ints([3]))

    head = part(x, 0, width)
    turned = e.op("Concat", e.op("Neg", part(head, width // 2, width)), part(head, 0, width // 2), axis=3)
    rotated = e.op("Add", e.op("Mul", head, cos), e.op("Mul", turned, sin))
    whole = e.op("Concat", rotated, part(x, width, x.shape[3]), axis=3) if width < x.shape[3] else rotated
    return [_join_heads(e, whole, like)]


def _einsum(e: Emitter, call: Traced) -> list[Operand]:
    """A product of two operands, which is what converters turn into transposes and a MatMul."""
    terms, _, result = call.attrs["equation"].replace(" ", "").partition("->")
    left, _, right = terms.partition(",")
    if not infer(call) or [len(left), len(right)] != [len(call.shape_of(i)) for i in range(len(call.operands))]:
        raise Unknown
    size = dict(zip(left, call.shape_of(0), strict=True)) | dict(zip(right, call.shape_of(1), strict=True))
    batch, rows, columns = (
        [c for c in result if (c in left, c in right) == where]
        for where in ((True, True), (True, False), (False, True))
    )
    inner = [c for c in left if c not in result]
    if sorted(batch + rows + inner) != sorted(left) or sorted(batch + inner + columns) != sorted(right):
        raise Unknown
    if tuple(map(size.get, left)) != call[0].shape or len(known(call.shapes[0])) != len(result):
        raise Unknown

    def matrix(operand: Operand, term: str, *groups: list[str]) -> Operand:
        moved = e.op("Transpose", operand, perm=tuple(term.index(c) for c in batch + groups[0] + groups[1]))
        return e.reshape(moved, (*(size[c] for c in batch), *(prod(size[c] for c in group) for group in groups)))

    order = batch + rows + columns
    product = e.op("MatMul", matrix(call[0], left, rows, inner), matrix(call[1], right, inner, columns))
    return [e.op("Transpose", e.reshape(product, tuple(size[c] for c in order)), perm=tuple(map(order.index, result)))]


def _cast_like(e: Emitter, call: Traced) -> list[Operand]:
    if not call[1].dtype:
        raise Unknown
    return [e.op("Cast", call[0], to=CODES[call[1].dtype])]


def _sum(e: Emitter, call: Traced) -> list[Operand]:
    terms = [call[i] for i in range(len(call.operands))]
    return [reduce(lambda a, b: e.op("Add", a, b), terms) if terms[1:] else e.op("Identity", terms[0])]


DECOMPOSITIONS: dict[str, Form] = {
    "Attention": _attention,
    "CastLike": _cast_like,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "GlobalAveragePool": _global_pool("ReduceMean"),
    "GlobalMaxPool": _global_pool("ReduceMax"),
    "GroupNormalization": _group_norm,
    "HardSigmoid": _hard_sigmoid,
    "ReduceL2": _sum_of_squares,
    "ReduceSumSquare": _sum_of_squares,
    "RotaryEmbedding": _rotary,
    "Shape": _shape,
    "Size": lambda _, call: [ints(prod(call.shape_of(0)))],
    "Sum": _sum,
}
