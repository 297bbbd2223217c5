"""Matches two images to a fraction of a pixel, with no assumption about where a point has gone."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float32, UInt8

Grey = UInt8[np.ndarray, "height width"]
Matches = Float32[np.ndarray, "matches 2 2"]  # Each one's pixel in the first image, and in the second.

_CORNERS = 400
_HALVED_OVER_PIXELS = 150_000
_RATIO = 0.85  # Of the best descriptor's distance to the next one's.
_ROUND_TRIP_PX = 0.3
_FLOW: dict[str, Any] = {
    "winSize": (11, 11),
    "maxLevel": 0,
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02),
}


class Features(NamedTuple):
    detail: Grey  # The image with no shading and a fixed contrast, as two cameras' exposures differ.
    pixels: Float32[np.ndarray, "n 2"]
    descriptors: UInt8[np.ndarray, "n 32"]


def find_features(image: Grey) -> Features:
    detail = cv2.subtract(image, cv2.blur(image, (15, 15)), dtype=cv2.CV_16S)
    contrast = max(cv2.norm(detail, cv2.NORM_L1) / detail.size, 1.0)
    detail = cv2.addWeighted(detail, 12 / contrast, detail, 0, 128, dtype=cv2.CV_8U)
    step = 2 if image.size > _HALVED_OVER_PIXELS else 1
    small = cv2.pyrDown(detail) if step == 2 else detail
    corners = cv2.goodFeaturesToTrack(small, _CORNERS, 0.01, np.sqrt(small.size / _CORNERS) / 2.5)
    upright = [cv2.KeyPoint(x, y, 31, 0) for x, y in ([] if corners is None else corners[:, 0].tolist())]
    kept, descriptors = cv2.ORB.create(nlevels=1, edgeThreshold=8).compute(small, upright)
    return Features(detail, step * np.array([point.pt for point in kept], np.float32), descriptors)


def match(first: Features, second: Features) -> Matches:
    """By descriptors, and then by Lucas-Kanade there and back."""
    if min(len(first.pixels), len(second.pixels)) < 2:
        return np.zeros((0, 2, 2), np.float32)
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(first.descriptors, second.descriptors, k=2)
    distinct = [best for best, other in nearest if best.distance < _RATIO * other.distance]
    if not distinct:
        return np.zeros((0, 2, 2), np.float32)
    start, guess = first.pixels[[m.queryIdx for m in distinct]], second.pixels[[m.trainIdx for m in distinct]]
    end, found, _ = cv2.calcOpticalFlowPyrLK(first.detail, second.detail, start, guess.copy(), **_FLOW)
    back, _, _ = cv2.calcOpticalFlowPyrLK(second.detail, first.detail, end, start.copy(), **_FLOW)
    good = (found[:, 0] > 0) & (np.abs(back - start).max(1) < _ROUND_TRIP_PX)
    return np.stack([start, end], axis=1)[good & (np.abs(end - guess).max(1) < 4)]
