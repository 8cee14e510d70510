"""The recorded programs as plain data that can be changed and written again."""

import struct

from mdiff.readers.executorch import schemas
from mdiff.readers.executorch.program import Program
from mdiff.readers.executorch.xnnpack.schema import GRAPH
from mdiff.readers.kit.flatbuffer import fields
from tests import FIXTURES

FOLDER = FIXTURES / "executorch"


def load(path):
    """The program, and its segments. One that holds an XNNPACK graph is that graph."""
    program = Program(FOLDER / f"{path}.pte" if isinstance(path, str) else path)

    def plain(value):
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [*map(plain, value)]
        return program.data[value.start : value.stop] if isinstance(value, range) else value

    def segment(entry):
        start = struct.unpack_from("<Q", program.data, 24)[0] + entry["offset"]
        data = program.data[start : start + entry["size"]]
        if data[4:8] != b"XH00":
            return data
        return plain(program.parse(GRAPH, "Graph", program.data, range(start + 32, start + len(data))))

    table = plain(program.table)
    return {"segments": [*map(segment, table.pop("segments"))], **table}


def to_bytes(model):
    segments = [it if isinstance(it, bytes) else _xnnpack(it) for it in model["segments"]]
    places = [{"offset": sum(map(len, segments[:at])), "size": len(it)} for at, it in enumerate(segments)]
    data = _flatbuffer(schemas.PROGRAM, "Program", model | {"segments": places}, b"ET12eh00" + bytes(28))
    struct.pack_into("<IQQ", data, 12, 32, len(data), len(data))
    return bytes(data) + b"".join(segments)


def save(model, folder, name="model"):
    (folder / f"{name}.pte").write_bytes(to_bytes(model))
    return folder / f"{name}.pte"


def _xnnpack(graph):
    data = _flatbuffer(GRAPH, "Graph", graph, b"XN01")
    return struct.pack("<4x4sHIIIQ2x", b"XH00", 30, 32, len(data), 32 + len(data), 0) + data


def _flatbuffer(schema, root, table, header):
    """Each object follows the one that points at it. Nothing is aligned, which only a runtime would mind."""
    data = bytearray(bytes(4) + header)

    def number(code, *values):
        data.extend(struct.pack(f"<{len(values)}{code}", *values))

    def point(at, kind, value):
        start = write_table(kind, value) if kind in schema else write_vector(kind, value)
        struct.pack_into("<I", data, at, start - at)

    def write_vector(kind, items):
        start, items = len(data), items.encode() if kind == "str" else items
        item = kind[1:-1] if kind.startswith("[") else "B"
        number("I", len(items))
        number(item, *items) if len(item) == 1 else number("I", *[0] * len(items))
        for at, each in enumerate(items if len(item) > 1 else ()):
            point(start + 4 + 4 * at, item, each)
        return start

    def write_table(name, table):
        slots = []
        for field, kind in fields(schema[name]):
            if isinstance(members := schema.get(kind), tuple):
                code = [member.partition(":")[0] for member in members].index(table[field]["type"])
                slots += [("B", code + 1), (members[code].rpartition(":")[2], table[field])]
            else:
                slots.append((kind, table[field]))
        vtable = len(data)
        number("H", 4 + 2 * len(slots), 0, *[0] * len(slots))
        start, pointers = len(data), []
        number("i", start - vtable)
        for slot, (kind, value) in enumerate(slots):
            if value is not None:
                struct.pack_into("<H", data, vtable + 4 + 2 * slot, len(data) - start)
                pointers += [(len(data), kind, value)] * (len(kind) > 1)
                number(*(("I", 0) if len(kind) > 1 else (kind, value)))
        for pointer in pointers:
            point(*pointer)
        return start

    point(0, root, table)
    return data
