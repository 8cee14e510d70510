"""Lists, which converters carry through loops. A list is one tensor, with its elements along the first axis."""

from mdiff.readers.coreml.call import Call, Translation
from mdiff.readers.coreml.mil.program import DTYPES


def _make(c: Call) -> str:
    """It starts as zeros. A size that is only named is 1 until the first element is written."""
    c.ignore("dynamic_length")  # writing past the end of a fixed list is an error
    sizes = [1 if isinstance(size, str) else size for size in c.each("elem_shape")] if "elem_shape" in c else []
    shape = c.op("Concat", c.vector("init_length"), c.builder.ints(sizes), axis=0)
    return c.op("Expand", c.builder.constant(0, c.choice("dtype", DTYPES)), shape)


def _written(c: Call, indices: str, elements: str) -> str:
    """A list grows to hold the last of the indices."""
    ls, ints = c["ls"], c.builder.ints
    if None in c.shape("ls")[1:]:
        ls = c.op("Expand", ls, c.op("Shape", elements, start=1))
    lacking = c.op("Sub", c.op("Add", c.op("ReduceMax", indices), ints(1)), c.op("Shape", ls, end=1))
    pads = c.op("Concat", ints([0]), c.op("Max", lacking, ints(0)), axis=0)
    return c.op("ScatterND", c.op("Pad", ls, pads, "", ints([0])), c.unsqueeze(indices, 1), elements)


TRANSLATIONS: dict[str, Translation] = {
    "list_gather": lambda c: c.op("Gather", c["ls"], c.ints("indices")),
    "list_length": lambda c: c.cast(c.length(c["ls"], 0), "int32"),
    "list_read": lambda c: c.op("Gather", c["ls"], c.reshape(c.vector("index"), [])),
    "list_scatter": lambda c: _written(c, c.ints("indices"), c["value"]),
    "list_write": lambda c: _written(c, c.vector("index"), c.unsqueeze(c["value"], 0)),
    "make_list": _make,
}
