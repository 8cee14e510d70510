from pathlib import Path

import onnx
import pytest

from tests.cli.conftest import load_export
from tests.cli.models import FIXTURES, save
from tests.engine.models import model

STALE = "Accepted, but no longer found"


@pytest.fixture
def check(mdiff):
    """Accept all that differs in one model, and then check another against that."""

    def run(reviewed, later, *options):
        mdiff("a.onnx", save("b.onnx", **reviewed), "--json", "reviewed.json")
        return mdiff("a.onnx", save("b.onnx", **later), "--accept", "reviewed.json", *options)

    return run


@pytest.mark.parametrize(
    ("reviewed", "other"),
    [
        ({"epsilon": 0.01}, {"epsilon": 0.02}),
        ({"epsilon": 0.01}, {"epsilon": 0.01, "faulty": (2,)}),
        ({"bump": 1.0}, {"bump": -1.0}),
        ({"slope": 0.1}, {"slope": 0.2}),
        ({"metadata": {"vocab": "512"}}, {"metadata": {"vocab": "513"}}),
    ],
)
def test_exactly_the_reviewed_difference_passes(check, reviewed, other):
    status, out, _ = check(reviewed, reviewed)
    assert status == 0
    assert "1 accepted" in out
    assert STALE not in out
    status, out, _ = check(reviewed, other)
    assert status == 1
    assert STALE in out


def test_a_new_difference_beside_an_accepted_one_fails(check):
    status, out, _ = check({"epsilon": 0.01}, {"epsilon": 0.01, "faulty": (1, 2)}, "--json", "-")
    alarms = [row for row in load_export(out)["comparisons"][0]["rows"] if row["impact"] == "behavior"]
    assert status == 1
    assert [row.get("accepted") for row in alarms] == [True, None]


def test_the_targets_own_names_may_change(check):
    assert check({"epsilon": 0.01}, {"epsilon": 0.01, "scope": "h"}).status == 0


def test_an_accepted_setting_survives_retraining(mdiff):
    mdiff("a.onnx", "fault.onnx", "--json", "reviewed.json")
    retrained = save("a.onnx", seed=1), save("fault.onnx", seed=1, epsilon=0.01)
    assert mdiff(*retrained, "--accept", "reviewed.json").status == 0


def test_an_entry_that_no_longer_applies_is_reported_and_does_not_fail(check):
    status, out, _ = check({"epsilon": 0.01}, {})
    assert status == 0
    assert "layers.1/norm: epsilon" in out.split(STALE)[1]


def test_what_was_accepted_for_one_target_does_not_cover_another(mdiff):
    mdiff("a.onnx", "npu=fault.onnx", "--json", "reviewed.json")
    other = save("b.onnx", epsilon=0.01, metadata={"for": "cpu"})
    options = "--accept", "reviewed.json", "--fail-on", "behavior"
    assert mdiff("a.onnx", f"cpu={save('c.onnx')}", "npu=fault.onnx", *options).status == 0
    assert mdiff("a.onnx", f"cpu={other}", "npu=fault.onnx", *options).status == 1
    assert mdiff("a.onnx", other, *options).status == 0  # one against one: the file has moved


def test_an_export_saved_by_powershell_is_read(mdiff):
    Path("reviewed.json").write_text(mdiff("a.onnx", "fault.onnx", "--json", "-").out, "utf-16", newline="\r\n")
    assert mdiff("a.onnx", "fault.onnx", "--accept", "reviewed.json").status == 0


@pytest.mark.parametrize(
    "text",
    ["", "[]", '{"schema_version": 2}', '{"schema_version": 1, "models": [], "comparisons": [{}]}', "[" * 10**5],
    ids=lambda text: text[:24],
)
def test_what_is_not_an_export_is_refused(mdiff, text):
    Path("reviewed.json").write_text(text)
    status, _, err = mdiff("a.onnx", "fault.onnx", "--accept", "reviewed.json")
    assert status == 2
    assert err.startswith("mdiff: reviewed.json: ")


def test_a_field_that_an_export_lacks_is_named(mdiff):
    Path("reviewed.json").write_text('{"schema_version": 1}')
    assert "it lacks 'comparisons'" in mdiff("a.onnx", "fault.onnx", "--accept", "reviewed.json")[2]


def test_a_stored_version_1_export_still_applies(mdiff):
    """People keep these in their repositories. If this fails, fix the code: the file must not be made anew."""
    stored = FIXTURES / "export-v1.json"
    load_export(stored.read_bytes())
    status, out, _ = mdiff("a.onnx", save("b.onnx", epsilon=0.01, bump=1.0, metadata={"k": "v"}), "--accept", stored)
    assert status == 0
    assert "3 accepted" in out
    assert STALE not in out


@pytest.fixture
def check_steps(mdiff):
    """The status of a later model. Each is given as what feeds the two branches of A."""

    def saved(path, body):
        whole = f"s = Softmax(x); t = LogSoftmax(x); {body}; y = Sub(p, q)"
        onnx.save(model(whole, x="float[8, 8] x", y="float[8, 8] y"), path)
        return path

    def run(reviewed, later):
        base = saved("base.onnx", "p = Softmax(s); q = LogSoftmax(t)")
        assert mdiff(base, saved("b.onnx", reviewed), "--json", "reviewed.json", "--fail-on", "unknown").status == 1
        return mdiff(base, saved("b.onnx", later), "--accept", "reviewed.json", "--fail-on", "unknown").status

    return run


FIRST, SECOND = "p = Softmax(e); q = LogSoftmax(t)", "p = Softmax(s); q = LogSoftmax(e)"


@pytest.mark.parametrize(
    ("reviewed", "later"),
    [
        (f"e = Sin(s); {FIRST}", f"e = Sin(t); {SECOND}"),
        (f"e = Transpose(s); {FIRST}", f"e = Transpose(t); {SECOND}"),
        (f"g = my.Op(s); e = Sin(g); {FIRST}", f"g = my.Op(t); e = Sin(g); {FIRST}"),  # of unknown shape
        (f"e = Div(s, x); {FIRST}", f"e = Div(x, s); {FIRST}"),
        (f"g = Tanh(s); e = Sub(g, s); {FIRST}", f"g = Tanh(s); e = Sub(s, g); {FIRST}"),
    ],
)
def test_an_accepted_step_that_has_moved_or_been_rewired_fails_again(check_steps, reviewed, later):
    assert check_steps(reviewed, reviewed) == 0
    assert check_steps(reviewed, later) == 1


@pytest.mark.parametrize(
    ("reviewed", "later"),
    [
        (f"e = Sin(s); {FIRST}", "other = Sin(s); p = Softmax(other); q = LogSoftmax(t)"),
        (f"e = Transpose(s); {FIRST}", "other = Transpose(s); p = Softmax(other); q = LogSoftmax(t)"),
        (f"g = Sigmoid(x); e = Mul(s, g); {FIRST}", f"h = Sigmoid(x); e = Mul(h, s); {FIRST}"),
    ],
)
def test_an_accepted_step_may_be_renamed_and_commuted(check_steps, reviewed, later):
    assert check_steps(reviewed, later) == 0


def test_a_filter_with_a_typo_is_trouble(mdiff):
    status, _, err = mdiff("a.onnx", "fault.onnx", "--filter", "nrom", "--fail-on", "behavior")
    assert (status, "no row has the text 'nrom'" in err) == (2, True)
    assert mdiff("a.onnx", "fault.onnx", "--filter", "norm", "--fail-on", "behavior").status == 1
