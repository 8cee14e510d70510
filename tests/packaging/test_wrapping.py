"""Image inputs, classifiers and suppression stages around a network."""

import numpy as np
import pytest

import mdiff
from mdiff import Impact, MdiffError
from tests.coreml.support import ct, mb
from tests.engine.models import run
from tests.packaging.models import (
    KERNEL,
    classifier,
    coreml,
    detector,
    image,
    save,
    scores,
    scores_onnx,
    with_suppression,
)

KINDS = pytest.mark.parametrize("kind", ["mlprogram", "neuralnetwork"])
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SIGNED = image(2 / 255, [-1] * 3)


def said(result):
    return " ".join(change.text for change in result.interface)


def assert_quiet(a, b, gate="unknown,hazard", **options):
    for result in (mdiff.diff(a, b, **options), mdiff.diff(b, a, **options)):
        assert result.passes(gate), result


@KINDS
def test_an_image_is_a_hazard_until_its_preprocessing_is_declared(kind):
    a, b = scores_onnx(), coreml("b", kind=kind, **SIGNED)
    assert_quiet(a, b, "unknown", run=True)
    assert not mdiff.diff(a, b).passes("hazard")
    assert "-1..1 in B" in said(mdiff.diff(a, b))
    assert_quiet(a, b, mean=0.5, std=0.5)


@pytest.mark.parametrize(
    ("options", "impact"),
    [
        (image(float(np.float16(2 / 255)), [-1] * 3), Impact.PRECISION),
        (image(2 / 256, [-1] * 3), Impact.BEHAVIOR),
        (image(2 / 255, [-1, -1, 1]), Impact.BEHAVIOR),
        (image(2 / 255, [-1] * 3, "BGR"), Impact.BEHAVIOR),
        (image(), Impact.BEHAVIOR),
    ],
)
def test_declared_preprocessing_is_judged(options, impact):
    result = mdiff.diff(scores_onnx(), coreml("b", **options), mean=0.5, std=[0.5] * 3)
    assert max(change.impact for change in result.interface) == impact
    assert all(row.impact < Impact.UNKNOWN for row in result.rows)


def normalising(mean=MEAN):
    shift, scale = (np.float32(values).reshape(1, 3, 1, 1) for values in (mean, 1 / STD))
    return lambda x: scores(mb.mul(x=mb.sub(x=x, y=shift), y=scale))


@KINDS
def test_a_network_keeps_its_own_normalisation(kind):
    a = scores_onnx("s = Sub(x, mean); u = Div(s, std)", mean=MEAN.reshape(3, 1, 1), std=STD.reshape(3, 1, 1))
    assert_quiet(a, coreml("b", normalising(), kind, **image(1 / 255)), mean=0, std=1)
    assert mdiff.diff(a, coreml("c", normalising(MEAN[::-1]), kind, **image(1 / 255))).impact == Impact.BEHAVIOR


def test_one_scaling_may_stand_for_several():
    a = scores_onnx("s = Sub(x, half); u = Div(s, half)", half=0.5)
    assert_quiet(a, coreml("b", **SIGNED), mean=0, std=1)


def test_raw_pixels_are_no_hazard_to_a_network_that_scales_them():
    a = scores_onnx("u = Div(x, top)", top=255.0)
    assert_quiet(a, coreml("b", **image(1 / 255)))
    assert mdiff.diff(a, coreml("c", **image())).impact == Impact.BEHAVIOR
    twice = coreml("d", lambda x: scores(mb.real_div(x=x, y=255.0)), **image(1 / 255))
    assert mdiff.diff(a, twice).impact == Impact.BEHAVIOR


def test_bytes_are_pixels_unless_they_are_codes():
    raw = scores_onnx("u = Cast<to=1>(x)", x="uint8[1, 3, 8, 8] x")
    coded = scores_onnx("u = DequantizeLinear(x, step)", x="uint8[1, 3, 8, 8] x", step=1 / 255)
    assert_quiet(raw, coreml("b", **image()))
    assert mdiff.diff(raw, coreml("c", **SIGNED)).impact == Impact.BEHAVIOR
    assert mdiff.diff(scores_onnx(), raw, mean=0.5).impact == Impact.BEHAVIOR
    assert not mdiff.diff(coded, "b/model.mlpackage").passes("unknown,hazard")


def test_preprocessing_in_any_format_is_judged_once_it_is_declared():
    constants = {"scale": (1 / 255 / STD).reshape(3, 1, 1), "bias": (-MEAN / STD).reshape(3, 1, 1)}
    before = "f = Cast<to=1>(x); t = Transpose<perm=[0, 3, 1, 2]>(f); s = Mul(t, scale); u = Add(s, bias)"
    a, b = scores_onnx(), scores_onnx(before, x="uint8[1, 8, 8, 3] x", **constants)
    assert mdiff.diff(a, b).impact == Impact.BEHAVIOR
    assert mdiff.diff(a, b, mean=MEAN, std=STD, run=True).passes("unknown,hazard")
    assert mdiff.diff(a, b, mean=MEAN[::-1], std=STD).impact == Impact.BEHAVIOR
    assert "not checked" in str(mdiff.diff(a, a, mean=0.5))


def test_a_mean_image_is_wrapping():
    path = coreml("b", kind="neuralnetwork", **image())
    spec = ct.utils.load_spec(str(path))
    spec.neuralNetwork.preprocessing[0].meanImage.meanImage.extend(np.linspace(100, 120, 192))
    path.write_bytes(spec.SerializeToString())
    assert_quiet(scores_onnx(), path, "unknown")
    assert "mean image" in said(mdiff.diff(scores_onnx(), path))


def test_two_images_are_compared_with_each_other():
    program = coreml("a", **SIGNED)
    assert_quiet(program, coreml("b", kind="neuralnetwork", **SIGNED))
    result = mdiff.diff(program, coreml("c", **image(1 / 255)))
    assert result.impact == Impact.BEHAVIOR
    assert "-1..1 in A and 0..1 in B" in said(result)


def test_the_inputs_of_an_image_model_are_pixels():
    pixels = np.random.default_rng(0).integers(0, 256, (1, 3, 8, 8)).astype(np.float32)
    (expected,) = run(scores_onnx(), x=pixels / 127.5 - 1)
    result = mdiff.diff(coreml("a", **SIGNED), scores_onnx(), inputs={"x": pixels}, expect={"y": expected})
    assert [output.close for output in result.run.outputs] == [True] * 3


@pytest.mark.parametrize("options", [{"mean": [0.5, 0.5]}, {"std": 0}, {"mean": float("nan")}])
def test_impossible_preprocessing_is_refused(options):
    with pytest.raises(MdiffError, match=next(iter(options))):
        mdiff.diff(scores_onnx(), scores_onnx(), **options)


def test_the_command_takes_mean_and_std(mdiff):
    models = save(scores_onnx(), "n.onnx"), coreml("b", **SIGNED), "--fail-on", "unknown,hazard"
    assert mdiff(*models, "--mean", "0.5,0.5,0.5", "--std", "0.5").status == 0
    assert mdiff(*models, "--mean", "-0.5,0.5,0.5", "--std", "0.5").status == 1
    assert mdiff(*models, "--mean", "grey").status == 2


@KINDS
def test_a_classifier_is_wrapping(kind):
    b = coreml("b", kind=kind, **classifier("abcde"))
    assert_quiet(scores_onnx(), b, run=True)
    assert "5 labels" in said(mdiff.diff(scores_onnx(), b))
    faulty = coreml("c", lambda x: scores(x, KERNEL[::-1].copy()), kind, **classifier("abcde"))
    assert mdiff.diff(scores_onnx(), faulty).impact == Impact.BEHAVIOR


@pytest.mark.parametrize("labels", [[f"class {n}" for n in range(100)], list(range(100))])
def test_labels_are_compared_across_kinds(labels):
    def wide(x):
        return scores(x, np.resize(KERNEL, (100, 3, 3, 3)))

    a = coreml("a", wide, **classifier(labels))
    assert_quiet(a, coreml("b", wide, "neuralnetwork", **classifier(labels)))
    result = mdiff.diff(a, coreml("c", wide, **classifier([*labels[:98], *labels[:97:-1]])))
    assert result.impact == Impact.BEHAVIOR
    assert "label 98" in said(result)


def test_a_suppression_stage_is_wrapping():
    def network(name, kernel=KERNEL):
        return coreml(name, lambda x: detector(x, kernel), "neuralnetwork")

    a, b = coreml("a", detector), with_suppression(network("b"))
    assert_quiet(a, b, run=True)
    assert "iouThreshold 0.45" in said(mdiff.diff(a, b))
    assert mdiff.diff(a, with_suppression(network("c", -KERNEL))).impact == Impact.BEHAVIOR
    assert mdiff.diff(b, with_suppression(network("d"), overlap=0.7)).impact == Impact.BEHAVIOR


def test_suppression_as_a_programs_last_op_is_wrapping():
    def batched(x):
        return [mb.expand_dims(x=each, axes=[0]) for each in detector(x)]

    def suppressed(x):
        boxes, scores = batched(x)
        return mb.non_maximum_suppression(
            boxes=boxes, scores=scores, iou_threshold=0.5, score_threshold=0.1, max_boxes=4
        )

    assert_quiet(coreml("a", batched), coreml("b", suppressed))
