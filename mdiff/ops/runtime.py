"""Asks ONNX what an op gives, and ONNX Runtime what it computes. Neither is loaded before it is asked."""

from collections.abc import Mapping, Sequence
from typing import Any

from mdiff.graph import dtypes
from mdiff.graph.model import Dim, Graph, Node, Op, Port, Value
from mdiff.graph.schemas import onnx_core, onnx_schema
from mdiff.graph.tensor import Array, Inline
from mdiff.ops.lowering import CannotRun, lower
from mdiff.ops.table import is_opaque

__all__ = ["CannotRun", "infer_op", "run_graph", "session"]

_SETTING_SIZED = 1024  # elements; a larger constant is data, which decides no shape and is better fed than embedded
_FATAL_ONLY = 4


def infer_op(op: Op, values: Sequence[Value], constants: Sequence[Array | None]) -> list[Value]:
    """A `Value` per output, empty where ONNX cannot tell. Both lists go by the op's inputs."""
    unknown = [Value()] * len(op.outputs)
    if is_opaque(op.kind) or op.bodies:
        return unknown
    graph = _alone(op)
    for name, value, array in zip(graph.nodes[0].inputs, values, constants):
        if name and array is not None and array.size <= _SETTING_SIZED:
            graph.constants[name] = Inline(array, value.dtype)
        elif name:
            stated = value if array is None else Value(value.dtype or Inline(array).dtype, array.shape)
            graph.inputs.append(Port(name, name, stated))
    inference = onnx_core().shape_inference
    try:
        inferred = onnx_schema().ModelProto.FromString(inference.infer_shapes(lower(graph))).graph
    except (CannotRun, inference.InferenceError, onnx_core().checker.ValidationError, RuntimeError, ValueError):
        return unknown
    symbols = {dim for value in values for dim in value.shape or ()}
    return [_value(output.type.tensor_type, symbols) for output in inferred.output]


def run_graph(graph: Graph, feeds: Mapping[str, Array], outputs: Sequence[str] | None = None) -> list[Array]:
    """Run a graph's meaning. `feeds` name its inputs by `Port.tensor`, and may replace any other tensor too.

    Weights are handed over as arrays, so their size is not limited. Raises `CannotRun`.
    """
    weights = {
        name: tensor
        for name, tensor in graph.constants.items()
        if tensor.size > _SETTING_SIZED and tensor.dtype in dtypes.NATIVE and not tensor.absent
    }
    ports = {port.tensor for port in graph.inputs}
    given = weights | {name: Inline(array) for name, array in feeds.items() if name not in ports}
    runner = session(lower(graph, outputs=outputs, fed={name: Value(t.dtype, t.shape) for name, t in given.items()}))
    arrays = {item.name: given[item.name].array() for item in runner.get_inputs() if item.name in given}
    try:
        return list(runner.run(None, {name: feeds[name] for name in ports if name in feeds} | arrays))
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise _refusal(error) from None


def session(model: bytes | str, *, arena: bool = False, folder: str = "") -> Any:
    """A quiet CPU session for a serialised model or a path, with the graph left as it is. Raises `CannotRun`.

    With an `arena` it is quicker, and holds on to the most memory that it has needed. `folder` has the external data
    of a serialised model.
    """
    import onnxruntime

    onnxruntime.set_default_logger_severity(_FATAL_ONLY)  # some kernels warn there, and not to their session
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = arena
    if folder:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:
        raise _refusal(error) from None


def _refusal(error: Exception) -> CannotRun:
    return CannotRun(" ".join(str(error).split()))


def _alone(op: Op) -> Graph:
    """A graph of one op, whose inputs are still to be supplied. Each input and output gets a name of its own."""
    inputs = [name and f"x{position}" for position, name in enumerate(op.inputs)]
    outputs = [f"y{position}" for position in range(len(op.outputs))]
    node = Node("", op.kind, inputs, outputs, op.attrs, [Op(op.kind, inputs, outputs, op.attrs)])
    return Graph(op.kind, [node], outputs=[Port(name, name, Value()) for name in outputs])


def _value(proto: Any, symbols: set[Dim]) -> Value:
    """Names that the inference makes up for unknown sizes would be mistaken for equal between calls."""
    dims = (dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in proto.shape.dim)
    shape = tuple(dim if dim in symbols or (isinstance(dim, int) and dim >= 0) else None for dim in dims)
    dtype = dtypes.BY_CODE[proto.elem_type] if 0 <= proto.elem_type < len(dtypes.BY_CODE) else ""
    return Value(dtype, shape if proto.HasField("shape") else None)
