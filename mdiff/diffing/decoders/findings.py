"""What the judge was not shown: masks, rotary angles and cache offsets, compared over many calls."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import product
from math import isclose
from typing import NamedTuple, TypeVar

import numpy as np

from mdiff.diffing.decoders import angles, heads, masks, rotary
from mdiff.diffing.decoders.attention import Attention, Pattern, soft_cap, widest
from mdiff.diffing.decoders.caches import Buffers
from mdiff.diffing.decoders.decoder import ADDED, is_whole
from mdiff.diffing.decoders.pair import DecoderPair, Moment
from mdiff.diffing.decoders.stand_ins import Spelling
from mdiff.diffing.decoders.tables import irregular_rows
from mdiff.diffing.sides import SIDES, WHERE, on_side
from mdiff.diffing.sizes.findings import Rows, add_change
from mdiff.diffing.sizes.survey import Survey
from mdiff.diffing.sizes.sweep import Sweep
from mdiff.graph import Node, Unknown
from mdiff.graph.dtypes import FLOATS
from mdiff.results.diff import Change, Impact, Row

FAR = 8209  # a position at which the slowest angles have moved, for models that no table limits

Site = TypeVar("Site", Attention, rotary.Rotation)
Reading = TypeVar("Reading")
Readings = tuple[Reading | None, ...]  # one for each call


class _Mask(NamedTuple):
    patterns: Readings[Pattern]
    taken: masks.Taken


class Findings:
    def __init__(self, pair: DecoderPair, survey: Survey, read_tables: bool) -> None:
        self._pair, self._survey, self._read_tables = pair, survey, read_tables
        self._whole = [[p for p in ports if is_whole(p) and p in alone] for ports, alone in zip(pair.masks, pair.alone)]

    def add_to(self, rows: Rows) -> None:
        pair, sweeps = self._pair, self._survey.sweeps({})
        attentions = [decoder.attentions for decoder in pair.decoders]
        self._name_heads(rows, sweeps)
        if not pair.masked:
            _compare(rows, attentions, self._mask, self._compare_masks)
            _compare(rows, attentions, lambda side, site: soft_cap(site, sweeps[side]), _caps)
        _compare(rows, pair.rotations, self._rotation, self._compare_rotations)
        _compare(rows, pair.rotations, lambda side, site: pair.spellings[side].get(site), _pairings)
        for side, buffers in enumerate(pair.buffers):
            for node, change in self._misplaced(side, buffers) if buffers else ():
                add_change(rows.of(side, node), change)

    def _name_heads(self, rows: Rows, sweeps: Sequence[Sweep]) -> None:
        """In the rows around an attention that the judge could not clear."""
        a, b = decoders = self._pair.decoders
        outcomes = self._pair.sweepers[0].outcomes
        for sites in zip(a.attentions, b.attentions) if len(a.attentions) == len(b.attentions) else ():
            around = (
                rows.of(side, node) for side in SIDES for node in heads.around(sites[side], decoders[side].wiring)
            )
            if alarms := [row for row in around if row.impact >= Impact.UNKNOWN]:
                ours, theirs = (heads.heads(sites[i], decoders[i].wiring, outcomes, sweeps[i]) for i in SIDES)
                for row, change in product(alarms, heads.differences(ours, theirs)):
                    add_change(row, change)

    @cached_property
    def _calls(self) -> list[tuple[Moment, list[Sweep]]]:
        swept = ((moment, self._pair.at(moment)) for moment in self._moments())
        fitting = ((moment, sweeps) for moment, sweeps in swept if not any(sweep.misfit for sweep in sweeps))
        return [(moment, sweeps) for moment, sweeps in fitting if self._pair.has_room(moment, sweeps)]

    def _moments(self) -> Iterator[Moment]:
        pair, survey = self._pair, self._survey
        sizes = survey.sizes
        yield Moment(sizes)
        yield from (Moment(survey.sizes_at(probe.changed)) for probe in survey.fitting)
        positions = [1, *([FAR] if any(pair.rotations) else ()), *self._irregular_rows()]
        if any(pair.buffers):
            positions += [0, pair.past(sizes) // 2]
        if name := pair.past_dimension:
            others = (survey.sizes_at({name: sizes[name] - pair.past(sizes) + position}) for position in positions)
            yield from (Moment(each) for each in others if pair.dims.allows(each))
        elif lengths := [name for name in survey.plan.free if sizes[name] == pair.tokens(0, survey.sweeps({})[0])]:
            yield from (Moment(survey.sizes_at({lengths[0]: row + 1})) for row in self._irregular_rows())
        if pair.both_take([decoder.positions for decoder in pair.decoders]) and (
            all(pair.buffers) or not any(pair.buffers)
        ):
            yield from (Moment(sizes, first) for first in dict.fromkeys([0, *positions]))
        if pair.both_take(pair.masks):
            yield from (Moment(sizes, padding=end) for end in masks.PADDING)

    def _irregular_rows(self) -> set[int]:
        tables = zip(self._pair.decoders, self._pair.rotations) if self._read_tables else ()
        return {row for decoder, sites in tables for row in irregular_rows(decoder.wiring, sites)}

    def _each_call(self, side: int, read: Callable[[Sweep], Reading]) -> Readings[Reading]:
        readings: list[Reading | None] = [None] * len(self._calls)
        for index, (_, sweeps) in enumerate(self._calls):
            with suppress(Unknown):
                readings[index] = read(sweeps[side])
        return tuple(readings)

    def _mask(self, side: int, site: Attention) -> _Mask:
        pair, decoder = self._pair, self._pair.decoders[side]
        whole = any(port in self._whole[side] for port in decoder.wiring.sources(site.masks))
        decides = site.op.kind == "Softmax" and decoder.coding is not ADDED
        taken = masks.Taken(whole, decoder.counts_its_mask, bool(site.guard) if decides else None)
        return _Mask(self._each_call(side, partial(pair.patterns[side].of, site)), taken)

    def _compare_masks(self, a: _Mask, b: _Mask) -> Iterator[Change]:
        taken, calls = (a.taken, b.taken), list[masks.Seen]()
        given = list(zip(self._given(0, a), self._given(1, b)))
        for index, ((moment, _), x, y) in enumerate(zip(self._calls, a.patterns, b.patterns)):
            alike = x and y and (x.past == y.past or any(self._pair.buffers))
            if not (x and y and alike and (call := masks.seen(x, y, moment.padding))):
                if not calls:
                    yield Change("mask", None, None, Impact.UNKNOWN, "the masks differ in shape, and were not compared")
                    return
                continue
            if not (x.is_mask and y.is_mask) and not np.array_equal(x.bias, y.bias, equal_nan=True):
                yield masks.leaking(call, x.is_mask)
                return
            ours, theirs = given[index if moment.padding is None else 0]
            calls.append(masks.as_filled(call, masks.seen(ours, theirs, None) if ours and theirs else None, taken))
            if moment.padding == -1:
                yield from masks.empty_rows((x, y), taken)
        yield from masks.differences(calls, taken)

    def _given(self, side: int, mask: _Mask) -> Readings[Pattern]:
        """What the other model's caller would put in place of this mask. One input must do for every layer."""
        if len(self._whole[1 - side]) != 1:
            return mask.patterns
        layers = dict.fromkeys(self._mask(side, site).patterns for site in self._pair.decoders[side].attentions)
        return tuple(own and widest(own, others) for own, *others in zip(mask.patterns, *layers))

    def _rotation(self, side: int, site: rotary.Rotation) -> Readings[rotary.Turns]:
        pair = self._pair
        return self._each_call(side, lambda sweep: pair.angles.of(site, sweep, pair.tokens(side, sweep)))

    def _compare_rotations(self, ours: Readings[rotary.Turns], theirs: Readings[rotary.Turns]) -> Iterator[Change]:
        calls = [
            angles.Turned(x, y, self._pair.first(moment))
            for (moment, _), x, y in zip(self._calls, ours, theirs)
            if x and y and moment.padding is None
        ]
        return angles.differences(calls)

    def _misplaced(self, side: int, buffers: Buffers) -> Iterator[tuple[Node, Change]]:
        pasts = [self._pair.first(moment) for moment, _ in self._calls]
        for write in buffers.writes:
            offsets = self._each_call(side, partial(buffers.offset, write))
            for past, offset in [(past, at) for past, at in zip(pasts, offsets) if at not in (None, past)][:1]:
                text = f"after {past} past tokens, the cache is written at offset {offset} {WHERE[side]}"
                a, b = on_side(side, offset, past)
                yield write.node, Change("cache offset", a, b, Impact.BEHAVIOR, text)


def _caps(a: float, b: float) -> Iterator[Change]:
    if not isclose(a, b, rel_tol=4 * FLOATS["float16"][0]):
        ours, theirs = (f"{cap:.4g}" if cap else "missing" for cap in (a, b))
        yield Change(
            "soft cap", a or None, b or None, Impact.BEHAVIOR, f"the soft cap is {ours} in A and {theirs} in B"
        )


def _pairings(a: Spelling | None, b: Spelling | None) -> Iterator[Change]:
    if a and b and a.interleaved != b.interleaved:
        ours, theirs = (("a head's halves", "neighbouring channels")[each.interleaved] for each in (a, b))
        text = f"rotary_interleaved is {a.interleaved:d} in A and {b.interleaved:d} in B"
        text += f": it pairs {ours} in A and {theirs} in B"
        yield Change("rotary_interleaved", a.interleaved, b.interleaved, Impact.BEHAVIOR, text)


def _compare(
    rows: Rows,
    sites: Sequence[Sequence[Site]],
    read: Callable[[int, Site], Hashable],
    differences: Callable[..., Iterable[Change]],
) -> None:
    """Sites are held against those in their row. One that has none there must be like one of the other model's."""
    by_row: defaultdict[Row, tuple[dict[Hashable, None], ...]] = defaultdict(lambda: ({}, {}))
    for side in SIDES:
        for site in sites[side]:
            by_row[rows.of(side, site.node)][side][read(side, site)] = None
    every = [list(dict.fromkeys(key for readings in by_row.values() for key in readings[side])) for side in SIDES]
    found: dict[tuple[Hashable, Hashable], list[Change]] = {}
    for row, (ours, theirs) in by_row.items():
        if (ours and theirs) or row.impact < Impact.UNKNOWN:
            pairs = list(
                zip(ours, theirs) if len(ours) == len(theirs) else product(ours or every[0], theirs or every[1])
            )
            found |= {pair: list(differences(*pair)) for pair in pairs if pair not in found}
            lists = [found[pair] for pair in pairs]
            for change in (change for each in (lists if ours and theirs else [min(lists, key=len)]) for change in each):
                add_change(row, change)
