"""Where a graph attends, and which keys each query may see there."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np

from mdiff.diffing.decoders.wiring import HOPS, Edits, Wiring
from mdiff.diffing.sizes.outcomes import Known, Outcomes, reach
from mdiff.diffing.sizes.sampled import pick
from mdiff.diffing.sizes.sweep import Sweep
from mdiff.graph import Array, Graph, Inline, Node, Op, Shape, Tensor, Unknown, size_of
from mdiff.graph.builder import MADE_UP
from mdiff.ops import kinds
from mdiff.ops.call import known
from mdiff.ops.signatures import is_well_formed

BLOCKING = -1000  # a score that is lowered by this much no longer counts
MOST_SCORES = 1 << 16  # that are all looked at; of more, those of two heads
FEW_QUERIES = 24  # of more, the first, the middle and the last ones are looked at
MOST_KEYS, END = 1 << 12, 128  # of more keys than that, so many at each end and as many in between

_MASKING = ("Add", "Max", "Sub", "Where")
_SCALING = ("Div", "Mul")


@dataclass(slots=True, eq=False)
class Attention:
    """An `Attention` op, or a Softmax between two products."""

    op: Op
    node: Node
    path: Sequence[tuple[Op, str]] = ()  # from the first product to the Softmax, each op with the scores that it reads
    guard: Op | None = None  # what turns the NaN of a fully masked row into zero
    operands: Sequence[str] = ()  # those of the products: queries and keys, and last the values
    products: Sequence[Op] = ()

    @property
    def masking_path(self) -> Sequence[tuple[Op, str]]:
        """Without the reshapes at its end."""
        end = len(self.path)
        while end and self.path[end - 1][0].kind in kinds.RESHAPES:
            end -= 1
        return self.path[:end]

    @property
    def masks(self) -> list[str]:
        if self.op.kind == "Attention":
            return list(filter(None, self.op.inputs[3:4]))
        return [name for op, scores in self.path if op.kind in _MASKING for name in op.inputs if name != scores]


@dataclass(slots=True, eq=False)
class Pattern:
    """What a mask does to some queries of the first and of the last sequence in a batch."""

    queries: Array
    keys: Array
    bias: Array  # [2, query, key]
    past: int  # keys before the first query's own
    kept: Array = field(init=False)

    def __post_init__(self) -> None:
        self.kept = self.bias == 0

    @property
    def is_mask(self) -> bool:
        return bool((self.kept | (self.bias <= BLOCKING)).all())


def widest(pattern: Pattern, others: Iterable[Pattern | None]) -> Pattern:
    """It keeps what any of those with its shape keeps."""
    alike = [other.bias for other in others if other and other.bias.shape == pattern.bias.shape]
    return Pattern(pattern.queries, pattern.keys, np.max([pattern.bias, *alike], axis=0), pattern.past)


def attentions(wiring: Wiring) -> Iterator[Attention]:
    """Raises `Unknown` if more than masks and scales lie between a product and its Softmax."""
    for op in wiring.nodes:
        if op.kind in ("Attention", "Softmax") and not is_well_formed(op):
            raise Unknown
        if op.kind == "Attention":
            if any(op.inputs[6:]) or any(op.outputs[3:]):
                raise Unknown
            yield Attention(op, wiring.nodes[op], operands=op.inputs[:3], products=[op])
        elif op.kind == "Softmax" and op.inputs[0] in wiring.scored:
            guard = _guard(wiring, op)
            mixing = [user for _, user in wiring.onward((guard or op).outputs[0]) if wiring.is_product(user)]
            if mixing:
                product, path = _path(wiring, op.inputs[0])
                yield Attention(
                    op, wiring.nodes[op], path, guard, [*product.inputs, *mixing[0].inputs], [product, mixing[0]]
                )


def _guard(wiring: Wiring, softmax: Op) -> Op | None:
    weights = softmax.outputs[0]
    readers = {op.kind: op for op in wiring.readers[weights]}
    if len(wiring.readers[weights]) != 2 or readers.keys() != {"IsNaN", "Where"}:
        return None
    test, fill, otherwise = readers["Where"].inputs
    is_guard = (test, otherwise) == (readers["IsNaN"].outputs[0], weights) and not wiring.flows(fill)
    return readers["Where"] if is_guard else None


def _path(wiring: Wiring, name: str) -> tuple[Op, list[tuple[Op, str]]]:
    path: list[tuple[Op, str]] = []
    shown = {port.tensor for port in wiring.graph.outputs}
    while not wiring.is_product(op := wiring.producer[name]):
        scores = [each for each in op.inputs[: 1 if op.kind in HOPS else None] if each in wiring.scored]
        first_only = op.kind in ("Div", "Sub")
        if op.kind not in (*HOPS, *_MASKING, *_SCALING, "Tanh") or len(scores) != 1 or name in shown:
            raise Unknown
        if len(wiring.readers[name]) > 1 or (first_only and scores[0] != op.inputs[0]):
            raise Unknown
        if op.kind == "Tanh" and any(later.kind == "Tanh" for later, _ in path):
            raise Unknown
        path.insert(0, (op, name := scores[0]))
    return op, path


def unmasked(sites: Sequence[Attention], sweep: Sweep) -> Edits:
    """So that every query sees every key, and no score is capped."""
    edits = Edits()
    for site in sites:
        for op, scores in (step for step in site.path if step[0].kind in (*_MASKING, "Tanh")):
            if (shape := sweep[result := op.outputs[0]].shape) == sweep[scores].shape:
                edits.skipped[result] = scores
            else:  # the mask had more axes
                edits.constants[to := f"{MADE_UP}to:{result}"] = Inline(np.array(shape))
                edits.replaced[op] = [Op("Reshape", [scores, to], [result], {})]
        if (op := site.op).kind == "Attention":
            inputs = [name * (position != 3) for position, name in enumerate(op.inputs)]
            edits.replaced[op] = [Op(op.kind, inputs, op.outputs, {**op.attrs, "is_causal": 0, "softcap": 0.0})]
        elif site.guard:
            edits.skipped[site.guard.outputs[0]] = op.outputs[0]
    return edits


def soft_cap(site: Attention, sweep: Sweep) -> float:
    """The limit that the scores approach: all that scales them after a Tanh. Zero if there is none."""
    cap = float(site.op.attrs.get("softcap", 0))
    for op, scores in site.path:
        if op.kind in _SCALING:
            cap *= _largest(sweep[op.inputs[op.inputs[0] == scores]]) ** (1 if op.kind == "Mul" else -1)
        elif op.kind == "Tanh":
            cap = 1
    return cap


def scores_shape(site: Attention, sweep: Sweep) -> Shape:
    """It ends with the queries and the keys."""
    if site.op.kind == "Softmax":
        shape = known(sweep[site.op.inputs[0]].shape)
        if len(shape) < 3 or site.op.attrs["axis"] % len(shape) != len(shape) - 1:
            raise Unknown
        last = site.masking_path[-1:]  # the heads of a group may be folded into the queries afterwards
        masked = known(sweep[last[0][0].outputs[0]].shape) if last else shape
        if len(masked) < 3 or masked[-1] != shape[-1]:
            raise Unknown
        return masked
    queries, keys = (known(sweep[name].shape) for name in site.op.inputs[:2])
    heads = queries[1] if len(queries) == 4 else site.op.attrs.get("q_num_heads", 1)
    return queries[0], heads, queries[-2], keys[-2] + _past(site.op, sweep)


def _past(op: Op, sweep: Sweep) -> int:
    return known(sweep[op.inputs[4]].shape)[-2] if any(op.inputs[4:5]) else 0


class _Mask(NamedTuple):
    values: Tensor | None  # they broadcast to the scores
    shape: Shape  # of the scores
    causal_from: int | None  # the last key of the first query, if the op is causal by itself

    def bias(self, heads: Array, queries: Array, keys: Array) -> Array:
        """`heads` counts through all sequences."""
        head, query, key = np.meshgrid(heads, queries, keys, indexing="ij")
        bias = np.zeros(head.shape, np.float32)
        if self.values:
            values = pick(self.values, (*np.unravel_index(head, self.shape[:-2]), query, key))
            bias = np.where(values, 0, -np.inf) if self.values.dtype == "bool" else values
        return bias if self.causal_from is None else np.where(key <= query + self.causal_from, bias, -np.inf)


class Patterns:
    """Reads masks off sweeps. Layers share theirs, and so get the same `Pattern`."""

    def __init__(self, graph: Graph, outcomes: Outcomes) -> None:
        self._graph, self._outcomes = graph, outcomes
        self._zeros: dict[tuple[str, Shape], Tensor] = {}
        self._read: dict[_Mask, Pattern] = {}

    def of(self, site: Attention, sweep: Sweep) -> Pattern:
        """Raises `Unknown` if the mask depends on more than sizes and fed inputs, or differs between heads."""
        if (mask := self._mask(site, sweep)) not in self._read:
            self._read[mask] = _pattern(mask)
        return self._read[mask]

    def whole(self, site: Attention, sweep: Sweep) -> Array:
        """Which keys each query of the first sequence sees."""
        mask = self._mask(site, sweep)
        return np.asarray(mask.bias(np.zeros(1, np.intp), *map(np.arange, mask.shape[-2:]))[0] == 0)

    def _mask(self, site: Attention, sweep: Sweep) -> _Mask:
        """What is added to the scores, or None. Raises `Unknown` if the sweep has not got its values."""
        op, given = site.op, next((sweep.values[name] for name in site.masks), None)
        values = self._bias(site, sweep) if op.kind == "Softmax" else given
        shape = scores_shape(site, sweep)
        if values is not None and (not isinstance(values, Tensor) or values.absent):
            raise Unknown
        if 0 in shape or (values is not None and values.shape[-1:] not in ((), (1,), shape[-1:])):
            raise Unknown
        return _Mask(values, shape, _past(op, sweep) if op.attrs.get("is_causal") else None)

    def _bias(self, site: Attention, sweep: Sweep) -> Known | None:
        """What becomes of scores that are all zero."""
        bias: Known | None = None
        if site.guard and _largest(sweep[site.guard.inputs[1]]) != 0:
            raise Unknown
        for op, scores in site.masking_path:
            others = [sweep[name] for name in op.inputs if name != scores]
            if op.kind in _SCALING and not (prod(known(others[0].shape)) == 1 and _largest(others[0]) > 0):
                raise Unknown
            if op.kind in _MASKING:
                stretches = size_of(sweep[scores].shape) != size_of(sweep[op.outputs[0]].shape)
                if stretches or (op.kind == "Max" and _largest(others[0]) > BLOCKING):
                    raise Unknown
                bias = bias or self._zeros_like(sweep[scores])
            if bias:
                operands = [bias if name == scores else sweep.values[name] for name in op.inputs]
                bias = self._outcomes.of(op, self._graph, operands).results[0]
        return bias

    def _zeros_like(self, scores: Known) -> Tensor:
        zeros = Inline(np.broadcast_to(np.float32(0), known(scores.shape)), scores.dtype)
        return self._zeros.setdefault((scores.dtype, scores.shape), zeros)


def _largest(value: Known) -> float:
    if not isinstance(value, Tensor):
        raise Unknown
    return reach(value)


def _pattern(mask: _Mask) -> Pattern:
    *lead, count, total = mask.shape
    heads = np.arange(prod(lead)) if prod(mask.shape) <= MOST_SCORES else np.array([0, prod(lead) - 1])
    queries = np.arange(count) if count <= FEW_QUERIES else np.array([0, 1, count // 2, count - 2, count - 1])
    keys = (
        np.arange(total) if total <= MOST_KEYS else np.r_[:END, END : total - END : total // END, total - END : total]
    )
    bias = mask.bias(heads, queries, keys)
    sequences = bias[[0, -1] if lead[0] > 1 else [0]]
    if not all(any(np.array_equal(each, known, equal_nan=True) for known in sequences) for each in bias):
        raise Unknown
    return Pattern(queries, keys, bias[[0, -1]], total - count)
