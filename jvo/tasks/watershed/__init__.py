"""Deep watershed detection: many small objects on a large page, in one pass."""

from jvo.lazy import lazy_exports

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
        "config": [name for name in __all__ if name.endswith(("Config", "Assign"))],
        "detection": ["detect"],
        "sources": ["write_scores"],
        "task": ["make_task"],
    },
)
