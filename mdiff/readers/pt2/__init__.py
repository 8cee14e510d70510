"""PyTorch's exported programs, as `torch.export.save` writes them. Nothing is ever unpickled."""

from pathlib import Path
from typing import Any

from mdiff.errors import MdiffError
from mdiff.graph import Model
from mdiff.readers.kit.call import MALFORMED
from mdiff.readers.pt2 import archive, programs, schema
from mdiff.readers.pt2.weights import Weights

_KNOWN = {"graph_module", "opset_version", "range_constraints", "schema_version", "verifiers", "torch_version"}
_WITHOUT_EFFECT = {"dialect", "equality_constraints", "example_inputs", "guards_code"}


def read(path: Path) -> Model:
    model = Model(str(path), "pt2", "PyTorch export", {}, size=path.stat().st_size)
    with archive.opened(path) as members:
        try:
            for name, member in members.programs().items():
                _add_program(model, name, members.json(member), Weights(members, name))
        except (*MALFORMED, RecursionError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else "a field is not of its type"
            raise MdiffError(f"the program is corrupt, or of an unknown version: {reason}") from None
        model.metadata |= members.extra_files()
        model.unread += members.unread()
    return model


def _add_program(model: Model, name: str, program: dict[str, Any], weights: Weights) -> None:
    schema.check_version(program["schema_version"])
    if version := program.get("torch_version"):
        model.provenance["torch"] = str(version)
    model.unread += [f"the program's field {key!r}" for key in sorted(program.keys() - _KNOWN - _WITHOUT_EFFECT)]
    model.graphs[name] = programs.translate(name, program, weights, model)
