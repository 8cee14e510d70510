"""Elementwise ops. Old dumps name the operation; new ones give a code."""

from mdiff.readers.dlc.call import Call, Translation
from mdiff.readers.kit.call import Results
from mdiff.readers.kit.positional import renamed

RENAMED = {
    **{kind: kind for kind in ("Abs", "Add", "And", "Asin", "Atan", "Ceil", "Cos", "Equal", "Exp", "Floor", "Greater")},
    **{kind: kind for kind in ("HardSwish", "Less", "Log", "Neg", "Not", "Or", "Relu", "Round", "Sigmoid", "Sign")},
    **{kind: kind for kind in ("Sin", "Softplus", "Tanh", "Xor")},
    "Divide": "Div",
    "GreaterEqual": "GreaterOrEqual",
    "LessEqual": "LessOrEqual",
    "Maximum": "Max",
    "Minimum": "Min",
    "Multiply": "Mul",
    "Power": "Pow",
    "Prelu": "PRelu",
    "Select": "Where",
    "SquareRoot": "Sqrt",
    "Subtract": "Sub",
}

# Only codes that public converter output confirms: there, a node's name gives its operation away.
_BINARY = {0: "Add", 2: "Divide", 13: "Multiply", 18: "Subtract"}
_UNARY = {0: "Abs", 11: "Round", 13: "Sign"}
_NEURON = {4: "Relu", 5: "ReluMinMax", 8: "Tanh"}
CODES = {
    **dict.fromkeys(("Eltwise_Binary", "ElementWiseBinary"), _BINARY),
    **dict.fromkeys(("Eltwise_Unary", "ElementWiseUnary"), _UNARY),
    **dict.fromkeys(("Neuron", "ElementWiseNeuron"), _NEURON),
    "Eltwise_Ternary": {},
}
NAMING = ("neuron_type", "eltwise_type")


def _hard_swish(c: Call) -> Results:
    c.ignore("alpha", "beta")  # the converter repeats the op's fixed slope and shift
    return c.op("HardSwish", c[0])


OPERATIONS: dict[str, Translation] = {
    **{name: renamed(kind) for name, kind in RENAMED.items()},
    "Elu": lambda c: c.op("Elu", c[0], alpha=c.real("alpha")),
    "FloorDiv": lambda c: c.op("Floor", c.op("Div", c[0], c[1])),
    "Gelu": lambda c: c.op("Gelu", c[0], approximate=c.get("approximate")),
    "HardSigmoid": lambda c: c.op("HardSigmoid", c[0], alpha=c.real("alpha"), beta=c.real("beta")),
    "HardSwish": _hard_swish,
    "NotEqual": lambda c: c.not_equal(c[0], c[1]),
    "Relu6": lambda c: c.op("Clip", c[0], c.number(0), c.number(6)),
    "ReluMinMax": lambda c: c.op("Clip", c[0], c.number(c.get("min_value")), c.number(c.get("max_value"))),
    "Rsqrt": lambda c: c.rsqrt(c[0]),
    "SquaredDifference": lambda c: c.square(c.op("Sub", c[0], c[1])),
}


def _by_parameter(c: Call) -> Results:
    names = [CODES[c.node.op].get(c.get("operation")), *(c.get(key) for key in NAMING)]
    for name in names:
        if translation := OPERATIONS.get(str(name).removeprefix("ElementWise")):
            return translation(c)
    return c.op("Elementwise", *c.inputs(), **{key: c.get(key) for key in c.node.attributes if key != "packageName"})


TRANSLATIONS: dict[str, Translation] = {
    **OPERATIONS,
    **{f"ElementWise{name}": translation for name, translation in OPERATIONS.items()},
    **dict.fromkeys(CODES, _by_parameter),
}
