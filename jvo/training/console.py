"""Progress on standard error: a bar on a terminal or in a notebook, and plain lines anywhere else."""

import contextlib
import datetime
import sys
import time
from collections.abc import Mapping
from typing import NamedTuple, Self

import rich.console
import rich.progress

from jvo.training.devices import is_leader

_SECONDS_BETWEEN_LINES = 10


class Speed(NamedTuple):
    examples_per_second: float
    input_wait_share: float
    seconds_left: float


def format_scores(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in scores.items())


class Console:
    def __init__(self, step: int, steps: int) -> None:
        self._steps = steps
        self._last_line_time = -float("inf")
        terminal = rich.console.Console(stderr=True, markup=False, highlight=False)
        self._bar = None
        if sys.stderr.isatty() or terminal.is_jupyter:
            columns = (
                rich.progress.BarColumn(20),
                rich.progress.TextColumn("{task.description}", markup=False),
            )
            self._bar = rich.progress.Progress(*columns, console=terminal, refresh_per_second=4)
            self._task = self._bar.add_task("compiling", completed=step, total=steps)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def show(self, step: int, loss: float, speed: Speed) -> None:
        left = datetime.timedelta(seconds=round(speed.seconds_left))
        text = (
            f"step {step}/{self._steps}  loss {loss:.4g}  {speed.examples_per_second:.1f} examples/s  "
            f"input wait {speed.input_wait_share:.0%}  ETA {left}"
        )
        if self._bar:
            self._bar.update(self._task, completed=step, description=text)
        elif step == self._steps or time.monotonic() - self._last_line_time > _SECONDS_BETWEEN_LINES:
            self._last_line_time = time.monotonic()
            say(text)


def say(text: str) -> None:
    """While the bar is up, Rich routes this above it."""
    with contextlib.suppress(BrokenPipeError):  # Ctrl-C also ends a `| tee`, and the run must still save.
        print(text, file=sys.stderr, flush=True)


def note(text: str) -> None:
    """Something that a task assumed or left out, said once however many processes there are."""
    if is_leader():
        say(f"note: {text}")
