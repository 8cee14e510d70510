"""The architectures of the ONNX inputs, at any size."""

import numpy as np
from onnx import TensorProto

from . import chains
from .onnx_files import Writer

TOKENS = 16
VOCABULARY = 32_000


def _matmul(w: Writer, x: str, rows: int, columns: int, wrong: bool = False) -> str:
    values = w.noise(rows, columns)
    values[-1, -1] += wrong
    return w.product(x, values.T)


def _dense(w: Writer, x: str, rows: int, columns: int, wrong: bool = False) -> str:
    return w.op("Add", _matmul(w, x, rows, columns, wrong), w.constant(w.noise(columns)))


def _norm(w: Writer, x: str, width: int, wrong: bool = False) -> str:
    scale, bias = w.constant(1 + w.noise(width)), w.constant(w.noise(width))
    return w.op("LayerNormalization", x, scale, bias, epsilon=1e-2 if wrong else 1e-6)


def transformer(w: Writer, blocks: int, width: int) -> None:
    """25 nodes a block."""
    x = "x"
    for i in range(blocks):
        w.scope = f"blocks.{i}/attention"
        h = _norm(w, x, width, w.style.faulty and i == blocks // 4)
        query, key, value = _dense(w, h, width, width), _matmul(w, h, width, width), _dense(w, h, width, width)
        scores = w.op("MatMul", query, w.op("Transpose", key, perm=[0, 2, 1]))
        shares = w.op("Softmax", w.op("Div", scores, w.constant(np.float32(width**0.5))))
        x = w.op("Add", x, _dense(w, w.op("MatMul", shares, value), width, width))
        w.scope = f"blocks.{i}/mlp"
        h = _dense(w, _norm(w, x, width), width, 4 * width)
        gate = w.op("Add", w.op("Erf", w.op("Div", h, w.constant(np.float32(2**0.5)))), w.constant(np.float32(1)))
        h = w.op("Mul", w.op("Mul", h, gate), w.constant(np.float32(0.5)))
        x = w.op("Add", x, _dense(w, h, 4 * width, width, w.style.faulty and i == 3 * blocks // 4))
    w.save([1, TOKENS, width], [1, TOKENS, width])


def experts(w: Writer, count: int, width: int) -> None:
    """One tensor with many readers, like branches of 4 nodes, and a Concat of them all."""
    results = []
    for i in range(count):
        w.scope = f"experts.{i}"
        h = w.op("Relu", _dense(w, "x", width, width, w.style.faulty and i == count // 4))
        results.append(_norm(w, h, width, w.style.faulty and i == 3 * count // 4))
    w.op("Concat", *results, axis=2)
    w.save([1, TOKENS, width], [1, TOKENS, count * width])


def ensemble(w: Writer, count: int, width: int) -> None:
    """Branches of 4 nodes that only their weights tell apart, since a Max of them all has no order."""
    results = []
    for i in range(count):
        w.scope = f"members.{i}"
        h = w.op("Relu", _matmul(w, "x", width, width, w.style.faulty and i == count // 4))
        results.append(w.op("Tanh", _matmul(w, h, width, width, w.style.faulty and i == 3 * count // 4)))
    w.op("Max", *results)
    w.save([1, TOKENS, width], [1, TOKENS, width])


def matrix(w: Writer, columns: int, width: int) -> None:
    """The head of a language model."""
    _dense(w, _norm(w, "x", width, w.style.faulty), width, columns, w.style.faulty)
    w.save([1, TOKENS, width], [1, TOKENS, columns])


def decoder(w: Writer, blocks: int, width: int) -> None:
    """An embedding, blocks of causal attention and a gated MLP, and a head."""
    hidden, mask = width * 43 // 16, np.triu(np.full((TOKENS, TOKENS), -np.inf, np.float32), 1)
    x = w.op("Gather", w.constant(w.noise(VOCABULARY, width).astype(np.float16)), "x")
    x = w.op("Cast", x, to=TensorProto.FLOAT)
    for i in range(blocks):
        w.scope = f"blocks.{i}"
        h = _norm(w, x, width, w.style.faulty and i == blocks // 4)
        query, key, value = (_matmul(w, h, width, width) for _ in range(3))
        scores = w.op("MatMul", query, w.op("Transpose", key, perm=[0, 2, 1]))
        shares = w.op("Softmax", w.op("Add", scores, w.constant(mask)))
        x = w.op("Add", x, _matmul(w, w.op("MatMul", shares, value), width, width))
        h = _norm(w, x, width)
        gate, up = (_matmul(w, h, width, hidden) for _ in range(2))
        h = w.op("Mul", w.op("Mul", gate, w.op("Sigmoid", gate)), up)
        x = w.op("Add", x, _matmul(w, h, hidden, width, w.style.faulty and i == 3 * blocks // 4))
    _matmul(w, _norm(w, x, width), width, VOCABULARY)
    w.save([1, TOKENS], [1, TOKENS, VOCABULARY], TensorProto.INT64)


def resnet(w: Writer, blocks: int, width: int) -> None:
    """Four stages of so many blocks, with the batch norms folded."""

    def conv(x: str, before: int, after: int, size: int, stride: int) -> str:
        filters, bias = w.constant(w.noise(after, before, size, size)), w.constant(w.noise(after))
        return w.op("Conv", x, filters, bias, pads=[size // 2] * 4, strides=[stride] * 2)

    x = w.op("MaxPool", w.op("Relu", conv("x", 3, width, 7, 2)), kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for i in range(4 * blocks):
        w.scope, stride = f"blocks.{i}", 2 if i and i % blocks == 0 else 1
        before, width = width, width * stride
        h = conv(w.op("Relu", conv(x, before, width, 3, stride)), width, width, 3, 1)
        x = w.op("Relu", w.op("Add", h, x if stride == 1 else conv(x, before, width, 1, stride)))
    _dense(w, w.op("Flatten", w.op("GlobalAveragePool", x)), width, 1000)
    w.save([1, 3, 224, 224], [1, 1000])


def chain(w: Writer, name: str) -> None:
    x = "x"
    for i, weight in enumerate(chains.weights(name)):
        w.scope = f"layers.{i}"
        x = w.op(
            "Relu", w.product(x, weight) if weight.ndim == 2 else w.op("Conv", x, w.constant(weight), pads=[1] * 4)
        )
    w.save(*chains.ends(name))
