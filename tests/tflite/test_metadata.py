"""`TFLITE_METADATA`, and the files that are packed behind a model."""

from zipfile import ZipFile

import flatbuffers
import numpy as np
import pytest

import mdiff
from mdiff.readers import read
from tests.tflite.models import Flatbuffer, table


def written(builder, value):
    """Tables are dicts by field number, and whole numbers are bytes."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [written(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    offsets = {number: written(builder, it) for number, it in value.items() if not isinstance(it, int)}
    builder.StartObject(max(value) + 1)
    for number, it in value.items():
        (builder.PrependUOffsetTRelativeSlot if number in offsets else builder.PrependUint8Slot)(
            number, offsets.get(number, it), 0
        )
    return builder.EndObject()


def classifier(folder, name, mean=127.5, labels="cat\ndog\n", file="labels.txt", title="Pets", data=None):
    model, builder = Flatbuffer(), flatbuffers.Builder()
    model.main.op("NEG", [model.main.input((2,))], [model.main.output((2,))])
    normalization = {0: 1, 1: {0: np.float32([mean]), 1: np.float32([0.229])}}
    subgraph = {2: [{3: {0: 2, 1: {0: 1}}, 4: [normalization]}], 3: [{6: [{0: file, 2: 2}]}]}
    builder.Finish(written(builder, {0: title, 3: [subgraph]}), file_identifier=b"M001")
    model.table.metadata = [table("Metadata", name="TFLITE_METADATA", buffer=model.buffer(data or builder.Output()))]
    with ZipFile(path := model.save(folder, name), "a") as archive:
        archive.writestr(file, labels)
    return path


def test_what_the_task_libraries_obey_is_spelled_out(tmp_path):
    model = read(classifier(tmp_path, "a"))
    assert {key: model.metadata[key] for key in model.obeyed} == {
        "input 0 image": "colour space 1",
        "input 0 normalization": "mean [127.5], std [0.229]",
        "output 0 labels": "cat | dog",
    }


@pytest.mark.parametrize(
    ("change", "passes"),
    [
        ({"mean": 0}, False),
        ({"labels": "dog\ncat\n"}, False),
        ({"labels": "cat\r\ndog"}, True),
        ({"file": "names.txt"}, True),
        ({"title": "Animals"}, True),
    ],
)
def test_only_that_changes_behavior(tmp_path, change, passes):
    assert mdiff.diff(classifier(tmp_path, "a"), classifier(tmp_path, "b", **change)).passes("behavior") == passes


def test_a_long_list_is_compared_to_its_end(tmp_path):
    a, b = (classifier(tmp_path, last, labels="label\n" * 999 + last) for last in "ab")
    assert not mdiff.diff(a, b).passes("behavior")


def test_corrupt_metadata_costs_only_itself(tmp_path):
    model = read(classifier(tmp_path, "a", data=b"\xff" * 9))
    assert model.unread == ["its TFLITE_METADATA is corrupt"]
    assert model.metadata["packed file labels.txt"] == "cat | dog"


def test_labels_that_are_not_utf_8_stay_distinct(tmp_path):
    a, b = (classifier(tmp_path, word, labels=word.encode("latin-1")) for word in ("pâte", "pète"))
    assert not mdiff.diff(a, b).passes("behavior")


def normalising(folder, name, mean, std):
    model, builder = Flatbuffer(), flatbuffers.Builder()
    model.main.op("TANH", [model.main.input((1, 4, 4, 3))], [model.main.output((1, 4, 4, 3))])
    steps = [{0: 1, 1: {0: np.float32(mean), 1: np.float32(std)}}] if mean else []
    builder.Finish(written(builder, {3: [{2: [{3: {0: 0}, 4: steps}]}]}), file_identifier=b"M001")
    model.table.metadata = [table("Metadata", name="TFLITE_METADATA", buffer=model.buffer(builder.Output()))]
    return model.save(folder, name)


@pytest.mark.parametrize(
    ("mean", "std", "passes"),
    [
        ([127.5], [127.5], True),
        ([127.5] * 3, [127.5] * 3, True),
        ([0.5], [0.5], False),
        ([127.5, 127.5, 104], [127.5], False),
    ],
)
def test_a_declared_mean_and_std_are_held_against_the_normalization(tmp_path, mean, std, passes):
    a, b = normalising(tmp_path, "a", [], []), normalising(tmp_path, "b", mean, std)
    assert mdiff.diff(a, b).passes("unknown,hazard")
    assert mdiff.diff(a, b, mean=0.5, std=0.5).passes("precision,hazard") == passes
