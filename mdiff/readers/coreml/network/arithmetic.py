"""Elementwise layers and reductions."""

from functools import partial, reduce
from typing import Any

from mdiff.graph import Untranslatable
from mdiff.readers.coreml.network.layer import DEFAULT_EPSILON, Layer, LayerTranslation
from mdiff.readers.coreml.ops.defaults import REDUCTIONS

_SAME_NAME = "ceil floor sign round exp2 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf"
_BROADCASTING = {
    **{"add": "add", "subtract": "sub", "multiply": "mul", "divide": "real_div", "floorDiv": "floor_div"},
    **{"mod": "mod", "pow": "pow", "min": "minimum", "max": "maximum"},
}
_COMPARISONS = {
    **{"equal": "equal", "notEqual": "not_equal", "lessThan": "less", "lessEqual": "less_equal"},
    **{"greaterThan": "greater", "greaterEqual": "greater_equal"},
}
_ACTIVATIONS = {
    **{"linear": "linear_activation", "ReLU": "relu", "leakyReLU": "leaky_relu", "thresholdedReLU": "thresholded_relu"},
    **{"PReLU": "prelu", "tanh": "tanh", "scaledTanh": "scaled_tanh", "sigmoid": "sigmoid", "ELU": "elu"},
    **{"sigmoidHard": "sigmoid_hard", "softsign": "softsign", "softplus": "softplus"},
    "parametricSoftplus": "softplus_parametric",
}
_REDUCE_MODES = {
    **{"sum": "ReduceSum", "avg": "ReduceMean", "prod": "ReduceProd", "sumsquare": "ReduceSumSquare"},
    **{"l1": "ReduceL1", "l2": "ReduceL2", "max": "ReduceMax", "min": "ReduceMin"},
}


def _activation(layer: Layer) -> Any:
    kind = layer.params.WhichOneof("NonlinearityType")
    params = getattr(layer.params, kind)
    settings = {field.name: getattr(params, field.name) for field in params.DESCRIPTOR.fields}
    if kind not in ("PReLU", "parametricSoftplus"):
        return layer.mil(_ACTIVATIONS[kind], **settings)
    per_channel = {key: layer.weight(message, _channels(layer, message)) for key, message in settings.items()}
    return layer.on_images(lambda x: layer.mil(_ACTIVATIONS[kind], {"x": x, **per_channel}))


def _channels(layer: Layer, weights: Any) -> int:
    """One value may serve all channels."""
    if not weights.HasField("quantization"):
        return layer.stored_count(weights)
    return layer.size(-3)


def _unary(layer: Layer) -> Any:
    params, kind = layer.params, layer.mode("type")
    x = {"x": layer.mil("linear_activation", alpha=params.scale or 1, beta=params.shift)}
    if kind == "power":
        return layer.op("Pow", x["x"], layer.number(params.alpha))
    return layer.mil(kind, x, alpha=params.alpha, epsilon=params.epsilon or DEFAULT_EPSILON)


def _folded(kind: str, layer: Layer) -> str:
    """Over all inputs; a lone input meets the layer's constant."""
    operands = layer.inputs if len(layer.inputs) > 1 else [layer["x"], layer.number(layer.params.alpha)]
    return reduce(partial(layer.op, kind), operands)


def _comparison(kind: str, layer: Layer) -> str:
    return layer.real(layer.mil(kind, {} if "y" in layer else {"y": layer.number(layer.params.alpha)}))


def _logical(kind: str, layer: Layer) -> str:
    return layer.real(layer.op(kind, *(layer.cast(name, "bool") for name in layer.inputs)))


def _per_pixel(layer: Layer, message: Any, shape: Any) -> str:
    """A shape of one size is per channel."""
    weight = layer.weight(message, *shape)
    return layer.reshape(weight, [-1, 1, 1]) if len(shape) == 1 else weight


def _scale(layer: Layer) -> str:
    params = layer.params
    scaled = layer.op("Mul", layer["x"], _per_pixel(layer, params.scale, params.shapeScale))
    return layer.op("Add", scaled, _per_pixel(layer, params.bias, params.shapeBias)) if params.hasBias else scaled


def _dot(layer: Layer) -> str:
    x, y, axes = layer["x"], layer["y"], layer.builder.ints([-3])
    product = layer.op("ReduceSum", layer.op("Mul", x, y), axes)
    if not layer.params.cosineSimilarity:
        return product
    return layer.op("Div", product, layer.op("Mul", layer.op("ReduceL2", x, axes), layer.op("ReduceL2", y, axes)))


def _reduce(layer: Layer) -> str:
    x, mode, axes = layer["x"], layer.mode(), ["chw".index(letter) - 3 for letter in layer.mode("axis")]
    if mode == "argmax":
        (axis,) = axes
        return layer.real(layer.op("ArgMax", x, axis=axis))
    if mode == "logsum":
        x, mode = layer.op("Log", x, guard=layer.params.epsilon or DEFAULT_EPSILON), "sum"
    return layer.op(_REDUCE_MODES[mode], x, layer.builder.ints(axes))


def _reduce_axes(kind: str, layer: Layer) -> Any:
    axes = {} if layer.params.reduceAll or not layer.params.axes else {"axes": tuple(layer.params.axes)}
    return layer.not_scalar(layer.mil(kind, keep_dims=layer.params.keepDims, **axes))


def _position(kind: str, layer: Layer) -> str:
    position = layer.op(kind, layer["x"], axis=layer.params.axis, keepdims=int(not layer.params.removeDim))
    return layer.real(layer.not_scalar(position))


def _top_k(layer: Layer) -> list[str]:
    params = layer.params
    values, indices = layer.mil("topk", layer.second("k"), k=params.K, axis=params.axis, ascending=params.useBottomK)
    return [values, layer.real(indices)]


def _arg_sort(layer: Layer) -> str:
    return layer.real(layer.mil("argsort", axis=layer.params.axis, ascending=not layer.params.descending))


def _cumsum(layer: Layer) -> Any:
    if "y" in layer:
        raise Untranslatable
    params = layer.params
    return layer.mil("cumsum", axis=params.axis, exclusive=params.excludeFinalSum, reverse=params.reverse)


def classify(layer: Layer) -> Any:
    labels = layer.params.vector[:]
    classes = layer.builder.constant(labels, "object" if isinstance(labels[0], str) else "int64")
    return layer.mil("classify", {"probabilities": layer["x"], "classes": classes})[: len(layer.results)]


def _same(kind: str, layer: Layer) -> Any:
    return layer.mil(kind)


TRANSLATIONS: dict[str, LayerTranslation] = {
    **{name: partial(_same, name) for name in _SAME_NAME.split()},
    **{f"{name}Broadcastable": partial(_same, kind) for name, kind in _BROADCASTING.items()},
    **{name: partial(_comparison, kind) for name, kind in _COMPARISONS.items()},
    **{f"logical{kind}": partial(_logical, kind) for kind in ("And", "Or", "Xor", "Not")},
    **{f"r{kind[1:]}": partial(_reduce_axes, name) for name, kind in REDUCTIONS.items()},
    "activation": _activation,
    "add": partial(_folded, "Add"),
    "argMax": partial(_position, "ArgMax"),
    "argMin": partial(_position, "ArgMin"),
    "argSort": _arg_sort,
    "average": lambda layer: layer.op("Mean", *layer.inputs),
    "bias": lambda layer: layer.op("Add", layer["x"], _per_pixel(layer, layer.params.bias, layer.params.shape)),
    "clampedReLU": lambda layer: layer.mil("clamped_relu", alpha=layer.params.alpha, beta=layer.params.beta),
    "clip": lambda layer: layer.mil("clip", alpha=layer.params.minVal, beta=layer.params.maxVal),
    "copy": lambda layer: layer["x"],
    "cumSum": _cumsum,
    "dot": _dot,
    "gelu": lambda layer: layer.mil("gelu", mode=layer.mode()),
    "max": lambda layer: layer.op("Max", *layer.inputs),
    "min": lambda layer: layer.op("Min", *layer.inputs),
    "multiply": partial(_folded, "Mul"),
    "reduce": _reduce,
    "scale": _scale,
    "softmax": lambda layer: layer.mil("softmax", axis=-3),
    "softmaxND": lambda layer: layer.mil("softmax", axis=layer.params.axis),
    "topK": _top_k,
    "unary": _unary,
    "whereBroadcastable": lambda layer: layer.op("Where", layer.cast(layer["x"], "bool"), *layer.inputs[1:]),
}
