"""Upright boxes, as (left, top, right, bottom) edges. NumPy arrays give NumPy arrays, and JAX's give JAX's.

Pixel centres are at whole numbers, so the box of pixels 3 to 5 runs from 2.5 to 5.5 and is 3 wide.
"""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

Boxes = Float[Any, "*batch 4"]
_MAX_LOG_GROWTH = 8.0  # An untrained network's offsets must not overflow.


def sizes(boxes: Boxes) -> Float[Any, "*batch 2"]:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Boxes) -> Float[Any, "*batch 2"]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def areas(boxes: Boxes) -> Float[Any, "*batch"]:
    return sizes(boxes).clip(0).prod(-1)


def around(centre: Float[Any, "*batch 2"], size: Float[Any, "*batch 2"]) -> Boxes:
    return _namespace(centre, size).concatenate([centre - size / 2, centre + size / 2], -1)


def of_image(width: int, height: int) -> Float[np.ndarray, " 4"]:
    return np.array([0, 0, width, height]) - 0.5


def extent(points: Float[Any, "*batch n 2"], valid: Any) -> Boxes:
    """The box of the pixels at the valid points. With none it is inside out, and has no area."""
    xp = _namespace(points, valid)
    low = xp.where(valid[..., None], points, 1e9).min(-2)
    high = xp.where(valid[..., None], points, -1e9).max(-2)
    return xp.concatenate([low - 0.5, high + 0.5], -1)


def grow(boxes: Boxes, share: float) -> Boxes:
    """Moves each edge outwards by a share of the box's size."""
    return around(centres(boxes), sizes(boxes) * (1 + 2 * share))


def intersect(a: Boxes, b: Boxes) -> Boxes:
    xp = _namespace(a, b)
    return xp.concatenate([xp.maximum(a[..., :2], b[..., :2]), xp.minimum(a[..., 2:], b[..., 2:])], -1)


def iou(a: Boxes, b: Boxes) -> Float[Any, "*batch"]:
    """Intersection over union. The boxes broadcast: `iou(a[:, None], b)` compares all pairs."""
    shared = areas(intersect(a, b))
    return shared / (areas(a) + areas(b) - shared).clip(1e-12)


def encode(boxes: Boxes, anchors: Boxes) -> Float[Any, "*batch 4"]:
    """The offsets of Faster R-CNN (Ren et al., 2015): a shift in anchor sizes, and a log ratio of sizes."""
    xp = _namespace(boxes, anchors)
    shift = (centres(boxes) - centres(anchors)) / sizes(anchors)
    return xp.concatenate([shift, xp.log(sizes(boxes).clip(1e-6) / sizes(anchors))], -1)


def decode(offsets: Float[Any, "*batch 4"], anchors: Boxes) -> Boxes:
    growth = _namespace(offsets, anchors).exp(offsets[..., 2:].clip(None, _MAX_LOG_GROWTH))
    return around(centres(anchors) + offsets[..., :2] * sizes(anchors), sizes(anchors) * growth)


def suppress(
    boxes: Float[np.ndarray, "n 4"], scores: Float[np.ndarray, " n"], max_iou: float
) -> Int[np.ndarray, " kept"]:
    """Non-maximum suppression, on the host: the boxes that no better kept box overlaps, best first."""
    left, kept = np.argsort(-scores, kind="stable"), []
    while len(left):
        kept.append(left[0])
        left = left[1:][iou(boxes[left[0]], boxes[left[1:]]) <= max_iou]
    return np.array(kept, int)


def _namespace(*arrays: Any) -> Any:
    return next((x.__array_namespace__() for x in arrays if not isinstance(x, np.ndarray | np.generic)), np)
