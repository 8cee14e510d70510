"""What a model does where its caller does not say: which function runs, and what an omitted input holds."""

from collections.abc import Iterator

from mdiff.graph import Model
from mdiff.results.diff import Change, Impact


def default_changes(a: Model, b: Model) -> Iterator[Change]:
    if a.format != b.format:
        return
    functions = a.default_function, b.default_function
    if len(set(functions)) > 1 and set(functions) <= a.graphs.keys() & b.graphs.keys():
        text = f"the default function is {functions[0]} in A and {functions[1]} in B"
        yield Change("function.default", *functions, Impact.BEHAVIOR, text)
    for name in sorted(a.optional_inputs.keys() | b.optional_inputs.keys()):
        ours, theirs = values = a.optional_inputs.get(name), b.optional_inputs.get(name)
        if ours != theirs:
            in_a, in_b = ("is required" if value is None else f"defaults to {value:g}" for value in values)
            impact = Impact.NONE if None in values else Impact.BEHAVIOR
            yield Change(f"input.{name}.default", ours, theirs, impact, f"input {name} {in_a} in A and {in_b} in B")
