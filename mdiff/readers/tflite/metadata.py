"""What a file holds besides its graphs: named buffers, and the files that are packed behind it as a zip.

`TFLITE_METADATA` tells LiteRT's task libraries how to prepare inputs and to read outputs. No package ships its schema
alone, so the parts that change results are described here.
"""

from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np

from mdiff.errors import MdiffError
from mdiff.graph import Model, Port
from mdiff.graph.images import channel_count
from mdiff.graph.model import Scaling
from mdiff.readers.kit import flatbuffer, zips
from mdiff.readers.kit.flatbuffer import Table
from mdiff.readers.tflite.accessors import describe, text
from mdiff.text import counted

PROVENANCE = {
    "min_runtime_version",
    "CONVERSION_METADATA",
    "keep_stablehlo_constant",
    "buffer_location",
    "debug_metadata",
}
MAX_LISTED_BYTES = 1 << 22  # a larger packed file is not opened; the zip's own checksum stands for it

_SCHEMA: flatbuffer.Schema = {
    "Model": "name:str description:str version:str subgraphs:[Subgraph] author:str license:str files:[File]",
    "Subgraph": """name:str description:str input:[Tensor] output:[Tensor] files:[File] input_steps:[Step]
        output_steps:[Step] input_groups:[Unread] output_groups:[Unread] custom:[Custom]""",
    "Tensor": "name:str description:str axes:[str] content:Content steps:[Step] statistics:Unread files:[File]",
    "File": "name:str description:str type:B locale:str",
    "Custom": "name:str data:bytes",
    "Unread": "",
    # The names of these members and of their fields are shown to users.
    "Content": "options:AnyContent",
    "AnyContent": ("features:Unread", "image", "boxes", "audio"),
    "image": "colour_space:B",
    "boxes": "order:[I] type_:B coordinates:B",
    "audio": "sample_rate:I channels:I",
    "Step": "options:AnyStep",
    "AnyStep": (
        *("normalization", "score calibration", "score threshold"),
        *("WordPiece tokenizer", "SentencePiece tokenizer", "regex tokenizer"),
    ),
    "normalization": "mean:[f] std:[f]",
    "score calibration": "transformation:B default:f",
    "score threshold": "threshold:f",
    "WordPiece tokenizer": "files:[File]",
    "SentencePiece tokenizer": "files:[File] more_files:[File]",
    "regex tokenizer": "delimiter:str files:[File]",
}
_FILE_ROLES = {1: "description", 2: "labels", 3: "labels", 4: "calibration table", 5: "vocabulary"}


def add_metadata(model: Model, entries: Mapping[str, bytes]) -> None:
    for key, data in entries.items():
        (model.provenance if key in PROVENANCE else model.metadata)[key] = describe(data)
    files: dict[str, str] = {}
    described: Table = {}
    try:
        files = _packed_files(Path(model.path))
    except (MdiffError, OSError, ValueError):
        model.unread.append("the files that are packed behind it are corrupt")
    if data := entries.get("TFLITE_METADATA", b""):
        try:
            described = flatbuffer.Reader(_SCHEMA, data, range(len(data))).root("Model")
        except ValueError:
            model.unread.append("its TFLITE_METADATA is corrupt")
    for key, value in _usage(described, data, files):
        model.metadata[key] = f"{model.metadata[key]}; {value}" if key in model.metadata else value
        if not key.endswith("description"):
            model.obeyed.add(key)
    for subgraph in described.get("subgraphs", [])[:1]:
        for port, tensor in zip(model.main.inputs, subgraph["input"]):
            port.normalisation = _normalisation(port, [step["options"] for step in tensor["steps"]])


def _normalisation(port: Port, steps: list[Table | None]) -> Scaling | None:
    """(pixels - mean) / std, which the libraries apply to an input of floats only."""
    for step in filter(None, steps) if port.value.dtype == "float32" else ():
        if step["type"] == "normalization" and {len(step["mean"]), len(step["std"])} <= {1, channel_count(port) or 1}:
            mean, std = (np.reshape(step[key], (-1, 1, 1)) for key in ("mean", "std"))
            return Scaling(1 / std, -mean / std) if np.isfinite([*mean, *std]).all() and std.all() else None
    return None


def _usage(described: Table, data: bytes, files: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """`data` is what `described` was read from. Files go by their role, so that their names do not matter."""
    unclaimed = dict(files)

    def attached(owner: str, listed: list[Table]) -> Iterator[tuple[str, str]]:
        for file in listed:
            role = " ".join(filter(None, (owner, file["locale"], _FILE_ROLES.get(file["type"], "file"))))
            unclaimed.pop(file["name"], None)
            yield role, files.get(file["name"], f"{file['name']}, which is not packed")

    def steps(owner: str, listed: list[Table]) -> Iterator[tuple[str, str]]:
        for options in (dict(step["options"]) for step in listed if step and step["options"]):
            yield from attached(owner, [*options.pop("files", ()), *options.pop("more_files", ())])
            if (kind := options.pop("type")) != "features":
                settings = (f"{name.replace('_', ' ').strip()} {_rounded(value)}" for name, value in options.items())
                yield f"{owner} {kind}", ", ".join(settings) or "used"

    yield from attached("model", described.get("files", []))
    for subgraph in described.get("subgraphs", [])[:1]:  # the libraries read only the first
        yield from attached("model", subgraph["files"])
        yield from ((it["name"], describe(data[it["data"].start : it["data"].stop])) for it in subgraph["custom"])
        for role in ("input", "output"):
            yield from steps(role, subgraph[f"{role}_steps"])
            for position, tensor in enumerate(subgraph[role]):
                yield from steps(f"{role} {position}", [tensor["content"], *tensor["steps"]])
                yield from attached(f"{role} {position}", tensor["files"])
    yield from ((f"packed file {name}", content) for name, content in unclaimed.items())


def _rounded(value: Any) -> Any:
    """Single precision, without the digits that widening adds."""
    if isinstance(value, list):
        return [*map(_rounded, value)]
    return float(f"{value:.7g}") if isinstance(value, float) else value


def _packed_files(path: Path) -> dict[str, str]:
    if not is_zipfile(path):
        return {}
    with zips.opened(path) as archive:
        return {
            member.filename: _listed(archive.read(member))
            if member.file_size <= MAX_LISTED_BYTES
            else f"{member.file_size:,} bytes, CRC {member.CRC:08x}"
            for member in archive.infolist()
        }


def _listed(data: bytes) -> str:
    """Text by its lines, however they end."""
    if b"\0" in data:
        return describe(data)
    lines = data.splitlines()
    if len(joined := text(b" | ".join(lines))) <= 70:
        return joined
    digest = sha256(b"\n".join(lines)).hexdigest()[:16]
    return f"{counted(len(lines), 'line')}, SHA-256 {digest}: {joined[:30]}…"
