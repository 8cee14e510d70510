"""Parts of real networks that take several ops: gates, cells, routing, boxes and positions."""

import numpy as np

from tests.generated.blocks.table import block
from tests.generated.graphs import FLOAT, HALF, INT64, SHAPE, UINT8


def silu(g, x):
    return g.Mul(x, g.Sigmoid(x))


@block("apart", "merged", "divided", gated=("first", "second"))
def gated_mlp(g, x, form, gated):
    gate, up, down = (g.weight(name, 8, 8, fan_in=8) for name in ("gate", "up", "down"))
    if form == "merged":
        halves = g.Split(g.MatMul(x, np.hstack([gate, up])), axis=3, num_outputs=2, results=2)
    else:
        halves = g.MatMul(x, gate), g.MatMul(x, up)
    first, second = halves if gated == "first" else halves[::-1]
    first = g.Div(first, g.Add(g.Exp(g.Neg(first)), 1.0)) if form == "divided" else silu(g, first)
    return g.MatMul(g.Mul(first, second), down)


@block("divide", "power", "norm", offset=(1.0, 0.0), epsilon=("inside", "outside"))
def rms_norm(g, x, form, offset, epsilon):
    mean = g.Div(g.ReduceSumSquare(x, [3]), 8.0) if form == "norm" else g.ReduceMean(g.Mul(x, x), [3])
    if epsilon == "outside":
        x = g.Div(x, g.Add(g.Sqrt(mean), 1e-3))
    else:
        x = g.Mul(x, g.Pow(g.Add(mean, 1e-3), -0.5)) if form == "power" else g.Div(x, g.Sqrt(g.Add(mean, 1e-3)))
    return g.Mul(x, g.weight("gamma", 8) / 4 + offset)


@block("instance norm", "parts", groups=(2, 4, 1))
def group_norm(g, x, form, groups):
    x = g.Reshape(x, [2, groups, -1])
    if form == "instance norm":
        x = g.InstanceNormalization(x, np.ones(groups), np.zeros(groups))
    else:
        x = g.Sub(x, g.ReduceMean(x, [2]))
        x = g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), [2]), 1e-5)))
    return g.Add(g.Mul(g.Reshape(x, SHAPE), g.weight("gamma", 4, 1, 1)), g.weight("beta", 4, 1, 1))


@block("conv", "gemm", "window", pooled=("mean", "max"), gate=("HardSigmoid", "Sigmoid"))
def squeeze_excite(g, x, form, pooled, gate):
    w, b = g.weight("w", 4, 4, fan_in=4), g.weight("b", 4)
    if pooled == "max":
        summary = g.GlobalMaxPool(x)
    else:
        summary = g.AveragePool(x, kernel_shape=[8, 8]) if form == "window" else g.GlobalAveragePool(x)
    if form == "gemm":
        scores = g.Unsqueeze(g.Gemm(g.Flatten(summary), w, b, transB=1), [2, 3])
    else:
        scores = g.Conv(summary, w[..., None, None], b)
    return g.Mul(x, getattr(g, gate)(scores))


@block("op", "written out", reset=("after", "before"), kept=("update", "rest"))
def gru_cell(g, x, form, reset, kept):
    w, r = g.weight("w", 24, 8, fan_in=8), g.weight("r", 24, 8, fan_in=8)
    rows = g.Reshape(g.Tanh(x), [64, 8])
    state = g.Mul(rows, 0.5)
    if form == "op" and kept == "update":
        steps, start = g.Unsqueeze(rows, [0]), g.Unsqueeze(state, [0])
        y = g.GRU(steps, w[None], r[None], None, None, start, hidden_size=8, linear_before_reset=int(reset == "after"))
        return g.Reshape(y, SHAPE)
    (wz, wr, wh), (rz, rr, rh) = np.split(w.T, 3, 1), np.split(r.T, 3, 1)
    update, gate = (g.Sigmoid(g.Add(g.MatMul(rows, p), g.MatMul(state, q))) for p, q in ((wz, rz), (wr, rr)))
    past = g.Mul(gate, g.MatMul(state, rh)) if reset == "after" else g.MatMul(g.Mul(gate, state), rh)
    old, new = (state, g.Tanh(g.Add(g.MatMul(rows, wh), past)))[:: 1 if kept == "update" else -1]
    return g.Reshape(g.Add(g.Mul(update, old), g.Mul(g.Sub(1.0, update), new)), SHAPE)


@block("softmax last", "softmax first", experts=(2, 3), renormalised=(True, False))
def routing(g, x, form, experts, renormalised):
    scores = g.MatMul(g.Tanh(x), g.weight("router", 8, 8, fan_in=4))
    if form == "softmax last" and renormalised:
        best, index = g.TopK(scores, [experts], results=2)
        shares = g.Softmax(best)
    else:
        shares, index = g.TopK(g.Softmax(scores), [experts], results=2)
        shares = g.Div(shares, g.ReduceSum(shares, [3])) if renormalised else shares
    return g.ScatterElements(np.zeros(SHAPE), index, shares, axis=3)


@block("corners", "matmul", gives=None, half=(0.5, 1.0), order=("xy", "yx"))
def box_corners(g, x, form, half, order):
    x = g.Mul(g.Sigmoid(g.slice(x, 0, 4, 3)), 640.0)
    x = x if order == "xy" else g.Gather(x, [1, 0, 3, 2], axis=3)
    if form == "matmul":
        return g.MatMul(x, np.kron([[1, 1], [-half, half]], np.eye(2)))
    centre, reach = g.slice(x, 0, 2, 3), g.Mul(g.slice(x, 2, 4, 3), half)
    return g.Concat(g.Sub(centre, reach), g.Add(centre, reach), axis=3)


@block("where", "product", start=(1, 0), padded=(0, 1))
def positions_from_mask(g, x, form, start, padded):
    mask = g.input("mask", INT64, "mask")
    counted = g.Sub(g.CumSum(mask, 3), start)
    positions = g.Where(g.Equal(mask, 0), padded, counted) if form == "where" or padded else g.Mul(counted, mask)
    return g.Add(x, g.Gather(g.weight("table", 10), positions))


@block("pad", "slices", "gather", mode=("reflect", "edge", "wrap"))
def padded_filter(g, x, form, mode):
    order = np.pad(np.arange(8), 1, mode)
    if form == "pad":
        x = g.Pad(x, [1, 1], None, [3], mode=mode)
    elif form == "gather":
        x = g.Gather(x, order, axis=3)
    else:
        x = g.Concat(g.slice(x, order[0], order[0] + 1, 3), x, g.slice(x, order[-1], order[-1] + 1, 3), axis=3)
    return g.Conv(x, g.weight("w", 4, 1, 1, 3, fan_in=3), group=4)


@block("deviations", "moments of a shift", unbiased=(False, True))
def variance(g, x, form, unbiased):
    x = g.Tanh(x)
    if form == "deviations":
        squares = g.ReduceSumSquare(g.Sub(x, g.ReduceMean(x, [3])), [3])
    else:
        squares = g.Sub(g.ReduceSum(g.Mul(x, x), [3]), g.Div(g.Pow(g.ReduceSum(x, [3]), 2.0), 8.0))
    return g.Add(x, g.Div(squares, 7.0 if unbiased else 8.0))


@block("scaled", "divided", floor=(1e-10, 1e-5), range_kept=(8.0, 4.0, None))
def log_spectrum(g, x, form, floor, range_kept):
    logs = g.Log(g.Max(g.Mul(x, x), floor))
    logs = g.Mul(logs, 1 / np.log(10)) if form == "scaled" else g.Div(logs, np.log(10))
    logs = g.Max(logs, g.Sub(g.ReduceMax(logs), range_kept)) if range_kept else logs
    return g.Div(g.Add(logs, 4.0), 4.0) if form == "divided" else g.Add(g.Mul(logs, 0.25), 1.0)


@block("op", "tanh of softplus", kind=("mish", "silu"))
def mish(g, x, form, kind):
    if kind == "silu":
        return silu(g, x)
    return g.Mish(x) if form == "op" else g.Mul(x, g.Tanh(g.Softplus(x)))


@block("reshapes", "gather", "slices", groups=(2, 1), shift=(3, -3))
def shuffle_and_roll(g, x, form, groups, shift):
    if form == "reshapes":
        x = g.Reshape(g.Transpose(g.Reshape(x, [2, groups, -1, 8, 8]), perm=[0, 2, 1, 3, 4]), SHAPE)
    else:
        x = g.Gather(x, np.arange(4).reshape(groups, -1).T.ravel(), axis=1)
    if form == "gather":
        return g.Gather(x, np.roll(range(8), shift), axis=2)
    return g.Concat(g.slice(x, -shift, 8, 2), g.slice(x, 0, -shift, 2), axis=2)


@block("resize", "matmul", corners=("half_pixel", "align_corners"))
def bilinear(g, x, form, corners):
    x = g.slice(x, 0, 4, 3)
    if form == "resize":
        return g.Resize(x, None, None, SHAPE, mode="linear", coordinate_transformation_mode=corners)
    places = np.linspace(0, 3, 8) if corners == "align_corners" else np.clip(np.arange(8) / 2 - 0.25, 0, 3)
    return g.MatMul(x, np.maximum(1 - abs(places - np.arange(4)[:, None]), 0))


@block("float", lossy=("nibbles", "blocks"), first=("low", "high"), zero=(8, 7))
def packed_weight(g, x, form, first, zero):
    w = g.weight("w", 8, 64, fan_in=8)
    if form != "float":
        scale = np.abs(w).reshape(2, 4, 64).max(1) / 7
        codes = (np.rint(w / scale.repeat(4, 0)) + 8).astype(np.uint8)
        if form == "nibbles" or first == "high":
            packed = codes[:, ::2] | codes[:, 1::2] << 4
            halves = g.BitwiseAnd(packed, np.uint8(15)), g.BitShift(packed, np.uint8(4), direction="RIGHT")
            halves = (g.Unsqueeze(half, [2]) for half in halves[:: 1 if first == "low" else -1])
            codes = g.cast(g.Reshape(g.Concat(*halves, axis=2), [8, 64]), UINT8)
        w = g.DequantizeLinear(codes, scale, np.full((2, 64), zero, np.uint8), axis=0, block_size=4)
    return g.MatMul(g.Relu(g.MatMul(x, w)), g.weight("down", 64, 8, fan_in=32))


@block("float", lossy=("half",), cap=(30.0, 50.0, None), temperature=(0.7, 1.0))
def capped_logits(g, x, form, cap, temperature):
    x = g.Mul(g.Tanh(x), 40.0)
    x = g.Mul(g.Tanh(g.Div(x, cap)), cap) if cap else x
    return g.Div(g.cast(x, HALF, FLOAT) if form == "half" else x, temperature)
