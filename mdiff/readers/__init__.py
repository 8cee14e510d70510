"""A file becomes a `Model`. Its content decides which reader gets it, and only that reader is imported."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from mdiff.errors import MdiffError
from mdiff.readers.names import set_plain_names
from mdiff.readers.recognition import recognise

if TYPE_CHECKING:
    from mdiff.graph import Model

__all__ = ["read", "read_alike", "recognise"]


def read(source: str | Path | bytes) -> Model:
    """Open a file, a package's folder or a serialised ONNX model. Reads no weights. Raises `MdiffError`."""
    name = "the ONNX model in memory" if isinstance(source, bytes) else str(Path(source))
    try:
        if isinstance(source, bytes):
            model: Model = import_module("mdiff.readers.onnx").read_bytes(source)
        else:
            model = import_module(f"mdiff.readers.{recognise(Path(source))}").read(Path(source))
    except FileNotFoundError as error:
        raise MdiffError(f"{error.filename}: no such file") from None
    except OSError as error:
        raise MdiffError(f"{error.filename or name}: {error.strerror or error}") from None
    except MdiffError as error:
        raise (error if str(error).startswith(name) else MdiffError(f"{name}: {error}")) from None
    set_plain_names(model)
    return model


def read_alike(models: Sequence[Model]) -> None:
    """Keep a file that only one of two models has from showing as a difference between their graphs."""
    if [model.format for model in models] == ["openvino", "openvino"]:
        import_module("mdiff.readers.openvino").read_alike(*models)
        for model in models:
            set_plain_names(model)
