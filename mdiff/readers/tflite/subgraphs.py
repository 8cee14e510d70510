"""The flatbuffer's subgraphs as plain data. Tensors are still addressed by index."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mdiff.graph import Tensor
from mdiff.readers.tflite.accessors import enum_names, litert, numbers, tables, text
from mdiff.readers.tflite.buffers import Buffers
from mdiff.readers.tflite.options import builtin_options, custom_options
from mdiff.readers.tflite.tensors import Slot, read_slot

OPS = enum_names(litert.BuiltinOperator)
OMITTED = -1


class Operator(NamedTuple):
    op: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: dict[str, Any]
    custom: bool = False
    intermediates: tuple[int, ...] = ()
    program: Tensor | None = None  # what a custom op runs on an accelerator


class Subgraph(NamedTuple):
    name: str
    slots: list[Slot]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: list[Operator]


class Signature(NamedTuple):
    key: str
    subgraph: int
    inputs: Sequence[tuple[int, str]] = ()  # a tensor, and what callers call it
    outputs: Sequence[tuple[int, str]] = ()


def callees(operator: Operator) -> dict[str, int]:
    """The subgraphs that an operator calls, by their role."""
    found = {}
    for key, value in () if operator.custom else operator.options.items():
        if key.endswith(("subgraph_index", "subgraph")):
            found[key.removesuffix("_index")] = value
        elif key in ("branch_subgraph_indices", "called_computations"):
            found |= {f"{key}.{position}": index for position, index in enumerate(value)}
    return found


def read_signatures(root: Any) -> list[Signature]:
    def ports(get: Callable[[int], Any], count: int) -> list[tuple[int, str]]:
        return [(port.TensorIndex(), text(port.Name())) for port in tables(get, count)]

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
        custom = code == litert.BuiltinOperator.CUSTOM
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
        options, program = custom_options(op, operator, buffers) if custom else (builtin_options(operator), None)
        inputs, outputs = indices(operator.InputsAsNumpy(), OMITTED), indices(operator.OutputsAsNumpy())
        intermediates = indices(operator.IntermediatesAsNumpy())
        operators.append(Operator(op, inputs, outputs, options, custom, intermediates, program))
    inputs, outputs = indices(table.InputsAsNumpy()), indices(table.OutputsAsNumpy())
    return Subgraph(text(table.Name()), slots, inputs, outputs, operators)
