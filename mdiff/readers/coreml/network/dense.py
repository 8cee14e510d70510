"""Matrix products, embeddings and normalisation."""

from typing import Any

from mdiff.graph import Untranslatable
from mdiff.readers.coreml.network.layer import DEFAULT_EPSILON, Layer, LayerTranslation


def _linear(layer: Layer, x: str, inputs: int, outputs: int) -> Any:
    if layer.params.int8DynamicQuantize:  # the input is then quantised too, in a way that is not documented
        raise Untranslatable
    weight = layer.weight(layer.params.weights, outputs, inputs)
    return layer.mil("linear", {"x": x, "weight": weight, **layer.bias(outputs)})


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
        return layer.mil("layer_norm", axes=axes, epsilon=params.epsilon or DEFAULT_EPSILON)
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
    "batchedMatmul": _batched_matmul,
    "batchnorm": _batchnorm,
    "embedding": _embedding,
    "embeddingND": lambda layer: _embed(layer, layer.params.vocabSize, layer.params.embeddingSize, -1),
    "innerProduct": _inner_product,
    "l2normalize": lambda layer: layer.mil("l2_norm", epsilon=layer.params.epsilon or DEFAULT_EPSILON),
    "layerNormalization": _layer_normalization,
    "lrn": _lrn,
    "mvn": _mvn,
}
