"""A cheap look at a run between its evaluations. It ranks no checkpoint."""

from jax.experimental import multihost_utils

from jvo.data.cursor import Cursor
from jvo.data.pipeline import first_batch
from jvo.training.devices import is_leader
from jvo.training.logs import SilentLogs
from jvo.training.predictor import Predictor
from jvo.training.task import Batch, Results


def preview(predictor: Predictor, training_batch: Batch, logs: SilentLogs) -> None:
    """Logs the loss on the start of "val", and the task's pictures of a batch of each split."""
    task, config, step = predictor.task, predictor.config.train, predictor.step
    if has_val := "val" in task.splits():
        logs.preview_row(step, predictor.mean_terms("val", config.preview_batches * config.batch_size))
    if task.illustrate is None:
        return
    shown = {"train": multihost_utils.process_allgather(training_batch, tiled=True)}
    if not is_leader():
        return
    if has_val:
        cursor = Cursor(predictor.config.seed, config.batch_size)
        shown["preview"] = first_batch(task.dataset("val", cursor))
    for split, batch in shown.items():
        logs.pictures(step, split, Results(pictures=task.illustrate(predictor, batch)))
