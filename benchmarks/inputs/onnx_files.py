"""Writing an ONNX model, with its matrices in each form that exporters and quantisers make."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from . import compression
from .compression import Array, nibbles

RUNTIME = "com.microsoft"


@dataclass(frozen=True)
class Style:
    """How one model is written. Any but the original has new names throughout."""

    original: bool = False
    faulty: bool = False  # in two places, each an epsilon or one value of a weight
    storage: str = "float32"  # of matrices: one of `PRODUCTS`
    seed: int = 0
    drift: float = 0  # the share of its size by which training has moved each value


class Writer:
    def __init__(self, path: Path, style: Style, external: bool) -> None:
        self.style, self.scope, self.opset = style, "", 17
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.sparse: list[onnx.SparseTensorProto] = []
        self._random, self._training = np.random.default_rng(style.seed), np.random.default_rng(style.seed + 1)
        self._data = path.with_suffix(".bin") if external or style.storage == "missing" else None
        self._path = path
        if self._data:
            self._data.write_bytes(b"")

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = self.name(kind)
        self.nodes.append(helper.make_node(kind, inputs, [f"{name}_output_0"], name, **attributes))
        return f"{name}_output_0"

    def constant(self, values: Any) -> str:
        self.constants.append(tensor := numpy_helper.from_array(np.asarray(values), self.name("weight")))
        if self._data and tensor.dims:
            with self._data.open("ab") as file:
                start = file.tell()
                length = file.write(tensor.raw_data)
            self.constants[-1] = TensorProto(
                name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=b""
            )
            onnx.external_data_helper.set_external_data(self.constants[-1], self._data.name, start, length)
            self.constants[-1].ClearField("raw_data")
        return str(tensor.name)

    def noise(self, *shape: int) -> Array:
        values = (self._random.random(shape, np.float32) * 2 - 1) / np.float32(shape[0] ** 0.5)
        return (
            values * (1 + self.style.drift * self._training.standard_normal(shape, "f")) if self.style.drift else values
        )

    def product(self, x: str, weight: Array) -> str:
        """The weight has a row for each output."""
        return PRODUCTS[self.style.storage](self, x, weight)

    def save(self, input_shape: Sequence[int], output_shape: Sequence[int], takes: int = TensorProto.FLOAT) -> None:
        """The input is `x`, and the last node gives the output."""
        self.nodes[-1].output[0] = "y"
        x = helper.make_tensor_value_info("x", takes, input_shape)
        y = helper.make_tensor_value_info("y", TensorProto.FLOAT, output_shape)
        graph = helper.make_graph(self.nodes, "benchmark", [x], [y], self.constants, sparse_initializer=self.sparse)
        opsets = {"": self.opset} | {node.domain: 1 for node in self.nodes if node.domain}
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        onnx.save(helper.make_model(graph, ir_version=10, opset_imports=imports), self._path)
        if self._data and self.style.storage == "missing":
            self._data.unlink()

    def name(self, kind: str) -> str:
        number = len(self.nodes) + len(self.constants)
        return f"/{self.scope}/{kind}_{number}" if self.style.original else f"t{number}"


def _plain(w: Writer, x: str, weight: Array) -> str:
    return w.op("MatMul", x, w.constant(weight.T))


def _transposed_half(w: Writer, x: str, weight: Array) -> str:
    widened = w.op("Cast", w.constant(weight.astype(np.float16)), to=TensorProto.FLOAT)
    return w.op("MatMul", x, w.op("Transpose", widened))


def _bfloat16(w: Writer, x: str, weight: Array) -> str:
    return w.op("MatMul", x, w.op("Cast", w.constant(weight.T.astype(ml_dtypes.bfloat16)), to=TensorProto.FLOAT))


def _dequantized(w: Writer, x: str, codes: Array, scales: Array, **attributes: int) -> str:
    return w.op("MatMul", x, w.op("DequantizeLinear", w.constant(codes.T), w.constant(scales), **attributes))


def _int8(w: Writer, x: str, weight: Array) -> str:
    codes, scales = compression.linear(weight, 8)
    return _dequantized(w, x, codes, scales.ravel(), axis=1)


def _int4_blocks(w: Writer, x: str, weight: Array) -> str:
    (codes, scales), w.opset = compression.linear(weight, 4, 32), 21
    return _dequantized(w, x, codes.astype(ml_dtypes.int4), scales.T, axis=0, block_size=32)


def _float8(w: Writer, x: str, weight: Array) -> str:
    (unit, largest), w.opset = compression.normalised(weight), 21
    return _dequantized(w, x, (unit * 448).astype(ml_dtypes.float8_e4m3fn), largest.ravel() / 448, axis=1)


def _n_bits(w: Writer, x: str, weight: Array, bits: int) -> str:
    (codes, scales), (rows, depth) = compression.linear(weight, bits, 32), weight.shape
    codes = codes.view(np.uint8) + 2 ** (bits - 1)
    packed = (nibbles(codes) if bits == 4 else codes).reshape(*scales.shape, -1)
    settings = {"K": depth, "N": rows, "bits": bits, "block_size": 32, "domain": RUNTIME}
    return w.op("MatMulNBits", x, w.constant(packed), w.constant(scales.ravel()), **settings)


def _bnb4(w: Writer, x: str, weight: Array) -> str:
    (codes, largest), (rows, depth) = compression.nf4(weight, 64), weight.shape
    settings = {"K": depth, "N": rows, "quant_type": 1, "block_size": 64, "domain": RUNTIME}
    return w.op("MatMulBnb4", x, w.constant(nibbles(codes, high_first=True)), w.constant(largest.ravel()), **settings)


def _pruned(w: Writer, x: str, weight: Array) -> str:
    return _plain(w, x, weight * compression.kept(weight))


def _sparse(w: Writer, x: str, weight: Array) -> str:
    at, name = np.flatnonzero(compression.kept(weight.T)), w.name("weight") + "_sparse"
    values = numpy_helper.from_array(weight.T.take(at), name)
    w.sparse.append(helper.make_sparse_tensor(values, numpy_helper.from_array(at), weight.T.shape))
    return w.op("MatMul", x, name)


PRODUCTS: dict[str, Callable[[Writer, str, Array], str]] = {
    "float32": _plain,
    "missing": _plain,
    "fp16": _transposed_half,
    "bf16": _bfloat16,
    "fp8": _float8,
    "int8": _int8,
    "int4_blocks": _int4_blocks,
    "nbits4": partial(_n_bits, bits=4),
    "nbits8": partial(_n_bits, bits=8),
    "bnb4": _bnb4,
    "pruned": _pruned,
    "sparse": _sparse,
}
