"""Seeded graphs of square images, in which every op keeps the shape, and seeded edits to them."""

import random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.engine.models import weight

SHAPE = (2, 4, 4, 4)
PERMS = [[0, 1, 3, 2], [0, 2, 3, 1], [0, 3, 1, 2], [0, 2, 1, 3]]

# Per op: how many tensors it reads, the shapes of its constants, and the values that each attribute may take.
OPS = {
    "Conv": (1, [(4, 4, 3, 3), (4,)], {"pads": [[1, 1, 1, 1], [2, 0, 0, 2]]}),
    "MatMul": (1, [(4, 4)], {}),
    "LayerNormalization": (1, [(4,), (4,)], {"epsilon": [1e-5, 0.1]}),
    "InstanceNormalization": (1, [(4,), (4,)], {"epsilon": [1e-5, 0.1]}),
    "AveragePool": (1, [], {"kernel_shape": [[3, 3]], "pads": [[1, 1, 1, 1]], "count_include_pad": [0, 1]}),
    "Softmax": (1, [], {"axis": [1, 2, 3]}),
    "Transpose": (1, [], {"perm": PERMS}),
    "LeakyRelu": (1, [], {"alpha": [0.1, 0.2]}),
    "Gelu": (1, [], {"approximate": ["none", "tanh"]}),
    **{op: (1, [], {}) for op in ("Relu", "Tanh", "Sigmoid", "Neg", "Abs")},
    **{op: (2, [], {}) for op in ("Add", "Sub", "Mul", "Max", "MatMul ")},
    **{op: (1, [shape], {}) for op, shape in (("Add ", (4, 1, 1)), ("Mul ", ()), ("Mul  ", (4,)), ("Sub ", ()))},
}


def random_model(seed, size=14):
    rng = random.Random(seed)
    tensors, nodes, constants = ["x"], [], []
    for index in range(size):
        op = rng.choice(list(OPS))
        reads, shapes, choices = OPS[op]
        inputs = [tensors[-1] if rng.random() < 0.8 else rng.choice(tensors), rng.choice(tensors)][:reads]
        for shape in shapes:
            values = weight(*shape, seed=rng.getrandbits(30)) / np.float32(np.prod(shape[1:]) ** 0.5)
            constants.append(numpy_helper.from_array(np.asarray(values), f"c{len(constants)}"))
            inputs.append(constants[-1].name)
        attributes = {key: rng.choice(values) for key, values in choices.items()}
        tensors.append(f"t{index}")
        nodes.append(helper.make_node(op.strip(), inputs, tensors[-1:], f"n{index}", op, **attributes))
    ends = [name for name in tensors if all(name not in node.input for node in nodes)]
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE) for name in names] for names in (["x"], ends)
    ]
    graph = helper.make_graph(nodes, "random", *ports, constants)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])


def copy(proto):
    return onnx.ModelProto.FromString(proto.SerializeToString())


def disguised(proto, seed):
    """Other names for all but the ports, and another order. Returns the model and each tensor's new name."""
    rng, proto = random.Random(seed), copy(proto)
    graph = proto.graph
    names = {port.name: port.name for port in (*graph.input, *graph.output)}
    for tensor in graph.initializer:
        tensor.name = names.setdefault(tensor.name, f"{rng.getrandbits(40):x}")
    nodes = [copy(proto).graph.node[i] for i in rng.sample(range(len(graph.node)), len(graph.node))]
    for node in nodes:
        node.name = f"{rng.getrandbits(40):x}"
        for listed in (node.input, node.output):
            listed[:] = [names.setdefault(name, f"{rng.getrandbits(40):x}") for name in listed]
    del graph.node[:]
    graph.node.extend(nodes)
    return proto, names


def edited(proto, seed):
    """One edit: an attribute, a value of a constant, an op, a connection, or a step more or less."""
    rng, proto = random.Random(seed), copy(proto)
    graph = proto.graph
    index = rng.randrange(len(graph.node))
    node = graph.node[index]
    reads, shapes, choices = OPS[node.doc_string]
    kind = rng.choice(
        ["op", "wire", "skip", "insert", *["attribute"] * 3 * bool(choices), *["value"] * 3 * bool(shapes)]
    )
    if kind == "attribute":
        del node.attribute[:]
        node.attribute.extend(helper.make_attribute(key, rng.choice(values)) for key, values in choices.items())
    elif kind == "value":
        name = rng.choice(node.input[reads:])
        tensor = next(tensor for tensor in graph.initializer if tensor.name == name)
        values = numpy_helper.to_array(tensor).copy()
        values.flat[rng.randrange(values.size)] *= rng.choice([-1, 1.1, 0])
        tensor.CopyFrom(numpy_helper.from_array(values, name))
    elif kind == "op":
        op = rng.choice(
            [op for op, spec in OPS.items() if spec[:2] == (reads, shapes) and (not spec[2] or op == node.doc_string)]
        )
        if op != node.doc_string:
            node.op_type = op.strip()
            del node.attribute[:]
    elif kind == "wire":
        node.input[rng.randrange(reads)] = rng.choice(["x", *(f"t{i}" for i in range(index))])
    elif kind == "skip":
        node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
    else:
        op, attributes = rng.choice(
            [("Relu", {}), ("Neg", {}), ("Tanh", {}), ("Transpose", {"perm": rng.choice(PERMS)})]
        )
        graph.node.insert(index, helper.make_node(op, node.input[:1], ["new"], **attributes))
        graph.node[index + 1].input[0] = "new"
    return proto
