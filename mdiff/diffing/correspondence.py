"""Which tensors of two graphs should hold the same values, and how to turn one into the other."""

from collections.abc import Iterator, Mapping
from math import isfinite, prod

from mdiff.diffing.arithmetic.layout import Layout, arrange, compose, inverse
from mdiff.diffing.judge.finding import Finding, Relation
from mdiff.diffing.judge.verdicts import Verdicts
from mdiff.diffing.normalise.steps import Edge
from mdiff.diffing.result import Correspondence, Link, Row
from mdiff.graph import Array, Shape


def correspondence(verdicts: Verdicts, row_of: Mapping[Finding, Row]) -> Correspondence:
    a, b, partner = verdicts.matching.a, verdicts.matching.b, verdicts.matching.partner
    shapes = [{port.tensor: step.shape for port, step in zip(net.graph.inputs, net.inputs)} for net in (a, b)]
    inputs = [_link(x.results[0], partner[x].results[0], verdicts.relations[x]) for x in a.inputs if x in partner]
    outputs = [
        _link(x.results[0], partner[x].results[0], verdicts.relations[x])._replace(
            a=port.tensor, b=b.graph.outputs[partner[x].attrs["port"]].tensor
        )
        for x, port in zip(a.outputs, a.graph.outputs)
        if x in partner
    ]
    results = sorted(_results(verdicts), key=lambda found: found[0].step.order)
    rows = [
        (row_of[finding], _link(x, y, relation))
        for x, y, relation, finding in results
        if x.name and y.name and finding in row_of
    ]
    return Correspondence((a.graph.name, b.graph.name), (shapes[0], shapes[1]), inputs, outputs, rows)


def _results(verdicts: Verdicts) -> Iterator[tuple[Edge, Edge, Relation, Finding]]:
    for a, b in verdicts.matching.pairs:
        if (finding := verdicts.findings[a]).matched_by != "values":
            yield from ((x, y, verdicts.relations[a], finding) for x, y in zip(a.results, b.results))
    for ((a, i), (b, j)), relation in verdicts.gaps.bridges.items():
        if relation:
            finding = max(verdicts.findings[a], verdicts.findings[b], key=lambda found: found.matched_by == "values")
            yield a.results[i], b.results[j], relation, finding


def _link(x: Edge, y: Edge, relation: Relation) -> Link:
    order, gain = compose(inverse(x.layout), relation.layout, y.layout), relation.gain
    # A scale that was blamed is a real difference, so it is not undone.
    scale = gain.value if gain and isfinite(gain.value) and not any(debt.blamed for debt in gain.debts) else 1

    def convert(values: Array, order: Layout, before: Shape, after: Shape, factor: float) -> Array:
        fits = values.size == prod(before) == prod(after)  # not so where a size depends on the data
        moved = arrange(values, order, after) if fits and -1 not in after else values
        return moved if factor == 1 else moved * factor

    return Link(
        x.name,
        y.name,
        lambda values: convert(values, order, x.shape, y.shape, scale),
        lambda values: convert(values, inverse(order), y.shape, x.shape, 1 / scale),
    )
