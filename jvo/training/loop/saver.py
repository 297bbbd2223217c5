"""Checkpoints in the background, one after another. Every process takes part, and the leader tidies up."""

import functools
from collections.abc import Callable
from concurrent.futures import Future

from jvo.training.config import Plan, RunConfig
from jvo.training.devices import is_leader
from jvo.training.storage import checkpoints, run_folder
from jvo.training.storage.progress import Progress, checkpoints_to_keep
from jvo.training.update.step import TrainState
from jvo.training.worker import Worker


class Saver(Worker):
    def __init__(self, config: RunConfig, plan: Plan) -> None:
        super().__init__(config.train.stall_seconds)
        self._config, self._plan = config, plan
        self._pending: list[Future[None]] = []

    def save(self, state: TrainState, progress: Progress) -> None:
        """Returns once the state is copied. Old checkpoints go when this one is whole and evaluated."""
        self.wait()
        start = functools.partial(checkpoints.save, self._config.out, state, progress)
        self._then(self.run(f"saving the checkpoint of step {progress.step}", start))
        if is_leader() and not progress.evaluation_due:
            self._then(functools.partial(self._prune, progress))

    def record_evaluation(self, progress: Progress) -> None:
        """Completes the checkpoint that was saved before the evaluation, if there is one."""

        def amend() -> None:
            if is_leader() and progress.step in run_folder.saved_steps(self._config.out):
                checkpoints.amend(self._config.out, progress)
                self._prune(progress)

        self._then(amend)

    def wait(self) -> None:
        while self._pending:
            self.result(self._pending.pop(0), "saving a checkpoint")

    def _then(self, call: Callable[[], None]) -> None:
        earlier = list(self._pending)

        def unless_one_failed() -> None:
            for future in earlier:
                future.result()
            call()

        self._pending.append(self.submit(unless_one_failed))

    def _prune(self, progress: Progress) -> None:
        saved, train = run_folder.saved_steps(self._config.out), self._config.train
        checkpoints.prune(self._config.out, checkpoints_to_keep(saved, progress, train, self._plan))
