"""Logs a run to Comet as well: its config, its scalars and its pictures, and nothing about the machine."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterator
from typing import Any

from PIL import Image

from jvo.config.settings import flatten
from jvo.errors import UserError, import_extra
from jvo.training.callbacks import Callback, EvaluationEvent, StepEvent
from jvo.training.config import RunConfig, TrainConfig
from jvo.training.storage import run_folder
from jvo.training.task import Task

__all__ = ["comet_logging"]

OFFLINE_FOLDER = "comet"


@contextlib.contextmanager
def comet_logging(task: Task, config: RunConfig, *, online: bool) -> Iterator[Callback]:
    """Gives the callback. Offline, it needs no account, and leaves an archive in the run's `comet/`.

    Comet's own settings, such as COMET_API_KEY and COMET_PROJECT_NAME, say where an online run goes.
    """
    # Both are read on import, which would otherwise patch TensorFlow and may report errors to a third party.
    os.environ.setdefault("COMET_DISABLE_AUTO_LOGGING", "1")
    os.environ.setdefault("COMET_ERROR_TRACKING_ENABLE", "false")
    comet = import_extra("comet_ml", "comet")
    if online and not comet.get_config("comet.api_key"):
        raise UserError("Comet has no API key. Set COMET_API_KEY, run 'comet login', or use --comet offline.")
    every = config.train.log_every if isinstance(config.train.log_every, int) else TrainConfig.log_every

    with contextlib.ExitStack() as stack:

        @functools.cache
        def experiment() -> Any:  # At the first event, when the run's folder is this process's.
            started = _start(comet, config, online)
            stack.callback(started.end)
            started.log_parameters(flatten(run_folder.whole_config(config, task.config)))
            return started

        def on_step(event: StepEvent) -> None:
            experiment().log_metrics({f"train/{k}": v for k, v in event.scalars.items()}, step=event.step)

        def on_evaluation(event: EvaluationEvent) -> None:
            step, split, results, _ = event
            experiment().log_metrics({f"{split}/{k}": v for k, v in results.metrics.items()}, step=step)
            for caption, pixels in results.stills.items():  # Comet would stretch a bare array's values.
                experiment().log_image(Image.fromarray(pixels), name=f"{split}: {caption}", step=step)

        yield Callback(on_step, on_evaluation, every)  # type: ignore[arg-type]


def _start(comet: Any, config: RunConfig, online: bool) -> Any:
    """A resumed run has the same key, and so goes on in the same experiment."""
    record = run_folder.read_record(config.out)
    key = hashlib.sha256(repr((record["started"], record["command"], str(config.out))).encode()).hexdigest()[
        :32
    ]
    settings = comet.ExperimentConfig(
        name=config.out.name,
        offline_directory=str(config.out / OFFLINE_FOLDER),
        log_env_details=False,  # With it, Comet queries the cloud providers' metadata servers, even offline.
        auto_log_co2=False,
        log_code=False,
        log_git_metadata=False,
        log_git_patch=False,
        parse_args=False,
        auto_output_logging=False,
        display_summary_level=0,
    )
    return comet.start(experiment_key=key, mode="get_or_create", online=online, experiment_config=settings)
