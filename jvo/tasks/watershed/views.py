"""Scales, crops, mirrors and pads a scene."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from jvo.errors import UserError
from jvo.geometry import boxes
from jvo.recordings.media.images import MAX_PIXELS
from jvo.tasks.watershed.config import ViewConfig, WatershedConfig
from jvo.tasks.watershed.pages import Image, Scene

WHITE = 255
_CROP_TRIES = 10


def scaled_size(config: ViewConfig, size: Sequence[int], scale: float) -> tuple[int, int]:
    if config.oversize == "shrink":
        scale = min(scale, config.max_edge / max(size))
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def detection_size(config: WatershedConfig, size: Sequence[int]) -> tuple[int, int]:
    """A scale that is asked for holds for a page of any size."""
    if config.predict.scale:
        return scaled_size(ViewConfig(oversize="crop"), size, config.predict.scale)
    return scaled_size(config.view, size, middle_scale(config.view))


def middle_scale(config: ViewConfig) -> float:
    return sorted(config.scales)[len(config.scales) // 2]


def resize(image: Image, size: tuple[int, int]) -> Image:
    if size == image.shape[1::-1]:
        return image
    if size[0] * size[1] > MAX_PIXELS:
        raise UserError(
            f"a page scaled to {size[0]}x{size[1]} is over the limit of {MAX_PIXELS:,} pixels. "
            "Lower task.view.scales or task.predict.scale."
        )
    method = cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_LINEAR
    planes = [cv2.resize(image[..., c], size, interpolation=method) for c in range(image.shape[2])]
    return np.stack(planes, -1)  # OpenCV's area method takes at most four channels.


def round_up(size: Sequence[int], multiple: int) -> tuple[int, int]:
    return math.ceil(size[0] / multiple) * multiple, math.ceil(size[1] / multiple) * multiple


def pad(image: Image, size: Sequence[int]) -> Image:
    """With white, on the right and at the bottom."""
    padded = np.full((size[1], size[0], image.shape[2]), WHITE, np.uint8)
    padded[: image.shape[0], : image.shape[1]] = image
    return padded


def cut(scene: Scene, corner: Sequence[int], size: Sequence[int]) -> Scene:
    left, top = corner
    image = scene.image[top : top + size[1], left : left + size[0]]
    return Scene(image, scene.objects.moved(shift=(-left, -top)).clipped(*image.shape[1::-1]))


def cut_around(scene: Scene, index: int, size: Sequence[int]) -> Scene:
    """With an object in the middle, or as near to it as the page allows."""
    spare = np.subtract(scene.image.shape[1::-1], size).clip(0)
    corner = boxes.centres(scene.objects.boxes[index]) + 1 - np.divide(size, 2)
    return cut(scene, corner.astype(int).clip(0, spare).tolist(), size)


def crop(config: ViewConfig, scene: Scene, rng: np.random.Generator | None) -> Scene:
    """At most `max_edge` square, and with an object if the page has any. With no `rng`, the corner."""
    size = (config.max_edge, config.max_edge)
    spare = np.subtract(scene.image.shape[1::-1], size).clip(0)
    if not spare.any():
        return scene
    for _ in range(_CROP_TRIES if rng else 1):
        corner = rng.integers(spare + 1).tolist() if rng and rng.random() >= config.top_left else (0, 0)
        if len((view := cut(scene, corner, size)).objects.boxes):
            return view
    count = len(scene.objects.boxes)
    return cut_around(scene, int(rng.integers(count)) if rng else 0, size) if count else view


def mirror(config: ViewConfig, scene: Scene, rng: np.random.Generator) -> Scene:
    flips = rng.random(2) < (config.mirror, config.upside_down)
    if not flips.any():
        return scene
    x, y = np.where(flips, -1, 1).tolist()
    return Scene(scene.image[::y, ::x], scene.objects.moved((x, y), flips * scene.image.shape[1::-1]))
