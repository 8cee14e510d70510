"""The schemas that onnx and coremltools ship, without the second that importing either package takes."""

import sys
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import Any

_ONNX_CORE = "onnx.onnx_cpp2py_export"
_loading = Lock()


@cache
def schema(package: str, module: str) -> Any:
    """A generated module, as in `schema("coremltools.proto", "Model_pb2")`. No `__init__` above it is run."""
    # A bare package over the same folder lets the modules import their siblings.
    alias = ModuleType(f"_schemas_of_{package.replace('.', '_')}")
    alias.__path__ = [_folder(package)]
    sys.modules.setdefault(alias.__name__, alias)
    return import_module(f"{alias.__name__}.{module}")


def onnx_schema() -> Any:
    return schema("onnx", "onnx_ml_pb2")


def onnx_core() -> Any:
    """ONNX's compiled op definitions and shape inference."""
    # Loading it twice aborts the process, so it goes under its real name, where `import onnx` will find it.
    with _loading:
        if _ONNX_CORE not in sys.modules:
            spec = PathFinder.find_spec(_ONNX_CORE, [_folder("onnx")])
            assert spec and spec.loader
            sys.modules[_ONNX_CORE] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[_ONNX_CORE])
        return sys.modules[_ONNX_CORE]


def _folder(package: str) -> str:
    top, *below = package.split(".")
    spec = find_spec(top)
    assert spec and spec.origin, f"{top} is not installed"
    return str(Path(spec.origin).parent.joinpath(*below))
