"""Damages sound models at random. For a longer run: `python -m tests.onnx.fuzzing FIRST_SEED COUNT`."""

import random
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from onnx import ModelProto, helper, numpy_helper, parser

from mdiff.errors import MdiffError
from mdiff.readers import read
from tests.onnx import test_graphs, test_opsets, test_runtime_ops
from tests.onnx.models import floats, model_of

EDGES = [0, 1, -1, 2, 3, 7, 33, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]


@cache
def sound_models():
    cases = test_opsets.CASES + test_runtime_ops.FUSED + test_runtime_ops.ATTENDING + test_runtime_ops.QUANTISED
    large = helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(floats(4100)))
    stepped_over = model_of([large, helper.make_node("Add", ["c", "w"], ["y"])], (), {"w": floats(4100)})
    values, indices = numpy_helper.from_array(floats(1), "s"), helper.make_tensor("i", 7, [1], [2])
    stepped_over.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    structured = [stepped_over, *map(parser.parse_model, (test_graphs.CONTROL_FLOW, test_graphs.FUNCTIONS))]
    return [model.SerializeToString() for model in [case.values[0] for case in cases] + structured * 20]


def damage_bytes(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 6])):
        reach = min(len(data), chance.choice([200, len(data)]))  # the ends hold the structure, the middle weights
        at = chance.randint(-reach, reach)
        data[at : at + chance.choice([1, 1, 1, 0, 9]) or None] = chance.randbytes(chance.choice([1, 1, 1, 0, 4]))
    return bytes(data)


def damage_fields(data, chance):
    """Leaves a valid protobuf, so that the damage reaches the translations."""

    def slots(message):
        for field, value in message.ListFields():
            yield message, field
            for child in (value if field.is_repeated else [value]) if field.message_type else ():
                yield from slots(child)

    model = ModelProto.FromString(data)
    for message, field in chance.sample(list(slots(model)), chance.choice([1, 1, 3])):
        value = chance.choice([*EDGES, "", "x0", "y", b"", b"\xff"])
        try:
            if field.is_repeated and not field.message_type:
                getattr(message, field.name)[chance.choice([0, -1])] = value
            else:
                setattr(message, field.name, value)
        except (AttributeError, TypeError, ValueError):
            message.ClearField(field.name)
    return model.SerializeToString()


def fuzz(seeds, path):
    outcomes = Counter()
    for seed in seeds:
        chance = random.Random(seed)
        path.write_bytes(chance.choice([damage_bytes, damage_fields])(chance.choice(sound_models()), chance))
        try:
            for tensor in read(path).graphs["main"].constants.values():
                assert tensor.absent or tensor.array().shape == tensor.shape
            outcomes["opened"] += 1
        except MdiffError:
            outcomes["refused"] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    return outcomes


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with TemporaryDirectory() as folder:
        print(fuzz(range(first, first + count), Path(folder, "fuzzed.onnx")))
