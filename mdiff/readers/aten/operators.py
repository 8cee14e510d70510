"""Finding an operator by any of its names, and reading its signature from the table."""

import re
from ast import literal_eval
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from mdiff.readers.aten.call import Call
from mdiff.readers.aten.ops import TABLES
from mdiff.readers.kit.call import REQUIRED, Results, as_list

# Where a new tensor is kept changes none of its values, and its type is that of the result.
_PLACEMENT = ("dtype", "layout", "device", "pin_memory")

# Most out variants add "out" to the name of their overload. These do not.
_OUT_VARIANTS = {
    **{f"{op}.out": "dim" for op in ("all", "any", "mean", "std", "var")},
    **{"max.out": "other", "max.dim_max": "dim", "min.out": "other", "min.dim_min": "dim"},
    **dict.fromkeys(("all.all_out", "any.all_out", "max.unary_out", "min.unary_out", "mean.dtype_out"), "default"),
    **dict.fromkeys(("log_sigmoid_forward.output", "sort.values", "topk.values"), "default"),
    "arange.start_out": "start_step",
    "div.out_mode": "Tensor_mode",
    "empty.out": "memory_format",
    "norm.out": "ScalarOpt_dim",
    "prod.int_out": "dim_int",
    "sort.values_stable": "stable",
    "sum.IntList_out": "dim_IntList",
}


class Operator(NamedTuple):
    name: str  # "aten.add.Tensor"
    parameters: tuple[str, ...]  # in PyTorch's order, which is also an out variant's before its outputs
    defaults: Mapping[str, Any]
    passed: tuple[str, ...]  # the parameters that bear on the result
    function: Callable[..., Results]

    @property
    def stem(self) -> str:
        """Its name without the namespace and the overload."""
        return self.name.split(".")[1]

    def translate(self, c: Call) -> list[str]:
        arguments = [c.take(name, self.defaults.get(name, REQUIRED)) for name in self.passed]
        if "dtype" in c.unread and not self.name.startswith("complex."):
            c.dtype = c.take("dtype") or c.dtype
        c.ignore(*self.parameters, *_PLACEMENT)
        results = as_list(self.function(c, *arguments))
        spare = c.outputs[len(results) :]
        return results if any(spare) else [*results, *spare][: len(c.outputs)]


@cache
def find(name: str) -> Operator | None:
    """By its full name. An in-place op, such as `aten.add_.Tensor`, and a copying view compute as the plain one."""
    space, _, rest = name.partition(".")
    op, _, overload = rest.partition(".")
    for spelling in (op, op.removesuffix("_"), op.replace("__i", "__"), op.removesuffix("_copy")):
        if (full := f"{space}.{spelling}.{overload or 'default'}") in entries():
            return parse(full, *entries()[full])
    return None


def on_complex(name: str) -> Operator | None:
    """The operator for a call in which some tensor is complex, and held as its two parts."""
    return find(name.replace("aten.", "complex.", 1)) if name.startswith("aten.") else None


def out_variant(name: str, overload: str) -> Operator | None:
    """The operator that `aten::add` with the overload `out` computes into tensors that it is handed last."""
    name = name.replace("::", ".")
    plain = _OUT_VARIANTS.get(f"{name.removeprefix('aten.')}.{overload}") or re.sub(r"_?out$", "", overload)
    return find(f"{name}.{plain}") if plain else find(f"{name}.default") or find(f"{name}.Tensor")


@cache
def entries() -> dict[str, tuple[str, Callable[..., Results]]]:
    found: dict[str, tuple[str, Callable[..., Results]]] = {}
    for space, table in TABLES:
        for key, function in table.items():
            names, _, signature = key.removesuffix(")").partition("(")
            for op, _, overloads in (name.partition(".") for name in names.split()):
                found |= {f"{space}.{op}.{each or 'default'}": (signature, function) for each in overloads.split("|")}
    return found


def parse(name: str, signature: str, function: Callable[..., Results]) -> Operator:
    found = re.findall(r"(~?)(\w+)(?:=([^,]+))?", signature)
    defaults = {parameter: literal_eval(default) for _, parameter, default in found if default}
    passed = tuple(parameter for idle, parameter, _ in found if not idle)
    return Operator(name, tuple(parameter for _, parameter, _ in found), defaults, passed, function)
