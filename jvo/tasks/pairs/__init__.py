"""Frame-pair odometry: a network estimates the camera's motion between two frames."""

from jvo.lazy import lazy_exports

__all__ = [
    "AugmentConfig",
    "BinsConfig",
    "GoalEstimator",
    "InputsConfig",
    "LossConfig",
    "ModelConfig",
    "OnlineConfig",
    "PairsConfig",
    "RecordingConfig",
    "RoomsConfig",
    "SplitConfig",
    "SplitsConfig",
    "Transition",
    "generate",
    "goal_estimator",
    "make_task",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "config": [name for name in __all__ if name.endswith("Config")],
        "estimator": ["GoalEstimator", "goal_estimator"],
        "sources.generator": ["generate"],
        "sources.online": ["Transition"],
        "task": ["make_task"],
    },
)
