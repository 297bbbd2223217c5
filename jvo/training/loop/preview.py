"""A cheap look at a run between its evaluations. It ranks no checkpoint."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator

from jax.experimental import multihost_utils

from jvo.data.cursor import Cursor
from jvo.data.pipeline import as_numpy, first_batch
from jvo.training.devices import is_leader
from jvo.training.logs.writers import SilentLogs
from jvo.training.predictor import Predictor
from jvo.training.task import Batch, Results


class Preview:
    """Keeps its batches of "val", since they are the same each time and opening a split can be slow."""

    def __init__(self, logs: SilentLogs) -> None:
        self._logs = logs
        self._kept: dict[Cursor, list[Batch]] = {}

    def show(self, predictor: Predictor, training_batch: Batch) -> None:
        """Logs the loss on the start of "val", and the task's pictures of a batch of each split."""
        task, config, step = predictor.task, predictor.config.train, predictor.step
        count = min(config.preview_batches * config.batch_size, task.splits().get("val", 0))

        def start_of(split: str, cursor: Cursor) -> Iterator[Batch]:
            if cursor not in self._kept:
                with contextlib.closing(as_numpy(task.dataset(split, cursor))) as batches:
                    self._kept[cursor] = list(itertools.islice(batches, math.ceil(count / cursor.batch_size)))
            yield from itertools.cycle(self._kept[cursor])

        if count:
            scorer = dataclasses.replace(predictor, task=task._replace(dataset=start_of))
            self._logs.preview_row(step, scorer.mean_terms("val", count))
        if task.illustrate is None:
            return
        shown = {"train": multihost_utils.process_allgather(training_batch, tiled=True)}
        if not is_leader():
            return
        if count:
            shown["preview"] = first_batch(
                start_of("val", Cursor(predictor.config.seed, config.batch_size, workers=config.workers))
            )
        for split, batch in shown.items():
            self._logs.pictures(step, split, Results(pictures=task.illustrate(predictor, batch)))
