"""Gravity keeps a map level, and an IMU's metres stay metres."""

import numpy as np
import pytest

from jvo.geometry import similarity
from jvo.geometry.host import accumulate, rotation_angle
from jvo.mapping import MappingConfig, pose_graph
from jvo.mapping.gravity import Gravity
from jvo.mapping.map import Factors, Kind, empty_map
from jvo.mapping.mapper import Mapper
from tests.mapping.flights import CAMERA, at, circle, error, estimate_of, keyframes


@pytest.mark.parametrize("rigid", [True, False])
def test_a_path_that_tilts_away_is_levelled_with_no_kink_at_its_fixed_start(rigid):
    count, pitch = 1500, 2e-4
    motions = np.tile(at(0.25, heading=0.002), (count - 1, 1, 1))
    drifting = motions @ similarity.retract(np.array([0, 0, 0, 0, pitch, 0, 0]))
    rows, information = np.arange(count), np.tile(np.eye(7) / 0.002**2, (count - 1, 1, 1))
    factors = Factors(np.full(count - 1, Kind.ODOMETRY), rows[:-1], rows[1:], drifting, information)
    table = empty_map().keyframes._replace(parts=0 * rows, downs=np.tile([0.0, 0, 1], (count, 1)))
    odometry = accumulate(drifting)
    found, _ = pose_graph.optimise(odometry, factors, rows > 0, rigid=rigid, gravity=Gravity(table, 0.002))
    tilts = [np.arccos(S[:, 2, 2] / similarity.scale(S)).max() for S in (odometry, found)]
    assert tilts[0] > 0.19 and tilts[1] < 0.045
    assert (
        rotation_angle(np.linalg.inv(found[:-1] @ motions)[:, :3, :3] @ found[1:, :3, :3]).max() < 1.5 * pitch
    )


def test_a_loop_keeps_the_metres_and_the_gravity_of_one_camera_with_an_imu():
    path, mapper = circle(), Mapper(CAMERA, CAMERA, MappingConfig(), metric=False)
    for keyframe in keyframes(path, metric=True):
        unmeasured = np.full(len(keyframe.observations.pixels), np.inf)
        seen = keyframe.observations._replace(inverse_depth_deviations=unmeasured)
        mapper.add(keyframe._replace(observations=seen, is_metric=True, gravity=np.array([0, 0, 9.81])))
        mapper.path.add(estimate_of(keyframe))
    map_ = mapper.finish()
    assert len(map_.loops()) and map_.keyframes.metric.all()
    assert error(path, map_.trajectory().T_world_camera) < 0.02
    np.testing.assert_allclose(similarity.scale(map_.keyframes.S_map_keyframe), 1, rtol=1e-9)
    np.testing.assert_allclose(map_.keyframes.downs - [0, 0, 1], 0, atol=1e-9)


def test_metres_reach_a_start_that_had_none():
    """The first keyframes have a unit of their own, and are lost before an IMU shows their scale."""
    path, mapper = circle(), Mapper(CAMERA, CAMERA, MappingConfig(), metric=False)
    later = (
        keyframe._replace(map_number=1, is_metric=True, gravity=np.array([0, 0, 9.81]))
        for keyframe in list(keyframes(path, metric=True, restarts=[4]))[4:]
    )
    for keyframe in [*keyframes(path[:4], metric=False, unit=0.33), *later]:
        mapper.add(keyframe)
        mapper.path.add(estimate_of(keyframe))
    map_ = mapper.finish()
    assert not map_.keyframes.parts.any()
    assert error(path, map_.trajectory().T_world_camera) < 0.03
