"""Two models that attend, fed alike and swept at the same sizes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mdiff.diffing.decoders import caches, rotary, stand_ins, tables
from mdiff.diffing.decoders.attention import Pattern, Patterns, scores_shape, unmasked
from mdiff.diffing.decoders.decoder import ADDED, INVERTED, ONES, Decoder, is_whole, padded, positions
from mdiff.diffing.decoders.wiring import Edits
from mdiff.diffing.normalise.trace import Sized
from mdiff.diffing.sides import SIDES
from mdiff.diffing.sizes.dims import BATCH, Dims, Sizes
from mdiff.diffing.sizes.fit import Attempt, Fit, shortened
from mdiff.diffing.sizes.pair import Pair
from mdiff.diffing.sizes.sweep import Sweep
from mdiff.graph import Graph, Port, Shape, Tensor, Unknown
from mdiff.graph.dtypes import FLOATS
from mdiff.ops.call import known


class Moment(NamedTuple):
    """One call of both models."""

    sizes: Sizes
    first: int | None = None  # the position of its first token, if that is not the length of the past
    padding: int | None = None  # the end at which the last sequence is padded: 0 or -1


def pair_of(a: Graph, b: Graph, shapes: Mapping[str, Shape]) -> Pair:
    """A `DecoderPair` where both graphs attend and the judge alone could not compare them at every size."""
    plain = Pair((a, b), Dims(a, b, shapes))
    if all(any(op.kind in ("Attention", "Softmax") for op in graph.ops()) for graph in (a, b)):
        decoders = Decoder(a), Decoder(b)
        for masked in (False, True) if all(decoder.attentions for decoder in decoders) else ():
            with suppress(Unknown):
                return DecoderPair(decoders, shapes, masked)
    return plain


class DecoderPair(Pair):
    def __init__(self, decoders: Sequence[Decoder], shapes: Mapping[str, Shape], masked: bool) -> None:
        """With `masked`, the masks are left to the judge. Raises `Unknown` if it has no use, or cannot be made."""
        self.decoders, self.masked = decoders, masked
        self.masks = [
            [port for port in decoder.masks if not (decoder.is_data(port) or (masked and is_whole(port)))]
            for decoder in decoders
        ]
        self.caches = _different_caches(*decoders)
        self.alone = [self._alone(side) for side in SIDES]  # inputs that the other model has no counterpart of
        apart = [{port.tensor for port in (*ports, *cache.inputs)} for ports, cache in zip(self.alone, self.caches)]
        graphs = [decoder.graph for decoder in decoders]
        fed = [decoder.watched([*masks, *decoder.positions]) for decoder, masks in zip(decoders, self.masks)]
        super().__init__(graphs, Dims(graphs[0], graphs[1], shapes, apart), fed)
        self._tied = any(apart)
        for side, decoder in enumerate(decoders):
            self.dims.as_lengths(side, [*decoder.masks, *decoder.growing.inputs])
        is_dynamic = self.dims.roles.keys() - self.dims.fixed.keys()
        if not (is_dynamic or self._tied or any(decoder.counts_its_mask for decoder in decoders)):
            raise Unknown
        if not masked and self.masks != [decoder.masks for decoder in decoders]:
            raise Unknown
        self._settle()
        self._recognise(self.plan.sizes)

    def attempts(self) -> list[Attempt]:
        return [*super().attempts(), self._mask_shapes, *[self._tie] * self._tied]

    def comparable(self, sizes: Sizes) -> bool:
        return not any(self.buffers) or len(set(map(self._lengths, SIDES, self.sweeps(sizes)))) == 1

    def both_take(self, ports: Sequence[Sequence[Port]]) -> bool:
        """Whether a caller could give both models these inputs, even if one of them reads none."""
        return all(ports) or any(port not in alone for own, alone in zip(ports, self.alone) for port in own)

    def has_room(self, moment: Moment, sweeps: Sequence[Sweep]) -> bool:
        """Whether each buffer holds the tokens of this call."""
        lengths = (self._lengths(side, sweeps[side]) for side in SIDES if self.buffers[side])
        return all(self.first(moment) + new <= keys for new, keys in lengths)

    def first(self, moment: Moment) -> int:
        return self.past(moment.sizes) if moment.first is None else moment.first

    def feeds(self, side: int, sizes: Sizes) -> dict[str, Tensor]:
        return self._feeds(side, Moment(sizes))

    def at(self, moment: Moment) -> list[Sweep]:
        if moment.first is None and moment.padding is None:
            return self.sweeps(moment.sizes)
        return [self.sweep(side, moment.sizes, self._feeds(side, moment)) for side in SIDES]

    def past(self, sizes: Sizes) -> int:
        return sum(sign * (sizes[term] if isinstance(term, str) else term) for sign, term in self._past)

    @property
    def past_dimension(self) -> str:
        """The one that makes the past longer, if there is one that may vary."""
        _, term = self._past[0]
        return term if isinstance(term, str) and term not in self.dims.fixed else ""

    def tokens(self, side: int, sweep: Sweep) -> int:
        return self._lengths(side, sweep)[0]

    def sized(self, sizes: Sizes) -> list[Sized]:
        views = []
        for side, (decoder, sized, sweep) in enumerate(zip(self.decoders, super().sized(sizes), self.sweeps(sizes))):
            edits = Edits(constants=self.assumed(side, sizes))
            edits |= unmasked(() if self.masked else decoder.attentions, sweep)
            if sites := self.rotations[side]:
                edits |= stand_ins.rotating(sites, self.spellings[side], sweep, self.tokens(side, sweep))
            if buffers := self.buffers[side]:
                edits |= buffers.as_growing(sweep, self.tokens(side, sweep))
            views.append(decoder.wiring.edited(sized, edits, self.caches[side].outputs))
        return views

    def assumed(self, side: int, sizes: Sizes) -> dict[str, Tensor]:
        """Values for the inputs that the other model lacks. A cache starts out with zeros."""
        feeds, shapes = self.feeds(side, sizes), self.dims.bind(side, sizes)
        empty = {
            port.tensor: caches.zeros(known(shapes[port.tensor]), port.value.dtype) for port in self.caches[side].inputs
        }
        return {port.tensor: feeds[port.tensor] for port in self.alone[side]} | empty

    def _mask_shapes(self, sizes: Sizes) -> Fit:
        """A mask with more sequences or keys than there are would fit some graphs."""
        sweeps, numbers = [self.unfed(side, sizes) for side in SIDES], []
        if any(sweep.misfit for sweep in sweeps):
            return Fit((0, 0), ())
        for decoder, ports, sweep in zip(self.decoders, self.masks, sweeps):
            batch = known(sweep[decoder.graph.inputs[0].tensor].shape)[:1]
            for port in (port for port in ports if len(sweep[port.tensor].shape) > 1):
                site = next(site for site in decoder.attentions if port in decoder.wiring.sources(site.masks))
                (first, *_, last), keys = sweep[port.tensor].shape, scores_shape(site, sweep)[-1]
                numbers += [first, *batch] if first not in (1, *batch) else []
                numbers += [last, keys] if last != keys else []
        return Fit((1, -len(numbers)), numbers)

    def _tie(self, sizes: Sizes) -> Fit:
        """Where inputs have no counterpart, nothing but this makes both attend to as many keys."""
        sweeps = [self.unfed(side, sizes) for side in SIDES]
        if any(sweep.misfit for sweep in sweeps):
            return Fit((0, 0), ())
        lengths = list(map(self._lengths, SIDES, sweeps))
        numbers = [number for new, keys in lengths for number in (keys - new, keys)]
        return Fit((1, 0), ()) if lengths[0] == lengths[1] else Fit((0, 0), numbers)

    def _alone(self, side: int) -> list[Port]:
        ours, theirs = self.decoders[side], self.decoders[1 - side]
        named = {(port.name, _form(port)) for port in theirs.graph.inputs}
        roles = (ours.positions, theirs.positions), (self.masks[side], self.masks[1 - side])
        return [
            port
            for ports, others in roles
            for port in ports
            if _form(port) not in map(_form, others) and (port.name, _form(port)) not in named
        ]

    def _feeds(self, side: int, moment: Moment) -> dict[str, Tensor]:
        decoder, shapes = self.decoders[side], self.dims.bind(side, moment.sizes)
        feeds = {port.tensor: positions(port, shapes[port.tensor], self.first(moment)) for port in decoder.positions}
        for port in self.masks[side]:
            shape = known(shapes[port.tensor])
            kept = np.array(True) if moment.padding is None else padded(shape, moment.padding)
            feeds[port.tensor] = decoder.mask(port, shape, kept)
        return feeds

    def _lengths(self, side: int, sweep: Sweep) -> tuple[int, int]:
        """The numbers of queries and of keys, in the first attention."""
        *_, queries, keys = scores_shape(self.decoders[side].attentions[0], sweep)
        return queries, keys

    def _settle(self) -> None:
        """The sizes were chosen without feeding anything, so positions may yet run past the end of a table."""
        for plan in (self.plan, shortened(self.plan, self.dims)):
            self.plan, sizes = plan, plan.sizes
            if any(attempt(sizes).numbers for attempt in self.attempts() if attempt != self._mask_shapes):
                break
            self._past = self._terms(sizes, *self._lengths(0, self.unfed(0, sizes)))
            if not any(sweep.misfit for sweep in self.sweeps(sizes)):
                return
        raise Unknown

    def _recognise(self, sizes: Sizes) -> None:
        self.patterns = [Patterns(graph, sweeper.outcomes) for graph, sweeper in zip(self.graphs, self.sweepers)]
        for side in () if self.masked else SIDES:
            self._decode_masks(side, sizes)
        if not self.masked and not any(self.alone) and len({decoder.coding for decoder in self.decoders}) > 1:
            raise Unknown
        self._swept.clear()  # the masks may now be fed other values
        sweeps = self.sweeps(sizes)
        self.angles = rotary.Angles()
        self.rotations = self._rotations(sweeps)
        self.spellings = self._spellings(sweeps)
        self.buffers = [
            caches.Buffers(decoder.wiring, sweeper.outcomes, decoder.writes)
            if cache.inputs and decoder.writes
            else None
            for decoder, sweeper, cache in zip(self.decoders, self.sweepers, self.caches)
        ]
        for buffers, sweep in zip(self.buffers, sweeps):
            if buffers:
                buffers.place(sweep, *self._lengths(0, sweeps[0]))
        self.ignored = {op for sized in self.sized(sizes) for op in sized.replaced}

    def _terms(self, sizes: Sizes, tokens: int, keys: int) -> list[tuple[int, str | int]]:
        """The length of the past, as a sum. Dimensions that may differ do, so each is known by its size."""
        lengths = [name for name in (*self.plan.free, *sizes) if self.dims.roles.get(name) != BATCH]
        names = {sizes[name]: name for name in reversed(lengths)}
        past = keys - tokens
        if past in names or past == 0:
            return [(1, names.get(past, 0))]
        return [(1, names.get(keys, keys)), (-1, names.get(tokens, tokens))]

    def _decode_masks(self, side: int, sizes: Sizes) -> None:
        """Find what the values of the mask inputs mean, and see that the masks are nothing but masks."""
        decoder = self.decoders[side]
        if not tables.masks_are_banded(decoder.wiring, decoder.attentions):
            raise Unknown
        is_alone = any(port in self.alone[side] for port in decoder.masks)
        for coding in (ONES, ADDED, INVERTED) if is_alone else (ONES, ADDED):
            decoder.coding = coding
            found = self._patterns(side, self.sweep(side, sizes, self.feeds(side, sizes)))
            if all(pattern.is_mask and pattern.kept[:, -1].any() for pattern in found):
                return self._check_whole_masks(side, sizes, found)
        raise Unknown

    def _check_whole_masks(self, side: int, sizes: Sizes, plain: Sequence[Pattern]) -> None:
        """Whatever a whole mask blocks must be blocked, and no more."""
        decoder, shapes = self.decoders[side], self.dims.bind(side, sizes)
        for port in filter(is_whole, decoder.masks):
            shape = shapes[port.tensor]
            kept = sliding_window_view(np.arange(shape[-1] + 2 * shape[-2]) % 5 < 3, shape[-1])[: 2 * shape[-2] : 2]
            sweep = self.sweep(side, sizes, self.feeds(side, sizes) | {port.tensor: decoder.mask(port, shape, kept)})
            for site, before, after in zip(decoder.attentions, plain, self._patterns(side, sweep)):
                fed = kept[after.queries % len(kept)].take(after.keys, axis=1, mode="clip")
                obeys = after.is_mask and np.array_equal(after.kept, before.kept & fed)
                if port in decoder.wiring.sources(site.masks) and not obeys:
                    raise Unknown

    def _patterns(self, side: int, sweep: Sweep) -> list[Pattern]:
        return [self.patterns[side].of(site, sweep) for site in self.decoders[side].attentions]

    def _rotations(self, sweeps: Sequence[Sweep]) -> list[list[rotary.Rotation]]:
        """None, unless those of both models are understood."""
        found = []
        with suppress(Unknown):
            for side, (decoder, sweep) in enumerate(zip(self.decoders, sweeps)):
                tokens = self.tokens(side, sweep)
                sites = rotary.rotations(decoder.wiring, decoder.factors, sweep, tokens)
                for site in sites:
                    self.angles.of(site, sweep, tokens)
                found.append(sites)
        return found if len(found) == len(SIDES) and all(found) else [[], []]

    def _spellings(self, sweeps: Sequence[Sweep]) -> list[dict[rotary.Rotation, stand_ins.Spelling]]:
        """None, unless every rotation can be put into one op."""
        with suppress(Unknown):
            return [
                stand_ins.Speller(decoder.wiring, sweeper.outcomes, sweep, self.tokens(side, sweep)).spellings(sites)
                for side, decoder, sites, sweeper, sweep in zip(
                    SIDES, self.decoders, self.rotations, self.sweepers, sweeps
                )
            ]
        return [{}, {}]


def _form(port: Port) -> tuple[int, bool]:
    """Inputs of one form can be given the same values. A whole mask is either added to the scores or selects."""
    return len(port.value.shape or ()), is_whole(port) and port.value.dtype in FLOATS


def _different_caches(a: Decoder, b: Decoder) -> list[caches.Ports]:
    """The ports of both caches, unless they are of one kind and layout, and so can be compared as any ports."""
    found = [caches.buffered(each.wiring, each.writes) if each.writes else each.growing for each in (a, b)]
    shapes = [[port.value.shape for port in ports.inputs] for ports in found]
    differ = shapes[0] != shapes[1] if a.writes and b.writes else a.writes or b.writes
    return found if differ and all(shapes) else [caches.Ports([], []), caches.Ports([], [])]
