"""One layer as a translation sees it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mdiff.graph import Array, Builder, Dim, Inline, Tensor, Untranslatable, dtypes
from mdiff.readers.kit.call import REQUIRED, Results
from mdiff.readers.kit.files import MAX_RANK
from mdiff.readers.kit.positional import PositionalCall
from mdiff.readers.openvino.document import DTYPES, Layer, Source, listed

Translation = Callable[["Call"], Results]

LARGEST_SETTING = 1 << 16  # values that a translation may read while the model is opened


class Call(PositionalCall):
    def __init__(self, builder: Builder, layer: Layer, tensors: Mapping[Source, str]) -> None:
        super().__init__(builder, layer.attributes)
        self.layer, self.tensors = layer, tensors
        self.count = len(layer.inputs)
        self._unused = set(range(self.count))

    def finish(self, results: list[str]) -> list[str]:
        if self._unused:
            raise Untranslatable
        return results

    def word(self, name: str, meanings: Mapping[Any, Any], default: Any = REQUIRED) -> Any:
        """What an attribute means, of the values that the translation knows."""
        return meanings[self.take(name, default)]

    def numbers(self, name: str, default: Any = REQUIRED) -> tuple[int, ...]:
        return tuple(map(int, listed(self.take(name, default))))

    def typed(self, x: str, name: str, default: Any = "i64") -> str:
        """Cast to the type that an attribute names."""
        return self.cast(x, self.word(name, DTYPES, default))

    def __getitem__(self, position: int) -> str:
        self._unused.discard(position)
        return self.tensors[self.layer.inputs[position]]

    def skip(self, *positions: int) -> None:
        """Pass over inputs that have no effect on results."""
        self._unused.difference_update(positions)

    @property
    def dtype(self) -> str:
        return self.dtype_of(0)

    def dtype_of(self, position: int) -> str:
        return self.builder.value(self[position]).dtype

    def stated_shape(self, position: int) -> tuple[Dim, ...] | None:
        return self.builder.value(self.tensors[self.layer.inputs[position]]).shape

    def stored(self, source: Source) -> Tensor | None:
        """The constant that a tensor is, also where it is stored in a narrower type than it is used in."""
        layer = source.layer
        if layer.type == "Range" and layer.opset:
            return self._counted(layer)
        if layer.type != "Convert" or len(layer.inputs) != 1:
            return self.builder.tensor(self.tensors[source])
        tensor = self.builder.tensor(self.tensors[layer.inputs[0]])
        bits = {"f16": 16, "f32": 32}.get(layer.attributes.get("destination_type", ""), 0)
        return tensor if tensor and dtypes.BITS.get(tensor.dtype, bits) < bits else None

    def _counted(self, layer: Layer) -> Tensor | None:
        """A short Range of whole numbers, as which the ONNX importer writes a norm's axes."""
        bounds = [self.builder.tensor(self.tensors[source]) for source in layer.inputs]
        given = [it.array().item() for it in bounds if it and it.size == 1 and it.dtype == "int64" and not it.absent]
        if len(given) != 3 or not given[2] or layer.outputs[0].value.dtype != "int64":
            return None
        return None if range(*given)[MAX_RANK:] else Inline(np.arange(*given))

    def is_constant(self, *positions: int) -> bool:
        """Whether these inputs are settings whose values are at hand."""
        tensors = (self.stored(self.layer.inputs[position]) for position in positions)
        return all(tensor and not tensor.absent and tensor.size <= LARGEST_SETTING for tensor in tensors)

    def array(self, position: int) -> Array:
        self.skip(position)
        if not self.is_constant(position) or (tensor := self.stored(self.layer.inputs[position])) is None:
            raise Untranslatable
        return tensor.array()

    def real(self, position: int) -> float | np.float16:
        """An input as an attribute, which stays in half precision if it is stored so."""
        (value,) = self.array(position).ravel()
        return value if isinstance(value, np.float16) else float(value)

    def integers(self, position: int) -> list[int]:
        return [int(value) for value in self.array(position).ravel()]

    def integer(self, position: int) -> int:
        (value,) = self.integers(position)
        return value

    def indices(self, position: int) -> str:
        return self[position] if self.dtype_of(position) == "int64" else self.cast(self[position], "int64")

    def vector(self, position: int) -> str:
        """An input that holds sizes or axes, as the flat int64 tensor that the vocabulary wants."""
        if self.is_constant(position):
            return self.ints(self.integers(position))
        return self.indices(position) if self.rank(position) == 1 else self.reshape(self.indices(position), [-1])

    def scalar(self, position: int) -> str:
        return self.reshape(self[position], []) if self.rank(position) else self[position]
