"""Everything that a DLC dump says is compared, listed as not compared, or known to have no effect."""

import json

import numpy as np

from mdiff.readers.dlc.fields import parameter
from tests.dlc.dumps import as_csv, heading, layer, section, tensor
from tests.dlc.test_ops import CASES, IMAGE
from tests.fields import assert_excused, object_changes, unnoticed_fields

WITHOUT_EFFECT = {
    **dict.fromkeys(("*.keep_dims", "*.rounding_mode", "*.scale_height"), "the outputs' shapes say it"),
    **dict.fromkeys(("Reshape.shape", "Split.split_index"), "the outputs' shapes say it"),
    "Conv2d.padding_size_strategy": "the amounts say it",
    "ElementWiseNeuron.[ab]*": "HardSwish has a fixed slope and shift",
    **dict.fromkeys(("Pool*.pad_amount", "PoolAvg2d.stride"), "where no window reaches the padding, or there is one"),
    "Resize.exclude_outside": "the nearest neighbour is never outside",
    "StridedSlice.ranges": "any negative end of a backward slice is its start",
}

PADS = "pad_amount: [[0, 0], [0, 0]]"
# What the tools print beyond the cases of test_ops.py: the op, the shapes of its inputs and its output, and parameters.
MORE = [
    (
        "Conv2d",
        [IMAGE, (1, 1, 2, 4)],
        IMAGE,
        ["group: 2", "stride: [1, 1]", "dilation: [1, 1]", PADS, "padding_size_strategy: 5"],
    ),
    (
        "PoolAvg2d",
        [IMAGE],
        (1, 3, 3, 4),
        [
            "filter_size: [3, 3]",
            "stride: [2, 2]",
            "pad_amount: [[1, 1], [1, 0]]",
            "count_pad_for_edges: True",
            "rounding_mode: 0",
        ],
    ),
    (
        "ResizeBilinear",
        [IMAGE],
        (1, 10, 12, 4),
        ["align_corners: False", "half_pixel_centers: True", "scale_height: 2", "antialias: False"],
    ),
    (
        "Resize",
        [IMAGE],
        (1, 7, 9, 4),
        ["interpolation_mode: 0", "transformation_mode: 3", "exclude_outside: False"],
    ),
    ("DepthToSpace", [IMAGE], (1, 10, 12, 1), ["block_size: [2, 2]"]),
    ("ElementWiseNeuron", [(9,)], (9,), ["neuron_type: HardSwish", "alpha: 0.16666667", "beta: 0.5"]),
    ("Elu", [(9,)], (9,), ["alpha: 0.5"]),
    ("Eltwise_Unary", [(9,)], (9,), ["operation: 40"]),
    ("Pad", [(2, 3)], (3, 3), ["pad_amount: [[1, 0], [0, 0]]", "pad_constant_value: 0.5"]),
    ("Reshape", [(2, 3)], (6,), ["shape: [6]"]),
    ("Argmax", [(3, 3)], (3,), ["axis: 1", "keep_dims: False"]),
    ("Gather", [(3, 3), (3,)], (3, 3), ["axis: 1"]),
    ("L2Norm", [(3, 3)], (3, 3), ["axis: 1", "epsilon: 0.1"]),
    ("CumulativeSum", [(3, 3)], (3, 3), ["axis: 1", "exclusive: False", "reverse: False"]),
    ("Invented", [(3,)], (3,), ["setting: 1", "switch: False"]),
]


def described(kind, inputs, outputs, parameters):
    values = json.loads(json.dumps(dict(map(parameter, parameters))))  # with lists, which can be changed
    return {kind: values | {"inputs": list(map(list, inputs)), "outputs": list(map(list, outputs))}}


def samples():
    for kind, shapes, parameters, reference in CASES:
        results = reference(*map(np.ones, shapes))
        yield described(
            kind, shapes, [y.shape for y in (results if isinstance(results, list) else [results])], parameters
        )
    for kind, shapes, result, parameters in MORE:
        yield described(kind, shapes, [result], parameters)


def save_op(op, folder):
    ((kind, values),) = op.items()
    inputs = [tensor(f"x{at}", *shape, role="APP_WRITE") for at, shape in enumerate(values["inputs"])]
    outputs = [tensor(f"y{at}", *shape, role="APP_READ") for at, shape in enumerate(values["outputs"])]
    parameters = [f"{key}: {value}" for key, value in values.items() if key not in ("inputs", "outputs")]
    (folder / "op.csv").write_text(as_csv(section([layer("op", kind, inputs, outputs, *parameters)])))
    return folder / "op.csv"


def test_each_parameter_and_size_is_accounted_for(tmp_path):
    unnoticed = set()
    for i, op in enumerate(samples()):
        (folder := tmp_path / str(i)).mkdir()
        unnoticed |= unnoticed_fields(op, object_changes, save_op, folder)
    assert_excused(unnoticed, WITHOUT_EFFECT)


def save_quantised(fields, folder):
    def cell(name, role):
        return tensor(name, *fields[name]["shape"], role=role, kind="{family}_{bits}".format(**fields[name]))

    def encoding(name):
        return "bitwidth {bitwidth}, min {min}, max {max}, scale {scale}, offset {offset}".format(**fields[name])

    lines = [f"{name} encoding : {encoding(name)}" for name in "xwhy"]
    reported = f"param count: {fields['count']} (100%)", f"MACs per inference: {fields['macs']} (100%)"
    layers = [
        layer(
            fields["name"],
            fields["op"],
            [cell("x", "APP_WRITE"), cell("w", "STATIC")],
            [cell("h", "NATIVE")],
            *lines[:3],
            *reported,
        ),
        layer("act", "Tanh", [cell("h", "NATIVE")], [cell("y", "APP_READ")], lines[3]),
    ]
    layers[0][0][-2:] = fields["runtimes"], f"packageName: {fields['package']}"
    ports = [["Input Name", "Dimensions", "Type", "Encoding Info"], ["x", "2,3", "uFxp_8", encoding("x")]]
    rows = [*heading(f"float_bitwidth={fields['option']}"), *section(layers, fields["graph"], ports)]
    (folder / "net.csv").write_text(as_csv(rows))
    return folder / "net.csv"


def test_each_field_around_the_parameters_is_accounted_for(tmp_path):
    coded = {"family": "uFxp", "bits": 8, "bitwidth": 8, "min": -1.0, "max": 1.55, "scale": 0.01, "offset": -100}
    fields = {name: coded | {"shape": shape} for name, shape in zip("xwhy", ([2, 3], [4, 3], [2, 4], [2, 4]))}
    fields |= {"name": "fc", "op": "FullyConnected", "graph": "net", "runtimes": "A D", "package": "qti.aisw"}
    fields |= {"count": 12, "macs": 24, "option": 32}
    unnoticed = unnoticed_fields(fields, object_changes, save_quantised, tmp_path, weights=False)
    without_effect = {"graph": "a name", "name": "a name", "?.m[ia][nx]": "they follow from the scale and the offset"}
    without_effect |= {"[hy].shape": "the computed shape is compared", "w.*": "listed with the weight as not compared"}
    assert_excused(unnoticed, without_effect)
