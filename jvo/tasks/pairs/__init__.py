"""Frame-pair odometry: a network estimates the camera's motion between two frames."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.tasks.pairs.config import (
        AugmentConfig,
        BinsConfig,
        InputsConfig,
        LossConfig,
        ModelConfig,
        OnlineConfig,
        PairsConfig,
        RecordingConfig,
        RoomsConfig,
        SplitConfig,
        SplitsConfig,
    )
    from jvo.tasks.pairs.estimator import GoalEstimator, goal_estimator
    from jvo.tasks.pairs.sources.generator import write_pairs
    from jvo.tasks.pairs.sources.online import Transition
    from jvo.tasks.pairs.task import make_task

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
    "goal_estimator",
    "make_task",
    "write_pairs",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "config": [name for name in __all__ if name.endswith("Config")],
        "estimator": ["GoalEstimator", "goal_estimator"],
        "sources.generator": ["write_pairs"],
        "sources.online": ["Transition"],
        "task": ["make_task"],
    },
)
