"""Integer kernels on tensors whose stated ranges they do not go by, against LiteRT's interpreter."""

import numpy as np
import pytest

import mdiff
from mdiff.readers import read
from mdiff.readers.tflite.integer import COPYING
from tests.tflite.models import Flatbuffer, assert_runs_as_litert, interpret
from tests.tflite.test_ops import CASES, Fixed

random = np.random.default_rng(3)

# For these, LiteRT refuses unequal ranges or has no int8 kernel.
REFUSED = {"BATCH_TO_SPACE_ND", "CONCATENATION", "EXPAND_DIMS", "FILL", "MIRROR_PAD", "PACK", "PADV2"}
REFUSED |= {"REVERSE_SEQUENCE", "SPACE_TO_BATCH_ND", "UNPACK"}
COPIES = {case.id: case for case in reversed(CASES) if case.id in COPYING - REFUSED}.values()


@pytest.mark.parametrize(("op", "operands", "table", "out", "options"), COPIES)
def test_codes_are_copied_whatever_their_range(tmp_path, op, operands, table, out, options):
    def coded(values):
        return np.asarray(np.round(values * 10), "int8") if values.dtype == np.float32 else values

    def made(shapes):
        main, indices = Flatbuffer().main, []
        for position, it in enumerate(operands):
            values = coded(it.values if isinstance(it, Fixed) else it)
            scheme = {"scale": 0.1 + position / 20, "zero": 3} if values.dtype == np.int8 else {}
            fixed = isinstance(it, Fixed)
            indices.append(
                main.constant(values, **scheme) if fixed else main.input(values.shape, values.dtype, **scheme)
            )
        results = [
            main.output(shape, "int8", scale=0.23, zero=-5) if dtype == "float32" else main.output(shape, dtype)
            for shape, dtype in zip(shapes, out)
        ]
        main.op(op, indices, results, table, **options)
        return main.model.save(tmp_path)

    inputs = [coded(it) for it in operands if not isinstance(it, Fixed)]
    shapes = [values.shape for values in interpret(made([()] * len(out)), inputs)]
    assert_runs_as_litert(made(shapes), inputs, tolerance=1)


@pytest.mark.parametrize(("weight_zero", "bias_factor"), [(9, 1), (0, 2)])
def test_a_layer_ignores_its_weights_zero_point_and_its_biass_scale(tmp_path, weight_zero, bias_factor):
    main, scales = Flatbuffer().main, np.array([0.01, 0.02, 0.015])
    weight = main.constant(random.integers(-20, 20, (3, 16)), "int8", scale=scales, zero=weight_zero)
    bias = main.constant([500, 300, -400], "int32", scale=scales * 0.1 * bias_factor)
    operands, result = [main.input((2, 16), "int8", scale=0.1), weight, bias], main.output((2, 3), "int8", scale=0.05)
    main.op("FULLY_CONNECTED", operands, [result], "FullyConnected")
    assert_runs_as_litert(main.model.save(tmp_path), [random.integers(0, 10, (2, 16), np.int8)], tolerance=1)


def test_an_unsigned_softmax_ignores_its_zero_point(tmp_path):
    main = Flatbuffer().main
    source, result = main.input((2, 4), "uint8", scale=0.03), main.output((2, 4), "uint8", scale=1 / 256, zero=20)
    main.op("SOFTMAX", [source], [result], "Softmax", beta=1.0)
    assert_runs_as_litert(main.model.save(tmp_path), [random.integers(0, 99, (2, 4), np.uint8)], tolerance=1)


def test_arithmetic_on_raw_codes_has_no_translation(tmp_path):
    main, scheme = Flatbuffer().main, {"scale": 0.1, "zero": 3}
    main.op("NEG", [main.input((4,), "int8", **scheme)], [main.output((4,), "int8", **scheme)])
    assert [op.kind for op in read(main.model.save(tmp_path)).main.ops()] == ["tflite.NEG"]


@pytest.mark.parametrize(("off_by", "passes"), [(0, True), (3, False)])
def test_a_64_bit_bias_may_be_off_by_half_a_step(tmp_path, off_by, passes):
    codes, bias = np.arange(48).reshape(3, 16) - 20, np.float32([0.00123, -0.00456, 0.00789])
    real = Flatbuffer().main
    operands = [real.input((2, 16)), real.constant(codes * 0.01, "float32"), real.constant(bias)]
    real.op("FULLY_CONNECTED", operands, [real.output((2, 3))], "FullyConnected")
    main = Flatbuffer().main
    operands = [main.input((2, 16), "int16", scale=0.01), main.constant(codes, "int8", scale=0.01)]
    operands.append(main.constant(np.round(bias / 1e-4) + off_by, "int64", scale=1e-4))
    main.op("FULLY_CONNECTED", operands, [main.output((2, 3), "int16", scale=1e-3)], "FullyConnected")
    path = main.model.save(tmp_path)
    assert_runs_as_litert(path, [random.integers(-50, 50, (2, 16), np.int16)], tolerance=1)
    assert mdiff.diff(real.model.save(tmp_path, "real"), path).passes("behavior") == passes


def requantiser(source, result, scales):
    main = Flatbuffer().main
    main.op("QUANTIZE", [main.input((6,), source, scale=scales[0])], [main.output((6,), result, scale=scales[1])])
    return main.model


@pytest.mark.parametrize(("source", "result", "scales"), [("int16", "int32", (0.5, 0.125)), ("int32", "int16", (2, 1))])
def test_quantize_obeys_the_range_of_32_bit_codes(tmp_path, source, result, scales):
    path = requantiser(source, result, scales).save(tmp_path)
    assert_runs_as_litert(path, [np.arange(-3, 3).astype(source) * 7])
    other = [scale * 2 if dtype == "int32" else scale for dtype, scale in zip((source, result), scales)]
    assert not mdiff.diff(path, requantiser(source, result, other).save(tmp_path, "other")).passes("behavior")
