"""What Core ML leaves open is noted where a model relies on it."""

import numpy as np
import pytest
from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder

import mdiff
from tests.coreml.support import convert, ct, floats, mb, program, saved
from tests.engine.models import model


def wrapped(x):
    return mb.select(cond=mb.less(x=x, y=0), a=mb.add(x=x, y=5), b=x)


@pytest.mark.parametrize(
    ("target", "index", "noted"),
    [(ct.target.iOS17, None, True), (ct.target.iOS17, wrapped, False), (ct.target.iOS16, None, False)],
)
def test_an_index_that_may_be_negative(tmp_path, target, index, noted):
    def look_up(x):
        return mb.gather(x=floats(5, 4), indices=index(x) if index else x)

    source = model("y = Gather(table, x)", "int32[3] x", table=floats(5, 4))
    package = convert(program(look_up, [np.zeros(3, np.int32)], target), tmp_path)
    assert ("leaves a negative index to the device" in str(mdiff.diff(source, package))) == noted


@pytest.mark.parametrize(("limit", "noted"), [(50_000, True), (3, False)])
def test_a_cell_limit_that_means_none(tmp_path, limit, noted):
    builder = NeuralNetworkBuilder([("x", datatypes.Array(2))], [("y", None)])
    matrices = [floats(2, 2)] * 4
    builder.add_unilstm("lstm", matrices, matrices, None, 2, 2, ["x"], ["y"], cell_clip_threshold=limit)
    report = str(mdiff.diff(model("y = Tanh(x)"), saved(builder.spec, tmp_path)))
    assert ("was read as no limit" in report) == noted
