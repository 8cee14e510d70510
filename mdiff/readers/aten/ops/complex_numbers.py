"""Ops on complex tensors. Each is held as real, with a last axis of two for its parts, as ONNX has it."""

from collections.abc import Callable, Sequence
from functools import partial

from mdiff.graph import Untranslatable
from mdiff.readers.aten.call import Call, Operand, Table
from mdiff.readers.aten.ops import arithmetic, creation, indexing, movement


def _dim(dim: int) -> int:
    return dim - 1 if dim < 0 else dim


def _parts(c: Call, x: str) -> list[str]:
    return [movement.select(c, x, -1, index) for index in (0, 1)]


def _joined(c: Call, real: Operand, imaginary: Operand) -> str:
    parts = c.to(real), c.to(imaginary)
    return c.stack([c.op("Expand", x, c.op("Shape", y)) for x, y in (parts, parts[::-1])], -1)


def _as_factor(c: Call, x: Operand) -> Operand:
    """A real tensor or number, shaped to scale both parts."""
    return c.unsqueeze(c.to(x), -1) if isinstance(x, str) and not c.is_complex(x) else x


def as_complex(c: Call, x: Operand) -> str:
    if isinstance(x, str) and c.is_complex(x):
        return c.to(x)
    return _joined(c, x, 0)


def _multiply(c: Call, x: Operand, y: Operand) -> str:
    if not (c.is_complex(x) and c.is_complex(y)):
        return c.apply("Mul", _as_factor(c, x), _as_factor(c, y))
    (a, b), (p, q) = _parts(c, c.to(x)), _parts(c, c.to(y))
    real = c.op("Sub", c.op("Mul", a, p), c.op("Mul", b, q))
    return c.stack([real, c.op("Add", c.op("Mul", a, q), c.op("Mul", b, p))], -1)


def _divide(c: Call, x: str, y: Operand) -> str:
    if c.is_complex(y):
        raise Untranslatable
    return c.apply("Div", x, _as_factor(c, y))


def _termwise(kind: str, c: Call, x: Operand, y: Operand, alpha: float) -> str:
    return c.op(kind, as_complex(c, x), c.scaled(as_complex(c, y), alpha))


def _converted(c: Call, x: str) -> str:
    if c.is_complex(c.outputs[0]):
        return as_complex(c, x)
    if c.dtype == "bool":
        raise Untranslatable
    return c.result(movement.select(c, x, -1, 0), c.value(x).dtype)


def conjugate(c: Call, x: str) -> str:
    return c.op("Mul", x, c.cast(c.builder.ints([1, -1]), c.dtype))


def axes_of(c: Call, x: str, dims: Sequence[int]) -> list[int]:
    return [range(c.rank(x) - c.is_complex(x))[dim] for dim in dims]


def _along(function: Callable[..., str]) -> Callable[..., str]:
    """An op on reals that takes a dimension."""
    return lambda c, x, dim, *rest: function(c, x, _dim(dim), *rest)


def _index_select(c: Call, x: str, dim: int, index: str) -> str:
    return c.op("Gather", x, indexing.with_an_axis(c, index), axis=_dim(dim))


def _polar(c: Call, size: str, angle: str) -> str:
    return c.stack([c.op("Mul", size, c.op(kind, angle)) for kind in ("Cos", "Sin")], -1)


OPS: Table = {
    **{key: _converted for key, function in creation.OPS.items() if function is creation.same},
    "_conj conj conj_physical(self)": conjugate,
    "abs(self)": lambda c, x: c.reduce("ReduceL2", x, [-1], keep=False),
    "add.Tensor(self, other, alpha=1)": partial(_termwise, "Add"),
    "angle(self)": lambda c, x: arithmetic.atan2(c, *_parts(c, x)[::-1]),
    "cat(tensors, dim=0)": lambda c, tensors, dim: c.op("Concat", *(as_complex(c, x) for x in tensors), axis=_dim(dim)),
    "complex(real, imag)": _joined,
    "div.Tensor|Scalar(self, other)": _divide,
    "expand(self, size, ~implicit)": lambda c, x, sizes: movement.expand(c, x, [*sizes, 2]),
    "imag(self)": lambda c, x: movement.select(c, x, -1, 1),
    "index.Tensor(self, indices)": indexing.pick,
    "index_select(self, dim, index)": _index_select,
    "mul.Tensor|Scalar(self, other)": _multiply,
    "permute(self, dims)": lambda c, x, dims: c.permute(x, [*axes_of(c, x, dims), len(dims)]),
    "polar(abs, angle)": _polar,
    "real(self)": lambda c, x: movement.select(c, x, -1, 0),
    "reshape(self, shape)": lambda c, x, sizes: c.view(x, [*sizes, 2]),
    "select.int(self, dim, index)": _along(movement.select),
    "slice.Tensor(self, dim=0, start=None, end=None, step=1)": _along(movement.sliced),
    "squeeze.dim(self, dim)": _along(movement.squeeze),
    "squeeze.dims(self, dim)": lambda c, x, dims: movement.squeeze(c, x, [*map(_dim, dims)]),
    "sub.Tensor(self, other, alpha=1)": partial(_termwise, "Sub"),
    "transpose.int(self, dim0, dim1)": lambda c, x, *dims: movement.transpose(c, x, *map(_dim, dims)),
    "unsqueeze(self, dim)": _along(Call.unsqueeze),
    "view(self, size)": lambda c, x, sizes: c.view(x, [*sizes, 2]),
    "view_as_complex view_as_real(self)": creation.same,
}
