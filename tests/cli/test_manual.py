"""The manual's commands run, print what it shows, and its links lead somewhere."""

import re
import shlex

import pytest

from tests.cli.models import ROOT

PAGES = {
    path: path.read_text("utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("examples/*.md"), *ROOT.glob("docs/**/*.md")])
}
COMMANDS = [
    pytest.param(command, shown, id=f"{path.stem}-{number}")
    for path, page in PAGES.items()
    for number, (command, shown) in enumerate(
        re.findall(r"^mdiff (examples/.*)\n(?:```\n\n```text\n([^`]*)```)?", page, re.MULTILINE)
    )
]


def without_figures(text):
    """The last digits of a run depend on the processor."""
    return re.sub(r"(?<=[ (])\d[\d.e-]*", "0", text)


@pytest.mark.parametrize(("command", "shown"), COMMANDS)
def test_a_command_prints_what_the_page_shows(mdiff, monkeypatch, command, shown):
    monkeypatch.chdir(ROOT)
    status, out, err = mdiff(*shlex.split(command, comments=True))
    assert (status in (0, 1), err) == (True, "")
    if "\nRun\n" in out:
        out, shown = without_figures(out), without_figures(shown)
    lines = ("(?:.*\n)*" if line.strip() == "..." else re.escape(line) + "\n" for line in shown.splitlines())
    assert re.search("".join(lines), out), out


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_links():
    def is_broken(path, link):
        file, _, anchor = link.partition("#")
        target = (path.parent / file).resolve() if file else path
        return not target.exists() or (anchor and anchor not in anchors(PAGES[target]))

    links = [(path, link) for path, page in PAGES.items() for link in re.findall(r"]\((?!https:)([^)\s]+)\)", page)]
    assert [f"{path.name}: {link}" for path, link in links if is_broken(path, link)] == []
