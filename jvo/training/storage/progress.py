"""What the host knows of a run between steps. It is saved in each checkpoint, so a resumed run agrees."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import Any, Self

from jvo.errors import UserError, suggest
from jvo.training.config import Plan, TrainConfig
from jvo.tree import RunningMean, update_mean


@dataclasses.dataclass(frozen=True, kw_only=True)
class Progress:
    step: int = 0
    since_log: RunningMean = dataclasses.field(default_factory=RunningMean)
    since_evaluation: RunningMean = dataclasses.field(default_factory=RunningMean)
    best_step: int | None = None
    best_value: float | None = None
    evaluations_since_best: int = 0
    evaluation_due: bool = False  # A checkpoint comes first, so that a long evaluation risks no training.
    log_bytes: int = 0  # The length of metrics.jsonl up to this step.

    @classmethod
    def from_plain(cls, values: Mapping[str, Any]) -> Self:
        means = {name: RunningMean(*values[name]) for name in ("since_log", "since_evaluation")}
        return cls(**{**values, **means})


def after_step(progress: Progress, scalars: Mapping[str, float]) -> Progress:
    return dataclasses.replace(
        progress,
        step=progress.step + 1,
        since_log=_with(progress.since_log, scalars),
        since_evaluation=_with(progress.since_evaluation, scalars),
    )


def _with(mean: RunningMean, scalars: Mapping[str, float]) -> RunningMean:
    """A mean starts anew when the names change: with the phase, or with the release that resumes a run."""
    return update_mean(mean if set(mean.total or ()) == set(scalars) else RunningMean(), scalars)


def after_validation(progress: Progress, metrics: Mapping[str, float], config: TrainConfig) -> Progress:
    if config.monitor not in metrics:
        raise UserError(
            f"train.monitor: there is no metric '{config.monitor}'. {suggest(config.monitor, metrics)}"
        )
    value, sign = metrics[config.monitor], 1 if config.monitor_mode == "max" else -1
    best = -sign * math.inf if progress.best_value is None else progress.best_value
    if sign * (value - best) > config.min_delta:
        return dataclasses.replace(
            progress, best_step=progress.step, best_value=value, evaluations_since_best=0
        )
    return dataclasses.replace(progress, evaluations_since_best=progress.evaluations_since_best + 1)


def out_of_patience(progress: Progress, config: TrainConfig) -> bool:
    return config.patience is not None and progress.evaluations_since_best >= config.patience


def is_finished(progress: Progress, config: TrainConfig, plan: Plan) -> bool:
    return not progress.evaluation_due and (progress.step >= plan.steps or out_of_patience(progress, config))


def wants_checkpoint(progress: Progress, config: TrainConfig, plan: Plan) -> bool:
    if progress.evaluation_due and (config.keep_last != 0 or config.keep_best):
        return True
    regular = progress.step % plan.checkpoint_every == 0 and config.keep_last != 0
    return regular or bool(_pinned([progress.step], progress, config, plan))


def checkpoints_to_keep(
    saved: Collection[int], progress: Progress, config: TrainConfig, plan: Plan
) -> set[int]:
    """`saved` includes the checkpoint of `progress.step`, which an unfinished run needs to resume."""
    count = len(saved) if config.keep_last == "all" else config.keep_last
    count = count if is_finished(progress, config, plan) else max(count, 1)
    return {*sorted(saved, reverse=True)[:count], *_pinned(saved, progress, config, plan)}


def _pinned(steps: Collection[int], progress: Progress, config: TrainConfig, plan: Plan) -> set[int]:
    best = {progress.best_step} if config.keep_best else set()
    return {step for step in steps if step in best or plan.keeps(step)}
