"""The protobuf that every uncompiled Core ML model is."""

from pathlib import Path

from mdiff.errors import MdiffError
from mdiff.graph import Model
from mdiff.readers import files, protobuf
from mdiff.readers.coreml import interface, programs
from mdiff.readers.coreml.mil.blobs import Blobs, Folder


def fill(model: Model, file: Folder, blobs: Blobs) -> None:
    message_type = protobuf.schema("coremltools.proto", "Model_pb2").Model
    if isinstance(file, Path):
        with files.mapped(file) as data:
            spec = protobuf.parse(message_type, data)
    else:
        spec = protobuf.parse(message_type, file.read_bytes())
    about = spec.description.metadata
    interface.describe_model(
        model, (about.shortDescription, about.versionString, about.author, about.license), about.userDefined
    )
    if spec.WhichOneof("Type") != "mlProgram":
        raise MdiffError("not an ML Program")
    programs.fill_from_protobuf(model, spec, blobs)
