"""Layers on images: convolution, pooling, resampling and boxes."""

from typing import Any

from mdiff.readers.coreml.network.layer import Layer, LayerTranslation

_POOLS = {"max": "max_pool", "average": "avg_pool", "l2": "l2_pool"}
_GLOBAL_POOLS = {"max": "GlobalMaxPool", "average": "GlobalAveragePool", "l2": "GlobalLpPool"}
_SAMPLING = {
    "strict_align_endpoints_mode": "strict_align_corners",
    "align_endpoints_mode": "align_corners",
    "upsample_mode": "default",
    "roi_align_mode": "offset_corners",
}
_SIDES_3D = ("Front", "Back", "Top", "Bottom", "Left", "Right")


def side_amounts(amounts: Any) -> tuple[int, ...]:
    """Top, bottom, left, right."""
    return tuple(size for edge in amounts.borderAmounts for size in (edge.startEdgeSize, edge.endEdgeSize)) or (0,) * 4


def _window(params: Any) -> dict[str, Any]:
    strides = {"strides": tuple(params.stride) or (1, 1)}
    if params.HasField("same"):
        return strides | {"pad_type": "same_lower" if params.same.asymmetryMode else "same"}
    return strides | {"pad_type": "custom", "pad": side_amounts(params.valid.paddingAmounts)}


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
    tensors = {"x": x, "weight": weight, **layer.bias(params.outputChannels)}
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


TRANSLATIONS: dict[str, LayerTranslation] = {
    "NonMaximumSuppression": _suppression,
    "convolution": _convolution,
    "convolution3d": _convolution_3d,
    "cropResize": _crop_resize,
    "globalPooling3d": lambda layer: layer.op(_GLOBAL_POOLS[layer.mode("type")], layer["x"]),
    "pooling": _pooling,
    "pooling3d": _pooling_3d,
    "resizeBilinear": _resize_bilinear,
    "upsample": _upsample,
}
