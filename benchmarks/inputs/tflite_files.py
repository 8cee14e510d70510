"""A chain of dense layers as a TFLite model."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from tests.tflite.models import Flatbuffer, Subgraph, schema, table

from . import chains, compression
from .compression import Array


def _half(graph: Subgraph, weight: Array) -> int:
    return graph.call("DEQUANTIZE", [graph.constant(weight, "float16")], weight.shape)


def _int8(graph: Subgraph, weight: Array) -> int:
    codes, scales = compression.linear(weight, 8)
    return graph.constant(codes, scale=scales)


def _int4_blocks(graph: Subgraph, weight: Array) -> int:
    codes, scales = compression.linear(weight, 4, 32)
    blocks = table("BlockwiseQuantization", scales=graph.constant(scales, "float16"), zeroPoints=-1, blockSize=32)
    kind = schema.QuantizationDetails.BlockwiseQuantization
    scheme = table("QuantizationParameters", detailsType=kind, details=blocks)
    packed = graph.model.buffer(compression.nibbles(codes).tobytes())
    return graph.tensor(weight.shape, "int4", buffer=packed, quantization=scheme)


def _sparse(graph: Subgraph, weight: Array) -> int:
    """In compressed rows. The format does not say that anything was pruned, so its zeros are a change."""
    is_kept = compression.kept(weight)
    starts, columns = np.append(0, is_kept.sum(axis=1).cumsum()), is_kept.nonzero()[1]
    rows = table(
        "DimensionMetadata",
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=table("Int32Vector", values=starts.astype(np.int32)),
        arrayIndicesType=schema.SparseIndexVector.Uint16Vector,
        arrayIndices=table("Uint16Vector", values=columns.astype(np.uint16)),
    )
    levels = [table("DimensionMetadata", denseSize=len(weight)), rows]
    sparsity = table("SparsityParameters", traversalOrder=[0, 1], dimMetadata=levels)
    values = graph.tensor(weight.shape, buffer=graph.model.buffer(weight[is_kept].tobytes()), sparsity=sparsity)
    return graph.call("DENSIFY", [values], weight.shape)


STORAGES: dict[str, Callable[[Subgraph, Array], int]] = {
    "fp16": _half,
    "int8": _int8,
    "int4_blocks": _int4_blocks,
    "pruned": _sparse,
}


def write(path: Path, chain: str, storage: str) -> None:
    graph = Flatbuffer().main
    x = graph.input(chains.ends(chain)[0], name="x")
    for weight in chains.weights(chain):
        operands, relu = [x, STORAGES[storage](graph, weight), -1], schema.ActivationFunctionType.RELU
        x = graph.call("FULLY_CONNECTED", operands, (1, len(weight)), "FullyConnected", fusedActivationFunction=relu)
    graph.table.outputs, graph.table.tensors[x].name = [x], "y"
    graph.model.save(path.parent, path.name)
