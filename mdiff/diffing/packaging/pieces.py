"""A model against a piece of itself, or against parts that do not cover it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from mdiff.diffing.packaging.pair import Pair, fits, misfits
from mdiff.diffing.packaging.places import Places, place_of
from mdiff.diffing.sides import NAME, on_side
from mdiff.graph import Graph, Node, Port, Value
from mdiff.graph.cutting import cut
from mdiff.graph.digests import nodes_digest
from mdiff.ops.kinds import COMMUTATIVE
from mdiff.results.diff import Change, Frame, Impact, Row, Status
from mdiff.text import counted, some_of

_SMALLER = 0.75  # with the same ports, a graph is suspected of being a piece only below this share of the other
_SHARED = 0.75  # the least share of a piece's layers that the whole must have
_PRODUCTS = ("Conv", "MatMul", "Gemm", "Einsum")


def cut_to_piece(pair: Pair) -> None:
    in_parts = bool(pair.models[1].parts)
    side = 0 if in_parts else _side_of_whole(*pair.graphs)
    if side is None:
        return
    whole, piece = pair.graphs[side], pair.graphs[1 - side]
    places = Places(whole, piece)
    if not in_parts and places.share < _SHARED:
        return
    starts, ends = _starts(places), _ends(places)
    outputs = _outputs_covered(whole, piece, places, ends)
    if not (starts or ends or (in_parts and outputs != whole.outputs)):
        return
    covered, left = cut(whole, starts, [*outputs, *ends], kept={port.name for port in piece.inputs})
    order = {port.name: position for position, port in enumerate(piece.inputs)}
    inputs = sorted(covered.inputs, key=lambda port: order.get(port.name, len(order)))
    pair.graphs[side] = replace(covered, inputs=inputs, ordered=False)
    if in_parts:
        pair.found.unchecked += _uncovered(whole, left, starts, ends)
    elif left:
        pair.found.rows.append(_rest(side, whole, left, starts, ends))


def _side_of_whole(a: Graph, b: Graph) -> int | None:
    """A quick look, so that an ordinary pair is lined up only once: a piece is much smaller, or has a new port."""
    sizes = [_size(graph) for graph in (a, b)]
    side = int(sizes[1] > sizes[0])
    shares = [part / whole if whole else 1 for part, whole in zip(sizes[1 - side], sizes[side])]
    lacks_an_end = min(shares) < 1 and misfits(a, b)[1 - side]
    return side if max(shares) <= _SMALLER or lacks_an_end else None


def _size(graph: Graph) -> tuple[int, int]:
    """Its products and the values in its matrices."""
    products = sum(any(product in op.kind for product in _PRODUCTS) for op in graph.ops())
    return products, sum(graph.constants[name].size for name in _matrices(graph))


def _matrices(graph: Graph) -> set[str]:
    return {name for name, tensor in graph.constants.items() if tensor.size and len(tensor.shape) > 1}


def _starts(places: Places) -> list[Port]:
    """The piece's inputs that the whole computes: with a layer that the piece lacks, or as one of its outputs."""
    given = set(map(place_of, places.outputs))
    borders = {
        edge.name: places.as_input(position, edge)
        for position, edge in enumerate(places.inputs)
        if edge and edge.step.kind != "Input" and (places.lacks_before(edge.step) or place_of(edge) in given)
    }
    return list(borders.values())


def _ends(places: Places) -> list[Port]:
    """The piece's outputs that the whole only works on: with a layer that the piece lacks, or as one of its inputs."""
    taken = set(map(place_of, places.inputs))
    return [
        places.as_output(position, edge)
        for position, (edge, place) in enumerate(zip(places.outputs, map(place_of, places.outputs)))
        if edge and place and not place.is_output and (places.lacks_after(place.step) or place in taken)
    ]


def _outputs_covered(whole: Graph, piece: Graph, places: Places, ends: Sequence[Port]) -> list[Port]:
    """An output that the piece could give, if in another way, is kept and compared."""
    given = set(map(place_of, places.outputs))
    borders = {port.name for port in ends}
    spare = [
        port
        for port, place in zip(piece.outputs, map(place_of, places.outputs))
        if port.name not in borders and not (place and place.is_output)
    ]
    return [
        port
        for position, port in enumerate(whole.outputs)
        if places.output_place(position) in given
        or not places.lacks_output(position)
        or any(other.name == port.name or fits(port, other) for other in spare)
    ]


def _uncovered(whole: Graph, left: Sequence[Node], starts: Sequence[Port], ends: Sequence[Port]) -> list[str]:
    found = [f"no part covers {counted(len(left), 'node')} of A: {_stretches(whole, left)}"] if left else []
    given = {port.tensor: port for port in ends}
    return found + [
        f"{given[port.tensor].name} was not fed to {port.name}: the parts are out of order, or the shapes do not fit"
        for port in starts
        if port.tensor in given
    ]


def _stretches(graph: Graph, nodes: Sequence[Node]) -> str:
    """Where the nodes lie, as far as they have weights."""
    chosen, matrices = set(nodes), _matrices(graph)
    layers = [node for node in graph.nodes if not matrices.isdisjoint(node.inputs)]
    runs = [list(run) for inside, run in groupby(layers, chosen.__contains__) if inside] or [list(nodes)]
    ends = ([node.scope or node.name or node.outputs[0] for node in (run[0], run[-1])] for run in runs)
    return some_of(first if first == last else f"{first} to {last}" for first, last in ends)


def _rest(side: int, whole: Graph, left: list[Node], starts: Sequence[Port], ends: Sequence[Port]) -> Row:
    """One row for all that the piece lacks, since one cut caused it."""
    begins = f"from {some_of(port.tensor for port in starts)}" if starts else "from its start"
    stops = f"up to {some_of(port.tensor for port in ends)}" if ends else "to its end"
    text = f"{NAME[1 - side]} is only a part of {NAME[side]}, {begins} {stops}"
    text += f". That part was compared; it lacks {_stretches(whole, left)}"
    borders = [[port.tensor for port in ports] for ports in (starts, ends)]
    change = Change("part", *on_side(1 - side, borders), Impact.BEHAVIOR, text)
    frame = Frame(lambda name: whole.values.get(name, Value()), whole.constants)
    status = Status.ADDED if side else Status.REMOVED
    row = Row(status, Impact.BEHAVIOR, *on_side(side, left, []), changes=[change], frames=(frame, frame))
    row.wiring = partial(_wiring, whole, left, starts, ends)
    return row


def _wiring(whole: Graph, left: list[Node], starts: Sequence[Port], ends: Sequence[Port]) -> str:
    """How the rest is connected, with each tensor at its border known by its position there."""
    read = {port.tensor: index for index, port in enumerate((*whole.inputs, *ends))}
    written = [Node("", str(index), [port.tensor], [], {}) for index, port in enumerate((*whole.outputs, *starts))]
    return nodes_digest([*left, *written], lambda name: whole.constants.get(name, read.get(name)), COMMUTATIVE)
