"""The pipeline: pair the graphs of two models, compare each pair, and gather the results."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from mdiff.diffing.graphs import AlignedGraphs, about, trace_alone
from mdiff.diffing.judge.interface import metadata_changes
from mdiff.diffing.judge.scalars import one_sided
from mdiff.diffing.lineage import STALE, Evidence, against_report, between_reports, browse_report, evidence
from mdiff.diffing.sides import WHERE
from mdiff.graph import Lineage, Model, Shape
from mdiff.process import Progress
from mdiff.results.backends import sealed_apart
from mdiff.results.diff import Comparison, Correspondence, Frame, Impact, Row, Status


def compare(
    a: Model,
    b: Model,
    *,
    weights: bool = True,
    lineage: Lineage | None = None,
    progress: Progress | None = None,
    shapes: Mapping[str, Shape] | None = None,
) -> Comparison:
    """`shapes` fixes the dynamic inputs of A, by name. `progress` is called often, and may raise to cancel."""
    if a.lineage or b.lineage:
        return _with_report(a, b)
    return _Aligned(a, b, lineage, progress, shapes or {}).judge(weights)


def compare_in_stages(
    a: Model,
    b: Model,
    *,
    weights: bool = True,
    lineage: Lineage | None = None,
    progress: Progress | None = None,
    shapes: Mapping[str, Shape] | None = None,
) -> Iterator[Comparison]:
    """First without reading weights, which is quick, and then in full."""
    if a.lineage or b.lineage:
        yield _with_report(a, b)
        return
    aligned = _Aligned(a, b, lineage, progress, shapes or {})
    if weights:
        yield replace(aligned.judge(False), weights_pending=True)
    yield aligned.judge(weights)


def browse(model: Model) -> Comparison:
    """One model, a row for each node."""
    if model.lineage:
        return browse_report(model)
    rows = [row for name in model.graphs for row in _listed(model, name, Status.SAME, Impact.NONE)]
    return Comparison(model, None, rows, unchecked=list(model.unread))


class _Aligned:
    def __init__(
        self, a: Model, b: Model, lineage: Lineage | None, progress: Progress | None, shapes: Mapping[str, Shape]
    ) -> None:
        self._a, self._b = a, b
        self._evidence = evidence(lineage, a, b) if lineage else Evidence({}, {}, [])
        shared = [(name, name) for name in a.graphs if name in b.graphs]
        self._names = shared or list(zip(a.graphs, b.graphs))[:1]
        self._pairs = [
            AlignedGraphs(a.graphs[x], b.graphs[y], shapes, self._evidence.pairs, progress or (lambda *_: None))
            for x, y in self._names
        ]
        if any(pair.lineage_is_stale for pair in self._pairs):
            self._evidence = Evidence({}, {}, [STALE])

    def judge(self, weights: bool) -> Comparison:
        a, b = self._a, self._b
        unchecked = [*a.unread, *b.unread, *sealed_apart(a, b)]
        result = Comparison(a, b, [], unchecked=unchecked, notes=list(self._evidence.notes))
        links: list[Callable[[], Correspondence]] = []
        for (name, _), pair in zip(self._names, self._pairs):
            judged = pair.judge(weights)
            self._annotate(judged.rows, name)
            result.rows += judged.rows
            result.interface += (about(name, c) for c in judged.interface) if self._several else judged.interface
            result.unchecked += judged.unchecked
            result.notes += judged.notes
            links.append(judged.correspondence)
        self._add_unpaired(result)
        result.interface += metadata_changes(a, b)
        result.unchecked, result.notes = list(dict.fromkeys(result.unchecked)), list(dict.fromkeys(result.notes))
        result.correspondence = lambda: [link()._replace(graphs=names) for link, names in zip(links, self._names)]
        return result

    @property
    def _several(self) -> bool:
        return len(self._a.graphs) > 1 or len(self._b.graphs) > 1

    def _annotate(self, rows: list[Row], graph: str) -> None:
        chains = self._evidence.chains
        for row in rows if chains or self._several else ():
            row.graph = graph if self._several else ""
            row.chain = [text for node in row.a for name in node.outputs for text in chains.get(name, ())]

    def _add_unpaired(self, result: Comparison) -> None:
        for side, (model, status) in enumerate(((self._a, Status.REMOVED), (self._b, Status.ADDED))):
            paired = {names[side] for names in self._names}
            for name in (name for name in model.graphs if name not in paired):
                result.rows += _listed(model, name, status, Impact.BEHAVIOR)
                text = f"the function {name} is only {WHERE[side]}"
                result.interface.append(one_sided(f"function.{name}", name, side, Impact.BEHAVIOR, text))


def _listed(model: Model, name: str, status: Status, impact: Impact) -> Iterator[Row]:
    net = trace_alone(model.graphs[name])
    frame, graph = Frame(net.value, net.constants), name if len(model.graphs) > 1 else ""
    for node in net.nodes:
        a, b = ([], [node]) if status == Status.ADDED else ([node], [])
        kinds, within = [op.kind for op in node.meaning], net.within.get(node, ())
        yield Row(status, impact, a, b, node.scope, kinds=kinds, graph=graph, within=within, frames=(frame, frame))


def _with_report(a: Model, b: Model) -> Comparison:
    if a.lineage and b.lineage:
        return between_reports(a, b)
    if b.lineage:
        return against_report(a, b)
    result = against_report(b, a)
    turned = {Status.ADDED: Status.REMOVED, Status.REMOVED: Status.ADDED}
    for row in result.rows:
        row.a, row.b, row.frames, row.status = row.b, row.a, row.frames[::-1], turned.get(row.status, row.status)
        row.changes = [change._replace(a=change.b, b=change.a) for change in row.changes]
    return replace(result, a=a, b=b)
