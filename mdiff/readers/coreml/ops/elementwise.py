"""Arithmetic, activations and casts."""

import numpy as np

from mdiff.graph import Untranslatable, dtypes
from mdiff.readers.coreml.call import Call, Translation
from mdiff.readers.coreml.mil.program import DTYPES

UNARY = {
    **{name.lower(): name for name in ("Abs", "Acos", "Asin", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf", "Exp")},
    **{name.lower(): name for name in ("Acosh", "Asinh", "Floor", "Identity", "Relu", "Round", "Sigmoid", "Sign")},
    **{name.lower(): name for name in ("Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Tan", "Tanh")},
    "logical_not": "Not",
}
BINARY = {
    **{name.lower(): name for name in ("Add", "Equal", "Greater", "Less", "Mul", "Pow", "Sub")},
    **{"greater_equal": "GreaterOrEqual", "less_equal": "LessOrEqual", "maximum": "Max", "minimum": "Min"},
    **{"logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "real_div": "Div"},
}
_SIGMOID_GELU_SLOPE = 1.702


def _unary(kind: str, *settings: str) -> Translation:
    return lambda c: c.op(kind, c["x"], **{key: c.need(key) for key in settings})


def _binary(kind: str) -> Translation:
    return lambda c: c.op(kind, c["x"], c["y"])


def _gelu(c: Call) -> str:
    x, mode = c["x"], c.choice("mode", {"exact": "none", "tanh_approximation": "tanh", "sigmoid_approximation": ""})
    if mode:
        return c.op("Gelu", x, approximate=mode)
    return c.silu(x, c.op("Mul", x, c.number(_SIGMOID_GELU_SLOPE)))


def _per_channel(c: Call, key: str) -> str:
    return c.reshape(c.like(key), [-1] + [1] * (c.rank() - 2))


def _softplus_parametric(c: Call) -> str:
    return c.op("Mul", c.op("Softplus", c.op("Mul", c["x"], _per_channel(c, "beta"))), _per_channel(c, "alpha"))


def _clamped_relu(c: Call) -> str:
    if c.need("alpha") == 0 and c.need("beta") >= 0:
        return c.op("Clip", c["x"], c.number(0), c.like("beta"))
    return c.op("Min", c.op("LeakyRelu", c["x"], alpha=c.need("alpha")), c.like("beta"))


def _thresholded_relu(c: Call) -> str:
    """Unlike ONNX's, it keeps a value that equals the threshold."""
    if (alpha := c.need("alpha")) == 0:
        return c.op("Relu", c["x"])
    return c.op("Where", c.op("Less", c["x"], c.number(alpha)), c.number(0), c["x"])


def _linear_activation(c: Call) -> str:
    scaled = c["x"] if c.need("alpha") == 1 else c.op("Mul", c["x"], c.like("alpha"))
    return scaled if c.need("beta") == 0 else c.op("Add", scaled, c.like("beta"))


def _quantize(c: Call) -> str:
    x, scale, dtype = c["input"], c["scale"], DTYPES[c.need("output_dtype")]
    zeros = np.broadcast_to(np.zeros((), dtype), c.constant("scale").shape)
    zero = c["zero_point"] if "zero_point" in c else c.builder.constant(zeros)
    return c.op("QuantizeLinear", x, scale, zero, axis=c.get("axis", 1))


def _dequantize(c: Call) -> str:
    operands = [c[key] for key in ("input", "scale", "zero_point") if key in c]
    return c.op("DequantizeLinear", *operands, axis=c.get("axis", 1))


def _fill(c: Call, shape: str) -> str:
    value = c["value"] if "value" in c.tensors else c.builder.constant(c.get("value"), "float32")
    return c.op("Expand", value, shape)


def _random(kind: str, **names: str) -> Translation:
    def translate(c: Call) -> str:
        if c.get("stddev", 1) <= 0 or c.get("low", 0) > c.get("high", 1):  # ONNX Runtime would end the process
            raise Untranslatable
        seed = {} if c.get("seed") == -1 else {"seed": float(c.get("seed"))}
        settings = {name: c.get(key) for name, key in names.items()}
        dtype = dtypes.CODES[c.results[0].dtype or "float32"]
        return c.op(kind, shape=c.need("shape"), dtype=dtype, **settings, **seed)

    return translate


TRANSLATIONS: dict[str, Translation] = {
    **{name: _unary(kind) for name, kind in UNARY.items()},
    **{name: _binary(kind) for name, kind in BINARY.items()},
    "cast": lambda c: c.cast(c["x"], c.choice("dtype", DTYPES)),
    "clamped_relu": _clamped_relu,
    "clip": lambda c: c.op("Clip", c["x"], c.like("alpha"), c.like("beta")),
    "dequantize": _dequantize,
    "elu": _unary("Elu", "alpha"),
    "exp2": lambda c: c.op("Pow", c.number(2), c["x"]),
    "fill": lambda c: _fill(c, c.ints("shape")),
    "fill_like": lambda c: _fill(c, c.op("Shape", c["ref_tensor"])),
    "floor_div": lambda c: c.floor_div(c["x"], c["y"], dtype=c.value().dtype),
    "gelu": _gelu,
    "inverse": lambda c: c.op("Reciprocal", c["x"], guard=c.get("epsilon")),
    "leaky_relu": _unary("LeakyRelu", "alpha"),
    "linear_activation": _linear_activation,
    "log": lambda c: c.op("Log", c["x"], guard=c.get("epsilon")),
    "mod": lambda c: c.op("Mod", c["x"], c["y"], fmod=1),  # Core ML truncates, though coremltools folds it floored
    "not_equal": lambda c: c.not_equal(c["x"], c["y"]),
    "prelu": lambda c: c.op("PRelu", c["x"], _per_channel(c, "alpha")),
    "quantize": _quantize,
    "random_normal": _random("RandomNormal", mean="mean", scale="stddev"),
    "random_uniform": _random("RandomUniform", low="low", high="high"),
    "relu6": lambda c: c.op("Clip", c["x"], c.number(0), c.number(6)),
    "rsqrt": lambda c: c.rsqrt(c["x"], guard=c.get("epsilon")),
    "scaled_tanh": lambda c: c.op("Mul", c.op("Tanh", c.op("Mul", c["x"], c.like("beta"))), c.like("alpha")),
    "select": lambda c: c.op("Where", c["cond"], c["a"], c["b"]),
    "sigmoid_hard": _unary("HardSigmoid", "alpha", "beta"),
    "silu": lambda c: c.silu(c["x"]),
    "softplus_parametric": _softplus_parametric,
    "square": lambda c: c.square(c["x"]),
    "threshold": lambda c: c.op("Clip", c["x"], c.like("alpha")),
    "thresholded_relu": _thresholded_relu,
}
