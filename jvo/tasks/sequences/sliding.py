"""Runs a model along any number of frames, a window at a time. Testing and live mode share this."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jvo.errors import JvoError
from jvo.tasks.sequences.config import SequencesConfig
from jvo.tasks.sequences.data import make_example
from jvo.tasks.sequences.images import Image
from jvo.tasks.sequences.windows import slide, stitch
from jvo.training.predictor import Predictor
from jvo.trajectory import Trajectory


class Piece(NamedTuple):
    poses: Trajectory  # Of the window's new frames. The first piece also has the origin.
    labels: Float[np.ndarray, "steps 6"]  # Of the whole window.


def follow(
    predictor: Predictor,
    config: SequencesConfig,
    frames: Iterable[tuple[float, Image]],
    source: int,
    *,
    corruption_seed: int | None = None,
) -> Iterator[Piece]:
    """`frames` are stamps and images of the model's size. No more than a window of them is held."""
    T_world_latest, size = np.eye(4), config.window.size
    for number, (held, new) in enumerate(slide(frames, size, config.window.overlap)):
        stamps, images = zip(*held, strict=True)
        example = make_example(images, source, size)
        if corruption_seed is not None:
            example["corruption"] = np.array([corruption_seed, number], np.uint32)
        labels = predictor(jax.tree.map(lambda x: x[None], example))["labels"][0, : len(held) - 1]
        if not np.isfinite(labels).all():
            raise JvoError(f"the model of step {predictor.step} gave a motion that is not finite.")
        T = stitch(T_world_latest, labels, new, config.labels)
        T, T_world_latest = T if number else np.concatenate([T_world_latest[None], T]), T[-1]
        yield Piece(Trajectory(T, np.array(stamps[-len(T) :])), labels)


def compile_window(predictor: Predictor, config: SequencesConfig, *, corrupted: bool = False) -> None:
    """Runs a blank window, so that neither a timing nor a camera waits for the compiler."""
    blank = np.zeros((config.height, config.width, 3), np.uint8)
    next(follow(predictor, config, enumerate([blank] * 2), 0, corruption_seed=0 if corrupted else None))
