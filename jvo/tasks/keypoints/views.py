"""The square that a network sees: a window of an image under one affine map, which labels follow exactly."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int

from jvo.geometry import boxes
from jvo.report.page import Picture

MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # ImageNet's.
Points = Float[np.ndarray, "*batch 2"]


class View(NamedTuple):
    window: Int[np.ndarray, " 4"]  # The image's columns and rows that show, as slices' starts and stops.
    A_view_image: Float[np.ndarray, "2 3"]
    size: int

    def from_image(self, points: Points) -> Points:
        return points @ self.A_view_image[:, :2].T + self.A_view_image[:, 2]

    def to_image(self, points: Points) -> Points:
        return (points - self.A_view_image[:, 2]) @ np.linalg.inv(self.A_view_image[:, :2]).T

    def shows(self, points: Points) -> Bool[np.ndarray, "*batch"]:
        """Whether points of the image are in both the window and the square."""
        seen = self.from_image(points)
        in_window = (self.window[:2] <= points + 0.5) & (points + 0.5 <= self.window[2:])
        return (in_window & (seen >= -0.5) & (seen <= self.size - 0.5)).all(-1)

    def render(self, image: Picture) -> Picture:
        left, top, right, bottom = self.window
        cut, linear = image[top:bottom, left:right], self.A_view_image[:, :2]
        step = np.ones(2)
        if (scale := np.hypot(*linear[0])) < 0.7:  # Bilinear sampling alone would alias.
            reduced = np.ceil(scale * boxes.sizes(self.window)).astype(int)
            cut = cv2.resize(cut, reduced.tolist(), interpolation=cv2.INTER_AREA)
            step = boxes.sizes(self.window) / reduced
        A_view_cut = np.column_stack([linear * step, self.from_image(self.window[:2] + (step - 1) / 2)])
        return cv2.warpAffine(cut, A_view_cut, (self.size, self.size), borderValue=(255 * MEAN).tolist())


def window_of(image: Picture, box: Float[np.ndarray, " 4"] | None, margin: float) -> Int[np.ndarray, " 4"]:
    """The whole image, or a box grown on every side and clipped. It always holds a pixel."""
    limits = np.array(image.shape[1::-1])
    if box is None:
        return np.array([0, 0, *limits])
    edges = np.round(boxes.grow(box, margin) + 0.5).astype(int)
    start = edges[:2].clip(0, limits - 1)
    return np.concatenate([start, edges[2:].clip(start + 1, limits)])


def make_view(
    window: Int[np.ndarray, " 4"],
    size: int,
    *,
    mirror: bool = False,
    angle: float = 0.0,
    scale: float = 1.0,
    shift: Float[np.ndarray, " 2"] | float = 0.0,
) -> View:
    """The window, mirrored and turned, with its longer side at `scale * size`, centred and then shifted."""
    cos, sin = np.cos(angle), np.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * [-1 if mirror else 1, 1]
    linear *= scale * size / (np.abs(linear) @ boxes.sizes(window)).max()
    offset = (size - 1) / 2 + shift - linear @ (boxes.centres(window) - 0.5)
    return View(window, np.column_stack([linear, offset]), size)
