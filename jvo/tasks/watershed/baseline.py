"""The baseline `components`: blobs of ink as boxes, each of the class with the nearest mean size."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from jvo.geometry import boxes
from jvo.recordings.media.pixels import to_bytes
from jvo.tasks.watershed.pages import Detections, Image, Objects, join


def mean_sizes(pages: Sequence[Objects], class_count: int) -> Float[np.ndarray, "classes 2"]:
    """Infinite for a class with no example, which is then never the nearest."""
    objects, means = join(pages), np.full((class_count, 2), np.inf)
    for kind in np.unique(objects.classes):
        means[kind - 1] = boxes.sizes(objects.boxes[objects.classes == kind]).mean(0)
    return means


def find_components(image: Image, sizes: Float[np.ndarray, "classes 2"]) -> Detections:
    """A blob's score falls with its distance from its class's size, so that specks come last."""
    _, ink = cv2.threshold(to_bytes(image, 1, 255), 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
    known = sizes[np.isfinite(sizes[:, 0])]
    long_run = np.ones((1, 2 * round(2 * np.median(known[:, 0])) + 1), np.uint8)
    lines = cv2.morphologyEx(ink, cv2.MORPH_OPEN, long_run)
    # A glyph that a staff line crosses is joined up again.
    blobs = np.minimum(ink, cv2.morphologyEx(ink - lines, cv2.MORPH_CLOSE, np.ones((3, 1), np.uint8)))
    left, top, width, height, _ = cv2.connectedComponentsWithStats(blobs, connectivity=8)[2][1:].T
    edges = np.stack([left, top, left + width, top + height], 1) - 0.5
    edges = edges[boxes.areas(edges) >= known.prod(1).min() / 4]
    distances = np.linalg.norm(np.log(boxes.sizes(edges))[:, None] - np.log(sizes), axis=-1)
    return Detections(edges, distances.argmin(1) + 1, 1 / (1 + distances.min(1)))
