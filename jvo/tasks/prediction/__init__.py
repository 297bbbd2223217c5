"""Goal-conditioned video prediction: the frames between a start and a goal, and the actions to get there."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.tasks.prediction.config import (
        FlatConfig,
        LossConfig,
        MazeConfig,
        ModelConfig,
        PlanningConfig,
        PredictionConfig,
    )
    from jvo.tasks.prediction.generator import write_maze
    from jvo.tasks.prediction.task import make_task

__all__ = [
    "FlatConfig",
    "LossConfig",
    "MazeConfig",
    "ModelConfig",
    "PlanningConfig",
    "PredictionConfig",
    "make_task",
    "write_maze",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "config": [name for name in __all__ if name.endswith("Config")],
        "generator": ["write_maze"],
        "task": ["make_task"],
    },
)
