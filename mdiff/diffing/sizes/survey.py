"""What other sizes have to say of two graphs: where one stops working, and where the two need a second look."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from mdiff.diffing.sides import SIDES
from mdiff.diffing.sizes.dims import Sizes
from mdiff.diffing.sizes.pair import Pair
from mdiff.diffing.sizes.probes import Probe, probes
from mdiff.diffing.sizes.screen import Changes, Doubt, doubts, ruined
from mdiff.diffing.sizes.sweep import Line, Sweep
from mdiff.graph import Node, Tensor

MOST_LOOKS = 8


class Misfit(NamedTuple):
    """A step that does not work at all the sizes that its model claims to take."""

    side: int
    node: Node
    only_at: Sizes | None = None  # the one size at which it works; empty if none was found
    fails_at: Sizes | None = None
    table_length: int = 0  # if it fails by reading past the end of a table


class Look(NamedTuple):
    changed: Sizes
    parted: bool  # the sweeps show a difference there, whatever it means
    affordable: bool
    readers: list[Node]  # those of A whose constants differ there
    ruined: list[Node]  # those where rounding may have made them differ widely


class Survey:
    def __init__(self, pair: Pair) -> None:
        self.pair, self.plan = pair, pair.plan
        self.sizes = self.plan.sizes

    def sizes_at(self, changed: Sizes) -> Sizes:
        return self.plan.resized(changed).sizes

    def sweeps(self, changed: Sizes) -> list[Sweep]:
        return self.pair.sweeps(self.sizes_at(changed))

    @cached_property
    def fitting(self) -> list[Probe]:
        """The other sizes at which both graphs work."""
        return [probe for probe in self._probes if self.fits(probe.changed)]

    def fits(self, changed: Sizes) -> bool:
        return not any(sweep.misfit for sweep in self.sweeps(changed))

    def looks(self) -> list[Look]:
        """The first size at which each thing parts. What has no counterpart is looked at where that tells most."""
        seen: set[Doubt] = set()
        parted, telling = [], []
        for changed, is_telling, _ in self.fitting:
            found = self._doubts(changed)
            if new := {doubt for doubt in found if doubt.parted} - seen:
                seen |= new
                parted.append(self._look(changed, new))
            elif is_telling and found - seen:
                telling.append(self._look(changed, set()))
        return [*parted, *reversed(telling)][:MOST_LOOKS]

    def last_equal(self, changed: Sizes) -> Sizes:
        """The size up to which nothing parts, if a difference begins only as one dimension grows."""
        (name, high), *others = changed.items()
        low = self.sizes[name] + 1
        smaller = (probe.changed for probe in self.fitting if probe.changed.get(name, 0) <= low)
        recurs = any(probe.recurs and probe.changed == changed for probe in self.fitting)
        if others or recurs or high <= low or not self._parts(changed) or any(map(self._parts, smaller)):
            return {}
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self._parts({name: middle}) else (middle, high)
        return {name: low}

    def misfits(self) -> Iterator[Misfit]:
        """At most one for each model."""
        for side in SIDES:
            if self.pair.dims.dynamic(side):
                yield from islice(self._misfits(side), 1)

    @cached_property
    def _probes(self) -> list[Probe]:
        if not self.plan.free or not self.fits({}):
            return []
        found: dict[frozenset[tuple[str, int]], Probe] = {}
        for changed, telling, recurs in probes(self.plan, self.pair.dims, self.sweeps):
            changed = {name: size for name, size in changed.items() if size != self.sizes[name]}
            if changed and self.pair.dims.allows(self.sizes_at(changed)):
                key = frozenset(changed.items())
                earlier = found.get(key, Probe(changed))
                found[key] = Probe(changed, telling or earlier.telling, recurs or earlier.recurs)
        listed = list(found.values())
        for index, probe in enumerate(listed):  # just past the end of a table nothing works, so its end tells instead
            if probe.telling and index and len(probe.changed) == 1 and not self.fits(probe.changed):
                fitting = [i for i in range(max(index - 2, 0), index) if self.fits(listed[i].changed)]
                for i in fitting[-1:]:
                    listed[i] = listed[i]._replace(telling=True)
        return listed

    def _changes(self, changed: Sizes) -> list[Changes]:
        sides = zip(self.pair.sweepers, self.sweeps({}), self.sweeps(changed))
        return [Changes(sweeper, before, after, self.pair.ignored) for sweeper, before, after in sides]

    def _doubts(self, changed: Sizes) -> set[Doubt]:
        comparable = self.fits(changed) and self.pair.comparable(self.sizes_at(changed))
        return doubts(*self._changes(changed)) if comparable else set()

    def _look(self, changed: Sizes, parted: set[Doubt]) -> Look:
        sides = self._changes(changed)
        readers = [node for (before, _), node in sides[0].constants.items() if Doubt(before, True) in parted]
        return Look(changed, bool(parted), all(side.is_affordable for side in sides), readers, list(ruined(*sides)))

    def _parts(self, changed: Sizes) -> bool:
        return any(doubt.parted for doubt in self._doubts(changed))

    def _misfits(self, side: int) -> Iterator[Misfit]:
        dims = self.pair.dims
        if line := self._alone(side, {}):
            yield Misfit(side, line.node, only_at={})
        if fixed := [name for name in dims.dynamic(side) if name in dims.fixed]:
            yield from self._baked(side, fixed)
        shared = set(dims.dynamic(0)).intersection(dims.dynamic(1)) - dims.fixed.keys()
        for name in (name for name in self.plan.sums if name in shared):
            yield from self._needed_alone(side, name)
        for changed, *_ in self._probes:
            if line := self._alone(side, changed):
                yield Misfit(side, line.node, fails_at=changed, table_length=_table_length(self.sweeps(changed)[side]))

    def _alone(self, side: int, changed: Sizes) -> Line | None:
        """Where this model stops working while the other goes on."""
        sweeps = self.sweeps(changed)
        return None if sweeps[1 - side].misfit else sweeps[side].misfit

    def _needed_alone(self, side: int, name: str) -> Iterator[Misfit]:
        """A relation that only this model needs. That one model bears a longer total, such as a mask, says nothing."""
        size, is_total = self.sizes[name], len(self.plan.sums[name]) > 1
        for other in filter(None, [size // 2] if is_total else [2 * size, size // 2]):
            if self.pair.dims.allows(self.sizes_at({name: other})) and (line := self._alone(side, {name: other})):
                misfit = Misfit(side, line.node)
                yield misfit._replace(fails_at={name: other}) if is_total else misfit._replace(only_at={name: size})

    def _baked(self, side: int, fixed: list[str]) -> Iterator[Misfit]:
        """Folding at a size that the other model fixes would hide that size being baked into this one."""
        plan = self.pair.fitted_alone(side)
        for name in fixed:
            if plan.sums.get(name) == (self.sizes[name],):
                sweep = self.pair.sweep(side, plan.resized({name: 2 * self.sizes[name]}).sizes)
                if (line := sweep.misfit) and _has_constant(line, sweep):
                    yield Misfit(side, line.node, only_at={name: self.sizes[name]})


def _table_length(sweep: Sweep) -> int:
    clash = sweep.outcomes[-1].clash
    table = clash.operands[0] if clash and clash.kind == "Gather" else None
    return table.shape[0] if isinstance(table, Tensor) and len(table.shape) == 2 else 0


def _has_constant(line: Line, sweep: Sweep) -> bool:
    """Otherwise the dimension has just been left open in the file, as the width of a cache may be."""
    return any(name in line.graph.constants or isinstance(sweep[name], Tensor) for name in line.op.inputs)
