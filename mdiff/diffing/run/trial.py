"""One link on trial: both models compute it from the same values. Is their difference more than rounding?"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mdiff.diffing.result import Distance, Link
from mdiff.diffing.run.distance import APART, comparable, distance, typical
from mdiff.diffing.run.evaluation import Blocked, Evaluation
from mdiff.diffing.run.program import SINGLE, Cone, Program
from mdiff.diffing.run.rounding import Exact, Shaken, Stored
from mdiff.graph import Array, Node

SINGLE_ERROR = 2e-5  # of a value and its typical neighbour: what kernels and orders of summing differ by
MARGIN = 4  # times the spread of the shaken runs
MOST_SHAKES = 16
RUINED = 0.02  # the relative error from which an overflow inside a row has done harm


class Side(NamedTuple):
    """What one model needs to compute its end of a link."""

    program: Program
    name: str
    cone: Cone
    feeds: Mapping[str, Array]

    @property
    def complete(self) -> bool:
        """Whether the feeds are all that it reads."""
        known = self.feeds, self.program.producers, self.program.graph.constants
        read = {self.name, *(name for step in self.cone.instructions for name in step.reads)}
        return all(any(name in names for names in known) for name in read)

    def run(self, rounding: Exact) -> tuple[Array | Blocked, dict[Node, str]]:
        evaluation = Evaluation(self.program, self.cone, [self.name], self.feeds, rounding)
        return evaluation.take(self.name), evaluation.overflows


class Outcome(NamedTuple):
    own: Distance
    unexplained: bool = False
    overflow: Node | None = None  # the node of B whose overflow is the cause


def try_link(link: Link, a: Side, b: Side, reference: Array, slack: float) -> Outcome | Blocked:
    """`reference` is A's result as stored, and `slack` the relative doubt in the scales of the links involved."""
    result, overflows = b.run(Stored())
    if isinstance(result, Blocked):
        return result
    result = link.to_a(result)
    own = distance(reference, result)
    if overflows and (own.relative > RUINED or not np.isfinite(result).all()):
        return Outcome(own, True, next(iter(overflows)))
    if own is APART:
        return Outcome(own, True)
    if not own.largest or _fits(*comparable(reference, result), 0):
        return Outcome(own)
    return Outcome(own, not _explained(link, a, b, reference, result, slack))


def _explained(link: Link, a: Side, b: Side, reference: Array, result: Array, slack: float) -> bool:
    """Run both without rounding. What then remains must be within reach of the rounding in their weights."""

    def ours(rounding: Exact) -> Array:
        values = reference if a.program.precision == SINGLE else a.run(rounding)[0]
        return reference if isinstance(values, Blocked) or values.size != reference.size else values

    def theirs(rounding: Exact) -> Array:
        values = b.run(rounding)[0]
        return result if isinstance(values, Blocked) or values.size != result.size else link.to_a(values)

    x, y = comparable(ours(Exact()), result if b.program.precision == SINGLE else theirs(Exact()))
    doubt = 2 * slack * (abs(x) + typical(x)) if slack else 0
    if _fits(x, y, doubt):
        return True
    squares = np.zeros_like(x)
    for count in range(1, MOST_SHAKES + 1):  # a few tell the spread too roughly to convict, but may acquit
        p, q = comparable(ours(Shaken(2 * count)), theirs(Shaken(2 * count + 1)))
        squares += np.nan_to_num((p - q) - (x - y), posinf=0, neginf=0) ** 2
        spread = np.sqrt(squares / count)
        if _fits(x, y, doubt + MARGIN * (spread + typical(spread))):
            return True
    return False


def _fits(x: Array, y: Array, allowed: Array | float) -> bool:
    return bool((abs(x - y) <= allowed + SINGLE_ERROR * (abs(x) + typical(x))).all())
