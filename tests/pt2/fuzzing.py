"""What the fuzzers start from, and edits that leave the zip and its JSON well formed."""

import io
import zipfile
from copy import deepcopy

from tests.fuzz import corruption
from tests.pt2 import archives

AWKWARD = [0, 1, -1, -2, 2, 3, 7, 33, 70_000, 2**31, 2**40, 2**63 - 1, -(2**63), 2**70]
MISPLACED = [None, True, "", "x", [], {}, 0.5, float("nan")]


def sound():
    return [packed(archives.members_of(path)) for path in sorted(archives.FIXTURES.glob("*.pt2"))]


def deflated():
    """Zipped again, so that weights prove corrupt only when they are read."""
    return [packed(archives.members_of(io.BytesIO(data)), zipfile.ZIP_DEFLATED) for data in sound()]


def packed(members, compression=zipfile.ZIP_STORED):
    return archives.save(members, io.BytesIO(), compression=compression).getvalue()


def corrupt(data, chance):
    """Damage to the zip, or within one member, whose checksum then still holds."""
    if chance.random() < 0.5:
        return corruption.any_bytes(data, chance)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    name = chance.choice([name for name in members if name.endswith(".json")])
    return packed(members | {name: corruption.tokens(members[name], chance)})


def damaged(data, chance):
    members = archives.members_of(io.BytesIO(data))
    for _ in range(chance.choice([1, 1, 2, 3])):
        slots = list(_slots([value for name, value in members.items() if name.endswith(".json")]))
        arguments = [slot for slot in slots if "inputs" in slot[2] or "target" in slot[2]]
        holder, key, path = chance.choice(slots + arguments * 5)
        old, luck = holder[key], chance.random()
        if luck < 0.05:
            del holder[key]
        elif luck < 0.1:
            holder[key] = deepcopy(chance.choice(MISPLACED))
        elif type(old) is int and luck < 0.7:
            holder[key] = chance.choice(AWKWARD)
        else:
            holder[key] = deepcopy(chance.choice([other[at] for other, at, route in slots if route[-1:] == path[-1:]]))
    return packed(members)


def _slots(tree, path=()):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        route = (*path, key) if isinstance(key, str) else path
        yield tree, key, route
        if isinstance(value, dict | list):
            yield from _slots(value, route)
