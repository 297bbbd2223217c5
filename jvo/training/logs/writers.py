"""All that a run writes as it goes: metrics.jsonl, TensorBoard and the terminal."""

import collections
import contextlib
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jvo.support.rows import RowFiles
from jvo.training.console import Console, Speed, format_scores, say
from jvo.training.logs.clock import Times
from jvo.training.storage import run_folder
from jvo.training.storage.progress import Progress
from jvo.training.task import Results

_READINGS = 30  # Of the clock, over which the speed is taken.


class SilentLogs:
    """The logs of every process but the first."""

    def step(self, step: int, loss: float, times: Times) -> None: ...
    def input_wait(self, times: Times) -> None: ...
    def training_row(self, step: int, scalars: Mapping[str, float]) -> None: ...
    def evaluation(self, step: int, split: str, results: Results) -> None: ...
    def preview_row(self, step: int, scalars: Mapping[str, float]) -> None: ...
    def pictures(self, step: int, split: str, results: Results) -> None: ...
    def timings(self, step: int, seconds: Mapping[str, float]) -> None: ...
    def say(self, text: str) -> None: ...

    def sync(self) -> int:
        """Puts the rows so far on disk, and returns their length in bytes."""
        return 0


class Logs(SilentLogs, contextlib.ExitStack):
    def __init__(self, run: Path, progress: Progress, steps: int, batch_size: int) -> None:
        from jvo.training.logs.board import Board  # tensorboardX is slow to import.

        super().__init__()
        self._run, self._steps, self._batch_size = run, steps, batch_size
        self._readings: collections.deque[tuple[int, float, Times]] = collections.deque(maxlen=_READINGS)
        self._speed = Speed(0, 0, 0)
        # Rows past the checkpoint are from work that was lost, and will be written again.
        self._rows = self.enter_context(RowFiles(run, resume=True))
        self._file = self._rows.file(run_folder.METRICS)
        self._file.truncate(min(progress.log_bytes, self._file.tell()))
        self._board = Board(run / run_folder.TENSORBOARD, progress.step + 1)
        self.callback(self._board.close)
        self._console = self.enter_context(Console(progress.step, steps))

    def step(self, step: int, loss: float, times: Times) -> None:
        """`step` has just ended."""
        self._readings.append((step, now := time.perf_counter(), times))
        first_step, then, times_then = self._readings[0]
        if step > first_step:  # Timing starts after the first step, and so after compiling.
            rate = (step - first_step) / (now - then)
            self._speed = Speed(
                rate * self._batch_size, times.share_since(times_then), (self._steps - step) / rate
            )
            self._console.show(step, loss, self._speed)

    def input_wait(self, times: Times) -> None:
        """Adds this launch's times to the run's, for the report."""
        run_folder.add_seconds(self._run, times._asdict())

    def training_row(self, step: int, scalars: Mapping[str, float]) -> None:
        self._row(step, "train", scalars)
        self._board.scalar("time/examples_per_second", self._speed.examples_per_second, step)
        self._board.scalar("time/input_wait_share", self._speed.input_wait_share, step)

    def evaluation(self, step: int, split: str, results: Results) -> None:
        self._row(step, split, results.metrics)
        say(f"step {step}  {split}  {format_scores(results.metrics)}")

    def preview_row(self, step: int, scalars: Mapping[str, float]) -> None:
        self._row(step, "preview", scalars)

    def pictures(self, step: int, split: str, results: Results) -> None:
        for caption, pixels in results.stills.items():
            self._board.image(f"{split}/{caption.replace('/', ' ')}", pixels, step)

    def timings(self, step: int, seconds: Mapping[str, float]) -> None:
        for name, value in seconds.items():
            self._board.scalar(f"time/{name}", value, step)
        say(f"step {step}  one batch  {format_scores(seconds)}")

    def say(self, text: str) -> None:
        say(text)

    def sync(self) -> int:
        os.fsync(self._file.fileno())
        return os.fstat(self._file.fileno()).st_size

    def _row(self, step: int, split: str, scalars: Mapping[str, float]) -> None:
        row = {"step": step, "split": split, **dict(sorted(scalars.items()))}
        self._rows.append({run_folder.METRICS: run_folder.to_json(row)})
        for name, value in scalars.items():
            self._board.scalar(f"{split}/{name}", value, step)


def results_record(step: int, results: Results) -> dict[str, Any]:
    return {"step": step, "metrics": results.metrics, "baselines": results.baselines}
