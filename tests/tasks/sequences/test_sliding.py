"""Encoding each pair once gives what the whole model gives on each window."""

import numpy as np
import pytest

from jvo.config.schema import build
from jvo.tasks.sequences import SequencesConfig, forward
from jvo.tasks.sequences.sliding import encoding_once, follow, window_by_window
from jvo.tasks.sequences.windows import slide
from tests.tasks.random_weights import random_predictor

IMAGES = np.random.default_rng(0).integers(256, size=(15, 16, 16, 3), dtype=np.uint8)
TINY = [
    "task={width: 16, height: 16, window: {size: 6, overlap: 4}}",
    "task.model={scale: 0.03, hidden: 4, core: [lstm]}",
]


@pytest.fixture(scope="module")
def predictor():
    return random_predictor("configs/sequences/streets.yaml", TINY)


@pytest.mark.parametrize("length", [3, 6, 14, 15])  # Under a window; one; five; and a last that reaches back.
def test_each_pair_is_encoded_once_and_the_labels_are_those_of_whole_windows(predictor, length, monkeypatch):
    config = build(SequencesConfig, predictor.task.config, key="task", elsewhere=["name"])
    encode, pairs = forward.encode, []

    def counting(*arguments):
        pairs.append(arguments[-1]["valid"].sum())
        return encode(*arguments)

    monkeypatch.setattr(forward, "encode", counting)
    found = np.array([piece.labels for piece in follow(predictor, config, enumerate(IMAGES[:length]), 1)])
    label = window_by_window(predictor, config, 1)
    windows = list(slide(IMAGES[:length], 6, 4))
    expected = np.array([label(*window) for window in windows])
    assert sum(pairs) == length - 1 and expected.std((0, 1)).max() > 3e-4
    np.testing.assert_allclose(found, expected, atol=2e-6, rtol=0)
    late = encoding_once(predictor, config, 1)  # As on another device, which takes over halfway.
    found = [late(*window) for window in windows[len(windows) // 2 :]]
    np.testing.assert_allclose(found, expected[len(windows) // 2 :], atol=2e-6, rtol=0)
