"""Damaged files either read or get an `MdiffError`. MDIFF_FUZZ_ROUNDS and MDIFF_FUZZ_SEED make it a long run."""

import os
import random
import re
import shutil

import pytest

from mdiff.errors import MdiffError
from mdiff.readers import read
from tests.coreml.support import FIXTURES, SPECIFICATION, WEIGHTS, floats, weight_file
from tests.coreml.test_text import CHOICES, RANGE, VERSION_1_0, VERSION_1_3

ROUNDS, SEED = int(os.environ.get("MDIFF_FUZZ_ROUNDS", 100)), int(os.environ.get("MDIFF_FUZZ_SEED", 0))
AWKWARD = [*'()[]{}<>,;=?"\\', "-1", "0", "9" * 30, "0x1p+9999", "nan", "", "tensor<uint3, [0, 99999999]>", "\0", "é"]


def damage_bytes(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        records = [match.start() + chance.randrange(24) for match in re.finditer(b"\xef\xbe\xad\xde", data)]
        data[chance.choice(records or range(len(data))) % len(data)] = chance.choice([0, 1, 255, chance.randrange(256)])
    return bytes(data[: chance.randrange(len(data))] if chance.random() < 0.1 else data)


def damage_text(text, chance):
    tokens = re.findall(r"\w+|\s+|.", text)
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(tokens))
        alike = [token for token in tokens[:: len(tokens) // 300 + 1] if token.isdigit() == tokens[start].isdigit()]
        tokens[start : start + chance.choice([0, 1, 1, 1, 9])] = [
            chance.choice(chance.choice([alike, AWKWARD]) or [""])
        ]
    return "".join(tokens)


def reads(path):
    """Whether the file still reads; if it does, so must every weight that it claims to have."""
    try:
        model = read(path)
    except MdiffError as error:
        assert "\n" not in str(error)
        return False
    for tensor in (tensor for graph in model.graphs.values() for tensor in graph.constants.values()):
        if not tensor.absent:
            assert tensor.array().shape == tensor.shape
            assert tensor.slack() is None or tensor.slack().shape == tensor.shape
    return True


def test_damaged_text(tmp_path):
    chance, outcomes = random.Random(SEED), set()
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/weight.bin").write_bytes(weight_file(floats(4, 3)))
    texts = [VERSION_1_0, *(VERSION_1_3.replace(" x) {", f" x) {note} {{") for note in (RANGE, CHOICES))]
    for _ in range(5 * ROUNDS):
        (tmp_path / "model.mil").write_text(damage_text(chance.choice(texts), chance), "utf-8")
        outcomes.add(reads(tmp_path))
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", [WEIGHTS, SPECIFICATION, "neuralnetwork.mlmodel"])
def test_damaged_bytes(name, tmp_path):
    package = shutil.copytree(FIXTURES / "resnet/int8.mlpackage", tmp_path / "model.mlpackage")
    shutil.copy(FIXTURES / "resnet/neuralnetwork.mlmodel", package)
    chance, data, outcomes = random.Random(SEED), (package / name).read_bytes(), []
    for _ in range(ROUNDS // 2):
        (package / name).write_bytes(damage_bytes(data, chance))
        outcomes.append(reads(package if name == WEIGHTS else package / name))
    assert all(outcomes) if name == WEIGHTS else any(outcomes)
