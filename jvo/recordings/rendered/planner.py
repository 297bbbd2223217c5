"""Shortest paths on a room's floor plan, and a follower that turns them into actions."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import ndimage, sparse

from jvo.recordings.rendered.robot import FORWARD, LEFT, RADIUS, RIGHT, Robot, place
from jvo.recordings.rendered.room import Room, clearance

MAX_STEPS = 500
_CELL = 0.1
# With the knight's moves, a path on the grid is at most 3 % longer than the true one.
_MOVES = ((0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1))
_BLOCKED = 1000.0  # The cost of a metre through an obstacle. Being finite, it still shows the way out of one.
_MARGIN = 0.15  # Twice the deviation of a step's sideways error.
_STOP_DISTANCE = 0.18
_TURN_COST = 0.03  # In metres. It keeps the follower from turning back and forth.
_Point = Float[np.ndarray, " 2"]  # The world's x and z.


@dataclasses.dataclass(frozen=True, eq=False)
class DistanceField:
    """The cost of the cheapest way to a goal, from anywhere."""

    corner: _Point
    costs: Float[np.ndarray, "x z"]

    def __call__(self, points: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, " n"]:
        cells = (points - self.corner) / _CELL
        beyond = np.linalg.norm(cells - cells.clip(0, np.array(self.costs.shape) - 1), axis=-1)
        return (
            ndimage.map_coordinates(self.costs, cells.T, order=1, mode="nearest") + _BLOCKED * _CELL * beyond
        )


class Episode(NamedTuple):
    T_world_start: Float[np.ndarray, "4 4"]  # Of the base.
    goal: _Point
    geodesic: DistanceField  # Metres.
    steering: DistanceField  # It also shuns the margin around obstacles.


def make_episode(room: Room, rng: np.random.Generator) -> Episode:
    """A start and a goal in free space, one of the farther half of those that a path connects."""
    half = room.half_sizes[0, ::2]
    points = np.stack(np.meshgrid(*(np.arange(-h, h + _CELL, _CELL) for h in half), indexing="ij"), axis=-1)
    free = clearance(room, points) - RADIUS
    regions = ndimage.label(free > _MARGIN)[0]
    candidates = np.flatnonzero(regions == np.argmax(np.bincount(regions.ravel())[1:]) + 1)
    goal = rng.choice(candidates)
    # A rim of low cost, so that interpolation never measures a robot that touches an obstacle as inside it.
    geodesic = _spread(np.where(free < -1.5 * _CELL, _BLOCKED, np.where(free < 0, 2.0, 1.0)), goal)
    steering = _spread(np.select([free < 0, free < _MARGIN], [20.0, 3.0], 1.0), goal)
    lengths = geodesic.ravel()[candidates]
    start = rng.choice(candidates[lengths >= np.median(lengths)])
    corner, points = points[0, 0], points.reshape(-1, 2)
    T_world_start = place(points[start], rng.uniform(0, 2 * math.pi))
    return Episode(
        T_world_start, points[goal], DistanceField(corner, geodesic), DistanceField(corner, steering)
    )


def follow(episode: Episode, robot: Robot, T_world_base: Float[np.ndarray, "4 4"]) -> int | None:
    """The next action along the shortest path from where the robot believes it is, or `None` to stop."""
    position = T_world_base[::2, 3]
    if np.linalg.norm(position - episode.goal) < _STOP_DISTANCE:
        return None
    turns = np.arange(-(count := math.ceil(180 / robot.turn_deg)), count + 1)
    yaws = turns * math.radians(robot.turn_deg)
    ahead = -np.stack([np.sin(yaws), np.cos(yaws)], axis=-1) @ T_world_base[:3:2, :3:2].T
    best = turns[
        np.argmin(episode.steering(position + robot.forward_step * ahead) + _TURN_COST * np.abs(turns))
    ]
    return FORWARD if best == 0 else LEFT if best > 0 else RIGHT


def _spread(cost_per_metre: Float[np.ndarray, "x z"], goal: int) -> Float[np.ndarray, "x z"]:
    rows, columns = cost_per_metre.shape
    nodes = np.arange(rows * columns).reshape(rows, columns)
    padded, edges = np.pad(nodes, 2, constant_values=-1), []
    for across, along in _MOVES:
        ends = padded[2 + across :, 2 + along :][:rows, :columns]
        a, b = nodes[ends >= 0], ends[ends >= 0]
        costs = _CELL * math.hypot(across, along) * (cost_per_metre.flat[a] + cost_per_metre.flat[b]) / 2
        edges.append((costs, a, b))
    costs, a, b = map(np.concatenate, zip(*edges, strict=True))
    graph = sparse.csr_array((costs, (a, b)), shape=(nodes.size, nodes.size))
    return sparse.csgraph.dijkstra(graph, directed=False, indices=goal).reshape(nodes.shape)
