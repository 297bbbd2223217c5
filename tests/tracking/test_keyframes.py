"""The records that the tracker hands to a map, against the room that was rendered."""

import itertools

import numpy as np
import pytest

from jvo.geometry.host import invert
from jvo.recordings.rendered import make_room, render
from tests.tracking.scenes import CAMERA, Scene, handheld, track

pytestmark = pytest.mark.slow
SCENE = Scene(path=handheld(speed=3), frames=50)


@pytest.fixture(scope="module")
def recorded():
    events = []
    frames = [frame | {"stamp": 5 + k / 30} for k, frame in enumerate(SCENE.record("rgbd", 0))]
    estimates = track(frames, "rgbd", on_keyframe=events.append)
    return frames, estimates, events


def test_every_keyframe_is_handed_on_once_with_its_final_pose(recorded):
    _, estimates, keyframes = recorded
    assert [keyframe.frame for keyframe in keyframes] == [e.frame for e in estimates if e.is_keyframe]
    assert len(keyframes) > 12  # More than a window holds.
    for keyframe in keyframes:
        np.testing.assert_array_equal(keyframe.T_world_camera, estimates[keyframe.frame].T_world_camera)
        assert keyframe.stamp == 5 + keyframe.frame / 30
    assert {e.reference for e in estimates} == {keyframe.frame for keyframe in keyframes}


def test_observations_have_the_rooms_depths_and_colours(recorded):
    frames, _, keyframes = recorded
    for keyframe in keyframes[::4]:
        seen = keyframe.observations
        rays = np.c_[(seen.pixels - CAMERA.intrinsics[2:]) / CAMERA.intrinsics[:2], np.ones(len(seen.pixels))]
        _, (depths, _) = render(make_room(0), SCENE.path(keyframe.frame), np.float32([rays, rays]))
        assert np.median(np.abs(seen.points_camera[:, 3] * depths - 1)) < 0.01
        assert np.median(np.abs(seen.inverse_depths * depths - 1)) < 0.01
        np.testing.assert_allclose(np.median(np.abs(seen.points_camera[:, :3] - rays), 0), 0, atol=1e-3)
        x, y = np.rint(seen.image_pixels).astype(int).T
        np.testing.assert_array_equal(seen.colours[:, 1], frames[keyframe.frame]["image"][y, x])


def test_a_landmark_keeps_its_descriptor_from_one_keyframe_to_the_next(recorded):
    before, after = (keyframe.observations for keyframe in recorded[2][5:7])
    _, rows, partners = np.intersect1d(before.landmark_ids, after.landmark_ids, return_indices=True)
    nearest = (np.float32(before.descriptors[rows]) @ after.descriptors.T).argmax(1)
    assert len(rows) > 100 and (nearest == partners).mean() > 0.7


def test_an_id_names_one_point_for_life(recorded):
    """The window has far fewer slots than this run has landmarks."""
    places = {}
    for keyframe in recorded[2]:
        points = keyframe.observations.points_camera @ keyframe.T_world_camera.T
        for name, point in zip(keyframe.observations.landmark_ids, points, strict=True):
            places.setdefault(name, []).append(point[:3] / point[3])
    spreads = [np.ptp(found, axis=0).max() for found in places.values() if len(found) > 1]
    assert len(places) > 1500 and len(spreads) > 700
    assert np.quantile(spreads, 0.99) < 0.1


def test_the_motions_between_keyframes_fit_their_covariance_and_dense_factor(recorded):
    for before, after in itertools.pairwise(recorded[2]):
        true = invert(SCENE.path(before.frame)) @ SCENE.path(after.frame)
        error = (invert(true) @ invert(before.T_world_camera) @ after.T_world_camera)[:3, 3]
        assert np.linalg.norm(error) < 5 * np.sqrt(np.trace(after.covariance[:3, :3])) < 0.2
        parent, T_parent_keyframe, _ = after.dense_factor
        np.testing.assert_allclose(
            SCENE.path(parent) @ T_parent_keyframe, SCENE.path(after.frame), atol=0.005
        )
