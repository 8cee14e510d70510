"""Calls of portable kernels: ATen's out variants, and a few ops of ExecuTorch's own."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from mdiff.graph import PORTABLE, Value
from mdiff.readers import aten
from mdiff.readers.aten import Name, Operator
from mdiff.readers.executorch import own_ops
from mdiff.readers.executorch.schemas import DTYPES
from mdiff.readers.executorch.values import Values
from mdiff.readers.kit.flatbuffer import Table

_VIEW = "executorch_prim::et_view"
_TRUTHS = frozenset(("eq", "ge", "gt", "le", "lt", "ne", "sym_not"))
_WHOLE = frozenset(("ceil", "floor", "round", "sym_int", "sym_numel", "sym_size", "trunc"))


class Kernels:
    def __init__(self, values: Values, method: Table, calls: Sequence[Table]) -> None:
        self._values, self._operators, self._calls = values, method["operators"], calls
        mentions = [[*call.get("args", ()), *([call["source"]] if "source" in call else [])] for call in calls]
        self._uses = Counter(
            index
            for listed in (*mentions, method["outputs"])
            for index in {i for at in listed for i in values.items(at)}
        )
        written = {index for call in calls if call.get("args") for index in values.items(call["args"][-1])}
        self._viewed = {(values.extent(index), values.stated(index).dtype) for index in self._uses.keys() - written}

    def name(self, at: int) -> str:
        return str(self._operators[self._calls[at]["operator"]]["name"])

    def updates(self, at: int) -> bool:
        """Whether its result replaces its first argument."""
        args = self._calls[at]["args"]
        return bool(args[0] == args[-1] and len(args) > 2)

    def add(self, values: Values, at: int) -> None:
        """The arguments are those of the op, then the tensors that it writes into, and last what it returns."""
        *args, returned = self._calls[at]["args"]
        name, overload = self.name(at), self._operators[self._calls[at]["operator"]]["overload"]
        results, stem = values.items(returned), name.rpartition(":")[2]
        for _ in results if not self.updates(at) else ():
            if args and values.items(args[-1]) and set(values.items(args[-1])) <= set(results):
                args.pop()
        operator = own_ops.find(name, overload)
        if operator is own_ops.COPY:
            del args[0]  # its target may not have been written yet
        arguments = _named(operator, [values.argument(index) for index in args])
        if operator is None:  # it may write into any state that it is given
            results += [index for index in args if values.extent(index).start in values.states and index not in results]
        label = f"{stem.strip('_')}_{at}"
        outputs = [values.declare(label, self._result(values, index, stem, arguments)) for index in results]
        unused = [output for output, index in zip(outputs, results) if not self._is_used(index)]
        spelled = f"{name}.{overload}".rstrip(".")
        node = aten.add_node(values.builder, label, spelled, operator, arguments, outputs, unused)
        node.backend = PORTABLE
        for index, output in zip(results, node.outputs):
            if output:
                values.write(index, output, view_of=args[0] if name == _VIEW else None)

    def _is_used(self, index: int) -> bool:
        """It may be read through a view, which is a value at the same address that no instruction writes."""
        extent, dtype = self._values.extent(index), self._values.stated(index).dtype
        is_viewed = bool(extent) and (extent, dtype) in self._viewed
        return self._uses[index] > 1 or is_viewed or extent.start in self._values.states

    def _result(self, values: Values, index: int, stem: str, arguments: dict[str, Any]) -> Value:
        """The slot of a number that is computed holds a placeholder, whose type says little."""
        stated = values.stated(index)
        if values.table(index)["type"] == "Tensor" or stem in _WHOLE:
            return stated
        types = {values.builder.value(x).dtype if isinstance(x, Name) else type(x).__name__ for x in arguments.values()}
        is_real = stem in ("truediv", "sym_float") or types & {"float", "float32"}
        return Value("bool" if stem in _TRUTHS else "float32" if is_real else stated.dtype, ())


def _named(operator: Operator | None, arguments: list[Any]) -> dict[str, Any]:
    """A type that the ATen table takes from the result may follow its parameters."""
    names = [*operator.parameters] if operator else []
    if names and len(arguments) == len(names) + 1 and isinstance(arguments[-1], int | None):
        names += ["dtype"]
    names += (f"arg{at}" for at in range(len(names), len(arguments)))
    return {
        name: DTYPES.get(value, value) if name.endswith("dtype") and type(value) is int else value
        for name, value in zip(names, arguments)
    }
