"""The Diff: plain data that reports and the browser present."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, StrEnum, auto
from math import inf, log10
from typing import TYPE_CHECKING, Any, NamedTuple

from mdiff.graph import Array, Model, Node, Shape, Tensor, Value
from mdiff.results.hazards import Hazard

if TYPE_CHECKING:
    from mdiff.results.run import RowRun, Run


class Status(StrEnum):
    """What happened to the structure."""

    SAME = "same"
    CHANGED = "changed"
    REWRITTEN = "rewritten"
    ADDED = "added"
    REMOVED = "removed"


class Impact(IntEnum):
    """Whether it matters, rising."""

    NONE = 0
    LAYOUT = 1
    PRECISION = 2
    UNKNOWN = 3
    BEHAVIOR = 4

    @property
    def label(self) -> str:
        return self.name.lower()


class WeightError(NamedTuple):
    """How far two weights are apart, over all of their values."""

    largest: float
    relative: float  # the norm of the difference over the norm of A
    cosine: float
    worst_channel: int


class Symptom(Enum):
    """What the change of a weight looks like."""

    CLAMPED = auto()
    FLIPPED = auto()
    OTHER_VALUES = auto()  # throughout, and with no pattern
    PERMUTED = auto()
    SCALED = auto()  # by channel
    SHIFTED = auto()
    SWAPPED = auto()
    TRANSPOSED = auto()
    ZEROED = auto()

    @property
    def is_specific(self) -> bool:
        return self is not Symptom.OTHER_VALUES


@dataclass(frozen=True, slots=True, eq=False)
class Explanation:
    """What lies behind the alarms or hazards of the rows that share it."""

    text: str
    fields: frozenset[str]  # of the changes that it accounts for; any other in its rows is still to be told
    details: Sequence[str] = ()
    story: str = ""  # its name, if it is one of the usual mistakes
    remedy: str = ""


class Change(NamedTuple):
    field: str  # "epsilon", "weight", "weight.dtype", "input.x.shape"
    a: Any  # plain JSON data; None where the side has nothing
    b: Any
    impact: Impact
    text: str  # "epsilon is 1e-12 in A and 0.01 in B"
    error: WeightError | None = None
    hazard: Hazard | None = None  # where the change is a risk beyond its impact
    witness: str = ""  # a sentence on inputs that show it
    accepted: bool = False  # for a change to the interface; a row is accepted as a whole
    symptom: Symptom | None = None
    wiring: str = ""  # as a row's, for an alarm at an output


class WeightPair(NamedTuple):
    """A constant operand of a row on both sides, in one orientation and with scales folded in."""

    name: str
    a: Tensor | None
    b: Tensor | None
    channel_axis: int = 0


RANGES_NOT_CHECKED = "whether the quantisation ranges fit your data was not checked; --run with --inputs shows that"


class Link(NamedTuple):
    """Two tensors that hold the same values if the models agree up to there."""

    a: str
    b: str
    to_b: Callable[[Array], Array]  # A's values in B's arrangement, shape and scale
    to_a: Callable[[Array], Array]
    error_bound: float = 0  # how far that scale may be off, relative to itself


class Distance(NamedTuple):
    """How far a tensor is from its reference. Infinite where the sizes differ, or only one of them is finite."""

    largest: float
    relative: float  # the norm of the difference over the norm of the reference
    cosine: float

    @property
    def snr(self) -> float:
        """The ratio of signal to noise, in decibels."""
        return -20 * log10(self.relative) if self.relative else inf


class Frame(NamedTuple):
    """One side's tensors by name, for showing what a row's nodes read and write."""

    value: Callable[[str], Value]  # stated or inferred
    constants: Mapping[str, Tensor]  # stored ones, those of bodies included


NO_FRAME = Frame(lambda _: Value(), {})


@dataclass(slots=True, eq=False)
class Row:
    """The nodes of A and the nodes of B that compute the same step. The last node of a side gives its result."""

    status: Status
    impact: Impact
    a: list[Node]
    b: list[Node]
    layer: str = ""  # "layers.2/mlp/fc1"; empty where names give no scope
    matched_by: str = ""  # "lineage", "stamp", "weights", "name", "structure" or "values"; empty for one side
    kinds: Sequence[str] = ()  # what the step is, in the vocabulary
    changes: Sequence[Change] = ()
    hazards: Sequence[Hazard] = ()
    weights: Sequence[WeightPair] = ()
    wiring: Callable[[], str] = str  # a digest of what it reads and what reads it, without the names of B
    chain: Sequence[str] = ()  # the lineage report's renames, replacements and fusions, as sentences
    graph: str = ""  # the function or signature, where the models have several
    within: tuple[str, ...] = ()  # the bodies around it, outermost first, each as "<node name>/<attribute>"
    frames: tuple[Frame, Frame] = (NO_FRAME, NO_FRAME)
    accepted: bool = False
    explanation: Explanation | None = None

    @property
    def alarms(self) -> list[Change]:
        """The changes that alter results, or may."""
        return [change for change in self.changes if change.impact >= Impact.UNKNOWN]

    @property
    def ruin(self) -> Hazard | None:
        """Its hazard that rounding destroys a tensor, if it has one."""
        return next((hazard for hazard in self.hazards if hazard.ruins), None) if self.hazards else None

    @property
    def part(self) -> str:
        """Of a target that was given in parts, the one that holds the row's result."""
        return self.b[-1].part if self.b else ""


class Correspondence(NamedTuple):
    """What running a pair of graphs needs to know from their diff."""

    graphs: tuple[str, str]
    shapes: tuple[dict[str, Shape], dict[str, Shape]]  # by input tensor: the shapes at which they were compared
    inputs: list[Link]
    outputs: list[Link]
    rows: list[tuple[Row, Link]]  # the results of each row's steps, producers first
    operands: dict[Link, list[Link]]  # by a result: those of its operands that come from steps which are not paired
    lone: set[Row]  # the rows with a step that nothing on the other side stands for
    assumed: Sequence[Mapping[str, Tensor]] = ({}, {})  # by input tensor: values that make both models mean the same


@dataclass(slots=True, eq=False)
class Comparison:
    """One target against the base. With `b` None it is one model to browse, and rows have only an `a`."""

    a: Model
    b: Model | None
    rows: list[Row]  # producers before consumers
    interface: list[Change] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # what could not be compared
    notes: list[str] = field(default_factory=list)  # how it was compared: "at batch = 1"
    weights_pending: bool = False  # an early result: a later one will have read the weights
    correspondence: Callable[[], list[Correspondence]] = list
    twins: list[Model] = field(default_factory=list)  # further targets that are identical to `b`
    stale: list[str] = field(default_factory=list)  # accepted differences that no longer apply
    run: Run | None = None
    filtered: bool = False  # some rows were left out, so the others say nothing of the whole
    networks: tuple[Model, Model] | None = None  # what was compared of `a` and `b`, without their packaging

    def with_run(self, run: Run) -> Comparison:
        notes = [note for note in self.notes if not (note is RANGES_NOT_CHECKED and run.checked_ranges)]
        return replace(self, run=run, unchecked=[*self.unchecked, *run.unchecked], notes=notes)

    @property
    def measured(self) -> list[tuple[Row, RowRun]]:
        """Those of its rows on which the run has figures."""
        return [(row, self.run.rows[row]) for row in self.rows if row in self.run.rows] if self.run else []

    @property
    def targets(self) -> list[Model]:
        return [self.b, *self.twins] if self.b else []

    @property
    def impact(self) -> Impact:
        impacts = [*(row.impact for row in self.rows), *(change.impact for change in self.interface)]
        return max(impacts, default=Impact.NONE)

    @property
    def differs(self) -> bool:
        return bool(self.interface) or any(row.status != Status.SAME for row in self.rows)

    def count_impacts(self) -> Counter[Impact]:
        return Counter(row.impact for row in self.rows)


@dataclass(slots=True, eq=False)
class Diff:
    """A base model and a comparison for each distinct target."""

    models: list[Model]
    comparisons: list[Comparison]
