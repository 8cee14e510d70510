"""The models as wholes: formats, sizes, interfaces and metadata."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from mdiff.graph import Graph, Model, Port
from mdiff.results.backends import shares_of
from mdiff.tui.draw import detail, header, matrix, run, words
from mdiff.tui.draw.sides import Sides, contrast
from mdiff.tui.draw.spans import GAP, Line, heading, wrap
from mdiff.tui.state.target import Target

_LONGEST_VALUE = 200


def draw(target: Target, width: int) -> list[Line]:
    comparison = target.comparison
    models = [comparison.a, *comparison.targets[:1]]
    sides = Sides(target, width, labels=max([13, *(len(key) for m in models for key in m.provenance | m.metadata)]))

    def fact(label: str, texts: Sequence[str], differing: str = "") -> list[Line]:
        a, b, *_ = (*(text[:_LONGEST_VALUE] for text in texts), "")
        return sides.row(label, *contrast(a, b, "" if target.alone else differing))

    def keyed(facts: Callable[[Model], dict[str, str]], differing: str = "") -> Iterator[Line]:
        for key in dict.fromkeys(key for model in models for key in facts(model)):
            yield from fact(key, [facts(model).get(key, "") for model in models], differing)

    def ports(label: str, of: Callable[[Graph], list[Port]]) -> Iterator[Line]:
        for pair in zip_longest(*([_port(port) for g in model.graphs.values() for port in of(g)] for model in models)):
            yield from fact(label, [text or "" for text in pair])

    changes = [
        line
        for position, change in enumerate(comparison.interface)
        for line in wrap([words.sign(target.levels[position]), (f" {change.text}", "")], width, 2)
    ]
    summary = [*header.verdict(target), GAP, *words.tally(target.count(slice(None)))]
    sections = {
        "": [
            *wrap(summary, width) * (not target.alone),
            *(p for c in header.caveats(target) for p in wrap(c, width, 2)),
            *(p for note in comparison.notes for p in wrap([(note, "muted")], width, 2)),
        ],
        "Run": [part for line in run.in_full(target) for part in wrap(line, width, 2)],
        "Models": [
            *sides.header(),
            *fact("path", [model.path for model in models]),
            *fact("format", [model.description for model in models]),
            *fact("file size", [words.amount(model.size, "bytes") for model in models]),
            *fact("nodes", [f"{size:,}" for size in target.sizes]),
            *detail.costs(sides, target.costs.sum(axis=0).tolist()),
            *keyed(lambda model: model.provenance),
        ],
        "Backends": list(keyed(lambda model: {share.backend: share.text for share in shares_of(model)})),
        "Interface": [*changes, *ports("input", lambda g: g.inputs), *ports("output", lambda g: g.outputs)],
        "Metadata": list(keyed(lambda model: model.metadata, "accent bold")),
        "Ops": [[GAP, *line] for line in matrix.op_table([target], width - 2)[1]],
    }
    headed = ([heading(title), *body] if title else body for title, body in sections.items() if body)
    lines = [line for section in headed for line in [[], *section]]
    return lines[1:]


def _port(port: Port) -> str:
    return "  ".join(filter(None, (port.name, words.value(port.value), port.allowed)))
