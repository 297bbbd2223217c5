"""The random choices for one training example: its view, and changes of colour that move no label."""

import cv2
import numpy as np
from jaxtyping import Float, Int

from jvo.geometry import boxes
from jvo.report.page import Picture
from jvo.tasks.keypoints.config import AugmentConfig
from jvo.tasks.keypoints.views import View, make_view

_Rng = np.random.Generator


def random_view(rng: _Rng, window: Int[np.ndarray, " 4"], size: int, config: AugmentConfig) -> View:
    return make_view(
        window,
        size,
        mirror=rng.random() < config.mirror,
        angle=np.radians(config.rotation_deg) * rng.uniform(-1, 1),
        scale=rng.uniform(*config.scale),
        shift=config.shift * rng.uniform(-1, 1, 2),
    )


def jitter_box(rng: _Rng, box: Float[np.ndarray, " 4"], share: float) -> Float[np.ndarray, " 4"]:
    """A box as a detector might give it: each edge is off by up to a share of the size."""
    return box + np.tile(boxes.sizes(box), 2) * rng.uniform(-share, share, 4)


def recolour(rng: _Rng, image: Picture, config: AugmentConfig) -> Picture:
    changes = [_blur, _grey, _noise, _hue, _contrast]
    chosen = rng.random(5) < [config.blur, config.grey, config.noise, config.hue, config.contrast]
    for index in rng.permutation(np.flatnonzero(chosen)):
        image = changes[index](rng, image)
    return image


def _blur(rng: _Rng, image: Picture) -> Picture:
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.5))


def _grey(rng: _Rng, image: Picture) -> Picture:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def _noise(rng: _Rng, image: Picture) -> Picture:
    return _to_bytes(image + rng.uniform(0, 0.05 * 255) * rng.standard_normal(image.shape, np.float32))


def _hue(rng: _Rng, image: Picture) -> Picture:
    """Moves hue and saturation by up to 20 of 256 levels each."""
    levels, (hue, saturation) = np.arange(256), rng.integers(-20, 21, 2)
    table = np.stack([(levels + hue) % 256, (levels + saturation).clip(0, 255), levels], -1).astype(np.uint8)
    hsv = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL), table[None])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)


def _contrast(rng: _Rng, image: Picture) -> Picture:
    return cv2.LUT(image, _to_bytes(128 + rng.uniform(0.5, 2) * (np.arange(256) - 128)))


def _to_bytes(values: np.ndarray) -> np.ndarray:
    return (values.clip(0, 255) + 0.5).astype(np.uint8)
