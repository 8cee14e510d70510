"""A method's table of values, read as a graph's tensors.

Instructions write into planned memory, and a view of a tensor is no instruction: it is another value at the same
address. So what a value holds is whatever was last written at its address.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from copy import copy
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from mdiff.errors import MdiffError
from mdiff.graph import Builder, Graph, Inline, Node, Op, Port, Tensor, Value, dtypes
from mdiff.graph.derived import Moved
from mdiff.readers.aten import Name
from mdiff.readers.executorch.program import Program
from mdiff.readers.executorch.schemas import DTYPES
from mdiff.readers.kit import files, naming
from mdiff.readers.kit.flatbuffer import Table
from mdiff.readers.kit.idioms import Idioms

_NUMBERS = {"Int": "int64", "Bool": "bool", "Double": "float32"}
_START = attrgetter("start")


class _Region(NamedTuple):
    start: int  # the arena is in the highest bits
    stop: int
    tensors: dict[int, str]  # by value; the first was written here, and the others are views of it


class Values:
    """What each value holds at one point of a method. A branch or a loop works on a copy."""

    def __init__(self, program: Program, method: Table) -> None:
        self.tables: list[Table] = [entry["value"] for entry in method["values"]]
        self.builder = self._root = Builder(Graph(method["name"]))
        self.states: dict[int, str] = {}  # by address, the name of each state
        self._program, self._memory = program, list[_Region]()
        self._held: dict[int, str] = {}  # by value, for those that have no address
        self._constants: dict[int, str] = {}
        self._names = naming.UniqueNames()

    def inside(self, graph: Graph) -> Values:
        inner = copy(self)
        inner.builder, inner._memory, inner._held = Builder(graph, self.builder), [*self._memory], {**self._held}
        return inner

    # What the file states

    def table(self, index: int) -> Table:
        if not 0 <= index < len(self.tables):
            raise MdiffError(f"an instruction uses value {index}, which its method does not have")
        return self.tables[index]

    def stated(self, index: int) -> Value:
        """Of a dynamic tensor the file gives only the largest size, and not along which axes it can be smaller."""
        table = self.table(index)
        if table["type"] != "Tensor":
            return Value(_NUMBERS.get(table["type"], ""), ())
        if table["storage_offset"] or sorted(table["dim_order"]) != list(range(len(table["sizes"]))):
            raise MdiffError(f"value {index} has a storage offset, or a dim_order that does not fit its shape")
        if table["dtype"] not in DTYPES:
            raise MdiffError(f"value {index} has the unknown type {table['dtype']}")
        files.check_shape(sizes := tuple(table["sizes"]), 2**62)
        shape = tuple(None if table["dynamism"] and size != 1 else size for size in sizes)
        return Value(DTYPES[table["dtype"]], shape)

    def _laid_out(self, index: int) -> Value:
        """With its axes in the order in which they lie in memory."""
        dtype, shape, _ = self.stated(index)
        return Value(dtype, tuple((shape or ())[axis] for axis in self.table(index)["dim_order"]))

    def extent(self, index: int) -> range:
        """The planned memory that it takes, if any."""
        if not (place := self.table(index).get("allocation")):
            return range(0)
        start = place["arena"] << 96 | place["high"] << 32 | place["low"]
        return range(start, start + dtypes.byte_count(self.stated(index).dtype, prod(self.tables[index]["sizes"])))

    def items(self, index: int) -> list[int]:
        """A list's values, or else the value itself."""
        return [item for item in self.table(index).get("items", [index]) if item >= 0]

    # Writing

    def declare(self, stem: str, value: Value) -> str:
        """A new tensor, with a name that no other has."""
        self.builder.graph.values[name := self._names.fresh(stem)] = value
        return name

    def write(self, index: int, name: str, view_of: int | None = None) -> None:
        if not (extent := self.extent(index)):
            self._held[index] = name
            return
        first = bisect_left(self._memory, extent.start, key=_START)
        first -= first > 0 and self._memory[first - 1].stop > extent.start
        last = bisect_left(self._memory, extent.stop, key=_START)
        viewed = self._region(index) if view_of is not None and self.extent(view_of) == extent else None
        tensors = (viewed.tensors if viewed else {}) | {index: name}
        self._memory[first:last] = [_Region(extent.start, extent.stop, tensors)]

    def add_state(self, index: int) -> None:
        """A state is one more input. What it starts as is one more output, unless that is zeros."""
        table, graph, address = self.table(index), self._root.graph, self.extent(index).start
        name = self._names.fresh(stored_name(table) or f"state{len(self.states)}")
        graph.values[name] = self.stated(index)
        graph.inputs.append(Port(name, name, self.stated(index)))
        self.states.setdefault(address, name)
        self.write(index, name)
        if (initial := self._stored(index)) and initial.absent:
            self._program.unread[f"what {name} starts as: {initial.absent}"] = None
        elif initial and initial.array().any():
            graph.outputs.append(Port(naming.initial(name), self._root.constant(initial), self.stated(index)))

    def add_ports(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        """Those of the states that a delegate keeps for itself."""
        self._root.graph.inputs += inputs
        self._root.graph.outputs += outputs

    def updates(self) -> list[Port]:
        """Each state that was written, as one more output."""
        now = {region.start: next(iter(region.tensors.values())) for region in self._memory}
        written = ((name, now[at]) for at, name in self.states.items() if now.get(at, name) != name)
        return [Port(naming.updated(name), tensor, self.builder.value(tensor)) for name, tensor in written]

    # Reading

    def is_known(self, index: int) -> bool:
        """Whether it is a constant, or was itself written, as opposed to another value at its address."""
        region = self._region(index)
        return index in (region.tensors if region else self._held) or self._stored(index) is not None

    def holder(self, index: int) -> str:
        """The tensor that was last written where it lies, if that is as large."""
        region = self._region(index)
        return next(iter(region.tensors.values())) if region else ""

    def argument(self, index: int) -> Any:
        """As the ATen table takes it: a number, a string, a `Name`, None or a list."""
        table = self.table(index)
        if "items" in table:
            return [None if item < 0 else self._item(item) for item in table["items"]]
        return self._item(index)

    def tensor(self, index: int) -> str:
        """A tensor or a number, as a tensor."""
        table = self.table(index)
        if index in self._held:
            return self._held[index]
        if table["type"] != "Tensor":
            return self.builder.constant(table["value"], _NUMBERS[table["type"]])
        if not self.extent(index):
            return self._constant(index)
        if not self._region(index):
            self.add_state(index)  # nothing in this call wrote it, so an earlier call did
        region = self._region(index)
        assert region
        if index not in region.tensors:
            written, name = next(iter(region.tensors.items()))
            view = self.from_memory(self.in_memory(name, written), index)
            region = region._replace(tensors=region.tensors | {index: view})
            self._memory[bisect_left(self._memory, region.start, key=_START)] = region
        return region.tensors[index]

    def in_memory(self, name: str, index: int) -> str:
        """A tensor that this value holds, as its memory holds it."""
        return self.viewed(name, self._laid_out(index), self.table(index)["dim_order"])

    def from_memory(self, name: str, index: int) -> str:
        """What this value holds, if its memory holds that tensor."""
        order = np.argsort(self.table(index)["dim_order"]).tolist()
        return self.viewed(self.viewed(name, self._laid_out(index)), self.stated(index), order)

    def viewed(self, name: str, wanted: Value, order: Sequence[int] = ()) -> str:
        """The tensor in another type, order of axes or static shape. That takes a node, though it runs no kernel."""
        have, emit = self.builder.value(name), Idioms(self.builder)
        sizes = [size for size in wanted.shape or () if isinstance(size, int)]
        is_static = wanted.shape is not None and len(sizes) == len(wanted.shape)
        is_moved, is_cast = list(order) != sorted(order), have.dtype != wanted.dtype
        if not (is_moved or is_cast or (is_static and have.shape != wanted.shape)):
            return name

        def meaning() -> str:
            x = emit.transpose(name, *order) if is_moved else name
            x = emit.op("Reshape", x, self.builder.ints(sizes), allowzero=1) if is_static else x
            return emit.cast(x, wanted.dtype) if is_cast else x

        output = self.declare(f"{name}.view", wanted)
        self.builder.add(Node(output, "view", [name], [output], {}), meaning, lambda: Op("view", [name], [output], {}))
        return output

    def _item(self, index: int) -> Any:
        table = self.table(index)
        if table["type"] == "Tensor" or index in self._held:
            return Name(self.tensor(index))
        return None if table["type"] == "Null" else table["value"]

    def _region(self, index: int) -> _Region | None:
        extent = self.extent(index)
        at = bisect_left(self._memory, extent.start, key=_START)
        region = self._memory[at] if extent and at < len(self._memory) else None
        return region if region and (region.start, region.stop) == (extent.start, extent.stop) else None

    def _constant(self, index: int) -> str:
        if index not in self._constants:
            table, value = self.table(index), self.stated(index)
            tensor = self._stored(index)
            if tensor is None and 0 not in table["sizes"]:
                raise MdiffError(f"value {index} is read before anything writes it (a cycle or a dangling input)")
            name = self._constants[index] = self._names.fresh(stored_name(table) or f"constant{index}")
            self._root.graph.constants[name] = tensor or _empty(value.dtype, table["sizes"])
        return self._constants[index]

    def _stored(self, index: int) -> Tensor | None:
        table = self.table(index)
        if table["type"] != "Tensor" or not (blob := self._program.values_of(table)):
            return None
        dtype, sizes, order = self.stated(index).dtype, tuple(table["sizes"]), table["dim_order"]
        if order == sorted(order):
            return blob.tensor(dtype, sizes)
        laid_out = blob.tensor(dtype, tuple(sizes[axis] for axis in order))
        if laid_out.absent:
            return blob.tensor(dtype, sizes)
        return Moved(laid_out, sizes, lambda values: values.transpose(np.argsort(order)))


def stored_name(value: Table) -> str:
    return str((value.get("extra") or {}).get("name", ""))


def _empty(dtype: str, sizes: Sequence[int]) -> Tensor:
    files.check_shape(tuple(sizes))
    return Inline(np.empty(sizes, dtypes.holder(dtype)), dtype)
