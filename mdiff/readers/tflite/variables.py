"""Resource variables as state: an input for each one's value before a call, and an output for its value after it.

A variable that is written only while the model is initialised is just a constant.
"""

from collections.abc import Callable, Iterator, Sequence

from mdiff.graph import Untranslatable
from mdiff.readers.kit import naming
from mdiff.readers.kit.call import Results
from mdiff.readers.tflite.call import Call, Translation
from mdiff.readers.tflite.subgraphs import OMITTED, Operator, Subgraph, callees
from mdiff.readers.tflite.tensors import Slot

READ, ASSIGN = "READ_VARIABLE", "ASSIGN_VARIABLE"


def with_state_ports(entries: Sequence[Subgraph], subgraph: Callable[[int], Subgraph]) -> list[Subgraph] | None:
    """The signatures' subgraphs, free of handles. None if a handle goes where it cannot be followed."""
    reached = _reached(entries, subgraph)
    if not any(operator.op in (READ, ASSIGN) for graph in (*entries, *reached) for operator in graph.operators):
        return list(entries)
    joined = [_with_initialiser(entry, subgraph) for entry in entries]
    bodies = _reached([graph for graph, _ in joined], subgraph)
    if any(operator.op in (READ, ASSIGN) for body in bodies for operator in body.operators):
        return None
    try:
        written = {
            name
            for graph, start in joined
            for at, operator, name in _accesses(graph)
            if at >= start and operator.op == ASSIGN
        }
        return [_threaded(graph, start, written) for graph, start in joined]
    except (LookupError, ValueError):
        return None


def _reached(graphs: Sequence[Subgraph], subgraph: Callable[[int], Subgraph]) -> list[Subgraph]:
    """The subgraphs that these call, at any depth."""
    found: dict[int, Subgraph] = {}
    pending = list(graphs)
    while pending:
        for index in (index for operator in pending.pop().operators for index in callees(operator).values()):
            if index not in found:
                pending.append(found.setdefault(index, subgraph(index)))
    return list(found.values())


def _with_initialiser(graph: Subgraph, subgraph: Callable[[int], Subgraph]) -> tuple[Subgraph, int]:
    """With the operators of `CALL_ONCE` in front of its own, and how many those are."""
    slots, first = list(graph.slots), []
    for call in (operator for operator in graph.operators if operator.op == "CALL_ONCE"):
        init, shift = subgraph(call.options.get("init_subgraph_index", 0)), len(slots)
        slots += init.slots
        for operator in init.operators:
            inputs, outputs, inner = (
                tuple(at if at == OMITTED else at + shift for at in listed)
                for listed in (operator.inputs, operator.outputs, operator.intermediates)
            )
            first.append(operator._replace(inputs=inputs, outputs=outputs, intermediates=inner))
    own = [operator for operator in graph.operators if operator.op != "CALL_ONCE"]
    return graph._replace(slots=slots, operators=first + own), len(first)


def _accesses(graph: Subgraph) -> Iterator[tuple[int, Operator, str]]:
    """Each operator but those that make handles, by position, with the variable that it reads or writes, if any."""
    handles: dict[int, str] = {}
    for position, operator in enumerate(graph.operators):
        if operator.op == "VAR_HANDLE":
            parts = (operator.options.get(key, "") for key in ("container", "shared_name"))
            handles[operator.outputs[0]] = "/".join(filter(None, parts)) or "variable"
        elif operator.op in (READ, ASSIGN):
            yield position, operator, handles[operator.inputs[0]]
        elif handles.keys().isdisjoint(operator.inputs):
            yield position, operator, ""
        else:
            raise ValueError("a handle is passed on")


def _threaded(graph: Subgraph, start: int, written: set[str]) -> Subgraph:
    """Operators before `start` initialise. A read takes the tensor that was last assigned."""
    slots, operators = list(graph.slots), []
    initial: dict[str, int] = {}
    before: dict[str, int] = {}
    latest: dict[str, int] = {}

    def like(index: int, name: str) -> int:
        slots.append(slots[index]._replace(name=name, constant=None))
        return len(slots) - 1

    def assign(source: int, name: str) -> int:
        operators.append(Operator(ASSIGN, (source,), (like(source, name),), {}))
        return len(slots) - 1

    for position, operator, name in _accesses(graph):
        if not name:
            operators.append(operator)
        elif operator.op == ASSIGN and position < start:
            initial[name] = operator.inputs[1]
        elif operator.op == ASSIGN:
            latest[name] = assign(operator.inputs[1], naming.updated(name))
        else:
            if name in initial and (position < start or name not in written):
                source = initial[name]
            elif (source := latest.get(name, before.get(name, OMITTED))) == OMITTED:
                source = before[name] = like(operator.outputs[0], name)
            operators.append(operator._replace(inputs=(source,)))

    starts = [
        assign(initial[name], naming.initial(name))
        for name in sorted(before)
        if name in initial and not _is_zero(slots[initial[name]])
    ]
    return graph._replace(
        slots=slots,
        operators=operators,
        inputs=(*graph.inputs, *(before[name] for name in sorted(before))),
        outputs=(*graph.outputs, *(latest[name] for name in sorted(latest)), *starts),
    )


def _is_zero(slot: Slot) -> bool:
    tensor = slot.constant
    return tensor is not None and not tensor.absent and bool((tensor.array() == slot.zeros().array()).all())


def _passed_on(c: Call) -> Results:
    if c.slot(0).dtype == "resource":
        raise Untranslatable
    return c.names[0]


TRANSLATIONS: dict[str, Translation] = {READ: _passed_on, ASSIGN: _passed_on}
