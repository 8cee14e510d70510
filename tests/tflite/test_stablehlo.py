"""StableHLO ops with bodies or stated shapes, and composites, against LiteRT's interpreter."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import mdiff
from mdiff.diffing.compare import compare
from mdiff.readers import read
from mdiff.readers.tflite.composite import ATTENTION
from mdiff.results.diff import Impact
from tests.tflite.models import Flatbuffer, Subgraph, assert_runs_as_litert

random = np.random.default_rng(2)


def x(*shape):
    return random.standard_normal(shape, np.float32)


def combiner(model, op):
    body = Subgraph(model)
    old, new = body.input(()), body.input(())
    body.table.outputs = [body.call(op, [old, new], ()) if op else new]
    return body.index


@pytest.mark.parametrize("op", [None, "STABLEHLO_ADD", "STABLEHLO_MAXIMUM"])
@pytest.mark.parametrize(
    ("axes", "indices", "updates", "window"),
    [([1], [[4], [0]], (3, 2, 4), [0, 2]), ([2, 0], [[3, 0], [1, 2]], (2, 5), [1]), ([0, 1, 2], [[2, 4, 1]], (1,), [])],
)
def test_scatter(tmp_path, op, axes, indices, updates, window):
    main, inputs = Flatbuffer().main, [x(3, 5, 4), np.int32(indices), x(*updates)]
    options = {"scatterDimsToOperandDims": axes, "insertedWindowDims": sorted(axes), "updateWindowDims": window}
    options |= {"indexVectorDim": 1, "updateComputationSubgraphIndex": combiner(main.model, op)}
    operands = [main.input(it.shape, it.dtype) for it in inputs]
    main.op("STABLEHLO_SCATTER", operands, [main.output((3, 5, 4))], "StablehloScatter", **options)
    assert_runs_as_litert(main.model.save(tmp_path), inputs)


@pytest.mark.parametrize(
    ("axes", "indices", "result", "offsets"),
    [([1], [[4], [0], [7]], (3, 3, 4), [0, 2]), ([2, 0], [[3, 0], [1, 2]], (2, 5), [1])],
)
def test_gather(tmp_path, axes, indices, result, offsets):
    main, inputs = Flatbuffer().main, [x(3, 5, 4), np.int32(indices)]
    options = {"startIndexMap": axes, "collapsedSliceDims": sorted(axes), "offsetDims": offsets, "indexVectorDim": 1}
    options["sliceSizes"] = [1 if axis in axes else size for axis, size in enumerate((3, 5, 4))]
    operands = [main.input(it.shape, it.dtype) for it in inputs]
    main.op("STABLEHLO_GATHER", operands, [main.output(result)], "StablehloGather", **options)
    assert_runs_as_litert(main.model.save(tmp_path), inputs)


@pytest.mark.parametrize(("op", "start"), [("STABLEHLO_ADD", 0), ("STABLEHLO_MAXIMUM", -np.inf)])
@pytest.mark.parametrize(
    ("window", "strides", "dilations", "spacing", "pads"),
    [
        ([1, 3, 3, 1], [1, 2, 2, 1], [1] * 4, [1] * 4, [0, 0, 1, 1, 1, 0, 0, 0]),
        ([1, 1, 2, 2], [1] * 4, [1, 1, 2, 3], [1] * 4, [0] * 8),
        ([1, 2, 2, 2], [1, 2, 1, 2], [1] * 4, [1, 1, 2, 1], [0] * 8),
        ([1, 1, 1, 6], [1] * 4, [1] * 4, [1] * 4, [0] * 6 + [5, 0]),
    ],
)
def test_reduce_window(tmp_path, op, start, window, strides, dilations, spacing, pads):
    main = Flatbuffer().main
    options = {"windowDimensions": window, "windowStrides": strides, "windowDilations": dilations, "padding": pads}
    options |= {"baseDilations": spacing, "bodySubgraphIndex": combiner(main.model, op)}
    operands = [main.input((2, 4, 5, 6)), main.constant(start, "float32")]
    main.op("STABLEHLO_REDUCE_WINDOW", operands, [main.output((1,) * 4)], "StablehloReduceWindow", **options)
    assert_runs_as_litert(main.model.save(tmp_path), [x(2, 4, 5, 6)])


def cases(*ops):
    main = Flatbuffer().main
    branches = [Subgraph(main.model) for _ in ops]
    for branch, op in zip(branches, ops):
        branch.op(op, [branch.input((4,))], [branch.output((4,))])
    operands, indices = [main.input((), "int32"), main.input((4,))], [branch.index for branch in branches]
    main.op("STABLEHLO_CASE", operands, [main.output((4,))], "StablehloCase", branchSubgraphIndices=indices)
    return main.model


@pytest.mark.parametrize("index", range(-1, 5))
def test_case(tmp_path, index):
    assert_runs_as_litert(cases("NEG", "SIN", "COS", "EXP").save(tmp_path), [np.array(index, "int32"), x(4)])


@pytest.mark.parametrize("ops", [("ABS", "SIN", "COS"), ("NEG", "ABS", "COS"), ("NEG", "SIN", "ABS")])
def test_each_case_is_compared(tmp_path, ops):
    assert not mdiff.diff(cases("NEG", "SIN", "COS").save(tmp_path, "a"), cases(*ops).save(tmp_path, "b")).passes()


def composite(name, attributes, shapes, define):
    main = Flatbuffer().main
    body = Subgraph(main.model)
    body.table.outputs = [define(body, *map(body.input, shapes))]
    options = {"name": name, "compositeAttributes": list(flexbuffers.Dumps(attributes))}
    operands, result = [main.input(shape) for shape in shapes], main.output(shapes[0])
    main.op("STABLEHLO_COMPOSITE", operands, [result], "StableHLOComposite", decompositionSubgraphIndex=1, **options)
    return main.model


HEADS, LOGITS = (1, 3, 3, 4), (1, 3, 3, 3)


def attention(**attributes):
    """Its definition scales by 0.25."""

    def define(g, query, key, value, mask):
        def swapped(x):
            return g.call("TRANSPOSE", [x, g.constant([0, 2, 1, 3], "int32")], HEADS)

        logits = g.call("BATCH_MATMUL", [swapped(query), swapped(key)], LOGITS, "BatchMatMul", adjY=True)
        logits = g.call("ADD", [g.call("MUL", [logits, g.constant(0.25, "float32")], LOGITS), mask], LOGITS)
        weights = g.call("SOFTMAX", [logits], LOGITS, "Softmax", beta=1.0)
        return swapped(g.call("BATCH_MATMUL", [weights, swapped(value)], HEADS, "BatchMatMul"))

    return composite(ATTENTION, attributes, [HEADS, HEADS, HEADS, (1, 1, 3, 3)], define)


@pytest.mark.parametrize("attributes", [{"scale": 0.25}, {"scale": 2.0}, {}, {"scale": 0.25, "logit_cap": 0.5}])
def test_attention_goes_by_its_attributes_as_litert_does(tmp_path, attributes):
    path = attention(**attributes).save(tmp_path)
    assert_runs_as_litert(path, [x(*HEADS), x(*HEADS), x(*HEADS), x(1, 1, 3, 3)], xnnpack=True)
    assert bool(read(path).unread) == (attributes != {"scale": 0.25})


@pytest.mark.parametrize(("epsilon", "kind"), [(0.125, "Add"), (0.5, "tflite.STABLEHLO_COMPOSITE")])
def test_a_definition_stands_for_its_op_if_it_has_the_same_epsilon(tmp_path, epsilon, kind):
    def define(g, x):
        return g.call("ADD", [x, g.constant(0.125, "float32")], (4,))

    graph = read(composite("odml.rms_norm", {"epsilon": epsilon}, [(4,)], define).save(tmp_path)).main
    assert [op.kind for op in graph.ops()] == [kind]


@pytest.mark.parametrize(("groups", "passes"), [(2, True), (4, False)])
def test_attributes_that_a_delegate_may_obey_are_compared(tmp_path, groups, passes):
    def saved(name, groups):
        model = composite("odml.group_norm", {"num_groups": groups}, [(4,)], lambda g, x: g.call("SIN", [x], (4,)))
        return model.save(tmp_path, name)

    assert mdiff.diff(saved("a", 2), saved("b", groups)).passes("unknown") == passes


def test_another_scale_for_attention_is_behavior(tmp_path):
    a, b = (read(attention(scale=scale).save(tmp_path, str(scale))) for scale in (0.25, 2.0))
    assert compare(a, b).impact == Impact.BEHAVIOR


def test_a_number_of_heads_costs_nothing_to_read(tmp_path):
    model = attention(scale=2.0)
    model.main.table.tensors[model.main.table.inputs[0]].shape = [1, 3, 2**31 - 1, 4]
    assert max(tensor.size for tensor in read(model.save(tmp_path)).main.constants.values()) < 9
