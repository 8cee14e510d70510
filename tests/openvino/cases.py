"""Models whose results OpenVINO has recorded. `python -m tests.openvino.cases` records them anew, and needs it.

A case takes the types and shapes of its results, and returns a net and values for its inputs.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from tests.openvino.models import TYPES, Net, element

RECORDED = Path(__file__).with_name("recorded.npz")
CASES = {}


class Fixed(NamedTuple):
    """An operand that is stored in the file. A bare array is an input of the model."""

    values: np.ndarray


def x(*shape, seed=0):
    return (3 * np.random.RandomState([seed, *shape]).standard_normal(shape)).astype(np.float32)


def w(*shape, seed=1):
    return Fixed(x(*shape, seed=seed) / 6)


def given(values):
    return np.array(values, np.int32)


def ints(values):
    return Fixed(np.array(values, np.int64))


def real(values):
    return Fixed(np.array(values, np.float32))


def register(name, build, count=1):
    CASES[f"{name}-{sum(key.rpartition('-')[0] == name for key in CASES)}"] = build, count


def case(type, *operands, results=1, **attributes):
    def build(outputs):
        net = Net()
        wires = [
            net.constant(it.values) if isinstance(it, Fixed) else net.parameter(it.shape, TYPES[it.dtype.name])
            for it in operands
        ]
        for wire in net.layer(type, wires, outputs, **attributes):
            net.result(wire)
        return net, [it for it in operands if not isinstance(it, Fixed)]

    register(type, build, results)


def cases(types, *operands, **attributes):
    for type in types.split():
        case(type, *operands, **attributes)


NUMPY = {"auto_broadcast": "numpy"}
HALVES = np.arange(-3, 3, 0.5, np.float32)
SIGNED = given([-7, -3, 0, 4, 7]), given([2, -2, 3, -3, 2])

cases("Abs Atan Ceiling Cos Cosh Erf Exp Floor Negative ReLU Sigmoid Sign Sin Sinh Tan Tanh", x(9))
cases("Asinh HSwish Mish SoftPlus Swish", x(9), opset=4)
cases("Acos Asin", np.tanh(x(9)))
cases("Log Sqrt", abs(x(9)))
case("Acosh", abs(x(9)) + 1, opset=4)
case("Atanh", np.tanh(x(9) / 3), opset=4)
case("HSigmoid", x(9), opset=5)
case("SoftSign", x(9), opset=9)
case("Identity", x(9), opset=16)
case("Floor", SIGNED[0])
case("Swish", x(9), real(1.7), opset=4)
case("Elu", x(9), alpha=0.5)
case("Selu", x(9), real([1.5]), real([1.1]))
case("HardSigmoid", x(9), real(0.3), real(0.4))
case("Gelu", x(9), opset=2)
case("Gelu", x(9), opset=7, approximation_mode="TANH")
case("Clamp", x(9), min=-1, max=2.5)
case("Clamp", SIGNED[0], min=-3.5, max=4.5)
case("Round", HALVES, opset=5, mode="half_to_even")
case("Round", HALVES, opset=5, mode="half_away_from_zero")
cases("IsFinite IsNaN", np.float32([1, np.nan, np.inf]), opset=10)
case("IsInf", np.float32([1, -np.inf, np.inf]), opset=10, detect_negative=False, detect_positive=True)
case("Convert", x(9), destination_type="i32")
case("ConvertLike", SIGNED[0], x(2))
cases("Add Divide FloorMod Maximum Minimum Mod Multiply SquaredDifference Subtract", x(2, 5), x(5), **NUMPY)
cases("Equal Greater GreaterEqual Less LessEqual NotEqual", x(4, 5).round(), x(5).round(), **NUMPY)
cases("FloorMod Mod", *SIGNED, **NUMPY)
case("Divide", *SIGNED, m_pythondiv=True, **NUMPY)
case("Divide", *SIGNED, m_pythondiv=False, **NUMPY)
case("Power", abs(x(2, 5)), w(5), **NUMPY)
cases("LogicalAnd LogicalOr LogicalXor", x(2, 5) > 0, x(5) > 0, opset=2, **NUMPY)
cases("BitwiseAnd BitwiseOr BitwiseXor", x(2, 5) > 0, x(5) > 0, opset=13, **NUMPY)
cases("BitwiseAnd BitwiseOr BitwiseXor", *SIGNED, opset=13, **NUMPY)
case("BitwiseNot", SIGNED[0], opset=13)
case("LogicalNot", x(5) > 0)
case("Select", x(5) > 0, x(2, 5), real(3), **NUMPY)
case("PReLU", x(1, 3, 2, 3), w(3))
case("PReLU", x(1, 2, 2, 3), w(3))

cases("ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum", x(2, 3, 2), ints([0, -1]), keep_dims=False)
cases("ReduceL1 ReduceL2", x(2, 3, 2), ints(1), opset=4, keep_dims=True)
case("ReduceSum", x(2, 3), ints([]), keep_dims=False)
cases("ReduceLogicalAnd ReduceLogicalOr", x(6, 2) > 0, ints([1]), keep_dims=False)
case("SoftMax", x(2, 3, 2), axis=1)
case("LogSoftmax", x(2, 3, 2), opset=5, axis=-2)
case("CumSum", x(2, 4), ints(1), opset=3, exclusive=True, reverse=True)
case(
    "TopK",
    x(2, 6),
    ints(3),
    results=2,
    opset=11,
    axis=1,
    mode="min",
    sort="value",
    index_element_type="i32",
    stable=True,
)
for axes, mode, divides in (
    ([-1], "INSIDE", True),
    ([1], "INSIDE", True),
    ([1, 2], "OUTSIDE", True),
    ([2], "INSIDE", False),
):
    case("MVN", x(2, 3, 4), ints(axes), opset=6, eps=0.5, normalize_variance=divides, eps_mode=f"{mode}_SQRT")
case("MVN", x(2, 2, 2, 3), opset=2, eps=0.5, normalize_variance=True, across_channels=True, reduction_axes=())
case("NormalizeL2", x(3, 4), ints([1]), eps=20, eps_mode="max")
case("NormalizeL2", x(3, 4), ints([1]), eps=20, eps_mode="add")
case("BatchNormInference", x(2, 3, 2), w(3), w(3, seed=2), w(3, seed=3), real([1, 2, 3]), opset=5, epsilon=0.1)
case("GroupNormalization", x(2, 4, 3), w(4), w(4, seed=2), opset=12, num_groups=2, epsilon=0.1)
case("LRN", x(1, 5, 2, 2), ints([1]), alpha=0.1, beta=0.75, bias=2, size=3)
case("MatMul", x(2, 3, 2), w(4, 3), transpose_a=True, transpose_b=True)
case("MatMul", x(3), w(3, 4), transpose_a=True, transpose_b=False)
case("Einsum", x(2, 3), x(3, 4), opset=7, equation="aB,Bc->ca")
QKV = x(1, 2, 3, 4) / 3, x(1, 2, 5, 4) / 3, x(1, 2, 5, 4, seed=1)
for more, causal in (((), False), ((), True), ((x(3, 5) > -2,), False), ((x(3, 5), real(0.3)), False)):
    case("ScaledDotProductAttention", *QKV, *more, opset=13, causal=causal)

case("Reshape", x(2, 3, 2), ints([0, -1]), special_zero=True)
case("Reshape", x(2, 3, 2), ints([4, -1]), special_zero=False)
case("Squeeze", x(1, 3, 1), ints([0]))
case("Squeeze", x(1, 3, 1))
case("Unsqueeze", x(2, 3), ints(-1))
case("Transpose", x(2, 3, 2), ints([1, 2, 0]))
case("Transpose", x(2, 3, 2), ints([]))
case("Concat", x(2, 3), w(2, 1), axis=-1)
case("Broadcast", x(2, 1), ints([2, 1, 3]), opset=3, mode="bidirectional")
case("Broadcast", x(3), ints([2, 3, 2]), ints([1]), opset=3, mode="explicit")
case("Tile", x(2, 2), ints([2]))
case("Tile", x(2), ints([2, 3]))
case("Split", x(2, 6), ints(-1), results=3, num_splits=3)
case("VariadicSplit", x(2, 6), ints(1), ints([1, -1, 2]), results=3)
case("Slice", x(3, 6), ints([-2]), ints([-100]), ints([-2]), ints([1]), opset=8)
case("Slice", x(3, 6), given([1, 0]), given([3, 9]), ints([1, 2]), opset=8)
for stride, new_axes, shrunk in ((-1, (0, 0, 0), (1, 0, 0)), (2, (0, 1, 0), (0, 0, 0))):
    MASKS = {"begin_mask": (0, 0, 1), "end_mask": (0, 0, 0), "new_axis_mask": new_axes, "shrink_axis_mask": shrunk}
    case("StridedSlice", x(3, 4, 5), ints([1, 0, 2]), ints([2, 2, 1]), ints([1, 1, stride]), **MASKS, ellipsis_mask=())
case("Roll", x(3, 4), ints([1, -6]), ints([0, -1]), opset=7)
for mode in ("constant", "edge", "reflect"):
    case("Pad", x(3, 4), ints([1, 0]), ints([2, 1]), real(7), opset=12, pad_mode=mode)
case("Pad", x(3, 4), ints([1, -1]), ints([0, 1]), opset=12, pad_mode="constant")
case("Gather", x(3, 4), given([[0, -1], [2, 1]]), ints(1), opset=8, batch_dims=0)
case("Gather", x(2, 4, 2), given([[0, 3, 1], [2, 1, 1]]), ints(1), opset=8, batch_dims=1)
case("Gather", x(2, 3, 4, 2), given([[0, 3, 1], [2, 1, 1]]), ints(2), opset=8, batch_dims=1)
case("SpaceToBatch", x(2, 3, 5, 4), ints([1, 1, 2, 3]), ints([0, 0, 1, 0]), ints([0, 0, 2, 2]), opset=2)
case("BatchToSpace", x(12, 2, 3, 2), ints([1, 1, 2, 3]), ints([0, 0, 1, 0]), ints([0, 0, 0, 2]), opset=2)
case("GatherElements", x(2, 4), given([[0, 3], [2, 1]]), opset=6, axis=1)
case("GatherND", x(2, 4, 2), given([[3], [1]]), opset=8, batch_dims=1)
case(
    "ScatterElementsUpdate",
    x(2, 4),
    given([[0, 0], [2, 1]]),
    x(2, 2),
    ints(1),
    opset=12,
    reduction="sum",
    use_init_val=True,
)
case("ScatterNDUpdate", x(3, 2), given([[2], [0]]), x(2, 2), opset=4)
case("ScatterUpdate", x(2, 5, 2), given([[3, 0], [1, 4]]), x(2, 2, 2, 2), ints(1), opset=3)
case("OneHot", given([[0, 2], [5, 1]]), ints(3), real(2), real(-1), axis=1)
case("OneHot", given([0, -1]), ints(3), real(2), real(-1), opset=16, axis=-1, negative_indices_mode="normalize")
case("Range", real(1), real(3), real(0.5), opset=4, output_type="f32")
case("Range", real(7), real(1), real(-2), opset=4, output_type="i32")
case("ShapeOf", x(2, 3), opset=3, output_type="i32")
case("NonZero", x(2, 3) > 0, opset=3, output_type="i32")
case("ShuffleChannels", x(1, 6, 2), opset=3, axis=1, group=2)
case("ReverseSequence", x(2, 2, 4), given([3, 4]), batch_axis=0, seq_axis=2)
for mode in ("blocks_first", "depth_first"):
    case("DepthToSpace", x(1, 8, 1, 2), block_size=2, mode=mode)
    case("SpaceToDepth", x(1, 2, 2, 4), block_size=2, mode=mode)

IMAGE = x(1, 2, 5, 6)
WINDOW = {"strides": (2, 1), "pads_begin": (1, 0), "pads_end": (0, 1)}
for pad in ("explicit", "same_upper", "same_lower", "valid"):
    case("Convolution", IMAGE, w(2, 2, 2, 2), dilations=(1, 1), auto_pad=pad, **WINDOW)
    case("ConvolutionBackpropData", x(1, 2, 3, 3), w(2, 1, 3, 2), dilations=(1, 1), auto_pad=pad, **WINDOW)
    case(
        "ConvolutionBackpropData", x(1, 2, 3, 3), w(2, 1, 3, 2), ints([6, 3]), dilations=(1, 1), auto_pad=pad, **WINDOW
    )
    case("MaxPool", IMAGE, kernel=(2, 2), rounding_type="floor", auto_pad=pad, **WINDOW)
case("GroupConvolution", IMAGE, w(2, 2, 1, 3, 2), dilations=(1, 2), auto_pad="explicit", **WINDOW)
case("GroupConvolutionBackpropData", x(1, 4, 2, 2), w(2, 2, 1, 3, 2), dilations=(1, 2), output_padding=(1, 0), **WINDOW)
for excluded, rounding in ((True, "floor"), (False, "floor"), (True, "ceil"), (False, "ceil_torch")):
    case(
        "AvgPool",
        IMAGE,
        opset=14,
        kernel=(3, 2),
        exclude__pad=excluded,
        rounding_type=rounding,
        auto_pad="explicit",
        **WINDOW,
    )
for axis in (0, 2):
    POOL = {"kernel": (3, 2), "dilations": (1, 2), "rounding_type": "ceil_torch", "index_element_type": "i32"}
    case("MaxPool", IMAGE, results=2, opset=14, axis=axis, auto_pad="explicit", **POOL, **WINDOW)
case("AdaptiveAvgPool", IMAGE, ints([1, 1]), opset=8)
case("AdaptiveAvgPool", IMAGE, ints([5, 2]), opset=8)
case("GridSample", IMAGE, x(1, 2, 3, 2) / 3, opset=9, align_corners=True, mode="bilinear", padding_mode="border")
case(
    "Col2Im",
    x(1, 4, 6),
    ints([3, 4]),
    ints([2, 2]),
    opset=15,
    strides=(1, 1),
    dilations=(1, 1),
    pads_begin=(0, 0),
    pads_end=(0, 0),
)


def interpolate(*operands, mode, by="sizes", coordinates="half_pixel", **more):
    settings = {"opset": 11, "nearest_mode": "floor", "antialias": False, "cube_coeff": -0.5} | more
    settings |= {"shape_calculation_mode": by, "coordinate_transformation_mode": coordinates}
    case("Interpolate", x(1, 1, 5, 6), *operands, ints([2, 3]), mode=mode, pads_begin=0, pads_end=0, **settings)


for mode in ("nearest", "linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"):
    interpolate(ints([7, 4]), mode=mode)
interpolate(ints([7, 4]), mode="linear_onnx", coordinates="align_corners")
interpolate(real([1.5, 0.5]), mode="nearest", by="scales", coordinates="asymmetric", nearest_mode="round_prefer_ceil")
interpolate(ints([7, 3]), real([1.4, 0.5]), mode="linear_onnx", by="scales", opset=4)

for kind, gates, states, opset, more in (
    ("LSTM", 4, 2, 4, {"activations": "sigmoid,tanh,tanh"}),
    ("GRU", 3, 1, 3, {"activations": "sigmoid,tanh", "linear_before_reset": False}),
    ("GRU", 3, 1, 3, {"activations": "sigmoid,tanh", "linear_before_reset": True}),
    ("RNN", 1, 1, 1, {"activations": "relu"}),
):
    more |= {"hidden_size": 2, "clip": 0, "activations_alpha": (), "activations_beta": ()}
    shapes = (2 * gates, 3), (2 * gates, 2), (2 * (gates + more.get("linear_before_reset", 0)),)
    start = [x(2, 2, seed=at) / 3 for at in range(states)]
    case(f"{kind}Cell", x(2, 3), *start, *(w(*shape) for shape in shapes), results=states, opset=opset, **more)
    start, weights = [x(1, 2, 2, seed=at) / 3 for at in range(states)], [w(2, *shape) for shape in shapes]
    more |= {"results": states + 1, "opset": 5, "direction": "bidirectional"}
    case(f"{kind}Sequence", x(1, 4, 3), *start, ints([4]), *weights, **more)

for levels, low, high, out in (
    (256, -1.28, 1.27, None),
    (256, -1.0, 2.1, (0.0, 5.0)),
    (255, -2.0, 2.0, None),
    (16, 0.5, 3.0, None),
    (256, [[-2.0], [0.0]], [[3.0], [1.0]], None),
):
    case("FakeQuantize", x(2, 9), *map(real, (low, high, *(out or (low, high)))), levels=levels, **NUMPY)
case("FakeQuantize", x(2, 3, 4), *[real(sign * abs(x(2, 3, 1))) for sign in (-1, 1) * 2], levels=255, **NUMPY)


def compressed(type, shape, scales, zero=None):
    """NNCF's chain from codes to weights, on random codes."""

    def build(outputs):
        def codes(type, shape):
            bits = 4 if type in ("nf4", "f4e2m1") else 8 if type == "f8e4m3" else int(type[1:])
            data = np.random.RandomState(len(shape)).randint(0, 256, -(-int(np.prod(shape)) * bits // 8), np.uint8)
            return net.convert(net.packed(np.where(data % 128 == 127, 0, data).astype(np.uint8).tobytes(), type, shape))

        net = Net()
        weight = codes(type, shape)
        if zero is not None:
            shift = net.constant(zero.values) if isinstance(zero, Fixed) else codes(type, zero)
            weight = net.op("Subtract", weight, shift, **NUMPY)
        weight = net.op("Multiply", weight, net.constant(w(*scales).values), **NUMPY)
        net.result(net.op("Add", net.parameter(shape), weight, **NUMPY))
        return net, [x(*shape)]

    register(f"{type} weights", build)


compressed("u8", (3, 4), (3, 1), (3, 1))
compressed("i8", (2, 2, 3, 2), (2, 1, 3, 1))
compressed("i8", (3, 4), (), real(0.3))
compressed("u4", (3, 2, 4), (3, 2, 1), (3, 2, 1))
compressed("u4", (2, 4, 3), (2, 1, 3), ())
for type in ("i4", "u2", "u1", "nf4", "f4e2m1", "f8e4m3"):
    compressed(type, (4, 8), (4, 1))


def branch(outputs):
    net = Net()
    inputs = [net.parameter((), "boolean"), net.parameter((2, 3))]
    (out,) = net.layer("If", inputs, outputs, opset=8)
    for name, type in (("then", "ReLU"), ("else", "Negative")):
        body, ports = Net(net, f"{name}_body"), element(out.layer, f"{name}_port_map")
        result = body.result(body.op(type, taken := body.parameter((2, 3))))
        element(ports, "input", external_port_id=1, internal_layer_id=taken.id)
        element(ports, "output", external_port_id=2, internal_layer_id=result.get("id"))
        out.layer.append(body.root)
    net.result(out)
    return net, [np.array(False), x(2, 3)]


def loop(type, stride=1, limit=None):
    """Adds a slice of one input to a running total, and gives its last value, all its values, and a last product."""

    def build(outputs):
        net, is_loop = Net(), type == "Loop"
        controls = [net.constant(-1 if limit else 3), net.constant(True)] if is_loop else []
        inputs = [*controls, net.parameter((2, 3)), net.parameter((2, 1)), net.parameter(())]
        wires = net.layer(type, inputs, outputs, opset=5 if is_loop else 1)
        body, ports, first = Net(net, "body"), element(wires[0].layer, "port_map"), len(controls)
        part, total, factor = body.parameter((2, 1)), body.parameter((2, 1)), body.parameter(())
        product = body.op("Multiply", part, factor, **NUMPY)
        results = [body.result(wire).get("id") for wire in (body.op("Add", product, total, **NUMPY), product)]
        ends = (0, -1)[::stride]
        sliced = {"axis": 1, "start": ends[0], "end": ends[1], "stride": stride, "part_size": 1}
        for port, (wire, settings) in enumerate(((part, sliced), (total, {}), (factor, {})), first):
            element(ports, "input", external_port_id=port, internal_layer_id=wire.id, **settings)
        for wire, id, settings in zip(wires, (results[0], *results), ({}, sliced, {})):
            element(ports, "output", external_port_id=wire.port, internal_layer_id=id, **settings)
            net.result(wire)
        if is_loop:
            count = body.parameter((), "i64")
            again = body.result(body.op("Less", count, body.constant(limit or 9), like=("boolean", ()), **NUMPY))
            element(ports, "input", external_port_id=-1, internal_layer_id=count.id, purpose="current_iteration")
            element(
                ports, "output", external_port_id=-1, internal_layer_id=again.get("id"), purpose="execution_condition"
            )
        element(element(wires[0].layer, "back_edges"), "edge", from__layer=results[0], to__layer=total.id)
        wires[0].layer.append(body.root)
        return net, [x(2, 3), x(2, 1), np.array(2, np.float32)]

    register(type, build, 3)


register("If", branch)
loop("Loop")
loop("Loop", limit=1)
loop("TensorIterator")
loop("TensorIterator", stride=-1)


def recorded(name, archive):
    """A case's net, its inputs, and the outputs that OpenVINO gave."""
    build, count = CASES[name]
    outputs = [archive[f"{name}:{at}"] for at in range(count)]
    return *build([(TYPES[values.dtype.name], values.shape) for values in outputs]), outputs


def record():
    import openvino

    core, results = openvino.Core(), {}
    for name, (build, count) in CASES.items():
        net, inputs = build([("f32", ())] * count)  # the runtime infers the results' types itself
        with TemporaryDirectory() as folder:
            model = core.compile_model(net.save(Path(folder)), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
            results |= {f"{name}:{at}": values for at, values in enumerate(model(inputs).values())}
    np.savez_compressed(RECORDED, **results)


if __name__ == "__main__":
    record()
