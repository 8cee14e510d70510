"""The places at which the target loses accuracy, and the rows that must be kept precise to be rid of each."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mdiff.graph import Node
from mdiff.numerics.program import NARROW, Instruction
from mdiff.numerics.rounding import Exact, Rounded, Unclipped
from mdiff.ops import kinds
from mdiff.results.diff import Row
from mdiff.results.run import Culprit
from mdiff.running.plan import Check, Plan

_QUANTISERS = ("QuantizeLinear", "DynamicQuantizeLinear")
_PRODUCTS = ("Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul")
_BINARY = ("Add", "Concat", "Div", "Max", "Min", "Mul", "Sub")
_MOVES = kinds.RESHAPES | {"Transpose"}


class Site(NamedTuple):
    """A row's weights, its narrow floats, or the quantisation of one tensor."""

    kind: Culprit  # weights or activations
    owners: tuple[Row, ...]
    tensor: str = ""  # the one that is quantised


class Sites:
    def __init__(self, plan: Plan) -> None:
        self.plan, self._program = plan, plan.programs[1]
        self._narrow = not NARROW.isdisjoint(self._program.storages)
        self.quantised: dict[Node, None] = {}  # the nodes that work on codes
        self._by_step: dict[int, Site] = {}
        chains: defaultdict[str, list[Instruction]] = defaultdict(list)
        for step in self._program.whole.instructions:
            if step.op.kind == "QuantizeLinear" and step.op.inputs[0] in self._program.varying:
                chains[self._origin(step)].append(step)
        for tensor, steps in chains.items():
            users = [user for step in steps for user in self._users(step) if self._works_on_codes(user)]
            self.quantised |= dict.fromkeys(user.node for user in users)
            workers = [user for user in users if user.op.kind not in _MOVES] or users or steps
            site = Site(Culprit.ACTIVATIONS, tuple(dict.fromkeys(plan.row_of[user.node] for user in workers)), tensor)
            self._by_step |= {step.order: site for step in steps}
        # A range stands for an activation where A clips and B has no step for it.
        self._bounding = {
            step.order
            for check in plan.checks
            if _has_clip(check.cones[0].instructions) and not _has_clip(check.cones[1].instructions)
            for step in check.cones[1].instructions
        }

    def owner(self, check: Check) -> Row | None:
        """The row that answers for a stretch: the last with weights, since B may do the rest in rows of its own."""
        weighted = (step for step in reversed(check.cones[1].instructions) if step.op.kind in _PRODUCTS)
        rows = (self.plan.row_of[step.node] for step in weighted)
        return next(rows, None) or check.row or next(reversed(self.plan.rows(check.cones[::-1])), None)

    def at(self, step: Instruction, owner: Row | None) -> Site | None:
        """What an instruction's rounding belongs to, in a stretch of that owner. None if it rounds no activation."""
        if step.order in self._by_step:
            return self._by_step[step.order]
        rounds = self._narrow or step.op.kind == "DynamicQuantizeLinear"  # which each reader can do without
        varies = not self._program.varying.isdisjoint(step.op.outputs)
        return Site(Culprit.ACTIVATIONS, (owner or self.plan.row_of[step.node],)) if rounds and varies else None

    def sparing(self, owner: Row | None, spared: Callable[[Site], bool]) -> Callable[[Instruction], Exact | None]:
        """For each instruction, what takes the place of its rounding; None where it stays."""

        def instead(step: Instruction) -> Exact | None:
            if (site := self.at(step, owner)) is None or not spared(site):
                return None
            return _CLIPPED if step.order in self._bounding else _UNCLIPPED

        return instead

    def _origin(self, quantiser: Instruction) -> str:
        """Codes that are only moved about and quantised again lose nothing more: the first quantisation counts."""
        name = quantiser.op.inputs[0]
        while (step := self._program.producers.get(name)) and (
            step.op.kind in ("QuantizeLinear", "DequantizeLinear")
            or (step.op.kind in _MOVES and self._works_on_codes(step))
        ):
            name = step.op.inputs[0]
        return name

    def _users(self, quantiser: Instruction) -> Iterator[Instruction]:
        """The op whose result is quantised, and those that read the codes, with the moves around each."""
        step = self._program.producers.get(quantiser.op.inputs[0])
        while step and step.op.kind != "DequantizeLinear":
            yield step
            before = self._program.producers.get(step.op.inputs[0]) if step.op.inputs else None
            step = before if before and before.node is step.node else None
        names = list(quantiser.op.outputs)
        for name in names:
            for step in self._program.readers.get(name, ()):
                if step.op.kind == "DequantizeLinear":
                    names += step.op.outputs
                elif step.op.kind not in _QUANTISERS:
                    yield step

    def _works_on_codes(self, step: Instruction) -> bool:
        """Whether its node's real operands are all dequantised, and it is a product or its result is quantised."""
        program, node = self._program, step.node
        if any(op.kind in _QUANTISERS or op.kind.startswith("QLinear") for op in node.meaning):
            return step.op.kind not in _QUANTISERS
        sources = [program.producers.get(name) for name in node.inputs if name]
        coded = [bool(source and source.op.kind == "DequantizeLinear") for source in sources]
        readers = (reader for name in node.outputs for reader in program.readers.get(name, ()))
        if any(op.kind in _PRODUCTS for op in node.meaning):
            return all(coded[:2])
        operands = coded if step.op.kind in _BINARY else coded[:1]  # the rest are settings
        return all(operands) and any(reader.op.kind == "QuantizeLinear" for reader in readers)


class Sparing(Rounded):
    """As the model does, but for the instructions for which `instead` gives another rounding."""

    def __init__(self, instead: Callable[[Instruction], Exact | None]) -> None:
        self._instead = instead

    def at(self, step: Instruction) -> Exact:
        return self._instead(step) or self


_CLIPPED, _UNCLIPPED = Exact(), Unclipped()


def _has_clip(steps: list[Instruction]) -> bool:
    return any(step.op.kind in ("Clip", "Min", "Max") for step in steps)
