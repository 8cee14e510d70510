"""ONNX Runtime's own optimisation of a model, read back as a model."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import onnxruntime

from mdiff.errors import MdiffError
from mdiff.graph import Model
from mdiff.readers import read

_FATAL_ONLY = 4


def optimize(model: Model, level: str, provider: str, scratch: ExitStack) -> Model:
    """`level` is basic, extended or all. The result's weights lie in a temporary folder until `scratch` closes."""
    if model.format != "onnx":
        raise MdiffError(f"{model.path}: --ort needs an ONNX model, and this is {model.description}")
    provider = _installed(provider)
    saved = Path(scratch.enter_context(TemporaryDirectory(prefix="mdiff-", ignore_cleanup_errors=True)), "model.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level.upper()}")
    options.optimized_model_filepath = str(saved)
    options.log_severity_level = _FATAL_ONLY
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")  # past 2 GB
    options.add_session_config_entry("session.disable_prepacking", "1")  # nothing will be run
    try:
        session = onnxruntime.InferenceSession(model.source or model.path, options, [provider], enable_fallback=False)
    except Exception as error:  # its errors share no base class
        cause = " ".join(str(error).split())
        raise MdiffError(f"{model.path}: ONNX Runtime cannot optimise it: {cause}") from error
    if provider not in session.get_providers():
        raise MdiffError(f"--provider: {provider} is installed, but did not start on this machine")
    optimized = read(saved)
    optimized.companions.append(optimized.path)
    optimized.path = optimized.label = f"ort:{level}"  # the folder's random name would make each report differ
    return optimized


def _installed(name: str) -> str:
    present: list[str] = onnxruntime.get_available_providers()
    for provider in present:
        if name.lower() in (provider.lower(), provider.lower().removesuffix("executionprovider")):
            return provider
    raise MdiffError(f"--provider: {name} is not installed; present are {', '.join(present)}")
