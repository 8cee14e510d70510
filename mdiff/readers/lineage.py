"""onnx2tf's tensor correspondence report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import orjson

from mdiff.errors import MdiffError
from mdiff.graph.lineage import Event, Lineage, Operator, Record
from mdiff.graph.model import Model
from mdiff.readers import recognise
from mdiff.textfile import read_text

T = TypeVar("T")

SUFFIX = "_tensor_correspondence_report.json"
SCHEMA_VERSION = 1

# The ONNX ops that a TFLite operator stands for, beyond the one with its own name.
COUNTERPARTS = {
    "ADD_N": "Sum",
    "AVERAGE_POOL_2D": "AveragePool",
    "BATCH_MATMUL": "MatMul",
    "BROADCAST_TO": "Expand",
    "CONCATENATION": "Concat",
    "CONV_2D": "Conv",
    "CONV_3D": "Conv",
    "DEPTHWISE_CONV_2D": "Conv",
    "DEQUANTIZE": "DequantizeLinear",
    "EXPAND_DIMS": "Unsqueeze",
    "FULLY_CONNECTED": "Gemm MatMul",
    "GREATER_EQUAL": "GreaterOrEqual",
    "LESS_EQUAL": "LessOrEqual",
    "LOCAL_RESPONSE_NORMALIZATION": "LRN",
    "LOGICAL_AND": "And",
    "LOGICAL_NOT": "Not",
    "LOGICAL_OR": "Or",
    "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max",
    "MAX_POOL_2D": "MaxPool",
    "MEAN": "ReduceMean GlobalAveragePool",
    "MINIMUM": "Min",
    "MIRROR_PAD": "Pad",
    "PADV2": "Pad",
    "QUANTIZE": "QuantizeLinear",
    "REDUCE_MAX": "GlobalMaxPool",
    "RELU6": "Clip",
    "RELU_0_TO_1": "Clip",
    "RELU_N1_TO_1": "Clip",
    "RESHAPE": "Flatten Squeeze Unsqueeze",
    "RESIZE_BILINEAR": "Resize Upsample",
    "RESIZE_NEAREST_NEIGHBOR": "Resize Upsample",
    "SELECT": "Where",
    "SELECT_V2": "Where",
    "SPLIT_V": "Split",
    "STRIDED_SLICE": "Slice",
    "SUM": "ReduceSum",
    "TOPK_V2": "TopK",
    "TRANSPOSE_CONV": "ConvTranspose",
}
STEPS = {
    "rename_tensor": "{} was renamed to {}",
    "replace_input": "{} was replaced by {}",
    "inferred_via_qlinearconv_output_nhwc": "{} is guessed to be {}, by its name",
    "inferred_via_downstream": "{} is guessed to be {}, which follows it",
}
PRUNING = "prune_unused_tensors"


def read(path: Path) -> Model:
    report = _load(read_text(path))
    events = tuple(Event(_field(event, "kind", str, "unnamed"), event) for event in _objects(report, "lineage_events"))
    mentions = defaultdict(list)
    for event in events:
        if event.kind not in STEPS:  # a record lists those itself
            for name in set(_names(event.fields)):
                mentions[name].append(event)
    if "records" not in report:
        raise MdiffError("this lineage report has no `records`")
    records = tuple(_record(entry, mentions) for entry in _objects(report, "records"))
    model = Model(str(path), "lineage", "onnx2tf lineage report", {}, size=path.stat().st_size)
    model.lineage = Lineage(records, events, _key)
    if (version := report.get("schema_version", SCHEMA_VERSION)) != SCHEMA_VERSION:
        model.unread.append(f"the report has schema version {version} and was read as version {SCHEMA_VERSION}")
    total = _field(_field(report, "summary", dict, {}), "total_onnx_node_outputs", int, len(records))
    if total != len(records):
        model.unread.append(f"the report announces {total} records and holds {len(records)}")
    return model


def find_beside(tflite_path: Path) -> Path | None:
    """The report in a model's folder: the one named after it, or else the only one there."""
    files = sorted(tflite_path.parent.glob("*.json"), key=lambda file: -len(file.name))
    for file in files:
        if file.name.endswith(SUFFIX) and f"{tflite_path.stem}_".startswith(file.name.removesuffix(SUFFIX) + "_"):
            return file
    reports = [file for file in files if _is_report(file)]
    return reports[0] if len(reports) == 1 else None


def _is_report(path: Path) -> bool:
    with suppress(MdiffError, OSError):
        return recognise(path) == "lineage"
    return False


def _key(name: str) -> str:
    """onnx2tf spells a colon as two underscores, and may write `wa/` for a leading slash."""
    return name.replace(":", "__").removeprefix("wa/").removeprefix("/")


def _load(text: str) -> dict[str, Any]:
    """The object that starts the first line to begin with a brace; it may follow a log or stand in a Markdown fence."""
    start = 0 if text.lstrip().startswith("{") else text.find("\n{") + 1
    try:
        report = orjson.loads(text[start:].rstrip("`\n "))
    except orjson.JSONDecodeError as error:
        line = text.count("\n", 0, start) + error.lineno
        raise MdiffError(f"this lineage report is cut short or is not valid JSON (line {line}: {error.msg})") from None
    if not isinstance(report, dict):
        raise MdiffError("a lineage report is one JSON object, and this is not")
    return report


def _field(entry: Mapping[str, Any], name: str, kind: type[T], default: T | None = None) -> T:
    value = entry.get(name)
    if value is None and default is not None:
        return default
    if not isinstance(value, kind):
        raise MdiffError(f"in this lineage report, `{name}` is missing or is not of type {kind.__name__}")
    return value


def _objects(entry: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    items = _field(entry, name, list, [])
    if not all(isinstance(item, dict) for item in items):
        raise MdiffError(f"in this lineage report, `{name}` is not a list of objects")
    return items


def _names(fields: Mapping[str, Any]) -> Iterator[str]:
    for value in fields.values():
        yield from (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str))


def _record(entry: dict[str, Any], mentions: Mapping[str, Sequence[Event]]) -> Record:
    output, status = _field(entry, "onnx_output_name", str), _field(entry, "status", str)
    name = _field(entry, "onnx_op_name", str, "")
    resolved = _field(entry, "resolved_tflite_tensor_name", str, output)
    exists = _field(entry, "exists_in_final_model", bool, "missing" not in status)
    steps = _objects(entry, "rewrite_events")
    chain = [_step(step) for step in steps]
    for tensor in dict.fromkeys([output, *(str(step.get("to")) for step in steps)]):
        for event in mentions.get(tensor, ()):
            if event.kind != PRUNING:
                chain.append(_describe(event))
            elif tensor == resolved and not exists:
                chain.append(f"{tensor} was pruned")
    return Record(
        node=_field(entry, "identifier", int),
        op=_field(entry, "onnx_op_type", str),
        name=name,
        output=output,
        scope=name.removeprefix("wa/").rpartition("/")[0].strip("/"),
        status=status,
        target=resolved if exists else "",
        operator=_operator(entry) if exists and entry.get("producer_operator_index") is not None else None,
        guessed=status == "inferred",
        channels_last=bool(entry.get("assume_channel_last_layout")),
        chain=tuple(dict.fromkeys(chain)),
    )


def _operator(entry: dict[str, Any]) -> Operator:
    op = _field(entry, "producer_op_type", str)
    counterparts = [op.replace("_", ""), *COUNTERPARTS.get(op, "").upper().split()]
    return Operator(_field(entry, "producer_operator_index", int), op, frozenset(counterparts))


def _step(step: dict[str, Any]) -> str:
    kind = _field(step, "kind", str, "unnamed")
    if kind in STEPS:
        return STEPS[kind].format(step.get("from"), step.get("to"))
    return _describe(Event(kind, step))


def _describe(event: Event) -> str:
    fields = event.fields
    if event.kind.startswith("fuse_") and "activation_op_type" in fields:
        host = fields.get(f"{event.kind.split('_')[1]}_op_type", "the operator before it")
        return f"{fields['activation_op_type']} was fused into {host}"
    if event.kind.startswith("fold_constant_") and "output_name" in fields:
        return f"{fields['output_name']} was folded into a constant"
    details = ", ".join(f"{key} {value}" for key, value in fields.items() if key not in ("kind", "event_index"))
    return f"{event.kind}: {details}"
