"""The whole model: a codec, a predictor and the heads.

The model state holds, besides any `batch_stats`, constants under `layout`. They give the data's shapes and
the states' normalisation, so that a checkpoint is all that prediction needs.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jvo.tasks.prediction.binding import balanced
from jvo.tasks.prediction.cloning import Cloning
from jvo.tasks.prediction.codec import Decoded, Decoder, Encoder, draw
from jvo.tasks.prediction.config import ModelConfig
from jvo.tasks.prediction.layers import Vectors, mlp
from jvo.tasks.prediction.rollout import Ends
from jvo.tasks.prediction.sequential import SequentialPredictor
from jvo.tasks.prediction.tree import TreePredictor
from jvo.training.task import Batch, ModelState, Params
from jvo.tree import batch_apply

_Values = TypeVar("_Values", Array, np.ndarray)
_MIN_END = 2  # A sampled length leaves a frame between the start and the goal.


class Sizes(NamedTuple):
    frame: tuple[int, ...]
    length: int
    states: int = 0
    positions: int = 0
    actions: int = 0


class Given(NamedTuple):
    """The start and the goal, in each form that the model uses."""

    frames: Float[Array, "batch 2 *frame"]
    encodings: Ends
    start_maps: list[Array]


class Model(nn.Module):
    config: ModelConfig
    sizes: Sizes

    def setup(self) -> None:
        config, sizes = self.config, self.sizes
        self.encoder, self.decoder = Encoder(config), Decoder(config)
        tree = config.predictor == "tree"
        self.predictor = TreePredictor(config, sizes.length) if tree else SequentialPredictor(config)
        self.length_head, self.pruning_head = mlp(config, sizes.length), mlp(config, 1)
        self.state_head, self.inverse_model = mlp(config, sizes.states), mlp(config, sizes.actions)
        self.cost_model, self.cloning = mlp(config, 1), Cloning(config, sizes.actions)

    @property
    def levels(self) -> int:
        return self.config.levels_for(self.sizes.length)

    @property
    def noise_shape(self) -> tuple[int, int]:
        if self.config.predictor == "tree":
            return 2**self.levels - 1, self.config.latent_size
        foresight = self.config.predictor == "foresight"
        return self.sizes.length - 1, self.sizes.actions if foresight else self.config.latent_size

    def encode(
        self, frames: Float[Array, "batch time *frame"], training: bool = False
    ) -> tuple[Vectors, Any]:
        """The encodings, and the feature maps of each sequence's first frame."""
        encodings, maps = batch_apply(lambda x: self.encoder(x, training), frames)
        return encodings, [x[:, 0] for x in maps]

    def given(self, ends: Float[Array, "batch 2 *frame"]) -> Given:
        return Given(ends, *self.encode(ends))

    def decode(self, encodings: Vectors, given: Given, training: bool) -> Decoded:
        return self.decoder(encodings, self._sources(given), given.start_maps, training)

    def _sources(self, given: Given) -> Float[Array, "batch 2 *frame"]:
        """The foresight model may not see the goal, so it copies pixels from the start alone."""
        return given.frames[:, [0, 0]] if self.config.predictor == "foresight" else given.frames

    def draw_frames(self, encodings: Vectors, given: Given) -> Float[Array, "batch nodes *frame"]:
        frames = draw(self.decoder, encodings, self._sources(given), given.start_maps)
        return frames if self.config.predictor == "tree" else frames.at[:, 0].set(given.frames[:, 0])

    def length_logits(self, ends: Ends) -> Float[Array, "batch length"]:
        return self.length_head(ends[:, 0], ends[:, 1])

    def sample_end(self, ends: Ends, key: Array) -> Int[Array, " batch"]:
        if self.config.predictor == "foresight":
            return jnp.full(len(ends), self.sizes.length - 1)
        return jnp.maximum(jax.random.categorical(key, self.length_logits(ends)), _MIN_END)

    def keep_logits(self, nodes: Vectors) -> Array:
        """Of a node being used or, for adaptive binding, of each later node showing a new frame."""
        inputs = (nodes[:, :-1], nodes[:, 1:]) if self.config.adaptive else (nodes,)
        return self.pruning_head(*inputs)[..., 0]

    def keep_by_rule(self, end: Int[Array, " batch"]) -> Bool[Array, "batch nodes"]:
        if self.config.predictor == "tree":
            return balanced(end, self.levels).df["used"]
        return jnp.arange(self.sizes.length) <= end[:, None]

    def keep_by_head(self, nodes: Vectors) -> Bool[Array, "batch nodes"]:
        keep = self.keep_logits(nodes) >= 0
        # In every alignment the first node has frame 0.
        return jnp.pad(keep, ((0, 0), (1, 0)), constant_values=True) if self.config.adaptive else keep

    def keep(self, nodes: Vectors, end: Int[Array, " batch"]) -> Bool[Array, "batch nodes"]:
        """The nodes that are the predicted sequence's frames."""
        return self.keep_by_head(nodes) if self.config.prunes_by_head else self.keep_by_rule(end)

    def position(self, states: Vectors) -> Vectors:
        """The position, in the data's units, in a normalised state."""
        return in_data_units(states, self.variables["layout"])[..., : self.sizes.positions]


def in_model_units(states: _Values, layout: Mapping[str, Any]) -> _Values:
    return (states - layout["state_mean"]) / layout["state_scale"]


def in_data_units(states: _Values, layout: Mapping[str, Any]) -> _Values:
    return states * layout["state_scale"] + layout["state_mean"]


def from_bytes(images: _Values) -> _Values:
    """To the model's range of -1 to 1."""
    return images / np.float32(127.5) - 1


def frames_of(batch: Batch) -> Float[Array, "batch time *frame"]:
    """What the model predicts: images from -1 to 1, or else states. Padding is zero."""
    if "images" not in batch:
        return batch["states"]
    return from_bytes(batch["images"]) * batch["pad_mask"][..., None, None, None]


def describe_layout(batch: Batch, mean: ArrayLike, scale: ArrayLike) -> dict[str, Array]:
    frames = frames_of(batch)
    layout = {"frame": jnp.zeros(frames.shape[2:]), "time": jnp.zeros(frames.shape[1])}
    layout |= {name: jnp.zeros(batch[name].shape[2]) for name in ("positions", "actions") if name in batch}
    return layout | (
        {"state_mean": jnp.asarray(mean), "state_scale": jnp.asarray(scale)} if "states" in batch else {}
    )


def build_model(config: ModelConfig, state: ModelState) -> Model:
    shapes = {name: values.shape for name, values in state["layout"].items()}
    counts = (math.prod(shapes.get(name, [0])) for name in ("time", "state_mean", "positions", "actions"))
    return Model(config, Sizes(shapes["frame"], *counts))


def bind(config: ModelConfig, params: Params, state: ModelState) -> Model:
    """The model with its weights, for inference."""
    return build_model(config, state).bind({"params": params, **state})
