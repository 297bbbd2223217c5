"""Frame-pair odometry: a network estimates the camera's motion between two frames."""

from jvo.lazy import lazy_exports

_CONFIGS = ["AugmentConfig", "LossConfig", "ModelConfig", "PairsConfig", "RecordingConfig", "RoomsConfig"]

__all__ = [
    "AugmentConfig",
    "LossConfig",
    "ModelConfig",
    "PairsConfig",
    "RecordingConfig",
    "RoomsConfig",
    "make_task",
]
__getattr__ = lazy_exports(__name__, {"config": _CONFIGS, "task": ["make_task"]})
