"""Each of ONNX Runtime's ops over the corners of its attributes and operands, against ONNX Runtime."""

from itertools import product

import numpy as np
import pytest
from onnx import parser

import mdiff
from mdiff.ops.runtime import CannotRun, session
from tests.onnx.models import assert_translated, codes, floats, single

f16, f32, u8, i8, i32 = np.float16, np.float32, np.uint8, np.int8, np.int32


def each(**choices):
    """Every combination, less the attributes that are None in it."""
    for values in product(*choices.values()):
        yield {name: value for name, value in zip(choices, values) if value is not None}


def quantised(*shape, dtype=u8, zero=20):
    return codes(*shape, dtype=dtype), f32(0.02), None if zero is None else dtype(zero)


def steps(*shape):
    return np.abs(floats(*shape)) / 50 + f32(0.01)


WINDOWS = [
    *each(pads=[None, [1, 0, 2, 1]], strides=[None, [2, 3]]),
    *each(auto_pad=["SAME_UPPER", "SAME_LOWER", "VALID"], strides=[None, [2, 3]]),
]
CONV_ACTIVATIONS = [("Relu", None), ("Tanh", None), ("Sigmoid", None), ("HardSwish", None), ("LeakyRelu", [-0.5])]
CONV_ACTIVATIONS += [("Clip", [-0.5, 0.25]), ("Clip", [1.0, -1.0]), ("HardSigmoid", [0.3, 0.1]), (None, None)]
TYPES = u8, i8


def fused_conv():
    x = floats(2, 4, 6, 7)
    for window, more in product(WINDOWS, each(dilations=[None, [2, 1]], group=[1, 2])):
        yield (x, floats(4, 4 // more["group"], 2, 3), floats(4)), window | more | {"activation": "Relu"}
    for (name, parameters), bias, residual in product(CONV_ACTIVATIONS, (None, floats(4)), (None, x)):
        yield (x, floats(4, 4, 1, 1), bias, residual), *each(activation=[name], activation_params=[parameters])


def fused_gemm():
    names = "Relu Tanh Sigmoid Softplus Softsign LeakyRelu Elu ThresholdedRelu HardSigmoid Selu"
    takes = {"HardSigmoid": ("alpha", "beta"), "Selu": ("alpha", "gamma")}
    takes |= dict.fromkeys(("LeakyRelu", "Elu", "ThresholdedRelu"), ("alpha",))
    for name, more in product(names.split(), each(transA=[0, 1], alpha=[-0.5], beta=[0.0, 2.0])):
        parameters = {f"activation_{key}": 0.3 + i for i, key in enumerate(takes.get(name, ()))}
        yield (floats(3, 3), floats(3, 4), floats(4)), {"activation": name} | parameters | more


def fused_mat_mul():
    for shapes in (((3, 3, 3), (3, 3, 3)), ((3,) * 4, (3,) * 4), ((3, 3), (2, 3, 3)), ((3,), (3, 3)), ((3, 3), (3,))):
        for attrs in each(transA=[0, 1], transB=[0, 1], transBatchA=[0, 1], transBatchB=[0, 1], alpha=[0.5]):
            if not (attrs["transA"] and shapes[1] == (3,)):
                yield tuple(floats(*shape) for shape in shapes), attrs


def quick_gelu():
    for attrs in each(alpha=[None, 0.0, 1.0, -2.0]):
        yield (floats(3, 4) * 5,), attrs


def skip_layer_normalization(parameters=2):
    for skip, bias, attrs in product(((2, 3, 8), (1, 3, 8), (3, 8)), (None, floats(8)), each(epsilon=[None, 0.0, 2.0])):
        yield (floats(2, 3, 8), floats(*skip), *floats(parameters, 8), bias), attrs | {"outputs": ("y", "", "", "sum")}


def skip_simplified_layer_normalization():
    return skip_layer_normalization(parameters=1)


def embed_layer_normalization():
    ids, masks = i32([[1, 4, 2], [0, 3, 3]]), (None, i32([[1, 1, 0], [0, 0, 0]]), i32([[0, 1, 1], [1, 0, 1]]))
    for segments, mask, positions in product((None, floats(2, 8)), masks, (None, ids, ids[:1])):
        operands = ids, None if segments is None else ids % 2, floats(5, 8), floats(6, 8), segments, *floats(2, 8)
        for attrs in each(mask_index_type=[None, 0, 1], outputs=[("y", "lengths", "sum")]):
            yield (*operands, mask, positions), attrs


def q_embed_layer_normalization():
    ids, tables = i32([[1, 4, 2], [0, 3, 3]]), (codes(5, 8), codes(6, 8), codes(2, 8), codes(8), codes(8))
    for mask, attrs in product((None, ids % 2), each(epsilon=[None, 0.5], outputs=[("y", "lengths")])):
        yield (ids, ids % 2, *tables, mask, *steps(5), *codes(5)), attrs


def expand_dims():
    for axis in range(-3, 3):
        yield (floats(2, 3), i32(axis)), {}


def trilu():
    for k, attrs in product((None, np.int64(-1), np.int64(2)), each(upper=[None, 0])):
        yield (floats(2, 3, 4), k), attrs


def grid_sample():
    modes, paddings = [None, "nearest", "bicubic"], [None, "border", "reflection"]
    for attrs in each(mode=modes, padding_mode=paddings, align_corners=[0, 1]):
        yield (floats(1, 2, 4, 5), floats(1, 3, 3, 2)), attrs


def nhwc_max_pool():
    for window, more in product(WINDOWS, each(kernel_shape=[[3, 2]], ceil_mode=[0, 1], dilations=[None, [1, 2]])):
        yield (codes(1, 7, 8, 3),), window | more


def q_linear_average_pool():
    for window, more in product(WINDOWS, each(ceil_mode=[0, 1], count_include_pad=[0, 1], channels_last=[0, 1])):
        yield (*quantised(1, 8, 7, 8), f32(0.02), u8(9)), window | more | {"kernel_shape": [3, 2]}


def q_linear_global_average_pool():
    for dtype, shape, attrs in product(TYPES, ((2, 3, 4), (2, 3, 4, 5)), each(channels_last=[0, 1])):
        yield (*quantised(*shape, dtype=dtype), f32(0.01), dtype(9)), attrs


def q_linear_conv():
    for window, more in product(WINDOWS, each(channels_last=[0, 1], group=[1, 2])):
        weight = codes(4, 6 // more["group"], 2, 3, dtype=i8), steps(4), np.zeros(4, i8)
        yield (*quantised(1, 6, 6, 6), *weight, f32(0.2), u8(128), i32([900, -700, 5, 0])), window | more


def q_linear_add():
    for dtype, zero, shape in product(TYPES, (None, 20), ((), (8,), (2, 1), (2, 8))):
        result = f32(0.03), None if zero is None else dtype(5)
        yield (*quantised(2, 8, dtype=dtype, zero=zero), *quantised(*shape, dtype=dtype, zero=zero), *result), {}


def q_linear_leaky_relu():
    for dtype, zero, attrs in product(TYPES, (None, 60), each(alpha=[None, -1.0, 2.0])):
        yield (*quantised(4, 8, dtype=dtype, zero=zero), f32(0.01), dtype(60)), attrs


def q_linear_softmax():
    for dtype, attrs in product(TYPES, each(opset=[1, 12, 13], axis=[None, 0, 1, -1, -2])):
        for scale, zero in ((1 / 256, np.iinfo(dtype).min), (1 / 100, 3)):
            yield (*quantised(2, 3, 4, dtype=dtype), f32(scale), dtype(zero)), attrs


def q_linear_concat():
    for dtype, attrs in product(TYPES, each(axis=[0, -1])):
        yield (f32(0.01), dtype(3), *quantised(2, 3, dtype=dtype), *quantised(2, 3, dtype=dtype, zero=3)), attrs


def q_gemm():
    biases = None, i32([900, -70, 5, 0]), i32([[900], [-70], [5], [0]]), i32([900]), codes(4, 4).astype(i32) * 9
    for bias, scale, attrs in product(biases, (f32(0.02), steps(4)), each(transA=[0, 1], transB=[0, 1], alpha=[0.5])):
        yield (*quantised(4, 4), codes(4, 4), scale, np.full(scale.shape, 7, u8), bias), attrs


def dynamic_quantize_mat_mul():
    for dtype, scale, zero, bias in product(TYPES, (f32(0.02), steps(1), steps(3)), (None, 5), (None, floats(3))):
        yield (floats(2, 4, 8), codes(8, 3, dtype=dtype), scale, zero and np.full(scale.shape, zero, dtype), bias), {}


def mat_mul_integer_to_float():
    for dtype, a_scale, b_scale in product(TYPES, (f32(0.1), steps(4, 1)), (f32(0.02), steps(3), steps(1, 3))):
        yield (codes(4, 8), codes(8, 3, dtype=dtype), a_scale, b_scale, u8(3), np.full(b_scale.shape, 2, dtype)), {}


def quantize_linear():
    for dtype, attrs in product((*TYPES, np.int16, np.uint16), each(axis=[None, 0, -1])):
        yield (floats(3, 3, 3), steps(3), codes(3, dtype=dtype) // 2), attrs


def dequantize_linear():
    for dtype, attrs in product((*TYPES, np.int16, np.uint16), each(axis=[None, 0, -1])):
        yield (codes(3, 3, 3, dtype=dtype), steps(3), codes(3, dtype=dtype)), attrs


def mat_mul_n_bits():
    for attrs in each(K=[40, 96], N=[5], bits=[2, 4, 8], block_size=[16, 32]):
        blocks, bits = -(-attrs["K"] // attrs["block_size"]), attrs["bits"]
        packed = codes(5, blocks, attrs["block_size"] * bits // 8) * 2 + 1
        zeros = None, codes(5 * -(-blocks * bits // 8)), np.abs(floats(5 * blocks)) * 3
        reordered = product(zeros[::2], [np.arange(attrs["K"], dtype=i32) % blocks] * (bits == 4))
        for zero, groups in (*product(zeros, [None]), *reordered):
            yield (floats(2, attrs["K"]), packed, steps(5 * blocks) / 8, zero, groups, floats(5)), attrs


def mat_mul_bnb4():
    for attrs in each(K=[32, 40], N=[6], block_size=[16, 64], quant_type=[0, 1]):
        count = attrs["K"] * attrs["N"]
        packed = np.arange(count // 2, dtype=u8) * 37
        yield (
            (floats(2, attrs["K"]), packed, steps(-(-count // attrs["block_size"]))),
            attrs,
        )


def gather_block_quantized():
    for attrs in each(bits=[2, 4, 8], block_size=[16, 32], quantize_axis=[1, -1]):
        bits, blocks = attrs["bits"], 96 // attrs["block_size"]
        for zero in (None, codes(5, -(-blocks * bits // 8))):
            yield (codes(5, 12 * bits) * 2, i32([[4, -1, 0]]), steps(5, blocks), zero), attrs | {"fed": 0}


SWEEPS = [
    *(fused_conv, fused_gemm, fused_mat_mul, quick_gelu, expand_dims, trilu, grid_sample, nhwc_max_pool),
    *(skip_layer_normalization, skip_simplified_layer_normalization, embed_layer_normalization),
    *(q_embed_layer_normalization, q_linear_average_pool, q_linear_global_average_pool, q_linear_conv, q_linear_add),
    *(q_linear_leaky_relu, q_linear_softmax, q_linear_concat, q_gemm, quantize_linear, dequantize_linear),
    *(dynamic_quantize_mat_mul, mat_mul_integer_to_float, mat_mul_n_bits, mat_mul_bnb4, gather_block_quantized),
]
OPS = {sweep.__name__.title().replace("_", ""): sweep for sweep in SWEEPS} | {"QLinearMul": q_linear_add}


@pytest.mark.parametrize("op", OPS)
def test_every_form_that_onnx_runtime_runs_is_translated_rightly(op):
    ran, wrong = 0, []
    for operands, attrs in OPS[op]():
        model, feeds = single(op, *operands, domain="com.microsoft", **attrs)
        try:
            expected = session(model.SerializeToString()).run(None, feeds)
        except Exception:  # not a form that it takes; its errors share no base class
            continue
        ran += 1
        try:
            assert_translated(model, feeds, expected, atol=1 if expected[0].dtype.kind in "iu" else 1e-3)
        except (AssertionError, CannotRun) as error:
            shapes = [None if operand is None else operand.shape for operand in operands]
            wrong.append(f"{attrs} {shapes}: {' '.join(str(error).split())[:150]}")
    assert ran > 3
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(("declared", "passes"), [("3,2", False), ("2,4", False), ("6", False), ("n,3", True)])
def test_a_declared_shape_that_contradicts_the_computed_one_is_a_hazard(declared, passes):
    graph = '<ir_version: 9, opset_import: ["" : 18]> g (float[2,3] x) => (float[{}] y) {{ y = Relu(x) }}'
    result = mdiff.diff(*(parser.parse_model(graph.format(shape)) for shape in ("2,3", declared)))
    assert result.passes("layout")
    assert result.passes("hazard") == passes
