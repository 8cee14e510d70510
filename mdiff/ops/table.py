"""What each op is, in one entry. An op of the vocabulary that has none is inferred by ONNX and run by ONNX Runtime."""

from collections.abc import Callable, Sequence
from enum import Enum, Flag, auto
from typing import Any, NamedTuple

import numpy as np

from mdiff.graph import Shape
from mdiff.graph.vocabulary import STANDARD
from mdiff.ops import kernels, ranges, shapes
from mdiff.ops.call import AnyCall
from mdiff.ops.kernels import Kernel, chained, plain
from mdiff.ops.ranges import RangeRule, fixed, monotone


class Trait(Flag):
    ELEMENTWISE = auto()
    UNARY = auto()  # a function of one number
    TEST = auto()  # it gives truth values
    COMMUTATIVE = auto()
    REDUCTION = auto()
    POOL = auto()
    ALONG_AXIS = auto()  # it normalises along the axis in its settings
    RESHAPE = auto()
    COPY = auto()  # each value of its result is a value of an operand
    DISCRETE = auto()  # most small changes to its operands leave no trace in its result
    RANDOM = auto()
    CONTROL = auto()  # it has bodies


class AxisUse(Enum):
    """What an op does with the axes of its operands, and so which other layouts of them it can bear."""

    WHOLE = auto()  # none
    ELEMENTWISE = auto()
    NORMALISES = auto()  # it works along some axes, in any order, and keeps them
    REDUCES = auto()
    ORDERED = auto()  # it works along some axes, whose order matters
    LINEAR = auto()
    EMBEDDING = auto()
    GATHER = auto()
    MATRICES = auto()


class Scaling(Enum):
    """What becomes of a factor on an op's inputs."""

    LOST = auto()
    LINEAR = auto()  # a factor that all inputs share is on the result too
    MONOTONE = auto()  # the same, if it is positive
    PRODUCT = auto()
    QUOTIENT = auto()


class OpInfo(NamedTuple):
    shape: Callable[[AnyCall], Shape | list[Shape]] | None = None
    kernel: Kernel | None = None
    traits: Trait = Trait(0)
    dtypes: Callable[[AnyCall], Sequence[str]] = shapes.first_dtype
    axes: AxisUse = AxisUse.WHOLE
    scaling: Scaling = Scaling.LOST
    range: RangeRule | None = None  # of its first result
    index_range: RangeRule | None = None  # of its second
    family: str = ""  # ops of one family can stand in each other's place, as a changed step
    operands: tuple[str, ...] = ()  # what users call them


_NO_TRAIT, _MONOTONE = Trait(0), monotone()


def _elementwise(kernel: Kernel | None = None, traits: Trait = _NO_TRAIT, **more: Any) -> OpInfo:
    entry = OpInfo(shapes.elementwise, kernel, traits | Trait.ELEMENTWISE, axes=AxisUse.ELEMENTWISE, family="pointwise")
    return entry._replace(**more)


def _unary(kernel: Kernel | None = None, range: RangeRule | None = _MONOTONE, traits: Trait = _NO_TRAIT) -> OpInfo:
    return _elementwise(kernel, traits | Trait.UNARY, shape=shapes.same, range=kernel and range)


def _test(kernel: Kernel | None = None, traits: Trait = _NO_TRAIT, range: RangeRule | None = None) -> OpInfo:
    return _elementwise(kernel, traits | Trait.TEST | Trait.DISCRETE, dtypes=shapes.boolean, range=range)


def _reduction(function: Callable[..., Any] | None = None, traits: Trait = _NO_TRAIT, **more: Any) -> OpInfo:
    kernel = function and kernels.reduction(function)
    return OpInfo(shapes.reduce, kernel, traits | Trait.REDUCTION, axes=AxisUse.REDUCES, family="reduction", **more)


def _pool(**more: Any) -> OpInfo:
    return OpInfo(shapes.pool, None, Trait.POOL, axes=AxisUse.ORDERED, family="pool", **more)


def _along_axis(kernel: Kernel | None = None, **more: Any) -> OpInfo:
    return OpInfo(shapes.same, kernel, Trait.ALONG_AXIS, axes=AxisUse.NORMALISES, family="normalisation", **more)


def _copy(shape: Callable[[AnyCall], Shape], kernel: Kernel | None = None, **more: Any) -> OpInfo:
    entry = OpInfo(shape, kernel, Trait.COPY, axes=AxisUse.ORDERED, scaling=Scaling.LINEAR, range=ranges.first)
    return entry._replace(**more)


def _matmul(a: Any, b: Any) -> Any:
    """A batch against one matrix is one product, which spares packing that matrix for each item."""
    if a.ndim > 2 and b.ndim == 2 and a.size:
        return (a.reshape(-1, a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[1])
    return np.matmul(a, b)


def _each(names: str, entry: OpInfo) -> dict[str, OpInfo]:
    return dict.fromkeys(names.split(), entry)


_POSITION = OpInfo(
    shapes.reduce, None, Trait.DISCRETE, shapes.indices, AxisUse.REDUCES, range=ranges.position, family="position"
)
_RECURRENT = ("", "weight", "recurrent weight", "bias", "lengths", "initial state", "initial cell", "peepholes")

_FUNCTIONS = {
    **_each("Acos Acosh Asin Asinh Atanh Celu Cosh Selu Shrink Sinh Softsign Tan", _unary()),
    "Abs": _unary(plain(np.abs)),
    "Atan": _unary(plain(np.arctan)),
    "Ceil": _unary(plain(np.ceil), traits=Trait.DISCRETE),
    "Cos": _unary(plain(np.cos), fixed(-1, 1)),
    "Elu": _unary(lambda call, x: np.where(x < 0, call.attrs["alpha"] * np.expm1(x), x)),
    "Erf": _unary(plain(kernels.erf)),
    "Exp": _unary(plain(np.exp)),
    "Floor": _unary(plain(np.floor), traits=Trait.DISCRETE),
    "Gelu": _unary(kernels.gelu, monotone(-0.7518, -0.7525)),
    "HardSigmoid": _unary(lambda call, x: np.clip(x * call.attrs["alpha"] + call.attrs["beta"], 0, 1)),
    "HardSwish": _unary(lambda _, x: x * np.clip(x / 6 + 0.5, 0, 1), monotone(-1.5)),
    "LeakyRelu": _unary(lambda call, x: np.where(x < 0, x * call.attrs["alpha"], x)),
    "Log": _unary(plain(np.log), ranges.logarithm),
    "Mish": _unary(lambda _, x: x * np.tanh(np.logaddexp(x, 0)), monotone(-1.1924)),
    "Neg": _unary(plain(np.negative)),
    "Reciprocal": _unary(plain(np.reciprocal), ranges.quotient),
    "Relu": _unary(lambda _, x: np.maximum(x, 0)),
    "Round": _unary(plain(np.round), traits=Trait.DISCRETE),
    "Sigmoid": _unary(plain(kernels.sigmoid)),
    "Sign": _unary(plain(np.sign), traits=Trait.DISCRETE),
    "Sin": _unary(plain(np.sin), fixed(-1, 1)),
    "Softplus": _unary(lambda _, x: np.logaddexp(x, 0)),
    "Sqrt": _unary(plain(np.sqrt)),
    "Tanh": _unary(plain(np.tanh)),
    "ThresholdedRelu": _unary(lambda call, x: np.where(x > call.attrs["alpha"], x, 0), None),
}
_ARITHMETIC = {
    **_each("BitwiseNot Elementwise", _elementwise()),
    **_each("BitwiseAnd BitwiseOr BitwiseXor", _elementwise(None, Trait.COMMUTATIVE, range=ranges.bitwise)),
    **_each("Mean Sum", _elementwise(None, Trait.COMMUTATIVE)),
    "Add": _elementwise(chained(np.add), Trait.COMMUTATIVE, range=_MONOTONE, scaling=Scaling.LINEAR),
    "BitShift": _elementwise(range=ranges.shifted),
    "Cast": _elementwise(kernels.cast, Trait.DISCRETE, dtypes=shapes.cast_dtype, range=ranges.cast),
    "Clip": _elementwise(lambda _, x, low=None, high=None: np.clip(x, low, high), range=_MONOTONE),
    "Div": _elementwise(plain(kernels.divide), range=ranges.quotient, scaling=Scaling.QUOTIENT),
    "Max": _elementwise(chained(np.maximum), Trait.COMMUTATIVE, range=_MONOTONE, scaling=Scaling.MONOTONE),
    "Min": _elementwise(chained(np.minimum), Trait.COMMUTATIVE, range=_MONOTONE, scaling=Scaling.MONOTONE),
    "Mod": _elementwise(
        lambda call, a, b: np.fmod(a, b) if call.attrs["fmod"] else np.mod(a, b), range=ranges.remainder
    ),
    "Mul": _elementwise(chained(np.multiply), Trait.COMMUTATIVE, range=ranges.product, scaling=Scaling.PRODUCT),
    "Pow": _elementwise(lambda _, x, power: np.power(x, power).astype(x.dtype)),
    "PRelu": _elementwise(lambda _, x, slope: np.where(x < 0, x * slope, x)),
    "Sub": _elementwise(plain(np.subtract), range=_MONOTONE, scaling=Scaling.LINEAR),
    "Where": _elementwise(plain(np.where), dtypes=shapes.second_dtype, range=ranges.either_branch),
}
_TESTS = {
    "And": _test(plain(np.logical_and), Trait.COMMUTATIVE),
    "Equal": _test(plain(np.equal), Trait.COMMUTATIVE),
    "Greater": _test(plain(np.greater), range=_MONOTONE),
    "GreaterOrEqual": _test(plain(np.greater_equal), range=_MONOTONE),
    "IsInf": _test(kernels.is_inf),
    "IsNaN": _test(plain(np.isnan)),
    "Less": _test(plain(np.less), range=_MONOTONE),
    "LessOrEqual": _test(plain(np.less_equal), range=_MONOTONE),
    "Not": _test(plain(np.logical_not)),
    "Or": _test(plain(np.logical_or), Trait.COMMUTATIVE),
    "Xor": _test(plain(np.logical_xor), Trait.COMMUTATIVE),
}
_ALONG_AXES = {
    **_each("ArgMax ArgMin", _POSITION),
    **_each("BatchNormalization InstanceNormalization LayerNormalization RMSNormalization", OpInfo(shapes.norm)),
    **_each("ReduceL1 ReduceL2 ReduceSumSquare", _reduction(range=fixed(0, np.inf))),
    **_each("ReduceLogSum ReduceLogSumExp", _reduction()),
    "AveragePool": _pool(range=ranges.first_or_zero, scaling=Scaling.LINEAR),
    "CumSum": OpInfo(shapes.same, kernels.cumsum, range=ranges.total, axes=AxisUse.ORDERED, scaling=Scaling.LINEAR),
    "Hardmax": _along_axis(range=fixed(0, 1))._replace(traits=Trait.ALONG_AXIS | Trait.DISCRETE),
    "LogSoftmax": _along_axis(range=fixed(-np.inf, 0)),
    "LpNormalization": _along_axis(range=fixed(-1, 1)),
    "LpPool": _pool(),
    "LRN": OpInfo(shapes.same),
    "MaxPool": _pool(range=ranges.first, dtypes=shapes.values_and_indices, scaling=Scaling.MONOTONE),
    "ReduceMax": _reduction(np.max, Trait.DISCRETE, range=ranges.first, scaling=Scaling.MONOTONE),
    "ReduceMean": _reduction(np.mean, range=ranges.first, scaling=Scaling.LINEAR),
    "ReduceMin": _reduction(np.min, Trait.DISCRETE, range=ranges.first, scaling=Scaling.MONOTONE),
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum, range=ranges.total, scaling=Scaling.LINEAR),
    "Resize": OpInfo(shapes.resize, axes=AxisUse.ORDERED, scaling=Scaling.LINEAR),
    "Softmax": _along_axis(kernels.softmax, range=fixed(0, 1)),
    "TopK": OpInfo(
        shapes.top_k,
        None,
        Trait.DISCRETE,
        shapes.values_and_indices,
        AxisUse.ORDERED,
        range=ranges.first,
        index_range=ranges.position,
    ),
}
_LAYERS = {
    **_each("GRU LSTM RNN", OpInfo(shapes.recurrent, operands=_RECURRENT)),
    "Conv": OpInfo(shapes.conv, axes=AxisUse.LINEAR, scaling=Scaling.PRODUCT, family="linear"),
    "ConvTranspose": OpInfo(shapes.conv_transpose, axes=AxisUse.LINEAR, scaling=Scaling.PRODUCT),
    "DequantizeLinear": OpInfo(shapes.same, dtypes=shapes.second_dtype),
    "Einsum": OpInfo(shapes.einsum),
    "MatMul": OpInfo(shapes.matmul, plain(_matmul), axes=AxisUse.MATRICES, scaling=Scaling.PRODUCT),
    "QuantizeLinear": OpInfo(shapes.same, dtypes=shapes.code_dtype),
}
_MOVEMENT = {
    **_each("DepthToSpace SpaceToDepth", OpInfo(shapes.block_shuffle)),
    **_each("ReverseSequence ScatterElements ScatterND", OpInfo(shapes.same)),
    "Concat": _copy(
        shapes.concat, lambda call, *arrays: np.concatenate(arrays, call.attrs["axis"]), range=ranges.any_operand
    ),
    "Expand": _copy(shapes.expand, kernels.expand),
    "Flatten": OpInfo(shapes.flatten, None, Trait.RESHAPE),
    "Gather": _copy(shapes.gather, kernels.gather, axes=AxisUse.GATHER, operands=("data", "indices")),
    "GatherElements": OpInfo(lambda call: call[1].shape, None, Trait.COPY, range=ranges.first),
    "GatherND": OpInfo(shapes.gather_nd, None, Trait.COPY, range=ranges.first),
    "Identity": OpInfo(shapes.same, plain(np.asarray), Trait.RESHAPE),
    "Pad": _copy(shapes.pad, range=ranges.padded),
    "Reshape": OpInfo(shapes.reshape, kernels.reshaped(shapes.reshape), Trait.RESHAPE),
    "Slice": _copy(shapes.sliced, kernels.sliced),
    "Split": OpInfo(shapes.split),
    "Squeeze": OpInfo(shapes.squeeze, kernels.reshaped(shapes.squeeze), Trait.RESHAPE),
    "Tile": OpInfo(shapes.tile, plain(np.tile), Trait.COPY),
    "Transpose": OpInfo(shapes.transpose, kernels.transpose),
    "Trilu": OpInfo(shapes.same, kernels.triangle, range=ranges.first_or_zero),
    "Unsqueeze": OpInfo(shapes.unsqueeze, kernels.reshaped(shapes.unsqueeze), Trait.RESHAPE),
}
_OTHERS = {
    **_each("Bernoulli Multinomial RandomNormal RandomUniform", OpInfo(traits=Trait.RANDOM)),
    **_each("If Loop Scan SequenceMap", OpInfo(traits=Trait.CONTROL)),
    **_each("RandomNormalLike RandomUniformLike", OpInfo(shapes.same, traits=Trait.RANDOM)),
    "ConstantOfShape": OpInfo(lambda call: tuple(call.ints(0)), kernels.filled, dtypes=shapes.fill_dtype),
    "NonZero": OpInfo(shapes.non_zero, range=fixed(0, np.inf), dtypes=shapes.indices),
    "Range": OpInfo(shapes.arange, kernels.arange),
    "Shape": OpInfo(shapes.of_shape, kernels.shape, dtypes=shapes.indices),
    "Size": OpInfo(lambda _: (), dtypes=shapes.indices),
}
# No file has these: they are what normalising makes of other ops.
_NORMAL_FORMS = {
    **_each("Carried Input", OpInfo()),
    **_each("Affine Curve", OpInfo(axes=AxisUse.ELEMENTWISE, scaling=Scaling.LINEAR, family="pointwise")),
    "Dense": OpInfo(axes=AxisUse.LINEAR, scaling=Scaling.PRODUCT, family="linear"),
    "Dequantize": OpInfo(kernel=lambda _, codes, scale, zero: np.subtract(codes, zero, dtype=np.float32) * scale),
    "Embedding": OpInfo(axes=AxisUse.EMBEDDING),
    "Norm": OpInfo(axes=AxisUse.NORMALISES, family="normalisation"),
    "Output": OpInfo(operands=("value",)),
}

_PLAIN = OpInfo()
OPS = dict.fromkeys(STANDARD, _PLAIN) | _FUNCTIONS | _ARITHMETIC | _TESTS | _ALONG_AXES | _LAYERS | _MOVEMENT
OPS |= _OTHERS | _NORMAL_FORMS


def info(kind: str) -> OpInfo:
    return OPS.get(kind, _PLAIN)


def is_opaque(kind: str) -> bool:
    """Whether it lies outside the vocabulary, so that nothing is known of what it computes."""
    return kind not in OPS
