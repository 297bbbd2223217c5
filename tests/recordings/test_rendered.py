import math

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jvo.geometry.camera import Camera
from jvo.geometry.host import invert, make_pose
from jvo.geometry.warp import reproject, sample, synthesise_view
from jvo.recordings import open_recording
from jvo.recordings.rendered import Robot, drive, make_room, render, write_recording
from jvo.recordings.rendered.planner import MAX_STEPS, follow, make_episode
from jvo.recordings.rendered.robot import FORWARD, LEFT, RADIUS, RIGHT, noisy_motion, roll_out
from jvo.recordings.rendered.room import FLOOR_Y, clearance
from jvo.recordings.rendered.sensor import noisy_colour, noisy_depth

CAMERA = Camera.from_fov(80, width=96, height=72)
MOVED = make_pose(Rotation.from_rotvec([0.03, 0.1, -0.05]).as_matrix(), np.array([0.2, -0.05, 0.15]))


def view(pose, room=None):
    return map(np.asarray, render(room or make_room(1), pose, CAMERA.rays()))


def test_depth_in_an_empty_room_has_its_closed_form():
    _, depth = view(np.eye(4), make_room(0, size=(20, 3, 8), furniture=0))
    y = CAMERA.rays()[..., 1]
    np.testing.assert_allclose(depth, np.minimum(4, np.where(y > 0, FLOOR_Y, FLOOR_Y - 3) / y), rtol=1e-5)


@pytest.mark.slow
def test_two_views_agree_through_the_true_motion():
    (colour, depth), (moved_colour, moved_depth) = view(np.eye(4)), view(MOVED)
    intrinsics = CAMERA.intrinsics.astype(np.float32)
    column, row, _, seen = jax.jit(reproject)(invert(MOVED), intrinsics, 1 / depth)
    unwarped = np.abs(moved_colour - colour).mean()
    assert np.abs(jax.jit(sample)(moved_colour, column, row) - colour)[seen].mean() < 0.25 * unwarped

    made_colour, made_depth = map(
        np.asarray, jax.jit(synthesise_view)(invert(MOVED), intrinsics, colour, depth)
    )
    known = made_depth > 0
    assert 0.7 < known.mean() < 1
    assert np.abs(made_colour - moved_colour)[known].mean() < 0.25 * unwarped
    assert np.median(np.abs(made_depth / moved_depth - 1)[known]) < 0.005


@pytest.mark.parametrize("mode", ["mono", "stereo", "rgbd"])
def test_a_written_recording_opens_with_no_flags(tmp_path, mode):
    poses = np.stack([np.eye(4), MOVED])
    recording = open_recording(
        write_recording(tmp_path, make_room(1), poses, CAMERA, mode=mode, baseline=0.2, actions=[LEFT])
    )
    frame, (colour, depth) = recording.frame(1), view(MOVED)
    np.testing.assert_allclose(recording.true_poses()[0], poses, atol=1e-9)
    np.testing.assert_allclose(recording.camera.intrinsics, CAMERA.intrinsics)
    np.testing.assert_allclose(frame.image, 255 * colour, atol=0.51)
    assert (recording.has_depth, recording.has_right, list(recording.actions)) == (
        mode == "rgbd",
        mode == "stereo",
        [LEFT],
    )
    if mode == "rgbd":
        np.testing.assert_allclose(frame.depth, depth)
    if mode == "stereo":
        assert recording.baseline == pytest.approx(0.2)
        np.testing.assert_allclose(
            frame.right, 255 * next(view(MOVED @ make_pose(np.eye(3), [0.2, 0, 0]))), atol=0.51
        )


@pytest.mark.parametrize(
    ("action", "mean", "variance"),
    [
        (FORWARD, (0.021, -0.2585, 0.0155), (0.023, 0.007, 0.026)),
        (LEFT, (0.0025, -0.0005, math.pi / 6 + 0.0215), (0.004, 0.001, 0.017)),
        (RIGHT, (0.0025, -0.0005, -math.pi / 6 - 0.0215), (0.004, 0.001, 0.017)),
    ],
)
def test_motor_noise_is_half_a_locobots(action, mean, variance):
    rng = np.random.default_rng(0)
    T = np.stack([noisy_motion(Robot(), action, rng) for _ in range(4000)])
    labels = np.stack([T[:, 0, 3], T[:, 2, 3], np.arctan2(T[:, 0, 2], T[:, 0, 0])], axis=1)
    np.testing.assert_allclose(labels.mean(0), mean, atol=0.004)
    np.testing.assert_allclose(labels.std(0), 0.5 * np.sqrt(variance), rtol=0.05)


@pytest.mark.slow
def test_sensor_noise_has_the_stated_size():
    key, wall = jax.random.key(0), np.full((200, 200), 3.0, np.float32)
    assert np.std(noisy_colour(key, np.full((99, 99, 3), 0.5))) == pytest.approx(0.1, rel=0.02)
    disparity = 8 * 35.13 / np.asarray(jax.jit(noisy_depth)(key, wall))
    np.testing.assert_allclose(disparity, np.rint(disparity), atol=1e-3)
    assert disparity.mean() == pytest.approx(8 * 35.13 / 3, abs=0.2)
    assert not jax.jit(noisy_depth)(key, 4 * wall).any()


@pytest.mark.parametrize("seed", range(4))
def test_the_robot_keeps_its_camera_pitched_and_out_of_the_furniture(seed):
    poses = drive(room := make_room(seed), seed, 150).T_world_camera
    assert clearance(room, poses[:, ::2, 3]).min() >= RADIUS - 1e-9
    np.testing.assert_allclose(poses[:, 1, 2:], [[math.sin(math.radians(20)), FLOOR_Y - 0.88]] * 151)


def test_the_follower_reaches_its_goal_by_nearly_the_shortest_path():
    robot, rng, detours = Robot(), np.random.default_rng(0), []
    for seed in range(8):
        episode = make_episode(room := make_room(seed), rng)
        policy = lambda T, _, episode=episode: follow(episode, robot, T)  # noqa: E731
        path = roll_out(room, robot, episode.T_world_start, policy, MAX_STEPS, rng).T_world_camera[:, ::2, 3]
        assert np.linalg.norm(path[-1] - episode.goal) < 0.2
        detours.append(np.linalg.norm(np.diff(path, axis=0), axis=1).sum() / episode.geodesic(path[:1])[0])
    assert 0.95 < np.mean(detours) < 1.3


def test_with_no_furniture_the_geodesic_is_the_straight_line():
    episode = make_episode(make_room(0, size=(6, 3, 6), furniture=0), np.random.default_rng(0))
    points = np.random.default_rng(1).uniform(-2.5, 2.5, (50, 2))
    np.testing.assert_allclose(
        episode.geodesic(points), np.linalg.norm(points - episode.goal, axis=1), rtol=0.03, atol=0.02
    )
