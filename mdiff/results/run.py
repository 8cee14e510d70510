"""What running the models found: plain data, beside the Diff."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from mdiff.results.diff import Distance, Impact, Row
from mdiff.results.hazards import Hazard, Risk

NOTICEABLE_LOSS = 0.1  # to a quantisation range; cutting off one value in a thousand costs a few hundredths


class Clipping(NamedTuple):
    """What a quantisation range cuts off a tensor."""

    tensor: str
    loss: float  # relative to how much its values vary
    share: float  # of its values
    reach: tuple[float, float]
    limits: tuple[float, float]
    side: str = ""  # "A" or "B"

    @property
    def hazard(self) -> Hazard:
        reach, limits = (f"{low:.3g} to {high:.3g}" for low, high in (self.reach, self.limits))
        text = f"in {self.side}, {self.tensor} spans {reach} and is quantised to {limits}: "
        return Hazard(
            f"{text}{100 * self.share:.3g}% of its values are clipped, an error of {self.loss:.2g}", Risk.CLIPPING
        )


class DeviceRun(NamedTuple):
    """A tensor that a device wrote, against what the model makes of the device's earlier tensors."""

    own: Distance
    diverges: bool
    nodes: int  # those that lie between


class RowRun(NamedTuple):
    """What a run found at one row."""

    total: Distance | None = None  # with each side on its own values
    own: Distance | None = None  # with both models on the values of A
    unexplained: bool = False  # the own error is more than precision explains
    events: tuple[Hazard, ...] = ()  # where infinity or NaN begins, or a range clips the user's samples
    device: DeviceRun | None = None
    clipping: Clipping | None = None  # in one sample; pooling makes it an event

    @property
    def diverges(self) -> bool:
        return self.unexplained or bool(self.device and self.device.diverges)

    @property
    def added(self) -> float | None:
        """The relative error that arises in this row, in the target or on the device."""
        return max((error.relative for error in (self.own, self.device and self.device.own) if error), default=None)


class Loss(NamedTuple):
    """The relative error of a part of an output, or of one sample."""

    relative: float
    place: str  # "channels 4 to 83 of axis 1", or a sample's name; empty for the whole


class Choices(NamedTuple):
    """How alike two sets of logits or probabilities are, on average over the distributions in them."""

    top1: float  # the share that have the same largest class
    kl: float  # the Kullback-Leibler divergence from the reference, in nats


class OutputRun(NamedTuple):
    """One output against its reference."""

    name: str
    of: str  # "a", "b" or "device"
    against: str  # "a", "b" or "expected"
    error: Distance
    close: bool
    atol: float  # the least, where it goes by the size of a channel
    rtol: float
    impact: Impact  # of not being close
    ruin: Loss | None = None  # where nothing but rounding has destroyed it
    choices: Choices | None = None
    worst_sample: Loss | None = None  # if there are several

    @property
    def hazard(self) -> Hazard | None:
        if not self.ruin:
            return None
        where = f" in {self.ruin.place}" if self.ruin.place else ""
        text = f"rounding ruins the output {self.name}: its relative error is {self.ruin.relative:.2g}{where}"
        return Hazard(text, Risk.RUINED_OUTPUT)


class Culprit(StrEnum):
    """What in a layer loses accuracy."""

    WEIGHTS = "weights"
    ACTIVATIONS = "activations"
    CLIPPING = "clipping"
    OVERFLOW = "overflow"
    FAULT = "fault"  # the row diverges


class Blame(NamedTuple):
    """What one row costs the outputs."""

    row: Row
    share: float  # of their squared error, what would go if this row alone were precise
    culprit: Culprit


class Advice(NamedTuple):
    """What it would give to keep some rows in A's precision."""

    rows: tuple[Row, ...]
    names: tuple[str, ...]  # as the target's quantiser knows them
    before: float  # the relative error of the outputs
    after: float
    extra_bytes: int


@dataclass(slots=True, eq=False)
class Run:
    """The numbers that the models gave on the CPU. Errors are pooled over the samples."""

    samples: int = 1
    checked_ranges: bool = False  # the rows were measured on the user's own samples
    inputs: list[str] = field(default_factory=list)  # what was fed, in words
    outputs: list[OutputRun] = field(default_factory=list)
    rows: dict[Row, RowRun] = field(default_factory=dict)  # in the rows' order; those that only move data have none
    blame: list[Blame] = field(default_factory=list)  # costliest first
    lossy: int = 0  # the rows that were weighed for that
    advice: list[Advice] = field(default_factory=list)  # each keeps the rows of the one before, and more
    unchecked: list[str] = field(default_factory=list)  # what could not be run
    notes: list[str] = field(default_factory=list)

    @property
    def divergences(self) -> list[Row]:
        return [row for row, found in self.rows.items() if found.diverges]

    @property
    def first_divergence(self) -> Row | None:
        return next(iter(self.divergences), None)

    @property
    def ruined(self) -> list[OutputRun]:
        return [output for output in self.outputs if output.ruin]
