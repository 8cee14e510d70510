"""The protobuf schemas that onnx and coremltools ship, without the second that importing either package takes."""

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any


@cache
def schema(package: str, module: str) -> Any:
    """A generated module, as in `schema("coremltools.proto", "Model_pb2")`. No `__init__` above it is run."""
    top, *below = package.split(".")
    spec = find_spec(top)
    assert spec and spec.origin, f"{top} is not installed"
    # A bare package over the same folder lets the modules import their siblings.
    alias = ModuleType(f"_schemas_of_{top}")
    alias.__path__ = [str(Path(spec.origin).parent.joinpath(*below))]
    sys.modules.setdefault(alias.__name__, alias)
    return import_module(f"{alias.__name__}.{module}")


def onnx_schema() -> Any:
    return schema("onnx", "onnx_ml_pb2")
