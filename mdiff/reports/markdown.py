"""Reports as Markdown for a pull request's comment."""

import re
from collections.abc import Iterator
from itertools import groupby

from mdiff.reports.items import REMARK
from mdiff.reports.report import Report
from mdiff.text import visible

_FOLDED = "Harmless"
_WORD = r"[A-Za-z][A-Za-z0-9]*(['+-][A-Za-z][A-Za-z0-9]*)*"
_NUMBER = r"[-+×]?\d[\d,]*(\.\d+)?(e[-+]?\d+)?%?"
_PROSE = re.compile(rf"\(?({_WORD}|{_NUMBER})\)?[.,;:]?|[→×=]")
_TOKEN = re.compile(r"(?:\[[^][]*\]|\S)+")  # a shape is one, blanks and all


def render(reports: list[Report]) -> str:
    return "\n".join("".join(f"{line}\n" for line in _lines(report)) for report in reports)


def _lines(report: Report) -> Iterator[str]:
    yield f"### {_prose(report.verdict)}"
    if report.models:
        yield ""
        yield from (f"- {role}: {_code(name)} ({_prose(about)})" for role, (name, about) in report.models.items())
    for title, items in report.sections.items():
        yield ""
        yield f"<details><summary>{title}</summary>" if title == _FOLDED else f"**{title}**"
        yield ""
        for sign, place, text, details in items:
            yield " ".join(filter(None, ["-", "" if sign == REMARK else sign, place and _code(place), _prose(text)]))
            yield from (f"  - {_prose(detail)}" for detail in details)
        if title == _FOLDED:
            yield from ("", "</details>")
    if report.listing:
        fence = _fence("\n".join(report.listing), 3)
        yield from ("", fence, *map(visible, report.listing), fence)


def _prose(sentence: str) -> str:
    """All but plain words and numbers goes into code spans: a backslash would not stop a mention or a link."""
    runs = groupby(_TOKEN.findall(visible(sentence)), key=lambda word: bool(_PROSE.fullmatch(word)))
    text = " ".join(" ".join(words) if plain else _code(" ".join(words)) for plain, words in runs)
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", text)  # or it would open a numbered list


def _code(text: str) -> str:
    fence, pad = _fence(text, 1), " " if "`" in text else ""
    return f"{fence}{pad}{visible(text)}{pad}{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
