"""One layer, as the translation tables see it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mdiff.graph import Builder, Value
from mdiff.readers.coreml.call import Call
from mdiff.readers.coreml.network import weights
from mdiff.readers.coreml.ops import DEFAULTS, TRANSLATIONS
from mdiff.readers.kit.call import Results

DEFAULT_EPSILON = 1e-6  # what an epsilon of 0 stands for


class Layer(Call):
    """Its inputs are the arguments "x" and "y", and together "values". Every blob holds float32."""

    def __init__(self, builder: Builder, params: Any, inputs: list[str], outputs: int, file: Path | None) -> None:
        tensors = {key: [name] for key, name in zip("xy", inputs)} | {"values": inputs}
        super().__init__(builder, tensors, {}, [Value("float32")] * outputs)
        self.params = params
        self.inputs = inputs
        self.weights: list[str] = []
        self._file = file

    def matters(self, name: str) -> bool:
        """Its arguments are several names for the same inputs."""
        return False

    def weight(self, message: Any, *shape: int, channel_axis: int = 0) -> str:
        tensor = weights.tensor(message, self._file, shape, channel_axis)
        self.weights.append(name := self.builder.constant(tensor))
        return name if tensor.dtype == "float32" else self.cast(name, "float32")

    def bias(self, size: int) -> dict[str, str]:
        """The layer's bias, if it has one, as a MIL argument."""
        return {"bias": self.weight(self.params.bias, size)} if self.params.hasBias else {}

    def stored_count(self, message: Any) -> int:
        return weights.tensor(message, self._file).size

    def mil(self, kind: str, tensors: Mapping[str, str] | None = None, /, **settings: Any) -> Any:
        """Emit what a MIL op means, on the layer's inputs unless `tensors` names others."""
        arguments = {**self.tensors, **{key: [name] for key, name in (tensors or {}).items()}}
        return TRANSLATIONS[kind](Call(self.builder, arguments, DEFAULTS.get(kind, {}) | settings, self.results))

    def number(self, values: Any, model: str = "x") -> str:
        return self.builder.constant(values, "float32")

    def mode(self, field: str = "mode", message: Any = None) -> str:
        """The name of an enum's value, in lower case."""
        message = self.params if message is None else message
        options = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
        return str(options[getattr(message, field)].name.lower())

    def second(self, key: str) -> dict[str, str]:
        """A second input, where there is one, as the MIL argument that it takes the place of."""
        return {key: self["y"]} if "y" in self else {}

    def index(self, position: int) -> str:
        return self.cast(self.inputs[position], "int64")

    def real(self, name: str) -> str:
        return self.cast(name, "float32")

    def not_scalar(self, name: str) -> str:
        """A network has no scalars."""
        return self.unsqueeze(name, 0) if self.builder.value(name).shape == () else name

    def on_images(self, translate: Callable[[str], str]) -> str:
        """Apply an op on [batch, channel, height, width] to a blob with any number of batch axes."""
        x, shape = self["x"], self.value().shape
        if shape is None or len(shape) == 4:
            return translate(x)
        if len(shape) == 3:
            return self.squeeze(translate(self.unsqueeze(x, 0)), 0)
        if len(shape) == 5 and shape[0] == 1:
            return self.unsqueeze(translate(self.squeeze(x, 0)), 0)
        merged = self.op("Concat", self.builder.ints([-1]), self.op("Shape", x, start=-3), axis=0)
        y = translate(self.op("Reshape", x, merged))
        sizes = self.op("Concat", self.op("Shape", x, end=-3), self.op("Shape", y, start=1), axis=0)
        return self.op("Reshape", y, sizes)


LayerTranslation = Callable[[Layer], Results]
