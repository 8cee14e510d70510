"""Which differences fail a check, and the exit status that follows."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from mdiff.errors import MdiffError
from mdiff.results.diff import Change, Comparison, Diff, Impact, Row, Status
from mdiff.results.hazards import Hazard


class Exit(IntEnum):
    """Status 2 is for errors, which leave no diff to judge."""

    SAME = 0
    DIFFERENT = 1
    UNCHECKED = 3


class Threshold(NamedTuple):
    """The least that fails. The default fails on any difference."""

    impact: Impact | None = Impact.NONE
    hazard: bool = False

    @classmethod
    def parse(cls, text: str) -> Threshold:
        """From "behavior", "hazard" or "precision,hazard"."""
        impacts = {impact.label: impact for impact in Impact}
        words = [word.strip() for word in text.lower().replace("behaviour", "behavior").split(",")]
        for word in words:
            if word not in impacts and word != "hazard":
                raise MdiffError(f"--fail-on: '{word}' is not one of {', '.join(impacts)}, hazard")
        return cls(min((impacts[word] for word in words if word in impacts), default=None), "hazard" in words)

    def fails(self, item: Row | Change) -> bool:
        differs = not isinstance(item, Row) or item.status != Status.SAME or item.impact > Impact.NONE
        too_much = differs and self.impact is not None and item.impact >= self.impact
        return not item.accepted and (too_much or (self.hazard and bool(hazards_of(item))))


def hazards_of(item: Row | Change) -> list[Hazard]:
    if isinstance(item, Row):
        return list(item.hazards)
    return [item.hazard] if item.hazard else []


def items_of(comparison: Comparison) -> list[Row | Change]:
    """All that can fail or be accepted."""
    return [*comparison.interface, *comparison.rows]


def run_changes(comparison: Comparison) -> list[Change]:
    """What a run holds against a target. To accept a row is to accept its numbers too."""
    outputs = comparison.run.outputs if comparison.run else []
    found = [Change("output", None, None, o.impact, o.name, hazard=o.hazard) for o in outputs if not o.close]
    for row, figures in comparison.measured:
        if figures.diverges:
            found.append(Change("divergence", None, None, Impact.BEHAVIOR, row.layer, accepted=row.accepted))
        found += (Change("event", None, None, Impact.NONE, e, hazard=e, accepted=row.accepted) for e in figures.events)
    return found


def exit_status(diff: Diff, threshold: Threshold) -> Exit:
    if len(diff.models) == 1 and not diff.comparisons[0].run:
        return Exit.SAME
    items = (item for comparison in diff.comparisons for item in (*items_of(comparison), *run_changes(comparison)))
    if any(map(threshold.fails, items)):
        return Exit.DIFFERENT
    return Exit.UNCHECKED if any(comparison.unchecked for comparison in diff.comparisons) else Exit.SAME
