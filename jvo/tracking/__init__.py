"""Odometry with no training: `Tracker` to use it, and the pure `init` and `step` to transform it."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.tracking.backend.refinement import refine_motion
    from jvo.tracking.config import (
        FeatureConfig,
        HealthConfig,
        ImuConfig,
        InitialisationConfig,
        KeyframeConfig,
        MatchingConfig,
        PoseConfig,
        SegmentationConfig,
        SensorConfig,
        TrackerConfig,
        WindowConfig,
    )
    from jvo.tracking.core import step
    from jvo.tracking.records import Cause, Estimate, Keyframe, Observations, Status
    from jvo.tracking.runtime.imu.monitor import ImuFindings
    from jvo.tracking.runtime.inputs import make_rig
    from jvo.tracking.runtime.many import track_many
    from jvo.tracking.runtime.tracker import Tracker
    from jvo.tracking.sensors.imu import Samples
    from jvo.tracking.sensors.rig import Input
    from jvo.tracking.state import init

__all__ = [
    "Cause",
    "Estimate",
    "FeatureConfig",
    "HealthConfig",
    "ImuConfig",
    "ImuFindings",
    "InitialisationConfig",
    "Input",
    "Keyframe",
    "KeyframeConfig",
    "MatchingConfig",
    "Observations",
    "PoseConfig",
    "Samples",
    "SegmentationConfig",
    "SensorConfig",
    "Status",
    "Tracker",
    "TrackerConfig",
    "WindowConfig",
    "init",
    "make_rig",
    "refine_motion",
    "step",
    "track_many",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "backend.refinement": ["refine_motion"],
        "config": [name for name in __all__ if name.endswith("Config")],
        "core": ["step"],
        "records": ["Cause", "Estimate", "Keyframe", "Observations", "Status"],
        "runtime.imu.monitor": ["ImuFindings"],
        "runtime.inputs": ["make_rig"],
        "runtime.many": ["track_many"],
        "runtime.tracker": ["Tracker"],
        "sensors.imu": ["Samples"],
        "sensors.rig": ["Input"],
        "state": ["init"],
    },
)
