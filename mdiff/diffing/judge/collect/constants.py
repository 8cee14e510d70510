"""The constant operands of a pair of steps, each brought into one orientation and compared."""

from math import isnan

from mdiff.diffing.judge.claims import SAME, ChannelGain, Gain, Kind, Observations, Relation
from mdiff.diffing.judge.collect import channels, gains
from mdiff.diffing.judge.collect.arrangement import PLAIN, Arrangement, as_product
from mdiff.diffing.judge.collect.weights import Freedom, WeightComparer, WeightComparison
from mdiff.diffing.normalise.steps import WEIGHTED, Step
from mdiff.graph import UNKNOWN_SHAPE, Array, Inline, Tensor
from mdiff.graph.dtypes import FLOATS
from mdiff.numerics import lazy
from mdiff.ops import kinds
from mdiff.ops.table import info
from mdiff.results.diff import Impact, WeightPair

WEIGHT, BIAS = 1, 2  # positions among the operands
_CHANNEL_AXIS = {"Conv": 0, "ConvTranspose": 1, "Embedding": 0}


class Constants:
    __slots__ = ("a", "b", "comparer", "seen")

    def __init__(self, a: Step, b: Step, seen: Observations, comparer: WeightComparer) -> None:
        self.a, self.b, self.seen, self.comparer = a, b, seen, comparer

    def compare(self, arrangement: Arrangement | None, arriving: Relation) -> Relation:
        """Record how they differ, and return the gains of the result. No arrangement means that none is known."""
        a, b, gain = self.a, self.b, None
        if a.factor or b.factor:
            gain = gains.of_factors(a.factor, b.factor, a, self.seen)
            if any(step.factor and isnan(step.factor.value) for step in (a, b)):
                self.comparer.unread["the file has no value for a scale"] += 1
        if a.kind in WEIGHTED:
            pair = self._pair(WEIGHT, arrangement)
            if arriving.channel_gain and a.kind != "Affine":
                pair, arriving = self._absorb(pair, arriving.channel_gain), arriving._replace(channel_gain=None)
            own, read = self._weight(pair, gain, arrangement)
            return self._bias(self._pair(BIAS, arrangement), arriving, own, read)
        if len(a.inputs) < len(a.operands) or len(b.inputs) < len(b.operands):
            for position in range(max(len(a.operands), len(b.operands))):
                self._operand(position, arrangement or PLAIN)
        return arriving._replace(gain=gains.product(arriving.gain, gain)) if gain else arriving

    def were_left_in_place(self, arrangement: Arrangement) -> bool:
        """Whether the input was rearranged but not the constants that it meets, so that the order is at fault."""
        for position in (WEIGHT, BIAS) if self.a.kind in WEIGHTED else ():
            unmoved = self._pair(position, PLAIN)
            _, ours, theirs, _ = unmoved
            if not (ours and theirs and ours.size > 1 and ours.shape == theirs.shape):
                continue
            if arrangement.adapt(position, ours, theirs) is not ours:
                probe = WeightComparer(self.comparer.read_weights)
                return not probe.compare(self._pair(position, arrangement), 0).fits and probe.compare(unmoved).fits
        return False

    def _operand(self, position: int, arrangement: Arrangement) -> None:
        a, b = self.a, self.b
        ours, theirs = a.constant(position), b.constant(position)
        name = dict(enumerate(info(a.kind).operands)).get(position, f"operand {position}")
        pair = WeightPair(name, arrangement.adapt(position, ours, theirs) if ours and theirs else ours, theirs)
        broadcasts = (ours and theirs and a.kind in kinds.ELEMENTWISE) or name == "bias"
        found = self.comparer.compare(pair, 0 if broadcasts else None)
        if a.literal != b.literal or (a.literal and a.kind in kinds.RESHAPES):  # two spellings may mean the same
            found = found._replace(
                changes=tuple(c._replace(impact=min(c.impact, Impact.UNKNOWN)) for c in found.changes)
            )
        if not (ours and theirs and ours.dtype in FLOATS) or max(ours.size, theirs.size) == 1:
            found = found._replace(kind=Kind.FORM)  # it is a setting, or has changed places with another operand
        self._record(pair, found)

    def _absorb(self, pair: WeightPair, gain: ChannelGain) -> WeightPair:
        """A's weight with a gain on its input channels undone, if that brings it closer to B's."""
        if pair.a and pair.b and pair.a.shape == pair.b.shape and self.a.kind == self.b.kind:
            undo = channels.on_weight(gain, self.b, pair.b.shape)
            undone = None if undo is None else lazy.rescaled(pair.a, undo, gain.error_bound)
            if undone and self.comparer.is_closer(undone, pair.a, pair.b):
                return pair._replace(a=undone)
        self.seen.differences += channels.unmet(gain)
        return pair

    def _weight(self, pair: WeightPair, gain: Gain | None, arrangement: Arrangement | None) -> tuple[Relation, bool]:
        """It may differ by a factor, or by one per channel, which the result then has. Also tells if it was read."""
        a, b, neutral = self.a, self.b, 1 if self.a.kind in ("Affine", "Norm") else None
        per_channel = a.kind == b.kind and a.kind not in ("ConvTranspose", "Embedding") and b.dtype in FLOATS
        is_oriented = arrangement is not None and b.shape is not UNKNOWN_SHAPE
        freedom = Freedom.PER_CHANNEL if per_channel and is_oriented else Freedom.FACTOR
        found = self.comparer.compare(pair, neutral, freedom=freedom)
        if gain and neutral and not (pair.a and pair.b):  # a scalar on one side, and on the other a tensor full of it
            one = lazy.constant(1)
            filled = pair._replace(a=pair.a or one, b=pair.b or one)
            again = self.comparer.compare(filled, neutral, scale=1 / gain.value, error_bound=gain.error_bound)
            if again.fits:
                found, gain = again, None
        self._record(pair, found, found.ratio)
        if found.ratio != 1:
            dynamic = any(edge.is_quantised_at_run_time for edge in (*a.inputs, *b.inputs))
            gain = gains.product(gain, gains.of_ratio(pair.name, found.ratio, found.error_bound, a, self.seen, dynamic))
        if found.rescaled is None:
            return (Relation(gain=gain) if gain else SAME), found.read
        ratios, harmful = found.rescaled
        if b.kind == "Conv":
            ratios = ratios.reshape(-1, *[1] * (len(b.shape) - 2))
        elif arrangement and not pair.b:  # they are laid out as A's scale is
            ratios = arrangement.adapt(WEIGHT, own := Inline(ratios), own).array()
        channel_gain = channels.of_ratios(ratios, found.error_bound, harmful, a, self.seen)
        return Relation(gain=gain, channel_gain=channel_gain), True

    def _bias(self, pair: WeightPair, arriving: Relation, own: Relation, read: bool) -> Relation:
        """The bias tells which gains B's result really has. Those that it does not follow are differences."""
        if not (arriving.scales or own.scales):
            self._record(pair, self.comparer.compare(pair, 0))
            return SAME
        gain = gains.product(arriving.gain, own.gain)
        gain = gain._replace(blind=True) if gain and not read else gain
        total = Relation(gain=gain, channel_gain=channels.product(arriving.channel_gain, own.channel_gain))
        options = [(total, []), (own, [arriving]), (SAME, [arriving, own])]
        if total.channel_gain:
            options.insert(1, (total._replace(channel_gain=None), [total._replace(gain=None)]))
        tried = []
        for kept, lost in options:
            tried.append((self._scaled_bias(pair, kept), kept, lost))
            if tried[-1][0].fits:
                break
        # Where none fits, the change is told in the files' own numbers, and not in those of a scale per channel.
        found, kept, lost = tried[-1] if tried[-1][0].fits else (tried[bool(total.channel_gain)][0], total, [])
        for relation in lost:
            self.seen.differences += (*gains.unmet(relation.gain), *channels.unmet(relation.channel_gain))
        self._record(pair, found, kept.gain.value if kept.gain else 1)
        return kept

    def _scaled_bias(self, pair: WeightPair, relation: Relation) -> WeightComparison:
        gain, per_channel = relation.gain, relation.channel_gain
        if per_channel and pair.a and not pair.a.absent:
            factors: Array = per_channel.values if self.a.kind in ("Affine", "Norm") else per_channel.values.ravel()
            if all(x == y or 1 in (x, y) for x, y in zip(factors.shape[::-1], pair.a.shape[::-1])):
                pair = pair._replace(a=lazy.rescaled(pair.a, factors, per_channel.error_bound))
        scale, error_bound = (gain.value, gain.error_bound) if gain and not isnan(gain.value) else (1, 0)
        return self.comparer.compare(pair, 0, scale=scale, error_bound=error_bound)

    def _pair(self, position: int, arrangement: Arrangement | None) -> WeightPair:
        a, b = self.a, self.b
        ours, theirs = a.constant(position), b.constant(position)
        linear = a.kind not in ("Affine", "Norm")
        if position == WEIGHT and a.kind != b.kind:
            ours, theirs = (product.weight if product else None for product in map(as_product, (a, b)))
        elif position == BIAS and linear:
            ours, theirs = _flat(ours), _flat(theirs)
        if ours and theirs and arrangement:
            ours = arrangement.adapt(position, ours, theirs)
        elif ours and theirs and ours.size == theirs.size and not linear:
            ours = lazy.arranged(ours, theirs.shape)
        axis = _CHANNEL_AXIS.get(a.kind, -1) if position == WEIGHT and a.kind == b.kind else -1
        return WeightPair("bias" if position == BIAS else "weight" if linear else "scale", ours, theirs, axis)

    def _record(self, pair: WeightPair, found: WeightComparison, scale: float = 1) -> None:
        self.seen.add(found.kind, *found.changes)
        if scale != 1 and pair.a and found.read and abs(scale) <= FLOATS["float32"][2]:
            pair = pair._replace(a=lazy.times(pair.a, lazy.constant(scale)))
        tensor = pair.a or pair.b
        if tensor and tensor.dtype in FLOATS and (tensor.size != 1 or tensor.shape is UNKNOWN_SHAPE):
            self.seen.weights.append(pair)


def _flat(bias: Tensor | None) -> Tensor | None:
    return lazy.arranged(bias, (bias.size,)) if bias and bias.size and len(bias.shape) > 1 else bias
