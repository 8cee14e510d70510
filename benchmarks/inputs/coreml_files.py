"""A chain as a Core ML model, with its weights in each form that coremltools makes."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tests.coreml.support import convert, ct, mb, program, types

from . import chains, compression
from .compression import Array, Coded


def _narrow(values: Array, dtype: str) -> Array:
    return values.astype(types.nptype_from_builtin(types.string_to_builtin(dtype)))


def _scales(factors: Array, weight: Array) -> Array:
    return factors.reshape(*factors.shape, *[1] * (weight.ndim - 2)).astype(np.float16)


def _tables(coded: Coded) -> Array:
    return coded.factors.reshape(len(coded.factors), *[1] * (coded.codes.ndim - 1), -1, 1).astype(np.float16)


def _linear(weight: Array, bits: int, block: int = 0) -> Any:
    codes, scales = compression.linear(weight, bits, block)
    return mb.constexpr_blockwise_shift_scale(data=_narrow(codes, f"int{bits}"), scale=_scales(scales, weight))


def _palette(weight: Array, bits: int, channels: int = 0) -> Any:
    coded = compression.palette(weight, bits, channels)
    return mb.constexpr_lut_to_dense(indices=_narrow(coded.codes, f"uint{bits}"), lut=_tables(coded))


def _scaled_palette(weight: Array) -> Any:
    unit, largest = compression.normalised(weight)
    return mb.constexpr_blockwise_shift_scale(data=_palette(unit, 4, 16), scale=_scales(largest, weight))


def _vector_palette(weight: Array) -> Any:
    """Each entry is a pair of values, for two neighbouring channels."""
    codes, (table,) = compression.palette(weight, 4)
    pairs = np.stack([table.repeat(16), np.tile(table, 16)], axis=1).astype(np.float16)
    return mb.constexpr_lut_to_dense(indices=codes[::2] << 4 | codes[1::2], lut=pairs[None, None], vector_axis=0)


def _quantised_palette(weight: Array) -> Any:
    coded = compression.palette(weight, 4)
    codes, scale = compression.linear(_tables(coded), 8)
    tables = mb.constexpr_blockwise_shift_scale(data=codes, scale=_scales(scale, codes))
    return mb.constexpr_lut_to_dense(indices=_narrow(coded.codes, "uint4"), lut=tables)


def _sparse(weight: Array, form: str = "") -> Any:
    is_kept = compression.kept(weight)
    mask, values = _narrow(is_kept, "uint1"), weight[is_kept].astype(np.float16)
    if form == "int8":
        codes, scales = compression.linear(weight, 8)
        parts = {"data_mask": mask, "nonzero_data": codes[is_kept], "scale": _scales(scales, weight)}
        mask, values = mb.constexpr_sparse_blockwise_shift_scale(**parts)
    elif form == "palette":
        coded = compression.palette(weight, 4)
        indices = _narrow(coded.codes[is_kept], "uint4")
        mask, values = mb.constexpr_lut_to_sparse(indices_mask=mask, indices_nonzero_data=indices, lut=_tables(coded))
    return mb.constexpr_sparse_to_dense(nonzero_data=values, mask=mask)


STORAGES: dict[str, Callable[[Array], Any]] = {
    "fp16": lambda weight: weight.astype(np.float16),
    "int8": partial(_linear, bits=8),
    "int4_blocks": partial(_linear, bits=4, block=32),
    "palette6": partial(_palette, bits=6),
    "palette3_channels": partial(_palette, bits=3, channels=1),
    "palette4_scaled": _scaled_palette,
    "palette4_int8": _quantised_palette,
    "palette8_vectors": _vector_palette,
    "sparse": _sparse,
    "sparse_int8": partial(_sparse, form="int8"),
    "sparse_palette4": partial(_sparse, form="palette"),
}
NETWORK_STORAGES = {"linear8": (8, "_linear_quantization"), "palette4": (4, "_lookup_table_quantization_linear")}


def _layers(chain: str, store: Callable[[Array], Any], x: Any) -> Any:
    for weight in map(store, chains.weights(chain)):
        x = mb.relu(x=mb.linear(x=x, weight=weight) if x.rank == 2 else mb.conv(x=x, weight=weight, pad_type="same"))
    return mb.identity(x=x, name="y")


def _write_package(path: Path, chain: str, storage: str) -> None:
    source = program(partial(_layers, chain, STORAGES[storage]), [np.zeros(chains.ends(chain)[0], np.float16)])
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        convert(source, Path(folder)).rename(path)


def _write_network(path: Path, chain: str, storage: str) -> None:
    from coremltools.models.neural_network.quantization_utils import _quantize_spec_weights

    source = program(partial(_layers, chain, np.asarray), [np.zeros(chains.ends(chain)[0], "f")], ct.target.iOS14)
    with tempfile.TemporaryDirectory() as folder:
        specification = ct.utils.load_spec(str(convert(source, Path(folder), "neuralnetwork")))
    ct.utils.save_spec(_quantize_spec_weights(specification, *NETWORK_STORAGES[storage]), str(path))


def write(path: Path, chain: str, storage: str) -> None:
    (_write_package if path.suffix == ".mlpackage" else _write_network)(path, chain, storage)
