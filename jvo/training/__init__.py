"""One trainer for every task, on any number of devices and hosts."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.training.callbacks import BatchEvent, Callback, EvaluationEvent, StepEvent
    from jvo.training.config import OptimizerConfig, PhaseConfig, RunConfig, TrainConfig
    from jvo.training.export.formats import export_model
    from jvo.training.loop.health import DivergedError
    from jvo.training.predictor import Predictor
    from jvo.training.storage.importing import import_run
    from jvo.training.task import Aux, Context, Input, Phase, Request, Results, Serving, Task
    from jvo.training.trainer import load_predictor, train
    from jvo.training.worker import StallError

__all__ = [
    "Aux",
    "BatchEvent",
    "Callback",
    "Context",
    "DivergedError",
    "EvaluationEvent",
    "Input",
    "OptimizerConfig",
    "Phase",
    "PhaseConfig",
    "Predictor",
    "Request",
    "Results",
    "RunConfig",
    "Serving",
    "StallError",
    "StepEvent",
    "Task",
    "TrainConfig",
    "export_model",
    "import_run",
    "load_predictor",
    "train",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "callbacks": ["BatchEvent", "Callback", "EvaluationEvent", "StepEvent"],
        "config": ["OptimizerConfig", "PhaseConfig", "RunConfig", "TrainConfig"],
        "storage.importing": ["import_run"],
        "export.formats": ["export_model"],
        "loop.health": ["DivergedError"],
        "predictor": ["Predictor"],
        "task": ["Aux", "Context", "Input", "Phase", "Request", "Results", "Serving", "Task"],
        "trainer": ["load_predictor", "train"],
        "worker": ["StallError"],
    },
)
