"""Exports that 0.1.0 wrote, of rows that are now grouped or worded otherwise. They must not be made anew."""

import onnx
import pytest

from tests.cli.models import FIXTURES
from tests.engine.models import model, weight

Y = "float[2, 8] y"


def softplus(body="e = Exp(x); a = Add(e, one); y = Log(a)", one=1.0):
    """Three alarms then, and one row with a hazard now."""
    return model("y = Softplus(x)", y=Y), model(body, y=Y, one=one)


def gru(weight_seed=0):
    """It also blamed the shape of the bias."""

    def one(reset, seed):
        body = f"y = GRU<hidden_size=4, linear_before_reset={reset}>(x, w, r, b)"
        return model(body, "float[3, 1, 8] x", w=weight(1, 12, 8, seed=seed), r=weight(1, 12, 4), b=weight(1, 24))

    return one(1, 0), one(0, weight_seed)


def activation(body="s = Softmax(x); e = Elu(s); y = LogSoftmax(e)"):
    return model("s = Softmax(x); e = Selu(s); y = LogSoftmax(e)", y=Y), model(body, y=Y)


def status(mdiff, case, **later):
    for proto, path in zip(case(**later), ("a.onnx", "b.onnx")):
        onnx.save(proto, path)
    gate = "a.onnx", "b.onnx", "--fail-on", "unknown,hazard"
    assert mdiff(*gate).status == 1
    return mdiff(*gate, "--accept", FIXTURES / f"export-v1-{case.__name__}.json").status


@pytest.mark.parametrize("case", [softplus, gru, activation])
def test_unchanged_models_are_still_accepted(mdiff, case):
    assert status(mdiff, case) == 0


@pytest.mark.parametrize(
    ("case", "later"),
    [
        (softplus, {"one": 2.0}),
        (softplus, {"body": "a = Add(x, one); e = Exp(a); y = Log(e)"}),
        (gru, {"weight_seed": 1}),
        (activation, {"body": "e = Elu(x); s = Softmax(e); y = LogSoftmax(s)"}),
    ],
    ids=["another constant", "rewired", "another weight", "moved"],
)
def test_any_further_change_fails(mdiff, case, later):
    assert status(mdiff, case, **later) == 1
