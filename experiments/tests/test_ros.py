"""The node's logic, on recorded messages. rclpy is not run."""

import types

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from experiments.ros import pipeline
from experiments.ros.inbox import Inbox, Topics
from experiments.ros.odometer import STORE, T_LINK_OPTICAL, Odometer
from experiments.ros.replay import replay
from jvo.geometry.host import invert, make_pose
from jvo.recordings.bags.poses import read_bag_trajectory
from jvo.slam import MapEstimate
from jvo.tracking import Estimate, Status
from tests.recordings.bag_writer import START, Bag
from tests.tracking.scenes import BASELINE, CAMERA, Scene, pose

BLANK, TIME = np.zeros((240, 320), np.uint8), STORE.types["builtin_interfaces/msg/Time"](100, 0)


def motions(vectors):
    vectors = np.asarray(vectors, float)
    return make_pose(Rotation.from_rotvec(vectors[..., 3:]).as_matrix(), vectors[..., :3])


def add_camera(bag, namespace, x=0.0):
    bag.info(f"{namespace}/camera_info", CAMERA.matrix, P=CAMERA.matrix @ pose(-x)[:3], size=(320, 240))


def published(step, covariance, count, T_link_camera=T_LINK_OPTICAL, **fields):
    """The last messages of a camera that repeats a step, ten times a second."""
    for i in range(count):
        T = np.linalg.matrix_power(step, i)
        estimate = Estimate(i, Status.TRACKING, T, covariance, 99, False, stamp=i / 10, **fields)
        if i == 0:
            odometer = Odometer(estimate, "camera_link", T_link_camera)
        messages = odometer.messages(MapEstimate(estimate, pose(z=2) @ T, pose(z=2), True), TIME)
    return messages


@pytest.mark.parametrize("mode", ["rgbd", "stereo"])
def test_a_bag_gives_the_path_of_the_link_in_metres_with_z_up(tmp_path, mode):
    scene, bag = Scene(path=lambda k: pose(0.02 * k, -0.01 * k, 0.03 * k, yaw=-k), frames=6), Bag(tmp_path)
    bag.link("/tf_static", 0, "base", "camera", T_base_camera := pose(0.3, 0, 0.5) @ T_LINK_OPTICAL)
    add_camera(bag, "/left")
    add_camera(bag, "/right", BASELINE)
    for k, frame in enumerate(scene.record(mode, 0)):
        bag.image("/left/image_raw", k / 10, frame["image"])
        if mode == "rgbd":
            bag.image("/depth", k / 10 + 0.012, np.uint16(1000 * frame["depth"] + 0.5), "16UC1")
        else:
            bag.image("/right/image_raw", k / 10, frame["right"])
    second = {"depth": "/depth"} if mode == "rgbd" else {"right": "/right/image_raw"}
    assert replay(bag.write(), tmp_path / "out", Topics("/left/image_raw", link="base", **second)) == 6
    for topic in "/odom", "/tf:odom.base", "/tf:map.base":
        path = read_bag_trajectory(tmp_path / "out", topic)
        np.testing.assert_allclose(path.stamps - START, np.arange(6) / 10, atol=1e-6)
        true = T_base_camera @ scene.truth() @ invert(T_base_camera)
        np.testing.assert_allclose(path.T_world_camera, true, atol=0.005)
    camera = path.T_world_camera[-1] @ T_base_camera
    np.testing.assert_allclose(camera[:3, 3], [0.3 + 0.15, -0.1, 0.5 + 0.05], atol=0.005)


def test_a_busy_tracker_gets_the_newest_whole_frame_and_every_imu_sample(tmp_path):
    bag, inbox = Bag(tmp_path), Inbox(Topics("/image", depth="/depth", imu="/imu"))
    add_camera(bag, "")
    for k in range(30):
        bag.imu("/imu", k / 10, (k, 0, 0), (0, 0, 9.8))
        bag.image("/image", k / 10, BLANK[:1])
    for k in 25, 27, 29:
        bag.image("/depth", k / 10, BLANK[:1])
    for _, topic, message in bag.messages[:-1]:
        inbox.receive(topic, message)
    stamp, _, rows = inbox.take(0)
    assert (stamp, rows[:, 1].tolist(), inbox.take(0)) == (START + 2.7, list(range(30)), None)
    inbox.receive(*bag.messages[-1][1:])
    stamp, _, rows = inbox.take(0)
    assert (stamp, rows.shape) == (START + 2.9, (0, 7))


def test_one_camera_publishes_once_the_imu_has_given_metres_and_stands_upright(tmp_path, monkeypatch):
    """In place of the tracker: a camera that looks 30 degrees down, and moves level and ahead."""
    R_level_camera, given = pose(pitch=-30)[:3, :3], {}

    def make_slam(camera, mode, baseline, imu):
        def track(image, stamp, imu):
            given.setdefault("rows", []).extend(imu)
            T = make_pose(np.eye(3), R_level_camera.T @ [0, 0, stamp - START])
            fused = (
                {"is_metric": True, "gravity": R_level_camera.T @ [0, 9.81, 0]}
                if stamp > START + 0.15
                else {}
            )
            return MapEstimate(
                Estimate(0, Status.TRACKING, T, np.eye(6), 99, False, stamp=stamp, **fused),
                T,
                np.eye(4),
                True,
            )

        given.update(mode=mode, T_camera_imu=imu.T_camera_imu)
        tracker = types.SimpleNamespace(imu_findings=lambda: types.SimpleNamespace(notes=()))
        return types.SimpleNamespace(track=track, tracker=tracker)

    monkeypatch.setattr(pipeline, "Slam", make_slam)
    add_camera(bag := Bag(tmp_path), "")
    bag.link("/tf_static", 0, "camera_link", "camera", T_LINK_OPTICAL)
    bag.link("/tf_static", 0, "camera_link", "imu", pose(x=0.1))
    for k in range(5):
        bag.imu("/imu", k / 10, (1, 2, 3), (4, 5, 6))
        bag.image("/image", k / 10, BLANK)
    replay(bag.write(), tmp_path / "out", Topics("/image", imu="/imu"))
    assert given["mode"] == "mono"
    np.testing.assert_allclose(given["T_camera_imu"][:3] @ [0, 0, 1, 1], [0, -1, 0.1], atol=1e-9)
    np.testing.assert_allclose(
        given["rows"], [[START + k / 10, 1, 2, 3, 4, 5, 6] for k in range(5)], rtol=1e-14
    )
    path = read_bag_trajectory(tmp_path / "out", "/odom").T_world_camera
    np.testing.assert_allclose(path[:, :3, 3], [[0, 0, 0], [0.1, 0, 0], [0.2, 0, 0]], atol=1e-6)
    np.testing.assert_allclose(path[-1, :3, 0], [0.75**0.5, 0, -0.5], atol=1e-6)


def test_a_camera_that_drives_ahead_and_turns_left_has_that_twist():
    step = motions([0, 0, 0.2, 0, -0.01, 0])
    twist = published(step, np.eye(6), 3)["odom"].twist.twist
    np.testing.assert_allclose([twist.linear.x, twist.angular.z], [2, 0.1], rtol=1e-3)
    # An IMU's velocity is the camera's. The link is a metre to its right, on the outside of the turn.
    on_the_left = pose(y=1) @ T_LINK_OPTICAL
    twist = published(step, np.eye(6), 3, on_the_left, velocity=np.array([0, 0, 3.0]))["odom"].twist.twist
    assert twist.linear.x == pytest.approx(3.1, rel=1e-3)


def test_a_correction_ahead_moves_odom_along_the_maps_x():
    correction, motion = published(pose(x=0.1), np.eye(6), 2)["/tf"].transforms
    assert (correction.header.frame_id, correction.child_frame_id) == ("map", "odom")
    assert (correction.transform.translation.x, motion.transform.translation.y) == pytest.approx((2, -0.1))


def test_the_poses_covariance_is_that_of_simulated_drives():
    rng, step = np.random.default_rng(0), motions([0.1, 0, 1, 0.1, -0.3, 0])
    root = 1e-3 * rng.normal(size=(6, 6))
    drives = np.eye(4)
    for _ in range(4):
        drives = drives @ step @ motions(rng.normal(size=(20_000, 6)) @ root.T)
    mean, R_ros = np.linalg.matrix_power(step, 4), np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    turns = Rotation.from_matrix(drives[:, :3, :3] @ mean[:3, :3].T).as_rotvec()
    errors = np.hstack([(drives[:, :3, 3] - mean[:3, 3]) @ R_ros.T, turns @ R_ros.T])
    stated = published(step, root @ root.T, 5)["odom"].pose.covariance.reshape(6, 6)
    scale = np.outer(*[errors.std(0)] * 2)
    np.testing.assert_allclose(stated / scale, np.cov(errors.T) / scale, atol=0.04)
