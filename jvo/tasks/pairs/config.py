"""The keys under `task` for frame pairs. docs/pairs.md describes each."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval

from jvo.config.plugins import ImportPath
from jvo.config.schema import Count, Index, NonNegative, Positive, Share, ShareBelowOne
from jvo.data.tfds.reading import TfdsConfig
from jvo.errors import UserError
from jvo.labels.splits import RecordingConfig
from jvo.recordings.rendered.robot import Robot

_Side = Annotated[int, Interval(ge=16, le=4096)]
_Width = Annotated[int, Interval(ge=1, le=16384)]
_Embedding = Annotated[int, Interval(ge=0, le=16384)]
_Rooms = Annotated[int, Interval(ge=1, le=100_000)]
_Fov = Annotated[float, Interval(ge=4, le=169)]
MATCHER_CELL = 4  # Pixels.
UNCROPPED_SIZE = 640, 360


@dataclasses.dataclass(frozen=True, kw_only=True)
class RoomsConfig:
    train: _Rooms = 160
    val: _Rooms = 12
    steps: Annotated[int, Interval(ge=2, le=10_000)] = 50  # Of the one drive through each room.
    sensor_noise: bool = True
    fovs_deg: tuple[_Fov, ...] = ()  # Of the training rooms in turn. With none, the robot's.
    seed: Index = 0  # Apart from the run's seed, so that runs can be compared on the same rooms.


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitConfig:
    folder: str | None = None  # Under `root`, or absolute. It defaults to the split's name.
    skip_forward: bool = False
    skip_left: bool = False
    skip_right: bool = False
    swap_turns: bool = False
    swap_collided: bool = False
    limit: Count | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitsConfig:
    train: SplitConfig = SplitConfig()
    val: SplitConfig = SplitConfig()
    train_val: SplitConfig | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnlineConfig:
    simulator: str | None = None  # package.module:function. With none, rooms are rendered.
    pairs_per_episode: Annotated[int, Interval(ge=1, le=10_000)] = 8
    pairs_per_epoch: Count = 32_000
    buffer: Annotated[int, Interval(ge=1, le=10**7)] = 3200


@dataclasses.dataclass(frozen=True, kw_only=True)
class BinsConfig:
    count: Annotated[int, Interval(ge=2, le=256)] = 5
    low: float | None = None  # In normalised depth. With none, each image's own extreme.
    high: float | None = None
    before_resize: bool = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class InputsConfig:
    """The original's transforms, for a regressor that does not warp."""

    colour: Literal["rgb", "grey", "masked_grey", "none"] = "rgb"
    colour_scale: Positive = 1.0  # The value of white.
    crop: bool = False
    bins: BinsConfig | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig:
    network: Literal["resnet18", "resnet50", "regnety_016", "cnn", "matcher"] = "resnet18"
    backbone: ImportPath | None = None  # The user's own, in place of the network's encoder.
    width: _Width = 32
    warps: Annotated[int, Interval(ge=0, le=16)] = 0
    # The rest are for the regressors, which are all but the matcher.
    intrinsics: bool = False  # Whether each pixel's ray is two more input channels.
    groups: Count | None = 16  # Of a ResNet's GroupNorm. With none, it has BatchNorm.
    compression: _Width | None = 35
    hidden: tuple[_Width, ...] = (512, 512)
    dropout: ShareBelowOne = 0.2
    action_embedding: _Embedding = 16
    collision_embedding: _Embedding = 0
    embed_into: Literal["all", "first"] = "all"
    pretrained: str | None = None

    def __post_init__(self) -> None:
        resnet = self.network.startswith("resnet") and not self.backbone
        if self.pretrained and self.backbone:
            raise UserError("task.model.pretrained is for jvo's own backbones. Set it to null.")
        if resnet and self.groups and self.width % self.groups:
            raise UserError(f"task.model.width ({self.width}) must be a multiple of groups ({self.groups}).")
        if self.network == "matcher" and not self.warps:
            raise UserError("the matcher works on warped frames. Set task.model.warps to 1 or more.")
        if self.network == "matcher" and self.intrinsics:
            raise UserError("the matcher always uses the calibration. Set task.model.intrinsics=false.")
        standard = self.network == "regnety_016" or (resnet and self.width == 64 and not self.groups)
        if self.pretrained and not standard:
            raise UserError(
                "task.model.pretrained needs regnety_016, or a ResNet with width 64 and groups null."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class LossConfig:
    penalty: Literal["square", "cosine", "huber", "absolute"] = "square"
    function: ImportPath | None = None  # The user's own, in place of the location and orientation terms.
    location_weight: NonNegative = 1.0
    orientation_weight: NonNegative = 1.0
    flow_weight: NonNegative = 0.02  # For the matcher; per pixel of error.
    # These two need no labels.
    photometric_weight: NonNegative = 0.0
    depth_weight: NonNegative = 0.0

    @property
    def self_supervised(self) -> bool:
        return bool(self.photometric_weight or self.depth_weight)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AugmentConfig:
    swap: Share = 0.5
    flip: Share = 0.5
    zoom: Annotated[float, Interval(ge=1, le=8)] = 1.0  # The largest magnification.
    tint: Share = 0.0
    colour_noise: NonNegative = 0.0
    depth_noise: NonNegative = 0.0
    synthetic: Share = 0.0
    synthetic_translation: NonNegative = 0.03  # The largest standard deviation along each axis.
    synthetic_rotation_deg: NonNegative = 2.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class PairsConfig:
    # With neither recordings nor a root, rooms are rendered.
    recordings: tuple[Path | RecordingConfig, ...] | None = None
    root: Path | None = None
    tfds: TfdsConfig | None = None
    rooms: RoomsConfig = RoomsConfig()
    online: OnlineConfig | None = None
    held_out: Annotated[float, Interval(gt=0, le=1)] = 0.2
    gaps: tuple[Count, ...] = (1,)
    splits: SplitsConfig = SplitsConfig()
    balanced: bool = False
    cache_megabytes: Index = 512

    robot: Robot = dataclasses.field(default_factory=Robot)
    depth_range: tuple[NonNegative, Positive] = (0.1, 10.0)  # What normalised depth takes as 0 and 1.
    width: _Side = 320
    height: _Side = 180
    motion: Literal["planar", "6dof"] = "planar"
    depth: bool = True  # Each of these two is an input if all the data has it.
    actions: bool = True
    inputs: InputsConfig = InputsConfig()
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    augment: AugmentConfig = AugmentConfig()

    refine: bool = False
    depth_offset: Annotated[float, Interval(ge=-1, le=1)] | None = None  # In pixels, for refinement.
    average_swap: bool = False
    average_flip: bool = False
    metrics_per_action: bool = False
    navigation_episodes: Annotated[int, Interval(ge=0, le=100_000)] = 0

    def __post_init__(self) -> None:
        cells_fit = self.width % MATCHER_CELL == self.height % MATCHER_CELL == 0
        needs_depth = self.inputs.bins or self.inputs.colour in ("none", "masked_grey")
        problems = {
            "task.recordings and task.root are both set. Give one.": self.recordings and self.root,
            "task.tfds is set, and so is other data. Set task.root and task.recordings to null.": (
                self.tfds and (self.recordings or self.root)
            ),
            "task.gaps must list each gap once, as in [1, 2].": not 0 < len(self.gaps) == len(set(self.gaps)),
            "task.depth_range must be [near, far].": self.depth_range[0] >= self.depth_range[1],
            f"the matcher needs task.width and task.height to be multiples of {MATCHER_CELL}.": (
                self.model.network == "matcher" and not cells_fit
            ),
            "task.inputs cannot be changed for a model that warps. Set task.model.warps=0.": (
                self.model.warps and self.inputs != InputsConfig()
            ),
            "these task.inputs need depth. Set task.depth=true.": needs_depth and not self.depth,
            "task.inputs.crop gives each frame another camera. Set task.model.intrinsics=false.": (
                self.inputs.crop and self.model.intrinsics
            ),
            "task.rooms.fovs_deg is for a fixed set of rendered rooms. Use task.augment.zoom instead.": (
                self.rooms.fovs_deg and (self.recordings or self.root or self.online)
            ),
            "task.loss has no term. Give one a weight above 0.": not (
                self.uses_labels or self.loss.self_supervised
            ),
            "task.refine and the self-supervised loss compare colours. Set task.inputs.colour=rgb.": (
                (self.refine or self.loss.self_supervised) and self.inputs.colour == "none"
            ),
            "navigation needs task.motion=planar.": self.navigation_episodes and self.motion != "planar",
        }
        if problem := next((text for text, found in problems.items() if found), None):
            raise UserError(problem)

    @property
    def uses_labels(self) -> bool:
        flow = self.model.network == "matcher" and self.loss.flow_weight
        return bool(self.loss.function or self.loss.location_weight or self.loss.orientation_weight or flow)

    @property
    def frame_size(self) -> tuple[int, int]:
        """The width and height at which frames are rendered or decoded."""
        return UNCROPPED_SIZE if self.inputs.crop else (self.width, self.height)
