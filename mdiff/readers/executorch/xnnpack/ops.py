"""What XNNPACK's nodes mean. Images have their channels last, so each op on them stands between two transposes."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from mdiff.graph import Builder, Dim, Node, Op, Untranslatable
from mdiff.readers.executorch.xnnpack.tensors import Slot
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.positional import PositionalCall, on_channels_last, renamed

Translation = Callable[["Call"], Results]

TRANSPOSED, TENSORFLOW, ALIGN_CORNERS, KEEP_DIMS = 0x1, 0x4, 0x8, 0x40  # flags


class Call(PositionalCall):
    def __init__(self, builder: Builder, node: Node, operands: Sequence[Slot], results: Sequence[Slot]) -> None:
        super().__init__(builder, node.attributes)
        self.operands, self.results, self._node = operands, results, node
        self.count = len(operands)

    @property
    def dtype(self) -> str:
        return "float32" if self.results[0].value.encoding else self.results[0].value.dtype

    def stated_shape(self, position: int) -> tuple[Dim, ...] | None:
        return self.operands[position].value.shape

    def __getitem__(self, position: int) -> str:
        """An input, as real numbers of the type that the node computes in."""
        slot = self.operands[position]
        real = slot.real(self.builder, self._node.inputs[position])
        is_coded = slot.value.encoding or slot.scales
        return real if ("float32" if is_coded else slot.value.dtype) == self.dtype else self.cast(real, self.dtype)

    def flag(self, known: int) -> bool:
        if self.take("flags") & ~known:
            raise Untranslatable
        return bool(self.take("flags"))

    def listed(self, name: str) -> tuple[int, ...]:
        """An attribute that has an item for each axis."""
        self.expect(rank=len(items := tuple(self.take(name))))
        return items

    def finish(self, results: list[str]) -> list[str]:
        if "flags" in self.unread:
            self.flag(0)
        limits = self.take("output_min", -inf), self.take("output_max", inf)
        if limits != (-inf, inf):
            results = [self.op("Clip", x, *map(self.number, limits)) for x in results]
        return [slot.coded(self.builder, x) for x, slot in zip(results, self.results, strict=True)]

    def rounding(self) -> dict[str, Any] | None:
        """An input that is quantised at run time counts as its real values, as in TFLite's hybrid kernels."""
        axes = [slot.scheme["axes"] for slot in self.operands if slot.scheme["type"] == "PerToken"]
        return {"dynamic quantisation": f"int8, with one scale over the last {axes[0]} axes"} if axes else None

    def literal(self) -> Op:
        node, slots = self._node, enumerate((*self.operands, *self.results))
        schemes = {f"quantisation{at}": str(slot.scheme) for at, slot in slots if slot.scheme["type"]}
        return Op(f"xnnpack.{node.op}", node.inputs, node.outputs, {**node.attributes, **schemes})


def _pair(c: Call, prefix: str = "") -> tuple[int, int]:
    return c.take(f"{prefix}height"), c.take(f"{prefix}width")


def _window(c: Call) -> dict[str, Any]:
    pads = tuple(c.take(f"padding_{side}") for side in ("top", "left", "bottom", "right"))
    return {"kernel_shape": _pair(c), "strides": _pair(c, "stride_"), "dilations": _pair(c, "dilation_"), "pads": pads}


def _filter(c: Call, *, depthwise: bool = False) -> tuple[int, int, int]:
    """The number of groups and the channels into and out of each, if the filter has the shape that they say."""
    groups, inputs, outputs = map(c.take, ("groups", "group_inputs", "group_outputs"))
    ends = (inputs, groups * outputs) if depthwise else (groups * outputs, inputs)
    if c.operands[1].dims != (ends[0], *_pair(c), ends[1]):
        raise Untranslatable
    return groups, inputs, outputs


def _convolution(*, depthwise: bool) -> Translation:
    def convolve(c: Call, x: str) -> str:
        c.expect(adjustment_height=0, adjustment_width=0)
        weight = c.transpose(c[1], *((3, 0, 1, 2) if depthwise else (0, 3, 1, 2)))
        return c.op("Conv", x, weight, *c.inputs(2), group=_filter(c, depthwise=depthwise)[0], **_window(c))

    return on_channels_last(convolve)


def _deconvolution(c: Call, x: str) -> str:
    groups, inputs, outputs = _filter(c)
    weight = c.transpose(c.reshape(c[1], [groups, outputs, *_pair(c), inputs]), 0, 4, 1, 2, 3)
    weight = c.reshape(weight, [groups * inputs, outputs, *_pair(c)])
    extra = _pair(c, "adjustment_")
    return c.op("ConvTranspose", x, weight, *c.inputs(2), group=groups, output_padding=extra, **_window(c))


def _pool(kind: str, **fixed: Any) -> Translation:
    def pool(c: Call, x: str) -> str:
        c.flag(KEEP_DIMS)  # which a pool always does
        return c.op(kind, x, **_window(c) | fixed)

    return on_channels_last(pool)


def _resize(c: Call, x: str) -> str:
    mode = {0: "half_pixel", TENSORFLOW: "asymmetric", ALIGN_CORNERS: "align_corners"}[c.take("flags")]
    return c.op("Resize", x, "", "", c.ints(_pair(c)), axes=(2, 3), mode="linear", coordinate_transformation_mode=mode)


def _fully_connected(c: Call) -> Results:
    product = c.op("MatMul", c[0], c[1] if c.flag(TRANSPOSED) else c.transpose(c[1], 1, 0))
    return c.add(product, c.optional(2))


def _batch_matmul(c: Call) -> Results:
    return c.op("MatMul", c[0], c.swap_last_axes(c[1], c.rank(1)) if c.flag(TRANSPOSED) else c[1])


def _mean(c: Call, axes: Sequence[int]) -> Results:
    return c.op("ReduceMean", c[0], c.ints(axes), keepdims=int(c.flag(KEEP_DIMS)))


def _slice(c: Call) -> Results:
    spans = enumerate(zip(c.listed("offsets"), c.listed("sizes"), c.operands[0].dims, strict=True))
    return c.slice(c[0], *((axis, at, at + size) for axis, (at, size, whole) in spans if at or size != whole))


def _pad(c: Call) -> Results:
    return c.op("Pad", c[0], c.ints(c.take("before") + c.take("after")), c.number(c.take("value")))


_KINDS = {
    **{kind: kind for kind in ("Abs", "Add", "Cos", "Div", "Exp", "Floor", "Gelu", "Log", "Sigmoid", "Sin")},
    **{"Softmax": "Softmax", "Tanh": "Tanh", "Ceiling": "Ceil", "Hardswish": "HardSwish", "Maximum": "Max"},
    **{"Minimum": "Min", "Multiply": "Mul", "Negate": "Neg", "PReLU": "PRelu", "SquareRoot": "Sqrt", "Subtract": "Sub"},
}

TRANSLATIONS: dict[str, Translation] = {
    **{name: renamed(kind) for name, kind in _KINDS.items()},
    **dict.fromkeys(("Clamp", "Convert", "Copy"), lambda c: c[0]),  # all that they do, every node does
    **{f"Concatenate{n}": lambda c: c.op("Concat", *c.inputs(), axis=c.take("axis")) for n in (2, 3, 4, 5)},
    "ApproxGelu": renamed("Gelu", approximate="tanh"),
    "AvgPooling2d": _pool("AveragePool", dilations=(1, 1)),
    "BatchMatrixMultiply": _batch_matmul,
    "Conv2d": _convolution(depthwise=False),
    "ConvTranspose2d": on_channels_last(_deconvolution),
    "DepthToSpace2d": on_channels_last(lambda c, x: c.op("DepthToSpace", x, blocksize=c.take("block_size"))),
    "DepthwiseConv2d": _convolution(depthwise=True),
    "ELU": lambda c: c.op("Elu", c[0], alpha=c.take("alpha")),
    "FullyConnected": _fully_connected,
    "GlobalAvgPooling2d": lambda c: _mean(c, (-3, -2)),
    "LeakyReLU": lambda c: c.op("LeakyRelu", c[0], alpha=c.take("slope")),
    "MaxPooling2d": _pool("MaxPool"),
    "ReciprocalSquareRoot": lambda c: c.rsqrt(c[0]),
    "Square": lambda c: c.square(c[0]),
    "StaticConstantPad": _pad,
    "StaticMean": lambda c: _mean(c, c.take("axes")),
    "StaticReshape": lambda c: c.reshape(c[0], [size or -1 for size in c.listed("shape")]),
    "StaticResizeBilinear2D": on_channels_last(_resize),
    "StaticSlice": _slice,
    "StaticTranspose": lambda c: c.transpose(c[0], *c.listed("perm")),
}
