"""Runs of damaged models, and of sound ones on damaged files of values. For `tests.fuzz.fuzzing`."""

import warnings

import numpy as np
from PIL import Image

import mdiff
from mdiff.errors import MdiffError
from tests.fuzz import corruption
from tests.run.models import layers, model, noise

ODD_VALUES = [
    lambda x: x.astype(np.float64) * 1e300,
    lambda x: x.astype(">f2"),
    lambda x: x.astype(np.int8),
    lambda x: x.astype(np.uint64),
    lambda x: x.astype(np.longdouble),
    lambda x: x.astype(np.complex64),
    lambda x: x.astype(str),
    lambda x: x > 0,
    lambda x: x * 0,
    lambda x: x * 1e-42,
    lambda x: x * 1e37,
    lambda x: np.where(x > 1, np.nan, x),
    lambda x: np.where(x > 1, -np.inf, x),
    lambda x: x * np.inf,
    lambda x: x[:0],
    lambda x: x[None],
    lambda x: x.T,
    lambda x: x.ravel(),
    lambda x: x.flat[0],
    np.asfortranarray,
]
IMAGE = "float[n, 3, 4, 4] h0", "float[n, 3, 4, 4] h2"
CODED = "q = QuantizeLinear(h0, s) d = DequantizeLinear(q, s) h1 = Tanh(d) h2 = Softmax(h1)"


def ran(*sources, **options):
    """The run, once it has been reported and exported without a warning."""
    with warnings.catch_warnings(action="error"):
        diff = mdiff.diff(*sources, run=True, **options)
        assert str(diff) and diff.to_json()
    return diff.run


def on_models(sound, damaged, chance):
    found = ran(*chance.choice([(sound, damaged), (damaged, sound)]), blame=chance.random() < 0.3)
    return "not run in full" if found.unchecked else "diverges" if found.divergences else "ran"


def on_values(_, chance, folder):
    """One of the inputs, the expected outputs and the dump is damaged. That is refused in one line, or run."""
    pictures = model("h1 = Tanh(h0) h2 = Softmax(h1)", *IMAGE), model(CODED, *IMAGE, s=np.float32(0.01))
    pair, x = chance.choice([(layers((127, 7), (1, 1)), noise(32, 16)), (pictures, noise(2, 3, 4, 4))])
    arrays = {"inputs": {"h0": x}, "expect": {"h2": x / 2}, "dump": {"h1": np.tanh(x), "h2": x / 2}}
    victim, is_odd = chance.choice(list(arrays)), chance.random() < 0.5
    if is_odd:
        name = chance.choice(list(arrays[victim]))
        with np.errstate(all="ignore"):
            arrays[victim][name] = chance.choice(ODD_VALUES)(arrays[victim][name])
    options = {role: _saved(folder / role, arrays[role], chance) for role in dict.fromkeys(("inputs", victim))}
    if not is_odd:
        file = chance.choice(sorted(options[victim].iterdir()) if options[victim].is_dir() else [options[victim]])
        file.write_bytes(corruption.any_bytes(file.read_bytes(), chance))
    try:
        return "not run in full" if ran(*pair, blame=chance.random() < 0.3, **options).unchecked else "ran"
    except MdiffError as error:
        assert "\n" not in str(error)
        return "refused"


def _saved(path, arrays, chance):
    form = chance.choice(["npz", "compressed", "npy", {"dump": "raw", "inputs": "image"}.get(path.name, "npz")])
    if form in ("npz", "compressed"):
        (np.savez if form == "npz" else np.savez_compressed)(path, **arrays)
        return path.with_suffix(".npz")
    path.mkdir()
    for name, values in arrays.items():
        if form == "image":
            pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
            Image.fromarray(pixels).save(path / f"{name}.{chance.choice(['png', 'jpg', 'bmp', 'webp'])}")
        elif form == "raw":
            (path / f"{name}.raw").write_bytes(values.tobytes())
        else:
            np.save(path / name, values)
    return path
