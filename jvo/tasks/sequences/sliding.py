"""Runs a model along any number of frames, a window at a time. Testing and live mode share this."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jvo.errors import JvoError
from jvo.tasks.sequences import forward
from jvo.tasks.sequences.config import SequencesConfig
from jvo.tasks.sequences.data import make_example
from jvo.tasks.sequences.images import Image
from jvo.tasks.sequences.windows import Subsequence, slide, stitch
from jvo.training.predictor import Predictor
from jvo.training.task import Batch
from jvo.trajectory import Trajectory

_Labels = Float[np.ndarray, "steps 6"]
Labeller = Callable[
    [Sequence[Image], int], _Labels
]  # Takes each window in turn, and how many frames are new.


class Piece(NamedTuple):
    poses: Trajectory  # Of the window's new frames. The first piece also has the origin.
    labels: _Labels  # Of the whole window.


def follow(
    predictor: Predictor, config: SequencesConfig, frames: Iterable[tuple[float, Image]], source: int
) -> Iterator[Piece]:
    """`frames` are stamps and images of the model's size. No more than a window of them is held."""
    label = encoding_once(predictor, config, source)

    def labelled() -> Iterator[tuple[Subsequence[float], _Labels]]:
        for held, new in slide(frames, config.window.size, config.window.overlap):
            stamps, images = zip(*held, strict=True)
            yield Subsequence(list(stamps), new), label(images, new)

    return join_windows(config, labelled(), predictor.step)


def join_windows(
    config: SequencesConfig, windows: Iterable[tuple[Subsequence[Any], _Labels]], step: int
) -> Iterator[Piece]:
    """From each window's stamps and labels, in order. `step` is the model's, for a message."""
    T_world_latest = np.eye(4)
    for number, ((stamps, new), labels) in enumerate(windows):
        if not np.isfinite(labels).all():
            raise JvoError(f"the model of step {step} gave a motion that is not finite.")
        T = stitch(T_world_latest, labels, new, config.labels)
        T, T_world_latest = T if number else np.concatenate([T_world_latest[None], T]), T[-1]
        yield Piece(Trajectory(T, np.array(stamps[-len(T) :])), labels)


def encoding_once(predictor: Predictor, config: SequencesConfig, source: int) -> Labeller:
    """Keeps the features of the steps that a window shares with the last, and encodes only the new ones."""
    weights, size = predictor.local_weights(), config.window.size
    stride = size - config.window.overlap  # The first window takes several, so that one shape serves all.
    features: collections.deque[np.ndarray] = collections.deque(maxlen=size - 1)

    def label(images: Sequence[Image], new: int) -> _Labels:
        start = len(images) - 1 - new if features else 0  # It may take over in the middle of a path.
        for first in range(start, len(images) - 1, stride):
            part = images[first : first + stride + 1]
            batch = _batch_of_one(make_example(part, source, stride + 1))
            encoded = forward.encode(config.model, config.statistics, *weights, batch)
            features.extend(np.asarray(encoded)[0, : len(part) - 1])
        steps = len(features)
        window = np.pad(features, ((0, size - 1 - steps), (0, 0))), np.arange(size - 1) < steps
        return np.asarray(forward.read(config.model, *weights, *_batch_of_one(window)))[0, :steps]

    return label


def window_by_window(
    predictor: Predictor,
    config: SequencesConfig,
    source: int,
    corruption_seed: int | None = None,
    first_window: int = 0,
) -> Labeller:
    """Runs the whole model on each window."""
    numbers = itertools.count(first_window)

    def label(images: Sequence[Image], new: int) -> _Labels:
        example = make_example(images, source, config.window.size)
        if corruption_seed is not None:
            example["corruption"] = np.array([corruption_seed, next(numbers)], np.uint32)
        return predictor(_batch_of_one(example))["labels"][0, : len(images) - 1]

    return label


def _batch_of_one(example: Batch) -> Batch:
    return jax.tree.map(lambda x: x[None], example)


def labeller(
    predictor: Predictor,
    config: SequencesConfig,
    source: int,
    corruption_seed: int | None,
    first_window: int = 0,
) -> Labeller:
    if corruption_seed is None:
        return encoding_once(predictor, config, source)
    # A corruption is drawn anew for each window, so its frames are no longer those of the last one.
    return window_by_window(predictor, config, source, corruption_seed, first_window)


def compile_window(predictor: Predictor, config: SequencesConfig, *, corrupted: bool = False) -> None:
    """Runs a blank window, so that neither a timing nor a camera waits for the compiler."""
    blank = np.zeros((config.height, config.width, 3), np.uint8)
    labeller(predictor, config, 0, 0 if corrupted else None)([blank] * 2, 1)
