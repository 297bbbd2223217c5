"""Sequence odometry: a network turns a run of frames from one camera into the motions between them."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.tasks.sequences.config import (
        AugmentConfig,
        KittiConfig,
        LossConfig,
        ModelConfig,
        Moments,
        RecordingConfig,
        SegmentsConfig,
        SequencesConfig,
        StatisticsConfig,
        StreetsConfig,
        TermWeights,
        WindowConfig,
    )
    from jvo.tasks.sequences.task import make_task

__all__ = [
    "AugmentConfig",
    "KittiConfig",
    "LossConfig",
    "ModelConfig",
    "Moments",
    "RecordingConfig",
    "SegmentsConfig",
    "SequencesConfig",
    "StatisticsConfig",
    "StreetsConfig",
    "TermWeights",
    "WindowConfig",
    "make_task",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "config": [name for name in __all__ if name[0].isupper()],
        "task": ["make_task"],
    },
)
