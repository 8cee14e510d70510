"""What a model says about its inputs, outputs and itself, whether in a protobuf, in MIL text or in metadata.json."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mdiff.graph import Graph, Model, Shape, Value

_ARRAY_DTYPES = {65552: "float16", 65568: "float32", 65600: "float64", 131080: "int8", 131104: "int32"}
_SCALARS = {"int64Type": "int64", "doubleType": "float64", "stringType": "string"}
_COLOR_SPACES = {10: "Grayscale", 20: "RGB", 30: "BGR", 40: "Grayscale16Half"}
_TOOL_KEYS = ("com.github.apple.coremltools.", "coremltoolsVersion", "com.apple.createml.")
_AUTHOR_KEYS = ("shortDescription", "version", "author", "license")


@dataclass(slots=True)
class Feature:
    """An input or output."""

    name: str
    value: Value = field(default_factory=Value)  # its shape is the default one
    ranges: Sequence[tuple[int, int]] = ()  # per axis; an upper bound of -1 is none
    choices: Sequence[Shape] = ()
    color_space: str = ""

    @property
    def flexible_value(self) -> Value:
        """The value, with each size that may vary left unknown."""
        bounds = self.ranges or [(min(sizes), max(sizes)) for sizes in zip(*self.choices)]
        if len({len(shape) for shape in self.choices}) > 1:
            return Value(self.value.dtype)
        shape = tuple(low if low == high else None for low, high in bounds)
        return self.value._replace(shape=shape or self.value.shape)


def from_protobuf(message: Any) -> Feature:
    kind = message.type.WhichOneof("Type")
    if kind == "imageType":
        return _image(message.name, message.type.imageType)
    if kind not in ("multiArrayType", "stateType"):
        return Feature(message.name, Value(_SCALARS[kind], ()) if kind in _SCALARS else Value())
    array = message.type.multiArrayType if kind == "multiArrayType" else message.type.stateType.arrayType
    return Feature(
        message.name,
        Value(_ARRAY_DTYPES.get(array.dataType, ""), tuple(array.shape) or None),
        [(size.lowerBound, size.upperBound) for size in array.shapeRange.sizeRanges],
        [tuple(choice.shape) for choice in array.enumeratedShapes.shapes],
    )


def _image(name: str, image: Any) -> Feature:
    color_space = _COLOR_SPACES.get(image.colorSpace, "")
    channels = 1 if color_space.startswith("Gray") else 3
    feature = Feature(name, Value("float32", (1, channels, image.height, image.width)), color_space=color_space)
    feature.choices = [(1, channels, size.height, size.width) for size in image.enumeratedSizes.sizes]
    if image.HasField("imageSizeRange"):
        sides = image.imageSizeRange.heightRange, image.imageSizeRange.widthRange
        feature.ranges = [(1, 1), (channels, channels), *((side.lowerBound, side.upperBound) for side in sides)]
    return feature


def from_mil(attributes: Mapping[str, Any]) -> Iterator[Feature]:
    """The flexible inputs that the compiler notes on a function."""
    notes = dict(attributes.get("FlexibleShapeInformation", ()))
    for name, default in notes.get("DefaultShapes", {}).items():
        ranges = [(int(low), int(high)) for low, high in notes.get("RangeDims", {}).get(name, ())]
        listed = (shapes[name] for shapes in notes.get("EnumeratedShapes", {}).values() if name in shapes)
        choices = {tuple(map(int, shape)) for shape in listed}
        yield Feature(name, Value("", tuple(map(int, default))), ranges, sorted(choices))


def from_json(schema: Mapping[str, Any]) -> Feature:
    return Feature(str(schema["name"]), color_space=str(schema.get("colorspace", "")))


def describe_ports(graph: Graph, features: Iterable[Feature]) -> None:
    """Put the ports in the declared order, and add what only the declaration knows."""
    features = list(features)
    order = {feature.name: position for position, feature in enumerate(features)}
    for ports in graph.inputs, graph.outputs:
        ports.sort(key=lambda port: (order.get(port.name, len(features)), port.name))
    flexible = {feature.name: feature for feature in features if feature.flexible_value != feature.value}
    for port in graph.inputs:
        if feature := flexible.get(port.name):
            default = tuple(size for size in feature.value.shape or () if isinstance(size, int))
            port.default_shape = default or None
            port.ranges, port.choices = feature.ranges, feature.choices
    spaces = {feature.name: feature.color_space for feature in features}
    for port in (*graph.inputs, *graph.outputs):
        port.channels = spaces.get(port.name, "")


def describe_model(model: Model, author_fields: Sequence[Any], user_defined: Mapping[str, Any]) -> None:
    """`author_fields` are the description, version, author and licence."""
    model.metadata |= {key: str(value) for key, value in zip(_AUTHOR_KEYS, author_fields) if value}
    for key, value in sorted(user_defined.items()):
        (model.provenance if key.startswith(_TOOL_KEYS) else model.metadata)[key] = str(value)


def describe_from_json(model: Model, described: Mapping[str, Any]) -> None:
    describe_model(model, [described.get(key) for key in _AUTHOR_KEYS], described.get("userDefinedMetadata", {}))
