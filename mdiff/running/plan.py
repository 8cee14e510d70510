"""Two programs cut into stretches that should give the same values, from each link back to the links before it."""

from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from mdiff.graph import Array, Node
from mdiff.numerics.evaluation import Blocked, Evaluation
from mdiff.numerics.program import Cone, Program
from mdiff.numerics.rounding import Exact
from mdiff.results.diff import Correspondence, Link, Row

Values = dict[Link, Array]  # A's, by the link that takes them to B


class Check(NamedTuple):
    link: Link
    row: Row | None  # None for an output
    cones: tuple[Cone, Cone]  # back to the nearest links
    sources: list[Link]
    weights: int  # the values in B's constants
    has_bodies: bool


class Side(NamedTuple):
    """What one model needs to compute one tensor."""

    program: Program
    name: str
    cone: Cone
    feeds: Mapping[str, Array]
    stored_as: Mapping[str, str]

    @property
    def complete(self) -> bool:
        """Whether the feeds are all that it reads."""
        known = self.feeds, self.program.producers, self.program.graph.constants
        read = {self.name, *(name for step in self.cone.instructions for name in step.reads)}
        return all(any(name in names for names in known) for name in read)

    def run(self, rounding: Exact) -> tuple[Array | Blocked, Evaluation]:
        evaluation = Evaluation(self.program, self.cone, [self.name], self.feeds, rounding, stored_as=self.stored_as)
        return evaluation.take(self.name), evaluation


class Plan:
    def __init__(
        self,
        programs: Sequence[Program],
        links: Correspondence,
        row_of: Mapping[Node, Row],
        without: Collection[Link] = (),
    ) -> None:
        self.programs, self.links, self.row_of = programs, links, row_of
        self.one_sided = {self._current(row) for row in links.lone if row.a or row.b}
        live = [{name for step in program.whole.instructions for name in step.op.outputs} for program in programs]
        inner = {link: self._current(row) for row, link in links.rows if link.a in live[0] and link.b in live[1]}
        self._inner = {link: row for link, row in inner.items() if link not in without}
        known = [*links.inputs, *self._inner][::-1]
        self._by_name = [{_end(link, side): link for link in known} for side in (0, 1)]
        self._lone = [
            [port.tensor for port in program.graph.inputs if port.tensor not in linked]
            for program, linked in zip(programs, self._by_name)
        ]
        checked = {(link.a, link.b) for link in self._inner}
        ends = [link for link in links.outputs if (link.a, link.b) not in checked]
        self.checks = [self._check(link, self._inner.get(link)) for link in (*self._inner, *ends)]

    def without(self, links: Collection[Link]) -> "Plan":
        return Plan(self.programs, self.links, self.row_of, links) if links else self

    def wanted(self, side: int) -> list[str]:
        """What a walk over the checks takes from a free evaluation, as often as it does."""
        links = (link for check in self.checks for link in (check.link, *(() if side else check.sources)))
        return [*(port.tensor for port in self.programs[side].graph.outputs), *(_end(link, side) for link in links)]

    def sides(
        self, link: Link, values: Values, feeds: Sequence[Mapping[str, Array]], stored_as: Sequence[Mapping[str, str]]
    ) -> Iterator[Side]:
        """Each model's way from these values to the link. Of its `feeds`, it may use those that only it has."""
        for side, program in enumerate(self.programs):
            known = {_end(source, side): source for source in values}
            cone = self._cone(link, side, known)
            sources = [known[name] for name in cone.sources]
            given = {s.b: s.to_b(values[s]) for s in sources} if side else {s.a: values[s] for s in sources}
            own = {name: feeds[side][name] for name in self._lone[side]}
            yield Side(program, _end(link, side), cone, own | given, stored_as[side])

    def rows(self, cones: Sequence[Cone]) -> list[Row]:
        return [self.row_of[step.node] for cone in cones for step in cone.instructions]

    def is_inside(self, source: Link, link: Link) -> bool:
        """Whether a fused node computes the one on its way to the other."""
        for side, program in enumerate(self.programs):
            first, last = (program.producers.get(_end(each, side)) for each in (source, link))
            if first and last and first.node is last.node and _end(source, side) not in first.node.outputs:
                return True
        return False

    def _current(self, row: Row) -> Row:
        """Accepting a row replaces it with a marked copy, and links at other shapes come with rows of their own."""
        return self.row_of[(row.a or row.b)[0]]

    def _check(self, link: Link, row: Row | None) -> Check:
        a, b = (self._cone(link, side, known) for side, known in enumerate(self._by_name))
        sources = [known[name] for cone, known in zip((a, b), self._by_name) for name in cone.sources]
        has_bodies = any(step.op.bodies for step in (*a.instructions, *b.instructions))
        return Check(link, row, (a, b), list(dict.fromkeys(sources)), self.programs[1].weights(b), has_bodies)

    def _cone(self, link: Link, side: int, known: Container[str]) -> Cone:
        """An output or an operand may itself be a row's result, and is then not computed again."""
        name = _end(link, side)
        return (
            Cone([], [name]) if name in known and link not in self._inner else self.programs[side].cone([name], known)
        )


def _end(link: Link, side: int) -> str:
    return link.b if side else link.a
