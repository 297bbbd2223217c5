"""The keys under `task` for deep watershed detection. docs/watershed.md describes each."""

import dataclasses
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from annotated_types import Interval, MultipleOf

from jvo.config.plugins import ImportPath
from jvo.config.schema import Count, Index, Positive, Share, ShareBelowOne
from jvo.data.tfds.reading import TfdsConfig
from jvo.errors import UserError

STRIDES = (1, 8, 16, 32)  # Of the decoder's outputs. The first is its last block, enlarged from stride 4.
Stamp = Literal["energy", "classes", "boxes"]
_Side = Annotated[int, Interval(ge=1, le=8192)]
_Width = Annotated[int, Interval(ge=1, le=4096)]
_Pages = Annotated[int, Interval(ge=1, le=1_000_000)]
_Cells = Annotated[int, Interval(ge=1, le=32)]
_Scale = Annotated[float, Interval(ge=0.01, le=8)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoresConfig:
    train: _Pages = 1000
    val: _Pages = 100
    test: _Pages = 100
    side: Annotated[int, Interval(ge=32, le=4096)] = 96
    seed: Index = 0  # Apart from the run's seed, so that runs can be compared on the same pages.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ViewConfig:
    scales: tuple[_Scale, ...] = (0.5,)
    max_edge: _Side = 960
    oversize: Literal["crop", "shrink"] = "crop"
    top_left: Share = 0.3
    centre_on: Literal["clipped", "whole"] = "clipped"  # For markers of a fixed size.
    pad_to: _Side = 160
    mirror: Share = 0.0
    upside_down: Share = 0.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class RareConfig:
    up: Share = 0.0  # Of the examples, that get a strip of patches.
    full: Share = 0.0  # Of the examples, that are nothing but patches.
    patch: tuple[_Width, _Width] = (80, 130)  # Width and height.
    grid: tuple[_Cells, _Cells] = (12, 8)  # Columns and rows.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Assign:
    """One supervised task: how its target is drawn, and how its pixels are weighed."""

    stamp: ClassVar[Stamp]
    marker: tuple[_Width, _Width] | None = (9, 9)  # Width and height. With none, `share` of the box.
    share: Annotated[float, Interval(gt=0, le=2)] = 0.8
    shape: Literal["oval", "square", "hull", "hull_oval", "mask"] = "oval"
    overlap: Literal["max", "no", "nearest"] = "max"
    strides: tuple[int, ...] = (1,)
    coarse: Literal["resize", "redraw"] = "resize"
    aggregate: Literal["avg", "min"] = "avg"
    balance: Literal["none", "mask_bg", "fg_bg_balanced", "by_class", "by_class_no_bg"] = "mask_bg"
    function: ImportPath | None = None  # The user's own loss, in place of the cross-entropy or squared error.

    def __post_init__(self) -> None:
        if self.marker and self.share != Assign.share:
            raise UserError(
                f"task.assigns.{self.stamp}.share sizes a marker that follows the box. Set marker: null."
            )
        if not self.strides or self.strides != STRIDES[: len(self.strides)]:
            raise UserError(
                f"task.assigns.{self.stamp}.strides must be a start of {list(STRIDES)}, such as [1, 8]."
            )

    @property
    def head(self) -> str:
        """Assigns whose outputs mean the same train one head."""
        return self.stamp


@dataclasses.dataclass(frozen=True, kw_only=True)
class EnergyAssign(Assign):
    stamp = "energy"
    balance: Literal["none", "mask_bg", "fg_bg_balanced", "by_class", "by_class_no_bg"] = "none"
    loss: Literal["softmax", "reg"] = "softmax"
    profile: Literal["linear", "root", "quadratic"] = "linear"

    @property
    def head(self) -> str:
        return "energy" if self.loss == "softmax" else "energy_reg"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassAssign(Assign):
    stamp = "classes"
    overlap: Literal["max", "no", "nearest"] = "no"
    resolution: Literal["class", "binary"] = "class"

    @property
    def head(self) -> str:
        return "classes" if self.resolution == "class" else "binary"


@dataclasses.dataclass(frozen=True, kw_only=True)
class BoxAssign(Assign):
    stamp = "boxes"
    overlap: Literal["max", "no", "nearest"] = "nearest"


@dataclasses.dataclass(frozen=True, kw_only=True)
class AssignsConfig:
    """Each stamp has one assign or a list of them. Detection reads the head of the first."""

    energy: EnergyAssign | tuple[EnergyAssign, ...] = EnergyAssign()
    classes: ClassAssign | tuple[ClassAssign, ...] | None = ClassAssign()
    boxes: BoxAssign | tuple[BoxAssign, ...] | None = BoxAssign()

    @property
    def by_term(self) -> dict[str, Assign]:
        """By the names of their losses: energy, energy_2 and so on."""
        named: dict[str, Assign] = {}
        for given in (self.energy, self.classes, self.boxes):
            for number, assign in enumerate([given] if isinstance(given, Assign) else given or (), 1):
                named[assign.stamp if number == 1 else f"{assign.stamp}_{number}"] = assign
        return named


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig:
    backbone: ImportPath | None = None  # The user's own, in place of the ResNet.
    depth: Literal[10, 18, 50, 101, 152] = 101
    backbone_width: _Width = 64
    stages: Annotated[int, Interval(ge=1, le=4)] = 4
    width: _Width = 256
    decoders: tuple[tuple[Stamp, ...], ...] = (("energy", "classes", "boxes"),)
    help: bool = False
    size_unit: Positive = 16.0  # Pixels that the box head counts as 1.
    init: Literal["torch", "original"] = "torch"  # PyTorch's first weights, or those of TensorFlow's slim.
    norm_decay: ShareBelowOne = 0.9  # Of BatchNorm's statistics, in each step.
    pretrained: str | None = None
    start_from: Path | None = None
    take: Literal["backbone", "segmentation", "detector"] = "detector"

    def __post_init__(self) -> None:
        if self.pretrained and self.backbone:
            raise UserError("task.model.pretrained is for jvo's own backbones. Set it to null.")
        if self.pretrained and self.start_from:
            raise UserError("task.model.pretrained and start_from are both set. Set one of them to null.")

    @property
    def coarsest_stride(self) -> int:
        return 2 ** (self.stages + 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig:
    scale: _Scale | None = None  # With none, the middle one of training.
    cutoff: Index = 1
    min_pixels: Count = 4
    box_size: Literal["max", "mean", "median"] = "max"
    min_score: Share = 0.0
    core_cutoff: Index = 7
    min_core_pixels: Count = 10
    tile: Annotated[int, Interval(ge=32, le=8192), MultipleOf(32)] = 1024
    margin: Annotated[int, Interval(ge=0, le=4096), MultipleOf(32)] = 128
    overlays: Index = 200

    def __post_init__(self) -> None:
        if self.tile <= 2 * self.margin:
            raise UserError(f"task.predict.tile must be over twice the margin, which is {self.margin}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class WatershedConfig:
    root: Path | None = None
    tfds: TfdsConfig | None = None  # It stands in for `root`.
    paired: tuple[Path, ...] = ()
    classes: tuple[str, ...] | None = None
    skip_classes: tuple[str, ...] = ()
    clip_boxes: bool = False
    annotation_set: str = "deepscores"
    val_share: Annotated[float, Interval(gt=0, lt=1)] = 0.1
    scores: ScoresConfig = ScoresConfig()  # What is drawn when there is no `root`.
    colour: bool = False
    cache_megabytes: Index = 1024
    levels: Annotated[int, Interval(ge=2, le=256)] = 20
    view: ViewConfig = ViewConfig()
    rare: RareConfig = RareConfig()
    assigns: AssignsConfig = AssignsConfig()
    model: ModelConfig = ModelConfig()
    predict: PredictConfig = PredictConfig()
    eleven_point_ap: bool = False

    def __post_init__(self) -> None:
        assigns, coarsest = self.assigns.by_term, self.model.coarsest_stride
        if "energy" not in assigns or not self.view.scales:
            raise UserError("task.assigns.energy and task.view.scales each need at least one entry.")
        if self.view.pad_to % coarsest:
            raise UserError(f"task.view.pad_to must be a multiple of the backbone's stride, {coarsest}.")
        for term, assign in assigns.items():
            if assign.strides[-1] > coarsest:
                raise UserError(
                    f"task.assigns.{term}.strides go past the backbone's {coarsest}. Raise task.model.stages."
                )
            if sum(group.count(assign.stamp) for group in self.model.decoders) != 1:
                raise UserError(f"task.model.decoders must name '{assign.stamp}' once, as in [[a], [b, c]].")
        for key in ("cutoff", *["core_cutoff"] * ("boxes" not in assigns)):
            if getattr(self.predict, key) >= self.levels - 1:
                raise UserError(
                    f"task.predict.{key} leaves nothing: the top energy is {self.levels - 1}. Lower it."
                )
        if self.rare.up + self.rare.full > 1:
            raise UserError(
                "task.rare.up and task.rare.full are shares of the examples. Keep their sum to 1."
            )
        for key in ("paired", "classes", "skip_classes"):
            if getattr(self, key) and not (self.root or self.tfds):
                raise UserError(f"task.{key} is set, but task.root is not. Give the data set's folder there.")

    @property
    def members(self) -> int:
        """The images that are stacked as the channels of one example."""
        return 1 + len(self.paired)

    @property
    def needs_masks(self) -> bool:
        return any(assign.shape == "mask" for assign in self.assigns.by_term.values())

    @property
    def channels(self) -> int:
        """Of each member."""
        return 3 if self.colour else 1
