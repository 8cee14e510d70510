"""How many heads attend, and which of them share their keys. This only names what the judge has found."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from mdiff.diffing.decoders.attention import Attention, scores_shape
from mdiff.diffing.decoders.wiring import HOPS, Wiring
from mdiff.diffing.sizes.outcomes import Outcomes
from mdiff.diffing.sizes.sampled import pick
from mdiff.diffing.sizes.sweep import Sweep
from mdiff.graph import Inline, Node, Tensor, Unknown
from mdiff.ops.call import known
from mdiff.results.diff import Change, Impact

_REPEATING = HOPS | {"Expand", "Tile"}


class Heads(NamedTuple):
    number: int
    groups: tuple[int, ...]  # for each head of queries, that of its keys and values; empty if that is not known


def heads(site: Attention, wiring: Wiring, outcomes: Outcomes, sweep: Sweep) -> Heads | None:
    try:
        count = prod(scores_shape(site, sweep)[:-2]) // known(sweep[wiring.graph.inputs[0].tensor].shape)[0]
        return Heads(count, _groups(site, wiring, outcomes, sweep, count))
    except (Unknown, IndexError, ZeroDivisionError):
        return None


def _groups(site: Attention, wiring: Wiring, outcomes: Outcomes, sweep: Sweep, count: int) -> tuple[int, ...]:
    """Each head of values is numbered, and followed through whatever repeats it."""
    values = site.operands[-1]
    repeats = [op for op in wiring.chain(values, _REPEATING) if op.kind not in HOPS]
    source = wiring.origin(repeats[-1].inputs[0], ("Reshape", "Unsqueeze")) if repeats else values
    shape, given = known(sweep[source].shape), known(sweep[values].shape)
    if len(shape) != 4 or len(given) != 4 or count % given[1]:
        return ()
    numbers = Inline(np.broadcast_to(np.arange(shape[1], dtype=np.float32)[:, None, None], shape))
    if not isinstance(repeated := wiring.evaluated(values, {source: numbers}, _REPEATING, outcomes, sweep), Tensor):
        return ()
    head = np.arange(count) // (count // given[1])
    return tuple(pick(repeated, (head * 0, head, head * 0, head * 0)).astype(int).tolist())


def around(site: Attention, wiring: Wiring) -> list[Node]:
    """Its products, and what parts, repeats and joins the heads."""
    before = (op for name in site.operands for op in wiring.chain(name, _REPEATING))
    after = wiring.readers[site.products[-1].outputs[0]]
    return [wiring.nodes[op] for op in (*before, *site.products, *(op for op in after if op.kind in HOPS))]


def differences(a: Heads | None, b: Heads | None) -> Iterator[Change]:
    if a and b and a.number != b.number:
        yield Change(
            "heads", a.number, b.number, Impact.BEHAVIOR, f"attention has {a.number} heads in A and {b.number} in B"
        )
    elif a and b and a.groups and b.groups and a.groups != b.groups:
        ours, theirs = list(a.groups), list(b.groups)
        text = f"the heads are grouped otherwise: they read the keys and values of {ours} in A and {theirs} in B"
        yield Change("head groups", ours, theirs, Impact.BEHAVIOR, text)
