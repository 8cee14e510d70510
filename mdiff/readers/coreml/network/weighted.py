"""Convolution, pooling, resampling, matrix products and normalisation."""

from typing import Any

from mdiff.graph import Untranslatable
from mdiff.readers.coreml.network.layer import TINY, Layer, LayerTranslation

_POOLS = {"max": "max_pool", "average": "avg_pool", "l2": "l2_pool"}
_GLOBAL_POOLS = {"max": "GlobalMaxPool", "average": "GlobalAveragePool", "l2": "GlobalLpPool"}
_SAMPLING = {
    "strict_align_endpoints_mode": "strict_align_corners",
    "align_endpoints_mode": "align_corners",
    "upsample_mode": "default",
    "roi_align_mode": "offset_corners",
}
_SIDES_3D = ("Front", "Back", "Top", "Bottom", "Left", "Right")


def borders(amounts: Any) -> tuple[int, ...]:
    """Top, bottom, left, right."""
    return tuple(size for edge in amounts.borderAmounts for size in (edge.startEdgeSize, edge.endEdgeSize)) or (0,) * 4


def _window(params: Any) -> dict[str, Any]:
    strides = {"strides": tuple(params.stride) or (1, 1)}
    if params.HasField("same"):
        return strides | {"pad_type": "same_lower" if params.same.asymmetryMode else "same"}
    return strides | {"pad_type": "custom", "pad": borders(params.valid.paddingAmounts)}


def _window_3d(layer: Layer) -> dict[str, Any]:
    pad = tuple(getattr(layer.params, f"customPadding{side}") for side in _SIDES_3D)
    return {"strides": _sizes_3d(layer, "stride"), "pad_type": layer.mode("paddingType"), "pad": pad}


def _sizes_3d(layer: Layer, what: str) -> tuple[int, ...]:
    return tuple(getattr(layer.params, what + axis) for axis in ("Depth", "Height", "Width"))


def _convolve(layer: Layer, x: str, channels: int, kernel: tuple[int, ...], **settings: Any) -> Any:
    """`channels` is the size of the weights' axis that goes with the input."""
    params, groups = layer.params, layer.params.nGroups or 1
    if "y" in layer:
        weight = layer["y"]
    elif params.isDeconvolution:
        weight = layer.weight(params.weights, channels, params.outputChannels // groups, *kernel, channel_axis=1)
    else:
        weight = layer.weight(params.weights, params.outputChannels, channels, *kernel)
    tensors = {"x": x, "weight": weight, **_bias(layer, params.outputChannels)}
    if params.isDeconvolution and params.outputShape:
        settings["output_shape"] = tuple(params.outputShape)
    return layer.mil("conv_transpose" if params.isDeconvolution else "conv", tensors, groups=groups, **settings)


def _convolution(layer: Layer) -> str:
    params = layer.params
    kernel, settings = tuple(params.kernelSize) or (3, 3), _window(params) | {"dilations": tuple(params.dilationFactor)}
    return layer.on_images(lambda x: _convolve(layer, x, params.kernelChannels, kernel, **settings))


def _convolution_3d(layer: Layer) -> Any:
    params = layer.params
    channels = params.inputChannels if params.isDeconvolution else params.inputChannels // (params.nGroups or 1)
    kernel, dilations = _sizes_3d(layer, "kernel"), _sizes_3d(layer, "dilation")
    return _convolve(layer, layer["x"], channels, kernel, dilations=dilations, **_window_3d(layer))


def _pooling(layer: Layer) -> str:
    params, kind = layer.params, layer.mode("type")
    if params.globalPooling:
        return layer.on_images(lambda x: layer.op(_GLOBAL_POOLS[kind], x))
    settings = _window(params) | {"exclude_padding_from_average": params.avgPoolExcludePadding}
    if params.HasField("includeLastPixel"):
        height, width = params.includeLastPixel.paddingAmounts or (0, 0)
        settings |= {"pad": (height, height, width, width), "ceil_mode": True}
    kernel = tuple(params.kernelSize) or (3, 3)
    return layer.on_images(lambda x: layer.mil(_POOLS[kind], {"x": x}, kernel_sizes=kernel, **settings))


def _pooling_3d(layer: Layer) -> Any:
    settings = _window_3d(layer) | {"exclude_padding_from_average": layer.params.countExcludePadding}
    return layer.mil(_POOLS[layer.mode("type")], kernel_sizes=_sizes_3d(layer, "kernel"), **settings)


def _upsample(layer: Layer) -> str:
    height, width = layer.params.fractionalScalingFactor or layer.params.scalingFactor or (1, 1)
    kind = "upsample_bilinear" if layer.mode() == "bilinear" else "upsample_nearest_neighbor"
    sampling = layer.mode("linearUpsampleMode")
    settings = {
        "scale_factor_height": height,
        "scale_factor_width": width,
        "align_corners": sampling == "align_corners_true",
        "half_pixel_centers": sampling == "align_corners_false",
    }
    return layer.on_images(lambda x: layer.mil(kind, {"x": x}, **settings))


def _resize_bilinear(layer: Layer) -> str:
    height, width = layer.params.targetSize or (1, 1)
    settings = {"target_size_height": height, "target_size_width": width}
    settings["sampling_mode"] = _SAMPLING[layer.mode("samplingMethod", layer.params.mode)]
    return layer.on_images(lambda x: layer.mil("resize_bilinear", {"x": x}, **settings))


def _crop_resize(layer: Layer) -> Any:
    params = layer.params
    height, width = params.targetSize or (1, 1)
    return layer.mil(
        "crop_resize",
        {"x": layer.squeeze(layer["x"], 0), "roi": layer["y"]},
        target_height=height,
        target_width=width,
        normalized_coordinates=params.normalizedCoordinates,
        spatial_scale=params.spatialScale,
        box_coordinate_mode=layer.mode("boxMode", params.boxIndicesMode),
        sampling_mode=_SAMPLING[layer.mode("samplingMethod", params.mode)],
    )


def _suppression(layer: Layer) -> list[str]:
    """Further inputs take the place of its settings."""
    fields = {"iou_threshold": "iouThreshold", "score_threshold": "scoreThreshold", "max_boxes": "maxBoxes"}
    tensors = dict(zip(("boxes", "scores", *fields), layer.inputs))
    settings = {key: getattr(layer.params, field) for key, field in fields.items()}
    settings["per_class_suppression"] = layer.params.perClassSuppression
    results = layer.mil("non_maximum_suppression", tensors, **settings)
    return [*results[:2], *map(layer.real, results[2:])]


def _bias(layer: Layer, size: int) -> dict[str, str]:
    return {"bias": layer.weight(layer.params.bias, size)} if layer.params.hasBias else {}


def _linear(layer: Layer, x: str, inputs: int, outputs: int) -> Any:
    if layer.params.int8DynamicQuantize:  # the input is then quantised too, in a way that is not documented
        raise Untranslatable
    weight = layer.weight(layer.params.weights, outputs, inputs)
    return layer.mil("linear", {"x": x, "weight": weight, **_bias(layer, outputs)})


def _inner_product(layer: Layer) -> Any:
    """From rank 4 on, channel, height and width together are the input."""
    x, sizes, batch_axes = layer["x"], (layer.params.inputChannels, layer.params.outputChannels), layer.rank() - 3
    if batch_axes < 1:
        return _linear(layer, x, *sizes)
    return layer.unsqueeze(_linear(layer, layer.reshape(x, [0] * batch_axes + [-1]), *sizes), -2, -1)


def _batched_matmul(layer: Layer) -> Any:
    params = layer.params
    if "y" in layer:  # a vector counts as a row on the left and as a column on the right, and keeps that axis
        vectors = {key: axis for axis, key in enumerate("xy") if len(layer.value(key).shape or ()) == 1}
        matrices = {key: layer.unsqueeze(layer[key], axis) for key, axis in vectors.items()}
        return layer.mil("matmul", matrices, transpose_x=params.transposeA, transpose_y=params.transposeB)
    return _linear(layer, layer["x"], params.weightMatrixFirstDimension, params.weightMatrixSecondDimension)


def _embed(layer: Layer, entries: int, size: int, *unit_axes: int) -> str:
    table = layer.transpose(layer.weight(layer.params.weights, size, entries), 1, 0)
    rows = layer.op("Gather", table, layer.squeeze(layer.index(0), *unit_axes))
    return layer.op("Add", rows, layer.weight(layer.params.bias, size)) if layer.params.hasBias else rows


def _embedding(layer: Layer) -> str:
    return layer.unsqueeze(_embed(layer, layer.params.inputDim, layer.params.outputChannels, -3, -2, -1), -2, -1)


def _batchnorm(layer: Layer) -> str:
    params = layer.params
    if params.computeMeanVar and not params.instanceNormalization:
        raise Untranslatable
    kind, statistics = ("instance_norm", ()) if params.computeMeanVar else ("batch_norm", ("mean", "variance"))
    tensors = {key: layer.weight(getattr(params, key), params.channels) for key in ("gamma", "beta", *statistics)}
    return layer.on_images(lambda x: layer.mil(kind, {"x": x, **tensors}, epsilon=params.epsilon or 1e-5))


def _mvn(layer: Layer) -> Any:
    params, shape = layer.params, layer.value().shape
    axes = [-3, -2, -1] if params.acrossChannels else [-2, -1]
    while shape and len(axes) > 1 and shape[axes[0]] == 1:  # converters add such axes to spell a layer norm
        del axes[0]
    if params.normalizeVariance:
        return layer.mil("layer_norm", axes=axes, epsilon=params.epsilon or TINY)
    return layer.op("Sub", layer["x"], layer.op("ReduceMean", layer["x"], layer.builder.ints(axes)))


def _layer_normalization(layer: Layer) -> Any:
    params, shape = layer.params, layer.params.normalizedShape
    tensors = {key: layer.weight(getattr(params, key), *shape) for key in ("gamma", "beta")}
    return layer.mil("layer_norm", tensors, axes=range(-len(shape), 0), epsilon=params.eps)


def _lrn(layer: Layer) -> str:
    params = layer.params
    settings = {"size": params.localSize, "alpha": params.alpha, "beta": params.beta, "k": params.k or 1.0}
    return layer.on_images(lambda x: layer.mil("local_response_norm", {"x": x}, **settings))


TRANSLATIONS: dict[str, LayerTranslation] = {
    "NonMaximumSuppression": _suppression,
    "batchedMatmul": _batched_matmul,
    "batchnorm": _batchnorm,
    "convolution": _convolution,
    "convolution3d": _convolution_3d,
    "cropResize": _crop_resize,
    "embedding": _embedding,
    "embeddingND": lambda layer: _embed(layer, layer.params.vocabSize, layer.params.embeddingSize, -1),
    "globalPooling3d": lambda layer: layer.op(_GLOBAL_POOLS[layer.mode("type")], layer["x"]),
    "innerProduct": _inner_product,
    "l2normalize": lambda layer: layer.mil("l2_norm", epsilon=layer.params.epsilon or TINY),
    "layerNormalization": _layer_normalization,
    "lrn": _lrn,
    "mvn": _mvn,
    "pooling": _pooling,
    "pooling3d": _pooling_3d,
    "resizeBilinear": _resize_bilinear,
    "upsample": _upsample,
}
