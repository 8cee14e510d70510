"""Which ops give a view of their first argument, and what a write to that view does to it."""

from collections.abc import Callable, Sequence
from typing import Any

from mdiff.readers.aten.call import Call
from mdiff.readers.aten.operators import Operator
from mdiff.readers.aten.ops import movement, scattering

_SAME = "alias detach lift_fresh positive resolve_conj resolve_neg view_as_complex view_as_real"
_RESHAPED = "_unsafe_view squeeze unflatten unsqueeze view view_as"
_PERMUTED = "movedim moveaxis mT numpy_T permute swapaxes swapdims t transpose"
_PARTS = """
    as_strided broadcast_to chunk diagonal expand expand_as imag narrow real resize select slice split split_with_sizes
    tensor_split unbind unfold unsafe_chunk unsafe_split
"""
_SAME_OR_COPIED = "contiguous dropout feature_dropout to type_as"
_RESHAPED_OR_COPIED = "flatten reshape reshape_as"

ALIASES = frozenset(f"{_SAME} {_SAME_OR_COPIED}".split())  # as views, they are the tensor itself
VIEWS = frozenset(f"{_SAME} {_RESHAPED} {_PERMUTED} {_PARTS}".split())
VIEWS_WHERE_POSSIBLE = frozenset(f"{_SAME_OR_COPIED} {_RESHAPED_OR_COPIED}".split())  # else they copy


def written_through(view: Operator, output: int, outputs: int) -> Operator:
    """The op that gives a view's first argument after one of its outputs has become `src`."""

    def part(c: Call, x: str, *arguments: Any) -> str:
        own, c.outputs = c.outputs, ["wanted" if i == output else "" for i in range(outputs)]
        parts = view.function(c, x, *arguments)
        c.outputs = own
        return parts if isinstance(parts, str) else parts[output]

    function = (view.name.startswith("aten.") and _INVERSES.get(view.stem)) or scattering.through(part)
    first, *rest = view.passed
    return view._replace(name=f"aten.{view.stem}_scatter.default", passed=(first, "src", *rest), function=function)


def _unpermuted(c: Call, x: str, source: str, dims: Sequence[int]) -> str:
    return c.unpermute(source, [c.axis(x, dim) for dim in dims])


_INVERSES: dict[str, Callable[..., str]] = {
    **dict.fromkeys(f"{_RESHAPED} {_RESHAPED_OR_COPIED}".split(), lambda c, x, source, *_: c.view(source, c.sizes(x))),
    "permute": _unpermuted,
    "select": scattering.select_scatter,
    "slice": scattering.slice_scatter,
    "transpose": lambda c, x, source, *dims: movement.transpose(c, source, *dims),
}
