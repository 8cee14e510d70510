"""Between a caller's arrays and a network's blobs, which are float32 and, in older networks, of rank 5."""

from typing import Any, NamedTuple

from mdiff.graph import Builder, Value, dtypes
from mdiff.readers.coreml.interface import Feature

_ADDED_AXES = {2: (0, 3, 4), 4: (0,)}  # by rank, on the way to [step, batch, channel, height, width]


class Conversion(NamedTuple):
    """Of one input or output."""

    value: Value  # the caller's side
    added_axes: tuple[int, ...] = ()

    def to_blob(self, builder: Builder, name: str) -> str:
        if self.value.dtype not in ("", "float32"):
            name = builder.op("Cast", name, to=dtypes.CODES["float32"])
        return builder.op("Unsqueeze", name, builder.ints(self.added_axes)) if self.added_axes else name

    def from_blob(self, builder: Builder, name: str) -> str:
        if self.added_axes and self.value.shape and None not in self.value.shape:
            name = builder.op("Reshape", name, builder.ints((-1, *self.value.shape[1:])))
        elif self.added_axes:
            name = builder.op("Squeeze", name, builder.ints(self.added_axes))
        return name if self.value.dtype == "float32" else builder.op("Cast", name, to=dtypes.CODES[self.value.dtype])


def conversion(feature: Feature, network: Any) -> Conversion:
    """An array of a rank-5 network is declared without its batch axis; it gets one here, as in every other format."""
    value = feature.flexible_value
    if feature.color_space:
        return Conversion(value, () if network.imageInputShapeMapping else _ADDED_AXES[4])
    if network.arrayInputShapeMapping or value.shape is None or len(value.shape) not in (1, 3):
        return Conversion(value)
    return Conversion(value._replace(shape=(1, *value.shape)), _ADDED_AXES[len(value.shape) + 1])
