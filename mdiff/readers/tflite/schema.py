"""The flatbuffer's subgraphs as plain data. Tensors are still addressed by index."""

import re
import struct
from collections.abc import Callable
from functools import cache
from math import isfinite
from types import SimpleNamespace
from typing import Any, NamedTuple

import tflite

from mdiff.graph import Encoding, Value
from mdiff.readers.tflite.accessors import enum_names, numbers, tables, text
from mdiff.readers.tflite.custom import custom_options
from mdiff.readers.tflite.tensors import DTYPES, Buffers, Slot, read_slot

OPS = enum_names(tflite.BuiltinOperator)
OPTION_TABLES = enum_names(tflite.BuiltinOptions), enum_names(tflite.BuiltinOptions2)
_TYPE_OPTIONS = "in_data_type out_data_type output_type out_type idx_out_type quantized_bias_type key_dtype value_dtype"
ENUMS = {
    "padding": enum_names(tflite.Padding),
    "fused_activation_function": enum_names(tflite.ActivationFunctionType),
    "mode": enum_names(tflite.MirrorPadMode),
    "weights_format": enum_names(tflite.FullyConnectedOptionsWeightsFormat),
    "kernel_type": enum_names(tflite.LSTMKernelType),
    **dict.fromkeys(_TYPE_OPTIONS.split(), DTYPES),
}
OMITTED = -1
UNREAD = "unread_options"  # stands for an options table, or a field of one, that is newer than the schema package


class Operator(NamedTuple):
    op: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: dict[str, Any]
    custom: bool
    intermediates: tuple[int, ...]


class Subgraph(NamedTuple):
    name: str
    slots: list[Slot]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: list[Operator]


class Signature(NamedTuple):
    key: str
    subgraph: int
    inputs: dict[int, str]
    outputs: dict[int, str]


def stated(slot: Slot) -> Value:
    """What the file says about a tensor. One range per channel, or a scale that is no number, is no `Encoding`."""
    scheme = slot.quantization
    if scheme is None or len(scheme.scales) > 1 or not isfinite(scheme.scales[0]):
        return Value(slot.dtype, slot.shape)
    return Value(slot.dtype, slot.shape, Encoding(slot.dtype, scheme.scales[0], scheme.zero_points[0]))


def read_signatures(root: Any) -> list[Signature]:
    def ports(get: Callable[[int], Any], count: int) -> dict[int, str]:
        return {port.TensorIndex(): text(port.Name()) for port in tables(get, count)}

    return [
        Signature(
            text(table.SignatureKey()),
            table.SubgraphIndex(),
            ports(table.Inputs, table.InputsLength()),
            ports(table.Outputs, table.OutputsLength()),
        )
        for table in tables(root.SignatureDefs, root.SignatureDefsLength())
    ]


def read_op_names(root: Any) -> list[tuple[str, bool]]:
    """Per operator code, its name and whether it is a custom op."""
    names = []
    for table in tables(root.OperatorCodes, root.OperatorCodesLength()):
        code = max(table.BuiltinCode(), table.DeprecatedBuiltinCode())
        custom = code == tflite.BuiltinOperator.CUSTOM
        names.append(((text(table.CustomCode()) if custom else "") or OPS.get(code, f"BUILTIN_{code}"), custom))
    return names


def read_subgraph(table: Any, op_names: list[tuple[str, bool]], buffers: Buffers) -> Subgraph:
    slots = [read_slot(table, index, buffers) for index in range(table.TensorsLength())]

    def indices(vector: Any, lowest: int = 0) -> tuple[int, ...]:
        found = numbers(vector)
        if not all(lowest <= index < len(slots) for index in found):
            raise IndexError("it refers to a tensor that it does not have")
        return found

    operators = []
    for operator in tables(table.Operators, table.OperatorsLength()):
        op, custom = op_names[operator.OpcodeIndex()]
        options = custom_options(operator, buffers) if custom else _builtin_options(operator)
        inputs, outputs = indices(operator.InputsAsNumpy(), OMITTED), indices(operator.OutputsAsNumpy())
        operators.append(Operator(op, inputs, outputs, options, custom, indices(operator.IntermediatesAsNumpy())))
    return Subgraph(
        text(table.Name()), slots, indices(table.InputsAsNumpy()), indices(table.OutputsAsNumpy()), operators
    )


@cache
def option_fields(table_name: str) -> dict[str, str]:
    """The fields of an options table: from the schema's name to the generated method that reads it."""
    methods = vars(getattr(tflite, table_name))
    return {
        re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower(): name + "AsNumpy" if name + "AsNumpy" in methods else name
        for name in methods
        if not re.search(r"^(_|GetRootAs|Init$)|(BufferHasIdentifier|AsNumpy|IsNone|Length)$", name)
    }


@cache
def _field_count(table_name: str) -> int:
    """With the deprecated ones, which have no accessor. The generated writer starts by stating it."""
    counts: list[int] = []
    getattr(tflite, f"{table_name}Start")(SimpleNamespace(StartObject=counts.append))
    return counts[0]


def _has_newer_fields(table: Any, table_name: str) -> bool:
    """A vtable has two bytes for its own size, for its table's, and for each field up to the last that is set."""
    vtable = table.Pos - struct.unpack_from("<i", table.Bytes, table.Pos)[0]
    (size,) = struct.unpack_from("<H", table.Bytes, vtable)
    return any(map(table.Offset, range(4 + 2 * _field_count(table_name), size, 2)))


def _builtin_options(operator: Any) -> dict[str, Any]:
    if code := operator.BuiltinOptionsType():
        table_name, union = OPTION_TABLES[0].get(code), operator.BuiltinOptions()
    elif code := operator.BuiltinOptions2Type():
        table_name, union = OPTION_TABLES[1].get(code), operator.BuiltinOptions2()
    else:
        return {}
    if table_name is None:
        return {UNREAD: code}
    if union is None:
        return {}
    table = getattr(tflite, table_name)()
    table.Init(union.Bytes, union.Pos)
    options: dict[str, Any] = {UNREAD: code} if _has_newer_fields(union, table_name) else {}
    for field, method in option_fields(table_name).items():
        value = getattr(table, method)()
        if method.endswith("AsNumpy"):
            value = numbers(value)
        elif value is None or isinstance(value, bytes):
            value = text(value)
        options[field] = ENUMS[field].get(value, value) if field in ENUMS else value
    return options
