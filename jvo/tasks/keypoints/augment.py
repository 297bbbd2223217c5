"""The random view of one training example. Photos differ in size, so the host cuts it out."""

import numpy as np
from jaxtyping import Float, Int

from jvo.geometry import boxes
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
