"""Every node test case that ONNX generates."""

import warnings

import pytest
from onnx.backend.test.case.node import collect_testcases


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases()
