"""ExecuTorch: a .pte program, with the weights that it keeps in .ptd files beside it."""

from pathlib import Path

from mdiff.errors import MdiffError
from mdiff.graph import Model
from mdiff.readers.executorch.delegates import Delegates
from mdiff.readers.executorch.methods import Method
from mdiff.readers.executorch.program import Program
from mdiff.readers.kit.call import MALFORMED
from mdiff.readers.kit.flatbuffer import Table


def read(path: Path) -> Model:
    try:
        return _read(path, Program(path.with_suffix(".pte") if path.suffix == ".ptd" else path))
    except MALFORMED as error:
        raise MdiffError("this ExecuTorch program is cut short or corrupt; copy or export it again") from error


def _read(path: Path, program: Program) -> Model:
    model, delegates = Model(str(path), "executorch", "ExecuTorch", {}), Delegates(program)
    for method in sorted(program.table["methods"], key=lambda method: method["name"] != "forward"):
        if (answer := _plain_answer(method)) is not None:
            model.metadata[method["name"]] = answer
            model.obeyed.add(method["name"])
        else:
            model.graphs[method["name"]] = Method(program, method, delegates).graph()
            model.metadata |= _memory_orders(method)
    if not model.graphs:
        raise MdiffError("the program has no method that computes anything")
    model.metadata["converter.methods"] = ", ".join(model.graphs)  # callers ask for them by name
    delegates.add_named_data()
    model.unread, model.companions = list(program.unread), [str(file) for file in (program.path, *program.data_files)]
    model.size = sum(Path(file).stat().st_size for file in model.companions)
    return model


def _plain_answer(method: Table) -> str | None:
    """What a method returns if that is only numbers or text, as `get_max_seq_len` does."""
    results = [method["values"][index]["value"] for index in method["outputs"]]
    is_idle = not method["inputs"] and not any(chain["instructions"] for chain in method["chains"])
    return ", ".join(str(it["value"]) for it in results) if is_idle and all("value" in it for it in results) else None


def _memory_orders(method: Table) -> dict[str, str]:
    """Of the ports that the caller must lay out otherwise than contiguously."""
    return {
        f"converter.{method['name']}.{role}{at}.dim_order": str(order)
        for role in ("input", "output")
        for at, index in enumerate(method[f"{role}s"])
        if (order := method["values"][index]["value"].get("dim_order", [])) != sorted(order)
    }
