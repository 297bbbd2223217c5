"""The task's keys. docs/prediction.md describes each."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval, MultipleOf

from jvo.config.plugins import ImportPath
from jvo.config.schema import Count, Index, NonNegative, Positive, Share
from jvo.data.tfds.reading import TfdsConfig
from jvo.errors import UserError

MAX_LEVELS = 12
DEFAULT_LENGTH = 15
_TREE_KEYS = ("levels", "binding", "merge", "untied_layers", "learned_pruning")
Length = Annotated[int, Interval(ge=3, lt=2**MAX_LEVELS)]
Width = Annotated[int, Interval(ge=1, le=8192)]
Draws = Annotated[int, Interval(ge=1, le=10_000)]
Depth = Annotated[int, Interval(ge=0, le=32)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class MazeConfig:
    rooms: Annotated[int, Interval(ge=2, le=5)] = 2  # Along each side.
    view: Literal["whole", "around"] = "whole"
    train_sequences: Count = 4000
    val_sequences: Count = 256
    test_sequences: Index = 256
    seed: Index = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig:
    predictor: Literal["tree", "sequential", "foresight"] = "tree"
    codec: Literal["conv", "mlp"] = "conv"  # States always go through MLPs.
    backbone: ImportPath | None = None  # The user's own, in place of the codec's encoder of images.
    conv_width: Width = 4
    encoding_size: Width = 32
    latent_size: Width = 32
    mlp_width: Annotated[int, Interval(ge=16, le=8192), MultipleOf(8)] = 32  # GroupNorm has 8 groups.
    mlp_layers: Depth = 3
    lstm_width: Width = 32
    lstm_layers: Depth = 1
    skips: bool = True
    pixel_copy: Literal["none", "blend", "flow"] = "none"
    output: Literal["gaussian", "logistic_mixture"] = "gaussian"
    prior: Literal["learned", "fixed"] = "learned"
    init: Literal["xavier", "original"] = "xavier"  # The original's first weights are mostly PyTorch's.
    cloning: bool = False  # Whether the baseline of behavioural cloning is trained too.

    levels: Annotated[int, Interval(ge=2, le=MAX_LEVELS)] | None = None  # By default, the fewest that fit.
    binding: Literal["balanced", "adaptive"] = "balanced"
    merge: Literal["split_linear", "linear", "sum"] = "split_linear"
    untied_layers: bool = False
    learned_pruning: bool = False  # Adaptive binding has no other kind.

    def __post_init__(self) -> None:
        for_tree = [name for name in _TREE_KEYS if getattr(self, name) != getattr(ModelConfig, name)]
        if self.predictor != "tree" and (for_tree := for_tree + ["lstm_layers"] * (not self.lstm_layers)):
            name = for_tree[0]
            raise UserError(
                f"task.model.{name}: {json.dumps(getattr(self, name))} is for the tree. Set it to "
                f"{json.dumps(getattr(ModelConfig, name))}, or set task.model.predictor=tree."
            )
        if self.adaptive and self.output != "gaussian":
            raise UserError("task.model: adaptive binding needs `output: gaussian`. Change one of them.")

    @property
    def adaptive(self) -> bool:
        return self.binding == "adaptive"

    @property
    def prunes_by_head(self) -> bool:
        return self.adaptive or self.learned_pruning

    def levels_for(self, length: int) -> int:
        """The tree's depth for sequences of up to `length` frames."""
        needed = length.bit_length()
        if self.levels and self.levels < needed:
            raise UserError(
                f"task.model.levels: a tree of {self.levels} levels holds {2**self.levels - 1} frames, and "
                f"sequences have up to {length}. Give {needed} levels, or a smaller task.length."
            )
        return self.levels or needed


@dataclasses.dataclass(frozen=True, kw_only=True)
class LossConfig:
    function: ImportPath | None = None  # The user's own, in place of each frame's negative log-likelihood.
    kl_weight: NonNegative = 1.0
    kl_warmup: Index = 0  # Steps.
    free_nats: NonNegative = 0.0
    head_samples: Draws = 1  # Random times in each sequence, for the inverse and the cost model.
    match: Literal["frames", "latents"] = "frames"  # What adaptive binding compares.
    temperature: Positive = 1.0
    temperature_decay: Count | None = None  # Steps in which it falls tenfold.


@dataclasses.dataclass(frozen=True, kw_only=True)
class FlatConfig:
    iterations: Draws = 3
    candidates: Draws = 64
    elite_share: Annotated[float, Interval(gt=0, le=1)] = 0.1
    std: Positive = 0.3
    clip: Positive | None = None
    refit: Literal["elites", "weighted"] = "elites"


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlanningConfig:
    planner: Literal["hierarchical", "flat", "sample"] | None = None  # By default, the first that applies.
    cost: Literal["learned", "path_length", "steps", "last_distance", "summed_distance", "image"] = "learned"
    layer_candidates: tuple[Draws, ...] = (10, 10)
    segment_candidates: Draws = 5
    flat: FlatConfig = FlatConfig()

    tasks: Annotated[int, Interval(ge=0, le=100_000)] = 100
    episode_steps: Count | None = None  # By default, twice the length.
    replan_every: Count | None = None
    max_replans: Index = 10
    failure_cost: NonNegative = 200.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictionConfig:
    maze: MazeConfig = MazeConfig()  # The data, unless `root` or `recordings` is given.
    root: Path | None = None
    navigation: Literal["auto", 9, 25] | None = "auto"  # The rooms, if `root` is one of video-gcp's mazes.
    tfds: TfdsConfig | None = None  # It stands in for any of the other sources.
    recordings: tuple[Path, ...] = ()
    split: tuple[Share, Share, Share] | None = None  # Train, val and test.
    frame_stride: Count = 1  # Of recordings.
    mode: Literal["image", "state"] = "image"
    image_size: Literal[8, 16, 32, 64, 128, 256] = 32
    length: Length | None = None
    randomize_start: bool = False
    randomize_length: bool = False

    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    samples: Draws = 100
    pairing: Literal["basic", "dtw", "pruned_dtw"] = "basic"
    planning: PlanningConfig = PlanningConfig()

    def __post_init__(self) -> None:
        model, planning = self.model, self.planning
        if self.root and self.recordings:
            raise UserError("task.root and task.recordings are both set. Give one of them.")
        if isinstance(self.navigation, int) and not self.root:
            raise UserError("task.navigation describes a data set on disk. Give its folder as task.root.")
        if self.split and abs(sum(self.split) - 1) > 1e-6:
            raise UserError(f"task.split adds up to {sum(self.split):g}. Give shares that add up to 1.")
        if self.split and not (self.root or self.recordings):
            raise UserError("task.split is for data on disk. Set task.maze.val_sequences instead.")
        if self.frame_stride > 1 and not self.recordings:
            raise UserError("task.frame_stride is for task.recordings. Remove it.")
        if self.mode == "state" and (model.pixel_copy != "none" or model.output != "gaussian"):
            raise UserError("task.model: pixel_copy and the logistic mixture need task.mode=image.")
        if self.mode == "state" and model.backbone:
            raise UserError("task.model.backbone encodes images. Set it to null, or set task.mode=image.")
        if self.loss.function and (model.adaptive or model.output != "gaussian"):
            raise UserError(
                "task.loss.function compares each frame with one prediction of it. Set "
                "task.model.output=gaussian and task.model.binding=balanced."
            )
        if self.pairing == "pruned_dtw" and model.predictor != "tree":
            raise UserError("task.pairing: only the tree has nodes to prune. Use basic or dtw.")
        if planning.cost == "steps" and not model.prunes_by_head:
            raise UserError(
                "task.planning.cost: all candidates have as many steps, unless pruning is learned. "
                "Set task.model.learned_pruning=true, or choose another cost."
            )
        if planning.planner and planning.planner not in self.planners:
            raise UserError(
                "task.planning.planner: hierarchical planning needs the tree, and the cost learned or "
                "path_length. Change those, or use the flat planner."
            )
        if self.length and model.predictor == "tree":
            model.levels_for(self.length)

    @property
    def planners(self) -> tuple[str, ...]:
        """Those that apply. Choosing a subgoal takes a cost between any two frames."""
        splits = self.model.predictor == "tree" and self.planning.cost in ("learned", "path_length")
        return ("hierarchical", "flat", "sample") if splits else ("flat", "sample")

    @property
    def planner(self) -> str:
        return self.planning.planner or self.planners[0]
