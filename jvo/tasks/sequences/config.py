"""The keys under `task` for sequences. docs/sequences.md describes each."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval

from jvo.config.plugins import ImportPath
from jvo.config.schema import Count, Index, NonNegative, Positive, Share
from jvo.data.tfds.reading import TfdsConfig
from jvo.errors import UserError
from jvo.labels.splits import RecordingConfig
from jvo.tasks.sequences.motion import Convention
from jvo.tasks.sequences.presets import (
    LOSSES,
    MODELS,
    GlobalOutput,
    HeadKind,
    Init,
    LossName,
    ModelName,
    Parts,
    Stage,
)

_Side = Annotated[int, Interval(ge=16, le=4096)]
_Frames = Annotated[int, Interval(ge=2, le=10_000)]
_Streets = Annotated[int, Interval(ge=1, le=10_000)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig:
    preset: ModelName = "SelfAttentionVO"
    # Each of these five is the preset's unless it is set.
    core: tuple[Stage, ...] | None = None
    head: HeadKind | None = None
    global_output: GlobalOutput | None = None
    coord_conv: bool | None = None
    init: Init | None = None

    encoder: Literal["flownet", "correlation"] = "flownet"
    backbone: ImportPath | None = None  # The user's own, in place of FlowNetS or the correlation's features.
    batch_norm: bool = True
    scale: Annotated[float, Interval(gt=0, le=8)] = 1.0  # Of every width.
    hidden: Annotated[int, Interval(ge=1, le=16384)] | None = None  # An LSTM's width, if not 1000 * scale.
    heads: Count = 8
    dropout: Share = 1.0  # Of the published rates.
    standardise: bool = False  # Whether outputs are in units of the training motions' spread.

    def __post_init__(self) -> None:
        if self.core and len(set(self.core)) < len(self.core):
            raise UserError("task.model.core must list each stage once, as in [bilstm, attention].")

    @property
    def parts(self) -> Parts:
        own = {name: value for name in Parts._fields if (value := getattr(self, name)) is not None}
        return MODELS[self.preset]._replace(**own)

    @property
    def hidden_width(self) -> int:
        """Rounded so that the heads of an attention stage divide twice this width."""
        unit = self.heads if self.heads % 2 else self.heads // 2
        return self.hidden or unit * self.scaled(1000 / unit)

    def scaled(self, published_width: float) -> int:
        return max(1, round(published_width * self.scale))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TermWeights:
    """Each is the preset's, 0 or 1, unless it is set."""

    steps: NonNegative | None = None
    absolute: NonNegative | None = None
    rmse: NonNegative | None = None
    poses: NonNegative | None = None
    matrices: NonNegative | None = None
    global_output: NonNegative | None = None
    spans: NonNegative | None = None
    loop: NonNegative | None = None
    distances: NonNegative | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class LossConfig:
    preset: LossName = "BatchSegmentMSELoss"
    function: ImportPath | None = None  # The user's own, in place of the preset's terms.
    weights: TermWeights = TermWeights()
    add_terms: bool = True  # When off, the weight of a term that the preset lacks is passed over.
    rotation_weight: NonNegative = 100.0
    loop_radius: Positive = 6.0

    def __post_init__(self) -> None:
        if not self.terms:
            raise UserError("task.loss.weights leaves no term. Give one a weight above 0.")

    @property
    def terms(self) -> dict[str, float]:
        """The weight of each term that is in use."""
        own = {name: weight for name, weight in vars(self.weights).items() if weight is not None}
        preset = dict.fromkeys(["function"] if self.function else LOSSES[self.preset], 1.0)
        return {name: w for name, w in (preset | own).items() if w and (self.add_terms or name in preset)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class StreetsConfig:
    train: _Streets = 48
    val: _Streets = 6
    frames: Annotated[int, Interval(ge=2, le=2000)] = 200
    seed: Index = 0  # Apart from the run's seed, so that runs can be compared on the same streets.


@dataclasses.dataclass(frozen=True, kw_only=True)
class KittiConfig:
    train: tuple[str, ...] = ("00", "01", "02", "05", "08", "09")
    val: tuple[str, ...] = ("04", "06")
    test: tuple[str, ...] = ("07", "10")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SegmentsConfig:
    lengths: tuple[_Frames, _Frames] | None = (5, 7)  # In frames. With none, a segment is a whole path.
    overlap: Index = 1
    passes: Annotated[int, Interval(ge=1, le=100)] = 3
    midair_passes: Annotated[int, Interval(ge=1, le=100)] = 1

    def __post_init__(self) -> None:
        if self.lengths and not self.overlap < self.lengths[0] <= self.lengths[1]:
            raise UserError(
                "task.segments.lengths must be [shortest, longest], both above task.segments.overlap."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class WindowConfig:
    size: _Frames = 30
    overlap: Count = 15
    max_path: Positive | None = None  # Metres of each true path that are scored.

    def __post_init__(self) -> None:
        if self.overlap >= self.size:
            raise UserError(f"task.window.overlap ({self.overlap}) must be below its size ({self.size}).")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Moments:
    mean: tuple[float, float, float]  # Of red, green and blue, on a scale of 0 to 1.
    std: tuple[Positive, Positive, Positive]


@dataclasses.dataclass(frozen=True, kw_only=True)
class StatisticsConfig:
    """Those that are not given are measured on the training split."""

    kitti: Moments | None = None
    midair: Moments | None = None
    other: Moments | None = None
    offset: float = 0.0  # Added to each mean that is given. The original's weights need 0.5.


@dataclasses.dataclass(frozen=True, kw_only=True)
class AugmentConfig:
    cutout: Share = 0.0
    colour: Share = 0.0
    mirror: Share = 0.0
    held_out: bool = False  # Whether cutout and colour also corrupt the frames that are scored.


@dataclasses.dataclass(frozen=True, kw_only=True)
class SequencesConfig:
    # With none of these three, streets are rendered.
    root: Path | tuple[Path, ...] | None = None
    recordings: tuple[Path | RecordingConfig, ...] | None = None
    tfds: TfdsConfig | None = None
    kitti: KittiConfig = KittiConfig()
    streets: StreetsConfig = StreetsConfig()
    held_out: Annotated[float, Interval(gt=0, lt=1)] = 0.2

    width: _Side = 608
    height: _Side = 184
    resize: Literal["rescale", "crop"] = "rescale"
    statistics: StatisticsConfig = StatisticsConfig()
    cache: Path | None = None
    cache_megabytes: Index = 512

    labels: Convention = "frame_to_frame"
    segments: SegmentsConfig = SegmentsConfig()
    window: WindowConfig = WindowConfig()
    augment: AugmentConfig = AugmentConfig()
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    pretrained: Path | None = None
    refine: bool = False  # Of the paths that are predicted or scored.

    def __post_init__(self) -> None:
        if self.tfds and (self.root or self.recordings):
            raise UserError(
                "task.tfds is set, and so is other data. Set task.root and task.recordings to null."
            )
        if "global_output" in self.loss.terms and self.model.parts.global_output == "none":
            raise UserError(
                f"the loss needs a global output, and {self.model.preset} has none. Set "
                "task.model.global_output=head, or choose another task.loss.preset."
            )
        if self.augment.held_out and not (self.augment.cutout or self.augment.colour):
            raise UserError("task.augment.held_out needs a share in task.augment.cutout or .colour, as 0.5.")
