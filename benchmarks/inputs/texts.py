"""The text formats, at any size: MIL programs, DLC dumps and lineage reports. An edited one has one fault."""

import csv
import json
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

WIDTH = 64
SHAPE = f"[16, {WIDTH}]"


def mil(path: Path, blocks: int, edited: bool) -> None:
    """10 statements a block. The weights file is left out, as when the text is shared alone."""
    header = f"program(1.3)\n{{\n    func main<ios18>(tensor<fp16, {SHAPE}> x_0) {{\n"
    lines = (line for i in range(blocks) for line in _mil_block(i, edited and i == blocks // 2))
    path.write_text(header + "".join(f"        {line};\n" for line in lines) + f"    }} -> (x_{blocks});\n}}\n")


def _mil_block(i: int, wrong: bool) -> Iterator[str]:
    def const(kind: str, name: str, value: str) -> str:
        return f'{kind} {name}_{i} = const()[name = string("layers_{i}_{name}"), val = {kind}({value})]'

    def op(name: str, call: str) -> str:
        return f'tensor<fp16, {SHAPE}> {name} = {call}[name = string("{name}")]'

    shapes = {"gamma": [WIDTH], "beta": [WIDTH], "weight": [WIDTH, WIDTH], "bias": [WIDTH]}
    for number, (name, shape) in enumerate(shapes.items(), 4 * i + 1):
        blob = f'BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64({number << 14}))'
        yield const(f"tensor<fp16, {shape}>", name, blob)
    yield const("tensor<int32, [1]>", "axes", "[-1]")
    yield const("fp16", "epsilon", "0x1p-7" if wrong else "0x1.5p-17")
    settings = ", ".join(f"{name} = {name}_{i}" for name in ("axes", "beta", "epsilon", "gamma"))
    yield op(f"norm_{i}", f"layer_norm({settings}, x = x_{i})")
    yield op(f"linear_{i}", f"linear(bias = bias_{i}, weight = weight_{i}, x = norm_{i})")
    yield op(f"silu_{i}", f"silu(x = linear_{i})")
    yield op(f"x_{i + 1}", f"add(x = x_{i}, y = silu_{i})")


def dlc(path: Path, blocks: int, edited: bool) -> None:
    """4 layers a block."""
    rows = [["DLC info of: model.dlc"], ["Info of graph: model"]]
    rows.append(["Id", "Name", "Type", "Inputs", "Outputs", "Out Dims", "Runtimes", "Parameters"])
    layers = (layer for i in range(blocks) for layer in _dlc_block(i, blocks, edited and i == blocks // 2))
    for number, (name, kind, inputs, output, parameters) in enumerate(layers):
        first, *rest = zip_longest(inputs, [output], [f"16x{WIDTH}"], ["A D G C"], parameters, fillvalue="")
        rows += [[str(number), name, kind, *first], *(["", "", "", *cells] for cells in rest)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([*rows, [f"Total parameters: {blocks * WIDTH * (WIDTH + 3)}"]])


def _dlc_block(i: int, blocks: int, wrong: bool) -> Iterator[tuple[str, str, list[str], str, list[str]]]:
    def tensor(name: str, role: str = "NATIVE", shape: str = f"16,{WIDTH}") -> str:
        return f"{name} (data type: Float_32; tensor dimension: [{shape}]; tensor type: {role})"

    def static(name: str, shape: str = str(WIDTH)) -> str:
        return tensor(f"layers.{i}.{name}", "STATIC", shape)

    x = tensor(f"x_{i}", "NATIVE" if i else "APP_WRITE")
    y = tensor(f"x_{i + 1}", "NATIVE" if i + 1 < blocks else "APP_READ")
    norm, linear, tanh = (tensor(f"/layers.{i}/{name}_output_0") for name in ("norm", "linear", "tanh"))
    settings = ["axes: [1]", f"epsilon: {0.01 if wrong else 1e-05}"]
    yield f"/layers.{i}/norm", "LayerNorm", [x, static("gamma"), static("beta")], norm, settings
    yield f"/layers.{i}/fc", "FullyConnected", [norm, static("weight", f"{WIDTH},{WIDTH}"), static("bias")], linear, []
    yield f"/layers.{i}/tanh", "ElementWiseNeuron", [linear], tanh, ["operation: 8"]
    yield f"/layers.{i}/add", "Eltwise_Binary", [x, tanh], y, ["operation: 0"]


def lineage(path: Path, blocks: int, edited: bool) -> None:
    """2 records a block: a convolution, and the activation that was fused into it."""
    records: list[dict[str, Any]] = []
    events: list[dict[str, Any]] = []
    for i in range(blocks):
        target = f"wa/layers.{i}/output_nhwc"
        for op in ("Conv", "Relu"):
            name = f"wa/layers.{i}/{op}"
            events.append({"event_index": len(events), "kind": "rename_tensor", "from": f"{name}_0", "to": target})
            source = {"onnx_op_type": op, "onnx_op_name": name, "onnx_output_name": f"{name}_0"}
            producer = "DEPTHWISE_CONV_2D" if edited and i == blocks // 2 else "CONV_2D"
            fate = {"resolved_tflite_tensor_name": target, "producer_operator_index": i, "producer_op_type": producer}
            history = {"status": "rewritten", "exists_in_final_model": True, "rewrite_events": events[-1:]}
            records.append({"identifier": len(records), **source, **fate, **history})
    path.write_text(json.dumps({"schema_version": 1, "lineage_events": events, "records": records}, indent=2))
