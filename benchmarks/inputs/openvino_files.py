"""A chain of dense layers as an OpenVINO model, with its weights as NNCF compresses them."""

from collections.abc import Callable
from pathlib import Path

import ml_dtypes
import numpy as np

from tests.openvino.models import Net, Wire

from . import chains, compression
from .compression import Array, Coded, nibbles


def _decompressed(net: Net, coded: Coded, packed: Array, dtype: str, zero: int = 0) -> Wire:
    """Each block has an axis of its own until it is scaled."""
    shape, scales = coded.codes.shape, coded.factors
    blocks = shape if scales.shape[1] == 1 else (*scales.shape, shape[1] // scales.shape[1])
    per_block, broadcast = (*blocks[:-1], 1), {"auto_broadcast": "numpy"}
    x = net.convert(net.packed(packed.tobytes(), dtype, blocks), "f16")
    if zero:
        zeros = np.full(per_block, zero, np.uint8)
        zeros = net.packed((nibbles(zeros) if dtype == "u4" else zeros).tobytes(), dtype, per_block)
        x = net.op("Subtract", x, net.convert(zeros, "f16"), **broadcast)
    x = net.op("Multiply", x, net.constant(scales.reshape(per_block), "float16"), **broadcast)
    if blocks != shape:
        x = net.op("Reshape", x, net.constant(shape, "int64"), like=("f16", shape), special_zero=False)
    return net.convert(x)


def _int8(net: Net, weight: Array) -> Wire:
    coded = compression.linear(weight, 8)
    return _decompressed(net, coded, coded.codes.view(np.uint8) + 128, "u8", 128)


def _int4(net: Net, weight: Array) -> Wire:
    coded = compression.linear(weight, 4, 64)
    return _decompressed(net, coded, nibbles(coded.codes + 8), "u4", 8)


def _nf4(net: Net, weight: Array) -> Wire:
    coded = compression.nf4(weight, 64)
    return _decompressed(net, coded, nibbles(coded.codes), "nf4")


def _fp8(net: Net, weight: Array) -> Wire:
    unit, largest = compression.normalised(weight)
    codes = (unit * 448).astype(ml_dtypes.float8_e4m3fn)
    return _decompressed(net, Coded(codes, largest / 448), codes, "f8e4m3")


def _fp4(net: Net, weight: Array) -> Wire:
    unit, largest = compression.normalised(weight, 32)
    codes = (unit * 6).astype(ml_dtypes.float4_e2m1fn)
    return _decompressed(net, Coded(codes, largest / 6), nibbles(codes), "f4e2m1")


STORAGES: dict[str, Callable[[Net, Array], Wire]] = {
    "fp16": lambda net, weight: net.convert(net.constant(weight, "float16")),
    "int8": _int8,
    "int4_blocks": _int4,
    "nf4": _nf4,
    "fp8": _fp8,
    "fp4": _fp4,
}


def write(path: Path, chain: str, storage: str) -> None:
    net = Net()
    x = net.parameter(chains.ends(chain)[0], name="x")
    for weight in chains.weights(chain):
        stored = STORAGES[storage](net, weight)
        x = net.op("ReLU", net.op("MatMul", x, stored, like=("f32", (1, len(weight))), transpose_b=True))
    x.layer.find("output/port").set("names", "y")
    net.result(x)
    net.save(path.parent, path.stem)
