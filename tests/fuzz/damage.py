"""Edits that leave a model well formed as a file, so that the damage gets past its reader."""

import json
import re

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as tflite
from coremltools.proto import Model_pb2
from onnx import ModelProto, helper, numpy_helper

SIZES = [0, 0, 1, 1, 2, 3, 5, -1, -2, 33, 70_000, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]
REALS = [0.0, -1.0, 1e-45, 3e38, -3e38, np.nan, np.inf, -np.inf]
DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "uint64", "bool", "complex64", "object"]


def values(array, chance):
    """With other values, another shape or another type."""
    array = np.array(array)
    match chance.randrange(5):
        case 0 | 1 if array.size and array.dtype.kind in "fiu":
            new = np.array(chance.choice(REALS if array.dtype.kind == "f" else SIZES)).astype(array.dtype)
            array.reshape(-1)[chance.choice([slice(None), chance.randrange(array.size)])] = new
        case 2:
            dtype = chance.choice(DTYPES)
            return np.full(array.shape, "text", object) if "object" in (dtype, array.dtype) else array.astype(dtype)
        case _:
            shape = [min(size, 9) for size in sizes(array.shape, chance) if size >= 0]
            return np.resize(array, chance.choice([shape, [], [1], array.shape[::-1]]))
    return array


def sizes(listed, chance):
    listed = [int(size) for size in listed]
    at = chance.randrange(len(listed) or 1)
    listed[at : at + chance.choice([0, 1, 1, 1, 99])] = chance.choice([[], *[[chance.choice(SIZES)]] * 3])
    return listed


def fields(root, chance):
    """Any field of any protobuf message."""

    def slots(message):
        for field, value in message.ListFields():
            if not field.message_type or field.is_repeated:
                yield message, field
            if field.message_type:
                children = value.values() if hasattr(value, "values") and field.is_repeated else value
                for child in children if field.is_repeated else [value]:
                    yield from slots(child) if hasattr(child, "ListFields") else ()

    found = list(slots(root))
    message, field = chance.choice([slot for slot in found if slot[1].type != slot[1].TYPE_STRING] * 4 + found)
    old = getattr(message, field.name)
    peer = getattr(chance.choice([other for other, same in found if same is field]), field.name)
    try:
        if field.message_type:
            del old[chance.choice(sorted(old)) if hasattr(old, "keys") else chance.randrange(len(old))]
        elif field.is_repeated:
            at = chance.randrange(len(old))
            new = chance.choice(
                {int: SIZES, float: REALS}.get(
                    type(old[0]), [peer[0], old[0][:0]] if old[0] == str(old[0]) else [old[0]]
                )
            )
            old[at : at + chance.choice([0, 1, 1])] = chance.choice([[], [new], [new]])
        else:
            setattr(message, field.name, chance.choice({int: SIZES, float: REALS}.get(type(old), [peer])))
    except (TypeError, ValueError):
        message.ClearField(field.name)


def onnx_model(data, chance):
    model = ModelProto.FromString(data)
    graph = model.graph
    for _ in range(chance.choice([1, 1, 2, 3])):
        node = chance.choice(graph.node or [helper.make_node("Abs", [], [])])
        match chance.randrange(8):
            case 0 | 1 | 2 if stored := [t for t in graph.initializer if t.raw_data and t.name in node.input]:
                tensor = chance.choice(stored)
                try:
                    tensor.CopyFrom(numpy_helper.from_array(values(numpy_helper.to_array(tensor), chance), tensor.name))
                except (KeyError, TypeError, ValueError):  # an earlier edit got there first
                    continue
            case 3 if node.attribute:
                attribute = chance.choice(node.attribute)
                tensor = numpy_helper.from_array(values(np.ones(2, np.float32), chance))
                value = chance.choice([*SIZES[:9], np.nan, 0.5, "text", [1, 0], [0.5], ["text"], tensor])
                attribute.CopyFrom(helper.make_attribute(attribute.name, value))
            case 4 if node.input:
                others = [item.name for item in (*graph.input, *graph.initializer)]
                at = chance.randrange(len(node.input))
                node.input[at : at + chance.choice([0, 1, 1])] = chance.choice(
                    [[], [""], chance.choices(others or [""])]
                )
            case 5 if graph.input:
                shape = chance.choice(graph.input).type.tensor_type.shape
                listed = sizes([dim.dim_value for dim in shape.dim], chance)
                shape.CopyFrom(type(shape)(dim=[{"dim_value": size} for size in listed]))
            case _:
                fields(model, chance)
    return model.SerializeToString()


def coreml_model(data, chance):
    model = Model_pb2.Model.FromString(data)
    for _ in range(chance.choice([1, 1, 2, 4])):
        fields(model, chance)
    return model.SerializeToString(deterministic=True)


def tflite_model(data, chance):
    model = tflite.ModelT.InitFromPackedBuf(bytearray(data))
    for _ in range(chance.choice([1, 1, 2, 3])):
        graph = chance.choice([graph for graph in model.subgraphs if graph.operators])
        operator = chance.choice(graph.operators)
        tensor = graph.tensors[chance.choice([*operator.inputs, *operator.outputs, *graph.inputs])]
        buffer, options = model.buffers[tensor.buffer], operator.builtinOptions
        match chance.randrange(7):
            case 0 | 1 if buffer.data is not None and len(buffer.data) % 4 == 0:
                held = np.frombuffer(buffer.data, "float32" if tensor.type == tflite.TensorType.FLOAT32 else "int32")
                if (changed := values(held, chance)).dtype != object:
                    buffer.data = np.frombuffer(changed.tobytes(), np.uint8)
            case 2 if options and (numbers := [k for k, v in vars(options).items() if isinstance(v, int | float)]):
                key = chance.choice(numbers)
                choices = {float: REALS, int: [0, 1, 3, 99], bool: [False, True]}[type(vars(options)[key])]
                setattr(options, key, chance.choice(choices))
            case 3 if len(operator.inputs):
                operator.inputs = list(operator.inputs)
                at = chance.randrange(len(operator.inputs))
                operator.inputs[at : at + 1] = chance.choice([[], [-1], [*graph.inputs[:1]], [operator.inputs[0]]])
            case 4:
                tensor.type = chance.randrange(19)
            case 5:
                count = chance.choice([1, 1, 3, *(tensor.shape[:1] if tensor.shape is not None else [])]) % 99
                tensor.quantization = scheme = tflite.QuantizationParametersT()
                scheme.scale, scheme.zeroPoint = [chance.choice([0.1, *REALS])] * count, [chance.choice(SIZES)] * count
            case _:
                listed = sizes([] if tensor.shape is None else tensor.shape, chance)
                tensor.shape, tensor.shapeSignature = np.clip(listed, -(2**31), 2**31 - 1).astype(np.int32), None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def text_model(data, chance):
    """MIL text or a DLC dump: a number becomes an awkward one, and a word another word that follows the same sign."""
    text = data.decode()
    for _ in range(chance.choice([1, 1, 2, 3])):
        found = list(
            re.finditer(r"(?<![\w.])(?P<number>-?\d[\w.+-]*)|(?P<sign><|= |: )[A-Za-z_]\w*|(?P<size>, ?\d+)", text)
        )
        match = chance.choice(found)
        if match["number"]:
            new = chance.choice(["inf", "nan", "0", "-1"] if "p" in match[0] or "." in match[0] else SIZES)
        else:
            new = (
                "" if match["size"] else chance.choice([other[0] for other in found if other["sign"] == match["sign"]])
            )
        text = f"{text[: match.start()]}{new}{text[match.end() :]}"
    return text.encode()


def lineage_report(data, chance):
    report = json.loads(data)
    for _ in range(chance.choice([1, 2, 9])):
        entries = report[chance.choice(["records", "lineage_events"])]
        entry, other = chance.choices(entries, k=2)
        key = chance.choice(list(entry))
        entry[key] = chance.choice([other.get(key), other.get(key), None, "", [], [{}], chance.choice(SIZES)])
    return json.dumps(report).encode()
