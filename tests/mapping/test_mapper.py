"""Loops, merges and saved maps, on generated keyframes whose true poses are known."""

import itertools

import numpy as np
import pytest

from jvo.geometry import similarity
from jvo.geometry.host import blend_poses, rotation_angle
from jvo.mapping import MappingConfig
from jvo.mapping.map import Kind
from jvo.mapping.mapper import Mapper
from tests.mapping.flights import CAMERA, at, circle, error, estimate_of, keyframes, line, mapped

pytestmark = pytest.mark.slow
ROUND = circle()


def poses(map_):
    return map_.trajectory().T_world_camera


def count_parts(map_):
    return len(set(map_.keyframes.parts))


@pytest.fixture(scope="module")
def first_visit():
    return mapped(ROUND)[0]


@pytest.mark.parametrize(("metric", "align"), [(True, "se3"), (False, "sim3")])
def test_a_loop_undoes_the_drift(metric, align):
    map_, odometry = mapped(ROUND, metric=metric)
    assert error(ROUND, odometry, align) > 0.08
    assert error(ROUND, poses(map_), align) < 0.006
    np.testing.assert_allclose(poses(map_)[0], np.eye(4), atol=1e-12)
    first, second = map_.loops().T
    assert (second - first).max() > 55
    assert np.linalg.norm(ROUND[first] - ROUND[second], axis=(1, 2)).max() < 5


def test_a_point_that_is_seen_twice_becomes_one_landmark(first_visit):
    seen = first_visit.observations
    back = np.flatnonzero(first_visit.keyframes.frames > 55)[0]
    shared = np.intersect1d(seen.landmarks[seen.keyframes == 0], seen.landmarks[seen.keyframes >= back])
    assert len(shared) > 0.7 * (seen.keyframes == 0).sum()
    assert np.abs(first_visit.cloud()[0][:, 2] - 3).max() < 0.7


def test_the_same_keyframes_give_the_same_map(first_visit):
    for table, again in zip(first_visit, mapped(ROUND)[0], strict=True):
        for column, other in zip(table, again, strict=True):
            np.testing.assert_array_equal(column, other)


def test_with_no_loop_the_path_is_the_odometrys():
    map_, odometry = mapped(line(0, 8))
    np.testing.assert_allclose(poses(map_), odometry, atol=1e-12)
    assert len(map_.loops()) == 0


def test_frames_between_keyframes_are_corrected_with_no_steps():
    path = circle(radius=2.5, turns=1.1, step=0.05)
    mapper = Mapper(CAMERA, CAMERA, MappingConfig(), metric=True)
    made = [keyframe._replace(frame=5 * keyframe.frame) for keyframe in keyframes(path[::5], drift=0.004)]
    for before, after in itertools.pairwise(made):
        mapper.add(before)
        ends = (np.array([keyframe.T_world_camera] * 5) for keyframe in (before, after))
        for k, pose in enumerate(blend_poses(*ends, np.arange(5) / 5)):
            mapper.path.add(estimate_of(before)._replace(frame=before.frame + k, T_world_camera=pose))
    found = poses(mapper.finish())[:-5]
    assert error(path[: len(found)], found) < 0.01
    turns = rotation_angle(found[:-1, :3, :3].mT @ found[1:, :3, :3])
    np.testing.assert_allclose(turns[:280], 0.05 / 2.5, atol=0.001)  # A step would be 0.004.


def test_moving_the_keyframes_moves_the_path_and_the_points(first_visit):
    S = similarity.retract(np.array([1, 2, 3, 0.3, 0.2, 0.1, np.log(2)]))
    rows = first_visit.keyframes._replace(S_map_keyframe=S @ first_visit.keyframes.S_map_keyframe)
    moved = first_visit._replace(keyframes=rows)
    np.testing.assert_allclose(poses(moved), similarity.rigid(S @ poses(first_visit)), atol=1e-9)
    np.testing.assert_allclose(moved.cloud()[0], first_visit.cloud()[0] @ S[:3, :3].T + S[:3, 3], atol=1e-9)


@pytest.mark.parametrize("metric", [True, False])
def test_an_identical_place_further_on_closes_no_loop(metric):
    path = np.array([at(0.25 * k, 0, 0.4 * np.sin(k / 3)) for k in range(40)])
    map_, _ = mapped(path, period=7, metric=metric)
    assert np.diff(map_.loops()).max(initial=0) < 18  # Further apart, two views have nothing in common.
    fooled, _ = mapped(path, period=7, metric=metric, config=MappingConfig(drift=0.1))
    assert np.diff(fooled.loops()).max() > 20


def test_going_round_again_adds_few_keyframes(first_visit):
    path = circle(turns=3.1)
    map_, _ = mapped(path)
    assert len(map_.keyframes.frames) < len(first_visit.keyframes.frames) + 5
    assert error(path, poses(map_)) < 0.015
    assert map_.loops().max() > len(path) - 3


@pytest.mark.parametrize(("metric", "align"), [(True, "se3"), (False, "sim3")])
def test_a_map_that_starts_after_a_loss_is_merged_when_it_meets_the_first(metric, align):
    path = np.vstack([line(0, 4), line(10, 1) @ at(0, 0.5, 2.0)])
    map_, odometry = mapped(path, metric=metric, restarts=[16])
    assert count_parts(map_) == 1
    assert error(path, poses(map_), align) < 0.01 < 1 < error(path, odometry, align)


def test_a_map_that_meets_no_other_stays_where_the_guess_put_it():
    path = np.vstack([ROUND, line(30, 32), circle(start=3)[:8]])
    map_, _ = mapped(path, restarts=[len(ROUND), len(ROUND) + 8])
    assert count_parts(map_) == 2
    np.testing.assert_allclose(poses(map_)[len(ROUND)], poses(map_)[len(ROUND) - 1], atol=0.03)
    assert error(path[-8:], poses(map_)[-8:], "none") < 0.03


def test_a_lost_camera_is_not_placed_where_two_places_fit():
    map_, _ = mapped(np.vstack([line(0, 16), line(10, 12)]), period=8, restarts=[64])
    assert count_parts(map_) == 2


@pytest.mark.parametrize(("metric", "unit"), [(True, 1.0), (False, 0.4)])
def test_a_second_visit_gets_the_first_ones_frame_and_scale(first_visit, metric, unit):
    before = [column.copy() for table in first_visit for column in table]
    path = np.vstack([line(40, 41), line(-8, 2)])  # It is lost once, and starts out of the map's sight.
    map_, _ = mapped(path, earlier=first_visit, metric=metric, unit=unit, restarts=[4], seed=1)
    assert error(path[4:], poses(map_)[4:], "none") < 0.05
    np.testing.assert_allclose(poses(map_)[3], poses(map_)[4], atol=0.02)
    count = len(first_visit.keyframes.frames)
    np.testing.assert_array_equal(map_.keyframes.S_map_keyframe[:count], first_visit.keyframes.S_map_keyframe)
    assert set(map_.keyframes.visits[count:]) == {1}
    for column, copy in zip((column for table in first_visit for column in table), before, strict=True):
        np.testing.assert_array_equal(column, copy)


def test_a_visit_of_one_keyframe_is_located(first_visit):
    map_, _ = mapped(ROUND[20:21], earlier=first_visit, seed=1)
    assert error(ROUND[20:21], poses(map_), "none") < 0.03


def test_a_visit_elsewhere_keeps_its_own_frame(first_visit):
    map_, odometry = mapped(line(30, 33), earlier=first_visit)
    assert count_parts(map_) == 2
    np.testing.assert_allclose(poses(map_), odometry, atol=1e-12)


def test_a_loop_that_too_few_keyframes_see_is_not_closed():
    path = circle(turns=0.88)
    assert (mapped(path, config=MappingConfig(agreeing_keyframes=1))[0].factors.kinds == Kind.LOOP).any()
    assert not (mapped(path, config=MappingConfig(agreeing_keyframes=9))[0].factors.kinds == Kind.LOOP).any()


@pytest.mark.parametrize("keys", [{"redundant_distance": 0.001}, {"redundant_overlap": 1.0}])
def test_keyframes_are_all_kept_if_none_counts_as_redundant(keys, first_visit):
    map_, _ = mapped(ROUND, config=MappingConfig(**keys))
    assert len(first_visit.keyframes.frames) < len(map_.keyframes.frames) == len(ROUND)


@pytest.mark.parametrize("keys", [{"min_inliers": 500}, {"max_drift_sigmas": 0.01}])
def test_a_loop_that_fails_one_test_leaves_the_odometry_alone(keys):
    map_, odometry = mapped(ROUND, config=MappingConfig(**keys), drift=0.004)
    np.testing.assert_allclose(poses(map_), odometry, atol=1e-12)


def test_the_bundle_adjustment_improves_on_the_pose_graph():
    path = circle(turns=0.95)
    without, adjusted = (mapped(path, config=MappingConfig(iterations=n))[0] for n in (0, 4))
    assert error(path, poses(adjusted)) < error(path, poses(without)) / 2


def test_no_keyframes_give_a_map_with_no_points():
    map_, _ = mapped([])
    assert (len(map_.cloud()[0]), len(map_.loops()), len(map_.frames.stamps)) == (0, 0, 0)
