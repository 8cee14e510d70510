"""The parts that need no terminal."""

import random

import numpy as np
import pytest

from mdiff.graph import Absent, Decoded, Inline, Op, Value, slabs
from mdiff.results.diff import Frame, WeightPair
from mdiff.tui.draw import plots, words
from mdiff.tui.draw.names import Shortener
from mdiff.tui.draw.sides import contrast
from mdiff.tui.draw.spans import fit, width_of, wrap
from mdiff.tui.state import weights
from mdiff.tui.state.cost import measure
from mdiff.tui.state.listing import Listing, fold
from mdiff.tui.state.target import short_names
from tests.tui.samples import model, node, row


@pytest.mark.parametrize("seed", range(20))
def test_folding_loses_no_row_and_hides_no_finding(seed):
    chance = np.random.default_rng(seed)
    findings = chance.random(chance.integers(1, 300)) < chance.random() / 10
    listing = Listing(np.arange(len(findings)), fold(findings), len(findings))
    lines = [listing[line] for line in range(len(listing))]
    assert np.concatenate(lines).tolist() == list(range(len(findings)))
    assert all(len(line) == 1 for line in lines if findings[line].any())


@pytest.mark.parametrize("seed", range(20))
def test_lines_keep_to_their_width(seed):
    chance = random.Random(seed)
    line = [("".join(chance.choices("ab 卷\x1b", k=chance.randrange(30))), "") for _ in range(4)]
    width = chance.randrange(6, 60)
    assert width_of(fit(line, width)) == width
    assert all(width_of(part) <= width for part in wrap(line, width, 2))


@pytest.mark.parametrize(
    "pattern",
    [
        "/backbone/layer{}/block/{}/Conv",
        "/encoder/encoders.{}/self_attn/{}/MatMul",
        "input_{}_{}_cast_fp16",
        "model.text_model.layers.{}.{}",
    ],
)
def test_short_names_still_differ(pattern):
    names = [pattern.format(block, part) for block in range(30) for part in ("query", "key", "value")]
    shortener = Shortener(names)
    short = [shortener.shorten(name, 16) for name in names]
    assert len(set(short)) == len(names)
    assert max(map(len, short)) <= 16


def test_models_are_named_by_what_tells_their_paths_apart():
    models = [model("x/base.onnx"), model("out/cuda/model.onnx"), model("out/cpu/model.onnx", label="cpu")]
    assert [name.replace("\\", "/") for name in short_names(models).values()] == ["base.onnx", "cuda/model.onnx", "cpu"]


def test_only_the_part_that_differs_is_highlighted():
    left, right = contrast("[0, 2, 1]", "[0, 12, 1]", "odd")
    assert [text for text, role in left + right if role] == ["2", "12"]


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_profile_in_chunks_has_read_every_value(axis, monkeypatch):
    monkeypatch.setattr(slabs, "CHUNK", 80)
    a = np.random.default_rng(0).normal(size=(9, 11, 7)).astype("float32").T
    b = a.astype("float16")
    chunks = []
    found = weights.profile(WeightPair("w", Inline(a), Inline(b), axis), lambda: chunks.append(1))
    assert [counts.sum() for counts in found.histograms] == [a.size, a.size]
    assert found.errors == pytest.approx(np.moveaxis(abs(a - b), axis, 0).max(axis=(1, 2)))
    assert len(chunks) >= a.size // 80


def test_an_overflow_is_the_worst_channel_and_equal_infinities_are_no_error():
    a, b = np.array([[1, -np.inf], [1e9, 0], [1, 1]]), np.array([[1, -np.inf], [np.inf, 0], [1, 2]])
    errors = weights.profile(WeightPair("w", Inline(a), Inline(b))).errors
    assert errors.tolist() == [0, np.inf, 1]
    assert plots.by_channel(errors, 10, "bad")[0][1] == ("█", "bad")


def test_a_profile_with_one_side_absent_has_one_histogram():
    found = weights.profile(WeightPair("w", Inline(np.full(9, 3e38)), Absent("float32", (9,), "gone")))
    assert (found.histograms[0].sum(), found.histograms[1], found.errors) == (9, None, None)


def test_shared_weights_count_once_and_transposed_ones_move_nothing():
    constants = {"w": Inline(np.zeros((4, 4), "float32")), "shape": Inline(np.array([2, 8]))}
    frames = (Frame(lambda _: Value("float32", ("batch", 10)), constants),) * 2
    rows = [
        row([node("t", "Transpose", ["w"]), node("m", "MatMul", ["x", "t_out"])], frames=frames),
        row([node("again", "MatMul", ["x", "w"]), node("r", "Reshape", ["again_out", "shape"])], frames=frames),
        row([], [node("c", "Cast", ["x"])], frames=frames),
    ]
    assert measure(rows).tolist() == [[[16, 64, 0], [0, 0, 0]], [[0, 0, 0], [0, 0, 0]], [[0, 0, 0], [0, 0, 40]]]


def test_a_palette_has_the_parameters_of_its_weight_and_the_bytes_of_its_parts():
    parts = {"indices": Inline(np.zeros(32, "uint8")), "table": Inline(np.zeros(16, "float16"))}
    constants = parts | {"whole": Decoded("float16", (8, 8), lambda: np.zeros((8, 8), "float16"))}
    palette = node("w", "palette", parts)
    palette.meaning = [Op("Identity", ["whole"], ["w_out"], {})]
    frames = (Frame(lambda _: Value(), constants),) * 2
    assert measure([row([palette, node("m", "MatMul", ["x", "w_out"])], frames=frames)])[0, 0].tolist() == [64, 64, 0]


@pytest.mark.parametrize(("number", "text"), [(0, "0 B"), (999, "999 B"), (999_999, "1 MB"), (-1234, "-1.23 kB")])
def test_amounts(number, text):
    assert words.amount(number, "bytes") == text
