"""One use of a MIL op, as the translation tables see it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mdiff.graph import Builder, Dim, Tensor, Untranslatable, Value
from mdiff.readers.kit import call
from mdiff.readers.kit.inference import is_setting


class Call(call.Call):
    """Hands out arguments as tensors or as settings, and remembers which way each one went."""

    def __init__(
        self,
        builder: Builder,
        tensors: Mapping[str, Sequence[str]],
        settings: Mapping[str, Any],
        results: Sequence[Value] = (Value(),),
        opset: int = 15,
    ) -> None:
        super().__init__(builder, tensors)
        self.tensors = tensors
        self.settings = settings  # for the arguments that `tensors` lacks
        self.results = results
        self.opset = opset
        self.operands: dict[str, None] = {}

    def __contains__(self, key: str) -> bool:
        return key in self.tensors or key in self.settings

    def __getitem__(self, key: str) -> str:
        """The tensor that an argument names."""
        (name,) = self.many(key)
        return name

    def many(self, key: str) -> Sequence[str]:
        self.unread.discard(key)
        self.operands[key] = None
        return self.tensors[key]

    def get(self, key: str, otherwise: Any = None) -> Any:
        """An argument that must be constant, as a number, a string or a tuple."""
        if key not in self.tensors:
            return self.settings.get(key, otherwise)
        if not self.is_setting(key):
            raise Untranslatable
        self.unread.discard(key)
        return setting(self.constant(key))

    def each(self, key: str) -> list[Any]:
        """The values of an argument that lists several constants."""
        self.unread.discard(key)
        return [self.builder.array(name).item() for name in self.tensors[key]]

    def need(self, key: str) -> Any:
        if key not in self:
            raise Untranslatable
        return self.get(key)

    def choice(self, key: str, options: Mapping[Any, Any]) -> Any:
        """What a mode is called in the vocabulary. Core ML ignores the case of modes."""
        mode = self.need(key)
        return options[mode.lower() if isinstance(mode, str) else mode]

    def is_setting(self, key: str) -> bool:
        return key not in self.tensors or is_setting(self.builder.tensor(self.tensors[key][0]))

    def constant(self, key: str) -> Tensor:
        tensor = self.builder.tensor(self.tensors[key][0])
        if tensor is None:
            raise Untranslatable
        return tensor

    def ints(self, key: str) -> str:
        """An argument as the int64 tensor that ONNX wants for shapes, axes and indices."""
        if self.is_setting(key):
            return self.builder.ints(self.need(key))
        return self.cast(self[key], "int64")

    def vector(self, key: str) -> str:
        """A scalar argument as an int64 tensor of one element."""
        if self.is_setting(key):
            return self.builder.ints(np.reshape(self.need(key), 1))
        return self.reshape(self.ints(key), [1])

    def like(self, key: str, model: str = "x") -> str:
        """An optional argument in the type of another; from iOS 17 on, the two may differ."""
        if key not in self.tensors:
            return self.number(self.settings[key], model) if key in self.settings else ""
        own, wanted = self.value(key).dtype, self.value(model).dtype
        return self.cast(self[key], wanted) if own and wanted and own != wanted else self[key]

    def number(self, values: Any, model: str = "x") -> str:
        return self.builder.constant(values, self.value(model).dtype or "float32")

    def value(self, key: str = "x") -> Value:
        return self.builder.value(self.tensors[key][0])

    def shape(self, key: str = "x") -> tuple[Dim, ...]:
        shape = self.value(key).shape
        if shape is None:
            raise Untranslatable
        return shape

    def rank(self, key: str = "x") -> int:
        return len(self.shape(key))

    def size(self, axis: int, key: str = "x") -> int:
        return self.static(self.shape(key)[axis])


Translation = Callable[[Call], call.Results]


def setting(tensor: Tensor) -> Any:
    """A small constant as an attribute. Half precision stays recognisable, so that rounding can be told from change."""
    values = tensor.array()
    if not tensor.shape:
        return values[()] if tensor.dtype == "float16" else values.item()
    return tuple(values.ravel() if tensor.dtype == "float16" else values.ravel().tolist())
