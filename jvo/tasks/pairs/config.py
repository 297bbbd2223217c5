"""The keys under `task` for frame pairs. docs/pairs.md describes each."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval

from jvo.config import Count, Index, NonNegative, Positive, Share, ShareBelowOne
from jvo.errors import UserError
from jvo.recordings.rendered.robot import Robot

_Side = Annotated[int, Interval(ge=16, le=4096)]
_Width = Annotated[int, Interval(ge=1, le=16384)]
_FieldOfView = Annotated[float, Interval(ge=4, le=169)]
MATCHER_CELL = 4  # Pixels.


@dataclasses.dataclass(frozen=True, kw_only=True)
class RoomsConfig:
    train: Annotated[int, Interval(ge=1, le=100_000)] = 160
    val: Annotated[int, Interval(ge=1, le=100_000)] = 12
    steps: Annotated[int, Interval(ge=2, le=10_000)] = 50  # Of the one drive through each room.
    fov_deg: _FieldOfView = 70.0
    sensor_noise: bool = True
    seed: Index = 0  # Apart from the run's seed, so that runs can be compared on the same rooms.


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecordingConfig:
    path: Path
    split: Literal["train", "val"] | None = None
    start: Index | None = None
    stop: Index | None = None
    calib: Path | None = None
    fov_deg: _FieldOfView | None = None
    depth_scale: Positive | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig:
    network: Literal["resnet18", "cnn", "matcher"] = "resnet18"
    width: _Width = 32
    warps: Annotated[int, Interval(ge=0, le=16)] = 0
    # The rest are for the two regressors.
    groups: Count = 16
    compression: _Width = 35
    hidden: tuple[_Width, ...] = (512, 512)
    dropout: ShareBelowOne = 0.2
    action_embedding: Annotated[int, Interval(ge=0, le=16384)] = 16

    def __post_init__(self) -> None:
        if self.network == "resnet18" and self.width % self.groups:
            raise UserError(f"task.model.width ({self.width}) must be a multiple of groups ({self.groups}).")
        if self.network == "matcher" and not self.warps:
            raise UserError("the matcher works on warped frames. Set task.model.warps to 1 or more.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LossConfig:
    penalty: Literal["square", "absolute"] = "square"
    translation_weight: NonNegative = 1.0
    rotation_weight: NonNegative = 1.0
    flow_weight: NonNegative = 0.02  # For the matcher; per pixel of error.


@dataclasses.dataclass(frozen=True, kw_only=True)
class AugmentConfig:
    swap: Share = 0.5
    flip: Share = 0.5
    colour: Share = 0.0
    synthetic: Share = 0.0
    synthetic_translation: NonNegative = 0.03  # The largest standard deviation along each axis.
    synthetic_rotation_deg: NonNegative = 2.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class PairsConfig:
    recordings: tuple[Path | RecordingConfig, ...] | None = None  # With none, rooms are rendered.
    held_out: Annotated[float, Interval(gt=0, lt=1)] = 0.2
    gaps: tuple[Count, ...] = (1,)
    rooms: RoomsConfig = RoomsConfig()
    robot: Robot = dataclasses.field(default_factory=Robot)
    width: _Side = 320
    height: _Side = 180
    cache_megabytes: Index = 512

    motion: Literal["planar", "6dof"] = "planar"
    depth: bool = True  # Each of these two is an input if all the data has it.
    actions: bool = True
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    augment: AugmentConfig = AugmentConfig()

    def __post_init__(self) -> None:
        if not self.gaps or len(set(self.gaps)) < len(self.gaps):
            raise UserError("task.gaps must list each gap once, as in [1, 2].")
        if self.model.network == "matcher" and (self.width % MATCHER_CELL or self.height % MATCHER_CELL):
            raise UserError(
                f"the matcher needs task.width and task.height to be multiples of {MATCHER_CELL}."
            )
