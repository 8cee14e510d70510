"""The runs of many samples as one. Only sums are kept, so memory does not grow with their number."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import sqrt

from mdiff.numerics.error_model import RUINED
from mdiff.results.diff import Distance, Impact, Row
from mdiff.results.run import NOTICEABLE_LOSS, Choices, DeviceRun, Loss, OutputRun, RowRun, Run


@dataclass(slots=True)
class _Mean:
    total: float = 0.0
    count: int = 0

    def add(self, value: float) -> None:
        self.total, self.count = self.total + value, self.count + 1

    @property
    def value(self) -> float:
        return self.total / self.count


@dataclass(slots=True)
class _Distances:
    """Each sample counts alike: the relative error is the root of the mean square."""

    largest: float = 0.0
    square: _Mean = field(default_factory=_Mean)
    cosine: _Mean = field(default_factory=_Mean)

    def add(self, error: Distance | None) -> None:
        if error:
            self.largest = max(self.largest, error.largest)
            self.square.add(error.relative * error.relative)
            self.cosine.add(error.cosine)

    def pooled(self) -> Distance | None:
        return Distance(self.largest, sqrt(self.square.value), self.cosine.value) if self.square.count else None


class _RowPool:
    def __init__(self) -> None:
        self._total, self._own, self._device = _Distances(), _Distances(), _Distances()
        self._found, self._clipped = RowRun(), 0.0  # the sum of the squared losses

    def add(self, figures: RowRun) -> None:
        self._total.add(figures.total)
        self._own.add(figures.own)
        self._device.add(figures.device and figures.device.own)
        old = self._found
        device = old.device if old.device and old.device.diverges else figures.device or old.device
        self._clipped += figures.clipping.loss**2 if figures.clipping else 0
        worst = max(filter(None, (old.clipping, figures.clipping)), key=lambda found: found.loss, default=None)
        unexplained, events = old.unexplained or figures.unexplained, old.events or figures.events
        self._found = RowRun(None, None, unexplained, events, device, worst)

    def pooled(self, real_samples: int) -> RowRun:
        found, error = self._found, self._device.pooled()
        device = found.device and error and DeviceRun(error, *found.device[1:])
        clipped = (
            [found.clipping.hazard] if found.clipping and sqrt(self._clipped / real_samples) > NOTICEABLE_LOSS else []
        )
        return RowRun(self._total.pooled(), self._own.pooled(), found.unexplained, (*found.events, *clipped), device)


class _OutputPool:
    def __init__(self, first: OutputRun) -> None:
        self._found, self._error, self._worst = first, _Distances(), Loss(-1, "")
        self._loss, self._top1, self._kl = _Mean(), _Mean(), _Mean()

    def add(self, sample: str, output: OutputRun) -> None:
        self._error.add(output.error)
        self._worst = max(self._worst, Loss(output.error.relative, sample), key=lambda loss: loss.relative)
        if output.ruin:
            self._loss.add(output.ruin.relative * output.ruin.relative)
        if output.choices:
            self._top1.add(output.choices.top1)
            self._kl.add(output.choices.kl)
        old = self._found
        self._found = old._replace(
            close=old.close and output.close,
            atol=min(old.atol, output.atol),
            impact=max(old.impact, output.impact),
            ruin=max(filter(None, (old.ruin, output.ruin)), default=None),
        )

    def pooled(self, drift: Impact) -> OutputRun:
        """`drift` is what it means that an output is not close, where that is not settled yet."""
        found = self._found
        ruin = found.ruin and Loss(sqrt(self._loss.value), found.ruin.place)
        ruined = bool(ruin and ruin.relative >= RUINED)
        close = found.close and not ruined
        impact = Impact.NONE if close else max(found.impact, Impact.BEHAVIOR if found.against == "expected" else drift)
        return found._replace(
            error=self._error.pooled() or found.error,
            close=close,
            impact=impact,
            ruin=ruin if ruined and impact == Impact.PRECISION else None,
            choices=Choices(self._top1.value, self._kl.value) if self._kl.count else None,
            worst_sample=self._worst if self._error.square.count > 1 and self._worst.relative else None,
        )


class Pool:
    def __init__(self) -> None:
        self._rows: defaultdict[Row, _RowPool] = defaultdict(_RowPool)
        self._outputs: dict[tuple[str, str, str], _OutputPool] = {}
        self._unchecked: dict[str, None] = {}
        self._notes: dict[str, None] = {}
        self._rounds, self._real_samples = False, 0

    def add(self, sample: str, run: Run, rounds: bool) -> None:
        """`rounds` is whether rounding can be why its outputs are not close."""
        self._rounds |= rounds
        self._real_samples += run.checked_ranges
        for row, figures in run.rows.items():
            self._rows[row].add(figures)
        for output in run.outputs:
            self._outputs.setdefault((output.name, output.of, output.against), _OutputPool(output)).add(sample, output)
        self._unchecked |= dict.fromkeys(run.unchecked)
        self._notes |= dict.fromkeys(run.notes)

    def pooled(self, rows: Iterable[Row]) -> Run:
        run = Run(rows={row: self._rows[row].pooled(self._real_samples) for row in rows if row in self._rows})
        run.checked_ranges = self._real_samples > 0
        run.outputs = [output.pooled(self._drift(run)) for output in self._outputs.values()]
        run.unchecked, run.notes = list(self._unchecked), list(self._notes)
        return run

    def _drift(self, run: Run) -> Impact:
        """What outputs that are not close come from: a divergence, or else rounding that has added up."""
        if not all(row.accepted for row in run.divergences):
            return Impact.BEHAVIOR
        return Impact.PRECISION if run.divergences or self._rounds else Impact.UNKNOWN
