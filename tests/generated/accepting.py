"""Hold `--accept` against ONNX Runtime on generated pairs.

python -m tests.generated.accepting 0 500    counts, and the seeds of each kind of fault

A differing pair is exported as reviewed. B must stay accepted under other names and in another order, and must fail
again after any further edit that changes its results.
"""

import argparse
import random
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

import mdiff
from tests.generated import hunt, oracle
from tests.generated.graphs import shuffled
from tests.generated.mutations import graphs_in, mutated
from tests.generated.oracle import Truth

GATE = "unknown,hazard"
EDITS = 3  # of each reviewed model


def renamed(model, rng):
    """The same model with every node and every tensor but its inputs and outputs numbered anew."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graphs = list(graphs_in(result.graph))
    values = [each for g in graphs for each in (*g.input, *g.output, *g.initializer, *g.value_info)]
    nodes = [node for graph in graphs for node in graph.node]
    names = {each.name for each in (*values, *nodes)} | {name for node in nodes for name in node.output}
    names -= {"", *(port.name for port in (*model.graph.input, *model.graph.output))}
    new = {name: f"v{number}" for number, name in enumerate(rng.sample(sorted(names), len(names)))}
    for each in (*values, *nodes):
        each.name = new.get(each.name, each.name)
    for tensors in (tensors for node in nodes for tensors in (node.input, node.output)):
        tensors[:] = [new.get(name, name) for name in tensors]
    return result


def edited(reviewed, rng):
    """Valid edits that change its results, each with words for it."""
    found = []
    for _ in range(20 * EDITS):
        model, edit = mutated(reviewed.model, rng)
        later = reviewed._replace(model=model)
        if model != reviewed.model and oracle.runs_like(reviewed, later):
            found += [(model, edit)] * (oracle.sort(reviewed, reviewed, later, False)[0] == Truth.DIFFERS)
        if len(found) == EDITS:
            break
    return found


def examine(seed, folder):
    """The outcome of each check, or none if the pair has nothing to review."""
    case, rng, export = hunt.pair(seed), random.Random(seed), folder / "reviewed.json"
    if case.truth != Truth.DIFFERS or (result := mdiff.diff(case.a, case.b)).passes(GATE):
        return
    export.write_text(result.to_json(), encoding="utf-8")

    def passes(b):
        return mdiff.diff(case.a, b, accept=export).passes(GATE)

    yield "renamed, accepted" if passes(shuffled(renamed(case.b, rng), rng)) else "wrongly refused"
    for model, _ in edited(case.recipe.build()[1]._replace(model=case.b, joints=()), rng):
        if not passes(model):
            yield "edited, refused"
        else:  # an edit may take the reviewed difference away, and then the export has no part in the verdict
            yield "edited, passes without the export" if mdiff.diff(case.a, model).passes(GATE) else "wrongly accepted"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many seeds")
    arguments = parser.parse_args()
    counts, seeds = Counter(), defaultdict(list)
    with TemporaryDirectory() as folder:
        for seed in range(arguments.first, arguments.first + arguments.count):
            for outcome in examine(seed, Path(folder)):
                counts[outcome] += 1
                seeds[outcome].append(seed)
    for outcome, count in sorted(counts.items()):
        print(f"{outcome}: {count}", *(["in seeds", *seeds[outcome]] if outcome.startswith("wrongly") else []))


if __name__ == "__main__":
    main()
