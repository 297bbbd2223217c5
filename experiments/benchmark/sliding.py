"""Sliding-window prediction, which encodes each pair once, against the whole model on every window.

Both sides follow an endless video of frames that are in memory, at the model's size. The first window, which
shares nothing, falls in the warm-up. The model is the published one, with windows of 30 frames that share 15.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from experiments.benchmark.harness import Contender, Options, Row, Work

_SMALL = ["task.width=32", "task.height=16", "task.model.scale=0.02"]


def _model(options: Options, overrides: list[str]) -> tuple[Any, Any]:
    from jvo.config.schema import build
    from jvo.tasks.sequences import SequencesConfig
    from tests.tasks.random_weights import random_predictor

    predictor = random_predictor("configs/sequences/kitti.yaml", _SMALL if options.small else overrides)
    return predictor, build(SequencesConfig, predictor.task.config, key="task", elsewhere=["name"])


def _video(config: Any) -> Iterator[np.ndarray]:
    """Each frame is a new array, so that holding on to frames would show as memory."""
    images = np.random.default_rng(0).integers(256, size=(7, config.height, config.width, 3), dtype=np.uint8)
    return map(np.copy, itertools.cycle(images))


def default_path(options: Options) -> Work:
    from jvo.tasks.sequences.sliding import follow

    predictor, config = _model(options, [])
    pieces = follow(predictor, config, enumerate(_video(config)), 0)
    return Work(lambda: next(pieces), config.window.size - config.window.overlap)


def whole_windows(options: Options) -> Work:
    """It is not charged for stitching the poses."""
    from jvo.tasks.sequences.sliding import window_by_window
    from jvo.tasks.sequences.windows import slide

    predictor, config = _model(options, [])
    label = window_by_window(predictor, config, 0)
    windows = slide(_video(config), config.window.size, config.window.overlap)
    return Work(lambda: label(*next(windows)), config.window.size - config.window.overlap)


def whole_video(length: int, options: Options) -> Work:
    """From the first frame to the last. Beside a narrow model, a growing buffer would stand out."""
    from jvo.tasks.sequences.sliding import follow

    predictor, config = _model(options, ["task.model.scale=0.0625"])

    def call() -> int:
        frames = enumerate(itertools.islice(_video(config), length))
        return sum(len(piece.poses) for piece in follow(predictor, config, frames, 0))

    return Work(call, length)


ROWS = {
    "sliding": Row(
        "Sliding-window prediction, SelfAttentionVO, 608x184",
        "frames",
        1.7,
        default_path,
        {"jvo, window by window": whole_windows},
    )
}
SCALING: dict[str, tuple[Contender, Contender]] = {
    "Sliding-window prediction: a video of 120 frames, and of 1,200": (
        functools.partial(whole_video, 120),
        functools.partial(whole_video, 1200),
    )
}
