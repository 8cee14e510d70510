"""What a model's caller sees: inputs, outputs and metadata."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from mdiff.diffing.judge import Judgement
from mdiff.diffing.judge.claims import SAME, Relation
from mdiff.diffing.judge.scalars import differing, one_sided, plain, show
from mdiff.diffing.normalise.steps import Step
from mdiff.diffing.sides import WHERE
from mdiff.graph import UNKNOWN_SHAPE, Dim, Graph, Model, Port, Shape
from mdiff.graph.dtypes import INTEGERS
from mdiff.ops.layout import Layout, guesses, transposition
from mdiff.results.diff import Change, Impact
from mdiff.results.hazards import Hazard, Risk

CONVERTER = "converter."  # starts the metadata keys that only the same tool writes


def port_changes(judgement: Judgement) -> Iterator[Change]:
    """Ports are paired by what they connect to, so a name that has moved to another port is seen as that."""
    a, b, partner = judgement.matching.a, judgement.matching.b, judgement.matching.partner
    sides = (
        ("input", a.inputs, a.graph.inputs, b.inputs, b.graph.inputs),
        ("output", a.outputs, a.graph.outputs, b.outputs, b.graph.outputs),
    )
    for role, our_steps, ours, their_steps, theirs in sides:
        ports = dict(zip((*our_steps, *their_steps), (*ours, *theirs)))
        paired = [(step, partner[step]) for step in our_steps if step in partner]
        shared = {port.name for port in ours} & {port.name for port in theirs}
        for step, port in ports.items():
            if step not in partner:
                yield _alone(role, port, step in their_steps, (a, b)[step in their_steps].graph)
        for x, y in paired:
            field = f"{role}.{ports[x].name}"
            yield from _name(field, role, ports[x], ports[y], shared)
            yield from _type(field, ports[x], ports[y])
            yield from _codes(field, (ports[x], ports[y]), (x, y))
            claim = judgement.claims.of_pair[x]
            relation = (claim.relation or SAME)._replace(sure=claim not in judgement.decisions.guessed)
            yield from _shape(field, (ports[x], ports[y]), (x, y), relation)
            if role == "output":
                yield from _declaration(field, (ports[x], ports[y]), (x, y))
        order = [y.attrs["port"] for _, y in paired]
        if a.graph.ordered and b.graph.ordered and order != sorted(order):
            there = [ports[x].name for x, y in sorted(paired, key=lambda pair: pair[1].attrs["port"])]
            yield differing(f"{role} order", [ports[x].name for x, _ in paired], there)


def metadata_changes(a: Model, b: Model) -> Iterator[Change]:
    for key in sorted(a.metadata.keys() | b.metadata.keys()):
        ours, theirs = a.metadata.get(key), b.metadata.get(key)
        if ours != theirs and (a.format == b.format or not key.startswith(CONVERTER)):
            lost = theirs is None and not key.startswith(CONVERTER)
            hazard = Hazard(f"the metadata key {key} was lost", Risk.LOST_METADATA) if lost else None
            text = f"metadata {key} is {_brief(ours)} in A and {_brief(theirs)} in B"
            impact = Impact.BEHAVIOR if key in a.obeyed and key in b.obeyed else Impact.NONE
            yield Change(f"metadata.{key}", ours, theirs, impact, text, hazard=hazard)


def _brief(value: str | None) -> str:
    return "missing" if value is None else repr(value if len(value) < 80 else value[:77] + "…")


def _alone(role: str, port: Port, side: int, graph: Graph) -> Change:
    described, text = f"{port.value.dtype} {_dims(port.value.shape or ())}", f"{role} {port.name} is only {WHERE[side]}"
    change = one_sided(f"{role}.{port.name}", described, side, Impact.BEHAVIOR, text)
    read = (name for op in graph.ops() for name in (*op.inputs, *op.captured))
    if port.tensor in (each.tensor for each in graph.outputs) or port.tensor in read:
        return change
    hazard = Hazard(f"{text}, and must be given", Risk.UNREAD_INPUT)
    return change._replace(impact=Impact.NONE, text=f"{text}, and nothing reads it", hazard=hazard)


def _name(field: str, role: str, a: Port, b: Port, shared: set[str]) -> Iterator[Change]:
    if a.name != b.name:
        swapped = a.name in shared or b.name in shared
        text = f"{role} {a.name} is called {b.name} in B" + (f", so a name now means another {role}" if swapped else "")
        yield Change(f"{field}.name", a.name, b.name, Impact.BEHAVIOR if swapped else Impact.NONE, text)


def _type(field: str, a: Port, b: Port) -> Iterator[Change]:
    x, y = a.value, b.value
    if x.dtype != y.dtype and x.dtype and y.dtype:
        numeric = "string" not in (x.dtype, y.dtype)
        text = f"{field.replace('.', ' ', 1)} is {x.dtype} in A and {y.dtype} in B"
        yield Change(f"{field}.dtype", x.dtype, y.dtype, Impact.PRECISION if numeric else Impact.BEHAVIOR, text)
    if a.channels != b.channels:
        impact = Impact.BEHAVIOR if a.channels and b.channels else Impact.NONE
        yield differing(f"{field}.colour", a.channels or None, b.channels or None, impact)
    if x.encoding and y.encoding and x.encoding != y.encoding:
        yield differing(f"{field}.quantisation", x.encoding, y.encoding, Impact.PRECISION)


def _codes(field: str, ports: tuple[Port, Port], steps: tuple[Step, Step]) -> Iterator[Change]:
    """Where both give whole numbers, these must mean the same, unless the file tells its caller the scale."""
    ours, theirs = (next((edge.stated_encoding for edge in step.inputs), None) for step in steps)
    are_whole = all(port.value.dtype in INTEGERS for port in ports)
    if ours != theirs and are_whole and not all(port.value.encoding for port in ports):
        meanings = [f"(value - {e.zero_point}) * {show(e.scale)}" if e else "the value itself" for e in (ours, theirs)]
        text = f"{field.replace('.', ' ', 1)} stands for {meanings[0]} in A and {meanings[1]} in B"
        yield Change(f"{field}.quantisation", plain(ours), plain(theirs), Impact.BEHAVIOR, text)


def _dims(shape: Sequence[Dim]) -> str:
    return show(["?" if dim is None else dim for dim in shape])


def _shape(field: str, ports: tuple[Port, Port], steps: tuple[Step, Step], relation: Relation) -> Iterator[Change]:
    traced = steps[0].shape, steps[1].shape
    stated = [
        port.value.shape if port.value.shape is not None or shape is UNKNOWN_SHAPE else shape
        for port, shape in zip(ports, traced)
    ]
    ours, theirs = stated
    if ours is None or theirs is None:
        return

    def change(impact: Impact, what: str, hazard: Hazard | None = None) -> Change:
        in_a, in_b = map(_dims, traced if ours == theirs and traced[0] != traced[1] else (ours, theirs))
        shapes = f"{in_a} in both models" if in_a == in_b else f"{in_a} in A and {in_b} in B"
        text = f"{field.replace('.', ' ', 1)} is {shapes}{what}"
        return Change(f"{field}.shape", list(ours), list(theirs), impact, text, hazard=hazard)

    if UNKNOWN_SHAPE in traced:
        both_fixed = ((x, y) for x, y in zip(ours, theirs) if isinstance(x, int) and isinstance(y, int))
        if len(ours) != len(theirs) or any(x != y for x, y in both_fixed):
            yield change(Impact.UNKNOWN, "")
        return
    if steps[0].results[0].size != steps[1].results[0].size:
        yield change(Impact.BEHAVIOR, "")
        return
    perm = _permutation(traced[0], traced[1], relation.layout)
    if relation.layout and (perm is None or traced[0] == traced[1]):
        yield change(Impact.BEHAVIOR if relation.sure else Impact.UNKNOWN, ", with its values in another order")
    elif traced[0] != traced[1]:
        yield change(Impact.LAYOUT, ": the axes are reordered" if relation.layout else "")
    axes = perm if perm and len(ours) == len(theirs) == len(perm) else ()
    facing = list(zip((ours[axis] for axis in axes), theirs, traced[1]))
    if fixed := [f"{x or 'a size'} = {size}" for x, y, size in facing if isinstance(y, int) and not isinstance(x, int)]:
        text = f"{ports[1].name} is fixed in B: equal at {', '.join(fixed)} only"
        yield change(Impact.NONE, "", Hazard(text, Risk.FIXED_SIZE) if steps[0].kind == "Input" else None)
    elif any(isinstance(x, int) and not isinstance(y, int) for x, y, _ in facing):
        yield change(Impact.NONE, "")
    if ports[0].allowed != ports[1].allowed and (ports[1].allowed or not fixed):
        is_limited = ports[1].allowed and not _covers(ports[1], ports[0])
        text = f"{ports[1].name} is limited to {ports[1].allowed} in B"
        hazard = Hazard(text, Risk.LIMITED_SIZE) if is_limited else None
        yield differing(f"{field}.sizes", ports[0].allowed or "any", ports[1].allowed or "any", Impact.NONE, hazard)


def _declaration(field: str, ports: tuple[Port, Port], steps: tuple[Step, Step]) -> Iterator[Change]:
    """Runtimes give what the graph computes, but a caller may size its buffer by what the file declares."""
    declared = [port.value.shape or () for port in ports]
    for side, (port, step) in enumerate(zip(ports, steps)) if declared[0] != declared[1] else ():
        if step.shape is not UNKNOWN_SHAPE and _contradicts(declared[side], step.shape):
            text = f"output {port.name} is declared as {_dims(declared[side])} {WHERE[side]}"
            hazard = Hazard(f"{text}, but its shape can be {_dims(step.shape)}", Risk.OUTPUT_SHAPE)
            yield one_sided(f"{field}.declared", list(declared[side]), side, Impact.NONE, text)._replace(hazard=hazard)


def _contradicts(declared: Sequence[Dim], shape: Shape) -> bool:
    """Axes of size one do not count, since Core ML's networks declare an output without some of them."""
    if len(declared) == len(shape):
        return any(isinstance(size, int) and size != actual for size, actual in zip(declared, shape))
    is_fixed = bool(declared) and all(isinstance(size, int) for size in declared)
    return is_fixed and [size for size in declared if size != 1] != [size for size in shape if size != 1]


def _covers(wide: Port, narrow: Port) -> bool:
    """Whether its ranges take every size that the other's do."""
    if wide.choices or not 0 < len(wide.ranges) == len(narrow.ranges):
        return False
    return all(
        low <= least and (high < 0 or 0 <= most <= high)
        for (low, high), (least, most) in zip(wide.ranges, narrow.ranges)
    )


def _permutation(before: Shape, after: Shape, order: Layout) -> tuple[int, ...] | None:
    """The layout as a reordering of axes. Empty where it is one only if axes of size one are ignored."""
    if len(before) == len(after) <= 6:
        for perm in permutations(range(len(before))):
            if tuple(before[axis] for axis in perm) == after and transposition(before, perm) == order:
                return perm
    return () if order in guesses(before, after) else None
