"""What a file leaves to its runtime or its caller, and so had to be assumed. A comparison lists it among its notes."""

from collections.abc import Iterator

from mdiff.graph import Graph, Model

_OF_FORMATS = {"dlc": "a DLC dump omits some parameters and per-channel scales, and those were not compared"}
_OF_OPS = {  # as their files spell them
    "GroupQueryAttention": "GroupQueryAttention was read with a cache that grows; its caller may pass a buffer instead",
    "DynamicQuantizeLSTM": "DynamicQuantizeLSTM also rounds its activations, which only a run's outputs show",
    **dict.fromkeys(
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"),
        "a fused LSTM or RNN keeps its state between calls; it was compared as on its first call",
    ),
    **dict.fromkeys(
        ("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"),
        "non-maximum suppression was not compared for an overlap exactly at its threshold",
    ),
    "STABLEHLO_SCATTER": "STABLEHLO_SCATTER was not compared for an index out of range, which LiteRT skips",
    **dict.fromkeys(("round", "resample"), "Core ML leaves ties in rounding to the device; they were read as in ONNX"),
    **dict.fromkeys(
        ("topk", "topK", "argsort", "argSort", "aten.topk", "aten.sort", "aten.argsort"),
        "the order in which a sort or a top-k lists equal values is not defined; it was read as in ONNX",
    ),
    **dict.fromkeys(("aten.empty.memory_format", "aten.empty_like"), "the values of torch.empty were taken as zeros"),
}
NO_CELL_LIMIT = 500  # converters give Core ML's LSTM a limit of this or more to mean none


def caveats(a: Model, b: Model) -> Iterator[str]:
    """What is assumed of both models' ops cannot hide a difference between them."""
    yield from (text for name, text in _OF_FORMATS.items() if name in (a.format, b.format))
    ours, theirs = _of_ops(a), _of_ops(b)
    yield from (f"in A, {text}" for text in ours if text not in theirs)
    yield from (f"in B, {text}" for text in theirs if text not in ours)


def _of_ops(model: Model) -> dict[str, None]:
    ops = {node.op for graph in model.graphs.values() for node in graph.walk()}
    of_settings = (text for graph in model.graphs.values() for text in _of_core_ml_settings(graph))
    return dict.fromkeys([*(text for op, text in _OF_OPS.items() if op in ops), *of_settings])


def _of_core_ml_settings(graph: Graph) -> Iterator[str]:
    guarded = set(graph.constants)  # coremltools puts a select before an index that may be negative
    for node in graph.walk():
        guarded.update(node.outputs if node.op == "select" else ())
        if "validate_indices" in node.attributes and node.op.islower() and guarded.isdisjoint(node.inputs[1:2]):
            yield "from iOS 17, Core ML leaves a negative index to the device; it was read as counting from the end"
        if node.attributes.get("params.cellClipThreshold", 0) >= NO_CELL_LIMIT:
            yield f"an LSTM's cellClipThreshold of {NO_CELL_LIMIT} or more was read as no limit"
