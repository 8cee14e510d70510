"""Inlines a model's own functions, so that a model equals its inlined form."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any

from mdiff.errors import MdiffError
from mdiff.readers.kit.files import MAX_NESTING, MAX_NODES
from mdiff.readers.onnx.protos import Opsets, bodies_of, opsets_of

_MAX_INLINED_BYTES = 1 << 28


class Functions:
    def __init__(self, model: Any) -> None:
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._counts: dict[tuple[str, str, str], int] = {}
        self._inlined_bytes = 0
        if (self._count(model.graph.node, 0) if self._functions else len(model.graph.node)) > MAX_NODES:
            raise MdiffError(f"it has more than the limit of {MAX_NODES:,} nodes")

    def inline(self, nodes: Iterable[Any], opsets: Opsets, depth: int = 0) -> Iterator[tuple[Iterable[Any], Opsets]]:
        """Runs of nodes with no calls left among them, each with the opsets that it was written in."""
        if not self._functions:
            yield nodes, opsets
            return
        _check_depth(depth)
        for node in nodes:
            if (function := self._functions.get(_callee(node))) is None:
                yield [node], opsets
                continue
            try:
                instance = list(self._instantiate(function, node))
            except UnicodeDecodeError:
                raise MdiffError("a name in one of its functions is not valid UTF-8; the file is corrupt") from None
            yield from self.inline(instance, opsets | opsets_of(function), depth + 1)

    def _count(self, nodes: Iterable[Any], depth: int) -> int:
        """How many nodes inlining would give, found without doing it."""
        _check_depth(depth)
        count = 0
        for node in nodes:
            if (key := _callee(node)) in self._functions and key not in self._counts:
                self._counts[key] = 1 + self._count(self._functions[key].node, depth + 1)
            count += self._counts.get(key, 1) + sum(self._count(body.node, depth + 1) for body in bodies_of(node))
        return count

    def _instantiate(self, function: Any, call: Any) -> Iterator[Any]:
        for node in instantiate(function, call):
            self._inlined_bytes += node.ByteSize()
            if self._inlined_bytes > _MAX_INLINED_BYTES:
                raise MdiffError(f"its functions inline to more than the limit of {_MAX_INLINED_BYTES >> 20} MB")
            yield node


def instantiate(function: Any, call: Any) -> Iterator[Any]:
    """A function's nodes, with one call's tensors and attributes."""
    instance = _Instance(function, call)
    for template in function.node:
        node = copy(template)
        instance.adapt(node)
        node.name = f"{call.name or call.op_type}/{node.name or node.op_type}"
        own_keys = {entry.key for entry in node.metadata_props}
        node.metadata_props.extend(entry for entry in call.metadata_props if entry.key not in own_keys)
        yield node
    for formal, actual in zip(function.output, call.output):
        if actual and instance.rename(formal) != actual:
            yield type(call)(op_type="Identity", name=call.name, input=[instance.rename(formal)], output=[actual])


class _Instance:
    """One call's names and attributes."""

    def __init__(self, function: Any, call: Any) -> None:
        self._prefix = next(filter(None, call.output), call.name)  # unique, as a node's name need not be
        self._names = {formal: actual for formal, actual in zip(function.output, call.output) if actual}
        self._names |= dict.fromkeys(["", *function.input], "") | dict(zip(function.input, call.input))
        self._attributes = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}

    def rename(self, name: str) -> str:
        return str(self._names.get(name, f"{self._prefix}::{name}"))

    def adapt(self, node: Any) -> None:
        node.input[:] = map(self.rename, node.input[:])
        node.output[:] = map(self.rename, node.output[:])
        for body in bodies_of(node):
            sparse = (tensor.values for tensor in body.sparse_initializer)
            for named in (*body.input, *body.output, *body.value_info, *body.initializer, *sparse):
                named.name = self.rename(named.name)
            for inner in body.node:
                self.adapt(inner)
        for attribute in [attribute for attribute in node.attribute if attribute.ref_attr_name]:
            name, given = attribute.name, self._attributes.get(attribute.ref_attr_name)
            if given is None:
                node.attribute.remove(attribute)
            else:
                attribute.CopyFrom(given)
                attribute.name = name


def _callee(node: Any) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise MdiffError(f"its functions call themselves, or are nested deeper than the limit of {MAX_NESTING}")
