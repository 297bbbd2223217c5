"""Keypoint localisation: heatmap networks, a detector and a refiner, for any skeleton."""

from jvo.lazy import lazy_exports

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
        "coco_json": ["format_coco"],
        "config": [name for name in __all__ if name.endswith("Config")],
        "fashion_csv": ["format_csv"],
        "metrics": ["score"],
        "sources": ["read_labels", "write_garments"],
        "task": ["make_task"],
    },
)
