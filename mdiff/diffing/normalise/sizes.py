"""Choosing the input sizes at which two graphs are compared."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mdiff.diffing.normalise.steps import Net
from mdiff.diffing.normalise.trace import trace
from mdiff.graph import UNSTATED_SHAPE, Dim, Graph, Node, Port, Shape

# Sizes for dimensions that both models leave free, as (batch, length, side of an image), tried until the graphs fit.
PROBES = ((2, 23, 96), (1, 23, 96), (1, 128, 224), (1, 16000, 256), (1, 1, 32))

Sizes = dict[str, int]  # by the name of a dynamic dimension
Dims = dict[str, tuple[int | str, ...] | None]  # by input tensor


class Sized(NamedTuple):
    a: Net
    b: Net
    sizes: Sizes
    misfits: tuple[dict[Node, str], dict[Node, str]]  # where a model that claims to be dynamic has a size baked in


def trace_pair(a: Graph, b: Graph, shapes: dict[str, Shape]) -> Sized:
    graphs, kinds = (a, b), (_kinds(b), _kinds(a))
    dims = _name_dims(a, b, shapes)
    fixed = _fixed(a, b, dims, shapes)

    def attempt(sizes: Sizes) -> Sized:
        nets = [trace(g, _bind(side, sizes), other) for g, side, other in zip(graphs, dims, kinds)]
        return Sized(nets[0], nets[1], sizes, ({}, {}))

    tried: list[Sized] = []
    for sizes in _candidates(a, b, dims, fixed):
        if all(sizes != earlier.sizes for earlier in tried):
            tried.append(attempt(sizes))
            if not _conflicts(tried[-1]):
                break
    best = min(tried, key=_conflicts)
    for graph, net, side, other, misfits in zip(graphs, (best.a, best.b), dims, kinds, best.misfits):
        if not net.conflicts and not shapes:
            names = [name for name in _dynamic(side) if name in fixed]
            misfits.update(_misfits(graph, side, best.sizes, names, other))
        elif net.conflicts and _dynamic(side):
            misfits[net.conflicts[0]] = "one size"
    return best


def trace_alone(graph: Graph) -> Net:
    dims = _name_dims(graph, graph, {})
    return trace(graph, _bind(dims[0], next(_candidates(graph, graph, dims, {}))), _kinds(graph))


def _conflicts(pair: Sized) -> int:
    return len(pair.a.conflicts) + len(pair.b.conflicts)


def _dynamic(dims: Dims) -> list[str]:
    return list(dict.fromkeys(dim for shape in dims.values() for dim in shape or () if isinstance(dim, str)))


def _misfits(graph: Graph, dims: Dims, sizes: Sizes, names: list[str], kinds: frozenset[str]) -> dict[Node, str]:
    """Folding at the other model's size would hide that size being baked in, so other sizes are traced too."""
    for name in names:
        others = filter(None, (sizes[name] * 2, sizes[name] // 2))  # the first may just exceed a table of positions
        first: list[Node] = []
        for size in others:
            if not (conflicts := trace(graph, _bind(dims, sizes | {name: size}), kinds).conflicts):
                break
            first = first or conflicts
        else:
            return {first[0]: f"{name} = {sizes[name]}"} if first else {}
    return {}


def _kinds(graph: Graph) -> frozenset[str]:
    return frozenset(op.kind for node in graph.nodes for op in node.meaning)


def _twins(a: Graph, b: Graph) -> Iterator[tuple[Port, Port]]:
    """A first guess at which inputs are the same: by name, and the rest by position among those of their rank."""
    named = {port.name: port for port in b.inputs}
    taken = {port.name for port in a.inputs}
    rest = [port for port in b.inputs if port.name not in taken]
    for port in a.inputs:
        rank = len(port.value.shape or ())
        twin = named.get(port.name) or next((other for other in rest if len(other.value.shape or ()) == rank), None)
        if twin:
            rest = [other for other in rest if other is not twin]
            yield port, twin


def _facing(mine: Sequence[Dim], theirs: Sequence[Dim]) -> list[Dim]:
    """Their dimensions in my order, where the channels have moved to the other end."""
    if len(mine) != len(theirs):
        return []
    orders = [[*theirs], [*theirs[:1], *theirs[2:], *theirs[1:2]], [*theirs[:1], *theirs[-1:], *theirs[1:-1]]]
    fitting = (
        order
        for order in orders[: 3 if len(mine) > 2 else 1]
        if all(x == y or not (isinstance(x, int) and isinstance(y, int)) for x, y in zip(mine, order))
    )
    return max(
        fitting, key=lambda order: sum(isinstance(x, int) and x == y for x, y in zip(mine, order)), default=orders[0]
    )


def _name_dims(a: Graph, b: Graph, shapes: dict[str, Shape]) -> list[Dims]:
    """Every input's shape, with a name for each dynamic dimension that is the same in both models."""

    def named(port: Port) -> tuple[int | str, ...] | None:
        if port.value.shape is None:
            return None
        return tuple(
            dim
            if isinstance(dim, int) and dim >= 0
            else dim
            if isinstance(dim, str) and dim
            else f"{port.name}[{axis}]"
            for axis, dim in enumerate(port.value.shape)
        )

    dims = [{port.tensor: named(port) for port in graph.inputs} for graph in (a, b)]
    renamed: dict[Dim, int | str] = {}
    for mine, theirs in _twins(a, b):
        x, y = dims[0][mine.tensor] or shapes.get(mine.name), dims[1][theirs.tensor]
        dims[0][mine.tensor], dims[1][theirs.tensor] = (y if x is None else x), (x if y is None else y)
        for p, q in zip(x or (), _facing(x or (), y or ())):
            if isinstance(p, str) and isinstance(q, str):
                renamed.setdefault(q, p)
    dims[1] = {name: shape and tuple(renamed.get(dim, dim) for dim in shape) for name, shape in dims[1].items()}
    return dims


def _fixed(a: Graph, b: Graph, dims: list[Dims], shapes: dict[str, Shape]) -> Sizes:
    """The dynamic dimensions that the caller or the other model fixes."""
    facing: list[tuple[Sequence[Dim], Sequence[Dim]]] = [
        (dims[0][p.tensor] or (), shapes.get(p.name, ())) for p in a.inputs
    ]
    for mine, theirs in _twins(a, b):
        x, y = dims[0][mine.tensor] or (), dims[1][theirs.tensor] or ()
        facing += [(x, _facing(x, y)), (y, _facing(y, x))]
    pairs = [pair for names, sizes in facing for pair in zip(names, sizes)]
    return {name: size for name, size in reversed(pairs) if isinstance(name, str) and isinstance(size, int)}


def _candidates(a: Graph, b: Graph, dims: list[Dims], fixed: Sizes) -> Iterator[Sizes]:
    roles: dict[str, int] = {}
    defaults: Sizes = {}
    for graph, side in zip((a, b), dims):
        for port in graph.inputs:
            shape = side[port.tensor] or ()
            image = len(shape) == 4 and sum(isinstance(dim, str) for dim in shape[1:]) > 1
            for axis, dim in enumerate(shape):
                if isinstance(dim, str):
                    roles.setdefault(dim, 0 if axis == 0 else 2 if image else 1)
                    if port.default_shape:
                        defaults.setdefault(dim, port.default_shape[axis])
    for stated in (defaults, {}):
        for probe in PROBES:
            sizes = {name: probe[role] for name, role in roles.items()} | stated | fixed
            parts = [size for name, size in sizes.items() if roles.get(name) == 1 and not _is_total(name)]
            yield sizes | {name: sum(parts) for name in sizes if _is_total(name) and name not in fixed and parts}


def _is_total(name: str) -> bool:
    """A decoder's mask spans its past and its new tokens. Exporters call that "total_length" or "past_length + 1"."""
    return "+" in name or "total" in name.lower()


def _bind(dims: Dims, sizes: Sizes) -> dict[str, Shape]:
    return {
        name: UNSTATED_SHAPE if shape is None else tuple(sizes[dim] if isinstance(dim, str) else dim for dim in shape)
        for name, shape in dims.items()
    }
