"""The keys that all tasks share. docs/training.md describes each."""

import bisect
import dataclasses
import itertools
import math
import re
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval, Predicate

from jvo.config.schema import Count, Index, NonNegative, Positive, Share, ShareBelowOne
from jvo.errors import UserError

_EPOCHS = re.compile(r"(\d{1,9}(?:\.\d+)?) *epochs?", re.IGNORECASE)


def _in_epochs(text: str) -> bool:
    """an amount of epochs, as in '2.5 epochs'"""
    return bool((match := _EPOCHS.fullmatch(text)) and float(match[1]))


Duration = Count | Annotated[str, Predicate(_in_epochs)]  # Steps, or epochs.


def to_steps(duration: int | str, steps_per_epoch: int) -> int:
    if isinstance(duration, int):
        return duration
    return max(1, round(float(_EPOCHS.findall(duration)[0]) * steps_per_epoch))


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptimizerConfig:
    name: Literal["adam", "radam", "adagrad", "rmsprop", "sgd"] = "adam"
    framework: Literal["pytorch", "tensorflow"] = "pytorch"  # Whose form of it. MXNet's Adam is TensorFlow's.
    learning_rate: Positive = 1e-3
    betas: tuple[ShareBelowOne, ShareBelowOne] = (0.9, 0.999)  # RMSProp uses the second.
    eps: Positive = 1e-8
    momentum: ShareBelowOne = 0.0
    clip_norm: Positive | None = None
    weight_decay: NonNegative = 0.0
    decoupled_decay: bool = True  # As in AdamW. When off, the decay is an L2 term in the gradient.
    no_decay: tuple[str, ...] = ()
    decay_factors: tuple[tuple[str, NonNegative], ...] = ()  # Patterns, each with its share of the decay.
    warmup: Duration | None = None
    schedule: Literal["constant", "cosine", "linear"] = "constant"
    final_share: Share = 0.0  # Of the learning rate, at the end of a cosine or linear schedule.
    milestones: tuple[Duration, ...] = ()
    milestone_factor: Positive = 0.1
    epoch_factors: tuple[NonNegative, ...] = ()  # One for each epoch. The last holds from then on.


@dataclasses.dataclass(frozen=True, kw_only=True)
class PhaseConfig:
    steps: Duration
    terms: dict[str, Positive] = dataclasses.field(default_factory=dict)  # Factors by name.
    running_mean: Annotated[int, Interval(ge=1, le=10_000)] | None = None  # Steps.
    options: dict[str, float] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.running_mean and not self.terms:
            raise UserError("train.phases: running_mean divides a phase's terms. Name them in `terms`.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig:
    steps: Duration | None = None  # By default the sum of the phases or, with none, 1000.
    phases: tuple[PhaseConfig, ...] = ()
    batch_size: Annotated[int, Interval(ge=1, le=2**20)] = 32  # Of one update, over all devices.
    accumulate: Count = 1  # The batch goes through the model in this many parts.
    precision: Literal["float32", "bfloat16"] = "float32"
    optimizer: OptimizerConfig = OptimizerConfig()
    frozen: tuple[str, ...] = ()
    init_from: Path | None = None
    workers: Annotated[int, Interval(ge=0, le=1024)] | None = (
        None  # The most that load data, in each process.
    )

    log_every: Duration = 20
    evaluate_every: Duration = 500
    monitor: str = "loss"
    monitor_mode: Literal["min", "max"] = "min"
    patience: Count | None = None  # Evaluations.
    min_delta: NonNegative = 0.0

    checkpoint_every: Duration = 500
    keep_last: Index | Literal["all"] = 2  # The older one serves if the newer is damaged.
    keep_best: bool = True
    keep_every: Duration | None = None

    stall_seconds: Annotated[float, Interval(gt=0, le=1e6)] = 900.0

    preview_every: Duration | None = None
    preview_batches: Count = 2

    validate: bool = True
    pictures_every: Duration | None = None  # By default, at every evaluation.
    random_data: bool = False
    time_passes: bool = False
    jit: bool = True
    dump_weights: bool = False
    profile_steps: tuple[Count, Count] | None = None  # The first and the last.


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig:
    out: Path
    seed: Index = 0
    train: TrainConfig = TrainConfig()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """A run's length and intervals, all in steps."""

    steps_per_epoch: int
    steps: int
    log_every: int
    evaluate_every: int
    checkpoint_every: int
    keep_every: int | None
    pictures_every: int = 1
    preview_every: int | None = None
    phase_ends: tuple[int, ...] = ()  # The last step of each phase but the final one, which has no end.

    def logs(self, step: int) -> bool:
        return step % self.log_every == 0 or step == self.steps or step in self.phase_ends

    def evaluates(self, step: int) -> bool:
        return step % self.evaluate_every == 0 or step == self.steps

    def may_save(self, step: int) -> bool:
        return self.evaluates(step) or step % self.checkpoint_every == 0 or self.keeps(step)

    def keeps(self, step: int) -> bool:
        return self.keep_every is not None and step % self.keep_every == 0

    def previews(self, step: int) -> bool:
        return self.preview_every is not None and (step == 1 or step % self.preview_every == 0)

    def phase_of(self, step: int) -> int:
        """The place of the phase that makes update number `step`, counting updates from 1."""
        return bisect.bisect_left(self.phase_ends, step)


def make_plan(config: TrainConfig, train_size: int) -> Plan:
    if config.batch_size % config.accumulate:
        raise UserError(
            f"train.batch_size {config.batch_size} is not divisible by train.accumulate {config.accumulate}. "
            "Change one of them."
        )
    per_epoch = math.ceil(train_size / config.batch_size)
    ends = list(itertools.accumulate(to_steps(phase.steps, per_epoch) for phase in config.phases))
    if (steps := to_steps(config.steps or max(ends, default=1000), per_epoch)) >= 2**31:
        raise UserError(f"train.steps comes to {steps} steps, which is over the limit of {2**31 - 1}.")
    if config.profile_steps and not config.profile_steps[0] <= config.profile_steps[1] <= steps:
        raise UserError(
            f"train.profile_steps is {list(config.profile_steps)}. Give the first and the last step to "
            f"record, in that order, from 1 to the run's {steps}."
        )
    return Plan(
        steps_per_epoch=per_epoch,
        steps=steps,
        log_every=to_steps(config.log_every, per_epoch),
        evaluate_every=to_steps(config.evaluate_every, per_epoch),
        checkpoint_every=to_steps(config.checkpoint_every, per_epoch),
        keep_every=None if config.keep_every is None else to_steps(config.keep_every, per_epoch),
        pictures_every=to_steps(config.pictures_every or 1, per_epoch),
        preview_every=None if config.preview_every is None else to_steps(config.preview_every, per_epoch),
        phase_ends=tuple(ends[:-1]),
    )
