"""What a dump says, as plain data: its graphs' tables, and the lines of free text around them."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from mdiff.errors import MdiffError

COLUMNS = ("Id", "Name", "Type", "Inputs", "Outputs", "Out Dims", "Runtimes", "Parameters")
PORT_TABLES = {"Input Name": "inputs", "Output Name": "outputs", "Unconsumed Tensor Name": "unconsumed"}

_FACT = re.compile(
    r"(DLC info (?:of|for)|Info of graph|Model Version|Model Copyright|Converter command|Quantizer command"
    r"|DLC created with converter version|Total parameters|Total MACs per inference|Ops used by \w+"
    r"|Est\. Steady-State Memory Needed to Run|Note|Cache Info) ?: ?(.*)",
    re.DOTALL,
)


@dataclass(slots=True)
class Layer:
    """One op, with its continuation rows gathered. Its lists only share rows and are unrelated."""

    number: int
    name: str
    type: str
    runtimes: str
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    dims: list[str] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)


class Listed(NamedTuple):
    """A row in a table of inputs or outputs."""

    name: str
    dims: str = ""
    type: str = ""
    encoding: str = ""


@dataclass(slots=True)
class Section:
    name: str
    layers: list[Layer] = field(default_factory=list)
    ports: dict[str, list[Listed]] = field(default_factory=lambda: {role: [] for role in PORT_TABLES.values()})
    totals: dict[str, str] = field(default_factory=dict)
    ends_early: bool = True  # nothing that the tool writes follows its table of ops


class Dump(NamedTuple):
    facts: dict[str, str]
    sections: list[Section]


def parse(rows: Iterable[list[str]]) -> Dump:
    dump = Dump({}, [])
    columns: list[int] = []  # where each of COLUMNS is, while inside a table of ops
    ports: list[Listed] | None = None
    for row in rows:
        if {"id", "inputs"} <= set(header := [cell.lower() for cell in row]):
            columns, ports = _find_columns(header), None
            name = dump.facts.pop("Info of graph", "")
            if name or not dump.sections or not dump.sections[-1].ends_early:  # else a header repeated by a pager
                dump.sections.append(Section(name))
            continue
        if columns and _add_row(dump.sections[-1], [row[at] if at < len(row) else "" for at in columns], row):
            continue
        filled = [cell for cell in row if cell]
        if fact := _FACT.match(filled[0]):
            ports = None
            home = dump.sections[-1].totals if dump.sections and fact[1].startswith(("Total", "Est.")) else dump.facts
            spilled = filled[1:] if fact[1].endswith("command") else []  # a spreadsheet parted it at its semicolons
            home[fact[1]] = "; ".join([fact[2], *spilled]).strip()
        elif filled[0].title() in PORT_TABLES and dump.sections:
            ports = dump.sections[-1].ports[PORT_TABLES[filled[0].title()]]
        else:
            if ports is not None and len(filled) > 1:
                start = row.index(filled[0])
                ports.append(Listed(*row[start : start + len(Listed._fields)]))
            continue
        if columns:
            dump.sections[-1].ends_early, columns = False, []
    return dump


def _find_columns(header: list[str]) -> list[int]:
    if missing := [name for name in COLUMNS[:5] if name.lower() not in header]:
        raise MdiffError(f"the DLC dump's table of ops has no column {missing[0]!r}; it was edited or cut short")
    return [header.index(name) if name in header else sys.maxsize for name in map(str.lower, COLUMNS)]


def _add_row(section: Section, cells: list[str], row: list[str]) -> bool:
    """Whether the row belongs to the table of ops. One with no Id continues the op above it."""
    number, name, kind, inputs, outputs, dims, runtimes, parameter = cells
    if number:
        if not (digits := re.fullmatch(r"([0-9]{1,9})(\.0)?", number)):
            return False
        section.layers.append(Layer(int(digits[1]), name, kind, runtimes))
    elif not section.layers or len(row) == 1:
        return False
    layer = section.layers[-1]
    for entries, cell in ((layer.inputs, inputs), (layer.outputs, outputs), (layer.dims, dims)):
        if cell:
            entries.append(cell)
    if parameter:
        layer.parameters.append(parameter)
    return True
