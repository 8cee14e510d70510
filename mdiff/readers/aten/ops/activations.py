"""Activations, softmax and dropout."""

from collections.abc import Callable

from mdiff.readers.aten.call import Call, Table
from mdiff.readers.aten.ops.arithmetic import clamp, plain, where

_SOFTPLUS_IS_LINEAR = 17  # from here on, log(1 + exp(x)) is x in single precision


def _elu(c: Call, x: str, alpha: float, scale: float, input_scale: float) -> str:
    if input_scale == 1:
        return c.scaled(c.op("Elu", x, alpha=float(alpha)), scale)
    below = c.scaled(c.apply("Sub", c.op("Exp", c.scaled(x, input_scale)), 1), alpha)
    return c.scaled(where(c, c.apply("Greater", x, 0), x, below), scale)


def _softplus(c: Call, x: str, beta: float, threshold: float) -> str:
    steeper = c.scaled(x, beta)
    y = c.op("Softplus", steeper)
    y = y if beta == 1 else c.apply("Div", y, beta)
    return y if threshold >= _SOFTPLUS_IS_LINEAR else where(c, c.apply("Greater", steeper, threshold), x, y)


def _prelu(c: Call, x: str, slope: str) -> str:
    return c.op("PRelu", x, c.reshape(slope, [-1, *[1] * (c.rank(x) - 2)] if c.rank(x) else []))


def _glu(c: Call, x: str, dim: int) -> str:
    value, gate = c.ops("Split", 2, x, axis=dim, num_outputs=2)
    return c.op("Mul", value, c.op("Sigmoid", gate))


def _log_sigmoid(c: Call, x: str) -> str:
    return c.op("Neg", c.op("Softplus", c.op("Neg", x)))


def _along(kind: str) -> Callable[..., str]:
    def translate(c: Call, x: str, dim: int) -> str:
        return c.apply(kind, x, axis=dim) if c.rank(x) else c.squeeze(c.op(kind, c.unsqueeze(c.to(x), 0)), 0)

    return translate


def zero_masked_rows(c: Call, weights: str) -> str:
    """A softmax over nothing but minus infinity is NaN, where PyTorch's attention gives zeros."""
    return where(c, c.op("IsNaN", weights), 0, weights)


def dropout(c: Call, x: str, p: float, train: bool | None) -> list[str]:
    if p and train is not False:
        return c.ops("Dropout", 1 + c.wants(1), x, c.to(p, "float32"), c.to(True, "bool"))
    return [x, c.expand(c.to(True, "bool"), c.sizes(x))] if c.wants(1) else [x]


def _channel_dropout(c: Call, x: str, p: float, train: bool) -> str:
    if not (p and train):
        return x
    ones = c.expand(c.to(1), [*c.sizes(x, 0, 2), *[1] * (c.rank(x) - 2)])
    return c.op("Mul", x, *dropout(c, ones, p, train))


OPS: Table = {
    "_log_softmax(self, dim, ~half_to_float)": _along("LogSoftmax"),
    "_prelu_kernel(self, weight)": plain("PRelu"),
    "_safe_softmax(self, dim, ~dtype)": lambda c, x, dim: zero_masked_rows(c, _along("Softmax")(c, x, dim)),
    "_softmax(self, dim, ~half_to_float)": _along("Softmax"),
    "celu(self, alpha=1.0)": lambda c, x, alpha: c.op("Celu", x, alpha=float(alpha)),
    "dropout native_dropout(input, p, train)": dropout,
    "elu(self, alpha=1, scale=1, input_scale=1)": _elu,
    "feature_dropout(input, p, train)": _channel_dropout,
    "gelu(self, approximate='none')": lambda c, x, approximate: c.op("Gelu", x, approximate=approximate),
    "glu(self, dim=-1)": _glu,
    "hardshrink(self, lambd=0.5)": lambda c, x, limit: c.op("Shrink", x, lambd=float(limit)),
    "hardsigmoid(self)": lambda c, x: c.op("HardSigmoid", x, alpha=1 / 6),
    "hardswish(self)": plain("HardSwish"),
    "hardtanh(self, min_val=-1, max_val=1)": clamp,
    "leaky_relu(self, negative_slope=0.01)": lambda c, x, slope: c.op("LeakyRelu", x, alpha=float(slope)),
    "log_sigmoid log_sigmoid_forward(self)": _log_sigmoid,
    "log_softmax.int(self, dim, ~dtype)": _along("LogSoftmax"),
    "mish(self)": plain("Mish"),
    "prelu(self, weight)": _prelu,
    "relu(self)": plain("Relu"),
    "relu6(self)": lambda c, x: clamp(c, x, 0, 6),
    "selu(self)": plain("Selu"),
    "sigmoid(self)": plain("Sigmoid"),
    "silu(self)": Call.silu,
    "softmax.int(self, dim, ~dtype)": _along("Softmax"),
    "softplus(self, beta=1, threshold=20)": _softplus,
    "softshrink(self, lambd=0.5)": lambda c, x, limit: c.op("Shrink", x, lambd=float(limit), bias=float(limit)),
    "threshold(self, threshold, value)": lambda c, x, low, value: where(c, c.apply("LessOrEqual", x, low), value, x),
}
