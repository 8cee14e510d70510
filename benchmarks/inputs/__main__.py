"""Write the named inputs that a folder does not have yet.

python -m benchmarks.inputs FOLDER deep10k.onnx deep10k-int8.onnx mil10.txt
"""

import sys
from importlib import import_module
from pathlib import Path

from . import graphs, texts
from .chains import CHAINS
from .onnx_files import PRODUCTS, Style, Writer

MODELS = {  # the architecture, its count and width, and whether the weights are in a file of their own
    "base": (graphs.transformer, 16, 768, False),
    "huge": (graphs.transformer, 20, 2048, True),
    "decoder7b": (graphs.decoder, 32, 4096, True),
    "resnet18": (graphs.resnet, 2, 64, False),
    "deep1k": (graphs.transformer, 40, 8, False),
    "deep10k": (graphs.transformer, 400, 8, False),
    "deep100k": (graphs.transformer, 4000, 8, False),
    "experts4k": (graphs.experts, 1000, 8, False),
    "experts40k": (graphs.experts, 10_000, 8, False),
    "ensemble4k": (graphs.ensemble, 1000, 8, False),
    "ensemble40k": (graphs.ensemble, 10_000, 8, False),
    "matrix100mb": (graphs.matrix, 6250, 4000, True),
    "matrix1gb": (graphs.matrix, 62_500, 4000, True),
}
TEXTS = {  # the smaller of each is as large as that of a real speech or vision encoder
    "mil3k": (texts.mil, 300),
    "mil30k": (texts.mil, 3000),
    "dlc3k": (texts.dlc, 750),
    "dlc30k": (texts.dlc, 7500),
    "lineage1k": (texts.lineage, 500),
    "lineage10k": (texts.lineage, 5000),
}
STYLES = {
    "": Style(original=True),
    "edited": Style(faulty=True),
    **{storage: Style(faulty=True, storage=storage) for storage in PRODUCTS},
    "bf16": Style(original=True, storage="bf16"),
    "weightless": Style(faulty=True, storage="missing"),
    "retrained": Style(seed=1),
    "tuned": Style(drift=0.05),
}
FORMATS = {  # other than ONNX, in which there are only chains
    ".mlmodel": "coreml_files",
    ".mlpackage": "coreml_files",
    ".tflite": "tflite_files",
    ".xml": "openvino_files",
}


def write(path: Path) -> None:
    name, _, style = path.stem.partition("-")
    if name in TEXTS:
        text, blocks = TEXTS[name]
        text(path, blocks, bool(style))
    elif path.suffix in FORMATS:
        import_module(f".{FORMATS[path.suffix]}", __package__).write(path, name, style)
    elif name in CHAINS:
        graphs.chain(Writer(path, STYLES[style], False), name)
    else:
        architecture, count, width, external = MODELS[name]
        architecture(Writer(path, STYLES[style], external), count, width)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[2:]:
        if not (folder / wanted).exists():
            write(folder / wanted)
