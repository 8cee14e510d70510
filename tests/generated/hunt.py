"""Hold mdiff's verdicts against ONNX Runtime on generated pairs.

python -m tests.generated.hunt 0 2000 [--save DIR]    counts, and the seeds of each kind of fault
python -m tests.generated.hunt 17                     one seed's recipe, graphs, truth and report
"""

import argparse
import random
import time
import traceback
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

import mdiff
from tests.generated import oracle
from tests.generated.graphs import shuffled
from tests.generated.mutations import mutated
from tests.generated.oracle import Truth
from tests.generated.recipes import Recipe, recipe

# What can go wrong. The first five are never acceptable; the others are rates to keep low.
FAULTS = {
    "miss": "differs, yet passes unknown,hazard",
    "crash": "mdiff raised",
    "order": "the verdict depends on the order of the nodes",
    "side": "the verdict depends on which model is A",
    "false alarm": "only rewritten, yet behavior",
    "needs data": "differs by a quantisation range that does not fit the data, and passes unless it is run on that",
    "only a hazard": "differs, yet passes unknown",
    "extreme miss": "edited and differs at extremes, yet passes unknown,hazard",
    "idle alarm": "edited to no effect that the oracle saw, yet behavior",
    "unknown": "does not differ, yet unknown or not compared",
    "vague": "differs, yet only unknown",
}


class Pair(NamedTuple):
    recipe: Recipe
    a: onnx.ModelProto
    b: onnx.ModelProto
    edited: bool  # an edit to a setting that B's form does not use is none
    truth: Truth
    witness: dict | None  # inputs that show the difference


def pair(seed):
    plan = recipe(seed)
    a, twin, b = plan.build()
    exact = None
    if seed % 4 == 3:  # the recipe's edit gives way to a blind one, which may only take a rounding away
        exact = plan.exact()
        b, edit = _mutant(a, twin, random.Random(seed))
        plan = plan._replace(b=plan.twin, edit=edit)
    truth, sample = oracle.sort(a, twin, b, plan.lossy, exact)
    witness = None if sample is None else oracle.feeds(a)[sample]
    return Pair(plan, a.model, b.model, b.model != twin.model, truth, witness)


def _mutant(a, twin, rng):
    """The first that is valid, and runs to outputs like A's."""
    for _ in range(100):
        model, edit = mutated(twin.model, rng)
        if model != twin.model and oracle.runs_like(a, twin._replace(model=model)):
            return twin._replace(model=model), edit
    return twin, ""


def verdict(a, b):
    """The strictest gate that the pair fails."""
    result = mdiff.diff(a, b)
    if result.impact == mdiff.Impact.BEHAVIOR:
        return "behavior"
    return "unknown" if not result.passes("unknown") else "quiet" if result.passes("unknown,hazard") else "hazard"


def examine(case, seed):
    """mdiff's verdict on a pair, and its faults as keys of FAULTS."""
    rng = random.Random(seed)
    a, b = shuffled(case.a, rng), shuffled(case.b, rng)
    try:
        said, faults = verdict(case.a, case.b), []
        if (turned := verdict(b, a)) != said:  # one comparison checks both; a third tells which it was
            faults.append("side" if verdict(case.b, case.a) != said else "order")
    except Exception:
        return "crash", ["crash"]
    return said, faults + sorted({fault for each in (said, turned) if (fault := _fault(case, each))})


def _fault(case, said):
    if case.truth == Truth.UNCLEAR:
        return None
    if case.truth == Truth.DIFFERS and said == "quiet" and _needs_data(case):
        return "needs data"
    if case.truth == Truth.DIFFERS:
        return {"quiet": "miss", "hazard": "only a hazard", "unknown": "vague"}.get(said)
    if case.truth == Truth.EXTREMES and case.edited:
        return "extreme miss" if said == "quiet" else None
    return {"behavior": "idle alarm" if case.edited else "false alarm", "unknown": "unknown"}.get(said)


def _needs_data(case):
    """The same files are a faithful conversion for other data. The result must say so, and a run must tell."""
    says_so = "--run with --inputs" in str(mdiff.diff(case.a, case.b))
    return says_so and not mdiff.diff(case.a, case.b, inputs=case.witness).passes("unknown,hazard")


def save(case, folder):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(case.a, folder / "a.onnx")
    onnx.save(case.b, folder / "b.onnx")
    (folder / "recipe.txt").write_text(f"{case.recipe}\ntruth: {case.truth}\n", encoding="utf-8")
    if case.witness:
        np.savez(folder / "x.npz", **case.witness)


def hunt(seeds, folder):
    counts, found, blamed = Counter(), defaultdict(list), defaultdict(Counter)
    for seed in seeds:
        case = pair(seed)
        said, faults = examine(case, seed)
        counts[case.truth, said] += 1
        for fault in faults:
            found[fault].append((len(case.recipe.a), seed))
            blamed[fault].update(_suspects(case))
        if faults and folder:
            save(case, folder / str(seed))
    columns = ("quiet", "hazard", "unknown", "behavior", "crash")
    print(f"{len(seeds):,} pairs in {time.process_time():.0f} s of CPU time\n")
    print(" " * 22 + "".join(f"{said:>10}" for said in columns))
    for truth in Truth:
        print(f"{truth:22}" + "".join(f"{counts[truth, said]:10}" for said in columns))
    for fault, meaning in FAULTS.items():
        print(f"\n{fault} ({meaning}): {len(found[fault])}")
        if found[fault]:
            print("  seeds, smallest pairs first:", *(seed for _, seed in sorted(found[fault])[:40]))
            print("  mostly:", ", ".join(f"{name} {count}" for name, count in blamed[fault].most_common(12)))


def _suspects(case):
    """The edit, or without one the rewrites."""
    plan = case.recipe
    if not case.edited:
        return {f"{b.block}[{' / '.join(sorted((a.form, b.form)))}]" for a, b in zip(plan.a, plan.twin) if a != b}
    if plan.b == plan.twin:
        return {plan.edit}
    step = next((old for old, new in zip(plan.twin, plan.b) if old != new), plan.twin[-1])
    setting = next((name for each in plan.b for name in each.settings), plan.edit)
    return {f"{step.block}.{setting}"}


def show(seed, folder):
    case = pair(seed)
    for side, model in (("A", case.a), ("B", case.b)):
        print(f"{side}: {onnx.printer.to_text(_without_weights(model))}\n")
    print(f"{case.recipe}\ntruth: {case.truth}")
    for name, values in (case.witness or {}).items():
        print(f"shown by {name} in {values.min():.4g}..{values.max():.4g}")
    if folder:
        save(case, folder / str(seed))
    print("faults:", ", ".join(examine(case, seed)[1]) or "none", end="\n\n")
    try:
        print(mdiff.diff(case.a, case.b))
    except Exception:
        traceback.print_exc()


def _without_weights(model):
    graph = onnx.GraphProto()
    graph.CopyFrom(model.graph)
    for constant in graph.initializer:
        if np.prod(constant.dims) > 8:
            constant.ClearField("raw_data")
    return graph


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", help="how many seeds; without it, the first is shown in full")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write each faulty or shown pair to DIR/SEED")
    arguments = parser.parse_args()
    if arguments.count is None:
        show(arguments.first, arguments.save)
    else:
        hunt(range(arguments.first, arguments.first + arguments.count), arguments.save)


if __name__ == "__main__":
    main()
