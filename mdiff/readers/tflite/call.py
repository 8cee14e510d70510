"""One operator as a translation sees it: real-valued inputs, options, and somewhere to emit ops."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from mdiff.graph import Array, Builder, Decoded, Dim, Graph, Tensor, Untranslatable
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.positional import PositionalCall
from mdiff.readers.kit.quantisation import Quantisation
from mdiff.readers.tflite.integer import as_computed
from mdiff.readers.tflite.subgraphs import OMITTED, Operator, Subgraph
from mdiff.readers.tflite.tensors import Slot

Translation = Callable[["Call"], Results]

# These choose among the integer kernels of one computation. With each, the value that says nothing.
KERNEL_OPTIONS = {"asymmetric_quantize_inputs": False, "pot_scale_int16": False, "quantized_bias_type": "float32"}
# These have no part in the meaning, or repeat what the tensors already say.
REDUNDANT = {
    *(*KERNEL_OPTIONS, "validate_indices", "indices_are_sorted", "unique_indices"),
    *("in_data_type", "out_data_type", "output_type", "out_type"),
    *("depth_multiplier", "values_count", "num", "num_splits"),
}
ACTIVATION = "fused_activation_function"
# Outside recurrent and fully connected layers, a fused activation is a clamp. These are none, and so do nothing.
NO_CLAMP = ("TANH", "SIGN_BIT")


class Callees(Protocol):
    """The model's subgraphs, for the operators that call them."""

    unread: list[str]

    def subgraph(self, index: int) -> Subgraph: ...

    def body(self, index: int, outer: Builder, arguments: Sequence[str] | None = None) -> Graph:
        """As a graph. Given `arguments`, it reads those tensors of the graph around it and has no inputs."""

    def append(self, index: int, builder: Builder, arguments: Sequence[str]) -> list[str]:
        """As further nodes of the builder's graph. Returns its outputs."""

    def inline(self, index: int, caller: "Call") -> list[str]:
        """As part of what the caller means, on the caller's operands. Returns its outputs."""


class Call(PositionalCall):
    def __init__(
        self, builder: Builder, operator: Operator, slots: Sequence[Slot], names: Sequence[str], callees: Callees
    ) -> None:
        super().__init__(builder, operator.options)
        self.operator, self.names, self.callees = operator, names, callees
        self.stated_operands = [None if index == OMITTED else slots[index] for index in operator.inputs]
        self.stated_results = [slots[index] for index in operator.outputs]
        self.operands, self.results = as_computed(operator.op, self.stated_operands, self.stated_results)
        self.count = len(self.operands)
        self.coded = False  # whether the translation gives codes, and not real numbers
        self.hints: dict[str, Any] = {}
        self.rounding = self._kernel_options()
        for position, index in enumerate(operator.intermediates):  # the ranges of an integer LSTM's gates
            if scheme := slots[index].quantization:
                self.rounding[f"intermediate {position}"] = (*scheme.scales, *scheme.zero_points)

    def finish(self, results: list[str]) -> list[str]:
        activation = self.option(ACTIVATION) if ACTIVATION in self.unread else "NONE"
        if activation in NO_CLAMP and self.operator.op != "FULLY_CONNECTED":
            self.rounding[ACTIVATION] = f"{activation}, which the CPU kernel ignores"
        else:
            results = [self.activate(activation, x) for x in results]
        if self.coded:
            return results
        return [self._quantize(x, slot) for x, slot in zip(results, self.results, strict=True)]

    def matters(self, name: str) -> bool:
        return name not in REDUNDANT and bool(self.attributes[name])

    def option(self, name: str) -> Any:
        """Where an operator has no options table, the runtime zeroes them all."""
        return self.take(name, 0)

    def listed(self, name: str) -> list[int]:
        """An option that is a vector."""
        return list(self.take(name, ()))

    def _kernel_options(self) -> dict[str, Any]:
        """Those that are set and take effect: converters also write them on float operators."""
        quantized = [slot.dtype for slot in self.operands if slot and (slot.quantization or slot.blocks)]
        if not quantized:
            return {}
        hybrid = not any(slot.quantization for slot in self.results)
        applies = {"asymmetric_quantize_inputs": hybrid, "pot_scale_int16": "int16" in quantized}
        return {
            key: self.attributes[key]
            for key, usual in KERNEL_OPTIONS.items()
            if applies.get(key, True) and self.attributes.get(key, usual) != usual
        }

    def has(self, position: int) -> bool:
        return position < self.count and self.operands[position] is not None

    def slot(self, position: int) -> Slot:
        if (slot := self.operands[position]) is None:
            raise Untranslatable
        return slot

    def __getitem__(self, position: int) -> str:

        slot, name = self.slot(position), self.names[position]
        if slot.blocks:
            ranges, axis, size = slot.blocks
            return self.op("DequantizeLinear", name, *map(self.builder.constant, ranges), axis=axis, block_size=size)
        if slot.quantization is None:
            return name
        if slot.dtype == "int64":  # the bias of 16-bit kernels, which `DequantizeLinear` does not take
            return self.builder.constant(_wide_bias(self.builder.tensor(name), slot.quantization.scales))
        return _quantisation(slot).dequantize(self.builder, name)

    def stated_shape(self, position: int) -> tuple[Dim, ...] | None:
        return self.slot(position).shape

    def is_constant(self, *positions: int) -> bool:
        return all(self.builder.tensor(self.names[position]) is not None for position in positions)

    def array(self, position: int) -> Array:
        return self.builder.array(self.names[position])

    def integers(self, position: int) -> list[int]:
        return [int(value) for value in self.array(position).ravel()]

    def vector(self, position: int) -> str:
        """An input that holds sizes or axes, as the flat int64 tensor that the vocabulary wants."""
        if self.is_constant(position):
            return self.ints(self.integers(position))
        return self.reshape(self.cast(self.names[position], "int64"), [-1])

    @property
    def dtype(self) -> str:

        return "float32" if self.results[0].quantization else self.results[0].dtype

    def activate(self, activation: str, x: str) -> str:
        match activation:
            case "NONE":
                return x
            case "RELU" | "TANH":
                return self.op(activation.title(), x)
        low, high = {"RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}[activation]
        return self.op("Clip", x, self.number(low), self.number(high))

    def _quantize(self, x: str, slot: Slot) -> str:
        return _quantisation(slot).quantize(self.builder, x) if slot.quantization else x


def _quantisation(slot: Slot) -> Quantisation:
    assert slot.quantization
    scales, zero_points, axis = slot.quantization
    is_bias = len(slot.default_shape) == 1  # converters leave the weight's axis on it
    return Quantisation.of(slot.dtype, scales, zero_points, 0 if is_bias else axis)


def _wide_bias(codes: Tensor | None, scales: Sequence[float]) -> Tensor:
    if codes is None or codes.absent or len(codes.shape) != 1 or len(scales) not in (1, codes.size):
        raise Untranslatable
    steps = np.array(scales)

    def decode() -> Array:
        return np.asarray(codes.array() * steps, np.float32)

    def error_bound() -> Array:
        """Such codes are finer than the single precision that they were worked out in."""
        return np.asarray(abs(steps) / 2 + abs(decode()) * 2.0**-22, np.float32)

    return Decoded("float32", codes.shape, decode, storage="int64", nbytes=codes.nbytes, error_bound=error_bound)
