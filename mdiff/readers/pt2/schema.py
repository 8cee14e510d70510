"""The JSON's spellings of types, sizes and arguments."""

from collections.abc import Callable
from typing import Any

from mdiff.errors import MdiffError
from mdiff.graph import Dim, Value, dtypes
from mdiff.readers.aten import Memory, is_contiguous
from mdiff.readers.kit import files
from mdiff.readers.pt2.expressions import readable

Json = Any

NEWEST_MAJOR = 8
STRIDED = 7
NUMBERS = {bool: "bool", int: "int64", float: "float64"}


_DTYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"), 1)),
    **{10: "complex64", 11: "complex128", 12: "bool", 13: "bfloat16", 28: "uint16", 34: "uint32", 35: "uint64"},
    **dict(enumerate(("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"), 29)),
}
_MEMORY_FORMATS = {1: "contiguous", 2: "channels_last", 3: "channels_last_3d", 4: "preserve"}
_NUMBER_TYPES = {"sym_int_values": "int64", "sym_bool_values": "bool", "sym_float_values": "float64"}
_SOME_SIZE = 2  # for one that depends on the data, and so has no example


def check_version(version: Json) -> None:
    major = version if isinstance(version, int) else version["major"]
    if major > NEWEST_MAJOR:
        raise MdiffError(f"the program has schema version {major}, and mdiff reads up to {NEWEST_MAJOR}")


def variant(union: Json) -> tuple[str, Json]:
    """Which kind a union holds, and its content. Early files list the other kinds too, as null."""
    if "$type" in union:
        return union["$type"], union["$value"]
    ((kind, held),) = union.items() if len(union) == 1 else (item for item in union.items() if item[1] is not None)
    return kind, held


def dtype(code: int) -> str:
    if code not in _DTYPES:
        raise MdiffError(f"a tensor has the element type {code!r}, which mdiff does not know")
    return _DTYPES[code]


def value(graph: Json, name: str) -> Value:
    """The type of a tensor or a run-time number."""
    if (meta := graph["tensor_values"].get(name)) is None:
        return next((Value(kind, ()) for key, kind in _NUMBER_TYPES.items() if name in graph.get(key, ())), Value())
    if len(meta["sizes"]) > files.MAX_RANK:
        raise MdiffError(f"a tensor has {len(meta['sizes'])} dimensions; the limit is {files.MAX_RANK}")
    kind, shape = dtype(meta["dtype"]), tuple(map(_dim, meta["sizes"]))
    return Value(dtypes.COMPLEX_PARTS[kind], (*shape, 2)) if kind in dtypes.COMPLEX_PARTS else Value(kind, shape)


def _dim(size: Json) -> Dim:
    kind, held = variant(size)
    return int(held) if kind == "as_int" else readable(held["expr_str"])


def example(size: Json) -> int:
    """What a size was when the program was traced."""
    kind, held = variant(size)
    if kind == "as_int":
        return int(held)
    hint = held.get("hint")
    return _SOME_SIZE if hint is None else int(variant(hint)[1] if isinstance(hint, dict) else hint)


def steps(meta: Json) -> list[tuple[int, int]]:
    """The size and the stride of each axis."""
    return [(example(size), example(stride)) for size, stride in zip(meta["sizes"], meta["strides"], strict=True)]


def memory(meta: Json) -> Memory | None:
    axes, (kind, offset) = steps(meta), variant(meta["storage_offset"]) if meta.get("storage_offset") else ("as_int", 0)
    order = sorted(range(len(axes)), key=lambda axis: -axes[axis][1])
    return Memory(order, offset) if is_contiguous([axes[axis] for axis in order]) and kind == "as_int" else None


def argument(union: Json, name: Callable[[str], str]) -> Any:
    """As the op table takes it, with `name` called on each reference. A graph stays the JSON that it is."""
    kind, held = variant(union)
    match kind.removeprefix("as_"):
        case "none":
            return None
        case "tensor" | "custom_obj" | "token":
            return name(held["name"] if isinstance(held, dict) else held)
        case "name":
            return name(held)
        case "tensors":
            return [name(item["name"]) for item in held]
        case "nested_tensors":
            return [[name(item["name"]) for item in items] for items in held]
        case "sym_int" | "sym_bool" | "sym_float" | "optional_tensor":
            return argument(held, name)
        case "sym_ints" | "sym_bools" | "sym_floats" | "optional_tensors":
            return [argument(item, name) for item in held]
        case "string_to_argument":
            return [[key, argument(item, name)] for key, item in held.items()]
        case "graph":
            return dict(held["graph"])
        case plain if plain in _PLAIN:
            return _PLAIN[plain](held)
    return f"{kind}: {held}"


_PLAIN: dict[str, Callable[[Json], Any]] = {
    "bool": bool,
    "bools": lambda held: [*map(bool, held)],
    "device": lambda held: str(held["type"]),
    "float": float,  # infinity and NaN are strings
    "floats": lambda held: [*map(float, held)],
    "int": int,
    "ints": lambda held: [*map(int, held)],
    "layout": int,
    "memory_format": _MEMORY_FORMATS.get,
    "operator": str,
    "scalar_type": dtype,
    "string": str,
}
