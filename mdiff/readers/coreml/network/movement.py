"""Layers that make, rearrange, slice, gather or scatter values."""

from collections.abc import Callable
from functools import partial
from operator import gt
from typing import Any

from mdiff.graph import Untranslatable
from mdiff.readers.coreml.network.layer import Layer, LayerTranslation
from mdiff.readers.coreml.network.spatial import side_amounts

_SLICE_AXES = {"channel_axis": -3, "height_axis": -2, "width_axis": -1}
_PAD_MODES = {"constant": "constant", "reflection": "reflect", "replication": "replicate"}


def _renamed(kind: str, **fields: str) -> LayerTranslation:
    """A layer that is a MIL op, and the fields that hold that op's arguments."""

    def translate(layer: Layer) -> Any:
        values = {key: getattr(layer.params, field) for key, field in fields.items()}
        return layer.mil(kind, **{key: tuple(v) if hasattr(v, "extend") else v for key, v in values.items()})

    return translate


def _in_order(layer: Layer) -> str:
    """The input, with its channels moved last if the layer counts values that way."""
    if layer.mode() == "channel_first":
        return layer["x"]
    return layer.op("Transpose", layer["x"], perm=(*range(layer.rank() - 3), *(layer.rank() + a for a in (-2, -1, -3))))


def _reshape(layer: Layer) -> str:
    *steps, channels, height, width = layer.params.targetShape
    leading = [*steps, 0] if steps else [0, 0]
    if layer.mode() == "channel_first":
        return layer.reshape(layer["x"], [*leading, channels, height, width])
    return layer.transpose(layer.reshape(_in_order(layer), [*leading, height, width, channels]), 0, 1, 4, 2, 3)


def _permute(layer: Layer) -> str:
    first, *others = [(0, 2, 3, 4)[axis] for axis in layer.params.axis or range(4)]
    return layer.op("Transpose", layer["x"], perm=(first, 1, *others))


def _reorganize(layer: Layer) -> str:
    block = layer.params.blockSize
    return layer.on_images(lambda x: layer.mil(layer.mode(), {"x": x}, block_size=block, upscale_factor=block))


def _padding(layer: Layer) -> Any:
    params = layer.params
    mode = _PAD_MODES[params.WhichOneof("PaddingType")]
    return layer.mil("pad", pad=side_amounts(params.paddingAmounts), mode=mode, constant_val=params.constant.value)


def _constant_pad(layer: Layer) -> Any:
    params = layer.params
    if params.padToGivenOutputSizeMode:
        raise Untranslatable
    return layer.mil("pad", layer.second("pad"), pad=tuple(params.padAmounts), constant_val=params.value)


def _crop(layer: Layer) -> Any:
    if "y" not in layer:
        top, bottom, left, right = side_amounts(layer.params.cropAmounts)
        return layer.mil("crop", crop_height=(top, bottom), crop_width=(left, right))
    start = layer.builder.ints(layer.params.offset[:] or (0, 0))
    end = layer.op("Add", start, layer.op("Shape", layer["y"], start=-2))
    return layer.op("Slice", layer["x"], start, end, layer.builder.ints([-2, -1]))


def _slice(layer: Layer) -> str:
    params = layer.params
    axis = _SLICE_AXES[layer.mode("axis")]
    return layer.slice(layer["x"], (axis, params.startIndex, params.endIndex, params.stride or 1))


def _slice_nd(layer: Layer) -> str:
    """The dynamic form takes its bounds and masks as further inputs, in this order."""
    fields = {"begin": "beginIds", "end": "endIds", "stride": "strides"}
    fields |= {"begin_mask": "beginMasks", "end_mask": "endMasks", "squeeze_mask": "squeezeMasks"}
    tensors = dict(zip(fields, layer.inputs[1:]))
    rank = None if layer.value().shape is None else layer.rank()  # converters write five values whatever the rank
    settings = {key: tuple(getattr(layer.params, field))[:rank] for key, field in fields.items() if key not in tensors}
    if settings.get("begin_mask") and settings.get("squeeze_mask"):  # a squeezed axis takes its index in any case
        settings["begin_mask"] = tuple(map(gt, settings["begin_mask"], settings["squeeze_mask"]))
    return layer.not_scalar(layer.mil("slice_by_index", tensors, **settings))


def _slice_by_size(layer: Layer) -> str:
    start, ints = layer.index(1), layer.builder.ints
    end = layer.op("Add", start, ints(layer.params.size))
    return layer.op("Slice", layer["x"], start, end, ints([layer.params.axis]))


def _split_nd(layer: Layer) -> Any:
    sizes = {"split_sizes": tuple(layer.params.splitSizes)} if layer.params.splitSizes else {}
    return layer.mil("split", axis=layer.params.axis, **sizes)


def _squeeze(layer: Layer) -> str:
    return layer.not_scalar(layer.mil("squeeze", **({} if layer.params.squeezeAll else {"axes": layer.params.axes})))


def _tile(layer: Layer) -> Any:
    if "y" in layer:
        ones = layer.builder.ints([1] * (layer.rank() - layer.size(0, "y")))
        return layer.op("Tile", layer["x"], layer.op("Concat", ones, layer.index(1), axis=0))
    reps = tuple(layer.params.reps)
    return layer.mil("tile", reps=(1,) * (layer.rank() - len(reps)) + reps)


def _target_shape(form: str, layer: Layer, position: int) -> str:
    """Three forms of each layer that needs a shape: it is a setting, an input's shape, or an input's values."""
    if form == "Static":
        return layer.builder.ints(layer.params.targetShape[:])
    return layer.op("Shape", layer.inputs[position]) if form == "Like" else layer.index(position)


def _to_shape(kind: str, form: str, layer: Layer) -> str:
    return layer.op(kind, layer["x"], _target_shape(form, layer, 1))


def _fill(form: str, layer: Layer) -> str:
    return layer.op("Expand", layer.number(layer.params.value), _target_shape(form, layer, 0))


def _range(layer: Layer) -> str:
    given = [layer.reshape(name, []) for name in layer.inputs]
    fields = ("endValue", "startValue", "stepSizeValue")[len(given) :]
    end, start, step = given + [layer.number(getattr(layer.params, field)) for field in fields]
    return layer.op("Range", start, end, step)


def _gather(kind: str, layer: Layer) -> Any:
    return layer.mil(kind, {"indices": layer.index(1)}, axis=getattr(layer.params, "axis", 0))


def _scatter(kind: str, layer: Layer) -> Any:
    tensors = {"data": layer["x"], "indices": layer.index(1), "updates": layer.inputs[2]}
    return layer.mil(kind, tensors, axis=getattr(layer.params, "axis", 0), mode=layer.mode().removeprefix("scatter_"))


def _one_hot(layer: Layer) -> Any:
    params = layer.params
    tensors = {"indices": layer.index(0)} | layer.second("one_hot_vector_size")
    settings = {"axis": params.axis, "on_value": params.onValue, "off_value": params.offValue}
    return layer.mil("one_hot", tensors, one_hot_vector_size=params.oneHotVectorSize, **settings)


def _triangle(upper: int) -> Callable[[Layer], str]:
    return lambda layer: layer.op("Trilu", layer["x"], layer.builder.ints(layer.params.k), upper=upper)


def _reverse(layer: Layer) -> Any:
    return layer.mil("reverse", axes=[axis for axis, is_reversed in enumerate(layer.params.reverseDim) if is_reversed])


def _reverse_sequence(layer: Layer) -> Any:
    axes = {"batch_axis": layer.params.batchAxis, "seq_axis": layer.params.sequenceAxis}
    return layer.mil("reverse_sequence", {"lengths": layer["y"]}, **axes)


_FORMS = ("Static", "Like", "Dynamic")

TRANSLATIONS: dict[str, LayerTranslation] = {
    **{f"broadcastTo{form}": partial(_to_shape, "Expand", form) for form in _FORMS},
    **{f"fill{form}": partial(_fill, form) for form in _FORMS},
    **{f"reshape{form}": partial(_to_shape, "Reshape", form) for form in _FORMS},
    "concat": lambda layer: layer.op("Concat", *layer.inputs, axis=-5 if layer.params.sequenceConcat else -3),
    "concatND": _renamed("concat", axis="axis", interleave="interleave"),
    "constantPad": _constant_pad,
    "crop": _crop,
    "expandDims": _renamed("expand_dims", axes="axes"),
    "flatten": lambda layer: layer.reshape(_in_order(layer), [0] * (layer.rank() - 3) + [-1, 1, 1]),
    "flattenTo2D": _renamed("flatten2d", axis="axis"),
    "gather": partial(_gather, "gather"),
    "gatherAlongAxis": partial(_gather, "gather_along_axis"),
    "gatherND": partial(_gather, "gather_nd"),
    "getShape": lambda layer: layer.real(layer.op("Shape", layer["x"])),
    "lowerTriangular": _triangle(0),
    "matrixBandPart": _renamed("band_part", lower="numLower", upper="numUpper"),
    "oneHot": _one_hot,
    "padding": _padding,
    "permute": _permute,
    "rangeDynamic": _range,
    "rangeStatic": _range,
    "rankPreservingReshape": partial(_to_shape, "Reshape", "Static"),
    "reorganizeData": _reorganize,
    "reshape": _reshape,
    "reverse": _reverse,
    "reverseSeq": _reverse_sequence,
    "scatter": partial(_scatter, "scatter"),
    "scatterAlongAxis": partial(_scatter, "scatter_along_axis"),
    "scatterND": partial(_scatter, "scatter_nd"),
    "sequenceRepeat": lambda layer: layer.mil("tile", reps=(layer.params.nRepetitions or 1, 1, 1, 1, 1)),
    "slice": _slice,
    "sliceBySize": _slice_by_size,
    "sliceDynamic": _slice_nd,
    "sliceStatic": _slice_nd,
    "slidingWindows": _renamed("sliding_windows", axis="axis", size="windowSize", stride="step"),
    "split": lambda layer: layer.mil("split", axis=-3, num_splits=layer.params.nOutputs),
    "splitND": _split_nd,
    "squeeze": _squeeze,
    "stack": _renamed("stack", axis="axis"),
    "tile": _tile,
    "transpose": _renamed("transpose", perm="axes"),
    "upperTriangular": _triangle(1),
    "whereNonZero": lambda layer: layer.real(layer.mil("non_zero")),
}
