"""Point-goal navigation in held-out rooms, by a follower that knows the map and only estimates its pose."""

import functools
from collections.abc import Callable, Iterable, Iterator

import jax
import numpy as np
from jaxtyping import Float

from jvo.geometry.host import invert
from jvo.recordings.rendered.planner import MAX_STEPS, Episode, follow, make_episode
from jvo.recordings.rendered.robot import Drive, roll_out
from jvo.recordings.rendered.room import Room, make_room
from jvo.tasks.pairs import estimator
from jvo.tasks.pairs.config import PairsConfig
from jvo.tasks.pairs.estimator import GoalEstimator, GoalState, goal_estimator
from jvo.tasks.pairs.sources.rooms import robot_camera, room_seed, shoot
from jvo.training.predictor import Predictor
from jvo.training.task import Results
from jvo.tree import dict_of_lists

SUCCESS_DISTANCE = 0.36
_Pose = Float[np.ndarray, "4 4"]


def navigate(config: PairsConfig, predictor: Predictor) -> Results:
    """The model's scores, beside those of trusting the commands and of knowing the true pose."""
    commanded = jax.jit(
        functools.partial(estimator.step, lambda batch: batch["action"] @ config.robot.commanded)
    )

    def mean_scores(
        odometry: Callable[[Predictor], GoalEstimator | None], *, looks: bool
    ) -> dict[str, float]:
        scores = predictor.spread(
            lambda own, numbers: _episodes(config, odometry(own), numbers, looks=looks),
            range(config.navigation_episodes),
        )
        return {name: float(np.mean(values)) for name, values in dict_of_lists(scores).items()}

    baselines = {
        "commanded_motion": mean_scores(lambda _: GoalEstimator(estimator.reset, commanded), looks=False),
        "true_pose": mean_scores(lambda _: None, looks=False),
    }
    return Results(mean_scores(goal_estimator, looks=True), baselines)


def episode_scores(episode: Episode, positions: Float[np.ndarray, "n 2"], stopped: bool) -> dict[str, float]:
    """Distances are along the shortest path (Anderson et al., 2018; SoftSPL from Datta et al., 2020)."""
    shortest, remaining = episode.geodesic(positions[[0, -1]])
    efficiency = shortest / max(shortest, np.linalg.norm(np.diff(positions, axis=0), axis=1).sum())
    success = float(stopped and remaining < SUCCESS_DISTANCE)
    soft_success = max(0.0, 1 - remaining / shortest)
    return {
        "success": success,
        "spl": success * efficiency,
        "soft_spl": soft_success * efficiency,
        "distance_to_goal": remaining,
    }


def _episodes(
    config: PairsConfig, odometry: GoalEstimator | None, numbers: Iterable[int], *, looks: bool
) -> Iterator[dict[str, float]]:
    for number in numbers:
        room = make_room(seed := room_seed(config.rooms.seed, "navigation", number))
        episode = make_episode(room, rng := np.random.default_rng([*seed, 1]))
        observe = functools.partial(_observe, config, room, np.random.default_rng([*seed, 2]))
        drive = _run(config, room, episode, odometry, observe if looks else lambda _: {}, rng)
        positions = (drive.T_world_camera @ invert(config.robot.T_base_camera))[:, ::2, 3]
        yield episode_scores(episode, positions, stopped=len(drive.actions) < MAX_STEPS)


def _run(
    config: PairsConfig,
    room: Room,
    episode: Episode,
    odometry: GoalEstimator | None,
    observe: Callable[[_Pose], estimator.Observation],
    rng: np.random.Generator,
) -> Drive:
    state: GoalState | None = None

    def policy(T_world_base: _Pose, last: tuple[int, bool] | None) -> int | None:
        nonlocal state
        if odometry is None:
            return follow(episode, config.robot, T_world_base)
        # The true pose goes to the renderer and no further. The follower takes the goal from its map.
        observation = observe(T_world_base)
        state = odometry.step(state, observation, *last) if last else odometry.reset(observation, 0.0, 0.0)
        return follow(episode, config.robot, episode.T_world_start @ np.asarray(state.T_start_base))

    return roll_out(room, config.robot, episode.T_world_start, policy, MAX_STEPS, rng)


def _observe(
    config: PairsConfig, room: Room, rng: np.random.Generator, T_world_base: _Pose
) -> estimator.Observation:
    camera, seed = robot_camera(config), [int(rng.integers(2**32))]
    shot = shoot(room, T_world_base @ config.robot.T_base_camera, seed, camera, config.rooms.sensor_noise)
    return {**shot._asdict(), "intrinsics": camera.intrinsics.astype(np.float32)}
