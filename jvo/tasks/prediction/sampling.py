"""Predictions: samples of the prior, which sees the start and the goal and nothing between them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jvo.tasks.prediction.binding import kept_in_order, take
from jvo.tasks.prediction.config import PredictionConfig
from jvo.tasks.prediction.model import Given, Model, bind, frames_of
from jvo.tasks.prediction.rollout import Observed
from jvo.training.task import Batch, ModelState, Outputs, Params


class Sample(NamedTuple):
    """Every node in time order, kept or not."""

    encodings: Float[Array, "batch nodes size"]
    frames: Float[Array, "batch nodes *frame"]
    keep: Bool[Array, "batch nodes"]


def outer_frames(batch: Batch) -> Float[Array, "batch 2 *frame"]:
    return take(frames_of(batch), jnp.stack([jnp.zeros_like(batch["end"]), batch["end"]], 1))


def draw_sample(
    model: Model,
    given: Given,
    end: Int[Array, " batch"],
    key: Array,
    actions: Array | None,
    observed: Observed | None = None,
) -> Sample:
    """Of the prior, unless the sequence is `observed`. Only the foresight model reads `actions`."""
    foresight = model.config.predictor == "foresight"
    noise = actions if foresight else jax.random.normal(key, (len(end), *model.noise_shape))
    if noise is None:
        raise ValueError("the foresight model predicts from actions: give the batch `actions`")
    nodes = model.predictor(given.encodings, noise, observed).encodings
    return Sample(nodes, model.draw_frames(nodes, given), model.keep(nodes, end))


def predict(config: PredictionConfig, params: Params, state: ModelState, batch: Batch, key: Array) -> Outputs:
    """One sample for each example of a data batch, or for each pair in `batch["ends"]` (batch, 2, *frame).

    Without `batch["end"]` the length is sampled too. `frames` is the sequence up to index `end`, and `nodes`
    and `keep` are what it was picked from.
    """
    model, (length_key, key) = bind(config.model, params, state), jax.random.split(key)
    given = model.given(jnp.asarray(batch["ends"]) if "ends" in batch else outer_frames(batch))
    end = batch["end"] if "end" in batch else model.sample_end(given.encodings, length_key)
    return _as_outputs(draw_sample(model, given, end, key, batch.get("actions")))


def reconstruct(
    config: PredictionConfig, params: Params, state: ModelState, batch: Batch, key: Array
) -> Outputs:
    """The same from the posterior, which sees the whole sequence. It is what training scores."""
    model = bind(config.model, params, state)
    observed = Observed(model.encode(frames_of(batch))[0], batch["pad_mask"])
    given = model.given(outer_frames(batch))
    return _as_outputs(draw_sample(model, given, batch["end"], key, batch.get("actions"), observed))


def _as_outputs(sample: Sample) -> Outputs:
    order, last = kept_in_order(sample.keep)
    return {"frames": take(sample.frames, order), "end": last, "nodes": sample.frames, "keep": sample.keep}
