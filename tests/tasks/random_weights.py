"""A shipped model with random weights. Drawing them on the host compiles nothing."""

import math
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from jvo.tasks import load_experiment
from jvo.training.devices import make_mesh
from jvo.training.predictor import Predictor
from jvo.training.task import Batch


def random_predictor(config: str, overrides: Iterable[str], batch: Batch = None) -> Predictor:
    """Activations keep their size from layer to layer, so that none is denormal and every weight matters."""
    task, run = load_experiment(config, overrides)
    rng = np.random.default_rng(0)

    def draw(path: tuple[Any, ...], like: jax.ShapeDtypeStruct) -> jax.Array:
        values = rng.random(like.shape, np.float32) - np.float32(0.5)
        if path[-1].key in ("scale", "var", "std"):
            return jax.device_put(1 + values)
        return jax.device_put(
            values * np.float32(4 / math.prod(like.shape[:-1]) ** 0.5 if like.ndim > 1 else 0.2)
        )

    weights = jax.tree.map_with_path(draw, jax.eval_shape(task.init, jax.random.key(0), batch))
    return Predictor(task, run, make_mesh(), 0, *weights)
