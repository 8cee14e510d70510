"""What is put behind a network for an app's convenience: a classifier, or non-maximum suppression."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from mdiff.diffing.packaging.pair import Pair
from mdiff.diffing.sides import WHERE, on_side
from mdiff.graph import Graph, Node, Op, Port, Tensor, Value
from mdiff.graph.cutting import reads, used
from mdiff.results.diff import Impact
from mdiff.text import counted, some_of

# By the op's name in its file.
_SUPPRESSORS = frozenset(
    ("nonMaximumSuppression", "NonMaximumSuppression", "non_maximum_suppression", "TFLite_Detection_PostProcess")
)
_LABELS = ("classes", "vector")  # the setting of a program's classifier, and of a network's
_MOST_SHOWN = 3


def unwrap_classifiers(pair: Pair) -> None:
    """A classifier names the scores that the network gives, and picks the best."""
    labels: list[list[Any] | None] = [None, None]
    names: list[str | None] = [None, None]  # of the output that holds the best label
    for side, graph in enumerate(list(pair.graphs)):
        node = _last_stage(graph, {"classify"})
        if node and (found := _labels(graph, node)) is not None:
            labels[side] = found
            names[side] = next((port.name for port in graph.outputs if port.tensor in node.outputs[:-1]), None)
            pair.graphs[side] = _without(graph, node, {node.outputs[-1]: _computed(graph, node)[0]})
    ours, theirs = labels
    if ours is not None and theirs is not None:
        _compare_labels(pair, ours, theirs)
        if names[0] != names[1]:
            text = f"the output of the best label is {_name(names[0])} in A and {_name(names[1])} in B"
            pair.say("classifier.output", names, Impact.NONE, text)
    elif (alone := theirs if ours is None else ours) is not None:
        side = int(ours is None)
        text = f"a classifier {WHERE[side]} gives the scores {counted(len(alone), 'label')}"
        text += f" ({some_of(map(str, alone), _MOST_SHOWN)}) and picks the best"
        pair.say("classifier.labels", on_side(side, alone), Impact.NONE, text)


def unwrap_suppression(pair: Pair) -> None:
    """Where both models suppress boxes, both go on doing so, and the engine compares how."""
    suppresses = [
        any(node.op in _SUPPRESSORS or any(op.kind == "NonMaxSuppression" for op in node.meaning) for node in g.walk())
        for g in pair.graphs
    ]
    side = int(suppresses[1])
    graph = pair.graphs[side]
    if sum(suppresses) != 1 or not (node := _last_stage(graph, _SUPPRESSORS)):
        return
    pair.graphs[side] = _without(graph, node, dict(zip(node.outputs, _computed(graph, node))), renamed=True)
    settings = {key: value for key, value in node.attributes.items() if isinstance(value, int | float)}
    shown = ", ".join(f"{key} {value:.4g}" for key, value in settings.items())
    text = f"non-maximum suppression follows the network {WHERE[side]}" + (f" ({shown})" if shown else "")
    kept = {port.name for port in pair.graphs[side].inputs}
    if dropped := [port.name for port in graph.inputs if port.name not in kept]:
        text += f"; it takes {' and '.join(dropped)}"
    pair.say(
        "suppression", on_side(side, settings), Impact.NONE, f"{text}; the boxes and scores before it were compared"
    )


def _last_stage(graph: Graph, ops: frozenset[str] | set[str]) -> Node | None:
    """The one node of those ops, if its results leave the model with at most a change of type."""
    nodes = [node for node in graph.nodes if node.op in ops]
    if len(nodes) != 1 or not (_computed(graph, nodes[0]) and nodes[0].outputs):
        return None
    casts = _readers(graph, nodes[0].outputs)
    only_casts = all(op.kind in ("Cast", "Identity") for node in casts for op in node.meaning)
    return nodes[0] if only_casts and not any(_readers(graph, node.outputs) for node in casts) else None


def _computed(graph: Graph, stage: Node) -> list[str]:
    """The operands that the network gives it. The others are settings."""
    settings = {*graph.constants, *(port.tensor for port in graph.inputs)}
    return [name for name in stage.inputs if name and name not in settings]


def _readers(graph: Graph, tensors: Sequence[str]) -> list[Node]:
    wanted = set(tensors)
    return [node for node in graph.nodes if not wanted.isdisjoint(reads(node)) and wanted.isdisjoint(node.outputs)]


def _without(graph: Graph, stage: Node, passed: Mapping[str, str], *, renamed: bool = False) -> Graph:
    """`passed` gives, for some results of the stage, the operand that takes its place. The others are dropped.

    With `renamed`, the outputs are called as those operands are.
    """
    casts = _readers(graph, stage.outputs)
    origins = {name: name for name in stage.outputs} | {node.outputs[0]: node.inputs[0] for node in casts}
    idle = replace(stage, meaning=[Op("Identity", [operand], [name], {}) for name, operand in passed.items()])
    nodes = [idle if node is stage else node for node in graph.nodes if node not in casts]
    outputs = [port for port in graph.outputs if port.tensor not in origins]
    names = {origins[port.tensor]: port.name for port in graph.outputs if port.tensor in origins}
    outputs += [
        Port(operand if renamed else names.get(name, name), name, graph.values.get(operand, Value()))
        for name, operand in passed.items()
        if all(port.tensor != operand for port in outputs)
    ]
    settings = set(stage.inputs) - used(nodes, outputs)
    return replace(
        graph,
        nodes=nodes,
        inputs=[port for port in graph.inputs if port.tensor not in settings],
        outputs=outputs,
        values={name: value for name, value in graph.values.items() if name not in passed},
    )


def _labels(graph: Graph, node: Node) -> list[Any] | None:
    """A short list is one of the node's settings, and a long one an operand."""
    found = (*map(node.attributes.get, _LABELS), *map(graph.constants.get, node.inputs))
    labels = next(filter(None, found), None)
    if isinstance(labels, Tensor):
        return None if labels.absent else labels.array().ravel().tolist()
    return list(labels) if isinstance(labels, tuple) else None


def _compare_labels(pair: Pair, ours: list[Any], theirs: list[Any]) -> None:
    changed = [(index, x, y) for index, (x, y) in enumerate(zip_longest(ours, theirs)) if x != y]
    if changed:
        moved = sorted(map(repr, ours)) == sorted(map(repr, theirs))
        text = f"{len(changed):,} of the classifier's {len(ours):,} labels {'have moved' if moved else 'differ'}: "
        text += "; ".join(f"label {i} is {_name(x)} in A and {_name(y)} in B" for i, x, y in changed[:_MOST_SHOWN])
        pair.say("classifier.labels", (ours, theirs), Impact.BEHAVIOR, text)


def _name(label: Any) -> str:
    return "missing" if label is None else repr(label)
