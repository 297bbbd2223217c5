"""A task of your own, in one file: a small CNN reads a camera's roll from the horizon.

    python -m jvo.main --config experiments/horizon.yaml

That config's `task.name` is `experiments.horizon:make_task`. Nothing in jvo knows of this file.
"""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from jvo.data import Cursor, batches
from jvo.training import Aux, Context, Predictor, Results, Task

SIZES = {"train": 4000, "val": 200}
Tree = dict[str, Array]


@dataclasses.dataclass(frozen=True)
class HorizonConfig:  # The keys under `task`.
    side: int = 24
    channels: int = 8
    max_roll_deg: float = 40.0


def draw(config: HorizonConfig, split: str, index: int) -> dict[str, np.ndarray]:
    """One example, which depends on its split and number alone."""
    rng = np.random.default_rng([list(SIZES).index(split), index])
    roll = np.radians(rng.uniform(-config.max_roll_deg, config.max_roll_deg))
    y, x = np.mgrid[-1 : 1 : config.side * 1j, -1 : 1 : config.side * 1j]
    is_sky = y * np.cos(roll) + x * np.sin(roll) < rng.uniform(-0.3, 0.3)
    grey = np.where(is_sky, rng.uniform(150, 220), rng.uniform(30, 110)) + rng.normal(0, 15, x.shape)
    return {"image": grey.clip(0, 255).astype(np.uint8)[..., None], "roll": np.float32(roll)}


class RollNet(nn.Module):
    channels: int

    @nn.compact
    def __call__(self, images: UInt8[Array, "batch side side 1"]) -> Float[Array, " batch"]:
        x = images / 127.5 - 1
        for _ in range(2):
            x = nn.relu(nn.Conv(self.channels, (3, 3), strides=2)(x))
        return nn.Dense(1)(x.reshape(len(x), -1))[:, 0]


def make_task(config: HorizonConfig) -> Task:
    net = RollNet(config.channels)

    def init(key: Array, batch: Tree) -> tuple[Tree, Tree]:
        return net.init(key, batch["image"]), {}  # The parameters, and no other state.

    def predict(params: Tree, state: Tree, batch: Tree, key: Array) -> Tree:
        return {"roll": net.apply(params, batch["image"])}

    def loss(params: Tree, state: Tree, batch: Tree, context: Context) -> tuple[Array, Aux]:
        if context.training:  # Augmentation runs on the device, from each example's own key.
            gain = jax.vmap(lambda key: jax.random.uniform(key, minval=0.8))(context.keys)
            batch = batch | {"image": gain[:, None, None, None] * batch["image"]}
        error = predict(params, state, batch, context.key)["roll"] - batch["roll"]
        return error**2, Aux(state, {"error_deg": jnp.degrees(jnp.abs(error))})

    def dataset(split: str, cursor: Cursor) -> object:
        return batches(lambda index, _: draw(config, split, index), SIZES[split], cursor)

    def evaluate(predictor: Predictor, split: str) -> Results:
        """The trainer scores the loss's terms itself. This adds a baseline and a picture to the report."""
        examples = [draw(config, split, index) for index in range(SIZES[split])]
        level = {"error_deg": np.degrees(np.mean([abs(example["roll"]) for example in examples]))}
        strip = np.concatenate([example["image"] for example in examples[:8]], axis=1).repeat(3, axis=2)
        return Results(baselines={"level_camera": level}, pictures={"Held-out images": strip})

    return Task(init, loss, predict, lambda: SIZES, dataset, evaluate)
