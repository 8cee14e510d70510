"""Reports as text for a terminal, a log or a pager."""

from collections.abc import Iterator

from mdiff.reports.items import ACCEPTED, HAZARD
from mdiff.reports.report import Report
from mdiff.text import visible

_ROLES = {"A": "here (A)", "B": "there (B)"}  # scripts find these lines by their first word
_BOLD, _DIM = "1", "2"
_COLORS = {"!": "1;31", "?": "1;35", HAZARD: "1;33", "≈": "36", "↔": "34", "=": "32", ACCEPTED: "32"}


def render(reports: list[Report], *, color: bool = False) -> str:
    return "\n\n".join("".join(f"{line}\n" for line in _lines(report, color)) for report in reports)


def _lines(report: Report, color: bool) -> Iterator[str]:
    def paint(text: str, style: str | None) -> str:
        return f"\x1b[{style}m{visible(text)}\x1b[0m" if color and style and text else visible(text)

    yield paint(report.verdict, _COLORS.get(report.sign, _BOLD))
    for role, (name, about) in report.models.items():
        yield f"  {_ROLES.get(role, role):9}  {visible(name)}  {paint(f'({about})', _DIM)}"
    for title, items in report.sections.items():
        yield ""
        yield paint(title, _BOLD)
        for sign, place, text, details in items:
            yield f"  {paint(sign, _COLORS.get(sign))} {paint(place, _BOLD)}{'  ' if place else ''}{visible(text)}"
            yield from (f"      {visible(detail)}" for detail in details)
    if report.listing:
        yield ""
        yield from map(visible, report.listing)
