"""One graph against a file of several functions, or against both branches of a merged model."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from mdiff.diffing.packaging.pair import Findings, Pair, misfits
from mdiff.diffing.sides import WHERE, on_side
from mdiff.errors import MdiffError
from mdiff.graph import Graph, Model, Node, Port
from mdiff.graph.cutting import cut, reads, with_branch, writes
from mdiff.results.diff import Comparison, Impact
from mdiff.results.exit_status import items_of
from mdiff.text import some_of

Choose = Callable[[Pair, int, Mapping[str, Graph]], str]

_BRANCHES = ("then_branch", "else_branch")


def pick(model: Model, name: str) -> Model:
    """The model that FILE::NAME stands for."""
    graphs = model.graphs
    if len(graphs) == 1 and (merged := _merged(model.main)):
        graphs = graphs | _branches(model.main, merged[0], None)
    if name not in graphs:
        has = f"there {'are' if len(graphs) > 1 else 'is only'} {some_of(graphs, 20)}" if graphs else "it has no graph"
        raise MdiffError(f"{model.path}: no function or signature is called '{name}'; {has}")
    runnable = model.runnable if {name: graphs[name]} == model.graphs else None
    return replace(model, graphs={name: graphs[name]}, function=name, runnable=runnable)


def best_fit(pair: Pair, side: int, options: Mapping[str, Graph], judge: Callable[[Pair], Comparison]) -> str:
    """Which to put on that side: by their ports, and then by comparing, since adapters differ in weights alone."""
    other = pair.graphs[1 - side]
    counts = {name: sum(misfits(graph, other)) for name, graph in options.items()}
    tied = [name for name in options if counts[name] == min(counts.values())]

    if len(tied) == 1:
        return tied[0]
    faults = {}
    for name in tied:
        result = judge(replace(pair, graphs=list(on_side(side, options[name], other))))
        if result.impact < Impact.UNKNOWN:
            return name
        faults[name] = sum(item.impact >= Impact.UNKNOWN for item in items_of(result))
    return min(faults, key=faults.__getitem__)


def functions(a: Model, b: Model, found: Findings, choose: Choose) -> tuple[dict[str, Graph], dict[str, Graph]]:
    """The graphs of each model that are to be compared."""
    if (len(a.graphs) > 1) == (len(b.graphs) > 1):
        return dict(a.graphs), dict(b.graphs)
    side = int(len(b.graphs) > 1)
    pair, several, single = Pair((a, b), [a.main, b.main], found), (a, b)[side], (b, a)[side]
    (name,) = single.graphs
    if not (name in several.graphs and (single.function or name != "main")):
        name = choose(pair, side, several.graphs)
    found.notes.append(f"of the {len(several.graphs)} functions {WHERE[side]}, {name} was compared")
    for other in several.graphs:
        if other != name and not single.function:
            _set_aside(pair, side, f"function.{other}", other, f"the function {other}", name)
    return on_side(side, {name: several.graphs[name]}, dict(single.graphs))


def branch(pair: Pair, choose: Choose) -> None:
    """A merged model holds two in one If, and its caller says which to run."""
    for side, graph in enumerate(pair.graphs):
        other = pair.graphs[1 - side]
        if (merged := _merged(graph)) and not any(
            _is_flag(port) or port.name == merged[1].name for port in other.inputs
        ):
            options = _branches(graph, merged[0], other)
            name, flag = choose(pair, side, options), merged[1].name
            pair.graphs[side] = options[name]
            taken, skipped = ("true", "false") if name == _BRANCHES[0] else ("false", "true")
            text = f"two models are merged {WHERE[side]}; the one for {flag} = {taken} was compared"
            kept = {port.name for port in options[name].inputs}
            if idle := [port.name for port in graph.inputs if port.name not in {*kept, flag}]:
                text += f", which does not read {some_of(idle)}"
            pair.say(f"input.{flag}", on_side(side, taken), Impact.NONE, text)
            _set_aside(pair, side, f"branch.{flag}", skipped, f"the branch for {flag} = {skipped}", name)
            return


def _set_aside(pair: Pair, side: int, field: str, value: str, what: str, compared: str) -> None:
    """What a later version of a file has lost is a difference. Otherwise there is nothing to hold it against."""
    if side == 0 and pair.models[0].format == pair.models[1].format:
        pair.say(field, (value, None), Impact.BEHAVIOR, f"{what} is only in A")
    else:
        choice = f"{pair.models[side].path}::{compared}"
        pair.found.unchecked.append(f"{what} is only {WHERE[side]}; to leave it out, name {choice}")


def _is_flag(port: Port) -> bool:
    return port.value.dtype == "bool" and set(port.value.shape or ()) <= {1}


def _merged(graph: Graph) -> tuple[Node, Port] | None:
    """The If that gives all of a graph's outputs, and the input that it obeys."""
    flags = {port.tensor: port for port in graph.inputs if _is_flag(port)}
    wanted = {port.tensor for port in graph.outputs}
    for node in reversed(graph.nodes if flags else ()):
        kinds = [op.kind for op in node.meaning]
        if kinds in (["Cast"], ["Identity"]) and node.outputs[0] in wanted:
            wanted = wanted - {node.outputs[0]} | {node.meaning[0].inputs[0]}
        elif kinds == ["If"] and node.bodies.keys() == {*_BRANCHES} and wanted <= {*node.outputs}:
            return (node, flags[node.inputs[0]]) if node.inputs[0] in flags else None
    return None


def _branches(graph: Graph, switch: Node, other: Graph | None) -> dict[str, Graph]:
    """Each as a graph, less the ports that are there only for the other branch's sake, unless `other` has them."""
    shared = {port.name for port in (*other.inputs, *other.outputs)} if other else set()
    options = {}
    for name in _BRANCHES:
        whole = with_branch(graph, switch, switch.bodies[name])
        varying = {port.tensor for port in whole.inputs}
        for node in whole.nodes:
            varying.update(() if varying.isdisjoint(reads(node)) else writes(node))
        outputs = [port for port in whole.outputs if port.tensor in varying or port.name in shared]
        options[name], _ = cut(whole, (), outputs, kept=shared)
    return options
