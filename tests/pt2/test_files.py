"""Archives as they are really saved, and broken ones."""

import json
import pickle
import re
import zipfile

import numpy as np
import pytest

import mdiff
from mdiff.errors import MdiffError
from mdiff.graph import Stored
from mdiff.readers import read
from tests.pt2 import archives
from tests.pt2.archives import FIXTURES, PROGRAM, WEIGHTS


@pytest.fixture
def members():
    return archives.load("layers")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt2"


def against_the_original(path):
    return mdiff.diff(FIXTURES / "layers.pt2", path)


def head(members):
    return members[WEIGHTS]["config"]["head.weight"]


def test_weights_stay_on_disk(members, path, monkeypatch):
    with monkeypatch.context() as patched:
        patched.delattr(Stored, "data")
        constants = read(archives.save(members, path)).main.constants
    assert isinstance(constants["head.weight"], Stored)
    stored = members[f"data/weights/{head(members)['path_name']}"]
    np.testing.assert_array_equal(constants["head.weight"].array().ravel(), np.frombuffer(stored, "f"))


@pytest.mark.parametrize("folder", ["", "renamed/", "nested/twice/"])
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zipping_it_again_changes_nothing(members, path, folder, compression):
    assert against_the_original(archives.save(members, path, folder, compression)).passes()


@pytest.mark.parametrize("version", ["2.5", "2.8"])
def test_an_older_archive_is_compared_without_its_weights(version):
    old = FIXTURES / f"torch-{version}.pt2"
    result = mdiff.diff(old, FIXTURES / "torch-2.13.pt2")
    assert result.impact == mdiff.Impact.NONE
    assert any("2 weights" in text and "only in a pickle" in text for text in result.unchecked)
    assert read(old).main.nodes[0].scope == "layers.0"


def test_no_pickle_is_loaded(members, path, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    head(members)["use_pickle"] = True
    trapped = ("data/sample_inputs/model.pt", "data/weights/model.pt", f"data/weights/{head(members)['path_name']}")
    archives.save(members | dict.fromkeys(trapped, pickle.dumps(Trap())), path)
    assert "kept only as a pickle" in mdiff.diff(FIXTURES / "layers.pt2", path, run=True).unchecked[0]
    assert not (tmp_path / "sprung").exists()


def test_no_expression_is_run(path, tmp_path):
    members = archives.load("sizes")
    size = members[PROGRAM]["graph_module"]["graph"]["tensor_values"]["x"]["sizes"][0]
    size["as_expr"]["expr_str"] = f"open({str(tmp_path / 'sprung')!r}, 'w')"
    assert read(archives.save(members, path)).main.inputs[0].value.shape[0].startswith("open(")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(("content", "reason"), [(None, "lacks"), (b"", "fake tensors"), (b"1234", "ends before")])
def test_a_weight_that_is_not_there_is_listed(members, path, content, reason):
    member = f"data/weights/{head(members)['path_name']}"
    members[member] = content
    result = against_the_original(
        archives.save({name: data for name, data in members.items() if data is not None}, path)
    )
    assert result.impact == mdiff.Impact.NONE
    assert reason in result.unchecked[0]


def test_all_else_in_the_archive_is_accounted_for(members, path):
    members[PROGRAM]["novelty"] = 1
    others = {"extra/labels.txt": b"cat", "data/aotinductor/model/a.so": b"", "models/aid.json": members[PROGRAM]}
    model = read(archives.save(others | members, path))
    assert list(model.graphs) == ["model", "aid"]
    assert list(model.metadata) == ["extra file labels.txt"]
    assert set(model.unread) == {"the program's field 'novelty'", "the compiled code in data/aotinductor/"}


def nested(members):
    graph = members[PROGRAM]["graph_module"]["graph"]
    inner = {"inputs": [], "outputs": [], "nodes": [], "tensor_values": {}}
    for _ in range(40):
        arguments = [{"name": "", "arg": {"as_bool": False}}, {"name": "", "arg": {"as_graph": {"graph": inner}}}]
        node = {"target": "torch.ops.higher_order.wrap_with_set_grad_enabled", "inputs": arguments, "outputs": []}
        inner = inner | {"nodes": [node]}
    graph["nodes"].append(node)


def overlapping(members):
    head(members)["tensor_meta"] |= {"sizes": [{"as_int": 2**17}] * 2, "strides": [{"as_int": 0}] * 2}


FAULTS = {
    "corrupt": lambda members: members.update({PROGRAM: b'{"graph_module": '}),
    "is corrupt": lambda members: members.update({PROGRAM: b"[" * 100_000}),
    "lacks 'graph_module'": lambda members: members[PROGRAM].pop("graph_module"),
    "not of its type": lambda members: archives.nodes(members).append(7),
    "schema version 9": lambda members: members[PROGRAM]["schema_version"].update(major=9),
    "nothing before it defines": lambda members: archives.nodes(members).reverse(),
    "defined twice": lambda members: archives.nodes(members).append(archives.nodes(members)[0]),
    "holds no program": lambda members: members.pop(PROGRAM),
    "only compiled code": lambda members: members.update({"data/aotinductor/model/a.so": members.pop(PROGRAM)}),
    "big-endian": lambda members: members.update(byteorder=b"big"),
    "nest more than 30": nested,
    "past the limit of": overlapping,
    "would unpack to": lambda members: members.update({"data/weights/zeros": bytes(70 << 20)}),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_broken_archive_is_refused_in_one_line(members, path, cause):
    FAULTS[cause](members)
    with pytest.raises(MdiffError, match=rf"\A{re.escape(str(path))}: [^\n]*{cause}[^\n]*\Z"):
        read(archives.save(members, path, compression=zipfile.ZIP_DEFLATED))


def test_a_cut_archive_is_refused(members, path):
    path.write_bytes(archives.save(members, path).read_bytes()[:-900])
    with pytest.raises(MdiffError, match="cut short"):
        read(path)


@pytest.mark.parametrize("fault", ["CRC", "file_size"])
def test_zipped_weights_that_prove_corrupt_are_refused_by_name(members, path, fault):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in members.items():
            archive.writestr(member, data if isinstance(data, bytes) else json.dumps(data))
        weights = max((name for name in members if "/weight_" in name), key=lambda name: len(members[name]))
        info = archive.getinfo(weights)
        if fault == "file_size":  # it holds nothing, and has the checksum of nothing
            info.CRC = info.compress_size = 0
        else:
            info.CRC ^= 1
    with pytest.raises(MdiffError, match=rf"\A{re.escape(str(path))}: "):
        against_the_original(path)
