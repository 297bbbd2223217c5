"""Keypoint localisation: heatmap networks, a detector and a refiner, for any skeleton."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.tasks.keypoints.coco_json import format_coco
    from jvo.tasks.keypoints.config import (
        AugmentConfig,
        GarmentsConfig,
        KeypointsConfig,
        LossConfig,
        ModelConfig,
        PredictConfig,
    )
    from jvo.tasks.keypoints.fashion_csv import format_csv
    from jvo.tasks.keypoints.generator import write_garments
    from jvo.tasks.keypoints.metrics import score
    from jvo.tasks.keypoints.sources import read_labels
    from jvo.tasks.keypoints.task import make_task

__all__ = [
    "AugmentConfig",
    "GarmentsConfig",
    "KeypointsConfig",
    "LossConfig",
    "ModelConfig",
    "PredictConfig",
    "format_coco",
    "format_csv",
    "make_task",
    "read_labels",
    "score",
    "write_garments",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "config": [name for name in __all__ if name[0].isupper()],
        "coco_json": ["format_coco"],
        "fashion_csv": ["format_csv"],
        "generator": ["write_garments"],
        "metrics": ["score"],
        "sources": ["read_labels"],
        "task": ["make_task"],
    },
)
