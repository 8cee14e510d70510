"""Arrays that the user saved, and the ports that they belong to."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mdiff.errors import MdiffError
from mdiff.graph import Array, Port
from mdiff.running.options import Arrays

SUFFIXES = (".npz", ".npy")


class Saved:
    def __init__(self, source: Arrays, option: str) -> None:
        self.origin = option if isinstance(source, Mapping) else str(source)
        arrays = source if isinstance(source, Mapping) else _load(Path(source))
        self._arrays = {name: native(values, f"{self.origin}: {name}") for name, values in arrays.items()}
        if not self._arrays:
            raise MdiffError(f"{self.origin}: it holds no arrays")

    def by_port(self, role: str, ports: Sequence[Port], others: Sequence[Port] = ()) -> dict[str, Array]:
        """By port name. Arrays that were saved without names go by position among `ports`."""
        names = list(dict.fromkeys(port.name for port in (*ports, *others)))
        if len(ports) == len(self._arrays) == 1 and self._arrays.keys().isdisjoint(names):
            return dict(zip(names, self._arrays.values()))
        known = {f"arr_{position}": port.name for position, port in enumerate(ports)} | dict(zip(names, names))
        for name in self._arrays:
            if name not in known:
                raise MdiffError(f"{self.origin}: there is no {role} '{name}'; the {role}s are {', '.join(names)}")
        return {known[name]: values for name, values in self._arrays.items()}


def each_sample(sources: Iterable[Arrays], ports: Sequence[Port], suffixes: Collection[str]) -> Iterator[Arrays]:
    """A folder holds a sample in each file, unless its files are the arrays of one, named after their ports."""
    for source in sources:
        if isinstance(source, Mapping) or not Path(source).is_dir():
            yield source
        elif not (files := [path for path in listed(Path(source)) if path.suffix.lower() in suffixes]):
            raise MdiffError(f"{source}: this folder holds no {', '.join(suffixes)} file")
        elif {path.name for path in files} <= {f"{port.name}.npy" for port in ports}:
            yield source
        else:
            yield from files


def listed(folder: Path) -> list[Path]:
    """Without hidden files, and with 2 before 10."""
    with reading(folder):
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    return sorted(paths, key=lambda path: (re.sub(r"[0-9]+", lambda number: number[0].zfill(20), path.name), path))


def native(values: object, what: str) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "biufU":
        raise MdiffError(f"{what} holds {array.dtype}, not numbers or text")
    held = {"U": object, "g": np.float64}.get(array.dtype.char, array.dtype.newbyteorder("="))  # text, and long doubles
    with np.errstate(over="ignore"):
        return array.astype(held, copy=False)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MdiffError(f"{path}: {error.strerror or error}") from error
    except MdiffError:
        raise
    except Exception as error:  # those of zipfile, zlib and NumPy's parser of headers have no common base
        raise MdiffError(f"{path}: not an .npz or .npy file of plain arrays, as numpy.savez writes them") from error


def _load(path: Path) -> dict[str, Array]:
    if path.is_dir():
        return {file.stem: _load(file)["arr_0"] for file in listed(path) if file.suffix == ".npy"}
    with reading(path), path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        return {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
