"""From labelled images to batches. The device changes their colours, and draws the maps from their points."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping

import numpy as np

from jvo.data.cache import BoundedCache
from jvo.data.cursor import Cursor
from jvo.data.pipeline import batches
from jvo.data.tfds.images import record_of
from jvo.data.tfds.records import reading_ahead
from jvo.geometry import boxes
from jvo.report.page import Picture
from jvo.tasks.keypoints.augment import jitter_box, random_view
from jvo.tasks.keypoints.config import KeypointsConfig
from jvo.tasks.keypoints.labels import Instance, Labels, Photo
from jvo.tasks.keypoints.skeleton import Skeleton
from jvo.tasks.keypoints.sources import load_splits
from jvo.tasks.keypoints.views import View, make_view, window_of
from jvo.training.task import Batch

MAX_BOXES = 32  # Of one class in one image, for the detector.


class KeypointData:
    """Reads nothing until it is asked, so that prediction needs no training data."""

    def __init__(self, config: KeypointsConfig) -> None:
        self._config = config
        self._cache = BoundedCache(config.cache_megabytes * 2**20)

    @functools.cached_property
    def splits(self) -> Mapping[str, Labels]:
        return load_splits(self._config)

    @functools.cached_property
    def examples(self) -> Mapping[str, list[Instance]]:
        return {name: [x for x in split.instances if x.labelled] for name, split in self.splits.items()}

    @property
    def skeleton(self) -> Skeleton:
        return self.splits["train"].skeleton

    def sizes(self) -> dict[str, int]:
        return {name: len(examples) for name, examples in self.examples.items()}

    def read(self, photo: Photo) -> Picture:
        return self._cache.get(photo.path, photo.read)

    def dataset(self, split: str, cursor: Cursor) -> Iterable[Batch]:
        examples = self.examples[split]

        def load(index: int, rng: np.random.Generator) -> Batch:
            instance = examples[index]
            image = self.read(instance.photo)
            view = choose_view(self._config, image, instance, rng if cursor.shuffle else None)
            example = make_example(self.skeleton, image, instance, view)
            if self._config.model.network == "detector" and self._given_boxes:
                example["boxes"] = self._boxes_in_view(instance, view)
            return example

        return batches(
            reading_ahead(load, lambda index, _: [record_of(examples[index].photo.draw)]),
            len(examples),
            cursor,
        )

    @functools.cached_property
    def _given_boxes(self) -> dict[tuple[Photo, int], list[np.ndarray]]:
        """All boxes of each image and class, so that a detector is not taught to miss the other people."""
        found: dict[tuple[Photo, int], list[np.ndarray]] = {}
        for x in (x for split in self.splits.values() for x in split.instances):
            if x.box is not None and not x.crowd:
                found.setdefault((x.photo, self.skeleton.box_classes[x.category]), []).append(x.box)
        return found

    def _boxes_in_view(self, instance: Instance, view: View) -> np.ndarray:
        given = self._given_boxes.get((instance.photo, self.skeleton.box_classes[instance.category]))
        corners = view.from_image(np.reshape((given or [instance.bounds])[:MAX_BOXES], (-1, 2, 2)))
        padded = np.zeros((MAX_BOXES, 4), np.float32)
        padded[: len(corners)] = boxes.around(corners.mean(1), np.ptp(corners, axis=1))
        return padded


def choose_view(
    config: KeypointsConfig, image: Picture, instance: Instance, rng: np.random.Generator | None
) -> View:
    """A random view for training or, with no `rng`, the centred one."""
    augment, box = config.augment, instance.box
    if config.model.network == "detector":  # A turned box would be too loose.
        augment, box = dataclasses.replace(augment, rotation_deg=0, box_crops=0), None
    if rng is None:
        return make_view(window_of(image, box, config.box_margin), config.size)
    if box is not None or rng.random() < augment.box_crops:
        box = jitter_box(rng, instance.bounds, augment.box_jitter)
    return random_view(rng, window_of(image, box, config.box_margin), config.size, augment)


def make_example(skeleton: Skeleton, image: Picture, instance: Instance, view: View) -> dict[str, np.ndarray]:
    mirrored = np.linalg.det(view.A_view_image[:, :2]) < 0
    order = list(skeleton.mirror) if mirrored else slice(None)
    return {
        "image": view.render(image),
        "category": np.asarray(instance.category, np.int32),
        "points": view.from_image(instance.points[order]).astype(np.float32),
        "visibility": instance.visibility[order].astype(np.int32),
        "in_view": view.shows(instance.points[order]),
    }
