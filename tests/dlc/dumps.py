"""Small dumps in the forms that Qualcomm's tools write."""

import csv
import io
from itertools import zip_longest

HEADER = ["Id", "Name", "Type", "Inputs", "Outputs", "Out Dims", "Runtimes", "Parameters"]


def tensor(name, *shape, role="NATIVE", kind="Float_32"):
    cell = f"{name} (data type: {kind}; tensor dimension: [{','.join(map(str, shape))}]; tensor type: {role})"
    return cell + " [NW Input]" * (role == "APP_WRITE")


def given(name, *shape, **details):
    return tensor(name, *shape, role="APP_WRITE", **details)


def static(name, *shape, **details):
    return tensor(name, *shape, role="STATIC", **details)


def layer(name, kind, inputs, outputs, *parameters, dims=()):
    lists = zip_longest(inputs, outputs, dims, ["A D G C"], ["packageName: qti.aisw", *parameters], fillvalue="")
    return [[name, kind, *next(lists)], *(["", "", *row] for row in lists)]


def section(layers, name="net", ports=()):
    numbered = [
        [str(number) if not at else "", *row] for number, rows in enumerate(layers) for at, row in enumerate(rows)
    ]
    note = "Note: The supported runtimes column assumes a processor target of Snapdragon 855"
    return [
        *[[f"Info of graph: {name}"]] * bool(name),
        HEADER,
        *numbered,
        [note],
        [""],
        *ports,
        ["Total parameters: 9"],
    ]


def heading(options="float_bitwidth=32; input_dim=[['x', '1,8,8,3']]; backend="):
    return [
        ["DLC info of: net.dlc"],
        ["Model Version: 7"],
        [""],
        [f"Converter command: qairt-converter; {options}"],
        ["Quantizer command: N/A"],
        ["DLC created with converter version: 2.32.6.1"],
    ]


def as_csv(rows, separator=",", width=0):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(
        [*row, *[""] * (width - len(row))] for row in rows
    )
    return text.getvalue()


def as_table(rows):
    def line(row):
        peers = [other for other in rows if len(other) == len(row)]
        widths = [max(map(len, column)) for column in zip(*peers)]
        cells = "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths)) + " |"
        rule = "-" * len(cells)
        return row[0] if len(row) == 1 else f"{rule}\n{cells}\n{rule}" if "Type" in row else cells

    return "".join(f"{line(row)}\n" for row in rows)


NET = [
    layer(
        "/stem/Conv",
        "Conv2d",
        [given("x", 1, 8, 8, 3), static("onnx::Conv_1", 3, 3, 3, 4), static("bias", 4)],
        [tensor("/stem/Conv_output_0", 1, 4, 4, 4)],
        *("bias_op_name: ", "dilation: [1, 1]", "group: 1", "pad_amount: [[1, 0], [1, 0]]", "stride: [2, 2]"),
        *("param count: 112 (100%)", "MACs per inference: 1k (100%)"),
    ),
    layer(
        "act",
        "ElementWiseNeuron",
        [tensor("/stem/Conv_output_0", 1, 4, 4, 4)],
        [tensor("a|b", 1, 4, 4, 4)],
        "operation: 4",
    ),
    layer(
        "soft", "Softmax", [tensor("a|b", 1, 4, 4, 4)], [tensor("y", 1, 4, 4, 4, role="APP_READ")], "axis: 3", "beta: 1"
    ),
]
PORTS = [
    ["Input Name", "Dimensions", "Type", "Encoding Info"],
    ["x", "1,8,8,3", "Float_32", "No encoding info for this tensor"],
    ["Output Name", "Dimensions", "Type", "Encoding Info"],
    ["y", "1,4,4,4", "Float_32", "No encoding info for this tensor"],
]
ROWS = [*heading(), *section(NET, ports=PORTS)]
