"""The pipeline's geometry, with networks that read the answer off coloured dots."""

import cv2
import numpy as np
import pytest

from jvo.tasks.keypoints import AugmentConfig, KeypointsConfig, LossConfig, PredictConfig
from jvo.tasks.keypoints.labels import Labels, Photo, search_list, unlabelled
from jvo.tasks.keypoints.pipeline import Net, Pipeline
from jvo.tasks.keypoints.skeleton import make_skeleton

SKELETON = make_skeleton({"landmarks": ["red", "green"], "categories": [{"name": "a"}, {"name": "b"}]}, "")
POINTS = np.array([[201.3, 62.6], [240.5, 101.2]])
BOX = np.array([190.0, 50, 250, 115])
CONFIG = KeypointsConfig(size=64, loss=LossConfig(sigma=3))


def draw():
    y, x = np.mgrid[:180, :300]
    dots = [np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * 6**2)) for a, b in POINTS]
    return np.rint(255 * np.stack([*dots, 0 * x], -1)).astype(np.uint8)


PHOTO = Photo("dots.png", "dots.png", 1, draw=draw)


def dots_in(image):
    """The red and green channels. The border's grey cancels against its blue."""
    return (image[..., :2] - 1.25 * image[..., 2:]).clip(0).astype(np.float32) / 255


class Locator(Net):
    """`params` are its stride and how many cells too far right it sees."""

    def __call__(self, examples):
        stride, bias = self.params
        for example in examples:
            maps = cv2.resize(dots_in(example["image"]), None, None, 1 / stride, 1 / stride, cv2.INTER_AREA)
            yield {"heatmaps": np.roll(maps, bias, 1)}


class Detector(Net):
    """Proposes the true box, a near copy and a far box, with `params` as their scores."""

    def __call__(self, examples):
        corners = np.array([BOX, BOX + 3, [10, 10, 60, 60]]) + 0.5 + [0, 60, 0, 60]  # The image is centred.
        return ({"boxes": corners * 64 / 300 - 0.5, "scores": np.array(self.params)} for _ in examples)


class Refiner(Net):
    def __call__(self, examples):
        for example in examples:
            origins, dots = np.rint(example["points"]).astype(int) - 20, dots_in(example["image"])
            patches = [dots[y : y + 40, x : x + 40, k] for k, (x, y) in enumerate(origins)]
            yield {"heatmaps": np.stack(patches, -1), "origins": origins}


def predicted(main=(2, 0), others=(), scores=None, refiner=False, trained_mirror=0.5, **options):
    config = KeypointsConfig(
        size=64,
        loss=CONFIG.loss,
        augment=AugmentConfig(mirror=trained_mirror),
        predict=PredictConfig(threshold=0.02, **options),
    )
    main, *others = (Locator(config, SKELETON, params, None) for params in (main, *others))
    detector = scores and Detector(CONFIG, SKELETON, scores, None)
    refiner = refiner and Refiner(KeypointsConfig(size=304), SKELETON, None, None)
    return list(Pipeline(config.predict, main, others, detector, refiner)([unlabelled(PHOTO, 0, SKELETON)]))


@pytest.mark.parametrize(
    "keys", [{}, {"sizes": (96, 64, 40)}, {"others": [(4, 0)], "sizes": (128,)}, {"scores": (0.9, 0.8, 0.7)}]
)
def test_points_come_back_to_their_place_in_the_image(keys):
    (found,) = predicted(**keys)
    np.testing.assert_allclose(found.points, POINTS, atol=0.6)  # A cell is 9 pixels.


def test_boxes_are_suppressed_and_none_means_the_whole_image():
    first, second = predicted(scores=(0.9, 0.8, 0.7), max_boxes=3)
    np.testing.assert_allclose([first.box, second.box], [BOX, [10, 10, 60, 60]], atol=1e-6)
    assert first.visibility.tolist() == [1, 1] and second.visibility.tolist() == [0, 0]
    (whole,) = predicted(scores=(0.5, 0.4, 0.3))
    np.testing.assert_array_equal(whole.box, [-0.5, -0.5, 299.5, 179.5])


@pytest.mark.parametrize(
    ("keys", "cells_off"),
    [
        ({}, 0),
        ({"mirror": False}, 1),
        ({"trained_mirror": 0}, 1),
        ({"trained_mirror": 0, "mirror": True}, 0),
        ({"mirror": False, "others": [(1, -1)]}, 0),
        ({"mirror": False, "refiner": True}, 0),
    ],
)
def test_a_mirror_a_partner_or_a_refiner_undoes_a_bias(keys, cells_off):
    (found,) = predicted((1, 1), sizes=(120,), **keys)
    np.testing.assert_allclose(found.points - POINTS, [[2.5 * cells_off, 0]] * 2, atol=0.3)


def test_a_detector_also_searches_the_images_with_nothing_to_find():
    empty = Photo("empty.png", "empty.png", 2)
    labels = Labels(SKELETON, [unlabelled(PHOTO, 1, SKELETON, BOX)] * 2, [PHOTO, empty])
    assert [(x.photo, x.category, x.box) for x in search_list(labels)] == [(PHOTO, 1, None), (empty, 1, None)]
