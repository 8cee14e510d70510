"""Sizes, and Python's arithmetic on them. A run-time number is a tensor without axes."""

from mdiff.readers.aten.call import Call, Table
from mdiff.readers.aten.ops import arithmetic
from mdiff.readers.aten.ops.arithmetic import comparison, plain

OPS: Table = {
    "sym_numel(self)": lambda c, x: c.op("Size", x),
    "sym_size.int(self, dim)": Call.length,
}

# By the module that has them.
PYTHON: dict[str, Table] = {
    "_operator": {
        **{f"{name}(a, b)": comparison(kind) for name, kind in arithmetic.COMPARISONS.items()},
        **{f"{kind.lower()}(a, b)": plain(kind) for kind in ("Add", "Sub", "Mul", "Pow")},
        "and_(a, b)": plain("BitwiseAnd"),
        "floordiv(a, b)": arithmetic.divide,
        "lshift(a, b)": arithmetic.shift_left,
        "mod(a, b)": arithmetic.remainder,
        "ne(a, b)": arithmetic.not_equal,
        "neg(a)": plain("Neg"),
        "or_(a, b)": plain("BitwiseOr"),
        "pos(a)": Call.to,
        "rshift(a, b)": arithmetic.shift_right,
        "truediv(a, b)": plain("Div"),
    },
    "math": {
        "ceil(x)": lambda c, x: c.cast(arithmetic.rounding("Ceil")(c, x), c.dtype),
        "floor(x)": lambda c, x: c.cast(arithmetic.rounding("Floor")(c, x), c.dtype),
        "trunc(x)": Call.to,
    },
    "torch": {
        "_sym_sqrt sym_sqrt(a)": plain("Sqrt"),
        "sym_float sym_int(a)": Call.to,
        "sym_ite(b, t, f)": arithmetic.where,
        "sym_max(a, b)": plain("Max"),
        "sym_min(a, b)": plain("Min"),
        "sym_not(a)": plain("Not"),
    },
}
