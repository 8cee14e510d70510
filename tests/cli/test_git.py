"""The recipes of the manual, taken from its page and run in a real repository."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.cli.models import FIXTURES, ROOT, save

pytestmark = pytest.mark.skipif(not (shutil.which("git") and shutil.which("sh")), reason="needs git and a shell")


def shell(script):
    return subprocess.run(["sh", "-ec", script], capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL)


def output(script):
    done = shell(script)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def recipe(containing):
    page = (ROOT / "docs/git.md").read_text("utf-8")
    (block,) = (block for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL) if containing in block)
    return block


@pytest.fixture(autouse=True)
def repository(folder, monkeypatch):
    """It has model.onnx committed, and its second epsilon edited since."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    save("model.onnx")
    output("git init -q -b main; git config user.name A; git config user.email a@example.com")
    output(recipe(".gitattributes") + "git add model.onnx; git commit -qm first")
    save("model.onnx", epsilon=0.01)


def test_git_diff_reports_each_file_whatever_became_of_the_one_before():
    output(recipe("config diff.mdiff.command"))
    Path("broken.onnx").write_text("<html>")
    save("new=1.onnx", count=1)
    done = shell("git add broken.onnx new=1.onnx; git diff HEAD")
    assert done.returncode == 0
    assert done.stderr.startswith("mdiff: broken.onnx: ")
    assert "epsilon is 1e-05 in A and 0.01 in B" in done.stdout
    assert "Added new=1.onnx: ONNX 17, 4 nodes" in done.stdout


def test_git_diff_follows_a_rename_and_a_deletion():
    output(recipe("config diff.mdiff.command"))
    renamed = output("git add model.onnx; git mv model.onnx moved.onnx; git diff -M HEAD")
    assert renamed.startswith("Results differ: 1 behavior\n  here (A)   model.onnx ")
    assert "there (B)  moved.onnx " in renamed
    assert output("git rm -qf moved.onnx; git diff HEAD").startswith("Deleted model.onnx: ONNX 17, 12 nodes")


def test_the_alias_reports_without_a_lasting_setting():
    assert output(recipe("alias.mdiff")).startswith("Results differ: 1 behavior")


def test_textconv_shows_the_edited_line():
    output(recipe("diff.mdiff.textconv"))
    removed, added = re.findall(r"(?m)^[-+][^-+].*", output("git diff"))
    assert "epsilon=1e-05" in removed
    assert "epsilon=0.01" in added


@pytest.mark.parametrize("option", ["--textconv", "--print"])
def test_the_log_goes_on_past_revisions_that_cannot_be_read(option):
    output(f"git config diff.mdiff.textconv 'mdiff {option}'; git commit -qam second")
    for oid in "ab":
        Path("model.onnx").write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 9\n")
        output("git commit -qam pointer")
    log = output("git log -p")
    assert "+Not read: a Git LFS pointer" in log
    assert len(re.findall(r"(?m)^\+sha256 ", log)) == 2
    assert re.search(r"(?m)^\+.*epsilon=1e-05", log)
    assert shell("mdiff --print model.onnx").returncode == 2


def test_an_unmerged_path_is_named():
    output("git config diff.mdiff.command 'mdiff --fail-on behavior'; git checkout -qb side; git commit -qam side")
    output("git checkout -q main; git rm -q model.onnx; git commit -qm gone")
    assert shell("git merge side").returncode == 1
    assert output("rm model.onnx; git diff --cached").startswith("Unmerged model.onnx")


def test_difftool_takes_changed_added_and_deleted_files():
    assert "epsilon is 1e-05 in A and 0.01 in B" in output(recipe("difftool.mdiff.cmd"))
    out = output("git add a.onnx; git rm -qf model.onnx; git difftool -y -t mdiff --no-renames HEAD")
    assert re.findall(r"(?m)^(Added|Deleted) ", out) == ["Added", "Deleted"]


def test_a_package_is_compared_whole():
    shutil.copytree(FIXTURES / "vit/fp16.mlpackage", "model.mlpackage")
    output("git add model.mlpackage; git commit -qm package")
    shutil.copytree(FIXTURES / "vit/fault-activation.mlpackage", "model.mlpackage", dirs_exist_ok=True)
    whole = shell(recipe("git archive"))
    assert whole.stdout.startswith("Results differ: 1 behavior")
    assert "Not compared" not in whole.stdout
    inner = output(recipe("config diff.mdiff.command") + "git diff -- '*.mlmodel'")
    assert inner.startswith("Results differ: 1 behavior")
    assert "Not compared" in inner
