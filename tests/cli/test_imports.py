"""Data flows one way, and nothing heavy loads before it is needed."""

import ast
import subprocess
import sys

import pytest

from tests.cli.models import FIXTURES, ROOT

# A part may import itself and the parts on earlier lines.
LAYERS = [
    {"errors", "text", "process", "mapping"},
    {"graph", "textfile", "watch"},
    {"ops", "results"},
    {"numerics", "readers"},
    {"diffing", "running", "reports", "themes", "saving"},
    {"request"},
    {"tui", "api", "arguments"},
    {"cli", "__init__"},
    {"__main__"},
]
# What presents a result knows nothing of how it was reached.
PRESENTING = {"reports", "themes", "tui"}
ENGINE = {"ops", "numerics", "readers", "diffing", "running"}
ONLY_IN = {
    "textual": {"tui", "themes"},
    "rich": {"tui", "themes"},
    "coremltools": {"readers"},
    "flatbuffers": {"readers"},
}


def imports():
    for path in (ROOT / "mdiff").rglob("*.py"):
        part = path.relative_to(ROOT / "mdiff").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.relative_to(ROOT), part, (prefix + alias.name).split(".")) for alias in node.names)


def loaded_by(script):
    probe = f"import atexit, sys\natexit.register(lambda: print(*sys.modules, file=sys.stderr))\n{script}"
    return set(subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stderr.split())


def test_imports_point_one_way():
    rank = {part: index for index, layer in enumerate(LAYERS) for part in layer} | {"__version__": -1}

    def allowed(part, package, module="", *_):
        if package == "mdiff":
            return module == part or (rank[module] < rank[part] and not (part in PRESENTING and module in ENGINE))
        return part in ONLY_IN.get(package, {part})

    assert [f"{path}: {'.'.join(name)}" for path, part, name in imports() if not allowed(part, *name)] == []


@pytest.mark.parametrize("script", ["import mdiff, mdiff.request", "import mdiff.cli; mdiff.cli.run(['--help'])"])
def test_starting_loads_nothing_heavy(script):
    modules = loaded_by(script)
    assert "mdiff.request" in modules
    assert not modules & {"numpy", "textual", "onnx", "onnxruntime", "coremltools", "flatbuffers", "google.protobuf"}


def test_the_library_never_loads_the_browser():
    modules = loaded_by(f"import mdiff; str(mdiff.diff('a.onnx', {str(FIXTURES / 'unet/fp16.mlpackage')!r}))")
    assert "mdiff.diffing.compare" in modules
    assert not modules & {"textual", "rich", "coremltools"}
