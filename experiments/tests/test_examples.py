import json
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from experiments import horizon, ros_odometry
from jvo.geometry.host import make_pose
from jvo.recordings.bags.poses import read_bag_trajectory
from jvo.tracking import Estimate, Status


def test_the_example_task_is_short_and_beats_its_baseline(jvo, tmp_path):
    source = Path(horizon.__file__)
    assert len(source.read_text().splitlines()) < 100
    assert jvo("--config", source.with_suffix(".yaml"), f"out={tmp_path}")[0] == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["metrics"]["error_deg"] < results["baselines"]["level_camera"]["error_deg"] / 5


def small_motions(vectors):
    return make_pose(Rotation.from_rotvec(vectors[..., 3:]).as_matrix(), vectors[..., :3])


def messages(step, covariance, count):
    odometer = ros_odometry.Odometer()
    return [
        odometer.message(
            Estimate(i, Status.TRACKING, np.linalg.matrix_power(step, i), covariance * (i > 0), 99, False),
            100 + i / 10,
        )
        for i in range(count)
    ]


def test_a_camera_that_drives_ahead_and_turns_left_does_so_in_the_bag(tmp_path):
    sent = messages(small_motions(np.array([0, 0, 0.2, 0, -0.01, 0])), np.eye(6), 3)
    twist = sent[-1].twist.twist
    np.testing.assert_allclose([twist.linear.x, twist.angular.z], [2, 0.1], rtol=1e-3)
    ros_odometry.write_bag(tmp_path / "bag", sent)
    read = read_bag_trajectory(tmp_path / "bag")
    np.testing.assert_allclose(read.stamps, [100, 100.1, 100.2])
    np.testing.assert_allclose(read.T_world_camera[2, :3, 3], [0.4, 0.002, 0], atol=1e-4)


def test_a_correction_ahead_moves_odom_along_the_maps_x(tmp_path):
    sent = ros_odometry.correction_message(small_motions(np.array([0, 0, 2.0, 0, 0, 0])), 100)
    (stamped,) = sent.transforms
    assert (stamped.header.frame_id, stamped.child_frame_id) == ("map", "odom")
    assert stamped.transform.translation.x == 2
    ros_odometry.write_bag(tmp_path / "bag", [sent])


def test_the_poses_covariance_is_that_of_simulated_drives():
    rng, step = np.random.default_rng(0), small_motions(np.array([0.1, 0, 1, 0.1, -0.3, 0]))
    root = 1e-3 * rng.normal(size=(6, 6))
    drives = np.eye(4)
    for _ in range(4):
        drives = drives @ step @ small_motions(rng.normal(size=(20_000, 6)) @ root.T)
    mean, R_ros = np.linalg.matrix_power(step, 4), np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    turns = Rotation.from_matrix(drives[:, :3, :3] @ mean[:3, :3].T).as_rotvec()
    errors = np.hstack([(drives[:, :3, 3] - mean[:3, 3]) @ R_ros.T, turns @ R_ros.T])
    stated = messages(step, root @ root.T, 5)[-1].pose.covariance.reshape(6, 6)
    scale = np.outer(*[errors.std(0)] * 2)
    np.testing.assert_allclose(stated / scale, np.cov(errors.T) / scale, atol=0.04)
