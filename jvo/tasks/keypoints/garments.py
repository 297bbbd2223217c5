"""Draws garments with exact landmarks, for experiments that need no download."""

import functools
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float

from jvo.report.page import Picture
from jvo.tasks.keypoints.config import GarmentsConfig
from jvo.tasks.keypoints.labels import OCCLUDED, VISIBLE, Instance, Labels, Photo, unlabelled
from jvo.tasks.keypoints.skeleton import fashionai

# The left half of each outline, from top to bottom, in a unit square about the origin.
_COLLAR = {"neckline_left": (-0.11, -0.44), "shoulder_left": (-0.25, -0.39)}
_HALVES = {
    "blouse": {"center_front": (0, -0.3), **_COLLAR}
    | {"cuff_left_out": (-0.5, -0.04), "cuff_left_in": (-0.38, 0.05), "armpit_left": (-0.22, -0.14)}
    | {"top_hem_left": (-0.24, 0.4)},
    "skirt": {"waistband_left": (-0.22, -0.36), "hemline_left": (-0.42, 0.36)},
    "outwear": _COLLAR
    | {"cuff_left_out": (-0.5, 0.2), "cuff_left_in": (-0.37, 0.26), "armpit_left": (-0.22, -0.16)}
    | {"waistline_left": (-0.16, 0.14), "top_hem_left": (-0.26, 0.46)},
    "dress": {"center_front": (0, -0.32), **_COLLAR}
    | {"cuff_left_out": (-0.44, -0.2), "cuff_left_in": (-0.35, -0.1), "armpit_left": (-0.2, -0.2)}
    | {"waistline_left": (-0.13, 0.04), "hemline_left": (-0.33, 0.48)},
    "trousers": {"waistband_left": (-0.22, -0.45), "bottom_left_out": (-0.33, 0.46)}
    | {"bottom_left_in": (-0.1, 0.46), "crotch": (0, -0.08)},
}
_VERTEX_JITTER = 0.02
_MAX_TURN = np.radians(25)
_HIDDEN_SHARE = 0.08  # A patch may cover a neighbour too, which makes it about a tenth.
_SPLITS = ("train", "val")


def draw_garments(config: GarmentsConfig, split: str) -> Labels:
    """The labels of "train" or "val". An image is drawn when it is read."""
    instances = [_garment(config, split, index) for index in range(getattr(config, split))]
    return Labels(fashionai(), instances, [instance.photo for instance in instances])


@functools.cache
def _template(category: str) -> tuple[list[int], Float[np.ndarray, "vertices 2"]]:
    """The landmarks around the outline, and their places."""
    skeleton = fashionai()
    left = {skeleton.landmarks.index(name): place for name, place in _HALVES[category].items()}
    outline = left | {skeleton.mirror[index]: (-x, y) for index, (x, y) in reversed(left.items())}
    return list(outline), np.array(list(outline.values()))


def _garment(config: GarmentsConfig, split: str, index: int) -> Instance:
    skeleton, seed = fashionai(), [config.seed, _SPLITS.index(split), index]
    rng, category = np.random.default_rng(seed), index % len(_HALVES)
    landmarks, shape = _template(kind := skeleton.categories[category].name)
    turn, side = rng.uniform(-_MAX_TURN, _MAX_TURN), config.canvas * rng.uniform(*config.scale)
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    shape = side * rng.normal(shape, _VERTEX_JITTER) @ rotation
    room = config.canvas - 3
    shape = (shape - shape.min(0)) * min(1, room / np.ptp(shape, axis=0).max())
    # Whole pixels, which is all that the CSV can hold.
    outline = np.round(1 + shape + rng.random(2) * (room - shape.max(0)))

    hidden = outline[rng.random(len(outline)) < _HIDDEN_SHARE]
    reach = np.ceil(side * rng.uniform(0.03, 0.1, (2, *hidden.shape)))
    patches = np.stack([hidden - reach[0], hidden + reach[1]], 1)
    covered = ((patches[:, :1] <= outline) & (outline <= patches[:, 1:])).all(-1).any(0)

    name, size = f"Images/{kind}/{split}-{index:06}.png", (config.canvas, config.canvas)
    draw = functools.partial(_paint, [*seed, 1], config.canvas, outline, patches)
    instance = unlabelled(Photo(Path(name), name, index + 1, size=size, draw=draw), category, skeleton)
    instance.points[landmarks] = outline
    instance.visibility[landmarks] = np.where(covered, OCCLUDED, VISIBLE)
    return instance


def _paint(seed: list[int], canvas: int, outline: np.ndarray, patches: np.ndarray) -> Picture:
    rng = np.random.default_rng(seed)
    ground = rng.uniform(0, 255, 3)
    image = np.full((canvas, canvas, 3), ground, np.uint8)
    for _ in range(10):
        corners = rng.uniform(0, canvas, 2) + rng.normal(0, canvas / 8, (rng.integers(3, 5), 2))
        cv2.fillPoly(image, [corners.astype(np.int32)], rng.normal(ground, 35).tolist(), cv2.LINE_AA)

    colour = (ground + rng.uniform(50, 205, 3)) % 255
    y, x = np.mgrid[:canvas, :canvas]
    stripes = np.sin(rng.normal(0, 0.7) * x + rng.normal(0, 0.7) * y)[..., None] > 0
    cloth = colour + stripes * rng.normal(0, 30, 3) * rng.integers(2)
    cover = np.zeros((canvas, canvas, 1), np.uint8)
    cv2.fillPoly(cover, [outline.astype(np.int32)], (255,), cv2.LINE_AA)
    image = (image + cover / 255 * (cloth.clip(0, 255) - image)).astype(np.uint8)
    for low, high in patches.astype(int).tolist():
        cv2.rectangle(image, low, high, rng.uniform(0, 255, 3).tolist(), cv2.FILLED)
    return image
