"""The keys under `task` for keypoints. docs/keypoints.md describes each."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval, MultipleOf

from jvo.config.plugins import ImportPath
from jvo.config.schema import Index, NonNegative, Positive, Share
from jvo.data.tfds.reading import TfdsConfig
from jvo.errors import UserError

# A multiple of every output's stride, so that a mirrored map has its cells in the same places.
_Side = Annotated[int, Interval(ge=32, le=4096), MultipleOf(8)]
_Width = Annotated[int, Interval(ge=1, le=4096)]
_Depth = Annotated[int, Interval(ge=0, le=16)]
_Images = Annotated[int, Interval(ge=1, le=1_000_000)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class GarmentsConfig:
    train: _Images = 4000
    val: _Images = 400
    canvas: _Side = 64
    scale: tuple[Share, Share] = (0.6, 1.0)  # Of the canvas.
    seed: Index = 0  # Apart from the run's seed, so that runs can be compared on the same images.


@dataclasses.dataclass(frozen=True, kw_only=True)
class AugmentConfig:
    mirror: Share = 0.5
    rotation_deg: Annotated[float, Interval(ge=0, le=180)] = 40.0
    scale: tuple[Positive, Positive] = (0.6, 1.2)
    shift: NonNegative = 40.0  # Pixels of the input.
    box_crops: Share = 0.0  # Of the examples that come with no box.
    box_jitter: Annotated[float, Interval(ge=0, le=0.4)] = 0.1
    blur: Share = 0.2
    grey: Share = 0.2
    noise: Share = 0.2
    hue: Share = 0.5
    contrast: Share = 0.2


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig:
    network: Literal["pyramid", "stages", "mask", "refiner", "detector"] = "pyramid"
    backbone: Literal["small", "vgg19", "resnet18", "resnet50", "resnet101"] | ImportPath = "resnet50"
    backbone_width: _Width | None = None  # 16 for the small one, else 64.
    pretrained: str | None = None
    width: _Width = 256
    context_widths: tuple[_Width, _Width, _Width] = (128, 128, 64)  # At strides 16, 8 and 4.
    contexts: _Depth = 2  # Before each refining head, or each stage's head.
    global_contexts: _Depth = 0
    stages: Annotated[int, Interval(ge=1, le=16)] = 3
    gate: NonNegative = 0.0
    limbs: Literal["scalar", "vector", "none"] = "scalar"
    head_norm: bool = False  # Without it, a narrow head's ReLUs die at a high learning rate.
    patch: Annotated[int, Interval(ge=8, le=512), MultipleOf(8)] = 40
    patch_jitter: NonNegative = 12.0
    anchor_scales: tuple[tuple[Positive, ...], tuple[Positive, ...]] = ((8, 16), (16, 20))
    anchor_ratios: tuple[Annotated[float, Interval(ge=0.1, le=10)], ...] = (1, 2, 3)

    def __post_init__(self) -> None:
        if self.user_backbone and self.network == "refiner":
            raise UserError("the refiner has no backbone. Remove task.model.backbone.")
        if self.pretrained and (self.backbone == "small" or self.user_backbone or self.network == "refiner"):
            raise UserError("task.model.pretrained needs a VGG or ResNet backbone. Set it to null.")
        if not all([*self.anchor_scales, self.anchor_ratios]):
            raise UserError(
                "task.model.anchor_scales and anchor_ratios need at least one entry in each list."
            )

    @property
    def user_backbone(self) -> bool:
        return ":" in self.backbone


@dataclasses.dataclass(frozen=True, kw_only=True)
class LossConfig:
    function: ImportPath | None = None  # The user's own, in place of each heatmap's squared error.
    sigma: Positive = 7.0  # Pixels of the input, at every stride.
    occluded: bool = False
    limb_weight: NonNegative = 1.0
    mask_weight: NonNegative = 5.0
    hard_keypoints: Index = 0
    anchors: tuple[Annotated[int, Interval(ge=4)], Annotated[int, Interval(ge=4)]] = (256, 128)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig:
    mirror: bool | None = None  # By default, for each network that was trained on mirror images.
    sizes: tuple[_Side, ...] = ()  # With none, the size of training.
    ensemble: tuple[Path, ...] = ()
    decoder: Literal["peak", "limbs"] = "peak"
    threshold: Share = 0.1
    detector: Path | None = None
    min_box_score: Share = 0.6
    max_boxes: Annotated[int, Interval(ge=1, le=128)] = 1
    refiner: Path | None = None
    category: str | None = None
    images: Path | None = None
    overlays: Index = 200


@dataclasses.dataclass(frozen=True, kw_only=True)
class KeypointsConfig:
    root: Path | tuple[Path, ...] | None = None
    tfds: TfdsConfig | None = None  # It stands in for `root`.
    val: Path | None = None
    val_share: Annotated[float, Interval(gt=0, lt=1)] = 0.05
    images: Path | None = None
    skeleton: Path | None = None
    garments: GarmentsConfig = GarmentsConfig()  # What is drawn when there is no `root`.
    cache_megabytes: Index = 1024
    size: _Side = 368
    box_margin: Annotated[float, Interval(ge=0, le=2)] = 0.2
    augment: AugmentConfig = AugmentConfig()
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    predict: PredictConfig = PredictConfig()

    def __post_init__(self) -> None:
        ranges = {"augment.scale": self.augment.scale, "garments.scale": self.garments.scale}
        for key, (low, high) in ranges.items():
            if not 0 < low <= high:
                raise UserError(f"task.{key} must be [low, high] above 0, not [{low}, {high}].")
        for key in ("val", "images", "skeleton"):
            if getattr(self, key) and not self.root:
                raise UserError(f"task.{key} is set, but task.root is not. Give the training labels there.")
        if self.loss.hard_keypoints and self.model.network != "pyramid":
            raise UserError("task.loss.hard_keypoints is for the pyramid's refining heads. Set it to 0.")
        if self.loss.function and self.model.network == "detector":
            raise UserError("task.loss.function is for heatmaps, and the detector has none. Set it to null.")
        chained = self.predict.ensemble or self.predict.detector or self.predict.refiner
        if chained and self.model.network in ("detector", "refiner"):
            raise UserError(
                f"this run is a {self.model.network}, but task.predict joins runs to a heatmap network. "
                f"Use that network's run, with task.predict.{self.model.network} set to this one."
            )
