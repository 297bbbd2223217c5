"""Optax optimisers and schedules from their config. They see the trainable parameters, by path."""

import fnmatch
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jvo.errors import UserError, suggest
from jvo.training.config import OptimizerConfig, Plan, to_steps


def make_schedule(config: OptimizerConfig, plan: Plan) -> optax.Schedule:
    """The learning rate of update k, from 0: a product of the warm-up and of each kind of decay."""
    warmup = to_steps(config.warmup or 1, plan.steps_per_epoch)
    milestones = [to_steps(milestone, plan.steps_per_epoch) for milestone in config.milestones]
    decay = {
        "constant": optax.constant_schedule(1.0),
        "cosine": optax.cosine_decay_schedule(1.0, plan.steps, config.final_share),
        "linear": optax.linear_schedule(1.0, config.final_share, plan.steps),
    }[config.schedule]

    def schedule(step: ArrayLike) -> ArrayLike:
        step = jnp.asarray(step)
        drops = config.milestone_factor ** sum(step >= milestone for milestone in milestones)
        by_epoch = jnp.array(config.epoch_factors or (1.0,)).take(step // plan.steps_per_epoch, mode="clip")
        return config.learning_rate * jnp.minimum(1, (step + 1) / warmup) * decay(step) * drops * by_epoch

    return schedule


def make_optimizer(
    config: OptimizerConfig, schedule: optax.Schedule, paths: Collection[str]
) -> optax.GradientTransformation:
    """`paths` are those of all parameters, for the config's patterns to select from."""
    rates = _decay_rates(config, paths)
    scale = _scale(config)
    steps = [scale, optax.trace(config.momentum)] if config.momentum else [scale]
    if config.weight_decay:
        steps.insert(len(steps) if config.decoupled_decay else 0, _add_decay(rates))
    if config.clip_norm:
        steps.insert(0, optax.clip_by_global_norm(config.clip_norm))
    return optax.chain(*steps, optax.scale_by_learning_rate(schedule))


def _decay_rates(config: OptimizerConfig, paths: Collection[str]) -> dict[str, float]:
    rates = dict.fromkeys(paths, config.weight_decay)
    for pattern, factor in config.decay_factors:
        for path in select_paths(paths, [pattern], "train.optimizer.decay_factors"):
            rates[path] *= factor
    return rates | dict.fromkeys(select_paths(paths, config.no_decay, "train.optimizer.no_decay"), 0.0)


def _add_decay(rates: Mapping[str, float]) -> optax.GradientTransformation:
    def add(updates: Any, params: Any) -> Any:
        return {path: update + rates[path] * params[path] for path, update in updates.items()}

    return optax.stateless(add)


def _scale(config: OptimizerConfig) -> optax.GradientTransformation:
    """From gradients to directions, as `config.framework` has it. The states are Optax's in every case."""
    torch = config.framework == "pytorch"
    match config.name:
        case "adam":
            return optax.scale_by_adam(*config.betas, config.eps) if torch else _scale_by_moments(config)
        case "radam":
            return _scale_by_moments(config)
        case "adagrad":
            return _scale_by_adagrad(config.eps, 0.0 if torch else 0.1)
        case "rmsprop" if torch:
            return optax.scale_by_rms(config.betas[1], config.eps, eps_in_sqrt=False)
        case "rmsprop":  # Starting at 1 is its warm-up: from 0, a first step is many times the rate.
            return optax.scale_by_rms(config.betas[1], config.eps**2, initial_scale=1.0)
        case "sgd":
            return optax.identity()


def _scale_by_moments(config: OptimizerConfig) -> optax.GradientTransformation:
    """TensorFlow's and MXNet's Adam, or RAdam. Unlike Optax's, they add `eps` before correcting the bias."""
    (beta1, beta2), eps = config.betas, config.eps

    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, optax.ScaleByAdamState]:
        count = optax.safe_increment(state.count)
        mu = optax.tree.update_moment(grads, state.mu, beta1, 1)
        nu = optax.tree.update_moment(grads, state.nu, beta2, 2)
        gain = jnp.sqrt(_weight_of(count, beta2))

        def direction(mean: Array, square: Array) -> Array:
            mean = mean / _weight_of(count, beta1)
            adaptive = gain * mean / (jnp.sqrt(square) + eps)
            return _rectified(adaptive, mean, count, beta2) if config.name == "radam" else adaptive

        return jax.tree.map(direction, mu, nu), optax.ScaleByAdamState(count, mu, nu)

    return optax.GradientTransformation(optax.scale_by_adam().init, update)


def _weight_of(count: Array, beta: float) -> Array:
    """`1 - beta**count`, which in float32 is too coarse for RAdam to tell its fifth step from its sixth."""
    return -jnp.expm1(count * math.log(beta)) if beta else jnp.ones(())


def _rectified(adaptive: Array, mean: Array, count: Array, beta2: float) -> Array:
    """Liu et al. (2020): momentum alone, until the squares' mean is as good as one of five samples."""
    most, weight = 2 / (1 - beta2) - 1, _weight_of(count, beta2)
    samples = most - 2 * count * (1 - weight) / weight
    share = jnp.sqrt((samples - 4) * (samples - 2) * most / ((most - 4) * (most - 2) * samples))
    return jnp.where(samples > 5, share * adaptive, mean)


def _scale_by_adagrad(eps: float, start: float) -> optax.GradientTransformation:
    """Optax's adds `eps` under the root, which changes the steps of very small gradients."""

    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, optax.ScaleByRssState]:
        sums = jax.tree.map(lambda total, grad: total + grad * grad, state.sum_of_squares, grads)
        steps = jax.tree.map(lambda total, grad: grad / (jnp.sqrt(total) + eps), sums, grads)
        return steps, optax.ScaleByRssState(sums)

    return optax.GradientTransformation(optax.scale_by_rss(start).init, update)


def select_paths(paths: Collection[str], patterns: Iterable[str], key: str) -> frozenset[str]:
    """The paths at or under any pattern, such as "encoder" or "*/bias". `key` is their config key."""
    selected = set()
    for pattern in patterns:
        if not (found := [path for path in paths if is_under(path, [pattern])]):
            tops = dict.fromkeys(prefix for path in paths for prefix in _prefixes(path))
            raise UserError(f"{key}: no parameter is under '{pattern}'. {suggest(pattern, tops)}")
        selected.update(found)
    return frozenset(selected)


def is_under(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(f"{path}/", f"{pattern}/*") for pattern in patterns)


def _prefixes(path: str) -> list[str]:
    parts = path.split("/")
    return [parts[0], "/".join(parts[:2])]
