"""Download Kokoro, SmolLM2 and BERT-base, and convert BERT. Needs torch, transformers and coremltools.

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
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DOWNLOADS = {
    "kokoro.onnx": (KOKORO, "onnx/model.onnx"),
    "kokoro-int8.onnx": (KOKORO, "onnx/model_quantized.onnx"),
    "smol.onnx": (SMOL, "onnx/model.onnx"),
    "smol-q4f16.onnx": (SMOL, "onnx/model_q4f16.onnx"),
}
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


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    for name, published in DOWNLOADS.items():
        shutil.copyfile(hf_hub_download(*published), target / name)
    save_bert(target)
