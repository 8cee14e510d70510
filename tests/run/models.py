"""Small models in ONNX's text syntax."""

import numpy as np
import onnx
from onnx import numpy_helper

import mdiff

HEADER = '<ir_version: 9, opset_import: ["": 19, "com.microsoft": 1, "vendor": 1]>'


def model(body, inputs="float[4, 16] x", outputs="float[4, 16] y", **constants):
    built = onnx.parser.parse_model(f"{HEADER} g ({inputs}) => ({outputs}) {{ {body} }}")
    built.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    return built


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def run(a, b, **options):
    return mdiff.diff(a, b, run=True, **options).run


def made(row):
    """The result of a row, in A if it has one there."""
    return (row.a or row.b)[-1].outputs[0]


def diverging(found):
    return [made(row) for row in found.divergences]


def figures(found, name):
    return next(figures for row, figures in found.rows.items() if made(row) == name)
