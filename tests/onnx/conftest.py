import warnings

import pytest
from onnx.backend.test.case.node import collect_testcases


@pytest.fixture(scope="session")
def cases():
    """Every node test case that ONNX generates."""
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases()
