"""Files as people save them, and broken ones."""

import shutil

import pytest

import mdiff
from mdiff.errors import MdiffError
from mdiff.readers import read
from tests import FIXTURES

MODEL = FIXTURES / "unet" / "openvino.xml"
TEXT = MODEL.read_text()
NESTED = '<layers><layer id="0" type="Loop"><body>' * 40 + "</body></layer></layers>" * 40
LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


def saved(folder, text=TEXT, stem="model", encoding="utf-8"):
    shutil.copy(MODEL.with_suffix(".bin"), folder / f"{stem}.bin")
    (folder / f"{stem}.xml").write_text(text, encoding)
    return folder / f"{stem}.xml"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_changes_nothing(encoding, tmp_path):
    text = TEXT.replace("<net", "<!-- edited -->\n<net").replace("\n", "\r\n")
    assert mdiff.diff(MODEL, saved(tmp_path, text, encoding=encoding)).passes()


def test_the_folder_that_optimum_writes(tmp_path):
    saved(tmp_path, stem="openvino_model")
    assert mdiff.diff(MODEL, tmp_path).passes()


@pytest.mark.parametrize(("keep", "reason"), [(None, "model.bin is missing"), (2000, "may have been cut short")])
def test_without_its_weights_the_graph_is_still_compared(keep, reason, tmp_path):
    weights = saved(tmp_path).with_suffix(".bin")
    weights.write_bytes(weights.read_bytes()[:keep]) if keep else weights.unlink()
    result = mdiff.diff(MODEL, tmp_path / "model.xml")
    assert not result.passes("behavior")
    assert result.impact.name != "BEHAVIOR"
    assert any(reason in line for line in result.unchecked)


@pytest.mark.parametrize(("text", "impact"), [(TEXT, "NONE"), (TEXT.replace('"linear_onnx"', '"cubic"'), "BEHAVIOR")])
def test_an_xml_alone_as_git_hands_it_over_shows_only_what_was_edited(text, impact, tmp_path):
    (alone := tmp_path / "old.xml").write_text(text)
    for pair in ((alone, MODEL), (MODEL, alone)):
        result = mdiff.diff(*pair)
        assert result.impact.name == impact
        assert any("old.bin is missing" in line for line in result.unchecked)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'<!DOCTYPE net [<!ENTITY e0 "ha">{LAUGHS}]><net name="&e12;" version="11"/>', "entities"),
        ('<!DOCTYPE net [<!ENTITY e SYSTEM "model.bin">]><net version="11">&e;</net>', "entities"),
        (TEXT[:5000], "cut short or corrupt"),
        (TEXT.replace('version="11"', 'version="7"'), "IR version 7"),
        (TEXT.replace('from-layer="0"', 'from-layer="999"'), "corrupt"),
        (TEXT.replace('<layer id="1"', '<layer id="0"'), "the same id"),
        (TEXT.replace('<edge from-layer="0"', '<gone from-layer="0"'), "no edge leads to"),
        (
            '<net version="11">'
            + '<layers><layer id="0" type="Loop"><body>' * 40
            + "</body></layer></layers>" * 40
            + "</net>",
            "nest",
        ),
    ],
    ids=lambda value: value[-12:],
)
def test_refused(text, message, tmp_path):
    with pytest.raises(MdiffError, match=message):
        read(saved(tmp_path, text))
