"""The training step: state in, state out, on every device at once."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Bool, Float, Int, Key

from jvo.training.task import AXIS, NO_PHASE, Batch, Context, Essentials, ModelState, Params, Phase
from jvo.training.update import padding, phases
from jvo.tree import leaves_by_path, map_dict


class TrainState(NamedTuple):
    step: Int[Array, ""]  # Updates made so far.
    params: Params
    model_state: ModelState
    opt_state: optax.OptState | phases.PhasedState

    @property
    def weights(self) -> dict[str, Any]:
        return {"params": self.params, "model_state": self.model_state}


class Recipe(NamedTuple):
    """All that is fixed when the step is compiled."""

    task: Essentials
    optimizer: optax.GradientTransformation
    schedule: optax.Schedule
    seed: int = 0
    frozen: frozenset[str] = frozenset()  # Paths of parameters.
    accumulate: int = 1
    dtype: DTypeLike = jnp.float32
    phase: Phase = NO_PHASE
    places: padding.Places | None = None  # If the batch is padded.


class StepOutput(NamedTuple):
    scalars: dict[str, Float[Array, ""]]
    finite: Bool[Array, " checked"]  # In the order of `checked_names`.
    gradient_norms: Float[Array, " parameters"]  # In the order of `trainable`.
    news: Int[Array, "..."]  # The highest of each number that any device was given.


def trainable(params: Params, frozen: frozenset[str]) -> dict[str, Array]:
    return {path: leaf for path, leaf in leaves_by_path(params).items() if path not in frozen}


def checked_names(state: TrainState, frozen: frozenset[str]) -> list[str]:
    paths = trainable(state.params, frozen)
    return [
        *(f"the gradient of {path}" for path in paths),
        *(f"the parameter {path}" for path in paths),
        *(f"the model state {path}" for path in leaves_by_path(state.model_state)),
    ]


def make_context(
    key: Key[Array, ""], batch: Batch, step: Array, *, first: ArrayLike = 0, size: ArrayLike | None = None
) -> Context:
    """The context of this device's examples. A `size` makes it an evaluation's, `first` examples in."""
    count = len(jax.tree.leaves(batch)[0])
    places = first + jax.lax.axis_index(AXIS) * count + jnp.arange(count)
    context = _context(key, places, step)
    return context if size is None else context._replace(training=False, valid=places < size)


def _context(key: Key[Array, ""], places: Int[Array, " b"], step: Array) -> Context:
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, places)
    return Context(keys, _device_key(keys), step, True, jnp.float32, places != padding.PADDING)


def train_step(
    state: TrainState, batch: Batch, news: Int[Array, "1 ..."], *, recipe: Recipe
) -> tuple[TrainState, StepOutput]:
    """One update, from this device's part of the batch. It runs inside `shard_map`.

    `news` has no part in the update. It rides along so that hosts agree on it with no exchange of their own.
    """
    key = jax.random.fold_in(jax.random.key(recipe.seed), state.step)
    whole = make_context(key, batch, state.step)
    if is_padded := recipe.places is not None:
        by_device = jnp.asarray(recipe.places).reshape(-1, len(whole.keys))
        whole = _context(key, by_device[jax.lax.axis_index(AXIS)], state.step)
    whole = whole._replace(phase=recipe.phase)
    weights = trainable(state.params, recipe.frozen)

    def objective(weights: Params, model_state: ModelState, part: Batch) -> tuple[Array, Any]:
        batch, keys, valid = part
        context = whole._replace(keys=keys, key=_device_key(keys), dtype=recipe.dtype, valid=valid)
        params = optax.tree.cast(_replace(state.params, weights), recipe.dtype)
        with padding.masked_batch_norm(valid) if is_padded else contextlib.nullcontext():
            losses, aux = recipe.task.loss(params, model_state, batch, context)
        mean = functools.partial(padding.masked_mean, valid=valid) if is_padded else _global_mean
        # Average before differentiating: shard_map already sums the gradients of replicated parameters.
        scalars = map_dict(mean, phases.phase_scalars(recipe.phase, state.opt_state, losses, aux.terms))
        return scalars["loss"], (jax.tree.map(_agree, model_state, aux.model_state), scalars)

    gradient = functools.partial(jax.grad(objective, has_aux=True), weights)
    grads, (model_state, scalars) = _accumulate(
        gradient, state.model_state, (batch, whole.keys, whole.valid), recipe.accumulate
    )
    own = phases.optimizer_state(recipe.phase, state.opt_state, state.step)
    updates, own = recipe.optimizer.update(grads, own, weights)
    opt_state = phases.after_update(recipe.phase, state.opt_state, own, scalars)
    updated: Any = optax.apply_updates(weights, phases.without_resting(recipe.phase, updates, grads))
    checked = [*map(grads.get, weights), *map(updated.get, weights), *jax.tree.leaves(model_state)]
    norms = jnp.stack([optax.tree.norm(grads[path]) for path in weights])
    scalars |= {
        "gradient_norm": optax.tree.norm(norms),
        "gradient_norm_max": norms.max(),
        "learning_rate": recipe.schedule(state.step),
    }
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in checked])
    return (
        TrainState(state.step + 1, _replace(state.params, updated), model_state, opt_state),
        StepOutput(scalars, finite, norms, jax.lax.pmax(news[0], AXIS)),
    )


def term_names(task: Essentials, params: Params, model_state: ModelState, batch: Batch) -> list[str]:
    """The names in a training loss's `Aux.terms`. Nothing is computed, so shapes will do for the arrays."""

    def terms(params: Params, model_state: ModelState) -> Any:
        context = make_context(jax.random.key(0), batch, jnp.int32(0))
        return dict(task.loss(params, model_state, jax.tree.map(jnp.asarray, batch), context)[1].terms)

    return list(jax.eval_shape(jax.vmap(terms, None, axis_name=AXIS, axis_size=1), params, model_state))


def compile_step(recipe: Recipe, mesh: Mesh) -> jax.stages.Wrapped:
    step = functools.partial(train_step, recipe=recipe)
    sharded = jax.shard_map(step, mesh=mesh, in_specs=(P(), P(AXIS), P(AXIS)), out_specs=P())
    return jax.jit(sharded, donate_argnums=0)


def _accumulate(gradient: Callable[..., Any], model_state: ModelState, inputs: Batch, parts: int) -> Any:
    """What `gradient(model_state, inputs)` gives, from `parts` smaller calls in turn."""
    if parts == 1:
        return gradient(model_state, inputs)
    # Interleaved, so that a part holds the same examples on any number of devices.
    split = jax.tree.map(lambda x: x.reshape(-1, parts, *x.shape[1:]).swapaxes(0, 1), inputs)

    def add(carry: Any, part: Batch) -> tuple[Any, Any]:
        grads, (model_state, scalars) = gradient(carry[1], part)
        return (optax.tree.add_scale(carry[0], 1 / parts, grads), model_state), scalars

    shapes = jax.eval_shape(gradient, model_state, jax.tree.map(lambda x: x[0], split))[0]
    zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)
    (grads, model_state), scalars = jax.lax.scan(add, (zeros, model_state), split)
    return grads, (model_state, map_dict(jnp.mean, scalars))


def _device_key(keys: Key[Array, " b"]) -> Key[Array, ""]:
    return jax.random.fold_in(keys[0], 2**31 - 1)  # Far from any number that a task folds into the same key.


def _replace(params: Params, by_path: dict[str, Array]) -> Params:
    leaves = (by_path.get(path, leaf) for path, leaf in leaves_by_path(params).items())
    return jax.tree.unflatten(jax.tree.structure(params), leaves)


def _global_mean(values: Float[Array, " b"]) -> Float[Array, ""]:
    return jax.lax.pmean(jnp.mean(values, dtype=jnp.float32), AXIS)


def _agree(old: Array, new: Array) -> Array:
    """One value for all devices. Averaging the change, not the value, leaves a constant exactly as it is."""
    if not jnp.issubdtype(old.dtype, jnp.floating):
        return jax.lax.pmax(new, AXIS)
    return old + jax.lax.pmean(jax.lax.stop_gradient(new).astype(old.dtype) - old, AXIS)
