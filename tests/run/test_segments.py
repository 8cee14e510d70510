"""A file that is run in segments gives what it gives whole."""

import numpy as np
import onnx
import pytest

from mdiff.ops.runtime import session
from mdiff.running import segments
from tests.run.models import model, noise

X, W = noise(4, 16), noise(16, 16, seed=1)
BRANCHES = """h = MatMul(x, w) r = Tanh(h) unused = Neg(r) idle = Neg(unused) c = Constant<value = bool {1}>()
    b = If(c) <then_branch = t () => (float[4, 16] p) { p = Add(h, r) },
        else_branch = e () => (float[4, 16] q) { q = MatMul(x, w) }>
    m = MatMul(b, w) y = Add(m, x)"""
SEQUENCE = "h = MatMul(x, w) s = SequenceConstruct(h, x) y = ConcatFromSequence<axis = 0>(s)"
NARROW = "h = MatMul(x, w) c = Cast<to = 16>(h) y = Cast<to = 1>(c)"


@pytest.mark.parametrize(("body", "sessions"), [(BRANCHES, 3), (SEQUENCE, 1), (NARROW, None)])
def test_segments_give_the_results_of_the_whole(body, sessions, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "NODES", 2)
    path = str(tmp_path / "model.onnx")
    onnx.save(model(body, outputs="float[?, 16] y", w=W), path, save_as_external_data=True, size_threshold=0)
    cut = segments.Segments(path)
    for x in X, -X:
        np.testing.assert_array_equal(cut.run(None, {"x": x}), session(path).run(None, {"x": x}))
    assert sessions in (None, len(cut._sessions))
    assert cut._whole.cache_info().currsize == (body is not BRANCHES)
