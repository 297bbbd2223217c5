"""Scores how well the edges of depth maps lie on the edges of their images, at every small shift."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float32

from jvo.recordings.checks.matching import Grey

# A vector in each cell, at twice its edge's angle. So edges of either sign agree, and crossed ones oppose.
Edges = Float32[np.ndarray, "rows columns 2"]

_COLUMNS = 160
_REACH = 24  # In cells.
_DEPTH_JUMP = 0.07  # As a share of the depth.
_ALIKE = 0.7  # A correlation.
_FEWEST_FRAMES = 3
_SUPPORTING = 2.0  # A frame's own score, where it bears out a fit.


class Fit(NamedTuple):
    score: float  # In standard deviations over all shifts. It is 0 unless several frames bear the fit out.
    shift: tuple[float, float]  # Of depth, in x and y, as shares of the width.
    zoom: float


def image_edges(image: Grey) -> Edges:
    dx, dy = _gradients(_shrunk(image, cv2.INTER_AREA).astype(np.float32))
    strength = cv2.magnitude(dx, dy) + 1e-3
    return _pooled(dx, dy, 1 / (strength * (cv2.blur(strength, (31, 31)) + 2)))  # Busy parts count no more.


def depth_edges(depth: Float32[np.ndarray, "height width"]) -> Edges:
    depth = _shrunk(depth, cv2.INTER_NEAREST_EXACT)
    for _ in range(4):  # A sensor's shadows lie beside near things, and hide what is behind.
        depth = np.where(depth > 0, depth, cv2.dilate(depth, np.ones((3, 3), np.uint8)))
    depth = cv2.medianBlur(depth, 3)
    known = cv2.erode((depth > 0).astype(np.uint8), np.ones((3, 3), np.uint8))
    dx, dy = _gradients(np.log(np.maximum(depth, 1e-6)))
    squared = dx * dx + dy * dy
    jumps = squared > np.maximum(_DEPTH_JUMP**2, 2.5 * cv2.blur(squared, (11, 11)))  # A slope is no edge.
    return _pooled(dx, dy, known * jumps / (squared + 1e-9))


def are_alike(first: Edges, second: Edges) -> bool:
    return bool(np.vdot(first, second) > _ALIKE * np.linalg.norm(first) * np.linalg.norm(second))


def best_fit(images: Sequence[Edges], depths: Sequence[Edges], zoom: float = 1.0) -> Fit:
    """The best shift of all the depth maps, once they are enlarged about their middle."""
    if len(images) < _FEWEST_FRAMES:
        return Fit(0.0, (0.0, 0.0), zoom)
    scores = np.array([_scores(image, depth, zoom) for image, depth in zip(images, depths, strict=True)])
    pooled = _standardised(scores.sum(0))  # So that frames which are alike count as one.
    row, column = np.unravel_index(pooled.argmax(), pooled.shape)
    if (scores[:, row, column] > _SUPPORTING).sum() < max(_FEWEST_FRAMES, 0.4 * len(scores)):
        return Fit(0.0, (0.0, 0.0), zoom)
    x, y = (
        (at + _vertex(line, int(at)) - _REACH) / _COLUMNS
        for line, at in ((pooled[row], column), (pooled[:, column], row))
    )
    return Fit(float(pooled[row, column]), (float(x), float(y)), zoom)


def _scores(image: Edges, depth: Edges, zoom: float) -> np.ndarray:
    rows, columns, _ = depth.shape
    enlarge = cv2.getRotationMatrix2D(((columns - 1) / 2, (rows - 1) / 2), 0, zoom)
    padded = cv2.copyMakeBorder(image, _REACH, _REACH, _REACH, _REACH, cv2.BORDER_CONSTANT)
    scores = cv2.matchTemplate(padded, cv2.warpAffine(depth, enlarge, (columns, rows)), cv2.TM_CCORR)
    return _standardised(scores - cv2.blur(scores, (9, 9)))  # Only a sharp peak tells.


def _standardised(scores: np.ndarray) -> np.ndarray:
    return (scores - scores.mean()) / (scores.std() + 1e-3)


def _vertex(scores: np.ndarray, peak: int) -> float:
    """Of the parabola through a peak and its neighbours, from that peak."""
    before, at, after = np.pad(scores, 1, mode="reflect")[peak : peak + 3]
    return (after - before) / (2 * (2 * at - before - after) + 1e-9)


def _shrunk(pixels: np.ndarray, interpolation: int) -> np.ndarray:
    """To two pixels a cell."""
    rows = max(round(_COLUMNS * pixels.shape[0] / pixels.shape[1]), 1)
    return cv2.resize(pixels, (2 * _COLUMNS, 2 * rows), interpolation=interpolation)


def _gradients(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each is the size of a step, beside that step."""
    return cv2.Sobel(pixels, -1, 1, 0, scale=0.25), cv2.Sobel(pixels, -1, 0, 1, scale=0.25)


def _pooled(dx: np.ndarray, dy: np.ndarray, weights: np.ndarray) -> Edges:
    doubled = np.dstack([(dx * dx - dy * dy) * weights, 2 * dx * dy * weights]).astype(np.float32)
    return cv2.resize(doubled, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
