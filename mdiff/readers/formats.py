"""The formats that mdiff reads, and the files that it knows and refuses. Nothing heavy is imported here.

A format is one row of `FORMATS` and one package, `mdiff.readers.<name>`, with a `read(path) -> Model`.
"""

import re
from dataclasses import dataclass

LFS_POINTER = b"version https://git-lfs.github.com/spec/"


@dataclass(frozen=True, kw_only=True)
class Signs:
    """How a kind of file is recognised. Any one sign is enough; all but the last two are regular expressions."""

    magic: bytes = b""  # matches at the first byte
    zip_member: str = ""  # is found in the path of a member
    folder: str = ""  # is found in the name of an entry
    text: str = ""  # is found near the start
    protobuf_fields: range = range(0)  # holds the number of a top-level message
    sidecar: tuple[str, str] = ("", "")  # the suffix of its weights file, and that of the model beside it


@dataclass(frozen=True)
class Format(Signs):
    name: str  # of its package, and its models' `format`
    title: str  # as it stands in "Reads ONNX, ... and ..."
    decorations: tuple[str, ...] = ()  # what its converters add to the name of a node: "^prefix" or "suffix"


@dataclass(frozen=True)
class Refusal(Signs):
    message: str  # what the file is, and what to do about it


FORMATS = (
    Format("onnx", "ONNX", (r"_output_\w+", "_quant"), protobuf_fields=range(7, 8)),
    Format(
        "coreml",
        "Core ML",
        ("_cast_fp16", "_to_fp16"),
        zip_member=r"\.mlmodel$|\.mil$|\.espresso\.net$|\.mlpackage/|\.mlmodelc/",
        folder=r"^(Manifest\.json|Data|model\.(mil|mlmodel|espresso\.net)|model0)$",
        text=r'\bprogram\s*\(\s*\d+\.\d+\s*\)\s*([\[{]|\Z)|"model\.espresso\.weights"',
        protobuf_fields=range(200, 2**29),
    ),
    Format("pt2", "PyTorch .pt2", zip_member=r"(^|/)(archive_format|serialized_exported_program\.json)$"),
    Format("tflite", "TFLite", ("^wa/", r":\d+"), magic=rb".{4}TFL3"),
    Format("executorch", "ExecuTorch", magic=rb".{4}ET12", sidecar=(".ptd", ".pte")),
    Format(
        "openvino",
        "OpenVINO IR",
        ("_compressed",),
        folder=r"^openvino_model\.xml$",
        text=r"\A\s*(<[?!][^\0]*?)?<net[\s>]",
        sidecar=(".bin", ".xml"),
    ),
    Format(
        "dlc",
        "Qualcomm DLC dumps",
        ("_2d", "_fc"),
        text=r"DLC info (of|for):|(?im:^(?=[\w ,;|\t\"\xa0]+$)(?=.*\bId\b)(?=.*\bName\b)(?=.*\bType\b).*\bInputs\b)",
    ),
    Format(
        "lineage",
        "onnx2tf lineage reports",
        text=r'"(lineage_events|total_onnx_node_outputs|resolved_tflite_tensor_name)"\s*:',
    ),
)

TITLES = f"{', '.join(format.title for format in FORMATS[:-1])} and {FORMATS[-1].title}"

_WEB_PAGE = "a web page, not the model; download the file by its raw link (on Hugging Face, /resolve/ for /blob/)"
_WEIGHTS_ONLY = "{} weights, which hold no graph; export the model to ONNX and pass that"

NO_MODEL_IN_FOLDER = "a folder, but no .mlpackage, and it holds neither a model.mil nor an openvino_model.xml"
BINARY_DLC = Refusal(
    "a binary DLC; run `qairt-dlc-info -i model.dlc -s model.csv` and pass the CSV",
    magic=rb"\xd5\x0a|.{4}NET[DP]",
    zip_member=r"^dlc\.metadata|^model\.params",
)

# These may quote a model, so they are tried before the formats.
_ABOUT_MODELS = (
    Refusal(_WEB_PAGE, text=r"(?i)\A\s*<(!doctype html|html|head|body)"),
    Refusal(
        "a summary of rewrites, which holds no graph; pass the models that it was made from",
        text=r"(?m)^mdiff summary|^ +\d+ nodes, weights [0-9a-f]{12}$|ExecutionProvider\n +unchanged$",
    ),
    Refusal(
        "an mdiff export, not a model; pass the models, and give the export to --accept", text=r'"comparisons"\s*:'
    ),
)
_OTHERS = (
    Refusal("in ONNX Runtime's .ort format; pass the .onnx file that it was made from", magic=rb".{4}ORTM"),
    Refusal(
        "a PyTorch checkpoint; save `torch.export.export(model, inputs)` with `torch.export.save` and pass that",
        magic=rb"\x80[\x02-\x05][\x8a\x95c}]",
        zip_member=r"(^|/)data\.pkl$",
    ),
    BINARY_DLC,
    Refusal("ExecuTorch weights, which hold no graph; pass the .pte file that uses them", magic=rb".{4}FT01"),
    Refusal(
        "ONNX as text or JSON; load it with `onnx.load`, save it under a name that ends in .onnx, and pass that",
        text=r'\A\s*[<{]?\s*"?ir_?[vV]ersion"?\s*:',
    ),
    Refusal(_WEIGHTS_ONLY.format("GGUF"), magic=rb"GGUF"),
    Refusal(_WEIGHTS_ONLY.format("safetensors"), magic=rb'.{4}\0{4}\{"'),
    Refusal("a Keras HDF5 file; convert it to TFLite or ONNX and pass that", magic=rb"\x89HDF"),
    Refusal("compressed with gzip; unpack it first", magic=rb"\x1f\x8b"),
    Refusal("a Git LFS pointer, not the model; fetch the real file with `git lfs pull`", magic=re.escape(LFS_POINTER)),
    Refusal(_WEB_PAGE, text=r"\A\s*<(\?xml|!--)"),
    Refusal("the file is empty", text=r"\A\s*\Z"),
)

KNOWN: tuple[Format | Refusal, ...] = (*_ABOUT_MODELS, *FORMATS, *_OTHERS)  # the first that fits is taken
