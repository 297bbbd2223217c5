"""What the tracker says about a frame."""

import enum
from typing import NamedTuple

import numpy as np
from jaxtyping import Float


class Status(enum.IntEnum):
    STARTING = 0  # A monocular camera has not moved enough yet: only its rotation is known.
    TRACKING = 1
    LOST = 2  # The pose is a guess.


class Estimate(NamedTuple):
    frame: int  # Counted from 0.
    status: Status
    T_world_camera: Float[np.ndarray, "4 4"]  # The world is the first frame's camera.
    # Of the motion from the previous frame, as a right perturbation with the translation first.
    covariance: Float[np.ndarray, "6 6"]
    inliers: int
    is_keyframe: bool
    # Rises when the tracker starts again. Maps are loosely joined, and a single camera's differ in scale.
    map_number: int = 0
