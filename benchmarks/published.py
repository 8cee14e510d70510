"""Download pretrained models, and convert them as their users do. docs/contributing.md says what this needs.

python benchmarks/published.py FOLDER [kokoro] [bert] [smol] [minilm] [samples] [pytorch] [executorch]
"""

import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path
from pydoc_data.topics import topics
from types import SimpleNamespace

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from inputs import chains, compression

BERT = "google-bert/bert-base-uncased"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
MINILM = "Xenova/all-MiniLM-L6-v2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 128
CHAINS = ("small_layers", "layers")


class Encoder(torch.nn.Module):
    """Token ids in, hidden states out."""

    def __init__(self) -> None:
        from transformers import BertModel

        super().__init__()
        self.bert = BertModel.from_pretrained(BERT, attn_implementation="eager")

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.bert.encoder(self.bert.embeddings(ids))[0]


class Layer(torch.nn.Module):
    """One of a chain, with its weight in bfloat16, or as PT2E leaves codes."""

    def __init__(self, weight: compression.Array, storage: str) -> None:
        super().__init__()
        self.storage = storage
        codes, scales = compression.linear(weight, *((4, 32) if storage == "int4_blocks" else (8,)))
        self.register_buffer("weight", torch.tensor(weight).bfloat16() if storage == "bf16" else torch.tensor(codes))
        self.register_buffer("scales", torch.tensor(scales).squeeze(1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        ops, coded = torch.ops.quantized_decomposed, (self.weight, self.scales, None)
        weight = {
            "bf16": self.weight.float,
            "int8": lambda: ops.dequantize_per_channel(*coded, 0, -127, 127, torch.int8),
            "int4_blocks": lambda: ops.dequantize_per_channel_group(*coded, -7, 7, torch.int8, 32, torch.float32),
        }[self.storage]()
        return torch.nn.functional.linear(x, weight).relu()


def save_kokoro(folder: Path) -> None:
    for published, name in (("model", "kokoro"), ("model_quantized", "kokoro-int8")):
        shutil.copyfile(hf_hub_download(KOKORO, f"onnx/{published}.onnx"), folder / f"{name}.onnx")


def save_bert(folder: Path) -> None:
    import coremltools as ct
    from onnxruntime.quantization import quantize_dynamic

    model, ids = Encoder().eval(), torch.arange(TOKENS, dtype=torch.int32)[None]
    torch.onnx.export(model, (ids,), folder / "bert.onnx", input_names=["ids"], output_names=["states"], dynamo=False)
    quantize_dynamic(folder / "bert.onnx", folder / "bert-int8.onnx")
    program = torch.export.export(model, (ids,)).run_decompositions({})
    package = ct.convert(program, outputs=[ct.TensorType("states")], skip_model_load=True)
    package.save(str(folder / "bert-fp16.mlpackage"))


def save_smol(folder: Path) -> None:
    """With its cache. In the q4f16 form, products have weights of four bits, and all else is in half precision."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel
    from optimum.exporters.onnx import main_export

    with tempfile.TemporaryDirectory() as exported:
        main_export(SMOL, exported, task="text-generation-with-past", do_validation=False)
        shutil.move(Path(exported) / "model.onnx", folder / "smol.onnx")
    quantiser = MatMulNBitsQuantizer(onnx.load(folder / "smol.onnx"), block_size=32, is_symmetric=True)
    quantiser.process()
    half = convert_float_to_float16(quantiser.model.model, keep_io_types=True)
    OnnxModel.graph_topological_sort(half.graph)
    onnx.save(half, folder / "smol-q4f16.onnx")


def save_minilm(folder: Path) -> None:
    """With its static QDQ form, samples of 8 sentences from Python's manual, and the QDQ form's tensors as a dump."""
    from onnxruntime.quantization import qdq_loss_debug, quantize_static
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_truncation(32)
    tokenizer.enable_padding(length=32)
    encoded = tokenizer.encode_batch([line for text in topics.values() for line in text.split(". ") if len(line) > 40])
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    samples = [
        {name: np.array([getattr(each, field) for each in encoded[at : at + 8]]) for name, field in fields.items()}
        for at in range(0, 160, 8)
    ]
    base, quantised = folder / "minilm.onnx", folder / "minilm-qdq.onnx"
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), base)
    quantize_static(base, quantised, SimpleNamespace(get_next=iter([*samples[16:], None]).__next__))
    (folder / "minilm-samples").mkdir(exist_ok=True)
    for number, sample in enumerate(samples[:16]):
        np.savez(folder / f"minilm-samples/{number:02}.npz", **sample)
    np.savez(folder / "minilm.npz", **samples[0])
    with tempfile.TemporaryDirectory() as scratch:
        qdq_loss_debug.modify_model_output_intermediate_tensors(quantised, exposed := f"{scratch}/exposed.onnx")
        dump = qdq_loss_debug.collect_activations(exposed, samples[:1])
    np.savez(folder / "minilm-dump.npz", **{name: values for name, [values] in dump.items()})


def save_samples(folder: Path) -> None:
    """At the sizes that mdiff chooses by itself. Kokoro's style has the spread of a voice, which sets the duration."""
    random = np.random.default_rng(0)
    style, speed = random.normal(0, 0.15, (1, 256)).astype(np.float32), np.ones(1, np.float32)
    np.savez(folder / "kokoro.npz", input_ids=random.integers(1, 178, (1, 23)), style=style, speed=speed)
    names = (f"past_key_values.{layer}.{part}" for layer in range(30) for part in ("key", "value"))
    cache = {name: random.standard_normal((2, 3, 17, 64), np.float32) for name in names}
    ids, mask, positions = random.integers(0, 49152, (2, 23)), np.ones((2, 40), int), np.tile(np.arange(17, 40), (2, 1))
    np.savez(folder / "smol.npz", input_ids=ids, attention_mask=mask, position_ids=positions, **cache)


def save_programs(folder: Path) -> None:
    import torch.ao.quantization.fx._decomposed  # it registers the ops

    for chain, storage in product(CHAINS, ("bf16", "int8", "int4_blocks")):
        model = torch.nn.Sequential(*(Layer(weight, storage) for weight in chains.weights(chain)))
        program = torch.export.export(model, (torch.zeros(chains.ends(chain)[0]),))
        torch.export.save(program, folder / f"{chain}-{storage}.pt2")


def save_delegated(folder: Path) -> None:
    """For XNNPACK, whose kernels take quantised weights with inputs that are quantised at run time."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerAxis, PerGroup, quantize_

    storages = {"int8": (torch.int8, PerAxis(0)), "int4_blocks": (torch.int4, PerGroup(32))}
    for chain, (storage, (dtype, granularity)) in product(CHAINS, storages.items()):
        model = torch.nn.Sequential()
        for weight in chains.weights(chain):
            model.extend([layer := torch.nn.Linear(*weight.shape[::-1], bias=False), torch.nn.ReLU()])
            layer.weight.data = torch.tensor(weight)
        quantize_(model, Int8DynamicActivationIntxWeightConfig(weight_dtype=dtype, weight_granularity=granularity))
        program = torch.export.export(model, (torch.zeros(chains.ends(chain)[0]),))
        lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
        (folder / f"{chain}-{storage}.pte").write_bytes(lowered.buffer)


MAKERS = {
    "kokoro": save_kokoro,
    "bert": save_bert,
    "smol": save_smol,
    "minilm": save_minilm,
    "samples": save_samples,
    "pytorch": save_programs,
    "executorch": save_delegated,
}

if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[2:] or MAKERS:
        MAKERS[wanted](target)
