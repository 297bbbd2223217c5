"""The searches on problems with known answers, and the episodes' rules."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jvo.nn.tree_layers import interleave
from jvo.tasks.prediction import FlatConfig, PlanningConfig, cem, control
from jvo.tasks.prediction.maze import Maze
from jvo.tasks.prediction.planning import total_cost

KEY = jax.random.key(0)


def distance(a, b):
    return jnp.linalg.norm(a - b, axis=-1)


@pytest.mark.parametrize(("refit", "clip", "expected"), [("elites", None, 0.6), ("weighted", 0.5, 0.5)])
def test_flat_cem_finds_the_minimum_within_its_limits(refit, clip, expected):
    config = FlatConfig(iterations=10, candidates=150, refit=refit, clip=clip)
    search = jax.jit(lambda: cem.flat_cem(lambda x: 50 * ((x - 0.6) ** 2).sum((1, 2)), KEY, (3, 1), config))
    np.testing.assert_allclose(search(), expected, atol=0.02)


def test_hierarchical_cem_chooses_each_node_and_each_segment_for_itself():
    def search():
        tried = []

        def grow(points, noise):  # A node's point is its own noise, between a start and a goal at 0.
            return interleave(jnp.broadcast_to(points, (len(noise), *points.shape[1:])), noise)

        def points_of(points):
            tried.append(points[:, 1:-1, 0])
            return points

        steps = grow, points_of, lambda points: jnp.ones(points[:, 1:-1].shape[:2], bool)
        first, config = jnp.zeros((1, 2, 1)), PlanningConfig()
        return cem.hierarchical_cem(
            first, *steps, lambda a, b: distance(a, b) ** 2, KEY, (15, 1), config
        ), tried

    (points, (chosen,)), (roots, quarters, rest) = jax.device_get(jax.jit(search)())
    np.testing.assert_array_equal(points[0, 1:-1], chosen)
    chosen = chosen[:, 0]
    assert (roots.shape, quarters.shape, rest.shape) == ((10, 1), (10, 3), (5, 15))
    assert chosen[7] == min(roots[:, 0], key=abs) and (quarters[:, 1] == chosen[7]).all()
    for node, candidates in ((3, quarters[:, 0]), (11, quarters[:, 2])):
        assert chosen[node] == min(candidates, key=lambda x: x**2 + (x - chosen[7]) ** 2)
    assert (rest[:, 3::4] == chosen[3::4]).all()
    for first in range(0, 16, 4):
        segments = np.pad(rest, ((0, 0), (1, 1)))[:, first : first + 5]
        best = min(segments, key=lambda points: (np.diff(points) ** 2).sum())
        assert chosen[first : first + 3].tolist() == best[1:4].tolist()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("path_length", 1 + 6 + 2), ("steps", 2), ("last_distance", 2), ("summed_distance", 4 + 2)],
)
def test_costs_pass_over_pruned_nodes(name, expected):
    points, keep = np.float32([0, 99, 1, 99, 7, 99, 5])[None, :, None], np.array([[0, 1, 0, 1, 0]], bool)
    assert jax.jit(total_cost, static_argnums=(0, 1))(name, distance, points, keep)[0] == expected


def test_walking_straight_succeeds_only_through_a_door():
    start, goal = np.float32([[0.45, 0.5], [0.45, 0.2]]), np.float32([[1.52, 0.5], [1.52, 0.2]])
    first = control.Episode(start, goal, np.int32([30, 30]), np.zeros(2, np.float32))
    last = control.walk_straight(Maze(2), first)
    np.testing.assert_allclose(last.position, [[1.45, 0.5], [0.95, 0.2]], atol=1e-5)
    expected = {"planning_success": 0.5, "planning_cost": 100.5, "planning_path_length": 1}
    assert control.summarise(Maze(2), last, 200) == pytest.approx(expected, rel=1e-5)
