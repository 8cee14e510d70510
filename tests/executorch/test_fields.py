"""Every field of a program and of its XNNPACK graphs is compared, or known to have no effect."""

from functools import partial

import pytest

from tests.executorch.programs import load, save
from tests.fields import assert_accounted_for, object_changes

IN_ANY_PROGRAM = {
    "version": "always 0",
    "methods.containers.*": "only Python nests the arguments; the runtime takes a flat list",
    "methods.arena_sizes": "how much memory to set aside",
    "*.requires_grad": "for training",
    "*.layout": "the runtime does not read it",
}
MEMORY = {"*.allocation.*": "where a tensor lies matters only if another lies there too, which test_memory tries"}
IN_XNNPACK = MEMORY | {
    "segments.version": "always 0",
    "segments.nodes.debug_handle": "for profiling",
    "segments.externals": "follows from the values' flags",
    "segments.*put_ids": "follows from the values' flags",
    "segments.*.external_id": "only a port's is used",
    "segments.*.scheme.count": "follows from the weight's shape",
    "segments.constants.offset": "unused beside a key",
    "segments.constants.size": "the named data has its own",
}
PROGRAMS = {
    "convolutions-int8": IN_XNNPACK
    | {
        "constant_segment.*": "it holds none",
        "*.dims": "the runtime infers those of results",
        "*.max": "infinity stays infinity",
    },
    "block-int4-groups": IN_XNNPACK,
    "state": {
        "*.extra.device*": "where a tensor is kept",
        "*.offsets": "the first is a placeholder",
        "*.buffer": "a buffer that is unset counts as zeros",
        "*.overload": "ExecuTorch's own kernels have one each",
        "*.value": "non_blocking",
    },
    "cond": MEMORY | {"*.buffer": "a result is overwritten"},
}


def changes(program, first):
    """Each field once, where it first or last occurs. Many tables start with a placeholder; buffers start the values.

    All that XNNPACK's nodes hold is changed everywhere. The type of a union is not changed apart from its fields.
    """
    found = [(path, changed) for path, changed in object_changes(program) if not path.endswith(".type")]
    everywhere = [change for change in found if change[0].startswith("segments.nodes.op.")]
    return [*everywhere, *dict(found[::-1] if first else found).items()]


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_field(name, tmp_path):
    assert_accounted_for(
        load(name), partial(changes, first=name == "state"), save, tmp_path, IN_ANY_PROGRAM | PROGRAMS[name]
    )
