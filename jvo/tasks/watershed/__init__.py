"""Deep watershed detection: many small objects on a large page, in one pass."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.tasks.watershed.config import (
        AssignsConfig,
        BoxAssign,
        ClassAssign,
        EnergyAssign,
        ModelConfig,
        PredictConfig,
        RareConfig,
        ScoresConfig,
        ViewConfig,
        WatershedConfig,
    )
    from jvo.tasks.watershed.detection import detect
    from jvo.tasks.watershed.generator import write_scores
    from jvo.tasks.watershed.task import make_task

__all__ = [
    "AssignsConfig",
    "BoxAssign",
    "ClassAssign",
    "EnergyAssign",
    "ModelConfig",
    "PredictConfig",
    "RareConfig",
    "ScoresConfig",
    "ViewConfig",
    "WatershedConfig",
    "detect",
    "make_task",
    "write_scores",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "config": [name for name in __all__ if name[0].isupper()],
        "detection": ["detect"],
        "generator": ["write_scores"],
        "task": ["make_task"],
    },
)
