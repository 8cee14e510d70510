"""The sound models that the fuzzers start from, and the edits that suit each kind."""

import json
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from shutil import make_archive
from tempfile import TemporaryDirectory
from typing import NamedTuple

from onnx import helper, numpy_helper, parser

from tests import FIXTURES
from tests.coreml import cases, test_compressed, test_fields, test_networks
from tests.coreml.support import SPECIFICATION, WEIGHTS, convert, ct, program, weight_file
from tests.coreml.test_ops import NOT_IN_NETWORKS
from tests.coreml.test_text import CHOICES, RANGE, VERSION_1_0, VERSION_1_3
from tests.dlc import dumps
from tests.engine.random_graphs import random_model
from tests.executorch import fuzzing as executorch
from tests.executorch.programs import FOLDER as PROGRAMS
from tests.fuzz import corruption, damage
from tests.onnx import test_graphs, test_opsets, test_runtime_ops
from tests.onnx.models import floats, model_of
from tests.openvino import fuzzing as openvino
from tests.pt2 import fuzzing as pt2
from tests.tflite import test_fields as tflite_fields
from tests.tflite import test_metadata, test_models, test_stablehlo, test_variables
from tests.tflite import test_ops as tflite_ops


class Family(NamedTuple):
    corrupt: Callable  # for the readers
    damage: Callable  # for the whole program
    models: list[tuple[bytes, bytes]]  # each with the side file that lies beside it
    side_file: str = "weights/weight.bin"  # where; "{}" is the model's name
    corrupt_side_file: Callable = corruption.weight_records


def _alone(damage, models, corrupt=corruption.any_bytes):
    return Family(corrupt, damage, [(model, b"") for model in models])


def _mil_text():
    flexible = (VERSION_1_3.replace(" x) {", f" x) {note} {{") for note in (RANGE, CHOICES))
    programs = [(text.encode(), weight_file(floats(4, 3))) for text in (VERSION_1_0, VERSION_1_3, *flexible)]
    return Family(corruption.tokens, damage.text_model, programs)


def _compiled():
    ports = {"inputSchema": [{"name": "x", "colorspace": "RGB"}], "outputSchema": [{"name": "y"}]}
    described = {"author": "a", "userDefinedMetadata": {"k": "v"}, "functions": [{"name": "main", **ports}], **ports}
    models = [(VERSION_1_3.encode(), json.dumps([described | {"defaultFunctionName": "main"}]).encode())]
    return Family(corruption.tokens, damage.text_model, models, "metadata.json", corruption.tokens)


def _dlc():
    tables = [write(dumps.ROWS).encode() for write in (dumps.as_csv, dumps.as_table)]
    return _alone(damage.text_model, tables, corruption.tokens)


def _openvino():
    models, weights = openvino.sound()
    return Family(corruption.tokens, openvino.damaged, [(it, weights) for it in models], "{}.bin", corruption.any_bytes)


def _openvino_conversions():
    models = [(path.read_bytes(), path.with_suffix(".bin").read_bytes()) for path in sorted(FIXTURES.glob("*/*-*.xml"))]
    return Family(corruption.tokens, openvino.damaged, models, "{}.bin", corruption.any_bytes)


def _executorch_data():
    paths = sorted(PROGRAMS.glob("*.ptd"))
    models = [(path.with_suffix(".pte").read_bytes(), path.read_bytes()) for path in paths]
    return Family(corruption.any_bytes, executorch.damaged, models, "{}.ptd", corruption.any_bytes)


def _stored(pattern):
    return [path.read_bytes() for path in sorted(FIXTURES.glob(pattern))]


def _made(make, *arguments):
    """What `make` saves in the folder that it is given last: a file, or a package's two."""
    with TemporaryDirectory() as folder:
        return _parts(path) if (path := make(*arguments, Path(folder))).is_dir() else (path.read_bytes(), b"")


def _parts(package):
    weights = (package / WEIGHTS).read_bytes() if (package / WEIGHTS).exists() else b""
    return (package / SPECIFICATION).read_bytes(), weights if corruption.RECORD_MARKER in weights else b""


def _coreml(models):
    return Family(corruption.any_bytes, damage.coreml_model, list(models))


def _network(case, folder):
    return convert(program(case.build, case.inputs, ct.target.iOS15), folder, "neuralnetwork")


def _compressed():
    def package(weight, target, folder):
        return test_compressed.with_weight(weight, target, folder)[0]

    tables = (test_compressed.OLD, ct.target.iOS16), (test_compressed.NEW, ct.target.iOS18)
    return [_made(package, weight, target) for table, target in tables for weight in table.values()]


def _pipelines():
    first, last = test_networks.dense(floats(5, 2)).spec, test_networks.regressor([1] * 5)
    specs = test_networks.pipeline(first, test_networks.pipeline(last)), test_fields.network()
    return [spec.SerializeToString() for spec in (*specs, test_networks.small_cnn().spec)]


def _zipped(folder):
    return Path(make_archive(folder / "model", "zip", FIXTURES / "unet", "fp16.mlpackage"))


def _tflite_structures():
    whole = tflite_fields.Flatbuffer()
    whole.table = tflite_fields.whole()
    models = whole, test_variables.accumulator(1), test_stablehlo.cases("NEG", "SIN"), test_stablehlo.attention()
    makers = (partial(maker, name="model") for maker in (test_metadata.classifier, test_models.detector))
    return [_made(make)[0] for make in (*(model.save for model in models), *makers)]


def _onnx_ops():
    cases = test_opsets.CASES + test_runtime_ops.FUSED + test_runtime_ops.ATTENDING + test_runtime_ops.QUANTISED
    large = helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(floats(4100)))
    stepped_over = model_of([large, helper.make_node("Add", ["c", "w"], ["y"])], (), {"w": floats(4100)})
    values, indices = numpy_helper.from_array(floats(1), "s"), helper.make_tensor("i", 7, [1], [2])
    stepped_over.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    structured = [stepped_over, *map(parser.parse_model, (test_graphs.CONTROL_FLOW, test_graphs.FUNCTIONS))]
    return [model.SerializeToString() for model in [case.values[0] for case in cases] + structured * 20]


def _tflite_ops():
    def saved(op, operands, table, results, options):
        model = tflite_ops.single(op, operands, table, [((2, 3), dtype) for dtype in results], options)
        return model.save(Path(folder)).read_bytes()

    with TemporaryDirectory() as folder:
        return [saved(*case.values) for case in tflite_ops.CASES]


# Each is made when it is first asked for, since converting takes seconds.
FAMILIES = {
    "onnx ops": lambda: _alone(damage.onnx_model, _onnx_ops()),
    "random onnx": lambda: _alone(damage.onnx_model, [random_model(seed).SerializeToString() for seed in range(40)]),
    "onnx": lambda: _alone(damage.onnx_model, _stored("*/*.onnx")),
    "tflite ops": lambda: _alone(damage.tflite_model, _tflite_ops()),
    "tflite structures": lambda: _alone(damage.tflite_model, _tflite_structures()),
    "tflite": lambda: _alone(damage.tflite_model, _stored("*/float32.tflite")),
    "program ops": lambda: _coreml(_made(convert, program(it.build, it.inputs)) for it in cases.CASES.values()),
    "network ops": lambda: _coreml(_made(_network, cases.CASES[it]) for it in cases.CASES if it not in NOT_IN_NETWORKS),
    "compressed weights": lambda: _coreml(_compressed()),
    "pipelines": lambda: _alone(damage.coreml_model, _pipelines()),
    "neural network": lambda: _alone(damage.coreml_model, _stored("*/*.mlmodel")),
    "int8 package": lambda: _coreml([_parts(FIXTURES / "resnet/int8.mlpackage")]),
    "fp16 package": lambda: _coreml([_parts(FIXTURES / "unet/fp16.mlpackage")]),
    "zipped package": lambda: _alone(corruption.any_bytes, [_made(_zipped)[0]]),
    "mil text": _mil_text,
    "compiled program": _compiled,
    "dlc dump": _dlc,
    "openvino ops": _openvino,
    "openvino": _openvino_conversions,
    "executorch": lambda: _alone(executorch.damaged, executorch.sound()),
    "executorch data": _executorch_data,
    "pt2": lambda: _alone(pt2.damaged, pt2.sound(), pt2.corrupt),
    "deflated pt2": lambda: _alone(corruption.any_bytes, pt2.deflated()),
    "lineage": lambda: _alone(damage.lineage_report, _stored("*/lineage.json")),
}


@cache
def family_called(name):
    return FAMILIES[name]()
