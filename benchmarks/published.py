"""Download Kokoro and BERT-base, and convert BERT as its users do. Needs torch, transformers and coremltools.

python benchmarks/published.py FOLDER
"""

import shutil
import sys
from pathlib import Path

import coremltools as ct
import torch
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic
from transformers import BertModel

BERT = "google-bert/bert-base-uncased"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
TOKENS = 128


class Encoder(torch.nn.Module):
    """Token ids in, hidden states out."""

    def __init__(self) -> None:
        super().__init__()
        self.bert = BertModel.from_pretrained(BERT, attn_implementation="eager")

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.bert.encoder(self.bert.embeddings(ids))[0]


def save_bert(folder: Path) -> None:
    model, ids = Encoder().eval(), torch.arange(TOKENS, dtype=torch.int32)[None]
    torch.onnx.export(model, (ids,), folder / "bert.onnx", input_names=["ids"], output_names=["states"], dynamo=False)
    quantize_dynamic(folder / "bert.onnx", folder / "bert-int8.onnx")
    program = torch.export.export(model, (ids,)).run_decompositions({})
    package = ct.convert(program, outputs=[ct.TensorType("states")], skip_model_load=True)
    package.save(str(folder / "bert-fp16.mlpackage"))


def save_kokoro(folder: Path) -> None:
    for published, name in (("model", "kokoro"), ("model_quantized", "kokoro-int8")):
        shutil.copyfile(hf_hub_download(KOKORO, f"onnx/{published}.onnx"), folder / f"{name}.onnx")


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    save_kokoro(target)
    save_bert(target)
