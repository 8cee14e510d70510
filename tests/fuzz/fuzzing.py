"""Damaged models, through the readers alone or through the whole program.

For a longer run: `python -m tests.fuzz.fuzzing read|compare|run|values FIRST_SEED COUNT [FAMILY ...]`.
"""

import random
import sys
import warnings
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mdiff.errors import MdiffError
from mdiff.graph.footprint import graphs_of
from mdiff.readers import read
from mdiff.reports import markdown, plain, report, summary
from mdiff.reports.export import export
from mdiff.request import Request
from mdiff.tui.state.weights import profile
from tests.fuzz.families import FAMILIES, family_called
from tests.run import fuzzing as runs


def fuzz(trial, seeds, names=()):
    """How often each outcome came up, among the named families or all."""
    among, outcomes = [family_called(name) for name in names or FAMILIES], Counter()
    for seed in seeds:
        chance = random.Random(seed)
        with TemporaryDirectory() as folder:
            try:
                outcomes[trial(chance.choice(among), chance, Path(folder))] += 1
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
    return outcomes


def reading(family, chance, folder):
    """A corrupt file opens or is refused; a corrupt side file never keeps a model from opening."""
    model, weights = chance.choice(family.models)
    if in_weights := weights and chance.random() < 0.25:
        weights = family.corrupt_side_file(weights, chance)
    else:
        model = _edited(model, family.corrupt if chance.random() < 0.75 else family.damage, chance)
    (path,) = _saved(folder, family.side_file, weights, damaged=model)
    try:
        for tensor in (tensor for graph in graphs_of(read(path)) for tensor in graph.constants.values()):
            if not tensor.absent:
                assert tensor.array().shape == tensor.shape
                assert tensor.error_bound() is None or tensor.error_bound().shape == tensor.shape
    except MdiffError as error:
        assert not in_weights
        return _refusal(error, path)
    return "opened"


def comparing(family, chance, folder):
    """A damaged model that opens equals itself, and can be set against the sound one either way round."""
    model, weights = chance.choice(family.models)
    edited = _edited(model, family.damage, chance)
    sound, damaged = _saved(folder, family.side_file, weights, sound=model, damaged=edited)
    try:
        reported(damaged)
        assert not reported(damaged, damaged).differs, "it differs from itself"
    except MdiffError as error:
        return _refusal(error, damaged)
    reported(damaged, sound)
    return "differs" if reported(sound, damaged).differs else "same"


def running(family, chance, folder):
    """A damaged model that opens can be run against the sound one, or the result says how far."""
    model, weights = chance.choice(family.models)
    edited = _edited(model, family.damage, chance)
    sound, damaged = _saved(folder, family.side_file, weights, sound=model, damaged=edited)
    try:
        return runs.on_models(sound, damaged, chance)
    except MdiffError as error:
        return _refusal(error, damaged)


def reported(*sources):
    """The comparison, once every report on it has been written without a warning."""
    with warnings.catch_warnings(action="error"):
        *_, diff = Request(sources).stages()
        parts = report.compose(diff, in_full=True)
        assert all((plain.render(parts, color=False), markdown.render(parts), summary.summarise(diff), export(diff)))
        for row in diff.comparisons[0].rows:
            assert all(profile(pair) for pair in row.weights if row.changes)
    return diff.comparisons[0]


def _edited(model, edit, chance):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return edit(model, chance)


def _saved(folder, side_file, weights, **models):
    (folder / "weights").mkdir()
    for name, data in models.items():
        (folder / side_file.format(name)).write_bytes(weights)
        (folder / name).write_bytes(data)
    return [folder / name for name in models]


def _refusal(error, path):
    assert str(error).startswith(str(path))
    assert "\n" not in str(error)
    return "refused"


if __name__ == "__main__":
    trial, first, count, *names = sys.argv[1:]
    trials = {"read": reading, "compare": comparing, "run": running, "values": runs.on_values}
    print(fuzz(trials[trial], range(int(first), int(first) + int(count)), names))
