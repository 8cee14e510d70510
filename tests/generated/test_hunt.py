"""A quick slice of the hunt: ONNX Runtime says whether a generated pair differs, and mdiff has to agree."""

import pytest

from tests.generated import hunt

BEFORE_A_BEST_INDEX = [111358, 115718]  # a fault that ties hide, where one model has ArgMax and the other TopK


@pytest.mark.parametrize("seed", [*range(60), *BEFORE_A_BEST_INDEX])
def test_mdiff_agrees_with_the_runtime(seed):
    _, faults = hunt.examine(hunt.pair(seed), seed)
    assert not {"miss", "crash", "order", "side", "false alarm"} & set(faults)
