"""Finding the tensors in a dump, and the tensors of a model that they are."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.npyio import NpzFile

from mdiff.errors import MdiffError
from mdiff.graph import Array, dtypes
from mdiff.running.arrays import listed, native, reading
from mdiff.running.options import Arrays

_RESULT = re.compile(r"Result_[0-9]+")
_NATIVE = "_native"  # how Qualcomm's tools mark a file that is in its tensor's own type


class Entry(NamedTuple):
    name: str
    read: Callable[[str, int], Array]  # takes the tensor's type and size, for a raw file, which states neither


def per_sample(dump: Arrays, count: int) -> list[Arrays]:
    """A folder of Result_0, Result_1 and so on holds a dump for each sample."""
    folder = None if isinstance(dump, Mapping) or not Path(dump).is_dir() else Path(dump)
    results: list[Arrays] = [path for path in listed(folder) if _RESULT.fullmatch(path.name)] if folder else []
    if len(results := results or [dump]) != count:
        advice = "; name one of its folders" if count == 1 else ""
        raise MdiffError(f"{origin(dump)}: it has {len(results):,} and --inputs has {count:,} samples{advice}")
    return results


def entries(dump: Arrays) -> list[Entry]:
    if isinstance(dump, Mapping):
        return [Entry(name, partial(_given, name, values)) for name, values in dump.items()]
    path = Path(dump)
    found = [entry for file in sorted(path.rglob("[!.]*")) for entry in _in(file, path)] if path.is_dir() else []
    if not (found := found or list(_in(path, path.parent))):
        cause = "it holds no .npz, .npy or .raw file" if path.exists() else "No such file or directory"
        raise MdiffError(f"{path}: {cause}")
    return found


def matched(found: Iterable[Entry], tensors: Mapping[str, str]) -> dict[str, Entry]:
    """By tensor, given the tensors by the names that they go by. A file's name has `_` for any other sign."""
    alike = defaultdict(set)
    for name, tensor in tensors.items():
        alike[_plain(name)].add(tensor)
    result = {}
    for entry in found:
        candidates = {tensors[entry.name]} if entry.name in tensors else alike[_plain(entry.name)]
        if len(candidates := candidates or alike[_plain(entry.name.removesuffix(_NATIVE))]) == 1:
            result[min(candidates)] = entry
    return result


def origin(dump: Arrays) -> str:
    return "dump" if isinstance(dump, Mapping) else str(dump)


def _plain(name: str) -> str:
    return re.sub("[^0-9A-Za-z]", "_", name).lstrip("_")


def _in(file: Path, root: Path) -> Iterator[Entry]:
    """Some tools make a folder of each slash in a name."""
    name = file.relative_to(root).with_suffix("").as_posix() if file.suffix else ""
    if file.suffix == ".npz":
        with reading(file):
            archive = NpzFile(file)  # type: ignore[arg-type]  # opened once, since its index is long
        yield from (Entry(key, partial(_from_archive, file, archive, key)) for key in archive)
    elif file.suffix in (".npy", ".raw", ".bin") and file.is_file():
        yield Entry(name, partial(_from_array if file.suffix == ".npy" else _from_raw, file))


def _given(name: str, values: object, *_: object) -> Array:
    return native(values, f"dump: {name}")


def _from_archive(file: Path, archive: Mapping[str, Array], key: str, *_: object) -> Array:
    with reading(file):
        return native(archive[key], f"{file}: {key}")


def _from_array(file: Path, *_: object) -> Array:
    with reading(file):
        return native(np.load(file, allow_pickle=False), str(file))


def _from_raw(file: Path, dtype: str, size: int) -> Array:
    """In single precision, unless its name or its length says otherwise."""
    with reading(file):
        data = file.read_bytes()
    order = (dtype, "float32") if file.stem.endswith(_NATIVE) else ("float32", dtype)
    fitting = (
        kind for kind in (*order, "float16") if kind in dtypes.BITS and dtypes.byte_count(kind, size) == len(data)
    )
    kind = next(fitting, None)
    return dtypes.decode(data, kind, size) if kind else np.frombuffer(data, np.float32, len(data) // 4)
