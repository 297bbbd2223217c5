"""Searches for the noise whose rollout is cheapest. Pure functions for one task, to `jit` and `vmap`."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jvo.nn.tree_layers import interleave
from jvo.tasks.prediction.config import FlatConfig

Candidates = Float[Array, "candidates slots size"]
Points = Float[Array, "candidates nodes+2 features"]  # The start, the nodes in time order, and the goal.
Keep = Bool[Array, "candidates nodes"]
PairCost = Callable[[Array, Array], Array]  # Of going from one point to another, over any leading axes.


def flat_cem(
    cost: Callable[[Candidates], Float[Array, " candidates"]],
    key: Array,
    shape: tuple[int, int],
    config: FlatConfig,
) -> Float[Array, "slots size"]:
    """The cross-entropy method. It returns the cheapest candidate of any iteration."""
    elite_count = max(1, round(config.elite_share * config.candidates))

    def iterate(law: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        mean, std = law
        draws = jax.random.normal(key, (config.candidates, *shape))
        candidates = mean + std * (_smoothed(draws) if config.refit == "weighted" else draws)
        if config.clip:
            candidates = jnp.clip(candidates, -config.clip, config.clip)
        costs = cost(candidates)
        if config.refit == "weighted":
            law = jnp.tensordot(jax.nn.softmax(-costs), candidates, 1), std
        else:
            elites = candidates[jnp.argsort(costs)[:elite_count]]
            law = elites.mean(0), elites.std(0)
        return law, (costs.min(), candidates[costs.argmin()])

    first = jnp.zeros(shape), jnp.full(shape, config.std, jnp.float32)
    costs, bests = jax.lax.scan(iterate, first, jax.random.split(key, config.iterations))[1]
    return bests[costs.argmin()]


def _smoothed(draws: Candidates) -> Candidates:
    """n[t] = (u[t] + n[t - 1]) / 2."""
    lag = np.subtract.outer(*[np.arange(draws.shape[1])] * 2)
    return jnp.tril(0.5 ** (np.abs(lag) + 1.0)) @ draws


def leg_costs(cost: PairCost, points: Points, keep: Keep) -> Float[Array, "candidates nodes+1"]:
    """The cost of reaching each kept node, and then the goal, from the kept point before. Others cost 0."""
    kept = jnp.pad(keep, ((0, 0), (1, 1)), constant_values=True)
    previous = jax.lax.cummax(jnp.where(kept, jnp.arange(kept.shape[1]), 0), axis=1)[:, :-1]
    return cost(jnp.take_along_axis(points, previous[..., None], 1), points[:, 1:]) * kept[:, 1:]


def hierarchical_cem(
    rollout: Callable[[Candidates], tuple[Points, Keep]],
    cost: PairCost,
    key: Array,
    shape: tuple[int, int],
    layer_candidates: Sequence[int],
    segment_candidates: int,
) -> Float[Array, "nodes size"]:
    """Best-of-N from the root down: a subgoal for each node of the top layers, then a subtree for each gap.

    The nodes of a layer share their rollouts, since none depends on another, and each chooses for itself.
    Nor does a node depend on those below it, so `rollout` is given only the layers down to it.
    """
    (count, size), chosen = shape, jnp.zeros((0, shape[1]))
    for layer, candidates in enumerate(layer_candidates[: count.bit_length()]):
        draws = jax.random.normal(jax.random.fold_in(key, layer), (candidates, 2**layer, size))
        points = rollout(interleave(draws, jnp.broadcast_to(chosen, (candidates, *chosen.shape))))[0]
        best = cost(points[:, :-1], points[:, 1:]).reshape(candidates, -1, 2).sum(-1).argmin(0)
        chosen = interleave(draws[best, np.arange(2**layer)][None], chosen[None])[0]
    span = (count + 1) // (len(chosen) + 1)  # From one subgoal to the next.
    draws = jax.random.normal(jax.random.fold_in(key, len(layer_candidates)), (segment_candidates, *shape))
    noise = draws.at[:, span - 1 :: span].set(chosen)
    best = leg_costs(cost, *rollout(noise)).reshape(segment_candidates, -1, span).sum(-1).argmin(0)
    return noise[best[np.arange(count) // span], np.arange(count)]
