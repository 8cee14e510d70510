"""Matrix products, attention and normalisation."""

import numpy as np

from mdiff.readers.coreml.call import Call, Translation


def _swap_last_axes(c: Call, key: str) -> str:
    rank = c.rank(key)
    return c.swap_last_axes(c[key], rank) if rank > 1 else c[key]


def _linear(c: Call) -> str:
    return c.add(c.op("MatMul", c["x"], c.transpose(c.like("weight"), 1, 0)), c.like("bias"))


def _matmul(c: Call) -> str:
    operands = [_swap_last_axes(c, key) if c.get(f"transpose_{key}") else c[key] for key in "xy"]
    if (dtype := c.results[0].dtype) and c.value("x").dtype != c.value("y").dtype:
        operands = [c.cast(operand, dtype) for operand in operands]
    return c.op("MatMul", *operands)


def _attention(c: Call) -> str:
    """ONNX's Attention takes four axes, so any other number of leading axes is brought to two."""
    keys = [key for key in ("query", "key", "value", "attn_mask") if key in c]
    rank = 4 if c.value("query").shape is None else c.rank("query")
    if rank == 4:
        return c.op("Attention", *(c[key] for key in keys))
    if rank == 3:
        return c.squeeze(c.op("Attention", *(c.unsqueeze(c[key], 0) for key in keys)), 0)
    scores = c.op("MatMul", c["query"], _swap_last_axes(c, "key"))
    scores = c.op("Mul", scores, c.number(c.size(-1, "query") ** -0.5, "query"))
    if "attn_mask" in c and c.value("attn_mask").dtype == "bool":
        scores = c.op("Where", c["attn_mask"], scores, c.number(-np.inf, "query"))
    elif "attn_mask" in c:
        scores = c.op("Add", scores, c["attn_mask"])
    return c.op("MatMul", c.op("Softmax", scores), c["value"])


def _filled(c: Call, key: str, value: float, first_axis: int, end_axis: int) -> str:
    """A scale or shift that ONNX requires and MIL may leave out."""
    if key in c:
        return c.like(key)
    return c.op("Expand", c.number(value), c.op("Shape", c["x"], start=first_axis, end=end_axis))


def _channel_norm(kind: str, *statistics: str) -> Translation:
    def translate(c: Call) -> str:
        x, affine = c["x"], (_filled(c, "gamma", 1, 1, 2), _filled(c, "beta", 0, 1, 2))
        return c.op(kind, x, *affine, *map(c.like, statistics), epsilon=c.get("epsilon"))

    return translate


def _layer_norm(c: Call) -> str:
    x, axes = c["x"], c.get("axes") or range(c.rank())
    axes = sorted(axis if axis < 0 else axis - c.rank() for axis in axes)
    order = None
    if axes != list(range(-len(axes), 0)):  # ONNX normalises trailing axes only
        order = sorted(range(c.rank()), key=lambda axis: axis - c.rank() in axes)
        x = c.permute(x, order)
    gamma = c.like("gamma") or c.op("Expand", c.number(1), c.op("Shape", x, start=-len(axes)))
    beta = [c.like("beta")] if "beta" in c else []
    y = c.op("LayerNormalization", x, gamma, *beta, axis=-len(axes), epsilon=c.get("epsilon"))
    return c.unpermute(y, order) if order else y


def _l2_norm(c: Call) -> str:
    squares = c.op("ReduceSumSquare", c["x"], c.builder.ints([-3, -2, -1]))
    return c.op("Div", c["x"], c.op("Sqrt", c.op("Add", squares, c.like("epsilon"))))


def _local_response_norm(c: Call) -> str:
    """An even window reaches further down the channels than up, and ONNX's the other way. ONNX Runtime needs rank 4."""
    x, size = c["x"], c.need("size")
    if size % 2 and (c.value().shape is None or c.rank() == 4):
        return c.op("LRN", x, size=size, alpha=c.get("alpha"), beta=c.get("beta"), bias=c.get("k"))
    squares = c.unsqueeze(c.reshape(c.square(x), [0, 0, -1]), 1)
    window = {"kernel_shape": (size, 1), "pads": (size // 2, 0, (size - 1) // 2, 0), "count_include_pad": 1}
    mean = c.op("Reshape", c.op("AveragePool", squares, **window), c.op("Shape", x))
    return c.op("Div", x, c.op("Pow", c.op("Add", c.op("Mul", mean, c.like("alpha")), c.like("k")), c.like("beta")))


TRANSLATIONS: dict[str, Translation] = {
    "batch_norm": _channel_norm("BatchNormalization", "mean", "variance"),
    "einsum": lambda c: c.op("Einsum", *c.many("values"), equation=c.need("equation")),
    "instance_norm": _channel_norm("InstanceNormalization"),
    "l2_norm": _l2_norm,
    "layer_norm": _layer_norm,
    "linear": _linear,
    "local_response_norm": _local_response_norm,
    "matmul": _matmul,
    "scaled_dot_product_attention": _attention,
    "softmax": lambda c: c.op("Softmax", c["x"], axis=c.get("axis")),
}
