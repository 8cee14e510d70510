"""A hash of what the changes of an alarm or a hazard leave open, such as the values of a weight that differs."""

from mdiff.graph.digests import digest_of, settings
from mdiff.results.diff import Change, Impact, Row, WeightPair


def row_digest(row: Row) -> str:
    if row.impact < Impact.UNKNOWN and not row.hazards:
        return ""
    named = named_weights(row)
    constants = [frame.constants if named is None else {} for frame in row.frames]
    nodes = [
        sorted(digest_of(settings(node), [known[name] for name in node.inputs if name in known]) for node in side)
        for side, known in zip((row.a, row.b), constants)
    ]
    return digest_of(nodes, sorted(digest_of(pair.a, pair.b) for pair in (row.weights if named is None else named)))


def named_weights(row: Row) -> list[WeightPair] | None:
    """The weights that its changes concern, or None if any constant may matter.

    Weights that agree stay out of a digest where that is safe, so that an accepted epsilon survives retraining.
    """
    notable = [change for change in row.changes if change.impact >= Impact.UNKNOWN or change.hazard]
    if row.a and row.b and notable and all(_is_specific(change, row) for change in notable):
        return [pair for pair in row.weights if any(_concerns(change, pair) for change in notable)]
    return None


def _concerns(change: Change, pair: WeightPair) -> bool:
    return change.field.startswith(pair.name)


def _is_specific(change: Change, row: Row) -> bool:
    """Whether it names one of the row's weights, or states a setting's value on both sides."""
    return any(_concerns(change, pair) for pair in row.weights) or states_values(change)


def states_values(change: Change) -> bool:
    """Whether its two values tell all that differs."""
    states_both = change.a is not None and change.b is not None and change.a != change.b
    return states_both and change.impact != Impact.UNKNOWN and change.field not in ("op", "step", "order")
