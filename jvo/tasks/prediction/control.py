"""Closed-loop episodes in a maze: plan, follow the plan through the inverse model, and plan again."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jvo.tasks.prediction.config import PredictionConfig
from jvo.tasks.prediction.maze import Maze
from jvo.tasks.prediction.model import bind, build_model, in_model_units
from jvo.tasks.prediction.planning import Plan, action_at, make_plan, search_rollouts
from jvo.tasks.prediction.routes import SPLITS, draw_ends
from jvo.training.predictor import Predictor
from jvo.training.task import ModelState, Params

GOAL_RADIUS = 0.15  # In rooms. An episode stops this near its goal, which is further than that from any wall.
_STRAIGHT_STEP = 0.1
_FRAMES_AT_ONCE = 2**15  # Bounds the memory of planning.
_LEAST_FOR_A_DEVICE = 16  # Episodes. Fewer are not worth compiling the planners there.
_BASELINE_NAMES = {"flat": "flat_cem", "sample": "one_sample", "hierarchical": "hierarchical_cem"}


class Episode(NamedTuple):
    position: Float[Array, "*tasks 2"]
    goal: Float[Array, "*tasks 2"]
    steps_left: Int[Array, "*tasks"]  # Zero once it has stopped.
    travelled: Float[Array, "*tasks"]


def draw_episodes(maze: Maze, config: PredictionConfig, split: str, length: int) -> Episode:
    """The same starts and goals for every model and planner. No sequence is made from this stream."""
    rng, count = np.random.default_rng([len(SPLITS), SPLITS.index(split), 0, 1]), config.planning.tasks
    ends = (
        jnp.asarray([draw_ends(maze, rng) for _ in range(count)], jnp.float32) * maze.room_size + maze.corner
    )
    steps = jnp.full(count, config.planning.episode_steps or 2 * length, jnp.int32)
    return Episode(ends[:, 0], ends[:, 1], steps, jnp.zeros(count))


def advance(
    maze: Maze, episode: Episode, action: Float[Array, "*tasks 2"], active: Array | bool = True
) -> Episode:
    active = active & (episode.steps_left > 0)
    position = jnp.where(active[..., None], maze.step(episode.position, action), episode.position)
    arrived = jnp.linalg.norm(position - episode.goal, axis=-1) < GOAL_RADIUS * maze.room_size
    travelled = episode.travelled + jnp.linalg.norm(position - episode.position, axis=-1)
    return Episode(position, episode.goal, jnp.where(arrived, 0, episode.steps_left - active), travelled)


@functools.partial(jax.jit, static_argnums=0)
def walk_straight(maze: Maze, episode: Episode) -> Episode:
    """Heads for the goal, at a pace that reaches it in time unless a wall is in the way."""

    def step(now: Episode) -> Episode:
        offset = now.goal - now.position
        distance = jnp.linalg.norm(offset, axis=-1) + 1e-9
        pace = jnp.maximum(_STRAIGHT_STEP * maze.room_size, distance / jnp.maximum(now.steps_left, 1))
        return advance(maze, now, offset * jnp.minimum(pace / distance, 1)[..., None])

    return jax.lax.while_loop(lambda now: now.steps_left.any(), step, episode)


@functools.partial(jax.jit, static_argnums=(0, 1))
def walk_by_cloning(
    config: PredictionConfig, maze: Maze, params: Params, state: ModelState, episodes: Episode
) -> Episode:
    def step(now: Episode) -> Episode:
        frames = _see_ends(config, maze, state, now)
        actions = bind(config.model, params, state).cloning(frames, jnp.ones(len(frames), int))
        return advance(maze, now, actions[:, 0])

    return jax.lax.while_loop(lambda now: now.steps_left.any(), step, episodes)


def summarise(maze: Maze, episodes: Episode, failure_cost: float) -> dict[str, float]:
    """An episode succeeds if it ends in its goal's room."""
    position, goal, _, travelled = map(np.asarray, episodes)
    success = (np.floor(maze.in_rooms(position)) == np.floor(maze.in_rooms(goal))).all(-1)
    scores = {
        "planning_success": success.mean(),
        "planning_cost": np.where(success, travelled, failure_cost).mean(),
    }
    return scores | ({"planning_path_length": travelled[success].mean()} if success.any() else {})


def score_planners(
    config: PredictionConfig, maze: Maze, predictor: Predictor, split: str
) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
    """The scores of the config's planner, and those of the other planners and of what acts with no plan."""
    options, model = config.planning, build_model(config.model, predictor.model_state)
    first = jax.device_get(draw_episodes(maze, config, split, model.sizes.length))
    size = max(_LEAST_FOR_A_DEVICE, math.ceil(options.tasks / predictor.mesh.size))

    def play(own: Predictor, parts: Sequence[slice]) -> list[dict[str, Episode]]:
        return [jax.device_get(_play(config, maze, own, first, part)) for part in parts]

    played = predictor.spread(play, [slice(i, i + size) for i in range(0, options.tasks, size)])
    ends = jax.tree.map(lambda *parts: np.concatenate(parts), *played)
    scores = {name: summarise(maze, episodes, options.failure_cost) for name, episodes in ends.items()}
    planned = {
        planner: scores.pop(planner) | {"planning_rollouts": search_rollouts(options, planner, model)}
        for planner in config.planners
    }
    own = planned.pop(config.planner)
    return own, {_BASELINE_NAMES[planner]: values for planner, values in planned.items()} | scores


def _play(
    config: PredictionConfig, maze: Maze, predictor: Predictor, drawn: Episode, part: slice
) -> dict[str, Episode]:
    """How a part of the episodes ends, for each way to act. An episode's draws are the same in any part."""
    options, weights, key = config.planning, predictor.local_weights(), jax.random.key(predictor.config.seed)
    first = Episode._make(jnp.asarray(column[part]) for column in drawn)
    ends = {"straight_line": walk_straight(maze, first)}
    if config.model.cloning:
        ends["cloning"] = walk_by_cloning(config, maze, *weights, first)
    for planner in config.planners:
        episodes = first
        for attempt in range(options.max_replans + 1):
            if not np.any(episodes.steps_left):
                break
            keys = jax.random.split(jax.random.fold_in(key, attempt), options.tasks)[part]
            plans = _plan_all(config, maze, planner, *weights, episodes, keys)
            # With no new plan to come, the last one is followed to its end.
            steps = options.replan_every if attempt < options.max_replans else None
            episodes = _follow_all(config, maze, *weights, episodes, plans, steps or plans.encodings.shape[1])
        ends[planner] = episodes
    return ends


def _see(config: PredictionConfig, maze: Maze, state: ModelState, position: Array, goal: Array) -> Array:
    """The frame that the model sees at a position."""
    if config.mode == "state":
        return in_model_units(position, state["layout"])
    return 2 * maze.render(position, config.image_size, goal=goal) - 1


def _see_ends(
    config: PredictionConfig, maze: Maze, state: ModelState, episodes: Episode
) -> Float[Array, "tasks 2 *frame"]:
    return _see(config, maze, state, jnp.stack([episodes.position, episodes.goal], 1), episodes.goal[:, None])


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _plan_all(
    config: PredictionConfig,
    maze: Maze,
    planner: str,
    params: Params,
    state: ModelState,
    episodes: Episode,
    keys: Array,
) -> Plan:
    model = build_model(config.model, state)
    ends = _see_ends(config, maze, state, episodes)
    nodes = model.noise_shape[0] * max(1, search_rollouts(config.planning, planner, model))
    # A divisor of the count, because a remainder would be compiled apart.
    at_once = max(
        n for n in range(1, len(ends) + 1) if len(ends) % n == 0 and (n == 1 or n * nodes <= _FRAMES_AT_ONCE)
    )
    return jax.lax.map(
        lambda task: make_plan(config, planner, params, state, *task), (ends, keys), batch_size=at_once
    )


@functools.partial(jax.jit, static_argnums=(0, 1))
def _follow_all(
    config: PredictionConfig,
    maze: Maze,
    params: Params,
    state: ModelState,
    episodes: Episode,
    plans: Plan,
    steps: int,
) -> Episode:
    def step(time: Array, episode: Episode, plan: Plan) -> Episode:
        frame = _see(config, maze, state, episode.position, episode.goal)
        action = action_at(bind(config.model, params, state), plan, time, frame)
        return advance(maze, episode, action, time < plan.end)

    together, steps = jax.vmap(step, (None, 0, 0)), jnp.minimum(steps, plans.end.max())  # type: ignore[assignment]
    return jax.lax.fori_loop(0, steps, lambda time, now: together(time, now, plans), episodes)
