"""A small ONNX model with a switch for each kind of difference."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
WIDTH = 16


def blocks(
    *, seed=0, count=3, epsilon=1e-5, faulty=(1,), bump=0.0, slope=None, gemm=False, metadata=None, scope="layers"
):
    """Linear layers and norms. `epsilon`, `bump` (to a weight) and `slope` (one more op) go to `faulty` blocks."""
    random = np.random.default_rng(seed)
    nodes, constants, x = [], [], "x"

    def add(op, layer, inputs, **attributes):
        name = f"/{scope}.{index}/{layer}/{op}"
        nodes.append(helper.make_node(op, inputs, [f"{name}_output_0"], name, **attributes))
        return nodes[-1].output[0]

    def constant(name, values):
        constants.append(numpy_helper.from_array(values.astype(np.float32), f"{name}{index}"))
        return constants[-1].name

    for index in range(count):
        fault = index in faulty
        matrix = random.normal(size=(WIDTH, WIDTH))
        matrix[2, 3] += bump * fault
        weight, bias = constant("weight", matrix), constant("bias", random.normal(size=WIDTH))
        x = add("Gemm", "fc", [x, weight, bias]) if gemm else add("Add", "fc", [add("MatMul", "fc", [x, weight]), bias])
        if slope and fault:
            x = add("LeakyRelu", "extra", [x], alpha=slope)
        operands = [x, constant("scale", random.normal(size=WIDTH)), constant("shift", random.normal(size=WIDTH))]
        x = add("Tanh", "act", [add("LayerNormalization", "norm", operands, epsilon=epsilon if fault else 1e-5)])
    nodes[-1].output[0] = "y"
    inputs, outputs = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, WIDTH])] for name in "xy")
    graph = helper.make_graph(nodes, "blocks", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, metadata or {})
    return model


def save(path, *, external=None, **options):
    """`external` names a weights file beside the model."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(blocks(**options), path, save_as_external_data=bool(external), location=external, size_threshold=0)
    return str(path)
