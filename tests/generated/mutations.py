"""Edits that know nothing of what a block is for: one node of a model is changed, in a way that its op allows."""

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

SIBLINGS = [
    ("Add", "Sub", "Max", "Min", "Mul", "Div"),
    ("Relu", "Abs", "Softplus", "Tanh", "Sigmoid", "Sin", "Cos", "Neg"),
    ("Floor", "Ceil", "Round", "Sign"),
    ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"),
    ("And", "Or", "Xor"),
    ("IsNaN", "IsInf"),
    ("Softmax", "LogSoftmax", "Hardmax"),
    ("ArgMax", "ArgMin"),
    ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2"),
    ("MaxPool", "AveragePool"),
]


def mutated(model, rng):
    """A copy with one edit, and words for it. It may be invalid, or the same."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph, node = rng.choice([(graph, node) for graph in graphs_in(result.graph) for node in graph.node])
    mutation, op = rng.choice(MUTATIONS), node.op_type
    mutation(result, graph, node, rng)
    return result, f"{op}.{mutation.__name__}"


def graphs_in(graph):
    yield graph
    for body in (attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        yield from graphs_in(body)


def bypassed(model, graph, node, rng):
    node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output, node.name))


def other_op(model, graph, node, rng):
    node.op_type = rng.choice(next((ops for ops in SIBLINGS if node.op_type in ops), [node.op_type]))


def operands_swapped(model, graph, node, rng):
    node.input[-2:] = node.input[-2:][::-1]


def rewired(model, graph, node, rng):
    before = graph.node[: list(graph.node).index(node)]
    names = [*(value.name for value in graph.input), *(earlier.output[0] for earlier in before)]
    node.input[rng.randrange(len(node.input))] = rng.choice(names[-6:] or node.input)


def transposed(model, graph, node, rng):
    name, node.output[0] = node.output[0], f"{node.output[0]}'"
    graph.node.insert(
        list(graph.node).index(node) + 1, helper.make_node("Transpose", node.output[:1], [name], perm=[0, 1, 3, 2])
    )


def constant(model, graph, node, rng):
    for stored in [each for each in model.graph.initializer if each.name in node.input][-1:]:
        values = numpy_helper.to_array(stored).copy()
        at = rng.choice([..., np.unravel_index(rng.randrange(values.size), values.shape)])
        with np.errstate(all="ignore"):
            values[at] = values[at].astype(float) * rng.choice([-1, 0, 1, 2]) + rng.choice([0, 0, 1])
        stored.CopyFrom(numpy_helper.from_array(values, stored.name))


def setting(model, graph, node, rng):
    for attribute in rng.sample(list(node.attribute), min(len(node.attribute), 1)):
        if attribute.type == AttributeProto.INT:
            attribute.i += rng.choice([-1, 1])
        elif attribute.type == AttributeProto.FLOAT:
            attribute.f *= 3
        elif attribute.type == AttributeProto.INTS:
            attribute.ints[:] = rng.sample(list(attribute.ints), len(attribute.ints))


MUTATIONS = [bypassed, other_op, operands_swapped, rewired, transposed, constant, setting]
