"""An operator's options: a table of the schema, or free-form bytes that are by convention a FlexBuffers map."""

import re
import struct
from collections.abc import Iterator
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from mdiff.graph import Tensor
from mdiff.readers.kit.call import MALFORMED
from mdiff.readers.tflite.accessors import DTYPES, describe, enum_names, litert, member, numbers, text
from mdiff.readers.tflite.buffers import Buffers

TABLES = enum_names(litert.BuiltinOptions), enum_names(litert.BuiltinOptions2)
_TYPE_OPTIONS = "in_data_type out_data_type output_type out_type idx_out_type quantized_bias_type key_dtype value_dtype"
ENUMS = {
    "padding": enum_names(litert.Padding),
    "fused_activation_function": enum_names(litert.ActivationFunctionType),
    "mode": enum_names(litert.MirrorPadMode),
    "weights_format": enum_names(litert.FullyConnectedOptionsWeightsFormat),
    "kernel_type": enum_names(litert.LSTMKernelType),
    **dict.fromkeys(_TYPE_OPTIONS.split(), DTYPES),
}
UNREAD = "unread_options"  # stands for what the installed schema cannot tell, such as a field that is newer
MAX_OPTION_BYTES = 1 << 16  # more is a compiled program, which is compared as weights are
# The library checks nothing, so other bytes show as any of these. The last also stands for a cycle.
_NOT_FLEXBUFFERS = (*MALFORMED, AssertionError, StopIteration, RuntimeError)
_CUSTOM_OPTIONS = 14  # an operator's field, by its place in the vtable


def builtin_options(operator: Any) -> dict[str, Any]:
    if code := operator.BuiltinOptionsType():
        name, union = TABLES[0].get(code), operator.BuiltinOptions()
    elif code := operator.BuiltinOptions2Type():
        name, union = TABLES[1].get(code), operator.BuiltinOptions2()
    else:
        return {}
    if name is None:
        return {UNREAD: code}
    if union is None:
        return {}
    options: dict[str, Any] = {UNREAD: code} if _has_newer_fields(union, name) else {}
    for attribute, value in vars(member(name, union)).items():
        field = field_name(attribute)
        if isinstance(value, np.ndarray) and value.dtype == np.uint8:
            options |= _free_form(field, value.tobytes(), f"{field}.")
        elif isinstance(value, np.ndarray):
            options[field] = numbers(value)
        elif isinstance(value, bytes):
            options[field] = text(value)
        elif value is not None:
            options[field] = ENUMS[field].get(value, value) if field in ENUMS else value
    return options


def custom_options(op: str, operator: Any, buffers: Buffers) -> tuple[dict[str, Any], Tensor | None]:
    """A custom op's options, and the program that it runs on an accelerator, if it has one."""
    span = buffers.vector(operator, _CUSTOM_OPTIONS)
    if not span.length and operator.LargeCustomOptionsOffset() > 1:
        span = buffers.at(operator.LargeCustomOptionsOffset(), operator.LargeCustomOptionsSize())
    if span.absent or span.length > MAX_OPTION_BYTES:
        return {}, span.tensor()
    options = dict(_free_form("custom_options", buffers.read(span), ""))
    if op != "DISPATCH_OP":
        return options, None
    offset, length = options.pop("bytecode_offset", 0), options.pop("bytecode_size", 0)
    if not length:  # older compilers kept the program among the metadata
        return options | {UNREAD: "bytecode"}, None
    return options, buffers.at(int(offset), int(length)).tensor()


@cache
def field_name(attribute: str) -> str:
    """As the schema spells it."""
    return re.sub("(?=[A-Z])", "_", attribute).lower()


@cache
def _field_count(table_name: str) -> int:
    """With the deprecated ones, which have no accessor. The generated writer starts by stating it."""
    counts: list[int] = []
    getattr(litert, f"{table_name}Start")(SimpleNamespace(StartObject=counts.append))
    return counts[0]


def _has_newer_fields(table: Any, table_name: str) -> bool:
    """A vtable has two bytes for its own size, for its table's, and for each field up to the last that is set."""
    vtable = table.Pos - struct.unpack_from("<i", table.Bytes, table.Pos)[0]
    (size,) = struct.unpack_from("<H", table.Bytes, vtable)
    return any(map(table.Offset, range(4 + 2 * _field_count(table_name), size, 2)))


@lru_cache(64)  # the layers of a model repeat their options
def _free_form(field: str, data: bytes, prefix: str) -> dict[str, Any]:
    """The entries of a FlexBuffers map, nested ones under dotted keys; other bytes as one entry."""
    budget = iter(range(len(data)))  # offsets could form a cycle, but a sound value takes at least a byte

    def entries(mapping: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in zip(mapping.Keys, mapping.Values):
            next(budget)
            if value.IsMap:
                yield from entries(value.AsMap, f"{prefix}{key.AsKey}.")
            else:
                yield prefix + key.AsKey, plain(value)

    def plain(value: Any) -> Any:
        next(budget)
        if value.IsMap:
            return tuple(entries(value.AsMap, ""))
        if value.IsVector:
            return tuple(map(plain, value.AsVector))
        found = value.Value
        return describe(bytes(found)) if value.IsBlob else tuple(found) if isinstance(found, list) else found

    try:
        return dict(entries(flexbuffers.GetRoot(data).AsMap, prefix)) if data else {}
    except _NOT_FLEXBUFFERS:
        return {field: describe(data)}
