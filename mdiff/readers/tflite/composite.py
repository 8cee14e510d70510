"""A named op that brings its own definition. A delegate that knows the name goes by the attributes instead.

So the definition stands for the op only as far as it bears out those attributes.
"""

from math import isclose

from mdiff.graph import Untranslatable, dtypes
from mdiff.readers.kit.call import Results
from mdiff.readers.tflite.call import Call
from mdiff.readers.tflite.subgraphs import Subgraph

ATTENTION = "odml.scaled_dot_product_attention"  # XNNPACK, which LiteRT uses by default, has a kernel for it
_PREFIX = "composite_attributes."
_NUMBERS = ("epsilon", "logit_cap", "softcap")  # attributes that a faithful definition holds as constants
_TOLERANCE = 2e-3  # the definition may be in half precision


def composite(c: Call) -> Results:
    name, index = c.option("name"), c.option("decomposition_subgraph_index")
    attributes = {key.removeprefix(_PREFIX): value for key, value in c.attributes.items() if key.startswith(_PREFIX)}
    c.ignore("composite_attributes_format", *(_PREFIX + key for key in attributes))
    hints = {"name": name, "version": c.option("version")} | attributes
    c.hints = {f"composite's {key}": value for key, value in hints.items()}
    definition = c.callees.subgraph(index)
    scalars = _scalars(definition)
    stated = [attributes[key] for key in _NUMBERS if attributes.get(key)]
    faithful = all(any(_close(x, it) or _close(x, 1 / it) for x in scalars.values()) for it in stated)
    if name == ATTENTION:
        scale, cap = attributes.get("scale", c.size(0, -1) ** -0.5), attributes.get("logit_cap")
        capped = any(operator.op == "TANH" for operator in definition.operators)
        if not (faithful and _close(_factor(definition, scalars), scale) and capped == (cap is not None)):
            c.callees.unread.append(f"a definition of {name} that contradicts its attributes, which LiteRT obeys")
            c.coded = False
            return attention(c, scale, cap)
    if not faithful:
        raise Untranslatable
    return c.callees.inline(index, c)


def attention(c: Call, scale: float, cap: float | None) -> str:
    """Query, key and value are (batch, time, head, channel), and the mask is added to the logits."""
    query, key, value = (c.transpose(c[position], 0, 2, 1, 3) for position in range(3))
    if (heads := c.size(0, 2)) != c.size(1, 2):
        shared = c.op("Div", c.op("Mul", c.count_to(c.ints(heads)), c.ints(c.size(1, 2))), c.ints(heads))
        key, value = (c.op("Gather", x, shared, axis=1) for x in (key, value))
    logits = c.op("Mul", c.op("MatMul", query, c.swap_last_axes(key, 4)), c.number(scale))
    if cap is not None:
        logits = c.op("Mul", c.op("Tanh", c.op("Div", logits, c.number(cap))), c.number(cap))
    if c.has(3):
        logits = c.op("Add", logits, c[3])
    return c.transpose(c.op("MatMul", c.op("Softmax", logits), value), 0, 2, 1, 3)


def _close(x: float, y: float) -> bool:
    return isclose(x, y, rel_tol=_TOLERANCE)


def _scalars(definition: Subgraph) -> dict[int, float]:
    """Its single real numbers, by the index of their tensor."""
    found = {
        index: float(tensor.array().item())
        for index, slot in enumerate(definition.slots)
        if (tensor := slot.constant) and tensor.size == 1 and tensor.dtype in dtypes.FLOATS and not tensor.absent
    }
    for operator in definition.operators:
        if operator.op == "DEQUANTIZE" and operator.inputs[0] in found:
            found[operator.outputs[0]] = found[operator.inputs[0]]
    return found


def _factor(definition: Subgraph, scalars: dict[int, float]) -> float:
    """What attention's logits are scaled by, wherever that is done. A cap divides and multiplies, and so cancels."""
    factor = 1.0
    for op, inputs, _, options, *_ in definition.operators:
        if op == "SOFTMAX":
            factor *= options.get("beta", 0)
        elif op == "MUL":
            factor *= scalars.get(inputs[0], 1) * scalars.get(inputs[1], 1)
        elif op == "DIV":
            factor /= scalars.get(inputs[1], 1)
    return factor
