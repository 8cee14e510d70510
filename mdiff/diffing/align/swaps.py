"""Weights that were swapped lead two like steps to each other's partners. The edges put that right."""

from collections.abc import Callable
from functools import cache

from mdiff.diffing.align.likeness import is_commutative, signature
from mdiff.diffing.align.matching import Matching
from mdiff.diffing.normalise.steps import Step, producers


def undo_crossings(matching: Matching) -> None:
    partner, places = matching.partner, cache(_places)
    for user in matching.a.steps:
        if user not in partner or is_commutative(user):
            continue
        for ours, theirs in zip(user.inputs, partner[user].inputs):
            x, wanted = ours.step, theirs.step
            if partner.get(x, wanted) is wanted or wanted not in partner:
                continue
            y = partner[wanted]
            if x.kind != "Input" and signature(x) == signature(y):
                before = _agreement(partner, places, x, y)
                _swap(partner, x, y)
                if _agreement(partner, places, x, y) > before:
                    matching.matched_by[x] = matching.matched_by[y] = "structure"
                else:
                    _swap(partner, x, y)
    matching.pairs = [(a, partner[a]) for a, _ in matching.pairs]


def _swap(partner: dict[Step, Step], x: Step, y: Step) -> None:
    partner[x], partner[y] = partner[y], partner[x]
    partner[partner[x]], partner[partner[y]] = x, y


def _places(user: Step) -> dict[Step, set[int]]:
    """The positions at which it reads each of its producers."""
    places: dict[Step, set[int]] = {}
    for position, source in enumerate(producers(user)):
        places.setdefault(source, set()).add(position)
    return places


def _agreement(partner: dict[Step, Step], places: Callable[[Step], dict[Step, set[int]]], *steps: Step) -> int:
    """How many edges into and out of these steps have their like on the other side."""
    edges = {(source, step) for step in steps for source in places(step)}
    edges |= {(step, user) for step in steps for user in step.users}
    count = 0
    for source, user in edges:
        if source in partner and user in partner and (theirs := places(partner[user]).get(partner[source])):
            count += 1 if is_commutative(user) else len(theirs & places(user)[source])
    return count
