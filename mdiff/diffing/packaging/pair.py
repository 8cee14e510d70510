"""Two graphs on their way to the engine, and what has been set aside."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any

from mdiff.graph import Graph, Model, Port
from mdiff.results.diff import Change, Impact, Row
from mdiff.results.hazards import Hazard

_MOST_TRIED = 10_000  # pairs of unequal shapes


@dataclass(slots=True)
class Findings:
    rows: list[Row] = field(default_factory=list)
    interface: list[Change] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Pair:
    models: tuple[Model, Model]
    graphs: list[Graph]  # by side; each step of unpacking puts a new graph in the place of one
    found: Findings
    function: str = ""  # where several are compared

    def say(self, field: str, values: Sequence[Any], impact: Impact, text: str, hazard: Hazard | None = None) -> None:
        """Add a change to the interface. `values` are by side."""
        if self.function:
            field, text = f"{self.function}.{field}", f"{self.function}: {text}"
        self.found.interface.append(Change(field, values[0], values[1], impact, text, hazard=hazard))


def fits(x: Port, y: Port) -> bool:
    """Whether a tensor could have both declared shapes."""
    ours, theirs = x.value.shape, y.value.shape
    if ours is None or theirs is None:
        return True
    return len(ours) == len(theirs) and all(p == q for p, q in zip(ours, theirs) if type(p) is type(q) is int)


def misfits(a: Graph, b: Graph) -> list[int]:
    """How many ports of each have no counterpart of their shape, in any order of the axes."""
    counts = [0, 0]
    for ours, theirs in ((a.inputs, b.inputs), (a.outputs, b.outputs)):
        ports = {_sizes(port): port for port in (*ours, *theirs)}  # one stands for all of its sizes
        in_a, in_b = (Counter(map(_sizes, side)) for side in (ours, theirs))
        in_a, in_b = in_a - in_b, in_b - in_a
        for x, y in islice(product(in_a, in_b), _MOST_TRIED):
            shared = min(in_a[x], in_b[y]) * fits(ports[x], ports[y])
            in_a[x] -= shared
            in_b[y] -= shared
        counts = [counts[0] + in_a.total(), counts[1] + in_b.total()]
    return counts


def _sizes(port: Port) -> tuple[int, ...] | None:
    """With a zero for each that is free."""
    shape = port.value.shape
    return None if shape is None else tuple(sorted(size if isinstance(size, int) else 0 for size in shape if size != 1))
