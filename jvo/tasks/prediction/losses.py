"""The training loss: the posterior's reconstruction, its KL from the prior, and the heads."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient
from jaxtyping import Array, ArrayLike, Float, Int

from jvo.nn.gaussian import Gaussian
from jvo.nn.plugins import user_loss
from jvo.nn.tree_layers import TreeLayer
from jvo.tasks.prediction.binding import adaptive_weights, kept_in_order, squared_distances, take
from jvo.tasks.prediction.codec import Decoded
from jvo.tasks.prediction.config import LossConfig, PredictionConfig
from jvo.tasks.prediction.initialisation import as_in_the_original
from jvo.tasks.prediction.model import Given, Model, build_model, frames_of
from jvo.tasks.prediction.rollout import Observed, Rollout
from jvo.training.task import AXIS, Aux, Batch, Context, ModelState, Params

_BINS = 256
_MIN_TEMPERATURE = 1e-3
_Losses = Float[Array, " batch"]


class Term(NamedTuple):
    value: _Losses
    weight: ArrayLike = 1.0
    breakdown: Mapping[str, _Losses] | None = None  # Parts of the value, for the log.


def init(config: PredictionConfig, key: Array, batch: Batch, state: ModelState) -> tuple[Params, ModelState]:
    count = len(batch["end"])
    context = Context(
        jax.random.split(key, count), key, jnp.int32(0), False, jnp.float32, jnp.ones(count, bool)
    )
    model = build_model(config.model, state)
    variables = dict(model.init(key, config.loss, batch, context, method=_terms))
    params = variables.pop("params")
    params = as_in_the_original(model, key, params) if config.model.init == "original" else params
    return params, state | variables


def loss(
    config: PredictionConfig, params: Params, state: ModelState, batch: Batch, context: Context
) -> tuple[_Losses, Aux]:
    model = build_model(config.model, state)
    outputs: Any = model.apply(
        {"params": params, **state},
        config.loss,
        batch,
        context,
        method=_terms,
        rngs={"dropout": context.key},
        mutable=["batch_stats"],
    )
    terms = outputs[0]
    logged = {name: term.value for name, term in terms.items()}
    logged |= {name: value for term in terms.values() for name, value in (term.breakdown or {}).items()}
    if config.loss.free_nats and "kl" in terms:
        slots = model.noise_shape[0] if config.model.predictor == "tree" else batch["end"]
        terms["kl"] = terms["kl"]._replace(
            value=floored(terms["kl"].value, config.loss.free_nats * slots, context)
        )
    total: Any = sum(term.weight * term.value for term in terms.values())
    total /= model.sizes.length * math.prod(model.sizes.frame)
    if cloning := terms.get("cloning_loss"):
        # It gets the gradient that it would get alone, and has no say in which checkpoint is best.
        total += cloning.value - stop_gradient(cloning.value)
    return total, Aux(state | dict(outputs[1]), logged)


def floored(kl: _Losses, floor: ArrayLike, context: Context) -> _Losses:
    """Values whose mean is the larger of the KL's and the floor's means over the whole batch."""
    excess = jax.lax.psum(jnp.sum((kl - floor) * context.valid), AXIS)
    return jnp.where(excess > 0, kl, floor)


def kl_weight(config: LossConfig, context: Context) -> ArrayLike:
    """Evaluation has the full weight, so that its losses can be compared across steps."""
    rising = context.training and config.kl_warmup
    return config.kl_weight * (jnp.minimum(context.step / config.kl_warmup, 1) if rising else 1)


def temperature(config: LossConfig, step: ArrayLike) -> ArrayLike:
    if not config.temperature_decay:
        return config.temperature
    decayed = config.temperature * 0.1 ** (jnp.asarray(step) / config.temperature_decay)
    return jnp.maximum(decayed, min(_MIN_TEMPERATURE, config.temperature))


def logistic_mixture_nll(law: Decoded, frames: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Each of a pixel's 256 levels has a bin of [0, 1], and the first and last bins are open."""
    level = jnp.rint((frames[..., None] + 1) / 2 * (_BINS - 1))
    sharpness = jnp.exp(-law.log_scales)
    low, high = (((level + side) / _BINS - (law.means + 1) / 2) * sharpness for side in (0, 1))
    below, above = (
        jnp.where(level > 0, jax.nn.sigmoid(low), 0),
        jnp.where(level < _BINS - 1, jax.nn.sigmoid(high), 1),
    )
    return -jnp.log((above - below).mean(-1) + 1e-7)


def _terms(model: Model, config: LossConfig, batch: Batch, context: Context) -> dict[str, Term]:
    frames, end, kind = frames_of(batch), batch["end"], model.config.predictor
    seen, outer = frames.astype(context.dtype), jnp.stack([jnp.zeros_like(end), end], 1)
    encodings, maps = model.encode(seen, context.training)
    given, observed = (
        Given(take(seen, outer), take(encodings, outer), maps),
        Observed(encodings, batch["pad_mask"]),
    )
    noise_keys, head_keys = jax.vmap(jax.random.split, out_axes=1)(context.keys)
    noise = jax.vmap(lambda key: jax.random.normal(key, model.noise_shape))(noise_keys)
    noise = (batch["actions"] if kind == "foresight" else noise).astype(context.dtype)
    rollout = model.predictor(given.encodings, noise, observed)
    law = optax.tree.cast(model.decode(rollout.encodings, given, context.training), jnp.float32)

    if model.config.adaptive:
        pair = (law.frames, frames) if config.match == "frames" else (rollout.encodings, encodings)
        costs = jax.vmap(squared_distances)(*pair) / math.prod(pair[0].shape[2:])
        weights = jax.vmap(adaptive_weights)(costs / temperature(config, context.step), end)
        reconstruction, nodes = shared_nll(law, frames, weights), weights.argmax(1)
        keep = jnp.diff(weights.argmax(2)) != 0
    else:
        keep = model.keep_by_rule(end)
        nodes = kept_in_order(keep)[0][:, : frames.shape[1]]
        # A sequential model's frame 0 is the start itself, so it has no likelihood to learn.
        scored = keep if kind == "tree" else keep.at[:, 0].set(False)
        reconstruction = _bound_nll(model, config, law, frames, scored, keep)

    terms = {"reconstruction": Term(reconstruction)}
    if kind != "foresight":
        terms["kl"] = _kl(model, rollout, observed)._replace(weight=kl_weight(config, context))
        terms["nll"] = Term(reconstruction + terms["kl"].value, 0.0)
        logits = model.length_logits(given.encodings)
        terms["length_loss"] = Term(optax.softmax_cross_entropy_with_integer_labels(logits, end))
    predicted, given_encodings, encodings = stop_gradient((rollout.encodings, given.encodings, encodings))
    if kind == "tree":
        terms["pruning_loss"] = Term(
            optax.sigmoid_binary_cross_entropy(model.keep_logits(predicted), keep).mean(1)
        )
    if model.config.cloning:
        errors = jnp.square(model.cloning(seen, end, context.training) - batch["actions"]).mean(-1)
        terms["cloning_loss"] = Term((errors * batch["pad_mask"][:, 1:]).sum(1) / end, 0.0)
    draws = jax.vmap(lambda key: jax.random.uniform(key, (3, config.head_samples)), out_axes=1)(head_keys)
    return terms | _head_terms(model, batch, take(predicted, nodes), encodings, given_encodings, draws)


def _bound_nll(
    model: Model, config: LossConfig, law: Decoded, frames: Array, scored: Array, keep: Array
) -> _Losses:
    targets = take(frames, jnp.maximum(jnp.cumsum(keep, 1) - 1, 0))  # Each kept node's frame.
    if config.function:
        nll = user_loss(config.function, law.frames, targets, 2)
    elif model.config.output == "gaussian":
        nll = Gaussian(law.frames, law.log_scales).nll(targets)
    else:
        nll = logistic_mixture_nll(law, targets)
    return (nll.reshape(*keep.shape, -1).sum(-1) * scored).sum(1)


def shared_nll(law: Decoded, frames: Array, weights: Float[Array, "batch nodes time"]) -> _Losses:
    """The Gaussian NLL of each frame under each node, weighted."""
    distances = jax.vmap(squared_distances)(law.frames, frames)
    constant = math.prod(frames.shape[2:]) * (law.log_scales + math.log(2 * math.pi) / 2)
    return (weights * (distances * jnp.exp(-2 * law.log_scales) / 2 + constant)).sum((1, 2))


def _kl(model: Model, rollout: Rollout, observed: Observed) -> Term:
    kl = rollout.kl.astype(jnp.float32)
    if model.config.predictor != "tree":
        return Term((kl * observed.real[:, 1:]).sum(1))
    layers = TreeLayer.from_time_order(kl).layers
    return Term(kl.sum(1), breakdown={f"kl_level_{level}": x.sum(1) for level, x in enumerate(layers)})


def _head_terms(
    model: Model,
    batch: Batch,
    predicted: Array,
    encodings: Array,
    ends: Array,
    draws: Float[Array, "3 batch n"],
) -> dict[str, Term]:
    """`predicted` and `encodings` have an entry for each frame. `draws` are uniform on [0, 1)."""
    end, real, terms = batch["end"][:, None], batch["pad_mask"], {}

    def below(draw: Array, limit: Array) -> Int[Array, "batch n"]:
        return jnp.minimum((draw * limit).astype(int), limit - 1)

    if "actions" in batch:
        time = below(draws[0], end)
        actions = model.inverse_model(take(encodings, time), take(predicted, time + 1))
        terms["inverse_loss"] = Term(jnp.mean((actions - take(batch["actions"], time)) ** 2, (1, 2)))
    if "states" in batch:
        # It reads the encoder's outputs too, since a planner asks it where the start and the goal are.
        errors = jnp.mean(
            (model.state_head(jnp.stack([predicted, encodings])) - batch["states"]) ** 2, (0, -1)
        )
        terms["state_loss"] = Term((errors * real).sum(1) / real.sum(1))
    # A planner also asks for costs from the start's and to the goal's own encoding, so those stand at
    # places 0 and end + 2, around the predicted frames.
    one, other = below(draws[1], end + 3), below(draws[2], end + 2)
    places = jnp.sort(jnp.stack([one, other + (other >= one)]), axis=0)
    path = jnp.concatenate([ends[:, :1], predicted, ends[:, 1:]], 1)
    first, second = (take(path, jnp.where(place == end + 2, -1, place)) for place in places)
    track = batch["positions"] if "positions" in batch else frames_of(batch).reshape(*real.shape, -1)
    travelled = jnp.pad(jnp.linalg.norm(jnp.diff(track, axis=1), axis=-1).cumsum(1), ((0, 0), (1, 0)))
    before, after = (take(travelled, jnp.clip(place - 1, 0, end)) for place in places)
    errors = model.cost_model(first, second)[..., 0] - (after - before)
    return terms | {"cost_loss": Term(jnp.mean(errors**2, 1))}
