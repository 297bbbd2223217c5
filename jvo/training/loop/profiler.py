"""Records a trace of `train.profile_steps` with JAX's profiler. Each process records its own devices."""

from pathlib import Path
from typing import Self

import jax

from jvo.errors import UserError
from jvo.support.files import make_output_folder
from jvo.training.config import RunConfig
from jvo.training.console import note
from jvo.training.storage import run_folder
from jvo.training.worker import StallError


class Profiler:
    """No step may be in flight when it starts or stops, or the trace would hold parts of others."""

    def __init__(self, config: RunConfig, next_step: int) -> None:
        self._run, self._steps = config.out, range(0)
        self._folder: Path | None = None  # While it records.
        if config.train.profile_steps:
            first, last = config.train.profile_steps
            self._steps = range(max(first, next_step), last + 1)
            if not self._steps:  # No error, because a job that was requeued has the same command.
                note(
                    f"the run is past train.profile_steps, so no trace is recorded. Step {next_step} is next."
                )

    def turns_after(self, step: int) -> bool:
        """Whether it starts or stops between this step and the next."""
        return (step in self._steps) != (step + 1 in self._steps)

    def before(self, step: int) -> None:
        if not self._steps or step != self._steps[0]:
            return
        # JAX names a trace's files after the machine, which several processes may share.
        folder = self._run / run_folder.PROFILE / f"from-step-{step}" / f"process-{jax.process_index()}"
        make_output_folder(folder)
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = (
            0  # An event for each Python call would slow the host and bury the rest.
        )
        try:
            jax.profiler.start_trace(folder, create_perfetto_trace=True, profiler_options=options)
        except RuntimeError as error:
            raise UserError(
                f"train.profile_steps: the profiler cannot start ({error}). Stop any other one first."
            ) from error
        self._folder = folder

    def after(self, step: int) -> None:
        if step + 1 not in self._steps:
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not StallError:  # Stopping may wait for the devices too.
            self._stop()

    def _stop(self) -> None:
        if (folder := self._folder) is None:
            return
        self._folder = None
        try:
            jax.profiler.stop_trace()
        except (OSError, RuntimeError, ValueError) as error:
            raise UserError(
                f"{folder}: the trace cannot be written ({error}). Free some space, or remove "
                "train.profile_steps. The same command resumes from the last checkpoint."
            ) from error
        note(f"the profiler's trace is in {folder.parent}")
