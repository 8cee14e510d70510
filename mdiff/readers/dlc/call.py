"""One op as a translation sees it: real-valued inputs, parameters, and somewhere to emit ops."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mdiff.graph import UNSTATED, Absent, Builder, Dim, Encoding, Node, Op, Shape, Untranslatable
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.positional import PositionalCall
from mdiff.readers.kit.quantisation import Quantisation

NOT_IN_DUMP = "a DLC dump holds no weight values"

BOOKKEEPING = {"bias_op_name"}  # parameters without effect

Translation = Callable[["Call"], Results]

# Per quantised tensor: its one encoding, one for each channel, or none where the dump leaves them out.
Encodings = Mapping[str, Sequence[Encoding]]


class Call(PositionalCall):
    def __init__(self, builder: Builder, node: Node, encodings: Encodings) -> None:
        super().__init__(builder, node.attributes)
        self.node, self._encodings = node, encodings
        self.count = len(node.inputs)

    def finish(self, results: list[str]) -> list[str]:
        return [
            self._quantisation(name).quantize(self.builder, x) if name in self._encodings else x
            for x, name in zip(results, self.node.outputs, strict=True)
        ]

    def matters(self, name: str) -> bool:
        """A dump's parameters vary with the SDK's release. Those left unread are listed as not compared."""
        return False

    def literal(self) -> Op:
        attrs = {key: self.get(key) for key in self.attributes if key not in BOOKKEEPING}
        return Op(f"dlc.{self.node.op}", self.node.inputs, self.node.outputs, attrs)

    def get(self, key: str, default: Any = UNSTATED) -> Any:
        """A parameter, with truth values as numbers."""
        value = self.take(key, default)
        return int(value) if isinstance(value, bool) else value

    def real(self, key: str) -> float | str:
        return UNSTATED if (value := self.get(key)) == UNSTATED else float(value)

    def integer(self, key: str) -> int | str:
        return UNSTATED if (value := self.get(key)) == UNSTATED else int(value)

    def integers(self, key: str) -> tuple[int, ...] | str:
        return UNSTATED if self.get(key) == UNSTATED else self.need(key)

    def need(self, key: str) -> tuple[int, ...]:
        """A parameter without which the op cannot be written, flattened."""
        return tuple(np.asarray(self.get(key), np.int64).ravel().tolist())

    def decode(self, key: str, codes: Mapping[Any, str]) -> str:
        """What a code means. An unknown one stays unused, and so is reported."""
        return codes[self.get(key)] if self.node.attributes.get(key) in codes else UNSTATED

    def __getitem__(self, position: int) -> str:

        name = self.node.inputs[position]
        return self._quantisation(name).dequantize(self.builder, name) if name in self._encodings else name

    def stated_shape(self, position: int) -> tuple[Dim, ...] | None:
        return self.builder.value(self.node.inputs[position]).shape

    def is_shaped(self, position: int) -> bool:
        return self.stated_shape(position) is not None

    def result_shape(self, position: int = 0) -> Shape:
        if (shape := self.builder.value(self.node.outputs[position]).shape) is None:
            raise Untranslatable
        return tuple(map(self.static, shape))

    @property
    def dtype(self) -> str:
        return self.real_dtype(self.node.outputs[0])

    def real_dtype(self, name: str) -> str:
        return "float32" if name in self._encodings else self.builder.value(name).dtype or "float32"

    def number(self, value: float | str, dtype: str = "") -> str:
        if value == UNSTATED:
            return self.builder.constant(Absent(self.dtype, (), NOT_IN_DUMP))
        return super().number(float(value), dtype)

    def cast_to_result(self, x: str, position: int = 0) -> str:
        return self.cast(x, self.real_dtype(self.node.outputs[position]))

    def weight(self, position: int, *perm: int) -> str:
        """A weight in the vocabulary's order of axes. Old dumps give it no shape, so there is nothing to order."""
        return self.transpose(self[position], *perm) if self.is_shaped(position) else self[position]

    def _quantisation(self, name: str) -> Quantisation:
        encodings = self._encodings[name]
        dtype, shape, _ = self.builder.value(name)
        # A bias and a fully connected weight have their output channels first, a filter has them last.
        axis = 0 if self.node.op == "FullyConnected" or not shape else len(shape) - 1
        if len(encodings) == 1 or (encodings and shape and shape[axis] == len(encodings)):
            return Quantisation.of(dtype, [it.scale for it in encodings], [it.zero_point for it in encodings], axis)
        return Quantisation(Absent("float32", (), NOT_IN_DUMP), Absent(dtype, (), NOT_IN_DUMP))
