"""Changed weights that are really each other's."""

from collections.abc import Iterable

import numpy as np

from mdiff.diffing.align.nearest import nearest
from mdiff.diffing.judge.claims import Claim
from mdiff.diffing.judge.collect.patterns import FEWEST_FOR_A_PATTERN, direction, same_weights
from mdiff.graph import Shape, Tensor
from mdiff.results.diff import Change, Symptom


def swapped_weights(changes: Iterable[tuple[Claim, Change]]) -> dict[tuple[Claim, str], Change]:
    """For those of the changes whose weight in B is another step's in A, one that says so, by claim and field."""
    groups: dict[tuple[str, Shape], list[tuple[Claim, Change, Tensor, Tensor]]] = {}
    for claim, change in changes:
        for name, a, b, _ in claim.weights if change.error and change.error.cosine < 0.999 else ():
            if name == change.field and a and b and a.shape == b.shape and a.size >= FEWEST_FOR_A_PATTERN:
                groups.setdefault((name, a.shape), []).append((claim, change, a, b))
    found = {}
    for (name, _), group in groups.items():
        ours = np.nan_to_num([direction(a) for _, _, a, _ in group])
        theirs = np.nan_to_num([direction(b) for _, _, _, b in group])
        for moved, origin in nearest(theirs, ours):
            (claim, change, _, b), (other, _, a, _) = group[moved], group[origin]
            if other is not claim and same_weights(a, b):
                node = other.a.nodes[0]
                text = (
                    f"B's {name} is the one that {node.name or node.outputs[0]} has in A: they are swapped or shifted"
                )
                found[claim, name] = change._replace(text=text, symptom=Symptom.SWAPPED)
    return found
