"""ONNX models of any opset, with embedded or external weights. Only ONNX's schema is imported, not its package."""

from pathlib import Path
from typing import Any

from mdiff.errors import MdiffError
from mdiff.graph import Model
from mdiff.graph.schemas import onnx_schema
from mdiff.readers.kit import files, protobuf
from mdiff.readers.onnx.functions import Functions
from mdiff.readers.onnx.graphs import GraphReader
from mdiff.readers.onnx.protos import opsets_of
from mdiff.readers.onnx.tensors import BULK, TensorReader

_PROVENANCE = ("producer_name", "producer_version", "ir_version", "domain", "model_version", "doc_string")
_TOOL_KEYS = ("onnx.", "pkg.")  # metadata that exporters and quantisers leave for themselves
# A caller may override an initializer that is also an input. Exporters list all weights so, or none, as they are told.
_OPTIONAL_INPUTS = "converter.inputs_with_defaults"


def read(path: Path) -> Model:
    with files.mapped(path) as data:
        model = _read(data, TensorReader(path), str(path))
    model.runnable = str(path)
    return model


def read_bytes(data: bytes) -> Model:
    model = _read(data, TensorReader(data), "(in memory)")
    model.source = model.runnable = data
    return model


def _read(data: protobuf.Bytes, tensors: TensorReader, path: str) -> Model:
    proto = protobuf.parse(onnx_schema().ModelProto, data, BULK)
    if not proto.HasField("graph"):
        raise MdiffError("it holds no graph")
    if not proto.opset_import and not 0 < proto.ir_version < 3:
        raise MdiffError("it names no opset; it may have been cut short")
    opsets = opsets_of(proto) or {"": 1}
    reader = GraphReader(tensors, Functions(proto))
    graph = reader.read(proto.graph, opsets)
    metadata = {str(entry.key): str(entry.value) for entry in proto.metadata_props}
    if proto.ir_version > 3 and (optional := [str(it.name) for it in proto.graph.input if it.name in graph.constants]):
        metadata[_OPTIONAL_INPUTS] = ", ".join(sorted(optional))
    return Model(
        path,
        "onnx",
        f"ONNX {opsets.get('', '')}".strip(),
        {"main": graph},
        metadata={key: value for key, value in metadata.items() if not key.startswith(_TOOL_KEYS)},
        provenance=_provenance(proto, opsets) | {k: v for k, v in metadata.items() if k.startswith(_TOOL_KEYS)},
        unread=sorted(reader.unread) + (["Its training graphs are not read."] if proto.training_info else []),
        companions=sorted(map(str, tensors.external_files)),
        size=len(data) + sum(file.stat().st_size for file in tensors.external_files),
    )


def _provenance(proto: Any, opsets: dict[str, int]) -> dict[str, str]:
    stated = {name: str(value) for name in _PROVENANCE if (value := getattr(proto, name))}
    return stated | {f"opset {domain}".strip(): str(version) for domain, version in opsets.items()}
