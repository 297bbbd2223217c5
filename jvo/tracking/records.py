"""What the tracker says about a frame, and what it hands to a map."""

import enum
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8


class Status(enum.IntEnum):
    STARTING = 0  # A monocular camera has not moved enough yet: only its rotation is known.
    TRACKING = 1
    LOST = 2  # The pose is a guess.


class Cause(enum.IntEnum):
    """Why the images did not measure a frame's pose. It is then lost, unless an IMU carries it."""

    NONE = 0
    BLANK = 1  # The image shows nothing.
    UNMATCHED = 2  # Too little of it is found in the keyframes.
    INCONSISTENT = 3  # Its parts disagree about the pose.
    UNCONSTRAINED = 4  # What it shows would look the same from other poses.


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
    stamp: float | None = None  # As it was given.
    reference: int = -1  # The frame of the keyframe that this pose moves with; -1 before the first.
    cause: Cause = Cause.NONE
    is_metric: bool = False  # Whether a sensor has made its unit the metre.
    # Once an IMU is fused: the camera's velocity in m/s and gravity in m/s², along the world's axes.
    velocity: Float[np.ndarray, "3"] | None = None
    gravity: Float[np.ndarray, "3"] | None = None


class Observations(NamedTuple):
    """The landmarks that one keyframe sees. Pixels are those of the camera that the tracker was given."""

    landmark_ids: Int[np.ndarray, " n"]  # A landmark keeps its id for life.
    pixels: Float[np.ndarray, "n 2"]  # With no rolling shutter and no leftover distortion.
    image_pixels: Float[np.ndarray, "n 2"]  # As the image shows them.
    covariances: Float[np.ndarray, "n 2 2"]  # In squared pixels.
    inverse_depths: Float[np.ndarray, " n"]  # As depth or disparity measured them.
    inverse_depth_deviations: Float[np.ndarray, " n"]  # Infinite where nothing was measured.
    points_camera: Float[np.ndarray, "n 4"]  # The window's estimate: x / z, y / z, 1 and the inverse depth.
    point_deviations: Float[np.ndarray, " n"]  # Of that inverse depth.
    descriptors: UInt8[np.ndarray, "n length"]
    colours: UInt8[np.ndarray, "n 3"]


class DenseFactor(NamedTuple):
    """The motion from an earlier keyframe, with what the dense alignment of the two knows of it."""

    parent: int  # That keyframe's frame.
    T_parent_keyframe: Float[np.ndarray, "4 4"]
    information: Float[np.ndarray, "6 6"]


class Keyframe(NamedTuple):
    """A keyframe that the odometry will not move again. This record is all that a map needs."""

    frame: int
    stamp: float | None
    map_number: int
    T_world_camera: Float[np.ndarray, "4 4"]
    covariance: Float[np.ndarray, "6 6"]  # Of the motion from the keyframe before, as an `Estimate`'s.
    observations: Observations
    dense_factor: DenseFactor | None
    image: UInt8[np.ndarray, "height width *channels"]  # As it was given.
    is_metric: bool = False  # These two are as an `Estimate`'s.
    gravity: Float[np.ndarray, "3"] | None = None
