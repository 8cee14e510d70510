"""Ops on the boxes of a detector: suppressing those that overlap, and cutting them out of an image."""

import numpy as np

from mdiff.graph import Untranslatable
from mdiff.readers.coreml.call import Call, Translation

_BOXES_COME_LAST = 17  # the op set from which a suppression's boxes are counted along the last axis
_BOX_MODES = {  # whether a box is given by its centre and size, and where its height and its width come
    "corners_height_first": (False, 0, 1),
    "corners_width_first": (False, 1, 0),
    "center_size_height_first": (True, 0, 1),
    "center_size_width_first": (True, 1, 0),
}


def _real(c: Call, key: str) -> str:
    """Boxes are worked on in single precision, whatever their own type."""
    is_tensor = key in c.tensors and (not c.is_setting(key) or c.value(key).shape)
    return c.cast(c[key] if is_tensor else c.builder.constant(c.need(key)), "float32")


def _number(c: Call, values: object) -> str:
    return c.builder.constant(values, "float32")


def _survivors(c: Call, boxes: str, scores: str, best: str) -> str:
    """A mask of [batch, box]. Each box competes with its best score, among all boxes or those of that class."""
    ints, rivals = c.builder.ints, best
    if per_class := c.get("per_class_suppression"):
        classes = c.count_to(c.length(scores, 1))
        is_member = c.op("Equal", c.op("ArgMax", scores, axis=1), c.unsqueeze(classes, 1))
        rivals = c.op("Where", is_member, best, _number(c, -np.inf))
    limit, overlap = c.op("Shape", best, start=2), c.reshape(_real(c, "iou_threshold"), [1])
    chosen = c.op("NonMaxSuppression", boxes, rivals, limit, overlap, center_point_box=1)
    ones = c.op("Expand", _number(c, 1), c.op("Shape", chosen, end=1))
    marks = c.op("ScatterND", c.op("Expand", _number(c, 0), c.op("Shape", rivals)), chosen, ones)
    if per_class:
        marks = c.op("Where", is_member, marks, _number(c, 0))
    return c.cast(c.op("ReduceMax", marks, ints([1]), keepdims=0), "bool")


def _suppress(c: Call) -> list[str]:
    """Results are padded to `max_boxes`, with zeros and the index -1. The best box is kept whatever its score."""
    ints, count, boxes_last = c.builder.ints, c.vector("max_boxes"), c.opset >= _BOXES_COME_LAST
    rows = [c.transpose(c[key], 0, 2, 1) if boxes_last else c[key] for key in ("boxes", "scores")]
    boxes, scores = c.cast(rows[0], "float32"), c.transpose(c.cast(rows[1], "float32"), 0, 2, 1)
    best = c.op("ReduceMax", scores, ints([1]))
    is_kept, best = _survivors(c, boxes, scores, best), c.squeeze(best, 1)
    if "score_threshold" in c:
        least = c.op("Min", _real(c, "score_threshold"), c.op("ReduceMax", best, ints([1])))
        is_kept = c.op("And", is_kept, c.op("GreaterOrEqual", best, least))
    lowest, spare = _number(c, -np.inf), c.op("Concat", ints([0]), count, axis=0)
    ranked = c.op("Pad", c.op("Where", is_kept, best, lowest), spare, lowest, ints([1]))
    top, indices = c.ops("TopK", 2, ranked, count)
    is_box = c.op("Greater", top, lowest)
    indices = c.op("Where", is_box, indices, ints(-1))
    padded = (c.op("Pad", values, ints([0, 1]), "", ints([1])) for values in rows)
    picked = [c.op("GatherND", values, c.unsqueeze(indices, 2), batch_dims=1) for values in padded]
    if boxes_last:
        return [*(c.transpose(values, 0, 2, 1) for values in picked), c.cast(indices, "int32")]
    return [*picked, c.cast(indices, "int32"), c.op("ReduceSum", c.cast(is_box, "int32"), ints([1]), keepdims=0)]


def _span(c: Call, boxes: str, side: int) -> tuple[str, str]:
    """Where each box starts and ends along the height (0) or the width (1), in pixels, as [box, 1]."""
    is_centred, *places = c.choice("box_coordinate_mode", _BOX_MODES)
    start, end = (c.slice(boxes, (1, at, at + 1)) for at in (places[side], places[side] + 2))
    if is_centred:
        half = c.op("Mul", end, _number(c, 0.5))
        start, end = c.op("Sub", start, half), c.op("Add", start, half)
    if not c.get("normalized_coordinates"):
        return start, end
    return c.op("Mul", start, last := _last_pixel(c, side)), c.op("Mul", end, last)


def _last_pixel(c: Call, side: int) -> str:
    size = c.op("Shape", c["x"], start=2 + side, end=3 + side)
    return c.op("Sub", c.cast(size, "float32"), _number(c, 1))


def _sample_points(c: Call, start: str, end: str, count: int) -> str:
    """[box, count], spread over each box as `resize_bilinear` spreads them over an image."""
    mode, length = c.get("sampling_mode").lower(), c.op("Sub", end, start)
    steps = c.op("Range", _number(c, 0), _number(c, count), _number(c, 1))

    def along(length: str, shift: float, parts: int) -> str:
        return c.op("Mul", length, c.op("Div", c.op("Add", steps, _number(c, shift)), _number(c, parts)))

    if mode in ("align_corners", "strict_align_corners"):
        offsets = along(length, 0.5 if mode == "align_corners" and count == 1 else 0, max(count - 1, 1))
    elif mode == "offset_corners":
        offsets = along(c.op("Max", length, _number(c, 1)), 0.5, count)
    elif mode == "default":
        offsets = c.op("Min", along(c.op("Add", length, _number(c, 1)), 0, count), length)
    else:  # Core ML's results with unaligned corners do not follow its definition
        raise Untranslatable
    return c.op("Add", start, offsets)


def _crops(c: Call, boxes: str, images: str) -> str:
    """[box, channel, height, width]. `images` says which image each box lies in."""
    x, sizes, filler = _real(c, "x"), (c.get("target_height"), c.get("target_width")), c.get("pad_value")
    if c.get("spatial_scale") != 1:
        boxes = c.op("Mul", boxes, _real(c, "spatial_scale"))
    (top, bottom), (left, right) = spans = [_span(c, boxes, side) for side in (0, 1)]
    if c.get("sampling_mode").lower() == "offset_corners" and filler == 0:
        settings = {"output_height": sizes[0], "output_width": sizes[1], "sampling_ratio": 1}
        corners = c.op("Concat", left, top, right, bottom, axis=1)
        return c.op("RoiAlign", x, corners, images, coordinate_transformation_mode="output_half_pixel", **settings)
    grid, is_inside = [], []
    for side, (span, count) in enumerate(zip(spans, sizes)):
        points, last = c.unsqueeze(_sample_points(c, *span, count), 2 - side, 3), _last_pixel(c, side)
        is_inside.append(c.op("Equal", c.op("Min", c.op("Relu", points), last), points))
        half = c.op("Div", c.op("Max", last, _number(c, 1)), _number(c, 2))
        grid.append(c.op("Expand", c.op("Sub", c.op("Div", points, half), _number(c, 1)), c.builder.ints([*sizes, 1])))
    coordinates = c.op("Concat", *grid[::-1], axis=3)
    sampled = c.op("GridSample", c.op("Gather", x, images), coordinates, padding_mode="border", align_corners=1)
    return c.op("Where", c.transpose(c.op("And", *is_inside), 0, 3, 1, 2), sampled, _number(c, filler))


def _crop_resize(c: Call) -> str:
    ints = c.builder.ints

    def counting(name: str) -> str:
        return c.count_to(c.length(name, 0))

    if "roi" not in c:
        crops = _crops(c, _real(c, "boxes"), c.ints("box_indices") if "box_indices" in c else counting(c["boxes"]))
    elif c.size(2, "roi") == 5:  # the index of an image, and a box
        rows = c.reshape(_real(c, "roi"), [-1, 5])
        images = c.cast(c.op("Gather", rows, ints(0), axis=1), "int64")
        crops = c.unsqueeze(_crops(c, c.slice(rows, (1, 1, 5)), images), 1)
    elif c.size(2, "roi") == 4:  # each box in each image
        pairs = c.op("Concat", c.op("Shape", c["roi"], end=1), c.op("Shape", c["x"], end=1), axis=0)
        boxes = c.op("Expand", c.reshape(_real(c, "roi"), [-1, 1, 4]), c.op("Concat", pairs, ints([4]), axis=0))
        crops = _crops(c, c.reshape(boxes, [-1, 4]), c.reshape(c.op("Expand", counting(c["x"]), pairs), [-1]))
        crops = c.op("Reshape", crops, c.op("Concat", pairs, c.op("Shape", crops, start=1), axis=0))
    else:
        raise Untranslatable
    return c.cast(crops, c.value().dtype)


TRANSLATIONS: dict[str, Translation] = {"crop_resize": _crop_resize, "non_maximum_suppression": _suppress}
