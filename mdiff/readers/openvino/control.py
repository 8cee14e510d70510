"""Layers with bodies: If, Loop and TensorIterator."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from mdiff.graph import Graph, Op, Port, Untranslatable, Value
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.idioms import END
from mdiff.readers.openvino.call import Call
from mdiff.readers.openvino.document import Body, Layer, Link, Source

if TYPE_CHECKING:
    from mdiff.readers.openvino.graphs import Scope


_PURPOSES: tuple[list[str], ...] = ([], ["execution_condition"], ["current_iteration", "execution_condition"])


class _Slicing(NamedTuple):
    """A whole axis, taken a part at a time."""

    axis: int
    part: int
    backwards: bool


def literal_bodies(layer: Layer, scope: Scope) -> Iterator[tuple[str, Any]]:
    """The attributes that hold the bodies of an untranslated layer, and how they are tied to it."""
    for name, body in layer.bodies.items():
        inner, ends = scope.child(name, body.net), body.net.of_type("Parameter", "Result")
        inner.graph.inputs = [*map(inner.parameter, body.net.of_type("Parameter"))]
        inner.run()
        inner.graph.outputs = [*map(inner.result, body.net.of_type("Result"))]
        links = [(ends.index(link.inner), link.outer, link.settings) for link in body.inputs + body.outputs]
        yield name, inner.graph
        yield f"{name}.ports", str(links + [tuple(map(ends.index, edge)) for edge in body.back_edges.items()])


def _by_output(c: Call, body: Body) -> list[Link]:
    links = {link.outer: link for link in body.outputs}
    return [links[port] for port in range(len(c.layer.outputs))]


def _if(c: Call, scope: Scope) -> Results:
    def branch(name: str) -> Graph:
        body = c.layer.bodies[f"{name}_body"]
        inner = scope.child(name, body.net)
        inner.tensors |= {Source(link.inner, 0): c[_outer(link)] for link in body.inputs}
        inner.run()
        inner.graph.outputs = [inner.result(link.inner) for link in _by_output(c, body)]
        return inner.graph

    c.inputs()  # one that neither branch takes has no effect
    return c.ops("If", len(c.layer.outputs), c[0], then_branch=branch("then"), else_branch=branch("else"))


def _outer(link: Link) -> int:
    if link.outer is None:
        raise Untranslatable
    return link.outer


def _slicing(link: Link, size: object) -> _Slicing:
    start, end = link.settings.get("start", 0), link.settings.get("end", -1)
    stride, part = link.settings.get("stride", 1), link.settings.get("part_size", 1)
    first, last = (end, start) if stride < 0 else (start, end)
    if first != 0 or last not in (-1, size) or abs(stride) != part or part < 1:
        raise Untranslatable
    return _Slicing(link.settings["axis"], part, stride < 0)


def _sliced_input(c: Call, link: Link) -> _Slicing:
    return _slicing(link, c.shape(_outer(link))[link.settings["axis"]])


def _loop(c: Call, scope: Scope) -> Results:
    """A negative count means no limit."""
    if c.is_constant(0):
        count = c.ints(c.integer(0)) if c.integer(0) >= 0 else ""
    else:
        given = c.reshape(c.indices(0), [])
        count = c.op("Where", c.op("Less", given, c.ints(0)), c.ints(END), given)
    return _iterate(c, scope, count, c.scalar(1))


def _tensor_iterator(c: Call, scope: Scope) -> Results:
    """It runs once for each part of its sliced inputs."""
    link, *_ = (link for link in c.layer.bodies["body"].inputs if "axis" in link.settings)
    axis, part, _ = _sliced_input(c, link)
    count = c.op("Div", c.length(c[_outer(link)], axis), c.ints(part))
    return _iterate(c, scope, count, c.number(True, "bool"))


def _iterate(c: Call, scope: Scope, count: str, starts: str) -> Results:
    body = c.layer.bodies["body"]
    if [link.settings.get("purpose") for link in body.inputs + body.outputs if link.outer is None] not in _PURPOSES:
        raise Untranslatable
    inner = scope.child("body", body.net)
    graph, fresh = inner.graph, inner.builder.fresh
    graph.inputs = [Port("iteration", fresh(), Value("int64", ())), Port("condition", fresh(), Value("bool", ()))]
    carried = [link for link in body.inputs if link.inner in body.back_edges and link.outer is not None]
    for link in body.inputs:
        if link in carried and _is_condition(c, link):
            carried.remove(link)
            inner.tensors[Source(link.inner, 0)] = graph.inputs[1].tensor
        elif link in carried:
            graph.inputs.append(inner.parameter(link.inner))
        elif link.outer is None or "axis" in link.settings:
            _add_parameter(c, inner, link)
        else:
            inner.tensors[Source(link.inner, 0)] = c[link.outer]
    inner.run()
    tests = [inner.result(link.inner) for link in body.outputs if link.outer is None]
    graph.outputs = tests or [graph.inputs[1]]
    updates, outputs = [body.back_edges[link.inner] for link in carried], _by_output(c, body)
    scanned = [link for link in outputs if "axis" in link.settings or link.inner not in updates]
    graph.outputs += map(inner.result, [*updates, *(link.inner for link in scanned)])
    results = c.ops("Loop", len(graph.outputs) - 1, count, starts, *(c[_outer(link)] for link in carried), body=graph)
    return [
        _gathered(c, link, results[len(updates) + scanned.index(link)])
        if link in scanned
        else results[updates.index(link.inner)]
        for link in outputs
    ]


def _is_condition(c: Call, link: Link) -> bool:
    """Whether a carried value starts true and then is the loop's test. So it is true whenever the body runs."""
    body, start = c.layer.bodies["body"], _outer(link)
    tests = [test.inner.inputs for test in body.outputs if test.outer is None]
    is_true = c.stated_shape(start) == () and c.is_constant(start) and c.dtype_of(start) == "bool" and c.integer(start)
    return bool(is_true) and tests == [body.back_edges[link.inner].inputs]


def _add_parameter(c: Call, inner: Scope, link: Link) -> None:
    """A Parameter that is the number of the iteration, or this iteration's part of an input."""
    iteration, (dtype, shape, _) = inner.graph.inputs[0].tensor, link.inner.outputs[0].value
    emit, node = Call(inner.builder, link.inner, inner.tensors), inner.node(link.inner)

    def meaning() -> str:
        if link.outer is None:
            return emit.cast(emit.reshape(iteration, [1] * len(shape or ())), dtype)
        offsets = emit.op("Range", *map(emit.ints, (-part, 0, 1) if backwards else (0, part, 1)))
        positions = emit.op("Add", emit.op("Mul", iteration, emit.ints(-part if backwards else part)), offsets)
        return emit.op("Gather", c[link.outer], positions, axis=axis)

    if link.outer is not None:
        axis, part, backwards = _sliced_input(c, link)
    inner.builder.add(node, meaning, lambda: Op("openvino.Parameter", (), node.outputs, link.settings))


def _gathered(c: Call, link: Link, stacked: str) -> str:
    """From the values of all iterations: the last one, or all of them joined along an axis."""
    if "axis" not in link.settings:
        return c.op("Gather", stacked, c.ints(-1))
    shape = c.layer.outputs[_outer(link)].value.shape or ()
    axis = link.settings["axis"] % len(shape)
    if _slicing(link, shape[axis]).backwards:
        stacked = c.flip(stacked, 0)
    moved = c.transpose(stacked, *range(1, axis + 1), 0, *range(axis + 1, len(shape) + 1))
    sizes = c.op("Concat", c.ints([0] * axis + [-1]), c.op("Shape", moved, start=axis + 2), axis=0)
    return c.op("Reshape", moved, sizes)


TRANSLATIONS: dict[str, Callable[[Call, Scope], Results]] = {
    "If": _if,
    "Loop": _loop,
    "TensorIterator": _tensor_iterator,
}
