"""Weights that were swapped lead two like steps to each other's partners. The edges put that right."""

from mdiff.diffing.align.likeness import is_commutative, signature
from mdiff.diffing.align.matching import Matching
from mdiff.diffing.normalise.steps import Step, producers


def undo_crossings(matching: Matching) -> None:
    partner = matching.partner
    for user in matching.a.steps:
        if user not in partner or is_commutative(user):
            continue
        for ours, theirs in zip(user.inputs, partner[user].inputs):
            x, wanted = ours.step, theirs.step
            if partner.get(x, wanted) is wanted or wanted not in partner:
                continue
            y = partner[wanted]
            if x.kind != "Input" and signature(x) == signature(y):
                before = _agreement(partner, x, y)
                _swap(partner, x, y)
                if _agreement(partner, x, y) > before:
                    matching.matched_by[x] = matching.matched_by[y] = "structure"
                else:
                    _swap(partner, x, y)
    matching.pairs = [(a, partner[a]) for a, _ in matching.pairs]


def _swap(partner: dict[Step, Step], x: Step, y: Step) -> None:
    partner[x], partner[y] = partner[y], partner[x]
    partner[partner[x]], partner[partner[y]] = x, y


def _agreement(partner: dict[Step, Step], *steps: Step) -> int:
    """How many edges into and out of these steps have their like on the other side."""
    count = 0
    for user in {*steps, *(user for step in steps for user in step.users)} & partner.keys():
        ours, theirs = [partner.get(source) for source in producers(user)], list(producers(partner[user]))
        count += len(set(ours) & set(theirs)) if is_commutative(user) else sum(x is y for x, y in zip(ours, theirs))
    return count
