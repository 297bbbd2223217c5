"""The marker of one object: a small image that falls from 1 at its middle to 0 outside it."""

import functools

import cv2
import numpy as np
from jaxtyping import Bool, Float

Marker = Float[np.ndarray, "height width"]
_FINE = 4  # Bits of a polygon's corners after the point.


@functools.lru_cache(4096)
def oval(width: int, height: int) -> Marker:
    y, x = np.ogrid[:height, :width]
    radius = np.hypot((x - (width - 1) / 2) / width, (y - (height - 1) / 2) / height)
    reach = max(radius[height // 2, 0], radius[0, width // 2])
    if radius.min() >= reach:  # Up to 2 x 2, every pixel is on the edge, and the object would vanish.
        return np.ones((height, width))
    return (1 - radius / reach).clip(0)


@functools.lru_cache(4096)
def square(width: int, height: int) -> Marker:
    return _depth(np.ones((height, width), bool), cv2.DIST_C)


def hull(width: int, height: int, polygon: Float[np.ndarray, "corners 2"]) -> Marker:
    """`polygon` is in the marker's own pixels."""
    corners = cv2.convexHull(np.round(polygon * 2**_FINE).astype(np.int32))
    inside = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), corners, [1], shift=_FINE)
    return _depth(inside > 0, cv2.DIST_L2)


def rounded(marker: Marker) -> Marker:
    """Lowered with the distance from its centroid, so that a long object has a peak and not a ridge."""
    places = np.argwhere(marker)
    if not len(places):
        return marker
    distance = np.linalg.norm(places - places.mean(0), axis=1)
    if np.ptp(distance) < 1e-9:
        return marker
    lowered = np.zeros_like(marker)
    lowered[marker > 0] = marker[marker > 0] * (1 - distance / distance.max())
    return lowered / lowered.max()


def of_mask(width: int, height: int, mask: Bool[np.ndarray, "rows columns"]) -> Marker:
    covered = cv2.resize(mask.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
    # A stroke that has become thinner than half a pixel still keeps its best pixels.
    return _depth((covered >= covered.max() / 2) & (covered > 0), cv2.DIST_C)


def _depth(inside: Bool[np.ndarray, "height width"], metric: int) -> Marker:
    """The distance to the nearest pixel outside, over the greatest such distance."""
    window = cv2.DIST_MASK_PRECISE if metric == cv2.DIST_L2 else 3
    depth = cv2.distanceTransform(np.pad(inside, 1).astype(np.uint8), metric, window)[1:-1, 1:-1]
    return depth.astype(float) / max(float(depth.max()), 1)
