"""A large weight is compared in parts, with the result that it would have had whole."""

import numpy as np
import pytest

from mdiff.graph import Decoded, Inline, Stored, slabs, tensor
from mdiff.graph.compression import Codes, Pruned, Scattered, by_rows, palette
from mdiff.numerics import lazy
from mdiff.numerics.measure import identical, measure
from mdiff.ops.layout import transposition
from tests.engine.models import weight

ROWS, COLUMNS = 64, 100


def shrink(monkeypatch):
    """So that the matrix counts as large."""
    monkeypatch.setattr(slabs, "SLAB", 1000)
    monkeypatch.setattr(slabs, "CHUNK", 300)
    monkeypatch.setattr(tensor, "_LARGEST_MAPPED", 6000)


@pytest.fixture
def forms(tmp_path):
    """One matrix as files and converters hold it."""

    def stored(values, dtype="", shape=()):
        path = tmp_path / str(len(list(tmp_path.iterdir())))
        path.write_bytes(b"pad" + values.tobytes())
        return Stored(dtype or values.dtype.name, shape or values.shape, path, 3)

    def turned(source):
        return lazy.arranged(source, (ROWS, COLUMNS), transposition((COLUMNS, ROWS), (1, 0)), "float32")

    def forms(values):
        scale = abs(values).max(axis=0) / 127
        blocks = values.T.reshape(COLUMNS, -1, 8)
        step = abs(blocks).max(axis=2, keepdims=True) / 7
        codes = (np.round(blocks / step) + 8).astype(np.uint8).ravel()
        nibbles = stored(codes[::2] | codes[1::2] << 4, "uint4", blocks.shape)
        low, width = values.min(axis=1, keepdims=True), np.ptp(values, axis=1, keepdims=True) / 255
        tables = (low + width * np.arange(256, dtype=np.float32)).reshape(ROWS, 1, 256, 1)
        is_kept = abs(values) > np.median(abs(values)) / 8
        mask = stored(np.packbits(is_kept, bitorder="little"), "uint1", values.shape)
        high_first = Codes("uint4", blocks.shape, stored(codes[1::2] | codes[::2] << 4), high_first=True)
        return {
            "rows": by_rows("float32", values.shape, lambda span: values[span], 3, 0),
            "palette": palette(stored(np.round((values - low) / width).astype(np.uint8)), Inline(tables)),
            "sparse": Pruned(Scattered(stored(values[is_kept]), mask), mask),
            "high nibble first": turned(lazy.dequantized(high_first, stored(step), lazy.constant(8, "uint8"))),
            "inline": Inline(values),
            "stored": stored(values),
            "decoded": Decoded("float32", values.shape, lambda: values, error_bound=lambda: abs(values) / 100),
            "transposed half": turned(stored(values.T.astype(np.float16))),
            "scaled": lazy.fold("Mul", stored(values / scale), Inline(scale)),
            "int8": lazy.dequantized(
                stored(np.round(values / scale).astype(np.int8)), stored(scale), lazy.constant(0, "int8")
            ),
            "int4 blocks": turned(lazy.dequantized(nibbles, stored(step), lazy.constant(8, "uint8"))),
        }

    return forms


@pytest.mark.parametrize("axis", [0, 1])
def test_the_distance_does_not_depend_on_the_cut(forms, monkeypatch, axis):
    values = weight(ROWS, COLUMNS)
    changed = values.copy()
    changed[-1, -1] += 3
    pairs = [(a, b) for a in forms(values).values() for b in forms(changed).values()]
    wholes = [measure(a, b, axis) for a, b in pairs]
    shrink(monkeypatch)
    for (a, b), whole in zip(pairs, wholes):
        parts = measure(a, b, axis)
        assert max(t.size for part in slabs.chunks(a, b) for t in part.tensors) < 600
        assert np.flatnonzero(parts.beyond_by_channel).tolist() == [values.shape[axis] - 1]
        assert (parts.size, parts.beyond, parts.largest) == (values.size, whole.beyond, whole.largest)
        assert parts.squared_errors == pytest.approx(whole.squared_errors)
        assert identical(a, a)
        assert not identical(a, b)


def test_no_part_needs_the_whole_file(forms, monkeypatch):
    shrink(monkeypatch)
    tensors, read, data = forms(weight(ROWS, COLUMNS)), [], Stored.data
    monkeypatch.setattr(Stored, "data", lambda self: read.append(self.nbytes) or data(self))
    for form in tensors.values():
        assert not measure(tensors["stored"], form, 1).beyond
    assert 0 < max(read) <= 6000


def test_parts_in_order_are_the_whole(forms, monkeypatch):
    shrink(monkeypatch)
    for form in forms(weight(ROWS, COLUMNS)).values():
        parts = [part.array() for part in slabs.in_order(form)]
        assert len(parts) > 6
        assert np.concatenate(parts).tobytes() == form.array().tobytes()


def test_samples_are_the_values_at_their_positions(forms, monkeypatch):
    shrink(monkeypatch)
    positions = np.array([ROWS * COLUMNS - 1, 0, 63, 64, 65, 199, 200, 4567])
    for form in forms(weight(ROWS, COLUMNS)).values():
        assert form.take(positions).tolist() == form.array().flat[positions].tolist()


def test_samples_of_rows_decode_only_their_own():
    values, positions, spans = weight(301, 300), np.array([90_299, 0, 4567, 4566]), []
    rows = by_rows("float32", values.shape, lambda span: spans.append(span) or values[span], 2, 0)
    assert rows.take(positions).tolist() == values.flat[positions].tolist()
    assert sorted(spans) == [slice(0, 2), slice(14, 16), slice(300, 301)]


def test_samples_from_a_file_are_its_values(tmp_path):
    values, positions = weight(300, 300), np.array([89_999, 0, 4567])
    (tmp_path / "weights").write_bytes(b"pad" + values.tobytes())
    taken = Stored("float32", values.shape, tmp_path / "weights", 3).take(positions)
    assert taken.tolist() == values.flat[positions].tolist()
