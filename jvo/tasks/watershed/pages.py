"""Pages and their objects in memory, whatever files they came from.

Boxes are those of `jvo.geometry.boxes`: the box of pixels 3 to 5 runs from 2.5 to 5.5.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped, UInt8

from jvo.geometry import boxes
from jvo.recordings.media.photos import read_photo
from jvo.recordings.media.pixels import to_bytes

Image = UInt8[np.ndarray, "height width channels"]
Pair = Sequence[float] | np.ndarray  # x and y.
Masks = Shaped[np.ndarray, " n"]  # Of boolean images, each spanning its object's whole box.


class Objects(NamedTuple):
    boxes: Float[np.ndarray, "n 4"]  # What is in view.
    whole: Float[np.ndarray, "n 4"]  # Before any crop.
    polygons: Float[np.ndarray, "n 4 2"]
    classes: Int[np.ndarray, " n"]  # From 1. Class 0 is the background.
    difficult: Bool[np.ndarray, " n"]
    member: Int[np.ndarray, " n"]  # Which of the paired images shows it.
    masks: Masks  # None where they were not read.

    def pick(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(column[which] for column in self))

    def moved(self, scale: Pair = (1, 1), shift: Pair = (0, 0)) -> Self:
        """Scaled about the image's corner and then shifted. A negative scale mirrors."""

        def move(points: np.ndarray) -> np.ndarray:
            return (points + 0.5) * scale + shift - 0.5

        def move_boxes(edges: np.ndarray) -> np.ndarray:
            return np.sort(move(edges.reshape(-1, 2, 2)), axis=1).reshape(-1, 4)

        masks, (x, y) = self.masks, np.sign(scale).astype(int)
        if min(x, y) < 0:
            masks = as_masks([mask if mask is None else mask[::y, ::x] for mask in masks])
        return self._replace(
            boxes=move_boxes(self.boxes),
            whole=move_boxes(self.whole),
            polygons=move(self.polygons),
            masks=masks,
        )

    def clipped(self, width: int, height: int) -> Self:
        """Cut to an image, without those of which less than half a pixel is left."""
        cut = boxes.intersect(self.boxes, boxes.of_image(width, height))
        left = boxes.sizes(cut) >= np.minimum(boxes.sizes(self.boxes), 0.5)
        return self._replace(boxes=cut).pick(left.all(-1))

    def mask_in_view(self, index: int) -> Bool[np.ndarray, "rows columns"]:
        mask, whole = self.masks[index], self.whole[index]
        shares = (self.boxes[index].reshape(2, 2) - whole[:2]) / boxes.sizes(whole)
        (left, top), (right, bottom) = (shares.clip(0, 1) * mask.shape[::-1]).round(6)
        return mask[int(top) : int(np.ceil(bottom)), int(left) : int(np.ceil(right))]

    def as_seen(self) -> Self:
        """As if what is in view were the whole of each."""
        masks = [mask if mask is None else self.mask_in_view(index) for index, mask in enumerate(self.masks)]
        return self._replace(whole=self.boxes, masks=as_masks(masks))


def make_objects(
    edges: Float[np.ndarray, "n 4"],
    classes: Sequence[int] | np.ndarray,
    difficult: Bool[np.ndarray, " n"] | None = None,
    polygons: Float[np.ndarray, "n 4 2"] | None = None,
) -> Objects:
    edges = np.asarray(edges, float).reshape(-1, 4)
    count = len(edges)
    return Objects(
        boxes=edges,
        whole=edges,
        polygons=edges[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] if polygons is None else polygons,
        classes=np.asarray(classes, int),
        difficult=np.zeros(count, bool) if difficult is None else difficult,
        member=np.zeros(count, int),
        masks=np.empty(count, object),
    )


def join(parts: Sequence[Objects]) -> Objects:
    return Objects._make(map(np.concatenate, zip(*parts, strict=True)))


def as_masks(masks: Sequence[np.ndarray | None]) -> Masks:
    return np.fromiter(masks, object, len(masks))


@dataclasses.dataclass(frozen=True, eq=False)
class Page:
    id: str
    size: tuple[int, int]  # Width and height.
    objects: Objects
    source: Path | Callable[[], Image]  # A file, or what draws it.
    read_masks: Callable[[], Masks] | None = None

    def read(self, channels: int) -> Image:
        if callable(self.source):
            return to_bytes(self.source(), channels, 255)
        return read_photo(self.source, size=self.size, channels=channels)


class Labels(NamedTuple):
    classes: tuple[str, ...]  # Class 1 comes first.
    splits: Mapping[str, Sequence[Page]]


class Scene(NamedTuple):
    """Pixels with their objects. Paired images lie side by side in the channels."""

    image: Image
    objects: Objects


class Detections(NamedTuple):
    boxes: Float[np.ndarray, "n 4"]
    classes: Int[np.ndarray, " n"]  # From 1.
    scores: Float[np.ndarray, " n"]
