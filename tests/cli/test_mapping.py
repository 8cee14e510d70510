"""A file that is cut short while it is mapped. Each case has a process of its own, which a mistake would end."""

import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGBUS"), reason="a mapped file cannot be cut")

CUT = """
import mmap, os, shutil, threading, numpy, mdiff, mdiff.cli, mdiff.mapping, mdiff.readers
def read_and_cut(path, plain=mdiff.readers.read):
    model, data = plain(path), numpy.frombuffer(mdiff.mapping.mapped(shutil.copy(path, Path("data"))), "u1")
    os.truncate("data", 0)
    readers = [threading.Thread(target=data.sum) for _ in range(4)]
    [reader.start() for reader in readers], [reader.join() for reader in readers]
    return model
from pathlib import Path
plain, mdiff.readers.read = mdiff.readers.read, read_and_cut
"""
MESSAGE = "a file was cut short while it was being read; try again"


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=60)


def test_the_command_gives_status_2():
    done = python(CUT + "mdiff.cli.main()", "a.onnx", "a.onnx")
    assert (done.returncode, done.stdout, done.stderr) == (2, "", f"mdiff: {MESSAGE}\n")


def test_a_program_gets_an_error_and_can_try_again():
    again = """
try:
    mdiff.diff("a.onnx", "a.onnx")
except mdiff.MdiffError as error:
    print(error)
mdiff.readers.read = plain
print(mdiff.diff("a.onnx", "a.onnx").passes())
"""
    assert python(CUT + again).stdout == f"{MESSAGE}\nTrue\n"


def test_a_fault_in_the_programs_own_map_reaches_its_own_handler():
    script = """
import faulthandler, mmap, os, pathlib, mdiff.mapping
faulthandler.enable()
ours = mdiff.mapping.mapped(pathlib.Path("a.onnx"))
own = mmap.mmap(os.open("fault.onnx", os.O_RDONLY), 0, access=mmap.ACCESS_READ)
os.truncate("fault.onnx", 0)
own[0]
"""
    done = python(script)
    assert (done.returncode, done.stderr.partition("\n")[0]) == (-signal.SIGBUS, "Fatal Python error: Bus error")
