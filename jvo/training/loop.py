"""The host's side of training: it feeds the step, and logs, evaluates and saves when each is due."""

import collections
import contextlib
import dataclasses
import functools
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils

from jvo.data.cursor import Cursor
from jvo.training import modes, run_folder
from jvo.training.callbacks import Callback, EvaluationEvent, StepEvent
from jvo.training.config import Plan
from jvo.training.console import format_scores
from jvo.training.devices import is_leader, shard
from jvo.training.health import DivergedError, Watch, bad_term, write_evidence
from jvo.training.logs import SilentLogs
from jvo.training.predictor import Predictor
from jvo.training.preview import preview
from jvo.training.progress import (
    Progress,
    after_step,
    after_validation,
    is_finished,
    wants_checkpoint,
)
from jvo.training.saver import Saver
from jvo.training.step import Recipe, StepOutput, TrainState, checked_names, compile_step, trainable
from jvo.training.task import NO_PHASE, Batch, Phase, Results
from jvo.training.worker import Worker, compiled_ahead, feed
from jvo.tree import RunningMean


class _Running(NamedTuple):
    """A step that the devices have been given."""

    output: StepOutput
    waited_seconds: float  # For its batch.
    evidence: dict[str, Any]  # What it was given, to write out if it diverges.


@dataclasses.dataclass(kw_only=True)
class Loop:
    """The mutable shell around the pure step. Every host runs it, and comes to the same decisions."""

    recipe: Recipe
    plan: Plan
    phases: Sequence[Phase]
    predictor: Predictor  # Its weights are replaced by the state's when it is used.
    state: TrainState
    progress: Progress
    logs: SilentLogs
    callbacks: Sequence[Callback]
    results: Results | None = None  # Of "val" at the latest evaluation.
    _stop_signal: int = 0

    def run(self) -> None:
        """Trains to the end. On Ctrl-C or SIGTERM it saves, and then ends as that signal would have."""
        config, mesh = self.predictor.config, self.predictor.mesh
        limit = config.train.stall_seconds
        cursor = Cursor(config.seed, config.train.batch_size, self.progress.step, True, *_host())
        with (
            Worker(limit) as self._stepper,
            Saver(config, self.plan) as self._saver,
            feed(self.recipe.task.dataset("train", cursor), mesh, limit) as next_batch,
            _caught_signals() as received,
        ):
            if self.progress.evaluation_due:
                self._evaluate()
            self._train(next_batch, received)
            self._saver.wait()
        if self._stop_signal:
            self.logs.say(
                f"Interrupted. Step {self.progress.step} is saved, and the same command resumes it."
            )
            raise (
                KeyboardInterrupt
                if self._stop_signal == signal.SIGINT
                else SystemExit(128 + self._stop_signal)
            )

    def current_predictor(self) -> Predictor:
        weights = {"params": self.state.params, "model_state": self.state.model_state}
        return dataclasses.replace(self.predictor, step=self.progress.step, **weights)

    def _train(self, next_batch: Callable[[str], Batch], received: list[int]) -> None:
        config, mesh = self.predictor.config.train, self.predictor.mesh
        step_of = functools.cache(self._step_of)
        # A signal reaches the hosts at different times, so it travels through the step to stop them together.
        on_devices = functools.cache(
            lambda number: shard(np.full(len(mesh.local_devices), number, np.int32), mesh)
        )
        running: collections.deque[_Running] = collections.deque()
        first_step = self.progress.step + 1
        # In phases, any part of the model may well rest.
        paths = [] if self.phases else list(trainable(self.state.params, self.recipe.frozen))
        self._watch = Watch(paths, self.recipe.task.resting)
        while not (self._stop_signal or is_finished(self.progress, config, self.plan)):
            step = self.progress.step + len(running) + 1
            start = time.perf_counter()
            batch = next_batch(f"input for step {step}")
            waited = time.perf_counter() - start
            if config.time_passes and step == first_step:
                self.logs.timings(step, modes.time_passes(self.recipe, self.state, batch, mesh))
            evidence = {"batch": batch}
            if config.dump_weights:  # A copy, because the step writes over them.
                weights = {"params": self.state.params, "model_state": self.state.model_state}
                evidence["weights"] = jax.tree.map(jnp.copy, weights)
            prepare = step_of(self.phases[self.plan.phase_of(step)] if self.phases else NO_PHASE)
            call = prepare(self.state, batch, on_devices(max(received, default=0)))
            self.state, output = self._stepper.run(f"training step {step}", call)
            running.append(_Running(output, waited, evidence))
            # One step stays in flight, unless its state is needed, so the device never waits for the host.
            while len(running) > (0 if self._stop_signal or self._needs_state(step) else 1):
                scalars = self._record(*running.popleft())
            if not running:
                self._between_steps(scalars, batch)

    def _step_of(self, phase: Phase) -> Callable[..., Callable[[], Any]]:
        recipe, mesh = self.recipe._replace(phase=phase), self.predictor.mesh
        if self.predictor.config.train.jit:
            return compiled_ahead(compile_step(recipe, mesh))
        return functools.partial(modes.uncompiled_step, recipe, mesh)

    def _needs_state(self, step: int) -> bool:
        plan = self.plan
        intervals = [plan.evaluate_every, plan.checkpoint_every, plan.keep_every or plan.steps, plan.steps]
        due = plan.previews(step) or any(step % interval == 0 for interval in intervals)
        return due or any(callback.on_step for callback in self.callbacks)

    def _record(
        self, output: StepOutput, waited_seconds: float, evidence: dict[str, Any]
    ) -> dict[str, float]:
        step = self.progress.step + 1
        output = self._stepper.run(f"training step {step}", lambda: jax.device_get(output))
        scalars = {name: float(value) for name, value in output.scalars.items()}
        if not (math.isfinite(scalars["loss"]) and output.finite.all()):
            names = checked_names(self.state, self.recipe.frozen)
            culprits = [name for name, finite in zip(names, output.finite, strict=True) if not finite]
            raise self._diverged(step, bad_term(scalars) or culprits[0], self._dump(evidence, culprits))
        for warning in self._watch.warnings(scalars["loss"], np.asarray(output.gradient_norms)):
            self.logs.say(f"warning: step {step}: {warning}")
        if self.phases:
            scalars["phase"] = self.plan.phase_of(step)
        if phase_ends := step in self.plan.phase_ends:
            self._watch = Watch([])
        self._stop_signal = self._stop_signal or int(output.stop_signal)
        self.progress = after_step(self.progress, scalars)
        self.logs.step(step, self.progress.since_log.mean["loss"], waited_seconds)
        if step % self.plan.log_every == 0 or step == self.plan.steps or phase_ends:
            self.logs.training_row(step, self.progress.since_log.mean)
            self.progress = dataclasses.replace(self.progress, since_log=RunningMean())
        return scalars

    def _between_steps(self, scalars: Mapping[str, float], batch: Batch) -> None:
        step, config = self.progress.step, self.predictor.config.train
        for callback in self.callbacks:
            if callback.on_step and is_leader():
                callback.on_step(StepEvent(step, scalars, batch, self.current_predictor()))
        if self.plan.previews(step):
            preview(self.current_predictor(), batch, self.logs)
        due = step % self.plan.evaluate_every == 0 or step == self.plan.steps
        self.progress = dataclasses.replace(self.progress, evaluation_due=due)
        if self._stop_signal or wants_checkpoint(self.progress, config, self.plan):
            self._saver.save(self.state, self._synced_progress())
        if due and not self._stop_signal:
            self._evaluate()

    def _evaluate(self) -> None:
        step, predictor = self.progress.step, self.current_predictor()
        self.logs.say(f"step {step}  train  {format_scores(self.progress.since_evaluation.mean)}")
        self.progress = dataclasses.replace(
            self.progress, since_evaluation=RunningMean(), evaluation_due=False
        )
        for split in (name for name in self.recipe.task.splits() if name not in ("train", "test")):
            results = predictor.evaluate(split)
            if not math.isfinite(results.metrics["loss"]):
                raise self._diverged(step, f"{bad_term(results.metrics)} of '{split}'")
            self.logs.evaluation(step, split, results)
            # The first evaluation of each interval shows its pictures, so that no interval is too short.
            if step % self.plan.pictures_every < self.plan.evaluate_every or step == self.plan.steps:
                self.logs.pictures(step, split, results)
            if split == "val":
                self.results = results
                self.progress = after_validation(self.progress, results.metrics, predictor.config.train)
            for callback in self.callbacks:
                if callback.on_evaluation and is_leader():
                    callback.on_evaluation(EvaluationEvent(step, split, results, predictor))
        self._saver.record_evaluation(self._synced_progress())

    def _synced_progress(self) -> Progress:
        return dataclasses.replace(self.progress, log_bytes=self.logs.sync())

    def _dump(self, evidence: dict[str, Any], culprits: Sequence[str]) -> str:
        """Writes out what the step was given, and returns a sentence that says so."""
        trees = multihost_utils.process_allgather(evidence, tiled=True)
        if not is_leader():
            return ""
        folder = write_evidence(self.predictor.config.out, trees, culprits)
        if "weights" in trees:
            return f" The step's batch and weights are in {folder}."
        return f" The step's batch is in {folder}; resume with train.dump_weights=true for its weights too."

    def _diverged(self, step: int, what: str, dumped: str = "") -> DivergedError:
        self._saver.wait()
        saved = run_folder.saved_steps(self.predictor.config.out)
        kept = f"The checkpoint of step {saved[-1]} is kept." if saved else "There is no checkpoint yet."
        return DivergedError(
            f"step {step}: {what} is not finite. {kept}{dumped} Look for bad values in the data, or try a "
            "lower train.optimizer.learning_rate or a train.optimizer.clip_norm."
        )


def _host() -> tuple[int, int]:
    return jax.process_index(), jax.process_count()


@contextlib.contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM instead of ending. A Ctrl-C repeated after a second ends at once."""
    received: list[int] = []
    first_time = math.inf

    def note(number: int, _: object) -> None:
        nonlocal first_time
        first_time = min(first_time, time.monotonic())  # Launchers often pass one signal on twice.
        if number == signal.SIGINT and time.monotonic() > first_time + 1:
            raise KeyboardInterrupt
        received.append(number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, note) or signal.SIG_DFL)
        yield received
