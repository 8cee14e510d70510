"""ONNX models of any size: deep ones, wide ones, and one that is a single matrix."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TOKENS = 16


@dataclass(frozen=True)
class Style:
    """How one model is written. Any but the original has new names throughout."""

    original: bool = False
    faulty: bool = False  # in two places, each an epsilon or one value of a weight
    storage: str = "float32"  # of matrices; or "float16", which is also transposed, or "int8", or "missing"
    seed: int = 0


class Writer:
    def __init__(self, path: Path, style: Style, external: bool) -> None:
        self.style, self.scope = style, ""
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._random = np.random.default_rng(style.seed)
        self._data = path.with_suffix(".bin") if external or style.storage == "missing" else None
        self._path = path
        if self._data:
            self._data.write_bytes(b"")

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = self._name(kind)
        self.nodes.append(helper.make_node(kind, inputs, [f"{name}_output_0"], name, **attributes))
        return f"{name}_output_0"

    def constant(self, values: Any) -> str:
        self.constants.append(tensor := numpy_helper.from_array(np.asarray(values), self._name("weight")))
        if self._data and tensor.dims:
            with self._data.open("ab") as file:
                onnx.external_data_helper.set_external_data(tensor, self._data.name, file.tell(), values.nbytes)
                file.write(values.tobytes())
            tensor.ClearField("raw_data")
        return str(tensor.name)

    def noise(self, *shape: int) -> Any:
        return (self._random.random(shape, np.float32) * 2 - 1) / np.float32(shape[0] ** 0.5)

    def matmul(self, x: str, rows: int, columns: int, wrong: bool = False) -> str:
        values = self.noise(rows, columns)
        values[-1, -1] += wrong
        if self.style.storage == "float16":
            narrow = self.constant(values.T.astype(np.float16, order="C"))
            weight = self.op("Transpose", self.op("Cast", narrow, to=TensorProto.FLOAT))
        elif self.style.storage == "int8":
            scale = abs(values).max(axis=0) / 127
            codes = np.round(values / scale).astype(np.int8)
            weight = self.op("DequantizeLinear", self.constant(codes), self.constant(scale), axis=1)
        else:
            weight = self.constant(values)
        return self.op("MatMul", x, weight)

    def dense(self, x: str, rows: int, columns: int, wrong: bool = False) -> str:
        return self.op("Add", self.matmul(x, rows, columns, wrong), self.constant(self.noise(columns)))

    def norm(self, x: str, width: int, wrong: bool = False) -> str:
        scale, bias = self.constant(1 + self.noise(width)), self.constant(self.noise(width))
        return self.op("LayerNormalization", x, scale, bias, epsilon=1e-2 if wrong else 1e-6)

    def save(self, width: int, result_width: int) -> None:
        """The input is `x`, and the last node gives the output."""
        self.nodes[-1].output[0] = "y"
        x, y = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, TOKENS, size])
            for name, size in (("x", width), ("y", result_width))
        )
        graph = helper.make_graph(self.nodes, "benchmark", [x], [y], self.constants)
        onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), self._path)
        if self._data and self.style.storage == "missing":
            self._data.unlink()

    def _name(self, kind: str) -> str:
        number = len(self.nodes) + len(self.constants)
        return f"/{self.scope}/{kind}_{number}" if self.style.original else f"t{number}"


def transformer(w: Writer, blocks: int, width: int) -> None:
    """25 nodes a block."""
    x = "x"
    for i in range(blocks):
        w.scope = f"blocks.{i}/attention"
        h = w.norm(x, width, w.style.faulty and i == blocks // 4)
        query, key, value = w.dense(h, width, width), w.matmul(h, width, width), w.dense(h, width, width)
        scores = w.op("MatMul", query, w.op("Transpose", key, perm=[0, 2, 1]))
        shares = w.op("Softmax", w.op("Div", scores, w.constant(np.float32(width**0.5))))
        x = w.op("Add", x, w.dense(w.op("MatMul", shares, value), width, width))
        w.scope = f"blocks.{i}/mlp"
        h = w.dense(w.norm(x, width), width, 4 * width)
        gate = w.op("Add", w.op("Erf", w.op("Div", h, w.constant(np.float32(2**0.5)))), w.constant(np.float32(1)))
        h = w.op("Mul", w.op("Mul", h, gate), w.constant(np.float32(0.5)))
        x = w.op("Add", x, w.dense(h, 4 * width, width, w.style.faulty and i == 3 * blocks // 4))
    w.save(width, width)


def experts(w: Writer, count: int, width: int) -> None:
    """One tensor with many readers, like branches of 4 nodes, and a Concat of them all."""
    results = []
    for i in range(count):
        w.scope = f"experts.{i}"
        h = w.op("Relu", w.dense("x", width, width, w.style.faulty and i == count // 4))
        results.append(w.norm(h, width, w.style.faulty and i == 3 * count // 4))
    w.op("Concat", *results, axis=2)
    w.save(width, count * width)


def ensemble(w: Writer, count: int, width: int) -> None:
    """Branches of 4 nodes that only their weights tell apart, since a Max of them all has no order."""
    results = []
    for i in range(count):
        w.scope = f"members.{i}"
        h = w.op("Relu", w.matmul("x", width, width, w.style.faulty and i == count // 4))
        results.append(w.op("Tanh", w.matmul(h, width, width, w.style.faulty and i == 3 * count // 4)))
    w.op("Max", *results)
    w.save(width, width)


def matrix(w: Writer, columns: int, width: int) -> None:
    """The head of a language model."""
    w.dense(w.norm("x", width, w.style.faulty), width, columns, w.style.faulty)
    w.save(width, columns)
