"""Findings on steps in, rows of nodes out: every node of both graphs ends up in exactly one."""

from functools import partial
from typing import NamedTuple

from mdiff.diffing.judge import Judgement
from mdiff.diffing.judge.findings import Finding
from mdiff.diffing.judge.wiring import Wiring
from mdiff.diffing.normalise.steps import Net
from mdiff.diffing.rows.describe import describe
from mdiff.diffing.rows.groups import Group, Groups
from mdiff.diffing.rows.hops import blame_transposes, group_hops
from mdiff.diffing.rows.placement import place
from mdiff.results.diff import Change, Frame, Impact, Row, Status


class Placed(NamedTuple):
    """Each finding has gone into a row, or else it is about no node at all, as that on an output may be."""

    rows: list[Row]  # in order
    row_of: dict[Finding, Row]
    without_row: dict[Finding, list[Change]]


def build_rows(judgement: Judgement) -> Placed:
    a, b = judgement.matching.a, judgement.matching.b
    groups = Groups(a, b)
    listed = list(dict.fromkeys(judgement.findings[step] for net in (a, b) for step in net.steps))
    for stage in (Groups.add_finding, group_hops, blame_transposes):
        for finding in listed:
            stage(groups, finding)
    groups.add_repeats()
    frames = Frame(a.value, a.constants), Frame(b.value, b.constants)
    rows, row_of, wiring = [], {}, Wiring(judgement)
    for group in place(groups):
        rows.append(describe(group, (a, b), frames, judgement.hazards))
        if rows[-1].status != Status.SAME or rows[-1].hazards:
            rows[-1].wiring = partial(_wiring, wiring, (a, b), group, rows[-1].impact >= Impact.UNKNOWN)
        for finding in group.findings:
            row_of[finding] = rows[-1]
    without_row = {
        each: [
            change._replace(wiring=wiring.of([each])) if change.impact >= Impact.UNKNOWN else change
            for change in (*groups.of_finding[each].changes, *each.changes)
        ]
        for each in listed
        if each not in row_of
    }
    return Placed(rows, row_of, without_row)


def _wiring(wiring: Wiring, nets: tuple[Net, Net], group: Group, is_alarm: bool) -> str:
    """Hops inside a step are part of what it computes."""
    sides = zip(nets, group.nodes) if not group.findings else ()
    hops = [hop for net, nodes in sides for node in nodes for hop in net.hops.get(node, ())]
    return wiring.of([*group.findings, *group.misorders], hops, is_alarm)
