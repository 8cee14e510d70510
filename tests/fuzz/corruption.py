"""Edits that pay no heed to a file's form, for the readers to survive."""

import re

WORDS = [b"", b"\0", b"\1", b"\7", b"\xff", b"\xff" * 4, b"\xff\xff\xff\x7f"]
SIGNS = [*'()[]{}<>,;=?|"\\\n\0', ": ", "[" * 3000, "é", "٣"]
SPLINTERS = [*SIGNS, "", "-1", "0", "9" * 30, "1e999", "0x1p+9999", "nan", "True", "tensor<uint3, [0, 99999999]>"]
RECORD_MARKER, RECORD_BYTES = b"\xef\xbe\xad\xde", 24


def any_bytes(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 6])):
        reach = chance.choice([min(200, len(data)), len(data)])  # the ends hold the structure, the middle weights
        at = chance.randint(-reach, reach)
        word = chance.choice([chance.randbytes(1), chance.randbytes(4), chance.choice(WORDS)])
        data[at : at + chance.choice([len(word)] * 6 + [0, 9]) or None] = word
    return _perhaps_cut(data, chance)


def weight_records(data, chance):
    """The headers in a weight.bin."""
    data, records = bytearray(data), [match.start() for match in re.finditer(RECORD_MARKER, data)]
    for _ in range(chance.randint(1, 4)):
        data[chance.choice(records) + chance.randrange(RECORD_BYTES)] = chance.choice([0, 1, chance.randrange(256)])
    return _perhaps_cut(data, chance)


def tokens(data, chance):
    """Some become an awkward one, another of their kind, or a stretch from elsewhere."""
    found = re.findall(r"\w+|\s+|.", data.decode())
    for _ in range(chance.choice([1, 1, 2, 6])):
        at, source = chance.randrange(len(found)), chance.randrange(len(found))
        alike = [token for token in found if token.isdigit() == found[at].isdigit()]
        filling = chance.choice([[chance.choice(SPLINTERS)], [chance.choice(alike)], found[source : source + 20]])
        found[at : at + chance.choice([0, 1, 1, 1, 9])] = filling
    return "".join(found).encode()


def _perhaps_cut(data, chance):
    return bytes(data[: chance.randint(0, len(data))] if chance.random() < 0.1 else data)
