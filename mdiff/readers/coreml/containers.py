"""Finds the file that holds the model, in a package, a compiled folder or a zip of either."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import cast

import orjson

from mdiff import textfile
from mdiff.errors import MdiffError
from mdiff.readers.coreml.mil.blobs import Folder, inside
from mdiff.readers.formats import NO_MODEL_IN_FOLDER
from mdiff.readers.kit import zips
from mdiff.readers.kit.call import MALFORMED

ESPRESSO = "a compiled neural network (espresso), which mdiff does not read; pass the .mlmodel it was compiled from"

_USUAL_PLACE = "Data/com.apple.CoreML/model.mlmodel"


@contextmanager
def located(path: Path) -> Iterator[Folder]:
    """The protobuf or the MIL text that a path stands for."""
    if path.is_dir():
        yield _in_folder(path)
        return
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    if not is_zip:
        yield path
        return
    with zips.opened(path) as archive:
        yield _in_zip(archive)


def folder_of(file: Folder) -> Folder:
    return cast(Folder, file.parent)


def _in_folder(folder: Folder) -> Folder:
    manifest = folder / "Manifest.json"
    if manifest.is_file():
        try:
            listing = orjson.loads(textfile.decode_text(manifest.read_bytes()))
            location = "Data/" + listing["itemInfoEntries"][listing["rootModelIdentifier"]]["path"]
        except orjson.JSONDecodeError as error:
            raise MdiffError(f"Manifest.json is corrupt: line {error.lineno} is not JSON ({error.msg})") from None
        except MALFORMED:
            raise MdiffError("Manifest.json is corrupt or names no model") from None
        if not inside(folder, location).is_file():
            raise MdiffError(f"the package lacks {location!r}, which its manifest names")
        return inside(folder, location)
    for location in ("model.mil", _USUAL_PLACE, "model.mlmodel"):
        if (folder / location).is_file():
            return folder / location
    if (folder / "model.espresso.net").is_file():
        raise MdiffError(ESPRESSO)
    if (folder / "model0").is_dir():
        raise MdiffError("a compiled pipeline; pass the model it was compiled from, or one stage's folder, as model0")
    raise MdiffError(NO_MODEL_IN_FOLDER)


def _in_zip(archive: zipfile.ZipFile) -> Folder:
    names = [PurePosixPath(name) for name in archive.namelist()]
    names = [name for name in names if "__MACOSX" not in name.parts and not name.name.startswith("._")]
    models = [name for name in names if name.suffix in (".mlmodel", ".mil")]
    if len(models) > 1:
        raise MdiffError(f"the zip holds {len(models)} models; unpack it and pass one of them")
    if not models:
        is_espresso = any(name.name == "model.espresso.net" for name in names)
        raise MdiffError(ESPRESSO if is_espresso else "no model in the zip")
    found = zipfile.Path(archive, str(models[0]))
    if not found.is_file():
        raise MdiffError("the zip's file names are malformed; unpack it and pass the model")
    if archive.getinfo(str(models[0])).file_size > textfile.MAX_TEXT_BYTES:  # it is unpacked into memory
        raise MdiffError(f"the model in the zip is larger than {textfile.MAX_TEXT_BYTES >> 20} MB; unpack it first")
    return found
