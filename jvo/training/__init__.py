"""One trainer for every task, on any number of devices and hosts."""

from jvo.lazy import lazy_exports

__all__ = [
    "Aux",
    "Callback",
    "Context",
    "DivergedError",
    "EvaluationEvent",
    "OptimizerConfig",
    "Predictor",
    "Request",
    "Results",
    "RunConfig",
    "StallError",
    "StepEvent",
    "Task",
    "TrainConfig",
    "import_run",
    "load_predictor",
    "train",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "callbacks": ["Callback", "EvaluationEvent", "StepEvent"],
        "config": ["OptimizerConfig", "RunConfig", "TrainConfig"],
        "importing": ["import_run"],
        "loop": ["DivergedError"],
        "predictor": ["Predictor"],
        "task": ["Aux", "Context", "Request", "Results", "Task"],
        "trainer": ["load_predictor", "train"],
        "worker": ["StallError"],
    },
)
