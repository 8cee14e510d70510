"""A short block for each target, stable enough to be checked in."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mdiff.graph import Graph, Model, Node
from mdiff.graph.digests import digest, tensor_digest
from mdiff.graph.footprint import graphs_of
from mdiff.reports.wording import about, signature, verdict
from mdiff.results.diff import Comparison, Diff
from mdiff.text import visible

_UNSTAMPED = "unstamped"


class Census(NamedTuple):
    """What a model is made of, whatever its names and its order."""

    signatures: Counter[str]
    totals: str
    stamps: list[str]


def summarise(diff: Diff, *, weights: bool = True) -> str:
    base = _census(diff.models[0], weights)
    alone = _deltas(Counter(), base.signatures) if len(diff.models) == 1 else []
    blocks = [(f"base {diff.models[0].name}", [*alone, base.totals, *base.stamps])]
    blocks += [
        (", ".join(target.name for target in comparison.targets), list(_on_target(comparison, base, weights)))
        for comparison in diff.comparisons
        if len(diff.models) > 1
    ]
    texts = (visible(heading) + "".join(f"\n    {visible(line)}" for line in lines) for heading, lines in blocks)
    return "\n\n".join(["mdiff summary", *texts]) + "\n"


def _on_target(comparison: Comparison, base: Census, weights: bool) -> Iterator[str]:
    target = _census(comparison.targets[0], weights)
    if target == base and not comparison.differs and not comparison.unchecked:
        yield "unchanged"
    else:
        yield verdict(comparison)
        yield from (f"not compared: {sentence}" for sentence in comparison.unchecked)
        yield from (f"note: {sentence}" for sentence in comparison.notes)
        yield from _deltas(base.signatures, target.signatures)
        yield target.totals
        yield from target.stamps
    yield from (f"accepted, but no longer found: {entry}" for entry in comparison.stale)


def _deltas(before: Counter[str], after: Counter[str]) -> list[str]:
    changes = {text: after[text] - before[text] for text in before | after if after[text] != before[text]}
    return [f"{changes[text]:+} {text}" for text in sorted(changes, key=lambda text: (-abs(changes[text]), text))]


def _census(model: Model, weights: bool) -> Census:
    graphs = list(graphs_of(model))
    signatures = {node: signature(node) for graph in graphs for node in graph.nodes}
    totals = f"{about(model)}, weights {_weights_digest(graphs) if weights else 'not read'}"
    return Census(Counter(signatures.values()), totals, _stamps(graphs, signatures))


def _weights_digest(graphs: list[Graph]) -> str:
    tensors = [tensor for graph in graphs for tensor in graph.constants.values()]
    if not graphs or any(tensor.absent for tensor in tensors):
        return "absent"
    return digest(sorted(set(map(tensor_digest, tensors))), 12)


def _stamps(graphs: list[Graph], signatures: dict[Node, str]) -> list[str]:
    """Each node counts with its settings and with what feeds it, so swapped operands change the digest."""
    origins = {name: repr(tensor) for graph in graphs for name, tensor in graph.constants.items()}
    origins |= {name: f"{node.op}.{index}" for node in signatures for index, name in enumerate(node.outputs)}
    origins[""] = "omitted"
    buckets = defaultdict(list)
    for node, text in signatures.items():
        operands = ",".join([origins.get(name, "input") for name in node.inputs])
        buckets[", ".join(node.stamps) or _UNSTAMPED].append(f"{text}({operands})")
    order = sorted(buckets, key=lambda stamp: (stamp == _UNSTAMPED, stamp))
    return [f"{stamp} x{len(buckets[stamp])} {digest(sorted(buckets[stamp]), 8)}" for stamp in order]
