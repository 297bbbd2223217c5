"""A trained network as prediction calls it: this run's own, or that of another run which it names."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jvo.config.schema import build
from jvo.config.settings import read_settings
from jvo.errors import JvoError, UserError
from jvo.tasks.keypoints import network
from jvo.tasks.keypoints.config import KeypointsConfig
from jvo.tasks.keypoints.skeleton import Skeleton, from_bytes
from jvo.training.storage import checkpoints, run_folder
from jvo.training.task import Batch, ModelState, Outputs, Params

BATCH_SIZE = 8
_predict = jax.jit(network.predict, static_argnums=(0, 1))


class Net(NamedTuple):
    """A trained network, with the settings of its own run."""

    config: KeypointsConfig
    skeleton: Skeleton
    params: Params
    state: ModelState

    def __call__(self, examples: Sequence[Batch]) -> Iterator[Outputs]:
        for start in range(0, len(examples), BATCH_SIZE):
            group = list(examples[start : start + BATCH_SIZE])
            padded = group + group[-1:] * (BATCH_SIZE - len(group))  # One shape, so one compilation.
            batch = {name: np.stack([example[name] for example in padded]) for name in group[0]}
            outputs = jax.device_get(
                _predict(self.config.model, self.skeleton, self.params, self.state, batch)
            )
            if not all(np.isfinite(values).all() for values in outputs.values()):
                raise JvoError("the network's output is not finite. Use an earlier checkpoint.")
            yield from ({name: values[row] for name, values in outputs.items()} for row in range(len(group)))


def make_net(settings: Mapping[str, Any], params: Params, state: ModelState) -> Net:
    config = build(KeypointsConfig, settings, key="task", elsewhere=["name"])
    return Net(config, from_bytes(state["skeleton"]), params, state)


def open_partner(run: Path, role: str, main: Net) -> Net:
    params, state = jax.device_put(checkpoints.load_best(run))
    key, settings = f"task.predict.{role}", read_settings(run / run_folder.CONFIG).values.get("task")
    if "skeleton" not in state:
        raise UserError(f"{key}: {run} is not a keypoint run. Give one.")
    net = make_net(settings or {}, params, state)
    kind = net.config.model.network
    if role != (kind if kind in ("detector", "refiner") else "ensemble"):
        wanted = "heatmap network" if role == "ensemble" else role
        raise UserError(f"{key}: the network of {run} is '{kind}'. Give the run of a {wanted}.")
    if not net.skeleton.same_model(main.skeleton):
        raise UserError(f"{key}: {run} has another skeleton. Give a run trained on the same kind of labels.")
    return net
