"""What a researcher would tune, with a section for each stage. The defaults serve every recording.

A config is a pytree. Sizes are static, and all other keys are inputs of the compiled step, so changing a
threshold compiles nothing.
"""

import dataclasses
from typing import Annotated, Any, TypeVar, dataclass_transform

import jax
from annotated_types import Interval

from jvo.config.schema import Count, NonNegative, Positive, Share, ShareBelowOne

_T = TypeVar("_T")


@dataclass_transform(frozen_default=True, kw_only_default=True)
def _section(cls: type[_T]) -> type[_T]:
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, kw_only=True)(cls))


def _static(default: Any) -> Any:
    return dataclasses.field(default=default, metadata={"static": True})


@_section
class SensorConfig:
    # Larger frames are shrunk by a whole factor: their extra detail is mostly noise and blur.
    max_pixels: Annotated[int, Interval(ge=128**2, le=2**23)] = _static(600_000)
    # In 1 / metres: 12 mm at 2 m, twice a Kinect's own, for its timing and registration.
    inverse_depth_noise: Positive = 0.003
    relative_depth_noise: NonNegative = 0.005  # As a share of the depth.
    disparity_noise_px: Positive = 0.15  # Beside each match's own.
    learn_distortion: bool = True  # What a single camera's calibration leaves.
    learn_disparity_offset: bool = True  # What that of a stereo pair leaves.
    learn_delays: bool = True  # A rolling shutter's readout time, and the depth image's time offset.


@_section
class FeatureConfig:
    tracks: Annotated[int, Interval(ge=64, le=2048)] = _static(384)  # Landmarks that one keyframe sees.
    # A corner's mean squared gradient in its weaker direction, in squared grey levels a pixel.
    min_strength: NonNegative = 0.25  # Sensor noise stays below it.
    min_roundness: Share = 0.02  # That direction's share of both. Below it, a corner is an edge with noise.


@_section
class MatchingConfig:
    min_correlation: Share = 0.7  # Unrelated smooth patches often reach 0.5 somewhere in a search range.
    # As a share of the width. At 70 degrees of view, the default is 3.5 baselines away.
    max_disparity: Annotated[float, Interval(ge=0.05, le=0.5)] = _static(0.2)


@_section
class SegmentationConfig:
    find_fixed: bool = True  # What is fixed to the camera, such as a bonnet or a caption.
    find_moving: bool = True
    min_motion_px: NonNegative = 1.5  # Against the scene, since the keyframe. Less may be the lens's error.
    memory: ShareBelowOne = 0.9  # What a frame leaves of the suspicion of a place where something has moved.


@_section
class PoseConfig:
    # Of depth against brightness in the dense term. A surface's shape does not change with the viewpoint,
    # as its shine and its blur do.
    dense_depth_weight: NonNegative = 5.0


@_section
class InitialisationConfig:
    """Of a monocular map."""

    min_points: Count = 30
    min_parallax: Positive = 0.006  # In radians: the median flow that the best rotation leaves.
    min_cost_ratio: Positive = 1.3  # Of the best rival direction of translation, over the winner's.
    max_spread: Positive = 0.009  # In radians, among the rotations that three quadrants each give.


@_section
class HealthConfig:
    min_inliers: Count = 15  # Wrong poses gather up to about ten by chance.
    min_inlier_share: Share = 0.1  # Of the landmarks in view.
    # In radians of view, among the poses that three quadrants each give. Sound frames stay under half of it.
    max_spread: Positive = 0.016
    patience: Count = 3  # Frames with something to see that may fail to match before a new map starts.
    max_coasting: NonNegative = 15.0  # Frame periods through which a lost camera keeps its velocity.


@_section
class KeyframeConfig:
    min_track_share: Share = 0.65  # Of the reference keyframe's tracks. Below it, the next one is due.
    max_translation: Positive = 0.08  # Over the typical depth. Beyond it, patches no longer warp well enough.
    max_interval: Positive = 150.0  # Frame periods after which a camera that has moved gets a keyframe.
    min_motion: NonNegative = (
        0.004  # In radians of view. If noise made keyframes, a still camera would drift.
    )


@_section
class WindowConfig:
    keyframes: Annotated[int, Interval(ge=4, le=32)] = _static(10)
    # Each keyframe renews about a third of its tracks.
    landmarks: Annotated[int, Interval(ge=128, le=16384)] = _static(1280)
    iterations: Annotated[int, Interval(ge=1, le=50)] = _static(3)  # At each new keyframe.
    outlier_sigmas: Positive = 4.0  # Over an observation's three coordinates.


@_section
class ImuConfig:
    # Times the stated noise, which is measured at rest. Vibration and errors of gain add to it in motion.
    noise_factor: Positive = 6.0
    weight: Positive = 2.0  # Against the matches, which share their errors and so claim too much.
    # What two keyframes' poses get wrong for all matches alike, as a multiple of the fit's noise.
    visual_error: NonNegative = 1.0
    tilt_drift: Positive = 1.0  # From one keyframe to the next, in those errors.
    scale_drift: NonNegative = 2.0  # The same for a single camera's unit.
    max_sigmas: Positive = 4.0  # The RMS misfit beyond which the IMU disagrees with the images.
    max_scale_deviation: Share = 0.1  # With less, a single camera's scale counts as observed.
    max_position_deviation: NonNegative = (
        0.15  # In metres. With less, the IMU alone keeps a frame `tracking`.
    )
    keyframe_interval: Positive = 0.5  # The most seconds between the keyframes of a camera that moves.


@_section
class TrackerConfig:
    sensors: SensorConfig = SensorConfig()
    features: FeatureConfig = FeatureConfig()
    matching: MatchingConfig = MatchingConfig()
    segmentation: SegmentationConfig = SegmentationConfig()
    pose: PoseConfig = PoseConfig()
    initialisation: InitialisationConfig = InitialisationConfig()
    health: HealthConfig = HealthConfig()
    keyframes: KeyframeConfig = KeyframeConfig()
    window: WindowConfig = WindowConfig()
    imu: ImuConfig = ImuConfig()


DEFAULTS = TrackerConfig()
