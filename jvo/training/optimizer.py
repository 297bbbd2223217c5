"""Optax optimisers and schedules from their config. They see the trainable parameters, by path."""

import fnmatch
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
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
    scale = {
        "adam": optax.scale_by_adam(*config.betas, config.eps),
        "radam": optax.scale_by_radam(*config.betas, config.eps),
        "adagrad": _scale_by_adagrad(config.eps),
        "rmsprop": optax.scale_by_rms(config.betas[1], config.eps, eps_in_sqrt=False),
        "sgd": optax.identity(),
    }[config.name]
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


def _scale_by_adagrad(eps: float) -> optax.GradientTransformation:
    """PyTorch's. Optax's adds `eps` under the root, which changes the steps of very small gradients."""

    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, optax.ScaleByRssState]:
        sums = jax.tree.map(lambda total, grad: total + grad * grad, state.sum_of_squares, grads)
        steps = jax.tree.map(lambda total, grad: grad / (jnp.sqrt(total) + eps), sums, grads)
        return steps, optax.ScaleByRssState(sums)

    return optax.GradientTransformation(optax.scale_by_rss(0.0).init, update)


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
