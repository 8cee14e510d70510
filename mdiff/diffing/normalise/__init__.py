"""A graph in, a net of steps out, in which two spellings of the same arithmetic look alike."""

from collections.abc import Callable

from mdiff.diffing.normalise.rules import simplify
from mdiff.diffing.normalise.rules.slices import part_merged_weights
from mdiff.diffing.normalise.sizes import Sized, trace_pair
from mdiff.graph import Graph, Shape


def normalise(a: Graph, b: Graph, shapes: dict[str, Shape], tick: Callable[[int, int], None]) -> Sized:
    """Both graphs as steps, at the same input sizes. `shapes` fixes those of A's inputs, by name."""
    pair = trace_pair(a, b, shapes)
    for net in (pair.a, pair.b):
        tick(0, len(net.steps))
        simplify(net)
    for net in part_merged_weights(pair.a, pair.b):
        simplify(net)
    pair.a.seal()
    pair.b.seal()
    return pair
