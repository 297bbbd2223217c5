"""The host's side of training: it feeds the step, and logs, evaluates and saves when each is due."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils

from jvo.data.cursor import Cursor
from jvo.support import signals
from jvo.training.callbacks import (
    BatchEvent,
    Callback,
    EvaluationEvent,
    StepEvent,
    held_out_batches,
    with_outputs,
)
from jvo.training.config import Plan
from jvo.training.console import format_scores
from jvo.training.devices import host_and_hosts, is_leader, shard
from jvo.training.logs.clock import Clock
from jvo.training.logs.writers import SilentLogs
from jvo.training.loop import modes
from jvo.training.loop.flight import Flight, Step
from jvo.training.loop.health import DivergedError, Watch, bad_term, write_evidence
from jvo.training.loop.preview import Preview
from jvo.training.loop.profiler import Profiler
from jvo.training.loop.saver import Saver
from jvo.training.predictor import Predictor
from jvo.training.storage import run_folder
from jvo.training.storage.progress import (
    Progress,
    after_step,
    after_validation,
    is_finished,
    wants_checkpoint,
)
from jvo.training.task import NO_PHASE, Batch, Outputs, Phase, Results, divide_by_weights
from jvo.training.update.padding import padded, unpadded
from jvo.training.update.step import Recipe, TrainState, checked_names, compile_step, trainable
from jvo.training.worker import Feed, compiled_ahead
from jvo.tree import RunningMean


@dataclasses.dataclass(kw_only=True)
class Loop:
    """The mutable shell around the pure step. Every host runs it, and comes to the same decisions."""

    recipe: Recipe
    plan: Plan
    phases: Sequence[Phase]
    predictor: Predictor  # Its weights are replaced by the state's when it is used.
    state: TrainState
    progress: Progress  # Up to the last step whose results have come back. The state may be further on.
    logs: SilentLogs
    callbacks: Sequence[Callback]
    results: Results | None = None  # Of "val" at the latest evaluation.
    _clock: Clock = dataclasses.field(default_factory=Clock)

    def run(self) -> None:
        """Trains to the end. On Ctrl-C or SIGTERM it saves, and then ends as that signal would have."""
        config, mesh = self.predictor.config, self.predictor.mesh
        limit = config.train.stall_seconds
        # In phases, any part of the model may well rest.
        paths = [] if self.phases else list(trainable(self.state.params, self.recipe.frozen))
        self._watch, self._preview = Watch(paths, self.predictor.task.resting), Preview(self.logs)
        self._step_of, self._first_step = functools.cache(self._compile), self.progress.step + 1
        with (
            Flight(mesh, limit) as self._flight,
            Saver(config, self.plan) as self._saver,
            signals.caught_signals() as received,
            Profiler(config, self.progress.step + 1) as self._profiler,
        ):
            if self.progress.evaluation_due:
                self._evaluate()
            while not self._is_over():
                self._train_phase(received)
            self._saver.wait()
        self.logs.input_wait(self._clock.times)
        if self._flight.stop_signal:
            self.logs.say(
                f"Interrupted. Step {self.progress.step} is saved, and the same command resumes it."
            )
            signals.end_as(self._flight.stop_signal)

    def current_predictor(self) -> Predictor:
        return dataclasses.replace(self.predictor, step=self.progress.step, **self.state.weights)

    def _is_over(self) -> bool:
        return bool(self._flight.stop_signal) or is_finished(
            self.progress, self.predictor.config.train, self.plan
        )

    def _train_phase(self, received: list[int]) -> None:
        """Each phase has a stream of its own, so that the task can leave out what the phase does not read."""
        config, (host, hosts) = self.predictor.config, host_and_hosts()
        number = self.plan.phase_of(self.progress.step + 1)
        phase = self.phases[number] if self.phases else NO_PHASE
        own = config.train.workers, phase.terms, tuple(phase.options)
        cursor = Cursor(config.seed, config.train.batch_size, self.progress.step, True, host, hosts, *own)

        def place(batch: Batch) -> Batch:
            return shard(padded(batch, self.recipe.places, host), self.predictor.mesh)

        with Feed(self.recipe.task.dataset("train", cursor), place, config.train.stall_seconds) as feed:
            while not self._is_over() and self.plan.phase_of(self.progress.step + 1) == number:
                self._step(feed, self._step_of(phase), received)

    def _step(self, feed: Feed, prepare: Callable[..., Callable[[], Any]], received: list[int]) -> None:
        config, flight = self.predictor.config.train, self._flight
        step = self.progress.step + len(flight) + 1
        self._profiler.before(step)
        with jax.profiler.TraceAnnotation("wait for input"):
            with self._clock.counting():
                feed.wait_while(flight.is_busy)  # The host runs ahead, and its own waiting costs nothing.
            # The first batch comes with the stream's start.
            with self._clock.counting(waiting=True) if step > self._first_step else contextlib.nullcontext():
                batch = feed.next(f"input for step {step}")
        if config.time_passes and step == self._first_step:
            self.logs.timings(step, modes.time_passes(self.recipe, self.state, batch, self.predictor.mesh))
        seen = None
        if any(callback.on_batch and callback.follows(step) for callback in self.callbacks):
            predictor = dataclasses.replace(self.current_predictor(), step=step - 1)
            seen = unpadded(with_outputs(predictor, batch), self.recipe.places)
        evidence = {"batch": batch}
        if config.dump_weights:  # A copy, because the step writes over them.
            evidence["weights"] = jax.tree.map(jnp.copy, self.state.weights)
        call = prepare(self.state, batch, flight.news(max(received, default=0)))
        with self._clock.counting():
            self.state = flight.launch(step, call, evidence)
            must_land = flight.is_slow or self._needs_state(step)
            if not must_land and (self.plan.logs(step - 1) or flight.is_full):
                self._record(flight.land(leave=1))  # The newest step keeps the devices busy meanwhile.
            if not (must_land or flight.stop_signal):
                return
            scalars = divide_by_weights(self._record(flight.land()))
        self._between_steps(scalars, batch, seen)

    def _compile(self, phase: Phase) -> Callable[..., Callable[[], Any]]:
        recipe, mesh = self.recipe._replace(phase=phase), self.predictor.mesh
        if self.predictor.config.train.jit:
            return compiled_ahead(compile_step(recipe, mesh))
        return functools.partial(modes.uncompiled_step, recipe, mesh)

    def _needs_state(self, step: int) -> bool:
        """Whether something is due that no later step may overtake."""
        plan = self.plan
        due = plan.may_save(step) or plan.previews(step) or step in plan.phase_ends
        return due or self._profiler.turns_after(step) or any(each.follows(step) for each in self.callbacks)

    def _record(self, steps: Sequence[Step]) -> dict[str, float]:
        """Checks and logs steps that have landed, in order, and returns the scalars of the last."""
        scalars: dict[str, float] = {}
        for step in steps:
            scalars = self._checked_scalars(step)
            self.progress = after_step(self.progress, scalars)
            if step is steps[-1]:
                self.logs.step(step.number, self.progress.since_log.mean["loss"], self._clock.times)
            if self.plan.logs(step.number):
                self.logs.training_row(step.number, divide_by_weights(self.progress.since_log.mean))
                self.progress = dataclasses.replace(self.progress, since_log=RunningMean())
        return scalars

    def _checked_scalars(self, step: Step) -> dict[str, float]:
        number, output, evidence = step
        scalars = {name: float(value) for name, value in output.scalars.items()}
        if not (math.isfinite(scalars["loss"]) and output.finite.all()):
            names = checked_names(self.state, self.recipe.frozen)
            culprits = [name for name, finite in zip(names, output.finite, strict=True) if not finite]
            raise self._diverged(number, bad_term(scalars) or culprits[0], self._dump(evidence, culprits))
        for warning in self._watch.warnings(scalars["loss"], np.asarray(output.gradient_norms)):
            self.logs.say(f"warning: step {number}: {warning}")
        return scalars | ({"phase": self.plan.phase_of(number)} if self.phases else {})

    def _between_steps(
        self, scalars: Mapping[str, float], batch: Batch, seen: tuple[Batch, Outputs] | None
    ) -> None:
        """With no step in flight, so that the state is the one that `progress` describes."""
        step, config, stopping = self.progress.step, self.predictor.config.train, self._flight.stop_signal
        self._profiler.after(step)
        followers = [callback for callback in self.callbacks if callback.follows(step)]
        if followers or self.plan.previews(step):
            batch = unpadded(batch, self.recipe.places)
        for callback in followers if is_leader() else ():
            if callback.on_batch and seen:
                callback.on_batch(BatchEvent(step, "train", *seen, scalars))
            if callback.on_step:
                callback.on_step(StepEvent(step, scalars, batch, self.current_predictor()))
        if self.plan.previews(step):
            self._preview.show(self.current_predictor(), batch)
        self.progress = dataclasses.replace(self.progress, evaluation_due=self.plan.evaluates(step))
        if stopping or wants_checkpoint(self.progress, config, self.plan):
            self._saver.save(self.state, self._synced_progress())
        if self.progress.evaluation_due and not stopping:
            self._evaluate()
        if step in self.plan.phase_ends:
            self._watch = Watch([])
            self._flight.forget_pace()
        self._flight.resume_clock()

    def _evaluate(self) -> None:
        step, predictor = self.progress.step, self.current_predictor()
        trained = divide_by_weights(self.progress.since_evaluation.mean)
        self.logs.say(f"step {step}  train  {format_scores(trained)}")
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
            if watchers := [callback.on_batch for callback in self.callbacks if callback.on_batch]:
                for event in held_out_batches(predictor, split):
                    for on_batch in watchers if is_leader() else ():
                        on_batch(event)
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
