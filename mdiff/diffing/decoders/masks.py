"""Comparing what two attentions let each query see, and saying how that differs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mdiff.diffing.decoders.attention import Pattern
from mdiff.diffing.sides import SIDES, WHERE
from mdiff.graph import Array
from mdiff.results.diff import Change, Impact
from mdiff.results.hazards import Hazard, Risk

PADDING = {-1: "end", 0: "start"}


class Seen(NamedTuple):
    """Two masks in one call."""

    kept: Array  # [side, first or last sequence, query, key]
    own: Array  # for each query, the position of its own token
    keys: Array  # their positions
    padding: int | None

    @property
    def differs(self) -> bool:
        return not np.array_equal(*self.kept)

    def span(self, side: int) -> tuple[Array, Array]:
        """For each query of the first sequence, the first and the last key that it sees, as indices."""
        kept = self.kept[side, 0]
        return kept.argmax(-1), len(self.keys) - 1 - kept[:, ::-1].argmax(-1)


class Taken(NamedTuple):
    """How one attention gets its mask."""

    whole: bool  # from an input that only this model has, which the caller fills as the other model would
    counted: bool  # as a number of tokens
    guarded: bool | None  # NaN is replaced by zero; None where the runtime or the caller decides


def seen(a: Pattern, b: Pattern, padding: int | None) -> Seen | None:
    """A buffer has keys beyond the last token, which the other model has no need to block."""
    short, long = sorted((a, b), key=lambda pattern: pattern.past)
    keys = np.concatenate([np.intersect1d(a.keys, b.keys), long.keys[long.keys > short.keys[-1]]])
    if not np.array_equal(a.queries, b.queries):
        return None
    kept = [
        each.kept.take(np.searchsorted(each.keys, keys), -1, mode="clip") & (keys <= each.keys[-1]) for each in (a, b)
    ]
    return Seen(np.stack(kept), a.queries + short.past, keys, padding)


def as_filled(call: Seen, plain: Seen | None, taken: Sequence[Taken]) -> Seen:
    """With a whole mask as its caller would fill it: with what the other model masks in a call without padding."""
    kept = [call.kept[side] & (plain.kept[1 - side] if plain and taken[side].whole else True) for side in SIDES]
    return call._replace(kept=np.stack(kept))


def differences(calls: Sequence[Seen], taken: Sequence[Taken]) -> Iterator[Change]:
    """`calls` begin with the one at the first size, which has no padding."""
    plain = [call for call in calls if call.padding is None]
    if parted := [call for call in plain if call.differs]:
        named = [*_on_causality(parted), *_on_window(plain)] if all(map(_is_banded, parted)) else []
        yield from named or [_on_keys(parted[0])]
        return
    for call in calls:
        compared = call.kept.any(-1, keepdims=True).all(0)  # what a fully masked row gives is another matter
        if (padded := call._replace(kept=call.kept & compared)).differs:
            yield _on_padding(padded, calls[0].kept & compared, taken)
            return


def empty_rows(patterns: Sequence[Pattern], taken: Sequence[Taken]) -> Iterator[Change]:
    """What a query gets when all of its keys are masked, from the value that blocks a padding token."""
    results = []
    for pattern, (*_, guarded) in zip(patterns, taken):
        if guarded is not None and (blocked := pattern.bias[~pattern.kept]).size:
            results.append("an average" if blocked.max() > -np.inf else "zeros" if guarded else "NaN")
    if len(set(results)) > 1:
        text = f"a query whose keys are all masked gives {results[0]} in A and {results[1]} in B"
        hazard = Hazard(text, Risk.MASKED_ROW)
        yield Change("fully masked row", results[0], results[1], Impact.NONE, text, hazard=hazard)


def leaking(call: Seen, side: int) -> Change:
    text = f"with {_tokens(call)}, the mask {WHERE[side]} changes some scores without blocking them"
    text += "" if call.padding is None else ", if there is padding"
    return Change("mask", not side, bool(side), Impact.BEHAVIOR, text)


def _is_banded(call: Seen) -> bool:
    """Whether each query sees one run of keys, the same in every sequence."""
    runs = [last - first + 1 for first, last in map(call.span, SIDES)]
    return np.array_equal(call.kept[:, 0], call.kept[:, 1]) and np.array_equal(call.kept[:, 0].sum(-1), runs)


def _on_causality(parted: Sequence[Seen]) -> Iterator[Change]:
    for call in parted:
        a, b = (_causality(call, side) for side in SIDES)
        if a != b and "causal" in (a, b):  # otherwise a window looks both ways
            yield Change("causal", a, b, Impact.BEHAVIOR, f"attention is {a} in A and {b} in B, with {_tokens(call)}")
            return


def _causality(call: Seen, side: int) -> str:
    last, end = call.keys[call.span(side)[1]], call.keys[-1]
    shift = int(last[0] - call.own[0])
    if not np.array_equal(last, np.minimum(call.own + shift, end)):
        return "masked otherwise"
    if shift and last[0] == end:
        return "not causal"
    return f"causal but {abs(shift)} {'ahead' if shift > 0 else 'behind'}" if shift else "causal"


def _on_window(calls: Sequence[Seen]) -> Iterator[Change]:
    widths = [{width for call in calls for width in _widths(call, side)} for side in SIDES]
    if widths[0] != widths[1] and max(map(len, widths)) == 1:
        a, b = (min(each, default=None) for each in widths)
        least = min(widths[0] | widths[1])
        text = f"the window is {a or 'unlimited'} in A and {b or 'unlimited'} in B: equal up to length {least}"
        if _causality(calls[0], side := int(b == least)) == "causal":
            text += f"; beyond it, a token attends to the last {least} only {WHERE[side]}"
        yield Change("window", a, b, Impact.BEHAVIOR, text)


def _widths(call: Seen, side: int) -> list[int]:
    """Of the windows whose start was seen exactly."""
    first, _ = call.span(side)
    exact = call.keys[first] - call.keys[first - 1] == 1
    return [int(width) for width in (call.own - call.keys[first] + 1)[exact]]


def _on_keys(call: Seen) -> Change:
    entry, query, key = np.argwhere(call.kept[0] != call.kept[1])[0]
    side = int(call.kept[1, entry, query, key])
    text = f"with {_tokens(call)}, token {call.own[query]} attends to token {call.keys[key]} only {WHERE[side]}"
    return Change("mask", not side, bool(side), Impact.BEHAVIOR, text)


def _on_padding(call: Seen, plain: Array, taken: Sequence[Taken]) -> Change:
    if call.padding == 0 and taken[0].counted != taken[1].counted:
        where = WHERE[taken[1].counted]
        text = f"{where}, the mask only gives the number of tokens, so results differ unless padding is at the end"
        a, b = ("by length" if each.counted else "by token" for each in taken)
        return Change("padding", a, b, Impact.NONE, text, hazard=Hazard(text, Risk.PADDING_AT_END))
    a, b = ("ignored" if np.array_equal(call.kept[side], plain[side]) else "masked" for side in SIDES)
    if a != b:
        return Change("padding", a, b, Impact.BEHAVIOR, f"padding is {a} in A and {b} in B")
    change = _on_keys(call)
    return change._replace(text=f"{change.text}, if the {PADDING[call.padding or 0]} is padding")


def _tokens(call: Seen) -> str:
    past = int(call.own[0])
    return f"{call.own[-1] - past + 1} new and {past} past tokens" if past > 0 else f"{call.keys[-1] + 1} keys"
