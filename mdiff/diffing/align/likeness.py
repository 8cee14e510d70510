"""What two steps must share to be taken for each other, from loose to strict. None of it depends on layout."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from mdiff.diffing.normalise.steps import Step
from mdiff.graph import size_of
from mdiff.graph.dtypes import INTEGERS
from mdiff.ops import kinds
from mdiff.ops.table import info

Pair = tuple[Step, Step]

_LINEAR = frozenset(("Conv", "Dense", "ConvTranspose", "Embedding"))


def family(step: Step) -> Hashable:
    """Steps of one family can stand in each other's place, as a changed step."""
    kind = info(step.kind).family or step.kind
    return _placed(step, (kind, step.kind == "Affine", min(len(step.inputs), 2)) if kind == "pointwise" else kind)


def kind_key(step: Step) -> Hashable:
    if step.kind == "Curve":
        return _placed(step, step.attrs["curve"].name)
    return _placed(step, "linear" if step.kind in ("Conv", "Dense") else step.kind)


def _placed(step: Step, key: Hashable) -> Hashable:
    """Steps in a loop, tests, and arithmetic on whole numbers keep to themselves."""
    apart = step.in_loop, step.kind in kinds.TESTS, step.dtype in INTEGERS and step.is_elementwise
    return (key, *apart) if any(apart) else key


def signature(step: Step) -> Hashable:
    weight = step.constant(1) if step.kind in _LINEAR else None
    return kind_key(step), size_of(step.shape), weight.size if weight else 0


def settings(step: Step) -> Hashable:
    return tuple(sorted((key, repr(value)) for key, value in step.attrs.items() if not isinstance(value, float)))


def scalars(step: Step) -> Hashable:
    small = (t for i in range(len(step.operands)) if (t := step.constant(i)) and 0 < t.size <= 8 and not t.absent)
    return step.factor and f"{step.factor.value:.2g}", *(repr(t.array().ravel().tolist()) for t in small)


def is_commutative(step: Step) -> bool:
    return step.kind in kinds.COMMUTATIVE or step.kind == "Elementwise"


class Neighbourhoods:
    """Hashes of all that lies within some distance of a step, upstream or downstream."""

    def __init__(self) -> None:
        self._known: dict[tuple[Step, int], int] = {}

    def __call__(self, step: Step, reach: int) -> int:
        """A negative reach looks upstream."""
        if (found := self._known.get((step, reach))) is None:
            around = []
            if reach > 0:
                around = [(self(user, reach - 1), _place(user, step)) for user in step.users]
            elif reach < 0:
                around = [(self(edge.step, reach + 1), _place(step, edge.step)) for edge in step.inputs]
            found = self._known[step, reach] = hash((signature(step), *sorted(around)))
        return found

    def both_ways(self, step: Step, reach: int) -> tuple[int, int]:
        return self(step, reach), self(step, -reach)


def _place(user: Step, source: Step) -> int:
    if is_commutative(user) or len(user.inputs) > 64:
        return 0
    return next(i for i, edge in enumerate(user.inputs) if edge.step is source)


def alike(
    a: Iterable[Step], b: Iterable[Step], key: Callable[[Step], Hashable]
) -> Iterator[tuple[list[Step], list[Step]]]:
    """The steps of both sides that share each key. A key of None is shared with nothing."""
    groups: defaultdict[Hashable, tuple[list[Step], list[Step]]] = defaultdict(lambda: ([], []))
    for side, steps in enumerate((a, b)):
        for step in steps:
            groups[key(step)][side].append(step)
    return (group for value, group in groups.items() if value is not None and all(group))


def unique(a: Iterable[Step], b: Iterable[Step], key: Callable[[Step], Hashable]) -> list[Pair]:
    return [(ours[0], theirs[0]) for ours, theirs in alike(a, b, key) if len(ours) == len(theirs) == 1]


def in_turn(a: Iterable[Step], b: Iterable[Step], key: Callable[[Step], Hashable]) -> list[Pair]:
    """First with first, wherever both sides have as many steps of a key."""
    return [pair for ours, theirs in alike(a, b, key) if len(ours) == len(theirs) for pair in zip(ours, theirs)]
