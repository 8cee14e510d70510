"""Tells a file's format from its content."""

import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from mdiff.errors import MdiffError
from mdiff.readers.formats import BINARY_DLC, KNOWN, NO_MODEL_IN_FOLDER, TITLES, Format, Refusal, Signs
from mdiff.textfile import decode_text

_HEAD_BYTES = 1 << 18
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_PROTOBUF_STARTS = (b"\x08", b"\x12", b"\x3a")  # a version, a producer or description, a graph
_MESSAGE = 2  # protobuf's wire type

_UNKNOWN = Refusal(f"not a format that mdiff reads ({TITLES})")


def recognise(path: Path) -> str:
    """The name of the file's format. Raises `MdiffError`, which says what the file is instead."""
    found = _in_folder(path) if path.is_dir() else _in_file(path)
    if isinstance(found, Refusal):
        raise MdiffError(f"{path}: {found.message}")
    return found.name


def _first(fits: Callable[[Signs], object]) -> Format | Refusal | None:
    return next(filter(fits, KNOWN), None)


def _in_folder(path: Path) -> Format | Refusal:
    names = "\n".join(entry.name for entry in path.iterdir())
    found = _first(lambda signs: signs.folder and re.search(signs.folder, names, re.MULTILINE))
    return found or Refusal(NO_MODEL_IN_FOLDER)


def _in_file(path: Path) -> Format | Refusal:
    if path.exists() and not path.is_file():
        return Refusal("not a regular file; save the model to one first")
    if found := _as_sidecar(path):
        return found
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if found := _first(lambda signs: signs.magic and re.match(signs.magic, head, re.DOTALL)):
        return found
    if head.startswith(_ZIP_STARTS):
        return _in_zip(path)
    if head.startswith(_PROTOBUF_STARTS):
        return _in_protobuf(path)
    text = decode_text(head)
    found = _first(lambda signs: signs.text and re.search(signs.text, text))
    return found or (BINARY_DLC if path.suffix == ".dlc" else _UNKNOWN)


def _as_sidecar(path: Path) -> Format | Refusal | None:
    """Raw weights can start with any bytes, so they are known by the model that lies beside them."""
    for known in KNOWN:
        weights, model = known.sidecar
        if weights and path.suffix == weights and path.with_suffix(model).is_file():
            return known if _in_file(path.with_suffix(model)) is known else None
    return None


def _in_zip(path: Path) -> Format | Refusal:
    from zipfile import BadZipFile, ZipFile

    try:
        with ZipFile(path) as archive:
            names = "\n".join(archive.namelist())
            if min((member.header_offset for member in archive.infolist()), default=0):
                raise BadZipFile  # the directory that was found is that of a zip stored inside this one
    except (BadZipFile, NotImplementedError, ValueError):
        return Refusal("a zip that was cut short or is corrupt")
    found = _first(lambda signs: signs.zip_member and re.search(signs.zip_member, names, re.MULTILINE))
    return found or Refusal("a zip with no model in it that mdiff reads; unpack it and pass the model")


def _in_protobuf(path: Path) -> Format | Refusal:
    from mdiff.readers.kit import files, protobuf

    with files.mapped(path) as data:
        for tag, _, _, end in islice(protobuf.fields(data, 0, len(data)), 1000):
            for known in KNOWN:
                if tag & 7 == _MESSAGE and tag >> 3 in known.protobuf_fields:
                    return known
            if end > len(data):
                return Refusal("the file ends before any graph begins; it was cut short or is not a model")
    return Refusal("a protobuf file with neither an ONNX graph nor a Core ML model in it")
